"""What a run says on standard error. Nobody need be listening: a closed pipe stops no run."""

import sys
import time
from contextlib import suppress
from typing import Self

from tqdm import tqdm

BAR = "{l_bar}{bar}| [{elapsed}<{remaining}{postfix}]"
LINE_SECONDS = 30  # between the lines of a log


class Console:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled and sys.stderr is not None

    def tell(self, text: str) -> None:
        if self.enabled:
            with suppress(OSError):
                tqdm.write(text, file=sys.stderr)


class Progress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self, console: Console, label: str, total: int, done: float) -> None:
        self._console, self._label, self._total = console, label, total
        self._animated, self._told = console.enabled and sys.stderr.isatty(), time.monotonic()
        self._bar = tqdm(
            desc=label, total=total, initial=done, disable=not self._animated, bar_format=BAR
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._bar.close()

    def show(self, done: float, detail: str = "") -> None:
        if self._animated:
            with suppress(OSError):
                self._bar.set_postfix_str(detail, refresh=False)
                self._bar.update(min(done, self._total) - self._bar.n)
        elif done >= self._total or time.monotonic() > self._told + LINE_SECONDS:
            self._told = time.monotonic()
            self._console.tell(f"{self._label}: {done / self._total:.0%} {detail}".strip())
