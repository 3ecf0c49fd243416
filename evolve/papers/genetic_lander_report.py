"""The arms of Schoenauer and Ronald's experiment, and the claims and figures made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evolve.analysis import waiting
from evolve.pages.descents import descent_figure
from evolve.pages.page import Page, as_text
from evolve.pages.plots import log_scale, new_figure
from evolve.papers.claims import Claim, Estimate, geometric_mean, publish, ratio_of_means
from evolve.papers.study import Arms, Study
from evolve.problems.classic import descend_as_file
from evolve.shapes import Array
from lander_env.physics import DT

RUNS, GENERATIONS = 60, 2_000
FLOOR = 1e-9  # m/s; in logarithms, softer landings count as this, since an exact 0 occurs
QUALITIES = [10.0**-digits for digits in range(10)]

SLOPES = {"fixed": (3.0, 3.0), "narrow": (1.0, 5.0), "wide": (0.1, 10.0)}
CONTROLS = {"steep": (7.0, 7.0), "fine": (2.99, 3.01)}  # not in the paper; they explain the rest
NETS = {"off": "2-5-1", "hand": "4-9-1"}
RENORMALISATION_LABELS = {
    "off": "no renormalisation",
    "hand": "×10 by hand",
    "evolved": "evolved, ×1 to ×100",
    "raw": "evolved on raw inputs",
}
SLOPE_ARMS = [f"{net}-{slopes}" for net in NETS for slopes in SLOPES]
PAPER_ARMS = [*SLOPE_ARMS, "evolved-wide", "raw-wide"]
ARMS = [*PAPER_ARMS, *(f"off-{slopes}" for slopes in CONTROLS)]

Curves = Mapping[str, Array]  # (runs, generations) of the best speed so far, by arm


def _slope_label(slopes: str) -> str:
    low, high = (SLOPES | CONTROLS)[slopes]
    return f"slopes fixed at {low:g}" if low == high else f"slopes {low:g} to {high:g}"


def label(arm: str) -> str:
    renormalisation, slopes = arm.split("-")
    return f"{RENORMALISATION_LABELS[renormalisation]}, {_slope_label(slopes)}"


def report(study: Study, arms: Arms) -> Page:
    curves = {arm: waiting.best_so_far([s.history["lowest"] for s in arms[arm]]) for arm in ARMS}

    page = Page("The genetic lander of Schoenauer and Ronald (1994)")
    page.paragraph(
        f"{study.runs} runs of {study.generations:,} generations in each of {len(ARMS)} arms; the "
        f"paper has {RUNS} of {GENERATIONS:,}. A run's result is its softest simulated touchdown. "
        f"Geometric means count speeds under {FLOOR:g} m/s as that."
    )
    publish(study, page, claims(curves))
    _results(study, page, curves, arms)
    _descents(study, page, arms)
    page.section("Figure 4: mean performance with varying slopes")
    page.figure(figure_4(curves), "The paper's arithmetic mean above, and the median below.")
    page.section("Figure 5: waiting times with varying slopes")
    caption = "Runs needed for 99% confidence. A line ends at the softest speed that a run reached."
    page.figure(figure_5(curves), caption)
    page.section("Figure 6: waiting times with varying renormalisation")
    page.figure(figure_6(curves), f"{caption} Slopes evolve from 0.1 to 10.")
    _schedules(study, page, curves)
    return page


def _quarter(table: Array) -> int:
    """The paper's runs of 500 generations."""
    return max(1, table.shape[1] // 4)


def _share(speeds: Array, quality: float) -> Estimate:
    successes = int(np.sum(speeds <= quality))
    low, high = waiting.rate_interval(successes, len(speeds))
    return Estimate(successes / len(speeds), float(low), float(high))


def claims(curves: Curves) -> list[Claim]:
    final = {arm: table[:, -1] for arm, table in curves.items()}

    def softer(text: str, arm: str, than: str) -> list[Claim]:
        a, b = final[arm], final[than]
        typical = geometric_mean(np.maximum(a, FLOOR) / np.maximum(b, FLOOR))
        return [
            Claim(text, "ratio of mean speeds", ratio_of_means(a, b), most=1),
            Claim(text, "ratio of geometric means", typical, most=1),
        ]

    found = []
    for net, shape in NETS.items():
        for slopes in ("narrow", "wide"):
            text = f"Evolved {_slope_label(slopes)} beat fixed ones ({shape})"
            found += softer(text, f"{net}-{slopes}", f"{net}-fixed")
        found += softer(f"A wider range is better ({shape})", f"{net}-wide", f"{net}-narrow")
    found += softer("Renormalising by hand beats none", "hand-fixed", "off-fixed")
    found += softer("By hand beats evolved coefficients", "hand-wide", "evolved-wide")
    found += softer("None beats evolution on raw inputs", "off-wide", "raw-wide")
    text, measure = "Raw inputs routinely give 0.1 m/s", "share of runs"
    found.append(Claim(text, measure, _share(final["raw-wide"], 0.1), least=0.5))
    for net, shape in NETS.items():
        table = curves[f"{net}-wide"]
        early, speeds = _quarter(table), table[:, -1]
        text = f"The mean never reaches 1e-3 m/s ({shape})"
        found.append(Claim(text, "mean speed", ratio_of_means(speeds), least=1e-3))
        text = f"Ten runs of {early} generations do, with 99% confidence ({shape})"
        share = _share(table[:, early - 1], 1e-3)
        found.append(Claim(text, measure, share, least=1 - 0.01**0.1))
    hardest = min(SLOPE_ARMS, key=lambda arm: _share(final[arm], 1e-4).value)
    text = "1e-4 m/s is attainable with any slopes (in 100 runs, with 99% confidence)"
    share = _share(final[hardest], 1e-4)
    found.append(Claim(text, "share of runs, worst arm", share, least=1 - 0.01**0.01))
    found += softer("Our control: slopes fixed at 3 beat 7", "off-fixed", "off-steep")
    return found + softer("Our control: slopes 2.99 to 3.01 beat fixed", "off-fine", "off-fixed")


def _results(study: Study, page: Page, curves: Curves, arms: Arms) -> None:
    page.section("Touchdown speeds")
    page.table(
        ["Arm", "Mean", "Geometric mean", "Median", "Best", "Runs at 0", "Median, validated"],
        [
            (
                label(arm),
                str(ratio_of_means(speeds)),
                str(geometric_mean(np.maximum(speeds, FLOOR))),
                np.median(speeds),
                speeds.min(),
                np.sum(speeds == 0),
                np.median([search.best for search in arms[arm]]),
            )
            for arm, speeds in ((arm, table[:, -1]) for arm, table in curves.items())
        ],
        "In m/s, with 95% intervals. The paper's best are 7e-7 without renormalisation and 7e-9 "
        "with it. An engine that is only ever off or full can meet the ground exactly at rest. "
        "A validated speed is the hardest when the net's last bits are changed.",
    )
    study.save(
        "runs",
        ["arm", "seed", "touchdown_speed", "validated_speed"],
        [(arm, s.seed, curves[arm][s.seed, -1], s.best) for arm in ARMS for s in arms[arm]],
    )
    study.save(
        "figure-4",
        ["arm", "generation", "mean_speed", "median_speed"],
        [
            (arm, generation, *speeds)
            for arm, table in curves.items()
            for generation, speeds in enumerate(
                zip(table.mean(0), np.median(table, 0), strict=True), 1
            )
        ],
    )


def _descents(study: Study, page: Page, arms: Arms) -> None:
    figures = {
        1: (
            "the best control without renormalisation",
            [a for a in PAPER_ARMS if a.startswith("off")],
        ),
        2: (
            "the best control with renormalisation",
            [a for a in PAPER_ARMS if not a.startswith("off")],
        ),
    }
    for number, (title, among) in figures.items():
        arm, best = min(((a, s) for a in among for s in arms[a]), key=lambda pair: pair[1].best)
        assert best.winner is not None
        descent = descend_as_file(best.winner)
        generation = 1 + int(np.argmin(best.history["best"]))
        page.section(f"Figure {number}: {title}")
        page.figure(
            descent_figure(descent),
            f"Touchdown at {as_text(descent.speed)} m/s, flown in ONNX Runtime. Found in "
            f"generation {generation:,} of seed {best.seed}: {label(arm)}.",
        )
        study.save(
            f"figure-{number}",
            ["time", "altitude", "velocity", "fuel", "action"],
            [(DT * step, *row) for step, row in enumerate(descent.path)],
        )


def figure_4(curves: Curves) -> Figure:
    figure, panels = new_figure(2, 2, height=2.8)
    views = [(name, net) for name in ("mean", "median") for net in NETS]
    for axes, (name, net) in zip(panels, views, strict=True):
        for slopes in SLOPES:
            speeds = np.maximum(getattr(np, name)(curves[f"{net}-{slopes}"], axis=0), FLOOR)
            axes.plot(1 + np.arange(len(speeds)), speeds, label=_slope_label(slopes))
        title = f"{NETS[net]}, {RENORMALISATION_LABELS[net]}"
        axes.set(title=title, xlabel="generation", ylabel=f"{name} speed (m/s)")
        log_scale(axes)
    panels[0].legend(frameon=False)
    return figure


def _waiting_times(axes: Axes, tables: Curves, generations: int, title: str) -> None:
    for text, table in tables.items():
        speeds = np.unique(np.maximum(table[:, generations - 1], FLOOR))
        found = [waiting.schedule(table, speed, generations) for speed in speeds]
        runs = [schedule.runs for schedule in found if schedule]
        axes.step(speeds, runs, where="post", marker=".", markersize=3, label=text)
    axes.set(title=f"{title}runs of {generations:,} generations", xlabel="touchdown speed (m/s)")
    axes.set(ylabel="runs needed")
    log_scale(axes, "x")
    log_scale(axes)
    axes.set(xticks=QUALITIES[::2], xlim=(QUALITIES[0], FLOOR / 2))


def _lengths(curves: Curves) -> Sequence[int]:
    table = curves[ARMS[0]]
    return _quarter(table), table.shape[1]


def figure_5(curves: Curves) -> Figure:
    figure, panels = new_figure(2, 2, height=2.8)
    views = [(length, net) for length in _lengths(curves) for net in NETS]
    for axes, (length, net) in zip(panels, views, strict=True):
        tables = {_slope_label(slopes): curves[f"{net}-{slopes}"] for slopes in SLOPES}
        _waiting_times(axes, tables, length, f"{NETS[net]}, ")
    panels[0].legend(frameon=False)
    return figure


def figure_6(curves: Curves) -> Figure:
    figure, panels = new_figure(2)
    tables = {text: curves[f"{name}-wide"] for name, text in RENORMALISATION_LABELS.items()}
    for axes, length in zip(panels, _lengths(curves), strict=True):
        _waiting_times(axes, tables, length, "")
    panels[0].legend(frameon=False)
    return figure


def _schedules(study: Study, page: Page, curves: Curves) -> None:
    def cell(table: Array, quality: float) -> str:
        best, safe = (waiting.cheapest(table, quality, cautious=c) for c in (False, True))
        if not (best and safe):
            return "no run got there"
        return f"{best.runs} × {best.generations} ({safe.most} × {safe.generations})"

    shown = (1e-1, 1e-3, 1e-4, 1e-6)
    page.section("The cheapest schedules")
    page.table(
        ["Arm", *(f"{quality:g} m/s" for quality in shown)],
        [(label(arm), *(cell(table, q) for q in shown)) for arm, table in curves.items()],
        "Runs × generations for 99% confidence. In brackets, the cheapest if the rate of success "
        "is at the low end of its 95% interval.",
    )
    study.save(
        "figures-5-and-6",
        ["arm", "quality", *(field.name for field in fields(waiting.Schedule))],
        [
            (arm, quality, *astuple(schedule))
            for arm, table in curves.items()
            for quality in QUALITIES
            for schedule in waiting.schedules(table, quality)
        ],
    )
