"""Imagined episodes: a policy on the learnt dynamics, identifying its plant as it goes."""

from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import allocating, inline, kernel, lane_blocks, lane_rows, routine
from evolve.kernels.lanes import LANES, Lanes, anywhere, put, row, total, where, zero
from evolve.net.genome import Net
from evolve.net.passes import expected, head, noise_of, squash
from evolve.plants.outcomes import ENDS, LAST_REWARD, REWARD
from evolve.plants.tracking import (
    Filter,
    change_at,
    new_filter,
    probing,
    run_net,
    share_known,
    track,
)
from evolve.plants.view import LINKED, View
from evolve.shapes import Array

# The rows of `Episodes.counts`. A lane that INFORMS its unit gives it every transition.
STEP, LEARNT, INFORMS, ALIVE, COUNTS = range(5)
# The rows of a step's record. ALIVE_BEFORE is the probability that the episode has come so far, and
# RECALLS is 1 where the policy saw the last transition.
ALIVE_BEFORE, RECALLS, EARNED, EARNED_LAST, ENDING, RECORD = range(6)
NEGLIGIBLE = 1e-4  # a chance that an episode is still going
NOISES = 4_096  # rows of Gaussian numbers, drawn once


class World(NamedTuple):
    """The learnt family."""

    layout: View  # Numba keeps the name `view` for itself
    dynamics: Net
    dynamics_genes: Array
    outcome: Net
    outcome_genes: Array
    lowest: Array  # of each column of a view: the nets know nothing beyond
    highest: Array
    length: int  # the time limit
    probe: float


class Starts(NamedTuple):
    """Real moments from which to imagine."""

    views: Array
    steps: Array  # within its episode
    episodes: Array
    beliefs: Array  # at the end of each episode, as `replay` gives them


class Episodes(NamedTuple):
    """An episode in each lane."""

    state: Array  # the critic's inputs
    inputs: Array  # the policy's, then the dynamics'
    counts: Array
    belief: Filter
    noise: Array


class Tape(NamedTuple):
    """A block for each step."""

    policy: Array
    dynamics: Array
    outcome: Array
    records: Array  # RECORD rows, then 1 for each column of the next view that was not clipped


@allocating
def new_episodes(world: World, rng: np.random.Generator) -> Episodes:
    view, genes = world.layout, world.dynamics_genes
    noise = lane_rows(NOISES, genes)
    for index in range(NOISES):
        for lane in range(LANES):
            noise[index, lane] = rng.standard_normal()
    return Episodes(
        lane_rows(view.size + view.contexts + 3, genes),
        lane_rows(view.size + view.actions + view.contexts + 1, genes),
        lane_rows(COUNTS, genes),
        new_filter(world.dynamics, genes),
        noise,
    )


@allocating
def new_tape(world: World, policy: Net, steps: int) -> Tape:
    like = world.dynamics_genes
    return Tape(
        lane_blocks(steps, policy.nodes, like),
        lane_blocks(steps, world.dynamics.nodes, like),
        lane_blocks(steps, world.outcome.nodes, like),
        lane_blocks(steps, RECORD + world.layout.size, like),
    )


@routine
def begin(
    view: View, lanes: Episodes, lane: int, starts: Starts, at: int, knows: bool, informs: bool
) -> None:
    """Start a lane at a real moment, on a plant drawn from its episode's final belief. Its unit
    either `knows` that belief, or is new."""
    final, size, noise = starts.beliefs[starts.episodes[at]], view.contexts, lanes.noise
    for column in range(view.size):
        lanes.state[column, lane] = starts.views[at, column]
    for i in range(size):
        plant = lanes.belief.mean[i, lane] = final[i]
        for j in range(size):
            plant += final[size + i * size + j] * noise[(at + j) % NOISES, lane]
            lanes.belief.root[i * size + j, lane] = final[size + i * size + j] if knows else i == j
        lanes.state[view.size + i, lane] = plant
        lanes.belief.mean[i, lane] *= knows
    lanes.counts[STEP, lane], lanes.counts[ALIVE, lane] = starts.steps[at], 1.0
    lanes.counts[LEARNT, lane], lanes.counts[INFORMS, lane] = knows * (view.actions + 1), informs


@inline
def _show_policy(world: World, lanes: Episodes, record: Array) -> None:
    view, (state, inputs, counts, belief, _) = world.layout, lanes
    recalls = where(row(counts, LEARNT) > 0.0, row(counts, INFORMS), 0.0)
    put(record, RECALLS, recalls * max(row(state, view.flag), 0.0))
    for column in range(view.observations):
        put(inputs, column, row(state, column))
    for column in range(view.observations, view.size):
        put(inputs, column, row(state, column) * row(record, RECALLS))
    for k in range(view.actions):
        put(inputs, view.size + k, probing(row(counts, LEARNT), k, world.probe))
    for j in range(view.contexts):
        put(inputs, view.size + view.actions + j, row(belief.mean, j))
    put(inputs, view.size + view.actions + view.contexts, share_known(belief))


@inline
def _move(world: World, state: Array, record: Array, column: int, value: Lanes) -> None:
    held = min(max(value, world.lowest[column]), world.highest[column])
    put(state, column, held)
    put(record, RECORD + column, where(held == value, 1.0, zero(state)))


@routine
def step(
    world: World, policy: Net, genes: Array, lanes: Episodes, tape: Tape, t: int, draw: int
) -> None:
    """Advance every lane, and leave what happened at place `t` of the tape. `draw` is random."""
    view, net, (state, inputs, counts, belief, noise) = world.layout, world.dynamics, lanes
    y, record, plant = tape.dynamics[t], tape.records[t], state[view.size :]
    _show_policy(world, lanes, record)
    run_net(policy, genes, inputs, tape.policy[t])
    for column in range(view.size):
        put(inputs, column, row(state, column))
        put(record, RECORD + column, 1.0)
    for k in range(view.actions):
        _move(world, state, record, view.action + k, expected(policy, genes, tape.policy[t], k))
        put(inputs, view.size + k, row(state, view.action + k))
    run_net(net, world.dynamics_genes, inputs, y)
    for k, column in enumerate(view.moving):
        error = noise_of(row(y, head(net, k) + 1)) * row(noise, (draw + k) % NOISES)
        put(belief.changes, k, change_at(net, y, k, plant) + error)
        change = net.output_offsets[k] + net.output_scales[k] * row(belief.changes, k)
        _move(world, state, record, view.observations + k, change)
        _move(world, state, record, column, row(state, column) + row(state, view.observations + k))
    put(state, view.flag, LINKED)
    track(net, y, belief, row(counts, INFORMS))
    put(counts, LEARNT, row(counts, LEARNT) + row(counts, INFORMS))
    put(counts, STEP, row(counts, STEP) + 1.0)
    put(plant, view.contexts, min(row(counts, STEP) / world.length, 1.0))
    put(plant, view.contexts + 1, share_known(belief))
    put(plant, view.contexts + 2, 1.0 - row(counts, INFORMS))

    outcome, first = tape.outcome[t], world.outcome.first_output
    run_net(world.outcome, world.outcome_genes, state, outcome)
    ending = where(row(counts, STEP) < world.length, squash(row(outcome, first + ENDS), 0.0), 1.0)
    put(record, ALIVE_BEFORE, row(counts, ALIVE))
    put(record, EARNED, row(outcome, first + REWARD))
    put(record, EARNED_LAST, row(outcome, first + LAST_REWARD))
    put(record, ENDING, ending)
    put(counts, ALIVE, row(counts, ALIVE) * (1.0 - ending))


@kernel
def imagined_returns(
    world: World,
    policy: Net,
    genes: Array,
    starts: Starts,
    spans: Array,
    rng: np.random.Generator,
) -> Array:
    """What new units should earn in each of these spans of moments: the mean of LANES tries."""
    lanes, tape, returns = (
        new_episodes(world, rng),
        new_tape(world, policy, 1),
        np.zeros(len(spans)),
    )
    record, offset = tape.records[0], world.outcome.output_offsets[REWARD]
    for index, (at, stop) in enumerate(spans):
        for lane in range(LANES):
            begin(world.layout, lanes, lane, starts, at, False, True)
        for _ in range(at, stop):
            if not anywhere(row(lanes.counts, ALIVE) > NEGLIGIBLE):
                break
            step(world, policy, genes, lanes, tape, 0, int(rng.random() * NOISES))
            earned = row(record, EARNED) + row(record, ENDING) * row(record, EARNED_LAST)
            earned = offset + world.outcome.output_scales[REWARD] * earned
            returns[index] += total(row(record, ALIVE_BEFORE) * earned) / LANES
    return returns
