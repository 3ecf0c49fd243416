"""Which unit each row belongs to."""

import numpy as np
import pandas as pd

from evolve.names import visible
from evolve.shapes import Array
from evolve.tables.header import listed
from evolve.tables.numbers import MISSING

NO_UNIT = -1


def number_units(columns: pd.DataFrame, notes: list[str]) -> tuple[Array, pd.Index]:
    """Each row's unit, and the units' names in order. Several columns name a unit together."""
    parts = [_number(cells, notes) for _, cells in columns.items()]
    if len(parts) == 1:
        return parts[0]
    numbers = np.column_stack([units for units, _ in parts])
    named, units = (numbers != NO_UNIT).all(axis=1), np.full(len(numbers), NO_UNIT)
    found, units[named] = np.unique(numbers[named], axis=0, return_inverse=True)
    spelt = zip(*(names[found[:, k]] for k, (_, names) in enumerate(parts)), strict=True)
    return units, pd.Index([" / ".join(name) for name in spelt], dtype="str")


def _number(cells: pd.Series, notes: list[str]) -> tuple[Array, pd.Index]:
    """By one column, whose names are in the order of numbers by value, then text.

    Names stay text, so 007 and 7 are two units; but a spreadsheet that turns every 007 into 7 does
    not change the order.
    """
    try:
        codes, found = pd.factorize(cells)
    except TypeError:  # cells that hold lists
        codes, found = pd.factorize(cells.astype("str"))
    spelt = found.astype("str").map(visible).astype("str")
    ranks, names = pd.factorize(spelt.str.lower().where(spelt != ""), sort=True)
    if not names.empty and len(names) < len(found) and (variants := _variants(spelt, ranks)):
        notes.append(f"Unit names that differ only in case are one unit: {listed(variants)}.")
    if odd := spelt[spelt.isin(MISSING - {""})].tolist():
        notes.append(f"Took {listed(odd)} for the name of a unit; empty the cells if it is none.")

    values, numeric = np.full(len(names), np.inf), names.str.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?")
    values[numeric] = names[numeric].astype(float)
    order = np.argsort(values, kind="stable")
    # Both factorisations give −1 for an empty cell, which picks the value appended here.
    units = np.append(np.append(np.argsort(order), NO_UNIT)[ranks], NO_UNIT)[codes]
    blank = units == NO_UNIT
    if len(names) == len(units) - blank.sum() and 0 < len(names) < blank.sum():
        notes.append("Each unit is named once, so the rows below a name belong to that unit.")
        units = units[np.maximum.accumulate(np.where(blank, 0, np.arange(len(units))))]
    spellings = np.unique(ranks, return_index=True)[1][int(NO_UNIT in ranks) :]
    return units, spelt[spellings[order]]


def _variants(spelt: pd.Index, ranks: Array) -> list[str]:
    distinct = ~spelt.duplicated()
    return sorted(spelt[distinct][pd.Index(ranks[distinct]).duplicated(keep=False)])
