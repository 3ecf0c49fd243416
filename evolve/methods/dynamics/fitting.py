"""A generation's training: the dynamics and the outcomes on real transitions, then the policy on
imagined ones."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls
from scipy.stats import chi2

from evolve.adapt.context_episodes import context_episodes
from evolve.adapt.meta_training import Training, meta_train
from evolve.errors import RunError
from evolve.methods.dynamics.founders import Nets, probe_links, spread_of
from evolve.methods.operators import Rng
from evolve.net.genome import Genome
from evolve.plants.outcomes import fit_outcomes
from evolve.plants.policy_gradient import Schedule, train_policy
from evolve.plants.rollouts import Starts, World, imagined_returns
from evolve.plants.view import View
from evolve.problems.gym.transitions import Replay, Transitions
from evolve.shapes import Array

# Batches in a generation, and Adam's rate in the first.
DYNAMICS_BATCHES, DYNAMICS_RATE = 16_000, 0.006
OUTCOME_BATCHES, OUTCOME_RATE = 20_000, 0.01
POLICY_BATCHES, POLICY_RATE = 9_000, 0.002
ANNEALING = (1.0, 0.25)  # of the dynamics' rate, each for an equal part of the batches
SUPPORT, VARIED, EPISODES, CLIP = 12, 0.8, 4, 3.0  # of their meta-training
UNLINKED = 0.05, 0.5  # the shares of later and of first rows that they learn without a past
ENDS_SHARE = 0.1  # of the rows that the outcome net draws, at least this many end an episode
AT_FIRST, RECENT = 0.6, 25_000  # imagined episodes start at a first step, or in so many latest rows
RARE = 5e-4  # the share of training transitions that may be more surprising than is tolerated
MARGIN, SLACK = 1.2, 0.2  # by which the family is taken to reach past its training plants
FACETS = 96
IMAGINED = 64  # plants in a job's loss


def trained(
    nets: Nets, table: Transitions, time_limit: int, effort: float, pace: float, rng: Rng
) -> Nets:
    """`effort` scales the numbers of batches, and `pace` the rates."""
    policy = _fit_dynamics(nets.policy, table, effort, pace, rng)
    replay = table.replayed(policy)
    policy = _with_limits(policy, table, replay, rng)
    outcome = _fit_outcome(policy, nets.outcome, table, replay, time_limit, effort, pace, rng)
    nets = Nets(policy, outcome, nets.critic)
    return _fit_policy(nets, table, replay, time_limit, effort, pace, rng)


def compared(nets: Nets, table: Transitions, played: Transitions, limit: int, rng: Rng) -> Array:
    """Each real return of `played`, and what new units should earn on its plant, as far as `table`
    has shown. Both end where a set point jumps, since no imagined one does."""
    policy, spans = nets.policy, played.spans
    jumps = np.delete(played.following != played.observations, View.of_policy(policy).moving, 1)
    real, lengths = np.zeros(len(spans)), np.full(len(spans), limit)
    for index, (start, stop) in enumerate(spans):
        lengths[index] = min(np.flatnonzero(jumps[start:stop].any(axis=1)), default=limit)
        real[index] = played.rewards[start:stop][: lengths[index]].sum()
    spans[:, 1] = spans[:, 0] + lengths
    world, starts = _world(nets, table, limit), _starts(policy, played, played.replayed(policy))
    return np.array([real, imagined_returns(world, policy.net, policy.genes, starts, spans, rng)])


def _fit_dynamics(
    policy: Genome, table: Transitions, effort: float, pace: float, rng: Rng
) -> Genome:
    assert policy.dynamics
    net, view, spans = policy.dynamics.genome, View.of_policy(policy), table.spans
    rows = table.samples(policy)
    unlinked = rng.random(len(rows)) < np.take(UNLINKED, table.steps == 0)
    rows[unlinked, view.observations : view.size] = 0.0
    spans[:, 1] -= table.terminated[spans[:, 1] - 1]
    spans = spans[np.diff(spans)[:, 0] > 1]
    if not len(spans):
        raise RunError("no episode lasts for over two steps; use --method cma")
    episodes = context_episodes(net.net, rows, spans, SUPPORT, VARIED, 0.0)
    for share in ANNEALING:
        batches, rate = (
            _scaled(DYNAMICS_BATCHES / len(ANNEALING), effort),
            DYNAMICS_RATE * pace * share,
        )
        training = Training(0, batches, EPISODES, rate, 0.0, 0.0, 0.0, 0.0, 1.0, CLIP)
        genes, _ = meta_train(episodes, net.net, net.genes, net.plasticity, training, rng)
        net = net.with_genes(genes)
    return replace(policy, dynamics=replace(policy.dynamics, genome=net))


def _with_limits(policy: Genome, table: Transitions, replay: Replay, rng: Rng) -> Genome:
    """How surprising a transition of the family can be, and where its plants lie."""
    assert policy.dynamics
    surprises = np.quantile(np.nan_to_num(replay.surprises[~table.terminated]), 1 - RARE, axis=0)
    plants = replay.beliefs[:, : policy.dynamics.genome.linear_contexts].astype(float)
    tolerances = (surprises / chi2.isf(RARE, 1)).clip(1, 1e30)
    facets = _facets(plants[np.isfinite(plants).all(axis=1)], rng)
    return replace(policy, dynamics=replace(policy.dynamics, tolerances=tolerances, facets=facets))


def _facets(plants: Array, rng: Rng) -> Array:
    """Half-spaces around the convex hull of `plants`: each cuts off a random point outside it."""
    centre, facets = plants.mean(axis=0), np.empty((0, plants.shape[1] + 1))
    weight = 10 * np.abs(plants).max()  # of the equation that makes the shares add up to 1
    corners = np.vstack([plants.T, np.full(len(plants), weight)])
    for _ in range(4 * FACETS):
        a, b = plants[rng.integers(len(plants), size=2)]
        point = np.append(2 * a - b, 1.0)
        if len(facets) < FACETS and np.all(facets @ point <= 1):
            nearest = plants.T @ nnls(corners, np.append(point[:-1], weight))[0]
            distance = np.linalg.norm(normal := point[:-1] - nearest)
            reach = MARGIN * np.max((plants - centre) @ normal) + SLACK * distance
            if distance > SLACK and normal @ (point[:-1] - centre) > reach:
                facets = np.vstack([facets, np.append(normal, -normal @ centre) / reach])
    return facets


def _fit_outcome(
    policy: Genome,
    net: Genome,
    table: Transitions,
    replay: Replay,
    time_limit: int,
    effort: float,
    pace: float,
    rng: Rng,
) -> Genome:
    assert policy.dynamics
    view, final = View.of_policy(policy), table.terminated
    _, after = table.views(view.moving, policy.output_offsets, policy.output_scales)
    # An imagined step is never cut short by the end, so the end is learnt from where it would lead.
    misses = replay.misses[final] * policy.dynamics.genome.output_scales
    after[np.ix_(final, view.moving)] -= misses
    after[final, view.observations : view.action] -= misses
    last = final | table.truncated
    repeats = max(1, round(ENDS_SHARE * len(last) / max(1, last.sum())))
    rows = np.column_stack(
        [
            after,
            replay.beliefs[np.cumsum(table.steps == 0) - 1, : view.contexts],
            (table.steps + 1) / time_limit,
            (table.rewards - net.output_offsets[0]) / net.output_scales[0],
            last,
            final,
            np.where(last, 1 / repeats, 1.0),
        ]
    ).astype(net.dtype)
    pool = np.repeat(np.arange(len(rows)), np.where(last, repeats, 1))
    batches, rate = _scaled(OUTCOME_BATCHES, effort), OUTCOME_RATE * pace
    return net.with_genes(fit_outcomes(net.net, net.genes, rows, pool, batches, rate, rng))


def _fit_policy(
    nets: Nets, table: Transitions, replay: Replay, limit: int, effort: float, pace: float, rng: Rng
) -> Nets:
    policy, outcome, critic = nets
    starts, count = _starts(policy, table, replay), len(table.steps)
    recent = np.arange(max(0, count - RECENT), count)
    firsts = rng.choice(table.spans[:, 0], round(len(recent) * AT_FIRST / (1 - AT_FIRST)))
    schedule = Schedule(_scaled(POLICY_BATCHES, effort), POLICY_RATE * pace)
    genes = train_policy(
        _world(nets, table, limit),
        policy.net,
        policy.genes,
        probe_links(policy, View.of_policy(policy)),
        critic.net,
        critic.genes,
        starts,
        np.append(firsts, recent),
        spread_of(starts.views).astype(float),
        schedule,
        rng,
    )
    return Nets(policy.with_genes(genes[0]), outcome, critic.with_genes(genes[1]))


def _starts(policy: Genome, table: Transitions, replay: Replay) -> Starts:
    views = table.samples(policy)[:, : View.of_policy(policy).size]
    return Starts(views.copy(), table.steps, np.cumsum(table.steps == 0) - 1, replay.beliefs)


def _world(nets: Nets, table: Transitions, time_limit: int) -> World:
    (policy, outcome, _), view = nets, View.of_policy(nets.policy)
    assert policy.dynamics
    views = np.vstack(table.views(view.moving, policy.output_offsets, policy.output_scales))
    low, high = np.array([views.min(axis=0), views.max(axis=0)], policy.dtype)
    # A step may overshoot, as the last one does that ends on the ground.
    low[view.moving] += low[view.observations : view.action]
    high[view.moving] += high[view.observations : view.action]
    net, probe = policy.dynamics.genome, float(policy.dynamics.probe)
    return World(view, net.net, net.genes, outcome.net, outcome.genes, low, high, time_limit, probe)


def _scaled(batches: float, effort: float) -> int:
    return max(1, round(batches * effort))
