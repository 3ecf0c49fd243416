"""The units held in memory."""

from collections import OrderedDict
from dataclasses import dataclass
from threading import Lock
from typing import Any

from serve.store import Record


@dataclass(slots=True)
class Unit:
    """One state of a unit. A change makes a new one, so no prediction sees half of it."""

    record: Record
    bound: Any = None  # its weights as ONNX Runtime takes them, made on first use
    stream: object = None  # the one whose change this was, if any
    confirmed: int = 0  # how many of that stream's entries it holds


class Cache:
    """Forgets the least recently used."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._units: OrderedDict[tuple[str, str], Unit] = OrderedDict()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._units)

    def get(self, model: str, name: str) -> Unit | None:
        with self._lock:
            unit = self._units.get(key := (model, name))
            if unit is not None:
                self._units.move_to_end(key)
        return unit

    def replace(self, model: str, name: str, old: Unit, new: Unit) -> None:
        """Unless a change has taken the place of `old` meanwhile."""
        with self._lock:
            if self._units.get((model, name)) is old:
                self._units[model, name] = new

    def put(self, model: str, name: str, unit: Unit) -> None:
        with self._lock:
            self._units[model, name] = unit
            self._units.move_to_end((model, name))
            if len(self._units) > self._size:
                self._units.popitem(last=False)
