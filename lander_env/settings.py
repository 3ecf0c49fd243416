"""The keyword arguments and reset options of both envs, checked once."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import DTypeLike, NDArray

from lander_env import physics
from lander_env.episode import SIZED_TO_PLANT, Constants, Plant

Array = NDArray[Any]

RENDER_MODES = ["rgb_array", "human"]
PLANT_DEFAULTS = {
    "gravity": 1.5,
    "engine_gain": 1.0,
    "altitude": 1000.0,
    "fuel": 100.0,
    "fault_time": None,
    "fault_gain": 1.0,
}
MEANING_OF_NONE = {"fuel": SIZED_TO_PLANT, "fault_time": inf}
LIMITS = {
    "gravity": (1e-3, 1e3),
    "engine_gain": (1e-3, 1e3),
    "altitude": (1e-6, 1e9),
    "fuel": (0.0, 1e9),
    "fault_time": (0.0, inf),
    "fault_gain": (0.0, 10.0),
    "max_thrust": (1e-3, 1e6),
    "dt": (1e-6, 1e3),
    "sensor_noise": (0.0, 1e6),
    "touchdown_speed": (1e-6, 1e3),
    "reserve": (0.0, 0.99),
    "creep": (0.0, 1e9),
}
# No flight within LIMITS gets this far. Tighter bounds would not hold for every reset option.
REACH = 1e30


class Settings:
    """An env's keyword arguments. With `num_envs`, an array gives each sub-env its own value."""

    def __init__(
        self,
        num_envs: int | None = None,
        /,
        *,
        max_thrust: float = physics.MAX_THRUST,
        dt: float = physics.DT,
        sensor_noise: float = 0.0,
        dtype: DTypeLike = np.float32,
        render_mode: str | None = None,
        **plant: Any,
    ) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise ValueError(f"render_mode must be one of {RENDER_MODES}, not {render_mode!r}")
        self.render_mode = render_mode
        self.constants = Constants(
            number("max_thrust", max_thrust), number("dt", dt), number("sensor_noise", sensor_noise)
        )
        self.dtype = _float_type(dtype)
        self._num_envs = num_envs
        self._ranges = self._parse(PLANT_DEFAULTS | plant, "keyword argument")
        self._bounds = self._combine(self._ranges)

    def spaces(self) -> tuple[Box, Box]:
        """The observation space and the action space of one lander."""
        noisy = self.constants.sensor_noise > 0.0
        low = np.array([-REACH if noisy else 0.0, -REACH, 0.0], self.dtype)
        high = np.full(3, REACH, self.dtype)
        return Box(low, high, dtype=self.dtype), Box(-1.0, 1.0, (1,), self.dtype)

    def bounds(self, options: Mapping[str, Any] | None = None) -> Array:
        """The low ends and the spans of the draws, as [one or each sub-env, 2, fields of Plant]."""
        if not options:
            return self._bounds
        return self._combine(self._ranges | self._parse(options, "reset option"))

    def _parse(self, given: Mapping[str, Any], kind: str) -> dict[str, Array]:
        for name in given:
            if name not in Plant._fields:
                raise ValueError(
                    f"unknown {kind} {name!r}; a plant is set by {', '.join(Plant._fields)}"
                )
        return {name: self._range(name, value) for name, value in given.items()}

    def _range(self, name: str, value: Any) -> Array:
        """A setting as rows of (low, span)."""
        if value is None and name in MEANING_OF_NONE:
            return np.array([[MEANING_OF_NONE[name], 0.0]])
        values = numbers(name, value)
        is_pair = values.shape == (2,)
        is_each = values.shape == (self._num_envs,) and not isinstance(value, tuple)
        if is_pair and is_each and isinstance(value, list):
            raise ValueError(
                f"{name}={value} is ambiguous with two sub-envs: "
                "give a tuple for a range, or a NumPy array for one value each"
            )
        if is_each or values.ndim == 0:
            return np.column_stack([values, np.zeros_like(values)])
        if not is_pair:
            each = f", or an array of {self._num_envs} values" if self._num_envs else ""
            raise ValueError(f"{name} must be a number or a (low, high) range{each}, not {value!r}")
        low, high = values
        if not low <= high < inf:
            raise ValueError(f"{name}'s range ({low:g}, {high:g}) must be finite, low to high")
        return np.array([[low, high - low]])

    def _combine(self, ranges: Mapping[str, Array]) -> Array:
        weakest, heaviest = ranges["engine_gain"][:, 0], ranges["gravity"].sum(axis=1)
        require_lift(heaviest, weakest, self.constants.max_thrust)
        never = np.isinf(ranges["fault_time"][:, 0]).all()
        if never and (ranges["fault_gain"] != (1.0, 0.0)).any():
            raise ValueError("fault_gain needs a fault_time: the second at which the gain changes")
        return np.stack(np.broadcast_arrays(*(ranges[name] for name in Plant._fields)), axis=-1)


def numbers(name: str, value: Any) -> Array:
    """A float64 copy of a setting's values, if all are within its limits."""
    try:
        values = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numeric, not {value!r}") from None
    low, high = LIMITS[name]
    outside = values[~((values >= low) & (values <= high))]
    if outside.size:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {outside[0]:g}")
    return values


def number(name: str, value: Any) -> float:
    """A setting that takes no range."""
    values = numbers(name, value)
    if values.ndim:
        raise ValueError(f"{name} must be one number, not {value!r}")
    return float(values)


def require_lift(gravity: Array, engine_gain: Array, max_thrust: float) -> None:
    """Refuse a plant whose engine cannot brake."""
    gravity, lift = np.broadcast_arrays(gravity, engine_gain * max_thrust)
    weak = lift <= gravity
    if weak.any():
        raise ValueError(
            f"engine_gain × max_thrust ({lift[weak][0]:g}) must exceed "
            f"gravity ({gravity[weak][0]:g}), or the engine cannot brake"
        )


def _float_type(dtype: DTypeLike) -> "np.dtype[Any]":
    with suppress(TypeError):
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    raise ValueError(f"dtype must be float32 or float64, not {dtype!r}")
