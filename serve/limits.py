"""The service's limits. docs/operations.md lists them for operators."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition

from grpc import StatusCode

from evolve import InputError
from serve.errors import ServiceError

MESSAGE_BYTES = 64 * 2**20
ROWS = 1_000_000  # in one tensor
NAME_LENGTH = 256
FLEET_UNITS = 10_000  # in one call
FLEET_STEPS = 1_000_000  # units × steps in one call
PAGE_SIZE = 1_000
CHANGES = 256  # adaptations, resets and deletions under way
OTHER_CALLS = 512  # room that streams and changes always leave for predictions and health checks
SLOW_CALLS, SLOW_SECONDS = 128, 2.0  # so many calls may take longer than this to send their request
REMEMBERED_CHANGES = 1_000_000  # how far back a request id is recognised

# Defaults of the limits that an operator can set.
STREAMS = 1_000
UNITS = 10_000_000
CACHED_UNITS = 20_000


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        message = f"{count:,} {what} exceed the limit of {limit:,}"
        raise ServiceError(message, StatusCode.RESOURCE_EXHAUSTED)


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise InputError(f"a unit's name must be a string, not {name!r}")
    if not (0 < len(name) <= NAME_LENGTH and name.isprintable()):
        raise InputError(
            f"a unit's name must be 1 to {NAME_LENGTH} printable characters, not {name[:40]!r} "
            f"({len(name)} characters)"
        )


class Quota:
    """A count of things under way that refuses one too many, rather than queue it."""

    def __init__(self, limit: int, what: str) -> None:
        self.limit, self.used, self._what = limit, 0, what
        self._changed = Condition()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._changed:
            at_most(self.limit, self.used + 1, self._what)
            self.used += 1
        try:
            yield
        finally:
            with self._changed:
                self.used -= 1
                self._changed.notify_all()

    def wait_until_unused(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.used == 0, timeout)
