"""A whole run: settings, searches, and the files that it leaves."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evolve.errors import InputError, RunError, Stopped
from evolve.files import write_atomically
from evolve.kernels.jit import announce_compiling
from evolve.methods import method_class
from evolve.problems import DATA_FRAME, problem_class
from evolve.problems.base import Problem
from evolve.runs import folder
from evolve.runs.driver import Ending, Plan, drive
from evolve.runs.progress import Console
from evolve.runs.results import write_results
from evolve.runs.search import Budget
from evolve.runs.settings import MAY_CHANGE, Settings, as_toml, read_config
from evolve.runs.workers import open_workers

if TYPE_CHECKING:
    from pandas import DataFrame

LIBRARIES = (
    "quickstudy",
    "numpy",
    "numba",
    "llvmlite",
    "onnx",
    "onnxruntime",
    "gymnasium",
    "cmaes",
)


def run(
    problem: "str | os.PathLike[str] | DataFrame | None" = None,
    out: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Evolve a net for `problem`, write it into the folder `out`, and return its summary.

    `settings` override those in the TOML file `config`, which override those of a resumed run.
    """
    if out is None:
        raise InputError("out is missing: name a folder for the run")
    out, table = Path(out), None
    if isinstance(problem, str | os.PathLike):
        settings["problem"] = os.fspath(problem)
    elif problem is not None:
        if not hasattr(problem, "columns"):
            raise InputError(
                "the problem must be a name, a path or a pandas DataFrame, not a "
                f"{type(problem).__name__}; give your own family as 'package.module:Name'"
            )
        settings["problem"], table = DATA_FRAME, problem
    folder.check_free(out, resume)
    layers = [read_config(out / folder.SETTINGS) if resume and _recorded(out) else {}]
    layers += [read_config(Path(config)) if config else {}, settings]
    parsed = Settings.parse(_merge(*layers), resumed=bool(layers[0]))
    console = Console(progress)
    with announce_compiling(console.tell):
        return _run(parsed, _build(parsed, table), out, resume, console)


def _recorded(out: Path) -> bool:
    return (out / folder.SETTINGS).exists()


def _merge(recorded: dict[str, Any], *layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win. A resumed run does not assume the workers that it had before."""
    merged = {key: value for key, value in recorded.items() if key not in ("workers", "scheduler")}
    for layer in layers:
        given = {key: value for key, value in layer.items() if value is not None}
        for alternatives in ({"workers", "scheduler"}, {"generations", "seconds"}):
            if alternatives & given.keys():
                merged = {key: value for key, value in merged.items() if key not in alternatives}
        merged |= given
    return merged


def _build(settings: Settings, table: "DataFrame | None") -> Problem:
    name = settings.run.problem
    return problem_class(name)(name, settings.problem, *([] if table is None else [table]))


def _run(
    settings: Settings,
    problem: Problem,
    out: Path,
    resume: bool,
    console: Console,
) -> dict[str, Any]:
    own, flat, tell = settings.run, settings.flat(), console.tell
    method = method_class(own.method)(problem, settings.method)
    if method.generations and not (own.generations or own.seconds):
        flat["generations"] = method.generations
    budget = Budget(flat.get("generations", np.inf), own.seconds or np.inf)
    identity = {name: value for name, value in flat.items() if name not in MAY_CHANGE}
    identity |= {"problem": problem.kind, "data": problem.digest}
    seeds = range(own.seed, own.seed + own.seeds)
    plans = [Plan(method, s, budget, folder.checkpoint_path(out, s), identity) for s in seeds]
    versions = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    for note in problem.notes:
        tell(note)

    with open_workers(own.workers, own.scheduler) as workers, folder.claim(out):
        folder.check_free(out, resume)  # another run may have ended since the first look
        folder.check_resumable(out, plans)
        write_atomically(out / folder.SETTINGS, as_toml(flat, versions))
        ending = drive(plans, workers, console, f"{own.method} on {problem.kind}")
        summary = None
        if not (resume or any(plan.path.exists() for plan in plans)):
            (out / folder.SETTINGS).unlink()  # nothing was done, so the folder is still free
        if any(search.winner for search in ending.searches):
            tell("Testing the winner in ONNX Runtime, on members that the search never saw.")
            try:
                summary = write_results(out, problem, ending, flat, versions, tell)
            except RunError as error:
                ending.error = ending.error or error
    return _conclude(ending, summary, out, problem.notes)


def _conclude(
    ending: Ending, summary: dict[str, Any] | None, out: Path, notes: list[str]
) -> dict[str, Any]:
    kept = f"The best net so far is {out / folder.MODEL}. " if (out / folder.MODEL).exists() else ""
    kept += "Use --resume to go on." if _recorded(out) else ""
    if ending.signal:
        raise Stopped(ending.signal, kept)
    if ending.error:
        raise RunError(f"{ending.error}\n{kept}".strip()) from ending.error.__cause__
    if summary is None:
        raise RunError("\n".join(["no net had a finite score on the validation members", *notes]))
    return summary
