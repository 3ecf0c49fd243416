import numpy as np
import pytest
from scipy import stats

from evolve.papers.claims import Claim, Estimate, geometric_mean, mean, ratio_of_means


def test_intervals_are_students():
    values = np.random.default_rng(0).lognormal(size=7)
    assert mean(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert geometric_mean(values).value == pytest.approx(stats.gmean(values))


def test_the_bootstrap_agrees_with_scipys():
    a, b = np.random.default_rng(0).lognormal(size=(2, 60))
    theirs = stats.bootstrap(
        (a, b), lambda a, b, axis: a.mean(axis) / b.mean(axis), method="percentile", rng=0
    )
    assert ratio_of_means(a, b)[1:] == pytest.approx(theirs.confidence_interval, rel=0.04)


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        (Estimate(0.5, 0.3, 0.9), "held"),
        (Estimate(0.5, 0.3, 1.1), "not shown"),
        (Estimate(2.0, 1.1, 3.0), "failed"),
        (mean(np.array([0.1])), "not shown"),
        (ratio_of_means(np.full(3, 0.1), np.ones(3)), "not shown"),
    ],
)
def test_a_verdict_needs_the_whole_interval(ours, verdict):
    assert Claim("a < b", "ratio", ours, most=1).verdict == verdict
