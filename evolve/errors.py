"""The errors that users can cause. Each message names the cause and is fit to show as it is."""

import traceback
from pathlib import Path
from signal import Signals


class QuickstudyError(ValueError):
    """The base of them all."""


class InputError(QuickstudyError):
    """Data or an argument that cannot be used."""


class ModelError(QuickstudyError):
    """A file that is not a usable model."""


class RunError(QuickstudyError):
    """A run that cannot start or go on."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run, after its work so far was written."""

    def __init__(self, signal: int, advice: str) -> None:
        super().__init__(f"Stopped by {Signals(signal).name}. {advice}")
        self.signal, self._advice = signal, advice

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.signal, self._advice)


def describe(error: BaseException) -> str:
    """An error from a user's code, and the line that raised it."""
    if isinstance(error, QuickstudyError) or not error.__traceback__:
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
