"""From a table to clean measurements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evolve.options import Options
from evolve.shapes import Array
from evolve.tables.split import assign, shuffled


class Columns(Options):
    unit: str
    target: str | tuple[str, ...]
    inputs: str | tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Measurements:
    """`rows` are float32, inputs then targets, grouped by unit; unit u has `sizes[u]` of them."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    rows: Array
    sizes: Array
    parts: Array
    notes: list[str]


def read_table(
    source: str | pd.DataFrame, columns: Columns, shares: tuple[float, float]
) -> Measurements:
    frame = pd.read_csv(source) if isinstance(source, str) else source

    def names(given: str | tuple[str, ...]) -> tuple[str, ...]:
        return tuple(given.split(",")) if isinstance(given, str) else given

    targets = names(columns.target)
    others = tuple(name for name in frame if name not in (columns.unit, *targets))
    inputs = names(columns.inputs or others)
    units = pd.factorize(frame[columns.unit], sort=True)[0]
    rows, sizes = frame[[*inputs, *targets]].to_numpy(np.float32), np.bincount(units)
    rows = rows[shuffled(units, rows)]
    return Measurements(inputs, targets, rows, sizes, assign(len(sizes), shares), [])
