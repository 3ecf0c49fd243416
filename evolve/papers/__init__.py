"""The experiments of the two papers."""

import os
import tomllib
from pathlib import Path

import tomli_w

from evolve.errors import InputError, RunError
from evolve.files import write_atomically
from evolve.kernels.jit import announce_compiling
from evolve.papers import genetic_lander, problem_classes
from evolve.papers.study import Study
from evolve.runs import folder
from evolve.runs.progress import Console
from evolve.runs.workers import open_workers

PAPERS = {"genetic-lander": genetic_lander, "problem-classes": problem_classes}
RECORD = "study.toml"


def reproduce(
    paper: str,
    out: str | os.PathLike[str],
    runs: int | None = None,
    generations: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Path:
    """Repeat a paper's experiments, write a report and CSV files into `out`, and return the report.

    `resume` goes on with an interrupted study, or adds runs or generations to a finished one.
    """
    if paper not in PAPERS:
        raise InputError(f"unknown paper {paper!r}; expected {' or '.join(PAPERS)}")
    if workers is not None and scheduler:
        raise InputError("workers and scheduler contradict each other: a cluster has its own")
    for name, value in {"runs": runs, "generations": generations, "workers": workers}.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")

    out, module, console = Path(out), PAPERS[paper], Console(progress)
    folder.check_free(out, resume)
    with (
        open_workers(workers, scheduler) as pool,
        folder.claim(out),
        announce_compiling(console.tell),
    ):
        folder.check_free(out, resume)  # another study may have ended since the first look
        earlier = _earlier(out, paper)
        size = {
            "runs": runs or earlier.get("runs", module.RUNS),
            "generations": generations or earlier.get("generations", module.GENERATIONS),
        }
        for name, value in earlier.items():
            if size[name] < value:
                raise RunError(f"cannot resume from {out}: {name} was {value}, and cannot fall")
        write_atomically(out / RECORD, tomli_w.dumps({"paper": paper, **size}).encode())
        study = Study(paper, out, size["runs"], size["generations"], pool, console)
        module.reproduce(study).write(out / folder.REPORT)
    return out / folder.REPORT


def _earlier(out: Path, paper: str) -> dict[str, int]:
    """The size of the study whose checkpoints are in `out`, if there are any."""
    if not any((out / folder.CHECKPOINTS).glob("*.npz")):
        return {}
    try:
        record = tomllib.loads((out / RECORD).read_text("utf-8"))
        size = {name: int(record[name]) for name in ("runs", "generations")}
    except (OSError, ValueError, TypeError, KeyError):
        raise RunError(f"cannot resume from {out}: it has no readable {RECORD}") from None
    if record.get("paper") != paper:
        raise RunError(f"cannot resume from {out}: it holds {record.get('paper')}, not {paper}")
    return size
