"""The part of a run's report that differs by problem: how the winner does on what it never saw."""

from collections.abc import Iterator, Mapping
from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from evolve.analysis import plots
from evolve.analysis.curves import Curve, Curves, measure
from evolve.analysis.flights import descend, family_env, summarise
from evolve.analysis.page import Page, as_text
from evolve.net.model import Model
from evolve.problems import classic
from evolve.problems.base import Problem
from evolve.problems.labelled import Labelled
from evolve.problems.lander import NOISY_TRANSITIONS, TEST_NOISE, Lander
from lander_env import BrakingController

WORTHWHILE = 0.95  # adaptation must leave less than this share of the error
FEW_UNITS, DRAWN_TARGETS = 5, 8


@singledispatch
def add_findings(problem: Problem, page: Page, model: Model) -> None:
    page.paragraph(
        "These are the exported file's scores in ONNX Runtime, on episodes that the search never "
        "saw. This net does not adapt."
    )
    page.table(["Score", "Value"], flattened(model.card.scores))


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}: ")
        else:
            yield prefix + name, value


@add_findings.register
def _labelled(problem: Labelled, page: Page, model: Model) -> None:
    scores, curves = model.card.scores, measure(problem, model)
    after = scores.get("mse_by_target") or {model.outputs[0]: scores["mse"]}
    before = scores.get("mse_unadapted_by_target") or {model.outputs[0]: scores["mse_unadapted"]}
    for target, name in enumerate(model.outputs):
        page.verdict(*_judge(name, before[name], after[name], curves, target))
    few = " So few units make these figures rough." if scores["units"] < FEW_UNITS else ""
    page.table(
        ["Target", "Unadapted MSE", "Adapted MSE", "Unadapted RMSE", "Adapted RMSE"],
        [[n, before[n], after[n], before[n] ** 0.5, after[n] ** 0.5] for n in model.outputs],
        f"The exported file in ONNX Runtime, adapted in {scores['steps']} steps on random rows and "
        "judged on other rows, of units that the search never saw "
        f"(units: {scores['units']:,}).{few}",
    )
    for target, name in enumerate(model.outputs[:DRAWN_TARGETS]):
        page.figure(
            _curves_figure(curves, target),
            f"The error in {name}, on {curves.draws} further draws of a held-out unit.",
        )
    page.paragraph(
        "The baselines add an offset: their mean error on the unit's samples. The pooled "
        "regression is a ridge fit of Gaussian bumps to the training units, with no net in it."
    )


def _judge(name: str, before: float, after: float, curves: Curves, k: int) -> tuple[str, bool]:
    """What to say of target k, and whether it is good news."""
    change = f"from {as_text(before)} to {as_text(after)}"
    if not after < WORTHWHILE * before:
        return (
            f"Adaptation does not help for {name}: it takes the mean squared error {change}. The "
            "units may differ too little beside the noise, or the search may have been too short.",
            False,
        )
    text = f"Adaptation helps for {name}: it takes the mean squared error {change}"
    ours = curves.by_samples[curves.samples][k]
    error, rival = min((c[curves.samples][k], name) for name, c in curves.baselines.items())
    if not ours < WORTHWHILE * error:
        return f"{text}. But a simple baseline, {rival}, does as well or better.", False
    text += f". The better simple baseline, {rival}, leaves {as_text(error / ours)} times as much."
    if worse := [n for n, found in curves.by_samples.items() if found[k] > curves.unadapted[k]]:
        text += f" With too few samples ({as_text(worse)}), it is worse than no adaptation."
    return text, True


def _curves_figure(curves: Curves, target: int) -> Figure:
    def points(curve: Curve) -> tuple[list[int], list[float]]:
        return list(curve), [errors[target] for errors in curve.values()]

    figure, (left, right) = plots.new_figure(2, height=3.8)
    right.sharey(left)
    left.plot(*points(curves.by_samples), "o-", color=plots.BLUE, label="adapted net")
    right.plot(*points(curves.by_steps), "o-", color=plots.BLUE)
    left.axhline(curves.unadapted[target], color=plots.ORANGE, label="unadapted net")
    right.axhline(curves.unadapted[target], color=plots.ORANGE)
    for (name, curve), colour in zip(curves.baselines.items(), plots.COLOURS[2:], strict=False):
        left.plot(*points(curve), ".--", color=colour, label=name)
        right.axhline(curve[curves.samples][target], linestyle="--", color=colour)
    left.set(title="Error against samples", xlabel="samples", ylabel="mean squared error")
    right.set(title=f"Error against steps (samples: {curves.samples})", xlabel="iRprop+ steps")
    for axes, curve in ((left, curves.by_samples), (right, curves.by_steps)):
        plots.log_scale(axes, "x")
        axes.set_xticks(list(curve))
    plots.log_scale(left)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


@add_findings.register
def _lander(problem: Lander, page: Page, model: Model) -> None:
    scores, env = model.card.scores, family_env()
    flights = problem.flights(model, plants=min(scores["plants"], plots.DRAWN_DESCENTS))
    ceiling = [
        descend(env, BrakingController(f.plant["gravity"], f.plant["engine_gain"]), **f.plant)
        for f in flights
    ]
    before, after = scores["unadapted"], scores["adapted"]
    helps = after["soft"] > before["soft"] + 0.01 or (
        after["soft"] >= before["soft"] > 0 and after["median_fuel"] < 0.99 * before["median_fuel"]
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
        f"The exported file in ONNX Runtime, on {scores['plants']:,} plants that the search never "
        f"saw. Adaptation takes {scores['steps']} steps. Noisy sensors are off by {TEST_NOISE} m "
        f"and {TEST_NOISE} m/s. The braking law is the ceiling.",
    )
    groups = {
        "unadapted": [flight.before for flight in flights],
        "adapted": [flight.after for flight in flights],
        "braking law": ceiling,
    }
    caption = f"The first {len(flights)} of those plants. A cross marks a hard touchdown."
    page.figure(plots.descents_figure(groups), caption)


@add_findings.register
def _classic(problem: classic.ClassicLander, page: Page, model: Model) -> None:
    descent, nearby = classic.fly(model.runtime), model.card.scores["nearby_plants"]
    page.verdict(
        f"The exported file touches down at {descent.speed:.3g} m/s, on {descent.fuel:.3g} times "
        "the least fuel. This net does not adapt."
        if np.isfinite(descent.speed)
        else "The exported file never touches down.",
        descent.soft,
    )
    page.figure(plots.descent_figure(descent), "The winner's descent, in the float64 env.")
    page.table(
        ["Plants", "Under 1 m/s", "Median speed (m/s)", "Worst speed (m/s)"],
        [[n, f"{r['soft']:.0%}", r["median_speed"], r["worst_speed"]] for n, r in nearby.items()],
        "The same net with gravity, engine and altitude slightly off. Such winners are brittle.",
    )
