"""The protocol for measured tables, and the baseline to beat on it.

Units are sorted by name and every fourth is held out. Each draw adapts on 10 random rows of a
held-out unit and takes the mean squared error on its other rows. The baseline is gradient boosting
on the pooled training rows, plus a Gaussian process on the unit's residuals. Both are tuned on the
training units alone.

A table has a `unit` column, then the inputs, then the target.
`python -m benchmarks.baseline TABLE.csv ...` prints the baselines' errors.
"""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from evolve import Controller
from evolve.shapes import Array

SAMPLES, DRAWS = 10, 50  # of each held-out unit
TUNING_DRAWS, TUNING_ROWS = 1_500, 20
PROCESSES = ("plain", "process", "informed")
BOOSTERS = [
    {"max_iter": 300, "max_leaf_nodes": leaves, "min_samples_leaf": rows, "learning_rate": rate}
    for (leaves, rate), rows in product([(6, 0.1), (16, 0.03), (16, 0.1), (48, 0.03)], [5, 30])
]


class Draw(NamedTuple):
    """Rows of one unit, inputs then target: some to adapt on, and the others to be judged on."""

    support: Array
    query: Array


def split(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the held-out rows. `evolve.run` takes the first as it is."""
    table = pd.read_csv(path, dtype={"unit": str})
    held_out = table["unit"].isin(sorted(set(table["unit"]))[3::4])
    return table[~held_out], table[held_out]


def make_draws(
    table: pd.DataFrame, samples: int = SAMPLES, draws: int = DRAWS, seed: int = 0
) -> list[Draw]:
    """`draws` of each unit that has more than `samples` rows."""
    rng = np.random.default_rng(seed)
    units = [_rows(unit) for _, unit in table.groupby("unit") if len(unit) > samples]
    shuffled = (rng.permutation(rows) for rows in units for _ in range(draws))
    return [Draw(rows[:samples], rows[samples:]) for rows in shuffled]


def mse(predict: Callable[[Array, Array], Array], draws: Sequence[Draw]) -> float:
    """The mean over draws, for `predict(support, x)`. It never sees a query set's targets."""
    errors = [(predict(support, query[:, :-1]) - query[:, -1]) ** 2 for support, query in draws]
    return float(np.mean([error.mean() for error in errors]))


def model_mse(path: str | Path, draws: Sequence[Draw], steps: int = 10) -> float:
    """A model file's error, through `Controller`. With no support rows, the unadapted net's."""
    unit = Controller.load(path)

    def predict(support: Array, x: Array) -> Array:
        unit.reset()
        if len(support):
            unit.adapt(support[:, :-1], support[:, -1:], steps)
        return unit.predict(x)[:, 0]

    return mse(predict, draws)


def model_coverage(path: str | Path, draws: Sequence[Draw]) -> float:
    """The share of targets within a model file's 90% intervals; NaN if it has none."""
    unit, shares = Controller.load(path), []
    for support, query in draws if unit.model.genome.linear_contexts else ():
        unit.reset()
        unit.adapt(support[:, :-1], support[:, -1:])
        low, high = unit.interval(query[:, :-1])
        shares.append(np.mean((low <= query[:, -1:]) & (query[:, -1:] <= high)))
    return float(np.mean(shares or np.nan))


def baseline_mse(training: pd.DataFrame, draws: Sequence[Draw]) -> dict[str, float]:
    """The errors of the pooled model, alone and with each correction.

    `plain` is the textbook process: an offset and a squared exponential of one length. `process`
    adds a plane and a length per input. `informed` also sees the pooled prediction, so it can
    learn a gain.
    """
    with threadpool_limits(1):
        booster, residuals = _boost(training)
        rows = np.concatenate([part for draw in draws for part in draw])
        cuts = np.cumsum([len(part) for draw in draws for part in draw])[:-1]
        parts = np.split(_as_residuals(rows, booster.predict(rows[:, :-1])), cuts)
        left = list(map(Draw, parts[::2], parts[1::2]))
        samples = len(draws[0].support)
        return {
            "pooled": mse(lambda support, x: np.zeros(len(x)), left),
            "offset": mse(lambda support, x: np.full(len(x), support[:, -1].mean()), left),
            **{kind: mse(Process(residuals, samples, kind).predict, left) for kind in PROCESSES},
        }


def _rows(table: pd.DataFrame) -> Array:
    return table.drop(columns="unit").to_numpy(float)


def _as_residuals(rows: Array, pooled: Array) -> Array:
    """Rows of the inputs, the pooled prediction, and what that leaves of the target."""
    return np.column_stack([rows[:, :-1], pooled, rows[:, -1] - pooled])


def _boost(training: pd.DataFrame) -> tuple[HistGradientBoostingRegressor, pd.DataFrame]:
    """The booster that does best on unseen units, and its residuals on such units."""
    rows, units = _rows(training), training["unit"].to_numpy()
    x, y, folds = rows[:, :-1], rows[:, -1], GroupKFold(min(4, len(set(units))))
    boosters = [
        HistGradientBoostingRegressor(early_stopping=False, random_state=0, **settings)
        for settings in BOOSTERS
    ]
    found = [cross_val_predict(booster, x, y, groups=units, cv=folds) for booster in boosters]
    best = int(np.argmin([np.mean((pooled - y) ** 2) for pooled in found]))
    residuals = pd.DataFrame(_as_residuals(rows, found[best])).assign(unit=units)
    return boosters[best].fit(x, y), residuals


class Process:
    """A Gaussian process on a unit's residuals: an offset, a plane and a squared exponential.

    Their weights, the noise and a length per input minimise the few-shot error on training units.
    """

    def __init__(self, residuals: pd.DataFrame, samples: int, kind: str) -> None:
        features = _rows(residuals)[:, : -1 if kind == "informed" else -2]
        self._mean, self._spread = features.mean(axis=0), features.std(axis=0)
        draws = make_draws(residuals, samples, -(-TUNING_DRAWS // residuals["unit"].nunique()))
        supports = np.array([support for support, _ in draws])
        queries = np.array([np.resize(query, (TUNING_ROWS, query.shape[1])) for _, query in draws])

        width = len(self._mean)

        def settings(logs: Array) -> Array:
            if kind == "plain":
                return np.append(np.exp(np.repeat(logs, [1, 1, width])), np.zeros(width))
            return np.exp(logs)

        def loss(logs: Array) -> float:
            errors = self._posterior(settings(logs), supports, queries) - queries[..., -1]
            return float(np.log(np.mean(errors**2)))

        start = np.log([0.1, 0.5, *[1.0] * width, *[0.05] * width])[
            : 3 if kind == "plain" else None
        ]
        bounds = [(-12, 8)] * len(start)
        self._tuned = settings(minimize(loss, start, bounds=bounds, options={"ftol": 1e-5}).x)

    def predict(self, support: Array, x: Array) -> Array:
        return self._posterior(self._tuned, support[None], x[None])[0]

    def _posterior(self, tuned: Array, supports: Array, queries: Array) -> Array:
        width = len(self._mean)
        noise, offset, lengths, slopes = np.split(tuned, [1, 2, 2 + width])
        known, new = ((r[..., :width] - self._mean) / self._spread for r in (supports, queries))

        def kernel(a: Array, b: Array) -> Array:
            u, v = a / lengths, b / lengths
            distances = (u**2).sum(-1)[:, :, None] + (v**2).sum(-1)[:, None] - 2 * u @ v.mT
            return offset + (a * slopes) @ b.mT + np.exp(-distances / 2)

        gram = kernel(known, known) + noise * np.eye(known.shape[1])
        return (kernel(new, known) @ np.linalg.solve(gram, supports[..., -1:]))[..., 0]


@click.command()
@click.argument("tables", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(tables: tuple[Path, ...]) -> None:
    """Print the baselines' mean squared errors on each of TABLES."""
    for path in tables:
        training, held_out = split(path)
        errors = baseline_mse(training, make_draws(held_out))
        click.echo(f"{path.stem}: " + ", ".join(f"{k} {v:.4g}" for k, v in errors.items()))


if __name__ == "__main__":
    main()
