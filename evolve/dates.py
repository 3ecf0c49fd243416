"""Dates as people write them, in seconds since 1970. What could be two dates is refused."""

import re
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evolve.errors import InputError

_TIME = r"(?:[T ,]+\d{1,2}:\d{2}.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d{{1,2}})[-/.](\d{{1,2}})({_TIME})")
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d{{2}})({_TIME})")
_NAMED = rf"\d{{1,2}}\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} (?:\d{{1,2}},? )?\d{{4}}"
_OTHER = re.compile(rf"\d{{4}}-\d{{2}}|(?:{_NAMED}){_TIME}", re.IGNORECASE)
MONTHS, CENTURY = 12, 69  # as in POSIX, 69 is 1969 and 68 is 2068


def is_date(cell: object) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, date | np.datetime64)
    return any(form.fullmatch(cell.strip()) for form in (_YEAR_FIRST, _YEAR_LAST, _OTHER))


def as_seconds(name: str, cells: Any, day_first: bool | None) -> tuple[NDArray[Any], bool | None]:
    """NaN for an empty cell; and whether 1/2/2024 has its day first, as far as that is known."""
    codes, distinct = pd.factorize(pd.Series(cells))
    if distinct.dtype.kind != "M":
        found = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
        day_first = _order(name, found, day_first)
        for cell in (cell for cell in found if not is_date(cell)):
            raise InputError(f"{name} holds dates, and {str(cell)[:60]!r} is none")
        texts = pd.Series([_unambiguous(cell, day_first) for cell in found], dtype=object)
        try:
            distinct = pd.Index(pd.to_datetime(texts, utc=True, format="ISO8601"))
        except ValueError:  # slower, but it knows months' names and 3:04 PM
            distinct = pd.Index(pd.to_datetime(texts, utc=True, format="mixed", errors="coerce"))
        for index in np.flatnonzero(distinct.isna()):
            raise InputError(f"{name} has the impossible date {str(found[index])[:60]!r}")
    since = pd.to_datetime(distinct, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return np.append(since.total_seconds(), np.nan)[codes], day_first


def _order(name: str, cells: list[Any], usual: bool | None) -> bool | None:
    """What the column shows, which must agree with what is `usual` if that is known."""
    dates = [m for cell in cells if isinstance(cell, str) and (m := _YEAR_LAST.fullmatch(cell))]
    for match in (m for m in dates if usual is None and m[2] == "-" and len(m[4]) == 2):
        raise _doubtful(name, match[0], "the year could come first or last")
    day_first, month_first = (any(int(m[part]) > MONTHS for m in dates) for part in (1, 3))
    day_first |= not month_first and any(m[2] == "." for m in dates)
    if day_first and month_first:
        raise InputError(f"{name} has dates with the day first, and others with the month first")
    if (day_first or month_first) and usual == month_first:
        raise InputError(
            f"{name} has dates with the {'day' if day_first else 'month'} first, and day_first is "
            f"{str(usual).lower()}; write them as YYYY-MM-DD, or for a file set day_first"
        )
    if day_first or month_first:
        return day_first
    for match in (m for m in dates if usual is None and int(m[1]) != int(m[3])):
        raise _doubtful(name, match[0], "the day or the month could come first")
    return usual


def _doubtful(name: str, cell: str, why: str) -> InputError:
    return InputError(
        f"{name} has {cell!r}, where {why}; write it as YYYY-MM-DD, or for a file say "
        "--set day_first=true or false"
    )


def _full_year(digits: str) -> int:
    return int(digits) + (0 if len(digits) > 2 else 1900 if int(digits) >= CENTURY else 2000)


def _unambiguous(cell: Any, day_first: bool | None) -> Any:
    if not isinstance(cell, str):
        return cell
    # The parser would read UTC+2 as POSIX does, with the other sign.
    cell = re.sub(
        r" ?(?:UTC|GMT)([+-])(\d\d?)(?::?(\d\d))?$",
        lambda m: f"{m[1]}{m[2]:0>2}:{m[3] or '00'}",
        cell,
    )
    if match := _YEAR_LAST.fullmatch(cell):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year, time = _full_year(match[4]), match[5]
    elif match := _YEAR_FIRST.fullmatch(cell):
        year, month, day, time = int(match[1]), match[2], match[3], match[4]
    else:
        return re.sub(
            r"(?<=[a-zA-Z.][- ])\d\d(?=$|[T ,]+\d+:)", lambda m: str(_full_year(m[0])), cell
        )
    # A month past 12 must not be taken for the day.
    return (
        f"{year:04}-{month:0>2}-{day:0>2} {time.lstrip('T ,')}".strip()
        if int(month) <= MONTHS
        else ""
    )
