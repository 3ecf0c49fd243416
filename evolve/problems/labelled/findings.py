"""The report's results for labelled samples: the winner beside a mixed-effects model."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import stdtrit

from evolve.model import Model
from evolve.net.genome import Genome
from evolve.pages import plots
from evolve.pages.page import Page, as_text
from evolve.problems.labelled.family import Labelled
from evolve.problems.labelled.mixed_effects import TEXTBOOK, Design, is_tractable, mixed_model
from evolve.problems.labelled.scores import Errors, HeldOut, Protocol, Test, measure, standard_error
from evolve.shapes import Array

WORTHWHILE = 0.95  # a model must leave less than this share of another's error to count as better
SURE = 0.95  # and the test units must show that with this confidence
SKEWED = 10.0  # times the median unit's error; a mean so high is that of a few units
DRAWN_TARGETS, WORST_UNITS = 8, 5
CURVE_TRIALS, SAMPLES, STEPS = 200, (1, 2, 3, 5, 10, 20, 40), (0, 1, 2, 3, 5, 10, 20, 50)
BASELINE_CONTEXTS, BASELINE_NEURONS = 16, 300  # at most, so that it fits in a model file
WAYS = {"random rows": False, "first rows": True}
MIXED = "mixed-effects model"


class _Curves(NamedTuple):
    """Mean squared errors of each target."""

    unadapted: dict[str, Array]  # by way
    by_samples: dict[tuple[str, str], dict[int, Array]]  # by model and way
    by_steps: dict[int, Array]


def add_findings(page: Page, problem: Labelled, model: Model, test: Test) -> None:
    protocol, scores, ours = test.protocol, model.card.scores, test.random
    models = {"adapted net": test.held_out, MIXED: _baseline(problem, test.held_out)}
    errors = {("adapted net", "random rows"): ours, ("adapted net", "first rows"): test.first}
    for way, first in WAYS.items():
        errors[MIXED, way] = measure(models[MIXED], protocol._replace(thorough=False), first)
    curves = _curves(models, protocol, scores["samples"])
    for k, name in enumerate(model.outputs):
        page.verdict(*_judge(name, k, errors, curves))
    whose = (
        "Cross-validated: each unit is scored by a twin of the winner that never trained on it. "
        "The winner was picked on these units too, so the scores are a little optimistic."
        if problem.folds
        else "The exported file in ONNX Runtime, on units that the search never saw."
    )
    page.table(
        [
            "Target",
            "Adapted on",
            "Unadapted MSE",
            "Mixed-effects MSE",
            "Adapted MSE",
            "Adapted RMSE",
            "90% intervals hold",
        ],
        [_row(name, k, way, errors) for k, name in enumerate(model.outputs) for way in WAYS],
        f"{whose} Units: {len(ours.names):,}. Each adapts on {scores['samples']} rows in "
        f"{scores['steps']} steps, and is judged on others. Its first rows are those with the "
        f"lowest {model.inputs[protocol.first]}. ± is the standard error over units.",
    )
    for k, name in enumerate(model.outputs[:DRAWN_TARGETS]):
        page.figure(_figure(curves, k), f"The error in {name}, on further draws of those units.")
    relative = np.mean(ours.after / np.square(model.genome.output_scales, dtype=float), axis=1)
    page.table(
        ["Worst units", "Share of all error", "Adapted RMSE", "Unadapted RMSE"],
        [
            [
                str(ours.names[u]),
                f"{relative[u] / (relative.sum() or 1):.1%}",
                *(np.sqrt(e[u]).tolist() for e in (ours.after, ours.before)),
            ]
            for u in np.argsort(-relative)[:WORST_UNITS]
        ],
    )
    page.paragraph(
        f"The {MIXED} is what a statistician would fit to the same training units: a line or a "
        "spline in each input, with correlated random coefficients for each unit, by EM. The best "
        "of seven forms on validation is shown."
    )


def _baseline(problem: Labelled, held_out: HeldOut) -> HeldOut:
    card = held_out[0][0].card
    pairs = zip(textbook_fit(problem)[1], held_out, strict=True)
    return [(Model.from_genome(net, card), members) for net, (_, members) in pairs]


def textbook_fit(problem: Labelled) -> tuple[Design, list[Genome]]:
    """The form that validates best, and its fit to each split."""
    features, splits = problem.features, problem.splits()
    most = max(1, min(BASELINE_CONTEXTS, BASELINE_NEURONS // features.outputs))
    fits = [
        [mixed_model(features, split.training, design, 0, most) for split in splits]
        for design in TEXTBOOK[: None if is_tractable(features) else 1]
    ]
    losses = [sum(s.validate(net) for s, net in zip(splits, nets, strict=True)) for nets in fits]
    best = int(np.nanargmin(losses))
    return TEXTBOOK[best], fits[best]


def _curves(models: dict[str, HeldOut], protocol: Protocol, samples: int) -> _Curves:
    ours, brief = models["adapted net"], protocol._replace(trials=CURVE_TRIALS, thorough=False)
    room = max(samples, ours[0][1].usual_samples(2 * SAMPLES[-1]) // 2)
    counts = sorted({samples, *(count for count in SAMPLES if count <= room)})
    by_samples = {
        (name, way): {
            count: measure(held_out, brief._replace(samples=count), first).after.mean(axis=0)
            for count in counts
        }
        for name, held_out in models.items()
        for way, first in WAYS.items()
    }
    plastic = ours[0][0].size["plastic_weights"]
    by_steps = {
        steps: measure(ours, brief._replace(steps=steps)).after.mean(axis=0)
        for steps in sorted({protocol.steps, *STEPS} if plastic else ())
    }
    unadapted = {
        way: measure(ours, brief._replace(thorough=True), first).before.mean(axis=0)
        for way, first in WAYS.items()
    }
    return _Curves(unadapted, by_samples, by_steps)


def _is_better(ours: Array, theirs: Array) -> bool:
    """By a margin, and by more than the choice of test units explains."""
    doubt = stdtrit(len(ours) - 1, SURE) * standard_error(theirs - ours)
    return bool(ours.mean() < WORTHWHILE * theirs.mean() and np.mean(theirs - ours) > doubt)


def _judge(
    name: str, k: int, errors: dict[tuple[str, str], Errors], curves: _Curves
) -> tuple[str, bool]:
    """What to say of target k, and whether it is good news."""
    random, first = (errors["adapted net", way] for way in WAYS)
    before, after, mixed = (
        random.before[:, k],
        random.after[:, k],
        errors[MIXED, "random rows"].after[:, k],
    )
    change = (
        f"it takes the mean squared error from {as_text(before.mean())} to {as_text(after.mean())}"
    )
    if np.median(after) < WORTHWHILE * np.median(before) and after.mean() > SKEWED * np.median(
        after
    ):
        change += (
            f". A few units hold most of that error, and the median unit's goes from "
            f"{as_text(np.median(before))} to {as_text(np.median(after))}: look at the worst "
            "units, whose rows may have slips"
        )
    elif not after.mean() < WORTHWHILE * before.mean():
        return (
            f"Adaptation does not help for {name}: {change}. The units may differ too little "
            "beside the noise, or the search may have been too short.",
            False,
        )
    text, good = f"Adaptation helps for {name}: {change}. ", _is_better(after, mixed)
    if good:
        text += f"A {MIXED} leaves {as_text(mixed.mean() / after.mean())} times as much."
    elif _is_better(mixed, after):
        text += f"But a {MIXED} is better, with {as_text(mixed.mean())}."
    else:
        text += f"But a {MIXED} is as good, as far as these units can tell: "
        text += f"it leaves {as_text(mixed.mean())}."
    if (left := first.after[:, k].mean() / first.before[:, k].mean()) > WORTHWHILE:
        verdict = "is worse than not adapting" if left > 1 else "gains next to nothing"
        text += f" Adapting to a unit's first rows alone {verdict}."
    by_samples = curves.by_samples["adapted net", "random rows"]
    if worse := [
        count
        for count, found in by_samples.items()
        if found[k] > curves.unadapted["random rows"][k]
    ]:
        text += f" With too few samples ({as_text(worse)}), it is worse than no adaptation."
    return text, good


def _row(name: str, k: int, way: str, errors: dict[tuple[str, str], Errors]) -> list[str]:
    def estimate(by_unit: Array) -> str:
        doubt = standard_error(by_unit)
        return as_text(by_unit.mean()) + (f" ± {as_text(doubt, 2)}" if np.isfinite(doubt) else "")

    before, after, coverage = (part[:, k] for part in errors["adapted net", way][:3])
    held = "–" if np.isnan(coverage).any() else f"{estimate(100 * coverage)}%"
    mixed = errors[MIXED, way].after[:, k]
    return [name, way, *map(estimate, (before, mixed, after)), as_text(after.mean() ** 0.5), held]


def _figure(curves: _Curves, k: int) -> Figure:
    figure, panels = plots.new_figure(2 + bool(curves.by_steps), height=3.8)
    for axes, way in zip(panels, WAYS, strict=False):
        for name, style, colour in (("adapted net", "o-", plots.BLUE), (MIXED, ".--", plots.GREEN)):
            curve = curves.by_samples[name, way]
            axes.plot(list(curve), [e[k] for e in curve.values()], style, color=colour, label=name)
        axes.set(title=f"From {way}", xlabel="samples")
        plots.log_scale(axes, "x")
        axes.set_xticks(list(curve))
    for axes in panels[2:]:
        axes.plot([e[k] for e in curves.by_steps.values()], "o-", color=plots.BLUE)
        axes.set_xticks(range(len(curves.by_steps)), list(map(str, curves.by_steps)))
        axes.set(title="Against steps", xlabel="iRprop+ steps")
    for axes, way in zip(panels, [*WAYS, "random rows"], strict=False):
        axes.axhline(curves.unadapted[way][k], color=plots.ORANGE, label="unadapted net")
        axes.sharey(panels[0])
    panels[0].set_ylabel("mean squared error")
    panels[0].autoscale(axis="y")
    plots.log_scale(panels[0])
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return figure
