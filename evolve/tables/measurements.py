"""From a table as it was saved to clean measurements, saying aloud whatever is left out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evolve.errors import InputError
from evolve.names import folded
from evolve.shapes import Array, precision_for
from evolve.tables import failed_readings, screening
from evolve.tables.header import Columns, counted, listed, same_name
from evolve.tables.numbers import Notation, as_numbers, holds_numbers, looks_numeric
from evolve.tables.sources import Sheet, open_sheet
from evolve.tables.split import TEST, TRAINING, assign, shuffled
from evolve.tables.unit_names import NO_UNIT, number_units

MIN_UNITS = 3  # one each to train, to validate and to test


@dataclass(frozen=True, eq=False)
class Measurements:
    """`rows` are inputs then targets, grouped by unit, and float32 where that resolves them.

    Unit u is called `names[u]`, has `sizes[u]` rows and belongs to `parts[u]`.
    """

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    rows: Array
    names: pd.Index
    sizes: Array
    parts: Array
    notes: list[str]


def read_table(
    source: str | pd.DataFrame, columns: Columns, shares: tuple[float, float]
) -> Measurements:
    """`shares` of the units are held out, for validation and for the test."""
    try:
        return _Cleaning(open_sheet(source, columns), shares, columns.missing).finish()
    except InputError as error:
        where = Path(source) if isinstance(source, str) else "the DataFrame"
        raise InputError(f"{where}: {error}") from None


class _Cleaning:
    """Rows only ever leave `kept`. Cells of rows that have left are not read, so cannot fail."""

    def __init__(
        self, sheet: Sheet, shares: tuple[float, float], missing: tuple[str, ...] | None
    ) -> None:
        self.missing = set(map(folded, missing or ()))
        self.all_is_data = missing is not None and self.missing <= {"none"}
        numbers = pd.Series([code for code in self.missing if looks_numeric(code)], dtype="str")
        self.codes = as_numbers(numbers, "missing", Notation(".", stated=True))
        self.header, self.notation, self.shares = sheet.header, sheet.notation, shares
        self.names, self.notes = sheet.header.names, sheet.header.notes
        self.cells, self.kept = sheet.cells, np.ones(len(sheet.cells), bool)
        self.values: dict[int, Array] = {}
        self.drop(self.cells.isna().all(axis=1).to_numpy(), "with empty cells only")
        self.cells, self.kept = self.cells[self.kept], self.kept[self.kept]
        self.units, self.unit_names = number_units(self.cells[self.header.unit], self.notes)

    def finish(self) -> Measurements:
        header, names = self.header, self.names
        self.drop(self.units == NO_UNIT, f"with no {names[header.unit]!r}")
        self.drop(self.repeats_header(), "repeating the header")
        self.drop_lone_rows()
        self.require(header.targets)
        inputs = header.inputs or self.choose_inputs()
        self.require(inputs)
        if not self.all_is_data:
            self.screen([*header.targets, *inputs])
        self.check(inputs)

        sizes = np.bincount(self.units[self.kept], minlength=len(self.unit_names))
        rows = np.empty((sizes.sum(), len(inputs) + len(header.targets)))
        for k, column in enumerate([*inputs, *header.targets]):
            rows[:, k] = self.values.pop(column)[self.kept] + 0.0  # −0 is 0
        rows = rows[shuffled(self.units[self.kept], rows)]
        unit_names, sizes = self.unit_names[sizes > 0], sizes[sizes > 0]
        parts = assign(len(sizes), self.shares)
        trains = parts == TRAINING
        rows = rows.astype(precision_for(rows[np.repeat(trains, sizes)], sizes[trains]), copy=False)
        x, y = (tuple(names[column] for column in group) for group in (inputs, header.targets))
        training, validation, test = np.bincount(parts)
        self.notes.append(
            f"Learning {listed(y, 30)} from {listed(x, 30)}: {len(rows):,} rows, with "
            f"{counted(training, 'unit')} to train, {validation:,} to validate and "
            f"{test:,} to test ({listed(unit_names[parts == TEST][:6].tolist())})."
        )
        return Measurements(x, y, rows, unit_names, sizes, parts, self.notes)

    def drop(self, rows: Array, reason: str) -> None:
        if numbers := self.cells.index[rows & self.kept].tolist():
            self.notes.append(
                f"Left out {counted(len(numbers), 'row')} {reason}: {listed(numbers)}."
            )
            self.kept &= ~rows

    def repeats_header(self) -> Array:
        """As happens where files were joined."""
        unit, target = self.header.unit, self.header.targets[0]
        rows = np.isin(self.units, np.flatnonzero(self.unit_names == self.names[unit]))
        cells = self.cells[target][rows].astype("str")
        rows[rows] = cells.fillna("").map(folded) == folded(self.names[target])
        return rows

    def drop_lone_rows(self) -> None:
        """A unit needs a row to adapt on and another to be judged on. A total has only one."""
        sizes = np.bincount(self.units[self.kept], minlength=len(self.unit_names) + 1)
        if lone := self.unit_names[np.flatnonzero(sizes == 1)].tolist():
            self.notes.append(f"Left out {counted(len(lone), 'unit')} of one row: {listed(lone)}.")
            self.kept &= sizes[self.units] > 1
        if (usable := int(np.sum(sizes > 1))) < MIN_UNITS:
            raise InputError(
                f"column {self.names[self.header.unit]!r} has {counted(usable, 'unit')} with two "
                f"usable rows or more, and {MIN_UNITS} are needed. {' '.join(self.notes)}".strip()
            )

    def numbers(self, column: int) -> Array:
        if column not in self.values:
            self.values[column] = values = np.full(len(self.kept), np.nan)
            name, cells = self.names[column], self.filled(column)[self.kept]
            values[self.kept] = as_numbers(cells, name, self.notation)
            for code in self.codes:  # as typed, or as a float32 column holds it
                values[np.isin(values, [code, np.float32(code)])] = np.nan
            if codes := not self.all_is_data and failed_readings.codes(values):
                values[np.isin(values, codes)] = np.nan
                self.notes.append(
                    f"Took {', '.join(f'{code:.10g}' for code in codes)} in {name!r} for a failed "
                    "reading. If every number is data, say --set missing=none."
                )
            screening.check_range(name, values, self.cells.index)
        return self.values[column]

    def filled(self, column: int) -> pd.Series:
        """A column's cells, with the user's words for a failed reading emptied."""
        cells = self.cells[column]
        if self.missing and cells.dtype.kind in "OU":
            cells = cells.mask(cells.astype("str").str.strip().str.casefold().isin(self.missing))
        return cells

    def screen(self, columns: list[int]) -> None:
        """Refuse what may be a code, and leave out what is absurd, unless the row explains it."""
        for column in columns:
            name, values = self.names[column], self.values[column][self.kept]
            others = [self.values[other] for other in columns if other != column]
            wild = np.zeros_like(self.kept)
            wild[self.kept] = failed_readings.wild(values, self.units[self.kept])
            for value in failed_readings.suspects(values):
                rows = self.kept & (self.values[column] == value)
                rest = (other[self.kept] for other in others)
                if failed_readings.is_explained(rows[self.kept], value, rest):
                    wild &= ~rows
                elif not self.missing:
                    raise InputError(
                        f"{name!r} is {value:.10g} in {counted(rows.sum(), 'row')} "
                        f"({listed(self.cells.index[rows].tolist())}), unlike its other values. If "
                        f"that marks a failed reading, say --set missing={value:.10g}; if it is "
                        "data, --set missing=none"
                    )
            self.drop(wild, f"with {name!r} absurdly far from all other values")
        self.drop_lone_rows()

    def require(self, columns: list[int]) -> None:
        before = np.bincount(self.units[self.kept], minlength=len(self.unit_names))
        for column in columns:
            self.drop(np.isnan(self.numbers(column)), f"with no {self.names[column]!r}")
        after = np.bincount(self.units[self.kept], minlength=len(self.unit_names))
        if gone := self.unit_names[(before > 0) & (after == 0)].tolist():
            self.notes.append(
                f"That leaves no rows of {counted(len(gone), 'unit')}: {listed(gone)}."
            )
        self.drop_lone_rows()

    def training_rows(self) -> Array:
        present = np.flatnonzero(np.bincount(self.units[self.kept]))
        trains = np.zeros(len(self.unit_names), bool)
        trains[present] = assign(len(present), self.shares) == TRAINING
        return np.asarray(self.kept & trains[self.units])

    def choose_inputs(self) -> list[int]:
        """The other numeric columns, less those that would mislead a net."""
        header, names, rows = self.header, self.names, self.training_rows()
        units, targets = self.units[rows], {names[k]: self.numbers(k)[rows] for k in header.targets}
        inputs, refused = [], []
        for column, name in enumerate(names):
            if column in (header.unit, *header.targets):
                continue
            cells = self.filled(column)
            if screening.UNNAMED.fullmatch(name):
                refused += [f"number {column + 1} (no name)"] * bool(cells.notna().any())
                continue
            if not holds_numbers(cells[rows]):
                reason: str | None = "not numbers"
            elif screening.counts_rows(self.numbers(column)[self.kept]):
                reason = "row numbers"
            else:
                reason = screening.objection(name, self.numbers(column)[rows], units, targets)
            if reason:
                refused.append(f"{name!r} ({reason})")
                self.values.pop(column, None)
            elif names.count(name) > 1:
                raise same_name(names, [k for k, other in enumerate(names) if other == name])
            else:
                inputs.append(column)
        if refused:
            self.notes.append(
                f"Left out {counted(len(refused), 'column')}: {', '.join(refused)}. "
                "To choose for yourself, use --inputs."
            )
        if not inputs:
            raise InputError(f"no column is left as an input. {' '.join(self.notes)}".strip())
        return inputs

    def check(self, inputs: list[int]) -> None:
        rows, targets = self.training_rows(), self.header.targets
        if not any(np.ptp(self.values[column][rows]) for column in inputs):
            raise InputError("every input is constant in the training units")
        for column in [*targets, *inputs]:
            name, values = self.names[column], self.values[column][rows]
            if values.min() == values.max():
                if column in targets:
                    raise InputError(f"the target {name!r} is constant in the training units")
                self.notes.append(
                    f"{name!r} is constant in the training units: the net ignores it."
                )
            for target in targets * (column in inputs and len(inputs) > 1):
                if screening.unexplained(values, self.values[target][rows]) < 1e-4:
                    self.notes.append(
                        f"{name!r} alone all but gives {self.names[target]!r}. If it is computed "
                        "from the target, leave it out with --inputs."
                    )
