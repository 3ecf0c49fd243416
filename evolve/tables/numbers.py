"""Cells as numbers, whichever way people write them. What could be two numbers is refused."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from evolve.errors import InputError
from evolve.names import visible
from evolve.shapes import Array

_WORDS = ("NA", "N/A", "N.A.", "NaN", "-NaN", "NULL", "None", "<NA>", "NaT")
MISSING = frozenset(
    {
        "",
        "-",
        "--",
        "---",
        "–",
        "—",
        "?",
        ".",
        "\\N",
        "#N/A",
        "#DIV/0!",
        "#VALUE!",
        "#NUM!",
        "#REF!",
    }
    | {spell(word) for word in _WORDS for spell in (str, str.lower, str.upper, str.title)}
)
ADVICE = "correct or empty the cell, or name it with --set missing=VALUE"
FLAGS = {"true": "1", "false": "0"}
SAMPLE = 1_000  # cells that tell what a column holds

_GAP = "[ \u00a0\u2009\u202f'’]"
_INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
_OTHER = {".": ",", ",": "."}
# A number with each decimal mark. Its thousands may be set apart by the other mark, or by a gap.
_SYNTAX = {
    mark: (
        rf"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{other}]|{_GAP})[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eEdD][-+−]?[0-9]+)?"
    )
    for mark, other in _OTHER.items()
}
# Also 12%, 3.2 V, $4, <0.1 or (5): a column of these is numeric, and must not pass for text.
_NUMERIC = re.compile(
    rf"[-(<>~'$€£ ]*(?:{_SYNTAX['.']}|{_SYNTAX[',']}|[0-9,]+\.[0-9]+)"
    r"(?:[-)]|\s?[%°$€£].?|\s[^\s0-9]{1,5})?"
)


def looks_numeric(text: str) -> bool:
    return len(text) < 400 and bool(_NUMERIC.fullmatch(text))


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some of these cells cannot be read without."""
    fits = [{m for m in _SYNTAX if re.fullmatch(_SYNTAX[m], text)} for text in set(texts)]
    return {mark for marks in fits if len(marks) == 1 for mark in marks}


class Notation(NamedTuple):
    """A file's decimal mark as far as it is known, and whether the user stated it."""

    mark: str | None
    stated: bool = False


def holds_numbers(cells: pd.Series) -> bool:
    """Whether half the filled cells look like numbers. Any others are then mistakes."""
    if cells.dtype.kind not in "OU":
        return cells.dtype.kind in "iuf"
    filled = cells.dropna()
    texts = [visible(str(cell)) for cell in filled.iloc[:: 1 + len(filled) // SAMPLE]]
    numeric = [looks_numeric(text) for text in texts if text not in MISSING]
    return 2 * sum(numeric) >= len(numeric)


def as_numbers(cells: pd.Series, name: str, notation: Notation) -> Array:
    """The cells as float64, with NaN for an empty one. The index gives the rows' numbers."""
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan)
    if isinstance(cells.dtype, pd.StringDtype):
        return _parse(cells, name, notation)
    objects, values = cells.to_numpy(object), np.full(len(cells), np.nan)
    kinds = {kind: _is_number(kind) for kind in set(map(type, objects))}
    ready = np.fromiter((kinds[type(cell)] for cell in objects), bool, len(objects))
    values[ready] = objects[ready]
    values[~ready] = _parse(cells[~ready].astype("str"), name, notation)
    return values


def _is_number(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, Real | Decimal)


def cell_error(cells: pd.Series, wrong: Array, name: str, reason: str) -> InputError:
    """A message about the first of the `wrong` cells."""
    first, others = int(wrong.argmax()), int(wrong.sum()) - 1
    return InputError(
        f"row {cells.index[first]}, column {name!r}: {str(cells.iloc[first])[:60]!r} {reason}"
        + (f" ({others:,} more in this column)" if others else "")
    )


def _parse(cells: pd.Series, name: str, notation: Notation) -> Array:
    text = cells.fillna("").str.replace(_INVISIBLE, "", regex=True).str.strip()
    filled = ~text.isin(MISSING).to_numpy()
    text = text[filled]
    if text.iloc[:1].str.lower().isin(FLAGS).any():
        text = text.str.lower().replace(FLAGS)
    fits = {mark: text.str.fullmatch(syntax).to_numpy(bool) for mark, syntax in _SYNTAX.items()}
    has = {mark: text.str.contains(mark, regex=False).to_numpy(bool) for mark in _SYNTAX}
    if (words := ~(fits["."] | fits[","])).any():
        raise cell_error(text, words, name, "is not a plain number; " + ADVICE)

    # 1.234 and 1,234 fit both marks. The rest of the column, or else of the file, may settle it.
    only = {mark: fits[mark] & ~fits[other] for mark, other in _OTHER.items()}
    shown = [mark for mark in only if only[mark].any()]
    mark = notation.mark if notation.stated or not shown else shown[0] if len(shown) == 1 else None
    doubtful = fits["."] & fits[","] & (has["."] | has[","])
    if mark:
        groups_thousands = notation.stated or (only[mark] & has[_OTHER[mark]]).any()
        doubtful &= ~has[mark] & (not groups_thousands)
    if doubtful.any():
        reason = "could have decimals or thousands; name the decimal mark with --set decimal=. or ,"
        raise cell_error(text, doubtful, name, reason)

    comma = only[","] | (fits[","] & (mark == ","))
    text = text.mask(comma, text[comma].str.replace(".", "").str.replace(",", "."))
    text = text.str.replace(f",|{_GAP}", "", regex=True).str.replace("[dD]", "e", regex=True)
    values = np.full(len(cells), np.nan)
    values[filled] = text.str.replace("−", "-").astype(float)
    return values
