"""A unit's belief about its plant, advanced one transition at a time.

Each transition is tried both on the belief so far and on a new one. Page's CUSUM test of the
surprises tells when the old one has stopped applying. If the new one then explains the transition
it takes over, and if not the transition is ignored. A wild reading looks just like a change of
plant at first, so the old belief is tried once more, a few transitions later.
"""

from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np

from evolve.adaptation import WINDOW
from evolve.kernels.jit import allocating, copy, inline, kernel, lane_rows, routine
from evolve.kernels.lanes import put, zero
from evolve.net.genome import Net
from evolve.net.passes import head
from evolve.plants.tracking import Filter, new_filter, probing, run_net, share_known, track
from evolve.plants.view import View
from evolve.shapes import Array

# Of the CUSUM, in variances. One Gaussian miss in ten million raises an alarm.
DRIFT, ALARM = 5.0, 25.0
# An alarm is a strike, and so is a belief outside the family. So many are no change of plant.
STRIKES, MOST_STRIKES = 4.0, 4.75
FORGIVEN = 1 / 16  # strikes, by each row that fits
SPOILT = 3  # transitions, by one wild reading: it ends one, starts one, and is in the past of one
SETTLED = (
    32  # a belief that leaves the family after more rows has followed a drift, and starts anew
)
DOUBT = 3.0  # a belief is outside the family only if it is so by this many σ
FAR = 1e4  # in σ of an input. Nothing beyond is learnt, so no belief overflows.
MOST_ROWS = 256  # of a window: the belief needs none, and a new model needs no more
LATEST = 4  # one row in so many of a window is among the latest, whatever it told
IGNORED = -1.0  # the worth of such a row

# A unit's counters. CHANGED counts down the rows for which a change is still reported, and PENDING
# those until the old belief's trial. HAD_LEARNT is that belief's LEARNT.
SEEN, LEARNT, HAD_LEARNT, CUSUM, STRUCK, PENDING, CHANGED, VERDICT = range(8)
BEFORE, AFTER, COUNTERS = range(8, 11)
EXPLAINED, SURPRISING, OUTSIDE = range(3)  # the verdicts
CURRENT, OLD, ANEW, NONE = range(4)  # the beliefs that may explain a row


class Tracker(NamedTuple):
    """What all units of a model share."""

    layout: View  # Numba keeps the name `view` for itself
    net: Net
    genes: Array
    tolerances: Array
    facets: Array
    probe: float
    prior: Array  # as a `Belief` has it
    actions: Array  # four rows: the policy's offsets and scales, and its lowest and highest values


class Belief(NamedTuple):
    """The parts of a policy's `belief`. A row of a window is a transition, the `past` of its
    first observation, and its worth."""

    shown: Array  # to the policy: the observation at which it recalls, then its other inputs
    current: Array  # the contexts' mean, then their covariance's root
    old: Array  # the same, from before the latest new start
    past: Array  # the latest change and action, and 1 if they can be trusted
    counters: Array


@allocating
def split(view: View, belief: Array) -> Belief:
    current, size = (
        view.size + view.actions + view.contexts + 1,
        view.contexts * (view.contexts + 1),
    )
    old, past, counters = current + size, current + 2 * size, len(belief) - COUNTERS
    return Belief(
        belief[:current],
        belief[current:old],
        belief[old:past],
        belief[past:counters],
        belief[counters:],
    )


def family_prior(view: View) -> Array:
    return np.append(np.zeros(view.contexts), np.eye(view.contexts))


def new_belief(view: View) -> Array:
    """Of a unit that has seen no transition."""
    prior = family_prior(view)
    rest = np.zeros(view.observations + view.actions + 1 + COUNTERS)
    return np.concatenate([np.zeros(view.memory.sum()), prior, prior, rest])


@inline
def _action(tracker: Tracker, k: int, given: float) -> float:
    """On the policy's scale, as a plant with these limits takes it."""
    offset, scale = tracker.actions[0, k], tracker.actions[1, k]
    held = min(max(given, tracker.actions[2, k]), tracker.actions[3, k])
    return float((held - offset) / scale) if scale else 0.0


class Trial(NamedTuple):
    """The buffers in which a belief is tried on a row. All lanes hold the same."""

    inputs: Array
    y: Array
    belief: Filter
    told: Array


@allocating
def new_trial(tracker: Tracker) -> Trial:
    view, net, genes = tracker.layout, tracker.net, tracker.genes
    inputs, y = lane_rows(view.size + view.actions, genes), lane_rows(net.nodes, genes)
    told = lane_rows(1, genes)
    return Trial(inputs, y, new_filter(net, genes), told)


@routine
def _predict(tracker: Tracker, new: Array, linked: float, trial: Trial) -> None:
    """Run the dynamics on the row `new`: with its past if `linked` is 1, and without if 0."""
    view, net, inputs = tracker.layout, tracker.net, trial.inputs
    width, past = view.observations, 2 * view.observations + view.actions
    for column in range(width):
        put(inputs, column, new[column])
    for k, column in enumerate(view.moving):
        change = new[width + view.actions + column] - new[column]
        put(trial.belief.changes, k, (change - net.output_offsets[k]) / net.output_scales[k])
        put(inputs, width + k, linked * new[past + column])
    for k in range(view.actions):
        put(inputs, view.action + k, linked * _action(tracker, k, new[past + width + k]))
        put(inputs, view.size + k, _action(tracker, k, new[width + k]))
    put(inputs, view.flag, linked)
    run_net(net, tracker.genes, inputs, trial.y)


@routine
def _surprise(tracker: Tracker, belief: Array, trial: Trial) -> float:
    """Of this belief at the predicted row. What it becomes by learning that is left in `trial`."""
    size, lanes, worst = tracker.layout.contexts, trial.belief, 0.0
    for index in range(size):
        put(lanes.mean, index, belief[index])
    for index in range(size * size):
        put(lanes.root, index, belief[size + index])
    put(trial.told, 0, track(tracker.net, trial.y, lanes, zero(trial.y) + 1.0))
    for k, tolerance in enumerate(tracker.tolerances):
        surprise = lanes.surprises[k, 0] / tolerance
        worst = max(worst, surprise) if isfinite(surprise) else np.inf
    for node in range(1, 1 + len(tracker.net.columns)):
        worst = worst if abs(trial.y[node, 0]) < FAR else np.inf
    return worst


@routine
def _is_outside(tracker: Tracker, lanes: Filter) -> bool:
    size = tracker.layout.contexts
    for facet in tracker.facets:
        reach, variance = facet[size], 0.0
        for i in range(size):
            reach += facet[i] * lanes.mean[i, 0]
        if reach > 1.0:
            for j in range(size):
                spread = 0.0
                for i in range(size):
                    spread += facet[i] * lanes.root[i * size + j, 0]
                variance += spread * spread
            if reach - DOUBT * sqrt(variance) > 1.0:
                return True
    return False


@routine
def _choose(tracker: Tracker, own: Belief, new: Array, trial: Trial) -> int:
    """Which belief explains the row, if any. It is left in `trial`."""
    counters = own.counters
    _predict(tracker, new, new[len(new) - 2], trial)
    on_trial = counters[PENDING] == 1.0 and counters[STRUCK] < STRIKES
    if on_trial and _surprise(tracker, own.old, trial) < DRIFT:
        counters[CUSUM] = counters[VERDICT] = 0.0
        counters[STRUCK] = max(counters[STRUCK] - SPOILT, 0.0)
        counters[LEARNT] = counters[HAD_LEARNT]
        return OLD
    counters[CUSUM] = max(counters[CUSUM] + _surprise(tracker, own.current, trial) - DRIFT, 0.0)
    if counters[CUSUM] <= ALARM:
        outside = _is_outside(tracker, trial.belief)
        if not (outside and counters[LEARNT] > SETTLED):
            counters[STRUCK] = max(counters[STRUCK] + (1.0 if outside else -FORGIVEN), 0.0)
            counters[VERDICT] = OUTSIDE if outside else EXPLAINED
            return CURRENT
    counters[CUSUM], counters[STRUCK] = 0.0, counters[STRUCK] + 1.0
    _predict(tracker, new, 0.0, trial)  # the last change may have been the old plant's
    fits = counters[LEARNT] > 0.0 and _surprise(tracker, tracker.prior, trial) < ALARM
    if not fits or _is_outside(tracker, trial.belief):
        return NONE
    counters[VERDICT] = EXPLAINED
    return ANEW


@routine
def _adopt(tracker: Tracker, own: Belief, chosen: int, trial: Trial) -> None:
    counters, lanes, size = own.counters, trial.belief, tracker.layout.contexts
    if chosen == ANEW and not counters[PENDING]:
        copy(own.current, own.old)
        counters[HAD_LEARNT], counters[PENDING] = counters[LEARNT], SPOILT + 1.0
    counters[LEARNT] = 1.0 if chosen == ANEW else counters[LEARNT] + 1.0
    copy(lanes.mean[:, 0], own.current)
    copy(lanes.root[:, 0], own.current[size:])
    before = after = 0.0
    for k, miss in enumerate(lanes.misses[:, 0]):
        unadapted = lanes.changes[k, 0] - trial.y[head(tracker.net, k), 0]
        before += unadapted * unadapted / len(lanes.misses)
        after += miss * miss / len(lanes.misses)
    counters[BEFORE] += (before - counters[BEFORE]) / min(counters[LEARNT], WINDOW)
    counters[AFTER] += (after - counters[AFTER]) / min(counters[LEARNT], WINDOW)


@routine
def _show(tracker: Tracker, own: Belief, new: Array, learnt: bool, lanes: Filter) -> None:
    """Fill in what the policy reads. An unexplained unit shows it what a new one would."""
    view, shown, width = tracker.layout, own.shown, tracker.layout.observations
    for index in range(width, len(shown)):
        shown[index] = 0.0
    for column in range(width):
        shown[column] = new[width + view.actions + column]
        own.past[column] = new[width + view.actions + column] - new[column] if learnt else 0.0
    for k in range(view.actions):
        own.past[width + k] = new[width + k] if learnt else 0.0
    own.past[width + view.actions] = learnt
    if own.counters[VERDICT] != EXPLAINED:
        return
    copy(own.current[view.contexts :], lanes.root[:, 0])
    put(lanes.scratch, 0, share_known(lanes))
    copy(own.current[: view.contexts], shown[view.size + view.actions :])
    shown[len(shown) - 1] = lanes.scratch[0, 0]
    if learnt:
        for k, column in enumerate(view.moving):
            shown[width + k] = own.past[column]
        for k in range(view.actions):
            shown[view.action + k] = _action(tracker, k, new[width + k])
            put(lanes.scratch, 0, probing(zero(shown) + own.counters[LEARNT], k, tracker.probe))
            shown[view.size + k] = lanes.scratch[0, 0]
        shown[view.flag] = 1.0


@routine
def observe(tracker: Tracker, own: Belief, given: Array, row: Array, trial: Trial) -> int:
    """Advance a belief by the `given` transition, or row of a window, and fill in its `row`.

    Returns which belief explained it.
    """
    view, counters, linked = tracker.layout, own.counters, True
    for column in range(view.observations):
        linked &= given[column] == own.shown[column]
    for index in range(len(own.past)):
        row[2 * view.observations + view.actions + index] = own.past[index] if linked else 0.0
    copy(given, row)
    chosen = _choose(tracker, own, row, trial)
    changed = counters[PENDING] == 1.0 and chosen != OLD
    counters[CHANGED] = WINDOW if changed else max(counters[CHANGED] - 1.0, 0.0)
    if chosen != NONE:
        _adopt(tracker, own, chosen, trial)
    counters[PENDING] = max(counters[PENDING] - 1.0, 0.0)
    counters[SEEN] += 1.0
    counters[STRUCK] = min(counters[STRUCK], MOST_STRIKES)
    restless = counters[STRUCK] >= STRIKES or 2.0 * counters[STRUCK] > counters[SEEN]
    if restless and counters[VERDICT] == EXPLAINED:
        counters[VERDICT] = SURPRISING
    _show(tracker, own, row, chosen != NONE, trial.belief)
    row[len(row) - 1] = IGNORED if chosen == NONE else trial.told[0, 0]
    return chosen


@inline
def _evict(rows: Array, count: int) -> None:
    """Close the gap of the row that told least, sparing the latest."""
    least, worth = 0, rows.shape[1] - 1
    for index in range(1, count - 1 - count // LATEST):
        if rows[index, worth] < rows[least, worth]:
            least = index
    for index in range(least, count - 1):
        copy(rows[index + 1], rows[index])


@kernel
def follow(
    tracker: Tracker, belief: Array, window: Array, new: Array, capacity: int
) -> tuple[Array, int]:
    """Advance `belief` in place by the `new` transitions, or rows of another window.

    Returns the new window, and how many of its rows were ignored.
    """
    view, own, trial = tracker.layout, split(tracker.layout, belief), new_trial(tracker)
    count, past = len(window), 2 * view.observations + view.actions
    rows = np.empty((min(count + len(new), max(count, capacity) + 1), window.shape[1]))
    copy(window.ravel(), rows.ravel())
    for given in new:
        chosen = observe(tracker, own, given, rows[count], trial)
        if chosen == ANEW:
            rows[count, past:-1] = 0.0
        count += 1
        if chosen == OLD:
            rows[max(count - 1 - SPOILT, 0) : count - 1, -1] = IGNORED
        if own.counters[CHANGED] == WINDOW:  # the older rows are another plant's
            kept = min(count, SPOILT + 1)
            copy(rows[count - kept : count].ravel(), rows.ravel())
            count = kept
        if count > capacity:
            _evict(rows, count)
            count -= 1
    ignored = 0
    for index in range(count):
        ignored += rows[index, -1] == IGNORED
    return rows[:count], ignored
