"""Training a policy through imagined episodes, by back-propagating their λ-returns.

The return is G = r + p·r_last + (1 − p)·γ·((1 − λ)·V + λ·G′), where p is the probability that the
episode ends and V is the critic's value of the next state (Hafner et al., 2020). λ damps the
gradient through time, which would else explode. No gradient passes through the belief.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evolve.kernels.jit import inline, kernel, lane_blocks, lane_rows, routine
from evolve.kernels.lanes import LANES, Lanes, put, row, total, where, zero
from evolve.net.adam import Trainee, descend, new_trainee
from evolve.net.genome import Links, Net
from evolve.net.passes import Work, head, new_work, scheduled, squash, through_feature
from evolve.plants import rollouts
from evolve.plants.outcomes import ENDS, LAST_REWARD, REWARD, run_back
from evolve.plants.rollouts import (
    ALIVE,
    ALIVE_BEFORE,
    EARNED,
    EARNED_LAST,
    ENDING,
    INFORMS,
    NOISES,
    RECALLS,
    RECORD,
    Episodes,
    Starts,
    Tape,
    World,
)
from evolve.plants.tracking import run_net
from evolve.shapes import Array

HORIZON = 32  # steps in a batch
DISCOUNT = 0.99
RESTARTED = 0.4  # the share of live lanes that start anew after a batch
# The shares of new lanes that know their plant already, and whose units get no transitions.
KNOWING, WITHHELD = 0.25, 0.25
CLIP, FORGETTING = 4.0, 0.002  # a lane's derivative counts for at most so many typical ones
SATURATED, PULL = 3.0, 1e-3  # past this the tanh has no gradient left, so the policy is drawn back
LEAK = 0.3  # the tanh's least slope toward its middle, so that a wrong saturated action can turn
CRITIC_EVERY = 4  # steps; its targets are nearly the same in between


class Schedule(NamedTuple):
    batches: int
    rate: float
    damping: float = 0.93  # λ
    withheld: float = 0.4  # the weight of an episode without transitions, beside 1 for the others


class _Adjoints(NamedTuple):
    """Derivatives of the return, and what it takes to find them."""

    by_next: Array  # by the state after a step
    by_inputs: Array  # by the policy's or the dynamics' inputs
    dynamics: Work
    outcome: Work
    critic: Array  # its tape
    scales: Array  # of the columns of a view
    typical: Array  # one number: the size of a lane's derivative by the view
    none: Links


@inline
def _clear(block: Array) -> None:
    for index in range(len(block)):
        put(block, index, 0.0)


@routine
def _through_plant(world: World, lanes: Episodes, tape: Tape, t: int, back: _Adjoints) -> None:
    """From the derivatives by the next view to those by this one and by the action."""
    view, net, by_next, by_inputs = world.layout, world.dynamics, back.by_next, back.by_inputs
    free, d = tape.records[t][RECORD:], back.dynamics.d
    _clear(by_inputs)
    for column in range(view.observations):
        put(by_inputs, column, row(by_next, column) * row(free, column))
    for k, column in enumerate(view.moving):
        by_change = row(by_next, view.observations + k) + row(by_inputs, column)
        by_change *= row(free, view.observations + k) * net.output_scales[k]
        first = head(net, k)
        put(d, first, by_change)
        put(d, first + 1, 0.0)
        for j in range(view.contexts):
            put(d, first + 2 + j, by_change * row(lanes.state, view.size + j))
    run_back(net, world.dynamics_genes, tape.dynamics[t], back.none, back.dynamics, by_inputs)
    for k in range(view.actions):
        by_action = row(by_inputs, view.size + k) + row(by_next, view.action + k)
        put(by_next, view.size + k, by_action)
    for column in range(view.size):
        put(by_next, column, row(by_inputs, column))


@routine
def _through_policy(
    world: World, policy: Trainee, y: Array, record: Array, back: _Adjoints
) -> None:
    """Add the gradient of minus the return to the policy's, and its part to that by the view."""
    view, net, d, by_inputs = world.layout, policy.net, policy.work.d, back.by_inputs
    _clear(by_inputs)
    for k in range(view.actions):
        first, value = head(net, k), scheduled(net, y, k)
        by_sum = -row(back.by_next, view.size + k) * row(record, RECORD + view.action + k)
        if net.bounded:
            action = squash(value, -1.0)
            slope = 1.0 - action * action
            by_sum *= where(by_sum * value > 0.0, max(slope, LEAK), slope)
        excess = value - min(max(value, -SATURATED), SATURATED)
        by_sum += row(record, ALIVE_BEFORE) * min(max(excess, -1.0), 1.0) * (PULL * back.typical[0])
        put(d, first, by_sum)
        for j in range(1, net.gains + 1):
            put(d, first + j, by_sum * row(y, j))
            through_feature(net, policy.genes, y, j, by_sum * row(y, first + j), by_inputs)
    run_back(net, policy.genes, y, net.incoming, policy.work, by_inputs)
    for column in range(view.flag):
        own = row(by_inputs, column)
        if column >= view.observations:
            own *= row(record, RECALLS)
        put(back.by_next, column, row(back.by_next, column) - own)


@inline
def _clip(back: _Adjoints, columns: int, alive: Lanes) -> None:
    """Keep a lane that runs away from drowning out the others."""
    size, limit = zero(back.by_next), CLIP * back.typical[0]
    for column in range(columns):
        scaled = row(back.by_next, column) * back.scales[column]
        size += scaled * scaled
    size = sqrt(size)
    for column in range(columns):
        put(
            back.by_next, column, where(size > limit, limit / size, 1.0) * row(back.by_next, column)
        )
    excess = where(size < limit, size, limit) - alive * back.typical[0]
    back.typical[0] += FORGETTING * total(excess) / LANES


@routine
def _back_propagate(
    world: World,
    policy: Trainee,
    critic: Trainee,
    lanes: Episodes,
    tape: Tape,
    back: _Adjoints,
    schedule: Schedule,
) -> None:
    first, value_node = world.outcome.first_output, critic.net.first_output
    unit, by_next = critic.net.output_scales[0], back.by_next
    offset = world.outcome.output_offsets[REWARD] / world.outcome.output_scales[REWARD]
    later = zero(by_next)
    weight = where(row(lanes.counts, INFORMS) > 0.0, 1.0, zero(by_next) + schedule.withheld)
    _clear(by_next)
    for t in range(len(tape.records) - 1, -1, -1):
        record, y, last = tape.records[t], back.critic[t], t == len(tape.records) - 1
        alive, ending, damping = (
            row(record, ALIVE_BEFORE),
            row(record, ENDING),
            schedule.damping * (not last),
        )
        value = unit * row(y, value_node)
        if not last and t % CRITIC_EVERY == 0:
            miss = min(max((value - later) / unit, -1.0), 1.0)
            put(critic.work.d, value_node, alive * (1.0 - ending) * miss)
            run_back(critic.net, critic.genes, y, critic.net.incoming, critic.work, back.by_inputs)
        following = DISCOUNT * ((1.0 - damping) * value + damping * later)
        later = offset + row(record, EARNED) + ending * row(record, EARNED_LAST)
        later += (1.0 - ending) * following

        alive *= weight
        for column in range(len(by_next)):
            put(by_next, column, row(by_next, column) * (DISCOUNT * damping))
        by_value = alive * (1.0 - ending) * (DISCOUNT * (1.0 - damping) * unit)
        put(critic.work.d, value_node, by_value)
        run_back(critic.net, critic.genes, y, back.none, critic.work, by_next)
        d, stake = back.outcome.d, row(record, EARNED_LAST) - following
        put(d, first + REWARD, alive)
        put(d, first + LAST_REWARD, alive * ending)
        put(d, first + ENDS, alive * stake * ending * (1.0 - ending))
        run_back(
            world.outcome, world.outcome_genes, tape.outcome[t], back.none, back.outcome, by_next
        )
        _through_plant(world, lanes, tape, t, back)
        _through_policy(world, policy, tape.policy[t], record, back)
        _clip(back, world.layout.flag, row(record, ALIVE_BEFORE))


@kernel
def train_policy(
    world: World,
    policy_net: Net,
    policy_genes: Array,
    fixed: Array,
    critic_net: Net,
    critic_genes: Array,
    starts: Starts,
    pool: Array,
    scales: Array,
    schedule: Schedule,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The policy's and the critic's new genes. The policy's `fixed` genes stay as they are.

    Episodes start at the moments numbered in `pool`.
    """
    policy, critic = new_trainee(policy_net, policy_genes), new_trainee(critic_net, critic_genes)
    lanes, tape = rollouts.new_episodes(world, rng), rollouts.new_tape(world, policy_net, HORIZON)
    links, width = policy_net.incoming, len(lanes.state) + len(lanes.inputs)
    back = _Adjoints(
        lane_rows(width, policy_genes),
        lane_rows(width, policy_genes),
        new_work(world.dynamics, policy_genes),
        new_work(world.outcome, policy_genes),
        lane_blocks(HORIZON, critic_net.nodes, policy_genes),
        scales,
        np.ones(1),
        Links(links.bundles[:0], links.nodes[:0], links.genes[:0]),
    )
    for count in range(1, schedule.batches + 1):
        for lane in range(LANES):
            if not rng.random() < lanes.counts[ALIVE, lane] * (1.0 - RESTARTED):
                at = pool[int(rng.random() * len(pool))]
                knows, informs = rng.random() < KNOWING, rng.random() > WITHHELD
                rollouts.begin(world.layout, lanes, lane, starts, at, knows, informs)
            lanes.counts[ALIVE, lane] = 1.0
        for t in range(HORIZON):
            rollouts.step(
                world, policy.net, policy.genes, lanes, tape, t, int(rng.random() * NOISES)
            )
            run_net(critic.net, critic.genes, lanes.state, back.critic[t])
        _back_propagate(world, policy, critic, lanes, tape, back, schedule)
        descend(policy, schedule.rate, count, schedule.batches)
        descend(critic, schedule.rate, count, schedule.batches)
        for gene in fixed:
            policy.genes[gene] = policy_genes[gene]
    return policy.genes, critic.genes
