"""The report's results for labelled samples."""

from matplotlib.figure import Figure

from evolve.model import Model
from evolve.pages import plots
from evolve.pages.page import Page, as_text
from evolve.problems.labelled.curves import Curve, Curves

WORTHWHILE = 0.95  # adaptation must leave less than this share of the error
FEW_UNITS, DRAWN_TARGETS = 5, 8


def add_findings(page: Page, model: Model, curves: Curves) -> None:
    scores = model.card.scores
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
