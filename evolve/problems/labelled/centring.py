"""Moving a net's inherited linear contexts to the family's mean.

Meta-training barely feels where that mean is, since a few samples make up for it. A unit that has
none yet does.
"""

from dataclasses import replace

import numpy as np

from evolve.adapt.spread import spreads
from evolve.kernels.blas import serial_blas
from evolve.kernels.lanes import LANES
from evolve.net.genome import Genome
from evolve.problems.labelled.members import Members
from evolve.problems.labelled.validation import Trials

MEMBERS, ROWS = 2_000, 8_000  # know the mean to a few per cent of the members' spread
WORTHWHILE = 0.75  # of the unadapted error
HARMLESS = 1.1  # times the error after one sample, which the move can double in a skewed family


def centred(genome: Genome, members: Members, steps: int) -> Genome:
    """By ridge regression of the unadapted misses on the basis."""
    if not (contexts := genome.linear_contexts):
        return genome
    count = min(len(members), MEMBERS)
    rows = np.concatenate([members[k][: ROWS // count] for k in range(count)])
    x, y = np.split(rows, [-len(genome.output_scales)], axis=1)
    terms = spreads(genome.net, genome.genes, np.ascontiguousarray(x)).astype(float)
    misses = ((y - genome.output_offsets) / genome.output_scales - terms[..., 0]).ravel()
    basis, error = terms[..., 2 : 2 + contexts].reshape(-1, contexts), np.mean(misses**2)
    with serial_blas():
        ridge = np.eye(contexts) * error * len(misses) / count
        shift = np.linalg.lstsq(basis.T @ basis + ridge, basis.T @ misses)[0]
        if not np.mean((misses - basis @ shift) ** 2) < WORTHWHILE * error:
            return genome
    belief = genome.belief + np.pad(shift, (0, len(genome.belief) - contexts))
    moved = replace(genome, belief=belief.astype(genome.dtype))
    trials = Trials.of(members.trials(1, MEMBERS, np.random.default_rng(0), queries=LANES))
    return moved if trials.error(moved, steps) < HARMLESS * trials.error(genome, steps) else genome
