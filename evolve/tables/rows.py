"""Reading a table for a model that exists: its columns by name, coded as the model codes them."""

from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evolve.errors import InputError
from evolve.model import Model
from evolve.options import pick
from evolve.shapes import Array
from evolve.tables import failed_readings
from evolve.tables.cells import Reader
from evolve.tables.header import MAX_LABEL_ROWS, Columns, Verbatim, counted, listed
from evolve.tables.numbers import FLAGS, MISSING, looks_numeric
from evolve.tables.sources import Sheet, open_sheet
from evolve.tables.split import shuffled
from evolve.tables.unit_names import NO_UNIT, number_units


class Rows(NamedTuple):
    """All that are not empty, in the file's order."""

    sheet: Sheet
    values: Array
    complete: Array  # whether a row has all of its values
    units: Array
    names: pd.Index  # of the units; with no unit column, all rows are of one called ""
    notes: list[str]


def read_rows(path: str, model: Model, columns: Columns) -> Rows:
    """`columns.target` names the columns to read."""
    try:
        sheet = open_sheet(path, pick(Verbatim, dict(columns)))
        header, cells = sheet.header, sheet.cells.dropna(how="all")
        notes = header.notes
        reader, parts = Reader(sheet.notation, columns.missing, notes), []
        pairs = zip(columns.target, header.targets, strict=True)
        top = cells[[column for name, column in pairs if name not in model.codings]]
        # Labels under the header stay, as rows that have no values.
        is_data = np.arange(len(cells)) >= _label_rows(
            top.head(MAX_LABEL_ROWS).apply(reader.filled)
        )
        first = header.targets[0]  # and so do repeated headers, where files were joined
        is_data &= (cells[first].astype("str").str.strip() != header.names[first]).to_numpy()
        for name, column in zip(columns.target, header.targets, strict=True):
            if (coding := model.codings.get(name)) and columns.day_first is not None:
                coding = coding.model_copy(update={"day_first": columns.day_first})
            parts.append(np.full(len(cells), np.nan))
            parts[-1][is_data] = reader.values(reader.filled(cells[column][is_data]), name, coding)
        units, names = np.zeros(len(cells), int), pd.Index([""])
        if header.units:
            units, names = number_units(cells[header.units], notes)
    except InputError as error:
        raise InputError(f"{Path(path)}: {error}") from None
    values = np.column_stack(parts)
    complete = ~np.isnan(values).any(axis=1)
    if numbers := cells.index[~complete].tolist():
        notes.append(f"A value is missing in {counted(len(numbers), 'row')}: {listed(numbers)}.")
    notes = [f"{Path(path)}: {note}" for note in notes]
    return Rows(Sheet(header, cells, sheet.notation), values, complete, units, names, notes)


def _label_rows(top: pd.DataFrame) -> int:
    """How many of the first rows have words and no numbers, where numbers belong."""
    rows = [{str(cell).strip() for cell in row.dropna()} - MISSING for _, row in top.iterrows()]
    return len([*takewhile(lambda texts: texts and not any(map(_is_value, texts)), rows)])


def _is_value(text: str) -> bool:
    return looks_numeric(text) or text.lower() in FLAGS


def read_units(path: str, model: Model, columns: Columns) -> tuple[Array, Array, Array]:
    """The shuffled rows, the sizes and the names of the units that have two rows or more."""
    wanted = {"target": model.inputs + model.outputs, "inputs": None}
    table = read_rows(path, model, columns.model_copy(update=wanted))
    kept = table.complete & (table.units != NO_UNIT)
    for name, values in zip(model.inputs + model.outputs, table.values.T, strict=True):
        if name not in model.codings and columns.missing != ("none",):
            kept[kept] &= ~failed_readings.wild(values[kept], table.units[kept])
    sizes = np.bincount(table.units[kept], minlength=len(table.names) + 1)
    kept &= sizes[table.units] > 1
    if not kept.any():
        raise InputError(f"{Path(path)} has no unit with two usable rows or more")
    rows, usable = table.values[kept] + 0.0, np.flatnonzero(sizes > 1)
    rows = rows[shuffled(table.units[kept], rows)].astype(model.dtype)
    return rows, sizes[usable], table.names[usable].to_numpy(object)
