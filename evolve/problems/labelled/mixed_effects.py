"""Mixed-effects models (Laird and Ware, 1982), fitted by EM and written as nets.

A net with linear contexts and a fixed body is one: y = Xβ + Zb + ε, where a unit's b is N(0, G).
They are the simple founders of a table, and what every report compares the winner with.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from evolve.kernels.blas import serial_blas
from evolve.net.genome import Genome
from evolve.net.heads import reduced, values_of
from evolve.net.passes import LEAST_NOISE
from evolve.problems.labelled.features import Features
from evolve.problems.labelled.members import Members
from evolve.shapes import Array

UNITS, ROWS, LEAST_ROWS = 100, 3_000, 24  # fitted on; more would cost time and change little
KNOTS, UNIT_KNOTS, UNIT_TERMS = 36, 16, 24  # over all inputs, since a fit costs their cube
MOST_FEATURES, MOST_TARGETS = 40, 4
NOISE_KNOTS, NOISE_WIDTH = 3, 1.5  # σ may drift across an input's range, and no more
# Iterations. The first fit one variance to each group of terms, and the rest the whole of G.
GROUPED, ITERATIONS = 20, 50
FLAT, RIDGES = 1e-4, (1e-3, 1e6)  # precisions of β: the constant's, and the range of the others'
VARIANCES = (1e-9, 10.0)  # the range of a group's
WILD, WILD_SHARE = 7.0, 0.03  # σ past which a row is a slip, unless more than this share are
BOLDEST = 3.0  # the factor by which a variance may change in two iterations


class Design(NamedTuple):
    knots: int  # of each input, in X
    unit_knots: int  # in Z
    width: float = 2.0  # of a knot, in bins
    interactions: int = 0  # random neurons in X that read two inputs
    steepness: float = 1.0  # of those
    shrinkage: float = 0.0  # of G toward its grouped form, as a number of units
    uneven_noise: bool = False
    gain: bool = False  # whether a unit may be a multiple of the mean


# What a statistician would try: a line or a spline, with fewer terms for the units.
TEXTBOOK = [
    Design(knots, unit_knots, interactions=12, gain=knots > unit_knots)
    for knots, unit_knots in product((0, 4, 12), (0, 2, 4))
    if unit_knots <= knots
]


def is_tractable(features: Features) -> bool:
    """Whether dozens of fits take only seconds."""
    return len(features.plain()) <= MOST_FEATURES and features.outputs <= MOST_TARGETS


def random_design(rng: np.random.Generator) -> Design:
    knots = int(rng.choice([0, 2, 3, 4, 6, 8, 12, 12]))
    return Design(
        knots,
        unit_knots=min(knots, int(rng.choice([0, 2, 3, 4, 6, 12]))),
        width=float(rng.choice([1, 2, 3])),
        interactions=int(rng.choice([0, 12, 24, 24])),
        steepness=float(rng.choice([0.5, 1, 2])),
        shrinkage=float(rng.choice([0, 0, 2, 8, 100])),
        uneven_noise=bool(rng.random() < 0.5),
        gain=bool(rng.random() < 0.3),
    )


def mixed_model(
    features: Features, members: Members, design: Design, seed: int, most: int
) -> Genome:
    """With at most `most` linear contexts."""
    body, fixed, random, noisy = _body(features, design, np.random.default_rng(seed))
    chosen = range(0, len(members), -(-len(members) // UNITS))
    longest = max(LEAST_ROWS, ROWS // len(chosen))
    units = [members[k][:longest] for k in chosen]
    rows, sizes = np.concatenate(units), np.array([*map(len, units)])
    x, present = rows[:, : features.x.shape[1]], np.arange(sizes.max()) < sizes[:, None]
    values, targets = values_of(body, x), features.standardised(rows)
    # Centred terms leave the constant one to be a unit's offset.
    terms = np.eye(values.shape[1])
    terms[0, 1:] = -values.mean(axis=0)[1:]
    size = len(random) + design.gain + len(fixed)
    head = np.zeros((targets.shape[1], 2 + size * targets.shape[1], len(terms)))
    with serial_blas():
        for k, y in enumerate(targets.T):
            em = _Em(_padded(values, present), _padded(y, present), present, design)
            found = em.fit(
                terms[:, list(fixed)],
                [*fixed.values()],
                terms[:, list(random)],
                [*random.values()],
                noisy,
            )
            head[k, :2], head[k, 2 + k * size : 2 + (k + 1) * size] = found[:2], found[2:]
        return reduced(body, head, x, most)


def _padded(values: Array, present: Array) -> Array:
    padded = np.zeros(present.shape + values.shape[1:])
    padded[present] = values
    return padded


def _body(
    features: Features, design: Design, rng: np.random.Generator
) -> tuple[Genome, dict[int, int], dict[int, int], list[int]]:
    """A net; the nodes of X and of Z, each with its group of one variance; and those of log σ."""
    plain, count = features.plain(), len(features.columns)
    curves = features.steep(min(design.knots, KNOTS // count), design.width, snapped=True)
    unit_knots = min(design.unit_knots, UNIT_KNOTS // max(len(features.within), 1))
    own = plain + features.steep(unit_knots, design.width, snapped=True)
    own = [feature for feature in own if feature.column in features.within][:UNIT_TERMS]
    uneven = features.steep(
        min(NOISE_KNOTS, KNOTS // count) * design.uneven_noise, NOISE_WIDTH, True
    )
    node = {
        feature: 1 + k for k, feature in enumerate(dict.fromkeys(plain + curves + own + uneven))
    }
    fixed, random = (
        {0: -1} | {node[f]: 2 * f.column + f.squashed for f in part}
        for part in (plain + curves, own)
    )

    neurons = design.interactions * (count > 1)
    body = features.scaling(list(node)).layered([neurons] * (neurons > 0), rng, linear_contexts=1)
    values, weights = (
        values_of(body, features.x)[:, : 1 + len(node)],
        np.zeros((neurons, 1 + len(node))),
    )
    pairs = [
        (a, b) for a in features.within or features.columns for b in features.columns if a != b
    ]
    for k, row in enumerate(weights):
        pair = pairs[k % len(pairs)]
        for column in pair:
            read = [node[f] for f in curves if f.column == column]
            read = read or [node[f] for f in plain if f.column == column]
            mix = 1 + rng.normal(size=len(read))
            sums = values[:, read] @ mix
            factor = rng.normal() * design.steepness / (sums.std() or 1.0)
            row[read], row[0] = factor * mix, row[0] - factor * sums.mean()
        row[0] += rng.normal() * design.steepness
        fixed[1 + len(node) + k] = -2 - pair[1]
    body = replace(
        body,
        weights=np.pad(weights.ravel(), (0, len(body.weights) - weights.size)).astype(body.dtype),
    )
    return body.only(body.weights != 0), fixed, random, [0, *(node[f] for f in uneven)]


class _Em:
    """Arrays are (units, rows, …), padded with zeros. β has a Gaussian prior whose precisions
    follow MacKay's rule, and it is integrated out of the updates, as in REML."""

    def __init__(self, values: Array, y: Array, present: Array, design: Design) -> None:
        self.values, self.y, self.present, self.design = values, y[..., None], present, design

    def fit(
        self,
        fixed: Array,
        groups: list[int],
        random: Array,
        unit_groups: list[int],
        noisy: list[int],
    ) -> Array:
        """One output's head. `fixed` and `random` turn the nodes' values into X and Z."""
        values, y, present, design = self.values, self.y, self.present, self.design
        x, units, same = values @ fixed, len(y), np.equal.outer(groups, groups)
        flat, sound = x.reshape(-1, len(groups)), present
        ridges = np.where(np.arange(len(groups)) > 0, 1.0, FLAT)
        beta = np.linalg.solve(flat.T @ flat + np.diag(ridges) / 10, flat.T @ y.reshape(-1, 1))
        # The pooled fit's errors are shared out between the noise and the units, to start with.
        start = max(np.mean((y - x @ beta)[present] ** 2), LEAST_NOISE**2) / 4
        logs = np.pad([np.log(start)], (0, len(noisy) - 1))
        unit_groups = unit_groups + [-2] * design.gain
        alike, grouped = (
            np.equal.outer(unit_groups, unit_groups),
            np.full(len(unit_groups), start / 2),
        )
        g, both = np.diag(grouped), np.concatenate([x, y], axis=2)
        for iteration in range(ITERATIONS):
            if iteration < GROUPED:
                terms = np.hstack([random, *[fixed @ beta] * design.gain])
                z = values @ terms
            variances = np.maximum(np.exp(values[..., noisy] @ logs), LEAST_NOISE**2)
            weights = sound / variances
            # Sums of squares stay positive, where differences would not at next to no noise.
            root = _root(g)
            loads, whitened = z @ root, np.sqrt(weights)[..., None]
            a = loads * whitened
            inverse = np.linalg.inv(a.mT @ a + np.eye(len(g)))
            shift = inverse @ (a.mT @ (both * whitened))  # of b, by each column of X and by y
            left = both - loads @ shift
            stacked = np.concatenate([left * whitened, shift], axis=1).reshape(-1, both.shape[2])
            gram = stacked.T @ stacked
            covariance = np.linalg.inv(gram[:-1, :-1] + np.diag(ridges))
            beta = covariance @ gram[:-1, -1:]
            b = root @ (shift[..., -1:] - shift[..., :-1] @ beta)
            squares = (b @ b.mT).sum(axis=0)
            doubt = inverse + shift[..., :-1] @ covariance @ shift[..., :-1].mT
            doubt = root @ doubt.sum(axis=0) @ root.T
            if iteration < GROUPED:
                known = alike @ (units - np.diag(doubt) / grouped)
                ratio = alike @ (np.diag(squares) / grouped) / np.maximum(known, VARIANCES[0])
                grouped = (grouped * np.sqrt(ratio.clip(1 / BOLDEST, BOLDEST))).clip(*VARIANCES)
                g = np.diag(grouped)
            else:
                g = (squares + doubt + design.shrinkage * np.diag(grouped)) / (
                    units + design.shrinkage
                )
            known = same @ (1 - ridges * np.diag(covariance))
            ridges[1:] = (known / (same @ beta[:, 0] ** 2 + VARIANCES[0])).clip(*RIDGES)[1:]
            errors = (left[..., -1:] - left[..., :-1] @ beta)[..., 0] ** 2
            errors += (loads @ inverse * loads).sum(axis=2)
            errors += (left[..., :-1] @ covariance * left[..., :-1]).sum(axis=2)
            logs = _refined(logs, values[sound][:, noisy], errors[sound])
            wild = present & (
                errors > WILD**2 * np.maximum(variances, np.exp(values[..., noisy] @ logs))
            )
            sound = present & ~wild if wild.sum() <= WILD_SHARE * present.sum() else present
        noise = np.zeros(len(fixed))
        noise[noisy] = logs / 2
        # What is not known of β is as uncertain for a new unit as its own b.
        basis = np.hstack([terms @ _root(g), fixed @ _root(covariance)])
        return np.vstack([(fixed @ beta).T, noise, basis.T])


def _refined(logs: Array, terms: Array, errors: Array) -> Array:
    """Fisher scoring for log σ² = terms · logs, with a standard normal prior on the slopes."""
    prior = np.diag(np.where(np.arange(len(logs)) > 0, 1.0, FLAT**2))
    for _ in range(2):
        surprise = np.minimum(errors / np.exp(terms @ logs) - 1, BOLDEST**2)
        logs = logs + np.linalg.solve(
            terms.T @ terms / 2 + prior, terms.T @ surprise / 2 - prior @ logs
        )
        logs[0] = max(logs[0], 4 * np.log(LEAST_NOISE))
    return logs


def _root(covariance: Array) -> Array:
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions * np.sqrt(variances.clip(0)))
