"""Whether a new version of a model can take over the clients and the stored units of the old."""

from collections.abc import Iterable

import numpy as np

from evolve import WINDOW, Model, ModelError
from serve.wire import DEFAULT_STEPS, Array

RESCALED = 1.5  # a change in a column's spread that other units of one family do not bring
WORSE = 4.0  # times the old model's squared error
# Of the old targets' variance: errors under these, before and after adapting, are no nonsense.
TOLERABLE = np.array([[1.0], [0.25]])


def interface(model: Model) -> dict[str, object]:
    """What clients and stored windows rely on. A new version of a model must keep it."""
    return {
        "inputs": model.inputs,
        "outputs": model.outputs,
        "data type": model.dtype.name,
        "kind of data": model.learns_from,
    }


def check_compatible(old: Model, new: Model, windows: Iterable[Array]) -> None:
    """`windows` are those of some stored units. A family may well grow wider or narrower, so
    other scales alone prove nothing: the stored samples must also stop making sense."""
    had = interface(old)
    for what, value in interface(new).items():
        if value != had[what]:
            raise _incompatible(f"{what}: {value}, not {had[what]}")
    if change := _most_rescaled(old, new):
        errors = np.array([[_errors(m, rows[-WINDOW:]) for m in (old, new)] for rows in windows])
        if len(errors):
            floor = TOLERABLE * np.square(old.genome.output_scales, dtype=float)
            garbled = ~(errors[:, 1] <= np.maximum(WORSE * errors[:, 0], floor))
            if garbled.any(axis=(1, 2)).mean() >= 0.5:
                raise _incompatible(f"the stored samples are on another scale: {change}")


def _incompatible(why: str) -> ModelError:
    return ModelError(
        f"it is incompatible with the model that it replaces ({why}); serve it under another name"
    )


def _most_rescaled(old: Model, new: Model) -> str:
    changes, then = [(1.0, "")], old.scales
    for name, (centre, spread) in new.scales.items():
        old_centre, old_spread = then.get(name, (centre, spread))
        if spread and old_spread:
            ratio = max(spread / old_spread, old_spread / spread) / RESCALED
            shift = abs(centre - old_centre) / max(spread, old_spread)
            text = (
                f"{name!r} is {centre:.4g} ± {spread:.2g}, not {old_centre:.4g} ± {old_spread:.2g}"
            )
            changes += [(size, text) for size in (ratio, shift) if size > 1]
    return max(changes)[1]


def _errors(model: Model, rows: Array) -> Array:
    """Each target's mean squared error on a window, before and after adapting to it."""
    x, y = np.split(rows, [len(model.inputs)], axis=1)
    units = model.plastic, model.learn(rows, DEFAULT_STEPS)[0]
    try:
        return np.array([np.mean((model.predict(x, model.genes(u)) - y) ** 2, 0) for u in units])
    except ValueError:  # the predictions overflow
        return np.full((2, y.shape[1]), np.inf)
