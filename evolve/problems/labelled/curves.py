"""A labelled model's error on held-out units, against its samples and against its steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evolve.model import Model
from evolve.options import RandomStream
from evolve.problems.labelled.baseline import PooledFit, with_offset
from evolve.problems.labelled.family import Labelled
from evolve.shapes import Array

DRAWS, QUERY_ROWS = 300, 64
SAMPLES, STEPS = (1, 2, 3, 5, 10, 20, 40), (1, 2, 3, 5, 10, 20, 50)
Curve = dict[int, Array]  # the mean squared error of each target


@dataclass(frozen=True, eq=False)
class Curves:
    """Every point is measured on the same rows of the same draws of a unit."""

    draws: int
    samples: int  # in `by_steps`: the run's setting, or what the units can spare
    unadapted: Array
    by_samples: Curve
    by_steps: Curve
    baselines: dict[str, Curve]  # against samples


def measure(problem: Labelled, model: Model) -> Curves:
    units, inputs, steps = problem.unseen(0), len(problem.inputs), problem.settings.steps
    usual = int(np.median(np.diff(units.starts)))
    samples = units.usual_samples(problem.settings.samples)
    counts = sorted({samples, *(k for k in SAMPLES if k <= max(samples, usual // 2))})
    trials = list(units.trials(counts[-1], DRAWS, RandomStream.TEST.rng(0, 2)))
    supports = [support for support, _ in trials]
    xs = [np.ascontiguousarray(query[:QUERY_ROWS, :inputs]) for _, query in trials]
    y = np.concatenate([query[:QUERY_ROWS, inputs:] for _, query in trials], dtype=float)
    shares = np.concatenate([np.full(len(x), 1 / len(x) / len(xs)) for x in xs])

    def error(predictions: list[Array]) -> Array:
        return np.asarray(shares @ (np.concatenate(predictions) - y) ** 2)

    def inherited(x: Array) -> Array:
        return model.predict(np.ascontiguousarray(x), model.genome.genes)

    def adapted(count: int, steps: int) -> Array:
        genes = (model.learn(support[:count], steps) for support in supports)
        return error(list(map(model.predict, xs, genes)))

    def offset(predict: Callable[[Array], Array]) -> Curve:
        residuals = [support[:, inputs:] - predict(support[:, :inputs]) for support in supports]
        pairs = list(zip(map(predict, xs), residuals, strict=True))
        return {k: error([with_offset(p, missed[:k]) for p, missed in pairs]) for k in counts}

    return Curves(
        draws=len(trials),
        samples=samples,
        unadapted=error(list(map(inherited, xs))),
        by_samples={count: adapted(count, steps) for count in counts},
        by_steps={taken: adapted(samples, taken) for taken in sorted({steps, *STEPS})},
        baselines={
            "unadapted net + offset": offset(inherited),
            "pooled regression + offset": offset(PooledFit(problem).predict),
        },
    )
