"""Collecting transitions to learn from. Short episodes show many plants, and long ones all of a
plant's life."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evolve.errors import RunError, describe
from evolve.methods.dynamics.founders import spread_of
from evolve.methods.operators import Rng
from evolve.net.genome import Genome
from evolve.problems.gym.envs import TRIED_SEEDS
from evolve.problems.gym.episodes import Policy, Unit, kernel_act, record
from evolve.problems.gym.family import GymProblem, seeds_of
from evolve.problems.gym.transitions import Transitions
from evolve.seeds import RandomStream
from evolve.shapes import Array

SHORT = 16, 32  # steps in a short episode of random actions, and of a policy
LONG = 0.3, 0.5  # the share of the steps that go to whole episodes, likewise
RUNAWAY = 30.0  # σ of the short random episodes, past which an unstable plant teaches nothing
NOISE = 0.3  # the most σ that is added to a policy's actions, on its own scale
WITHHELD = 0.15  # the share of units that get no transitions
HELD = 0.5  # the chance that a random action stays for another step: slow plants need that

Cut = Callable[[int, Array], bool]


def at_random(problem: GymProblem, steps: int, rng: Rng) -> Transitions:
    def new_policy() -> Policy:
        action, held = np.zeros(len(problem.outputs)), 0.0

        def policy(observation: Array) -> Array:
            nonlocal action, held
            if rng.random() >= held:
                action, held = rng.uniform(-1, 1, len(action)), HELD
            return _actions(problem, np.array(problem.scaling.output_offsets), action)

        return policy

    long = round(LONG[0] * steps)
    short = _played(problem, new_policy, steps - long, lambda step, _: step == SHORT[0], rng)
    cut = _cut_at(problem.time_limit, short)
    return Transitions.joined([short, _played(problem, new_policy, long, cut, rng)])


def on_policy(
    problem: GymProblem, policy: Genome, first: Transitions, steps: int, rng: Rng
) -> Transitions:
    """`first` are the transitions of `at_random`."""

    adapter, exact = problem.adapter(policy), kernel_act(policy, len(problem.inputs))

    def act(noise: float, genes: Array, x: Array) -> Array:
        shift = rng.normal(0, noise, len(problem.outputs))
        return _actions(problem, exact(genes, x), shift).astype(policy.dtype)

    def new_policy() -> Policy:
        informed = adapter if rng.random() > WITHHELD else None
        return Unit(policy.genes, informed, partial(act, NOISE * rng.random() ** 2))

    # Where episodes end by themselves, how they end is what matters most.
    long = steps if first.terminated.any() else round(LONG[1] * steps)
    parts = (steps - long, SHORT[1]), (long, problem.time_limit)
    return Transitions.joined(
        [_played(problem, new_policy, n, _cut_at(length, first), rng) for n, length in parts if n]
    )


def _actions(problem: GymProblem, centre: Array, shift: Array) -> Array:
    """`shift` is on a policy's own scale."""
    low, high = problem.limits
    return np.minimum(np.maximum(centre + shift * problem.scaling.output_scales, low), high)


def _cut_at(length: int, table: Transitions) -> Cut:
    early = table.following[table.steps < SHORT[0]]
    reach = RUNAWAY * spread_of(early)
    low, high = early.min(axis=0) - reach, early.max(axis=0) + reach
    return lambda step, x: step == length or bool(((x < low) | (x > high)).any())


def _played(
    problem: GymProblem, new_policy: Callable[[], Policy], steps: int, cut: Cut, rng: Rng
) -> Transitions:
    """Episodes on which the env fails are left out."""
    episodes, failures = [], 0
    with problem.env() as env:
        while steps > 0:
            (seed,) = seeds_of(RandomStream.TRAINING, int(rng.integers(2**63)), 1)
            try:
                episodes.append(record(env, problem.actions, new_policy(), seed, cut))
                steps, failures = steps - len(episodes[-1].rewards), 0
            except Exception as error:
                problem.note_failure("Episodes failed in training", error)
                failures += 1
                if failures == TRIED_SEEDS:
                    raise RunError(
                        f"{failures} episodes in a row failed: {describe(error)}"
                    ) from error
    return Transitions.of(episodes)
