"""Figures 2, 3 and 4, table 1 and the claims of Hüsken and Sendhoff (2000), from our runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evolve.methods.learners import PHI_EVERY
from evolve.pages.page import Page
from evolve.pages.plots import COLOURS, GREY, log_scale, new_figure
from evolve.papers.claims import Claim, geometric_mean, mean, publish
from evolve.papers.study import Arms, Study
from evolve.runs.search import Search
from evolve.shapes import Array

GENE_2, GENE_3 = "GeneM2 (5,15)", "GeneM3 (5,15)"
STATISTICS = ("mean φ", "φmin", "σφ", "mean Φ", "Φmin", "σΦ")
TABLE_1 = {  # the paper's, times 1e4
    "GeneM2 (2,15)": (7.4, 2.2, 5.2, 9.2, 5.4, 4.9),
    GENE_2: (6.1, 2.0, 3.2, 7.2, 5.1, 1.7),
    "GeneM2 (8,15)": (7.4, 2.7, 3.9, 8.8, 6.0, 2.5),
    GENE_3: (4.8, 1.4, 2.9, 5.7, 4.4, 1.3),
}


@dataclass(frozen=True, eq=False)
class Findings:
    """Errors are (runs, test problems) of mean squared errors, by arm."""

    values: Array  # of a, in the test
    ensembles: Arms
    generations: Arms
    errors: dict[str, Array]
    relearnt: dict[str, Array]
    specialists: Array
    sizes: dict[str, Array]  # (runs, 2): hidden neurons and weights

    @cached_property
    def fitness(self) -> dict[str, Array]:
        """(runs, generations) of the fittest parent's error, in the Ensemble-Method."""
        return {
            arm: np.minimum.accumulate([s.history["lowest"] for s in searches], axis=1)
            for arm, searches in self.ensembles.items()
        }

    @cached_property
    def table(self) -> dict[str, Array]:
        """(runs, STATISTICS) of table 1."""
        return {arm: np.array([*map(_statistics, runs)]) for arm, runs in self.generations.items()}

    def normalised(self, errors: Mapping[str, Array]) -> dict[str, Array]:
        return {arm: table / self.specialists for arm, table in errors.items()}


def _statistics(search: Search) -> list[float]:
    """Over the second half of a run, as the paper takes them from generation 500."""
    curves = search.history["lowest"], search.history["phi"][::PHI_EVERY]
    halves = [curve[len(curve) // 2 :] for curve in curves]
    return [value for half in halves for value in (half.mean(), half.min(), half.std())]


def _overall(table: Array) -> Array:
    """Each run's geometric mean over the test problems."""
    return np.asarray(np.exp(np.log(table).mean(axis=1)))


def claims(found: Findings) -> list[Claim]:
    def lower(arm: str, than: str, measure: str, results: Mapping[str, Array]) -> Claim:
        ratios = (results[arm] + 1e-30) / (results[than] + 1e-30)  # one generation has no spread
        return Claim(f"{arm} < {than}", f"ratio of {measure}", geometric_mean(ratios), most=1)

    tested = {arm: _overall(table) for arm, table in found.errors.items()}
    measures = {
        "fitness (figure 2)": {arm: table[:, -1] for arm, table in found.fitness.items()},
        "test errors (figure 3a)": tested,
        "re-initialised errors (figure 3b)": {a: _overall(t) for a, t in found.relearnt.items()},
    }
    listed = [
        lower(arm, than, measure, results)
        for measure, results in measures.items()
        for arm, than in (("EnseM3", "EnseM2"), ("EnseM2", "EnseM1"))
    ]
    columns = {
        name: {arm: table[:, column] for arm, table in found.table.items()}
        for column, name in enumerate(STATISTICS)
    }
    listed += [lower(GENE_3, GENE_2, name, results) for name, results in columns.items()]
    listed += [lower(GENE_3, than, "test errors (figure 4)", tested) for than in (GENE_2, "EnseM3")]
    listed += [
        lower(GENE_2, than, "mean Φ", columns["mean Φ"])
        for than in ("GeneM2 (2,15)", "GeneM2 (8,15)")
    ]
    for arm, table in found.normalised({a: found.errors[a] for a in ("EnseM3", GENE_3)}).items():
        text, ratio = f"{arm} is close to the specialists", geometric_mean(_overall(table))
        listed.append(Claim(text, "normalised test error", ratio, most=2))
    phis = np.array([search.history["phi"] for search in found.generations[GENE_3]])
    fifths = [part.mean(axis=1) for part in np.array_split(phis, min(5, phis.shape[1]), axis=1)]
    return [
        *listed,
        Claim(
            f"{GENE_3} stagnates after 30% of a run",
            "mean Φ, last fifth over second",
            geometric_mean(fifths[-1] / fifths[min(1, len(fifths) - 1)]),
            least=0.8,
        ),
        Claim(f"{GENE_3} reaches 4.4e-4", "Φmin", mean(columns["Φmin"][GENE_3]), most=4.4e-4),
    ]


def report(study: Study, found: Findings) -> Page:
    page = Page("The problem classes of Hüsken and Sendhoff (2000)")
    page.paragraph(
        f"{study.runs} runs in each arm, of {study.generations:,} generations for the "
        f"Generation-Method and {found.fitness['EnseM1'].shape[1]:,} for the Ensemble-Method; the "
        "paper has 10. A run has the same data in every arm, so ratios are paired by run. Lines "
        "are geometric means over the runs, and bands their 95% intervals."
    )
    publish(study, page, claims(found))
    page.section("Figure 2: inheritance in the Ensemble-Method")
    page.figure(figure_2(found), "The paper's figure, and Φ in the Generation-Method beside it.")
    caption = "Errors on the 11 test problems, where 1 is that of a net evolved for this a alone."
    page.section("Figure 3: the Ensemble-Method's nets on the class")
    page.figure(figure_3(found), caption)
    page.section("Table 1: the Generation-Method")
    page.table(
        ["Arm", "Source", *STATISTICS],
        [
            row
            for arm, table in found.table.items()
            for row in (
                (arm, "paper", *TABLE_1[arm]),
                ("", "ours", *(str(mean(1e4 * column)) for column in table.T)),
            )
        ],
        "Times 1e-4, over the second half of a run: means of the runs, with 95% intervals. φ is "
        "the best fitness of a generation, and Φ the best parent's mean error on all 5 problems.",
    )
    page.section("Figure 4: the Generation-Method's nets on the class")
    page.figure(figure_4(found), caption)
    page.section("The nets")
    errors = {**found.errors, "specialists": found.specialists}
    page.table(
        ["Arm", "Test error", "Hidden neurons", "Weights"],
        [
            (arm, str(geometric_mean(_overall(table))), *found.sizes[arm].mean(axis=0))
            for arm, table in errors.items()
        ],
        "The geometric mean of the squared errors after 300 cycles, and the mean sizes.",
    )
    _save(study, found, errors)
    return page


def _save(study: Study, found: Findings, errors: Mapping[str, Array]) -> None:
    study.save(
        "figure-2",
        ["arm", "run", "generation", "fitness"],
        [
            (arm, run, generation + 1, error)
            for arm, table in found.fitness.items()
            for (run, generation), error in np.ndenumerate(table)
        ],
    )
    study.save(
        "figures-3-and-4",
        ["arm", "start", "run", "a", "mse", "normalised"],
        [
            (arm, start, run, found.values[index], error, error / found.specialists[run, index])
            for start, tables in (("inherited", errors), ("re-initialised", found.relearnt))
            for arm, table in tables.items()
            for (run, index), error in np.ndenumerate(table)
        ],
    )
    names = [f"{of}_{name}" for of in ("fitness", "phi") for name in ("mean", "min", "std")]
    study.save(
        "table-1",
        ["arm", "run", *names],
        [(arm, run, *row) for arm, table in found.table.items() for run, row in enumerate(table)],
    )


def _lines(axes: Axes, found: Findings, x: Array, tables: Mapping[str, Array]) -> None:
    colours = dict(zip([*found.ensembles, *found.generations], COLOURS, strict=True))
    for arm, table in tables.items():
        centre, low, high = np.array([geometric_mean(column) for column in table.T]).T
        axes.plot(x, centre, color=colours[arm], label=arm)
        axes.fill_between(x, low, high, color=colours[arm], alpha=0.15, linewidth=0)
    log_scale(axes)


def _legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    named = {name: line for name, line in lines.items() if not name.startswith("_")}
    figure.legend(
        named.values(), named, loc="outside upper center", ncols=7, frameon=False, fontsize=9
    )
    return figure


def figure_2(found: Findings) -> Figure:
    figure, (left, right) = new_figure(2, height=3.8)
    _lines(left, found, 1 + np.arange(found.fitness["EnseM1"].shape[1]), found.fitness)
    phis = {
        arm: np.array([search.history["phi"][::PHI_EVERY] for search in searches])
        for arm, searches in found.generations.items()
    }
    _lines(right, found, 1 + PHI_EVERY * np.arange(phis[GENE_3].shape[1]), phis)
    left.set(title="Ensemble-Method", xlabel="generation", ylabel="the fittest net's error")
    right.set(title="Generation-Method", xlabel="generation", ylabel="the best parent's Φ")
    return _legend(figure)


def _on_the_class(found: Findings, views: Mapping[str, Mapping[str, Array]]) -> Figure:
    figure, panels = new_figure(2, height=3.8)
    for axes, (title, errors) in zip(panels, views.items(), strict=True):
        axes.axhline(1, color=GREY, linestyle="--", linewidth=1)
        _lines(axes, found, found.values, found.normalised(errors))
        axes.set(title=title, xlabel="a", ylabel="normalised error")
    return _legend(figure)


def figure_3(found: Findings) -> Figure:
    inherited = {arm: found.errors[arm] for arm in found.ensembles}
    views = {"(a) as evolved, 300 cycles": inherited, "(b) re-initialised, 5,000": found.relearnt}
    return _on_the_class(found, views)


def figure_4(found: Findings) -> Figure:
    views = {
        "(a) selection schemes": found.generations,
        "(b) both methods": [*found.ensembles, GENE_2, GENE_3],
    }
    return _on_the_class(
        found, {t: {a: found.errors[a] for a in arms} for t, arms in views.items()}
    )
