"""A unit's state as the store keeps it, and back."""

import numpy as np

from evolve import Model, UnitState
from serve.database import damaged
from serve.store import Outcome, Record


def inherited(model: Model, revision: int = 0, updated: float = 0.0) -> Record:
    """Of a unit with an empty window. With `updated` 0, it is not stored."""
    return to_record(model, UnitState.inherited(model.adapter), revision, updated)


def revision_under(model: Model, record: Record | None) -> int:
    """Another version of the model counts as one change, whether or not that is stored yet."""
    return record.outcome.revision + (record.digest != model.digest) if record else 0


def to_record(model: Model, state: UnitState, revision: int, updated: float) -> Record:
    outcome = Outcome(**vars(state.adaptation), revision=revision)
    return Record(outcome, updated, model.digest, model.pack(state.genes), state.capacity)


def to_state(model: Model, name: str, record: Record | None, window: bytes | None) -> UnitState:
    """All that `advance` reads."""
    state = UnitState.inherited(model.adapter)
    if window is None or len(window) % (8 * state.rows.shape[1]):
        raise damaged(f"the window of unit {name!r} is not as it was written")
    rows = np.frombuffer(window, "<f8").reshape(-1, state.rows.shape[1])
    state = state._replace(
        rows=rows.copy(), capacity=max(len(rows), record.capacity if record else 0)
    )
    if record and record.digest == model.digest:
        return state._replace(genes=model.unpack(record.plastic))
    return state._replace(stale=True)


def window_of(state: UnitState) -> bytes:
    return state.rows.astype("<f8", copy=False).tobytes()
