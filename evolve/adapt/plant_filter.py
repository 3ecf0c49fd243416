"""A unit's belief about its plant, advanced one transition at a time.

Each transition is tried both on the belief so far and on a new one. Page's CUSUM test of the
surprises tells when the old one has stopped applying. If the new one then explains the transition,
the plant has changed, and if not the transition is ignored.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from evolve.adaptation import WINDOW
from evolve.kernels.jit import allocating, copy, inline, kernel, lane_rows, routine
from evolve.kernels.lanes import Lanes, put, zero
from evolve.net.genome import Net
from evolve.plants.tracking import Filter, new_filter, probing, run_net, share_known, track
from evolve.plants.view import View
from evolve.shapes import Array

# Of the CUSUM, in variances. One Gaussian miss in ten million raises an alarm.
DRIFT, ALARM = 5.0, 25.0
STRIKES, CALM = 4, 8  # so many alarms, with never so many calm rows between, are no change of plant
DOUBT = 3.0  # a belief is outside the family only if it is so by this many σ
FAR = 1e4  # in σ of an input. Nothing beyond is learnt, so no belief overflows.
MOST_ROWS = 256  # of a window: the belief needs none, and a new model needs no more
LATEST = 4  # one row in so many of a window is among the latest, whatever it told
IGNORED = -1.0  # the worth of such a row

# A unit's counters. CHANGED counts down the rows for which a change is still reported.
SEEN, LEARNT, CUSUM, STRUCK, CALMED, CHANGED, VERDICT, BEFORE, AFTER, COUNTERS = range(10)
EXPLAINED, SURPRISING, OUTSIDE = range(3)  # the verdicts
GOES_ON, ANEW, UNADAPTED = range(3)  # the lanes


class Tracker(NamedTuple):
    """What all units of a model share."""

    layout: View  # Numba keeps the name `view` for itself
    net: Net
    genes: Array
    tolerances: Array
    facets: Array
    probe: float
    actions: Array  # four rows: the policy's offsets and scales, and its lowest and highest values


class Belief(NamedTuple):
    """The parts of a policy's `belief`. A row of a window is a transition, the `past` of its
    first observation, and its worth."""

    shown: Array  # to the policy: the observation at which it recalls, then its other inputs
    mean: Array
    root: Array
    past: Array  # the latest change and action, and 1 if they can be trusted
    counters: Array


@allocating
def split(view: View, belief: Array) -> Belief:
    mean = view.size + view.actions + view.contexts + 1
    root = mean + view.contexts
    past, counters = root + view.contexts**2, len(belief) - COUNTERS
    return Belief(
        belief[:mean],
        belief[mean:root],
        belief[root:past],
        belief[past:counters],
        belief[counters:],
    )


def new_belief(view: View) -> Array:
    """Of a unit that has seen no transition."""
    before, after = view.memory.sum() + view.contexts, view.observations + view.actions + 1
    return np.concatenate(
        [np.zeros(before), np.eye(view.contexts).flat, np.zeros(after + COUNTERS)]
    )


@inline
def _action(tracker: Tracker, k: int, given: float) -> float:
    """On the policy's scale, as a plant with these limits takes it."""
    offset, scale = tracker.actions[0, k], tracker.actions[1, k]
    held = min(max(given, tracker.actions[2, k]), tracker.actions[3, k])
    return float((held - offset) / scale) if scale else 0.0


@routine
def _try(
    tracker: Tracker, own: Belief, new: Array, inputs: Array, y: Array, lanes: Filter
) -> Lanes:
    """Learn the row `new` in each of the three lanes. Returns how much it told them."""
    view, net = tracker.layout, tracker.net
    width, size = view.observations, view.contexts
    past = 2 * width + view.actions
    for column in range(width):
        put(inputs, column, new[column])
    for k, column in enumerate(view.moving):
        change = new[width + view.actions + column] - new[column]
        put(lanes.changes, k, (change - net.output_offsets[k]) / net.output_scales[k])
        put(inputs, width + k, new[past + column])
    linked = new[len(new) - 2]
    for k in range(view.actions):
        put(inputs, view.action + k, linked * _action(tracker, k, new[past + width + k]))
        put(inputs, view.size + k, _action(tracker, k, new[width + k]))
    put(inputs, view.flag, linked)
    for column in range(width, view.size):
        inputs[column, ANEW] = 0.0  # the last change may have been the old plant's
    for i in range(size):
        put(lanes.mean, i, 0.0)
        lanes.mean[i, GOES_ON] = own.mean[i]
        for j in range(size):
            put(lanes.root, i * size + j, 1.0 * (i == j))
            lanes.root[i * size + j, GOES_ON] = own.root[i * size + j]
    run_net(net, tracker.genes, inputs, y)
    return track(net, y, lanes, zero(y) + 1.0)


@inline
def _surprise(tracker: Tracker, lanes: Filter, y: Array, lane: int) -> float:
    worst = 0.0
    for k, tolerance in enumerate(tracker.tolerances):
        surprise = lanes.surprises[k, lane] / tolerance
        worst = max(worst, surprise) if surprise < np.inf else np.inf
    for node in range(1, 1 + len(tracker.net.columns)):
        worst = worst if abs(y[node, lane]) < FAR else np.inf
    return worst


@inline
def _is_outside(tracker: Tracker, lanes: Filter, lane: int) -> bool:
    size = tracker.layout.contexts
    for facet in tracker.facets:
        reach, variance = facet[size], 0.0
        for i in range(size):
            reach += facet[i] * lanes.mean[i, lane]
        for j in range(size if reach > 1.0 else 0):
            spread = 0.0
            for i in range(size):
                spread += facet[i] * lanes.root[i * size + j, lane]
            variance += spread * spread
        if reach - DOUBT * sqrt(variance) > 1.0:
            return True
    return False


@routine
def _judge(tracker: Tracker, own: Belief, lanes: Filter, y: Array) -> int:
    """Take over the belief of the lane that explains the row, and return that lane, or −1."""
    counters, lane = own.counters, GOES_ON
    counters[SEEN] += 1.0
    counters[CHANGED] = max(counters[CHANGED] - 1.0, 0.0)
    counters[CUSUM] = max(counters[CUSUM] + _surprise(tracker, lanes, y, GOES_ON) - DRIFT, 0.0)
    counters[CALMED] += 1.0
    if counters[CUSUM] > ALARM:
        counters[CUSUM], counters[CALMED], counters[STRUCK] = 0.0, 0.0, counters[STRUCK] + 1.0
        fits = _surprise(tracker, lanes, y, ANEW) < ALARM and not _is_outside(tracker, lanes, ANEW)
        lane = ANEW if fits and counters[LEARNT] else -1
    if counters[CALMED] >= CALM:
        counters[STRUCK] = 0.0
    if lane == ANEW:
        counters[LEARNT], counters[CHANGED] = 0.0, WINDOW
    if lane >= 0:
        counters[LEARNT] += 1.0
        copy(lanes.mean[:, lane], own.mean)
        copy(lanes.root[:, lane], own.root)
        counters[VERDICT] = OUTSIDE if _is_outside(tracker, lanes, lane) else EXPLAINED
        for counter, source in ((BEFORE, UNADAPTED), (AFTER, lane)):
            error = 0.0
            for miss in lanes.misses[:, source]:
                error += miss * miss / len(lanes.misses)
            counters[counter] += (error - counters[counter]) / min(counters[LEARNT], WINDOW)
    if counters[STRUCK] >= STRIKES or 2.0 * counters[STRUCK] > counters[SEEN]:
        counters[VERDICT] = SURPRISING
    return lane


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
    for index in range(len(own.root)):
        put(lanes.root, index, own.root[index])
    put(lanes.scratch, 0, share_known(lanes))
    copy(own.mean, shown[view.size + view.actions :])
    shown[len(shown) - 1] = lanes.scratch[0, 0]
    if learnt:
        for k, column in enumerate(view.moving):
            shown[width + k] = own.past[column]
        for k in range(view.actions):
            shown[view.action + k] = _action(tracker, k, new[width + k])
            put(lanes.scratch, 0, probing(zero(shown) + own.counters[LEARNT], k, tracker.probe))
            shown[view.size + k] = lanes.scratch[0, 0]
        shown[view.flag] = 1.0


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
    view, genes, own = tracker.layout, tracker.genes, split(tracker.layout, belief)
    lanes, y = new_filter(tracker.net, genes), lane_rows(tracker.net.nodes, genes)
    inputs, told = lane_rows(view.size + view.actions, genes), lane_rows(1, genes)
    count, past = len(window), 2 * view.observations + view.actions
    rows = np.empty((min(count + len(new), max(count, capacity) + 1), window.shape[1]))
    copy(window.ravel(), rows.ravel())
    for given in new:
        added, linked = rows[count], True
        for column in range(view.observations):
            linked &= given[column] == own.shown[column]
        for index in range(len(own.past)):
            added[past + index] = own.past[index] if linked else 0.0
        copy(given, added)
        put(told, 0, _try(tracker, own, added, inputs, y, lanes))
        lane = _judge(tracker, own, lanes, y)
        _show(tracker, own, added, lane >= 0, lanes)
        added[len(added) - 1] = told[0, lane] if lane >= 0 else IGNORED
        count += 1
        if lane == ANEW:
            added[past:-1] = 0.0
            copy(added, rows[0])
            count = 1
        elif count > capacity:
            _evict(rows, count)
            count -= 1
    ignored = 0
    for index in range(count):
        ignored += rows[index, -1] == IGNORED
    return rows[:count], ignored
