"""The outcome net: a step's reward, what is added if the episode ends, and whether it does."""

import numpy as np

from evolve.kernels.jit import kernel, lane_rows, routine
from evolve.kernels.lanes import LANES, put, row
from evolve.net.adam import descend, new_trainee
from evolve.net.genome import Links, Net
from evolve.net.passes import Work, backward, squash
from evolve.plants.tracking import run_net
from evolve.shapes import Array

REWARD, LAST_REWARD, ENDS = range(3)  # its outputs; the last is a logit
# The columns of a row that follow the net's inputs. A time limit makes a step LAST but not FINAL.
EARNED, LAST, FINAL, WEIGHT, TARGETS = range(5)

BLOCKS = 4  # in a batch
# Misses count in proportion past this, in rewards' σ: the kink at a set point must come out sharp.
HUBER = 0.01
LAST_HUBER = 2.0  # a last reward is often all or nothing, and its mean is what matters


@routine
def run_back(net: Net, genes: Array, y: Array, wanted: Links, work: Work, inputs: Array) -> None:
    """`backward`, compiled once for all of its callers."""
    backward(net, genes, y, wanted, work, inputs)


@kernel
def fit_outcomes(
    net: Net,
    genes: Array,
    rows: Array,
    pool: Array,
    batches: int,
    rate: float,
    rng: np.random.Generator,
) -> Array:
    """Draws rows from `pool`, in which their WEIGHT is the inverse of how often they stand."""
    trainee, columns = new_trainee(net, genes), rows.shape[1] - TARGETS
    block, unused = lane_rows(rows.shape[1], genes), lane_rows(columns, genes)
    y, d, first = trainee.work.y, trainee.work.d, net.first_output
    for count in range(1, batches + 1):
        for _ in range(BLOCKS):
            for lane in range(LANES):
                drawn = rows[pool[int(rng.random() * len(pool))]]
                for column in range(len(drawn)):
                    block[column, lane] = drawn[column]
            run_net(net, trainee.genes, block, y)
            last, weight = row(block, columns + LAST), row(block, columns + WEIGHT)
            miss = row(y, first + REWARD) - row(block, columns + EARNED)
            put(d, first + REWARD, (1.0 - last) * min(max(miss / HUBER, -1.0), 1.0))
            miss += row(y, first + LAST_REWARD)
            put(d, first + LAST_REWARD, last * min(max(miss, -LAST_HUBER), LAST_HUBER))
            ends = squash(row(y, first + ENDS), 0.0)
            put(d, first + ENDS, weight * (ends - row(block, columns + FINAL)))
            run_back(net, trainee.genes, y, net.incoming, trainee.work, unused)
        descend(trainee, rate, count, batches)
    return trainee.genes
