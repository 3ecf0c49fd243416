"""From a table as it was saved to clean measurements, saying aloud whatever is left out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evolve.codings import Coding
from evolve.errors import InputError
from evolve.names import folded
from evolve.precision import precision_for
from evolve.shapes import Array
from evolve.tables import failed_readings, screening
from evolve.tables.categories import coding_for
from evolve.tables.cells import Reader
from evolve.tables.header import Columns, counted, listed, same_name
from evolve.tables.numbers import holds_numbers
from evolve.tables.sources import Sheet, open_sheet
from evolve.tables.split import FOLDS, TEST, TRAINING, Split, shuffled
from evolve.tables.unit_names import NO_UNIT, number_units

MIN_UNITS = 3  # one each to train, to validate and to test
ALL_BUT = 1e-4  # of a target's variance; few real inputs leave less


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
    codings: dict[str, Coding]
    notes: list[str]


def read_table(source: str | pd.DataFrame, columns: Columns, split: Split) -> Measurements:
    if not columns.unit:
        raise InputError("unit must name a column at least")
    try:
        return _Cleaning(open_sheet(source, columns), split, columns).finish()
    except InputError as error:
        where = Path(source) if isinstance(source, str) else "the DataFrame"
        raise InputError(f"{where}: {error}") from None


class _Cleaning:
    """Rows only ever leave `kept`. Cells of rows that have left are not read, so cannot fail."""

    def __init__(self, sheet: Sheet, split: Split, columns: Columns) -> None:
        self.header, self.split, self.day_first = sheet.header, split, columns.day_first
        self.names, self.notes = sheet.header.names, sheet.header.notes
        self.reader = Reader(sheet.notation, columns.missing, self.notes)
        self.cells, self.kept = sheet.cells, np.ones(len(sheet.cells), bool)
        self.values: dict[int, Array] = {}
        self.codings: dict[str, Coding] = {}
        self.drop(self.cells.isna().all(axis=1).to_numpy(), "with empty cells only")
        self.cells, self.kept = self.cells[self.kept], self.kept[self.kept]
        self.unit_columns = listed([self.names[k] for k in self.header.units])
        self.units, self.unit_names = number_units(self.cells[self.header.units], self.notes)

    def finish(self) -> Measurements:
        header, names = self.header, self.names
        self.drop(self.units == NO_UNIT, f"with no {self.unit_columns}")
        self.drop(self.repeats_header(), "repeating the header")
        self.drop_lone_rows()
        self.require(header.targets)
        inputs = header.inputs or self.choose_inputs()
        self.require(inputs)
        if not self.reader.all_is_data:
            self.screen([*header.targets, *(k for k in inputs if names[k] not in self.codings)])
        self.check(inputs)

        sizes = np.bincount(self.units[self.kept], minlength=len(self.unit_names))
        rows = np.empty((sizes.sum(), len(inputs) + len(header.targets)))
        for k, column in enumerate([*inputs, *header.targets]):
            rows[:, k] = self.values.pop(column)[self.kept] + 0.0  # −0 is 0
        rows = rows[shuffled(self.units[self.kept], rows)]
        unit_names, sizes = self.unit_names[sizes > 0], sizes[sizes > 0]
        parts = self.split.assign(len(sizes))
        trains = parts == TRAINING
        codings = self.used_codings(inputs, rows, np.repeat(trains, sizes))
        codes = [np.array([*coding.levels.values()]) for coding in codings.values()]
        if all(
            len(set(own.astype(np.float32))) == len(own) for own in codes
        ):  # or levels would merge
            dtype = precision_for(rows[np.repeat(trains, sizes)], sizes[trains])
            rows = rows.astype(dtype, copy=False)
        x, y = (tuple(names[column] for column in group) for group in (inputs, header.targets))
        training, validation, test = np.bincount(parts, minlength=3)
        tested = listed(unit_names[parts == TEST][:6].tolist())
        self.notes.append(
            f"Learning {listed(y, 30)} from {listed(x, 30)}: {len(rows):,} rows, with "
            + (
                f"{counted(training, 'unit')} to train, {validation:,} to validate and "
                f"{test:,} to test ({tested})."
                if test
                else f"{training:,} units, cross-validated in {min(FOLDS, training)} folds."
            )
        )
        return Measurements(x, y, rows, unit_names, sizes, parts, codings, self.notes)

    def used_codings(self, inputs: list[int], rows: Array, trains: Array) -> dict[str, Coding]:
        """Without the levels whose rows were all left out."""
        codings = {}
        for column, values in zip(inputs, rows.T, strict=False):
            if coding := self.codings.get(name := self.names[column]):
                levels = {level: code for level, code in coding.levels.items() if code in values}
                codings[name] = coding.model_copy(update={"levels": levels})
                if rare := [level for level, code in levels.items() if code not in values[trains]]:
                    self.notes.append(f"No training unit has {listed(rare)} as its {name!r}.")
        return codings

    def drop(self, rows: Array, reason: str) -> None:
        if numbers := self.cells.index[rows & self.kept].tolist():
            self.notes.append(
                f"Left out {counted(len(numbers), 'row')} {reason}: {listed(numbers)}."
            )
            self.kept &= ~rows

    def repeats_header(self) -> Array:
        """As happens where files were joined."""
        unit, target = " / ".join(self.names[k] for k in self.header.units), self.header.targets[0]
        rows = np.isin(self.units, np.flatnonzero(self.unit_names == unit))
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
                f"column {self.unit_columns} has {counted(usable, 'unit')} with two "
                f"usable rows or more, and {MIN_UNITS} are needed. {' '.join(self.notes)}".strip()
            )

    def numbers(self, column: int) -> Array:
        if column not in self.values:
            name, cells = self.names[column], self.filled(column)[self.kept]
            asked = column in (self.header.inputs or ())
            if coding := coding_for(cells, name, self.day_first) if asked else None:
                self.codings[name] = coding
            self.values[column] = np.full(len(self.kept), np.nan)
            self.values[column][self.kept] = self.reader.values(cells, name, coding)
        return self.values[column]

    def filled(self, column: int) -> pd.Series:
        return self.reader.filled(self.cells[column])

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
                elif not self.reader.missing:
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
        trains[present] = self.split.assign(len(present)) == TRAINING
        return np.asarray(self.kept & trains[self.units])

    def choose_inputs(self) -> list[int]:
        """The other numeric columns, less those that would mislead a net."""
        header, names, rows = self.header, self.names, self.training_rows()
        units, targets = self.units[rows], {names[k]: self.numbers(k)[rows] for k in header.targets}
        inputs, refused = [], []
        for column, name in enumerate(names):
            if column in (*header.units, *header.targets):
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
                if screening.unexplained(values, self.values[target][rows]) < ALL_BUT:
                    self.notes.append(
                        f"{name!r} alone all but gives {self.names[target]!r}. If it is computed "
                        "from the target, leave it out with --inputs."
                    )
