"""What the reproductions share: arms of many runs on the one loop, and their numbers as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from evolve.errors import RunError, Stopped
from evolve.files import write_atomically
from evolve.methods.base import Method
from evolve.runs import folder
from evolve.runs.driver import Plan, drive
from evolve.runs.progress import Console
from evolve.runs.search import Budget, Search
from evolve.runs.workers import Workers

Arms = dict[str, list[Search]]
ADVICE = "The runs so far are kept. Use --resume to go on."


@dataclass(frozen=True, eq=False)
class Study:
    paper: str
    out: Path
    runs: int
    generations: int
    workers: Workers
    console: Console

    def search(self, label: str, arms: Mapping[str, Sequence[Method]], generations: int) -> Arms:
        """Run each arm's methods, with seeds from 0 on. Finished runs are read back."""
        plans = [
            Plan(
                method,
                seed,
                Budget(generations),
                self.out
                / folder.CHECKPOINTS
                / f"{'-'.join(re.findall('[^ (),=]+', arm))}-{seed}.npz",
                {"paper": self.paper, **method.settings.model_dump(mode="json")},
            )
            for arm, methods in arms.items()
            for seed, method in enumerate(methods)
        ]
        ending = drive(plans, self.workers, self.console, label)
        if ending.signal:
            raise Stopped(ending.signal, ADVICE)
        if ending.error:
            raise RunError(f"{ending.error}\n{ADVICE}") from ending.error.__cause__
        searches = iter(ending.searches)
        return {arm: list(islice(searches, len(methods))) for arm, methods in arms.items()}

    def save(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        text = io.StringIO()
        cells = ([f"{v:.6g}" if isinstance(v, float) else v for v in row] for row in rows)
        csv.writer(text, lineterminator="\n").writerows([header, *cells])
        write_atomically(self.out / f"{name}.csv", text.getvalue().encode())
