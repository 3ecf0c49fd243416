"""Opening CSV, TSV, workbooks, Parquet and DataFrames, as cells under a header."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from evolve.errors import InputError
from evolve.names import folded
from evolve.tables.header import Columns, Header, Rows, best_row, find_header, listed
from evolve.tables.numbers import MISSING, Notation, decimal_marks, holds_numbers

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 20_000_000, 2_000, 200_000_000
MAX_BYTES, MAX_WORKBOOK_BYTES = 4_000_000_000, 200_000_000
HEAD_ROWS, HEAD_LETTERS = 500, 1_000_000  # the header and the decimal mark are sought here
CHUNK_CELLS = 1_000_000
WORKBOOKS, PARQUETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}, {".parquet", ".pq"}
SEPARATORS = ",;\t| "


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells under the header: columns by position, and rows by the number that users see."""

    header: Header
    cells: pd.DataFrame
    notation: Notation


def open_sheet(source: str | pd.DataFrame, columns: Columns) -> Sheet:
    if not isinstance(source, str):
        return _frame(source, columns)
    path, suffix = Path(source).expanduser(), Path(source).suffix.lower()
    with _explained(columns.encoding or "UTF-8"):
        limit = MAX_WORKBOOK_BYTES if suffix in WORKBOOKS else MAX_BYTES
        if path.stat().st_size > limit:
            raise InputError(f"the file is over the limit of {limit // 10**6:,} MB")
        if suffix in WORKBOOKS | PARQUETS:
            return (_workbook if suffix in WORKBOOKS else _parquet)(path, columns)
        with path.open(encoding=columns.encoding or "utf-8") as file:
            return _delimited(file, columns)


@contextmanager
def _explained(encoding: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError:
        raise InputError(
            f"the file is not {encoding} text; name its encoding with --set encoding=NAME, such as "
            "cp1252 or utf-16 for what Excel saves"
        ) from None
    except Exception as error:  # the readers' exceptions share no narrower base
        reason = getattr(error, "strerror", None) or str(error).strip()
        if found := re.search(r"Expected \d+ fields in line (\d+)", reason):
            raise _overlong(int(found[1])) from None
        if found := re.search(r"EOF inside string starting at row (\d+)", reason):
            raise InputError(f"row {int(found[1]) + 1} opens a quote that never closes") from None
        raise InputError(f"cannot read the file: {reason}") from None


def _overlong(row: int) -> InputError:
    return InputError(f"row {row} has more cells than the header; is a separator not in quotes?")


def _check_size(rows: int, width: int) -> None:
    sizes = [("rows", rows, MAX_ROWS), ("columns", width, MAX_COLUMNS)]
    for what, size, limit in [*sizes, ("cells", rows * width, MAX_CELLS)]:
        if size > limit:
            raise InputError(f"the table is over the limit of {limit:,} {what}")


def _notation(body: Rows, units: list[int], columns: Columns, usual: str | None = ".") -> Notation:
    if columns.decimal:
        return Notation(columns.decimal, stated=True)
    marks = decimal_marks(cell for row in body for k, cell in enumerate(row) if k not in units)
    return Notation(marks.pop() if len(marks) == 1 else None if marks else usual)


def _delimited(file: TextIO, columns: Columns) -> Sheet:
    start = file.read(HEAD_LETTERS).removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    file.seek(0)
    if "\0" in start:
        raise UnicodeError
    # The separator is the one that lays bare the names that were asked for.
    heads = {separator: _split(start, separator) for separator in SEPARATORS}
    fits = {separator: best_row(head, columns)[0] for separator, head in heads.items()}
    if fits[" "][0] < 2:  # any title splits into words
        del fits[" "]
    separator = max(fits, key=lambda s: (fits[s][0], s != " ", fits[s][1]))
    head = heads[separator]
    header = find_header(head, columns)
    notation = _notation(
        head[header.body :], header.units, columns, None if separator == ";" else "."
    )
    named, width = len(header.names), max(map(len, head[header.row :]))
    _check_size(0, width)
    texts = [*range(width + 1)] if columns.verbatim else header.units + _words(head, header)
    missing: dict[Any, Any] = {k: [""] if k in texts else MISSING for k in range(width + 1)}
    chunks, rows = [], 0
    with pd.read_csv(
        file,
        sep=separator,
        decimal=notation.mark or "\x7f",  # with no known mark, decimals stay text for now
        header=None,
        names=range(width + 1),
        skiprows=header.body,
        skip_blank_lines=False,
        skipinitialspace=True,
        dtype=dict.fromkeys(texts, "str"),
        keep_default_na=False,
        na_values=missing,
        low_memory=False,
        chunksize=CHUNK_CELLS // width,
    ) as reader:
        for chunk in reader:
            chunk.index += header.body + 1
            if (spilt := chunk.iloc[:, named:].notna().any(axis=1)).any():
                raise _overlong(chunk.index[spilt][0])
            rows += len(chunk)
            _check_size(rows, named)
            chunks.append(chunk.iloc[:, :named])
    return Sheet(header, pd.concat(chunks), notation)


def _words(head: Rows, header: Header) -> list[int]:
    """The inputs that were asked for and hold no numbers: there, None may be a category."""
    columns = {
        k: [row[k] for row in head[header.body :] if k < len(row)] for k in header.inputs or ()
    }
    return [k for k, cells in columns.items() if not holds_numbers(pd.Series(cells, dtype="str"))]


def _split(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a wrong separator can leave a quote open
        rows.extend([cell.strip() for cell in row] for row in islice(reader, HEAD_ROWS))
    return rows


def _workbook(path: Path, columns: Columns) -> Sheet:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        chosen = [name for name in names if folded(columns.sheet or name) == folded(name)]
        if not chosen:
            raise InputError(f"there is no sheet {columns.sheet!r}, only {listed(names, 30)}")
        grids = pd.read_excel(book, chosen, header=None, dtype=object, na_filter=False)
    heads = {name: _head(grid) for name, grid in grids.items()}
    found = {name: best_row(head, columns)[0] for name, head in heads.items()}
    best = max(chosen, key=found.__getitem__)
    header = find_header(heads[best], columns)
    if len(rivals := [name for name in chosen if found[name][0] == found[best][0]]) > 1:
        raise InputError(
            f"the sheets {listed(rivals)} all have these columns; pick one with --set sheet=NAME"
        )
    cells = grids[best].iloc[header.body :]
    cells = cells.where(cells != "").set_axis(cells.index + 1)
    return _typed(cells, header, columns)


def _parquet(path: Path, columns: Columns) -> Sheet:
    if not find_spec("pyarrow"):
        raise InputError("reading Parquet needs an extra: pip install 'quickstudy[parquet]'")
    from pyarrow.parquet import read_metadata

    if path.is_file():
        size = read_metadata(path)
        _check_size(size.num_rows, size.num_columns)
    return _frame(pd.read_parquet(path), columns)


def _frame(frame: pd.DataFrame, columns: Columns) -> Sheet:
    """Rows are numbered as `iloc` has them. A named index counts as columns."""
    levels = [k for k, name in enumerate(frame.index.names) if name not in (None, *frame.columns)]
    frame = frame.reset_index(levels) if levels else frame
    names = [str(name[0] if isinstance(name, tuple) else name).strip() for name in frame.columns]
    header = find_header([names, *_head(frame)], columns)
    cells = frame.set_axis(range(len(names)), axis=1).reset_index(drop=True)
    return _typed(cells.iloc[header.body - 1 :], header, columns)


def _typed(cells: pd.DataFrame, header: Header, columns: Columns) -> Sheet:
    """Where cells have types, only those that hold text say anything of the decimal mark."""
    rows = cells.head(HEAD_ROWS).to_numpy(object)
    texts = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in rows]
    return Sheet(header, cells, _notation(texts, header.units, columns))


def _head(grid: pd.DataFrame) -> list[list[str]]:
    _check_size(*grid.shape)
    cells = grid.head(HEAD_ROWS).to_numpy(object)
    return [[str(cell).strip() for cell in row] for row in np.where(pd.isna(cells), "", cells)]
