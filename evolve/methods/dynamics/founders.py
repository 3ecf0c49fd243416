"""The random nets that a search starts from, scaled to its first transitions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evolve.adapt.plant_filter import new_belief
from evolve.methods.operators import Rng
from evolve.net.genome import BIAS, Dynamics, Genome
from evolve.net.scaling import Feature, Scaling
from evolve.plants.outcomes import ENDS
from evolve.plants.view import View
from evolve.problems.gym.transitions import Transitions
from evolve.shapes import Array

CONTEXTS = 6
HIDDEN = (32, 32)
STEEP = 4.0, 32.0  # copies of an observation, which resolve the last bit before a set point
QUIET = 0.1  # a new head's weights, beside those of other layers
NEVER_ENDS = -8.0  # a new outcome net's logit
VALUE = 10.0  # a critic's unit, in typical rewards


class Nets(NamedTuple):
    policy: Genome  # with its dynamics
    outcome: Genome
    critic: Genome


def spread_of(values: Array) -> Array:
    """The σ of each column, as its middle shows it: a few runaway episodes must not set it."""
    low, high = np.quantile(values, [0.16, 0.84], axis=0)
    spread = np.where(
        high > low, (high - low) / 2, values.std(axis=0) * (np.ptp(values, axis=0) > 0)
    )
    return np.asarray(np.where(spread > 0, spread, np.maximum(np.abs(values[0]), 1.0)))


def founders(
    table: Transitions,
    scaling: Scaling,
    moving: Array,
    hidden: Sequence[int] | None,
    probe: float,
    rng: Rng,
) -> Nets:
    """`scaling` is that of the policy's outputs."""
    offsets, scales = np.array(scaling.output_offsets), np.array(scaling.output_scales)
    view = View.of(table.observations.shape[1], len(offsets), CONTEXTS, moving)
    _, after = table.views(moving, offsets, scales)
    centres, spreads = np.median(after, axis=0), spread_of(after)
    centres[np.abs(centres) < spreads] = 0.0
    # Steep copies turn at 0 if it is reached, since set points and the ground usually lie there.
    knots = np.where(after.min(axis=0) * after.max(axis=0) <= 0, 0.0, centres)
    centres[view.action :], spreads[view.action :] = 0.0, 1.0

    def linear(columns: Iterable[int]) -> list[Feature]:
        return [Feature(k, centres[k], 1 / spreads[k]) for k in columns]

    def plain(start: int, count: int, coefficient: float = 1.0) -> list[Feature]:
        return [Feature(k, 0.0, coefficient) for k in range(start, start + count)]

    def net(features: list[Feature], offsets: Iterable[float], scales: Iterable[float]) -> Scaling:
        return Scaling(features, [*offsets], [*scales], dtype=scaling.dtype)

    seen = linear(range(view.flag))
    seen += [Feature(k, knots[k], STEEP[0] / spreads[k], True) for k in range(view.action)]
    seen += [Feature(k, knots[k], STEEP[1] / spreads[k], True) for k in moving]
    changes = slice(view.observations, view.action)
    inputs = linear(range(view.size)) + plain(view.size, view.actions)
    dynamics = net(inputs, centres[changes], spreads[changes]).layered(
        HIDDEN, rng, linear_contexts=CONTEXTS
    )

    contexts = view.size + view.actions
    inputs = seen + plain(view.flag, 1 + view.actions) + plain(contexts + CONTEXTS, 1)
    inputs += [Feature(contexts + j, 0.0, 0.5, True) for j in range(CONTEXTS)]
    policy = replace(scaling, features=inputs).layered(
        HIDDEN if hidden is None else hidden, rng, gains=len(seen)
    )
    policy = replace(
        _probing(_quiet(policy), view),
        memory=view.memory,
        belief=new_belief(view).astype(policy.dtype),
        dynamics=Dynamics(
            _with_shortcuts(_quiet(dynamics)),
            moving,
            np.ones(len(moving)),
            np.empty((0, CONTEXTS + 1)),
            probe,
        ),
    )

    ordinary = table.rewards[~table.terminated]
    usual = np.quantile(ordinary, 0.9)
    largest = np.abs(table.rewards).max() or 1.0
    unit = float(spread_of(ordinary) if np.ptp(ordinary) else largest / VALUE)
    inputs = seen + plain(view.size, CONTEXTS, 0.5) + plain(view.size + CONTEXTS, 1)
    outcome = _quiet(net(inputs, [usual, 0, 0], [unit, unit, 1]).layered(HIDDEN, rng))
    ends = (outcome.sources == BIAS) & (outcome.targets == outcome.first_output + ENDS)
    outcome.weights[ends] = NEVER_ENDS
    inputs += plain(view.size + CONTEXTS + 1, 2)
    critic = net(inputs, [0], [VALUE * (1 + abs(usual / unit))]).layered(HIDDEN, rng)
    return Nets(policy, outcome, _quiet(critic))


def probe_links(policy: Genome, view: View) -> Array:
    """The numbers of the weights by which the probing actions reach the outputs."""
    probes = (view.size <= policy.columns) & (policy.columns < view.size + view.actions)
    return np.flatnonzero(np.isin(policy.sources, 1 + np.flatnonzero(probes)))


def _probing(policy: Genome, view: View) -> Genome:
    """Each probing action is added to its output, and nothing else reads it."""
    links = probe_links(policy, view)
    outputs = policy.first_output + np.arange(view.actions) * (1 + policy.gains)
    others = policy.only(np.delete(np.arange(len(policy.weights)), links))
    return others.connected(np.unique(policy.sources[links]), outputs, 1.0, 0.0)


def _quiet(net: Genome) -> Genome:
    factors = np.where(net.targets >= net.first_output, QUIET, 1.0)
    return replace(net, weights=(net.weights * factors).astype(net.dtype))


def _with_shortcuts(net: Genome) -> Genome:
    """From each feature to the head: most plants are nearly linear."""
    sources, targets = np.mgrid[1 : net.first_neuron, net.first_output : net.nodes]
    return net.connected(sources.ravel(), targets.ravel(), 0.0, 0.0)
