"""A run's report.html: how the winner does, how the search went, and what the net looks like."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from threadpoolctl import threadpool_limits

from evolve.model import Model
from evolve.pages import plots
from evolve.pages.diagram import MAX_LINES, draw_net, node_names
from evolve.pages.page import Page, as_text, flattened
from evolve.problems.base import Problem
from evolve.shapes import Array

POINTS, ALL_POINTS = 400, 20_000  # drawn of one search, and of all together
LISTED_WEIGHTS = 12

History = Mapping[str, Array]  # a search's columns of history.csv


def write_report(
    path: str | os.PathLike[str],
    problem: Problem,
    model: Model,
    histories: Mapping[int, History],
    summary: Mapping[str, Any],
) -> None:
    """`model` is the tested winner, `histories` are by seed, and `summary` is summary.json."""
    page = Page(f"{summary['method']} on {problem.title}")
    if not summary["finished"]:
        page.verdict("This run was cut short. This is its best net so far.", good=False)
    page.section("Results")
    with threadpool_limits(1):  # on matrices this small, threads only wait for each other
        problem.report(page, model)
    if summary["notes"]:
        page.section("Notes")
        page.bullets(summary["notes"])
    _add_search(page, histories, summary)
    _add_net(page, model)
    page.section("Settings")
    settings = {name: str(value) for name, value in flattened(summary["settings"])}
    page.table(["Setting", "Value"], settings.items())
    page.paragraph(", ".join(f"{name} {number}" for name, number in summary["versions"].items()))
    page.write(path)


def _add_search(page: Page, histories: Mapping[int, History], summary: Mapping[str, Any]) -> None:
    page.section("The search")
    page.paragraph(
        f"Evaluations: {summary['evaluations']:,}, in {as_text(summary['seconds'])} s. The winner "
        f"comes from seed {summary['winning_seed']}, which ran to generation "
        f"{summary['generations']:,}. Its validation loss is {as_text(summary['validation'])}."
    )
    others = dict(histories)
    winner = others.pop(summary["winning_seed"])
    caption = "Lower is better."
    caption += " A loss of 0 is drawn at the lowest other loss." * (summary["validation"] == 0)
    page.figure(_progress_figure(winner, list(others.values())), caption)
    if waiting := summary.get("waiting_time"):
        page.paragraph("Waiting times: what it takes to reach a validation loss again.")
        page.bullets(entry["verdict"] for entry in waiting["qualities"])


def _progress_figure(winner: History, others: Sequence[History]) -> Figure:
    history = _thinned(winner, POINTS)
    rivals = [_thinned(search, min(POINTS, 2 + ALL_POINTS // len(others))) for search in others]
    grows = np.ptp(history["weights"]) > 0
    figure, (losses, *sizes) = plots.new_figure(1 + int(grows))
    curves = [history["best"], *(rival["best"] for rival in rivals)]
    found = np.concatenate([*curves, [] if rivals else history["median"]])
    found = found[np.isfinite(found)]
    logarithmic = found.min() >= 0 and found.max() > 0
    floor = found[found > 0].min() if logarithmic else -np.inf  # an exact 0 has no logarithm

    generations, marker = history["generation"], "o" if len(winner["best"]) < 10 else ""
    if rivals:
        gapped = [np.append([r["generation"], r["best"]], [[np.nan]] * 2, axis=1) for r in rivals]
        x, y = np.concatenate(gapped, axis=1)
        losses.plot(x, y.clip(floor), color=plots.GREY, lw=0.8, marker=marker, label="other seeds")
    else:
        median = history["median"].clip(floor)
        losses.plot(generations, median, color=plots.GREY, lw=0.8, label="the generation's median")
    best = history["best"].clip(floor)
    losses.plot(generations, best, lw=2, marker=marker, label="best so far, on validation")
    losses.set_ylabel("loss")
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    if logarithmic:
        plots.log_scale(losses)
    for axes in sizes:
        axes.step(generations, history["weights"], where="post")
        axes.set_ylabel("weights of the best net so far")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    for axes in (losses, *sizes):
        axes.set_xlabel("generation")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return figure


def _thinned(search: History, points: int) -> dict[str, Array]:
    rows = np.unique(np.linspace(0, len(search["best"]) - 1, points).round().astype(int))
    won = np.maximum.accumulate(
        np.arange(len(search["best"])) * (search["score"] == search["best"])
    )
    return {name: column[rows] for name, column in search.items()} | {
        "weights": search["weights"][won[rows]]
    }


def _add_net(page: Page, model: Model) -> None:
    genome, size = model.genome, model.size
    page.section("The winning net")
    page.paragraph(
        f"Features: {size['features']}. Context neurons: {size['contexts']}. "
        f"Linear contexts: {size['linear_contexts']}. Layers: "
        f"{as_text(size['layers'])}. Weights: {size['weights']:,}, with "
        f"{size['plastic_weights']:,} plastic. Neurons are "
        f"{'tanh' if genome.centred else 'logistic'}, with slopes from "
        f"{as_text(genome.slopes.min())} to {as_text(genome.slopes.max())}."
    )
    page.drawing(
        draw_net(genome, model.inputs, model.outputs, model.codings),
        "Within each layer, stronger weights are bolder."
        + " iRprop+ changes only what is orange." * bool(size["plastic_weights"])
        + " A unit adds its own multiple of each basis to the output."
        * bool(genome.linear_contexts)
        + " Gain k multiplies the k-th of the net's features, and the products add to the output."
        * bool(genome.gains)
        + " A feature “at a ± b” is a steep copy of its input, which turns within that range."
        * bool(genome.squashed.any())
        + f" At most {MAX_LINES:,} weights are drawn." * (len(genome.weights) > MAX_LINES),
    )
    if size["plastic_weights"]:
        names = node_names(genome, model.inputs, model.outputs, model.codings)
        order = np.argsort(-genome.step_sizes, kind="stable")[: size["plastic_weights"]]
        parts = zip(genome.sources, genome.targets, genome.weights, genome.step_sizes, strict=True)
        rows = [[names[source], names[target], *numbers] for source, target, *numbers in parts]
        page.table(
            ["From", "To", "Inherited weight", "Initial step size"],
            [rows[weight] for weight in order[:LISTED_WEIGHTS]],
            "The plastic weights with the largest steps. Neuron 2.5 is the fifth of layer 2.",
        )
