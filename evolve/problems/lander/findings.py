"""The report's results for the lander."""

from evolve.model import Model
from evolve.pages.descents import DRAWN_DESCENTS, descents_figure
from evolve.pages.page import Page
from evolve.plants.flights import braking_descent, summarise
from evolve.problems.lander.family import Lander
from evolve.problems.lander.validation import NOISY_TRANSITIONS, TEST_NOISE

WORTHWHILE = 0.01  # the share of landings or of fuel that adaptation must gain to count as helping


def add_findings(page: Page, problem: Lander, model: Model) -> None:
    scores = model.card.scores
    flights = problem.flights(model, plants=min(scores["plants"], DRAWN_DESCENTS))
    ceiling = [braking_descent(problem.family, **flight.plant) for flight in flights]
    before, after = scores["unadapted"], scores["adapted"]
    helps = after["soft"] > before["soft"] + WORTHWHILE or (
        after["soft"] >= before["soft"] > 0
        and after["median_fuel"] < (1 - WORTHWHILE) * before["median_fuel"]
    )
    page.verdict(
        f"Adaptation {'helps' if helps else 'does not help'}: {after['soft']:.1%} of descents "
        f"touch down under 1 m/s with it, and {before['soft']:.1%} without.",
        helps,
    )
    noisy = "noisy sensors"
    rows = {
        "unadapted": before,
        f"adapted to {scores['samples']} transitions": after,
        f"unadapted, {noisy}": scores["unadapted_noisy"],
        f"adapted to {NOISY_TRANSITIONS} transitions, {noisy}": scores["adapted_noisy"],
        f"braking law, told the plant (first {len(flights)})": summarise(ceiling),
    }
    page.table(
        ["Controller", "Under 1 m/s", "Median speed (m/s)", "Median fuel / least"],
        [[n, f"{r['soft']:.1%}", r["median_speed"], r["median_fuel"]] for n, r in rows.items()],
        f"The exported file in ONNX Runtime, on {scores['plants']:,} plants that the search "
        f"never saw. Adaptation takes {scores['steps']} steps. Noisy sensors are off by "
        f"{TEST_NOISE} m and {TEST_NOISE} m/s. The braking law is the ceiling.",
    )
    groups = {
        "unadapted": [flight.before for flight in flights],
        "adapted": [flight.after for flight in flights],
        "braking law": ceiling,
    }
    caption = f"The first {len(flights)} of those plants. A cross marks a hard touchdown."
    page.figure(descents_figure(groups), caption)
