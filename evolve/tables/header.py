"""Finding the header among a table's first rows, by the column names that the user gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from evolve.errors import InputError
from evolve.names import folded, visible
from evolve.options import Options
from evolve.tables.numbers import MISSING, looks_numeric

Names = str | tuple[str, ...]
Rows = Sequence[Sequence[str]]
MAX_LABEL_ROWS = 3  # under the header


def _codes(given: object) -> object:
    """Besides ["-200", "ERR"], take -200, [-200] and "-200,ERR"."""
    codes = given if isinstance(given, list | tuple) else str(given).split(",")
    return [str(code).strip() for code in codes]


class Columns(Options):
    """What to read. Several names come as a list, or in one string with commas."""

    unit: Names
    target: Names
    inputs: Names | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    encoding: str | None = Field(None, coerce_numbers_to_str=True)  # of a text file; else UTF-8
    missing: Annotated[tuple[str, ...], BeforeValidator(_codes)] | None = None  # or "none"
    day_first: bool | None = None  # in a date such as 1/2/2024
    verbatim: ClassVar[bool] = False


class Verbatim(Columns):
    """For a table that is written out again: text stays text, and no row is taken for labels."""

    verbatim = True


@dataclass(frozen=True)
class Header:
    """The columns' names, the positions of those asked for, and where header and data begin."""

    names: list[str]
    units: list[int]
    targets: list[int]
    inputs: list[int] | None
    row: int
    body: int

    @property
    def notes(self) -> list[str]:
        skipped = {"above": self.row, "of labels under": self.body - self.row - 1}
        return [f"Skipped {counted(n, 'row')} {at} the header." for at, n in skipped.items() if n]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(repr, names[:most])) + ", …" * (len(names) > most)


def best_row(rows: Rows, columns: Columns) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits (names found, then cells of text), and its row."""
    wanted: set[str] = set()
    for given in (columns.unit, columns.target, columns.inputs or ()):
        wanted |= {given, *given.split(",")} if isinstance(given, str) else set(given)
    wanted = set(map(folded, wanted)) - {""}
    fits = [
        (
            len(wanted.intersection(map(folded, filter(None, row)))),
            len(row) if number == 0 and _counts(row) else sum(map(_is_word, row)),
        )
        for number, row in enumerate(rows)
    ]
    best = max(fits, default=(0, 0))
    return best, fits.index(best) if fits else 0


def find_header(rows: Rows, columns: Columns) -> Header:
    if not any(map(any, rows)):
        raise InputError("the table is empty")
    row = best_row(rows, columns)[1]
    names = list(map(visible, rows[row]))
    if _is_data(rows, row, columns):
        raise InputError(
            f"the table seems to have no header, since {listed(names)} look like data; add a first "
            "row that names the columns"
        )
    units = _positions(columns.unit, names) if columns.unit else []
    targets = _positions(columns.target, names)
    inputs = None if columns.inputs is None else _positions(columns.inputs, names)
    asked = [*units, *targets, *(inputs or [])]
    for position in asked:
        if asked.count(position) > 1:
            raise InputError(f"{names[position]!r} is named twice among unit, target and inputs")
    body = row + 1 if columns.verbatim else _first_data_row(rows, row + 1, units)
    return Header(names, units, targets, inputs, row, body)


def _is_word(cell: str) -> bool:
    return bool(cell) and not looks_numeric(cell)


def _counts(row: Sequence[str]) -> bool:
    """Whether a row is 0, 1, 2, … or 1, 2, 3, …, as programs write for columns with no names."""
    cells = [cell for cell in row if cell]
    return any(cells == [str(k) for k in range(first, first + len(cells))] for first in (0, 1))


def _is_data(rows: Rows, row: int, columns: Columns) -> bool:
    """Names may be numbers, such as wavelengths. But a row that has them is no header if it has
    no word at all, or if what should name the unit column also names one of the units."""
    cells = rows[row]
    if not any(map(looks_numeric, cells)) or (row == 0 and _counts(cells)):
        return False
    if not any(map(_is_word, cells)):
        return True
    words = [k for k, cell in enumerate(cells) if _is_word(cell)]
    named = [k for k in words if folded(cells[k]) == folded(str(columns.unit))]
    others = [other for other in rows if other != cells and len(other) == len(cells)]
    return any(other[k] == cells[k] for other in others for k in named or words)


def _first_data_row(rows: Rows, start: int, units: list[int]) -> int:
    """Rows of labels have words and no numbers."""
    body = start
    for number, row in enumerate(rows[start : start + MAX_LABEL_ROWS], start):
        texts = {cell for k, cell in enumerate(row) if k not in units} - MISSING
        if any(map(looks_numeric, texts)):
            break
        if texts:
            body = number + 1
    return body


def _positions(given: Names, names: list[str]) -> list[int]:
    if isinstance(given, str):
        given = (given,) if folded(given) in map(folded, names) else tuple(given.split(","))
    if not given:
        raise InputError("target and inputs must each name a column at least")
    return [_position(name, names) for name in given]


def _position(wanted: str, names: list[str]) -> int:
    found = [k for k, name in enumerate(names) if name and folded(name) == folded(wanted)]
    found = [k for k in found if names[k] == visible(wanted)] or found
    if len(found) > 1:
        raise same_name(names, found)
    if found:
        return found[0]
    known = {folded(name): name for name in names if name}
    close = [name for name in known if name.startswith(folded(wanted))]
    close = close or get_close_matches(folded(wanted), known, n=1)
    raise InputError(
        f"there is no column {wanted!r}; "
        + (f"did you mean {known[close[0]]!r}? The" if close else "the")
        + f" columns are {listed([name[:60] for name in names if name], 30)}"
    )


def same_name(names: list[str], positions: list[int]) -> InputError:
    first, second, *_ = positions
    return InputError(
        f"columns {first + 1} and {second + 1} are both called {names[first]!r}; rename one"
    )
