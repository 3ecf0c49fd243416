"""The experiments of Hüsken and Sendhoff (2000), section 3."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from evolve.methods.base import Inheritance, Job, Result, State, Verdict
from evolve.methods.ensemble import Ensemble, EnsembleSettings
from evolve.methods.generation import Generation, GenerationSettings
from evolve.methods.learners import LearnerMethod, LearnerSettings
from evolve.methods.operators import Rng, redraw_weights
from evolve.net.genome import Genome
from evolve.pages.page import Page
from evolve.papers.problem_classes_report import Findings, report
from evolve.papers.study import Study
from evolve.problems.labelled import SampledSettings
from evolve.problems.labelled.sample_sets import ROWS, SampleSets
from evolve.problems.regression import Regression, f
from evolve.problems.task_sets import PAPER_PROBLEMS, DataSets
from evolve.seeds import RandomStream
from evolve.shapes import Array

RUNS, GENERATIONS = 10, 1_000
ENSEMBLE_SHARE = 0.3  # of the generations: then both methods learn equally many problems
EVOLVED_ON, TESTED_ON = np.linspace(0, 1, PAPER_PROBLEMS), np.linspace(0, 1, 11)  # values of a
RUNS_PER_SPECIALIST = 5
LONG_CYCLES, INITIALISATIONS = 5_000, 50

ENSEMBLES: dict[str, Inheritance] = {
    "EnseM1": "none",
    "EnseM2": "darwinian",
    "EnseM3": "lamarckian",
}
GENERATION_ARMS = {
    "GeneM2 (2,15)": GenerationSettings(inheritance="darwinian", parents=2),
    "GeneM2 (5,15)": GenerationSettings(inheritance="darwinian", parents=5),
    "GeneM2 (8,15)": GenerationSettings(inheritance="darwinian", parents=8),
    "GeneM3 (5,15)": GenerationSettings(inheritance="lamarckian", parents=5),
}


@cache
def _problem() -> Regression:
    """It gives the nets their scaling; the data come from `PaperSets`."""
    return Regression("regression", SampledSettings.model_validate({"members": 100}))


class PaperSets(SampleSets):
    """Fresh data for given values of a. The net with the lowest Φ wins, just as it is."""

    def __init__(self, values: Sequence[float] | Array, rng: Rng) -> None:
        inputs = rng.random((len(values), 4 * ROWS, 8))
        rows = [np.column_stack([x, f(a, x)]) for a, x in zip(values, inputs, strict=True)]
        super().__init__(_problem(), [DataSets.of(part.astype(np.float32)) for part in rows])

    def export(self, genome: Genome, phi: float, cycles: int) -> tuple[Genome, float]:
        return genome, phi


class Relearning(LearnerMethod):
    """No search: in each generation, one topology learns every test problem from new weights."""

    def __init__(self, genome: Genome, tests: PaperSets, cycles: int | None = None) -> None:
        super().__init__(_problem(), LearnerSettings(cycles=cycles), tests)
        self.genome = genome

    def start(self, rng: Rng) -> State:
        return State([])

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        return [Job(redraw_weights(self.genome, rng), 0, generation)]

    def evaluate(self, job: Job) -> Result:
        return Result(np.array(self.test_errors(job.genome)), job.genome)

    def tell(self, state: State, jobs: list[Job], results: list[Result], rng: Rng) -> Verdict:
        errors = {f"a={a:g}": error for a, error in zip(TESTED_ON, results[0].losses, strict=True)}
        return Verdict(state, self.genome, np.inf, errors)


def reproduce(study: Study) -> Page:
    """Each run has data of its own, and the same data in every arm."""
    runs = range(study.runs)
    evolved_on = [PaperSets(EVOLVED_ON, RandomStream.TRAINING.rng(run)) for run in runs]
    tests = [PaperSets(TESTED_ON, RandomStream.TEST.rng(run)) for run in runs]
    shorter = max(1, round(ENSEMBLE_SHARE * study.generations))

    generations = study.search(
        "1/4 Generation-Method",
        {
            arm: [Generation(_problem(), settings, sets) for sets in evolved_on]
            for arm, settings in GENERATION_ARMS.items()
        },
        study.generations,
    )
    ensembles = study.search(
        "2/4 Ensemble-Method",
        {
            arm: [Ensemble(_problem(), EnsembleSettings(inheritance=kind), s) for s in evolved_on]
            for arm, kind in ENSEMBLES.items()
        },
        shorter,
    )
    # The Ensemble-Method's result is its fittest net, and the other's is that with the lowest Φ.
    nets = {arm: [s.state.genomes[0] for s in searches] for arm, searches in ensembles.items()}
    nets |= {arm: [s.winner for s in found if s.winner] for arm, found in generations.items()}
    experts = _specialists(study, shorter)
    relearnt = _relearnt(study, {arm: nets[arm] for arm in ENSEMBLES}, tests, shorter)
    errors = {
        arm: np.array([_tested(arm, net, tests[run], run) for run, net in enumerate(found)])
        for arm, found in nets.items()
    }
    specialists = np.array(
        [
            [
                _tested("specialist", copies[run // RUNS_PER_SPECIALIST], tests[run], run)[index]
                for index, copies in enumerate(experts)
            ]
            for run in runs
        ]
    )
    nets["specialists"] = [net for copies in experts for net in copies]
    sizes = {
        arm: np.array([(n.hidden, len(n.weights)) for n in found]) for arm, found in nets.items()
    }
    findings = Findings(TESTED_ON, ensembles, generations, errors, relearnt, specialists, sizes)
    return report(study, findings)


def _tested(arm: str, net: Genome, tests: PaperSets, run: int) -> Array:
    """The errors after 300 cycles. EnseM1 inherits no weights, so it has ten random starts."""
    rng, learner = RandomStream.TEST.rng(run, 1), Relearning(net, tests)
    starts = [redraw_weights(net, rng) for _ in range(10)] if arm == "EnseM1" else [net]
    return np.asarray(np.mean([learner.test_errors(start) for start in starts], axis=0))


def _specialists(study: Study, generations: int) -> list[list[Genome]]:
    """Some nets for each test problem. A specialist is EnseM3 on five draws of that problem's
    data, so it has seen and searched as much as the nets that it measures."""
    count = -(-study.runs // RUNS_PER_SPECIALIST)
    methods = {
        f"specialist a={a:g}": [
            Ensemble(
                _problem(),
                EnsembleSettings(),
                PaperSets([a] * PAPER_PROBLEMS, RandomStream.TRAINING.rng(copy, 1 + index)),
            )
            for copy in range(count)
        ]
        for index, a in enumerate(TESTED_ON)
    }
    found = study.search("3/4 specialists", methods, generations)
    return [[search.state.genomes[0] for search in copies] for copies in found.values()]


def _relearnt(
    study: Study, nets: dict[str, list[Genome]], tests: list[PaperSets], age: int
) -> dict[str, Array]:
    """(runs, problems) of the mean error of the best fifth of the initialisations."""
    count = int(np.clip(INITIALISATIONS * study.generations / GENERATIONS, 5, INITIALISATIONS))
    methods = {  # a study that is extended has other topologies, so their age is in the name
        f"{arm} at {age} relearnt": [
            Relearning(net, sets, LONG_CYCLES) for net, sets in zip(found, tests, strict=True)
        ]
        for arm, found in nets.items()
    }
    arms = study.search("4/4 re-initialisation", methods, count)
    errors = np.array(
        [[list(s.history.values())[-len(TESTED_ON) :] for s in found] for found in arms.values()]
    )
    return dict(zip(nets, np.sort(errors)[..., : count // 5].mean(axis=-1), strict=True))
