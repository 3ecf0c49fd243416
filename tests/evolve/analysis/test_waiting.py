import json

import numpy as np
import pytest
from scipy.stats import binomtest

from evolve.analysis import waiting
from evolve.errors import InputError


def curves(*arrivals, length=100):
    """Runs whose loss drops from 1 to 0 at these generations; None never does."""
    return [np.where(np.arange(1, length + 1) >= (at or np.inf), 0.0, 1.0) for at in arrivals]


def test_the_papers_example_needs_ten_runs():
    assert waiting.runs_needed(0.5, 0.999) == 10


def test_runs_needed_at_the_ends_and_on_a_boundary():
    assert waiting.runs_needed([0, 0.9, 1], 0.99).tolist() == [np.inf, 2, 1]


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.37, 0.95])
def test_runs_needed_is_the_least_that_gives_the_confidence(rate):
    runs = waiting.runs_needed(rate, 0.99)
    assert (1 - rate) ** runs <= 0.01 < (1 - rate) ** (runs - 1)


@pytest.mark.parametrize("successes", [0, 1, 30, 60])
def test_the_interval_is_clopper_and_pearsons(successes):
    expected = tuple(binomtest(successes, 60).proportion_ci())
    np.testing.assert_allclose(waiting.rate_interval(successes, 60), expected, atol=1e-9)


def test_the_cheapest_schedule_matches_an_exhaustive_search():
    arrivals = [*np.random.default_rng(0).integers(5, 100, 30), *[None] * 10]
    costs = [
        generations * next(n for n in range(1, 999) if (1 - rate) ** n <= 0.01)
        for generations in range(1, 101)
        if (rate := np.mean([at is not None and at <= generations for at in arrivals]))
    ]
    assert waiting.cheapest(curves(*arrivals), 0.5).cost == min(costs)


def test_a_schedule_for_runs_of_a_given_length():
    runs = curves(10, 20, 90, None)
    assert waiting.schedule(runs, 0.5, generations=9) is None
    found = waiting.schedule(runs, 0.5, generations=50)
    assert (found.runs, found.generations, found.successes, found.observed) == (7, 20, 2, 4)
    assert found.fewest < found.runs < found.most


def test_one_lucky_run_does_not_sway_the_cautious_schedule():
    runs = curves(1, *[100] * 19)
    assert waiting.cheapest(runs, 0.5).generations == 1
    assert waiting.cheapest(runs, 0.5, cautious=True).generations == 100


def test_no_success_gives_no_schedule():
    assert waiting.cheapest(curves(None, None), 0.5) is None
    (entry,) = waiting.summary([{"best": c} for c in curves(None, None)], [0.5])["qualities"]
    assert entry["cheapest"] is None
    assert "no schedule" in entry["verdict"]


def test_success_in_every_run_is_not_taken_for_certainty():
    few, many = (waiting.cheapest(curves(*[5] * count), 0.5) for count in (3, 300))
    assert few.most > few.runs > many.runs == 1


def test_nan_reaches_nothing_and_short_runs_set_the_length():
    table = waiting.best_so_far([[np.nan, 2, 3, 0], [5, np.nan, 1]])
    assert table.tolist() == [[np.inf, 2, 2], [5, 5, 1]]


def test_the_summary_is_strict_json():
    histories = [{"best": np.array(best)} for best in ([np.inf, 3], [4, 1], [np.inf, np.inf])]
    summary = json.loads(json.dumps(waiting.summary(histories), allow_nan=False))
    assert [(q["quality"], q["successes"]) for q in summary["qualities"]] == [(1, 1), (3, 2)]


@pytest.mark.parametrize(
    ("runs", "confidence", "cause"),
    [([], 0.9, "at least one run"), ([1.0], 0.9, "list of losses"), ([[1.0]], 99, "confidence")],
)
def test_bad_input_is_named(runs, confidence, cause):
    with pytest.raises(InputError, match=cause):
        waiting.cheapest(runs, 0.5, confidence)
