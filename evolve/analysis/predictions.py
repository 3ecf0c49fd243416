"""`python -m evolve predict`: calibrating from one file, and predicting the rows of another."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evolve.adaptation import LEVEL, MAX_WINDOW, STEPS, Adaptation, check_steps
from evolve.controller import Controller
from evolve.errors import InputError
from evolve.files import write_atomically
from evolve.model import Model
from evolve.names import folded
from evolve.options import pick
from evolve.shapes import Array
from evolve.tables.header import Columns, counted, listed
from evolve.tables.rows import Rows, read_rows
from evolve.tables.sources import PARQUETS, WORKBOOKS
from evolve.tables.unit_names import NO_UNIT

READING = ("decimal", "sheet", "encoding", "missing", "day_first")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[-+]([0-9.,' ]+([eE][-+]?[0-9]+)?)?")


def write_predictions(
    model: Model,
    rows: Path,
    out: Path,
    calibrate: Path | None = None,
    unit: str | None = None,
    level: float = LEVEL,
    steps: int = STEPS,
    tell: Callable[[str], None] = print,
    **reading: Any,
) -> None:
    """Write the cells of `rows` as they are, and beside them each target's prediction."""
    for name in reading.keys() - READING:
        raise InputError(f"{name} is not a setting of predict; it has {', '.join(READING)}")
    reading = {"missing": model.card.settings.get("missing")} | reading
    reading = {name: value for name, value in reading.items() if value is not None}

    def read(path: Path, columns: tuple[str, ...], unit: Any) -> Rows:
        return read_rows(
            str(path), model, pick(Columns, reading | {"unit": unit or (), "target": columns})
        )

    if out.suffix.lower() in WORKBOOKS | PARQUETS:
        raise InputError(f"the predictions are written as CSV, so {out.name} needs another name")
    samples: dict[str, Array] = {}
    if calibrate:
        both = model.inputs + model.outputs
        unit = unit or _usual_unit(
            model, partial(read, rows, model.inputs), partial(read, calibrate, both)
        )
        measured = read(calibrate, both, unit)
        groups = _groups(measured)
        samples = {key: measured.values[own] for key, (_, own) in groups.items() if key is not None}
        if not samples:
            raise InputError(
                f"{calibrate} has no row with all of {listed(model.inputs + model.outputs, 30)}"
            )
        for note in measured.notes:
            tell(note)
    table = read(rows, model.inputs, unit)
    for note in table.notes:
        tell(note)

    kinds = ("predicted", "low", "high") if model.genome.linear_contexts else ("predicted",)
    results = np.full((len(table.values), len(model.outputs), len(kinds)), np.nan, model.dtype)
    reports, unadapted = np.full((len(table.values), 2), None), []
    for key, (name, own) in _groups(table).items():
        controller, report = Controller(model, MAX_WINDOW), Adaptation(0.0, 0.0, 0, 0)
        if key in samples:
            x, y = np.split(samples[key], [len(model.inputs)], axis=1)
            report = controller.adapt(x, y, check_steps(steps))
            if report.reason or report.ignored:
                said = f"Ignored {counted(report.ignored, 'sample')}. " * bool(report.ignored)
                tell(f"{name or 'The unit'}: {said}{report.reason}".strip())
        elif calibrate:
            unadapted.append(name)
        x = table.values[own]
        ends = controller.interval(x, level) if len(kinds) > 1 else ()
        results[own] = np.stack([controller.predict(x), *ends], axis=2)
        reports[own] = (
            report.samples - report.ignored,
            report.health if report.samples else "uncalibrated",
        )
    if unadapted:
        tell(f"No samples, so unadapted: {counted(len(unadapted), 'unit')}, {listed(unadapted)}.")

    added = pd.DataFrame(results.reshape(len(results), len(kinds) * len(model.outputs)))
    added.columns = pd.Index([f"{name}_{kind}" for name in model.outputs for kind in kinds])
    if calibrate:
        added[["calibration_samples", "calibration_health"]] = reports
    write_atomically(out, _as_csv(table, added))


def _usual_unit(model: Model, *files: Callable[[Any], Rows]) -> Any:
    """The columns that named the model's units, if the files have them: units must not be mixed."""
    known, counts = model.card.settings.get("unit"), []
    for read in files if known else ():
        read(None)  # whose errors are not about that column
        with suppress(InputError):
            counts.append(len(read(known).names))
    if len(counts) == 1 and counts[0] > 1:
        raise InputError(
            f"one file has several units under {known!r}, and the other lacks that column; "
            "name a column that both have with --unit"
        )
    return known if len(counts) == len(files) else None


def _groups(table: Rows) -> dict[str | None, tuple[str, Array]]:
    """Each unit's name and complete rows, by its name as files may spell it."""
    rows = np.flatnonzero(table.complete)
    found: dict[str | None, tuple[str, Array]] = {}
    for _, own in pd.Series(rows).groupby(table.units[rows]):
        unit = int(table.units[own.iloc[0]])
        name = "" if unit == NO_UNIT else table.names[unit]
        found[None if unit == NO_UNIT else folded(name)] = name, own.to_numpy()
    return found


def _as_csv(table: Rows, added: pd.DataFrame) -> bytes:
    """Where the rows have a decimal comma, so do the predictions."""
    names, cells = table.sheet.header.names, table.sheet.cells.reset_index(drop=True)
    kept = [k for k, name in enumerate(names) if name not in added]  # those of an earlier run go
    frame = pd.concat(
        [
            pd.DataFrame(np.frompyfunc(_as_text, 1, 1)(cells[kept].to_numpy(object)), dtype=object),
            added,
        ],
        axis=1,
    )
    header = [_as_text(name) for name in (*(names[k] for k in kept), *added)]
    comma = table.sheet.notation.mark == ","
    text = frame.to_csv(
        header=header,
        index=False,
        sep=";" if comma else ",",
        decimal="," if comma else ".",
        lineterminator="\r\n",
    )
    return text.encode(errors="replace")


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell
