"""A search on disk: a NumPy archive of plain arrays with a JSON header, and no pickle."""

import io
import json
from array import array
from collections import Counter
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from evolve.errors import RunError
from evolve.files import make_folder, write_atomically
from evolve.methods.base import State
from evolve.net.genome import Dynamics, Genome
from evolve.options import ADDED
from evolve.problems.base import same_data
from evolve.runs.search import Search

FORMAT_VERSION = 2  # in version 1, a genome ends at `noise`, and a winner has no twins
NESTED = {"dynamics": Dynamics, "genome": Genome}  # the fields that are no arrays


def save(path: Path, search: Search, identity: dict[str, Any]) -> None:
    """`identity` is whatever must be unchanged for the search to go on: settings and data."""
    header = {
        "format_version": FORMAT_VERSION,
        "identity": identity,
        "seed": search.seed,
        "generation": search.generation,
        "evaluations": search.evaluations,
        "seconds": search.seconds,
        "columns": search.columns,
        "failures": search.failures,
        "genomes": len(search.state.genomes),
        "twins": len(search.twins),
        "arrays": list(search.state.arrays),
        "planned": search.state.planned,
        "notes": search.state.notes,
    }
    parts: dict[str, Any] = {"header": json.dumps(header).encode(), "log": search.log}
    parts |= {f"array/{name}": value for name, value in search.state.arrays.items()}
    genomes = {f"genome{index}": genome for index, genome in enumerate(search.state.genomes)}
    genomes |= {f"twin{index}": genome for index, genome in enumerate(search.twins)}
    if search.winner:
        genomes["winner"], parts["best"] = search.winner, search.best
    for key, genome in genomes.items():
        parts |= _parts(key, genome)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **parts)
    make_folder(path.parent)
    write_atomically(path, buffer.getvalue())


def _parts(key: str, whole: Any) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for field in fields(whole):
        name, value = f"{key}/{field.name}", getattr(whole, field.name)
        if value is not None:
            parts |= _parts(name, value) if field.name in NESTED else {name: value}
    return parts


def _whole(kind: type, key: str, parts: Any) -> Any:
    values = {}
    for field in fields(kind):
        name = f"{key}/{field.name}"
        if name in parts:
            values[field.name] = value if (value := parts[name]).ndim else value.item()
        elif field.name in NESTED and any(part.startswith(name) for part in parts):
            values[field.name] = _whole(NESTED[field.name], name, parts)
    return kind(**values)


def load(path: Path, identity: dict[str, Any]) -> Search:
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as parts:
            header = json.loads(parts["header"].item())
            _check(path, header, json.loads(json.dumps(identity)))
            return _search(header, parts)
    except RunError:
        raise
    except (OSError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
        raise RunError(f"the checkpoint {path} is corrupt: {error}") from None


def _check(path: Path, header: dict[str, Any], identity: dict[str, Any]) -> None:
    if header["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise RunError(
            f"the checkpoint {path} has format version {header['format_version']}, and this "
            f"quickstudy reads up to version {FORMAT_VERSION}: upgrade quickstudy"
        )
    saved = {k: v for k, v in ADDED.items() if k in identity} | header["identity"]
    for name in identity | saved:
        then, now = saved.get(name), identity.get(name)
        if not (same_data(then or "", now or "") if name == "data" else then == now):
            change = "the data have changed" if name == "data" else f"{name} was {then}, not {now}"
            raise RunError(f"cannot resume from {path}: {change}")


def _search(header: dict[str, Any], parts: Any) -> Search:
    genome = partial(_whole, Genome, parts=parts)
    state = State(
        [genome(f"genome{index}") for index in range(header["genomes"])],
        {name: parts[f"array/{name}"] for name in header["arrays"]},
        header.get("planned", 0),
        header.get("notes", ()),
    )
    won = "best" in parts
    return Search(
        seed=header["seed"],
        state=state,
        generation=header["generation"],
        evaluations=header["evaluations"],
        seconds=header["seconds"],
        winner=genome("winner") if won else None,
        twins=[genome(f"twin{index}") for index in range(header.get("twins", 0))],
        best=float(parts["best"]) if won else np.inf,
        columns=tuple(header["columns"]),
        log=array("d", parts["log"].tobytes()),
        failures=Counter(header["failures"]),
    )
