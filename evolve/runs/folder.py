"""A run's folder: one run at a time, and never over an earlier one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from evolve.errors import RunError
from evolve.files import make_folder
from evolve.runs import checkpoint
from evolve.runs.driver import Plan

MODEL, SUMMARY, HISTORY, REPORT = "model.onnx", "summary.json", "history.csv", "report.html"
SETTINGS, CHECKPOINTS = "settings.toml", "checkpoints"


def checkpoint_path(folder: Path, seed: int) -> Path:
    return folder / CHECKPOINTS / f"seed-{seed}.npz"


def check_free(folder: Path, resume: bool) -> None:
    """Refuse a folder whose results would be lost."""
    if folder.exists() and not folder.is_dir():
        raise RunError(f"{folder} is a file, not a folder")
    results = [name for name in (MODEL, SUMMARY, HISTORY, REPORT) if (folder / name).exists()]
    started = any((folder / CHECKPOINTS).glob("*.npz"))
    if not resume and (results or started):
        raise RunError(f"{folder} holds an earlier run; choose another folder, or use --resume")
    if not resume and (folder / SETTINGS).exists():
        raise RunError(
            f"{folder / SETTINGS} would be overwritten; choose another folder, or use --resume"
        )
    if results and not started:
        raise RunError(f"{folder} holds {results[0]} but no checkpoint to resume from")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold the folder against other runs. The lock dies with the process."""
    make_folder(folder)
    try:
        lock = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise RunError(f"another run is writing to {folder}") from None
    with lock:
        yield


def check_resumable(folder: Path, plans: Sequence[Plan]) -> None:
    """Refuse plans that differ from the checkpoints, or that would leave out some of their work."""
    planned = {plan.path: plan for plan in plans}
    for path in sorted((folder / CHECKPOINTS).glob("*.npz")):
        search = checkpoint.load(path, plans[0].identity)
        if path not in planned:
            raise RunError(f"cannot resume from {folder}: seeds would leave out seed {search.seed}")
        if search.generation > planned[path].budget.generations:
            raise RunError(
                f"cannot resume from {folder}: it is at generation {search.generation}, "
                "which is past the setting generations"
            )
    plans[0].open()  # a search that cannot start says so before anything is written
