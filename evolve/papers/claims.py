"""A paper's claim beside our figure. It held only if the whole 95% interval bears it out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from evolve.pages.page import Page, as_text
from evolve.papers.study import Study
from evolve.shapes import Array

RESAMPLES = 10_000
FEWEST_TO_RESAMPLE = 10  # runs; the bootstrap of fewer is far too sure of itself


class Estimate(NamedTuple):
    """A figure and its 95% interval, whose ends are NaN if the runs were too few."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def __str__(self) -> str:
        ends = "" if np.isnan(self.low) else f" ({as_text(self.low)} to {as_text(self.high)})"
        return as_text(self.value) + ends


def mean(values: Array) -> Estimate:
    """With Student's interval."""
    centre, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(centre)
    reach = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
    return Estimate(centre, centre - reach, centre + reach)


def geometric_mean(values: Array) -> Estimate:
    """Of one arm's results over another's, run by run, this is the paired comparison."""
    return Estimate(*np.exp(mean(np.log(values))).tolist())


def ratio_of_means(over: Array, under: Array | None = None) -> Estimate:
    """With a bootstrap interval, since a few bad runs make most of a mean."""
    groups = over, np.ones(len(over)) if under is None else under
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(groups[0].mean() / groups[1].mean())
        if len(over) < FEWEST_TO_RESAMPLE:
            return Estimate(value)
        rng = np.random.default_rng(0)
        a, b = ([rng.choice(g, len(g)).mean() for _ in range(RESAMPLES)] for g in groups)
        return Estimate(value, *np.quantile(np.divide(a, b), [0.025, 0.975]).tolist())


class Claim(NamedTuple):
    """The claim is that `ours`, an estimate of `measure`, lies from `least` to `most`."""

    text: str
    measure: str
    ours: Estimate
    least: float = -np.inf
    most: float = np.inf

    @property
    def verdict(self) -> str:
        if self.least <= self.ours.low and self.ours.high <= self.most:
            return "held"
        return "failed" if self.ours.high < self.least or self.ours.low > self.most else "not shown"

    @property
    def expected(self) -> str:
        ends = {"≥": self.least, "≤": self.most}
        return ", ".join(f"{sign} {end:.3g}" for sign, end in ends.items() if np.isfinite(end))


def publish(study: Study, page: Page, claims: Sequence[Claim]) -> None:
    page.section("The paper's claims")
    tally = Counter(claim.verdict for claim in claims)
    page.verdict(
        f"Of {len(claims)} comparisons, {tally['held']} held, {tally['failed']} failed and "
        f"{tally['not shown']} were too close to call from this many runs.",
        good=tally["held"] > 0 and not tally["failed"],
    )
    page.table(
        ["Claim", "Measure", "Claimed", "Ours (95% interval)", "Verdict"],
        [(c.text, c.measure, c.expected, str(c.ours), c.verdict) for c in claims],
        "A claim held if the whole interval bears it out, and failed if none of it does.",
    )
    study.save(
        "claims",
        ["claim", "measure", "claimed", "ours", "low", "high", "verdict"],
        [(c.text, c.measure, c.expected, *c.ours, c.verdict) for c in claims],
    )
