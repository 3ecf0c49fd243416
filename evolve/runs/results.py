"""What a run leaves behind: the tested winner, its summary, the history and the report."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from evolve.analysis import waiting
from evolve.errors import RunError, describe
from evolve.export.onnx_file import Card
from evolve.files import write_atomically
from evolve.model import Model
from evolve.problems.base import Problem
from evolve.runs import folder
from evolve.runs.driver import Ending
from evolve.runs.search import Search


def write_results(
    out: Path,
    problem: Problem,
    ending: Ending,
    settings: dict[str, Any],
    versions: dict[str, str],
    tell: Callable[[str], None],
) -> dict[str, Any]:
    """Export the search that validated best. If testing it fails, it is kept without scores."""
    searches = ending.searches
    best = min(searches, key=lambda search: search.best)
    assert best.winner is not None
    # The file records how far the search came, and not where or for how long it ran.
    recorded = {k: v for k, v in settings.items() if k not in ("workers", "scheduler", "seconds")}
    winner = problem.finished(best.winner, best.twins)
    card = Card(
        problem=problem.kind,
        inputs=problem.inputs,
        outputs=problem.outputs,
        learns_from=problem.learns_from,
        data_digest=problem.digest,
        **problem.card_fields(winner),
        settings=dict(sorted((recorded | {"generations": best.generation}).items())),
    )
    write_atomically(out / folder.HISTORY, _history(searches))
    model, told = Model.from_genome(winner, card), len(problem.notes)
    try:
        scores = _plain(problem.test(model))
    except BaseException as error:
        write_atomically(out / folder.MODEL, model.to_bytes())
        for stale in (folder.SUMMARY, folder.REPORT):
            (out / stale).unlink(missing_ok=True)
        if not isinstance(error, Exception):  # Ctrl-C
            raise
        raise RunError(f"testing the winner failed: {describe(error)}") from error
    model = Model.from_genome(winner, card.model_copy(update={"scores": scores}))
    write_atomically(out / folder.MODEL, model.to_bytes())

    failures = sum((search.failures for search in searches), Counter[str]())
    notes = [*problem.notes, *best.state.notes]
    notes += [f"{count} nets failed: {cause}" for cause, count in failures.items()]
    for note in notes[told:]:
        tell(note)
    summary = {
        "problem": problem.kind,
        "method": settings["method"],
        **scores,
        "validation": best.best,
        "winning_seed": best.seed,
        "generations": best.generation,
        "evaluations": sum(search.evaluations for search in searches),
        "seconds": sum(search.seconds for search in searches),
        "finished": not ending.stopped,
        "net": model.size,
        "notes": notes,
        "settings": settings,
        "versions": versions,
    }
    histories = {search.seed: search.history for search in searches if search.generation}
    if len(histories) > 1:
        summary["waiting_time"] = waiting.summary(list(histories.values()))
    summary = _plain(summary)
    write_atomically(out / folder.SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")
    from evolve.analysis.report import write_report  # matplotlib is slow to import

    write_report(out / folder.REPORT, problem, model, histories, summary)
    return summary


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As strict JSON has it: null in place of inf."""
    return dict(json.loads(to_json(values, inf_nan_mode="null")))


def _history(searches: list[Search]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["seed", *max((search.columns for search in searches), key=len)])
    for search in searches:
        for row in zip(*search.history.values(), strict=True):
            writer.writerow([search.seed, *(f"{value:.10g}" for value in row)])
    return text.getvalue().encode()
