"""Many landers in one compiled loop, behind Gymnasium's vector interface."""

from collections.abc import Iterable, Sequence
from math import inf
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lander_env import kernels
from lander_env.display import METADATA, Display
from lander_env.episode import OUTCOME_KEYS, RESET_KEYS, Plant, Snapshot, State
from lander_env.settings import Array, Settings

Info = dict[str, Any]
FINAL_KEYS = ("final_obs", "final_info")
MASK_KEYS = {key: f"_{key}" for key in (*RESET_KEYS, *OUTCOME_KEYS, *FINAL_KEYS)}


class LanderVectorEnv(VectorEnv[Array, Array, Array]):
    """`num_envs` landers, each with its own plant, as `LanderEnv` specifies them.

    It returns what `SyncVectorEnv` would over scalar envs: after `reset(seed=s)`, sub-env i flies
    the episodes of a scalar env seeded with s + i. Beyond that, a plant's setting may be a NumPy
    array with one value per sub-env, both as a keyword argument and as a reset option.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        self.num_envs = _count("num_envs", num_envs)
        unlimited = max_episode_steps in (None, -1)  # `gymnasium.make` spells it −1
        self._max_steps = (
            inf if unlimited else float(_count("max_episode_steps", max_episode_steps))
        )
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = [mode.value for mode in AutoresetMode]
            raise ValueError(f"autoreset_mode must be in {modes}, not {autoreset_mode!r}") from None
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self._settings = Settings(self.num_envs, **settings)
        self._constants = tuple(self._settings.constants)  # Numba unpacks a plain tuple faster
        self.render_mode = self._settings.render_mode
        self.single_observation_space, self.single_action_space = self._settings.spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self._state = np.zeros((kernels.STATE_ROWS, self.num_envs))
        self._streams = kernels.unseeded_streams(self.num_envs)
        self._ended = np.ones(self.num_envs, bool)
        self._any_ended = True
        self._started = False
        self._observations = np.zeros((self.num_envs, 3), self._settings.dtype)
        self._display = Display(self.render_mode)

    @property
    def dt(self) -> float:
        """The seconds that a step lasts."""
        return self._settings.constants.dt

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Info]:
        """Start every sub-env, or those that the boolean array `options["reset_mask"]` picks."""
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None))
        bounds = self._settings.bounds(options)
        if seed is not None:
            self._seed(seed, chosen)
        info = self._restart(chosen, bounds)
        self._ended = self._ended & ~chosen
        self._any_ended, self._started = bool(self._ended.any()), True
        if self.render_mode == "human":
            self.render()
        return self._observations.copy(), info

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        """Take one action per sub-env, as an array of shape (num_envs, 1) or (num_envs,)."""
        self._require_start()
        if self._any_ended and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(
                f"sub-env {self._ended.argmax()} has ended and autoreset is disabled: "
                "call reset(options={'reset_mask': terminated | truncated})"
            )
        n, actions = self.num_envs, self._flat(actions)
        rewards, landed, truncated = np.empty(n), np.empty(n, bool), np.empty(n, bool)
        endings = kernels.step(
            self._state,
            self._streams,
            self._constants,
            self._max_steps,
            self._ended,
            actions,
            self._observations,
            rewards,
            landed,
            truncated,
        )
        if endings < 0:
            raise ValueError(f"the action of sub-env {np.isnan(actions).argmax()} is NaN")

        info: Info = {}
        if endings and np.count_nonzero(landed):
            info = _masked(OUTCOME_KEYS, kernels.touchdowns(self._state, landed), landed)
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            if self._any_ended:
                info |= self._restart(self._ended, self._settings.bounds())
            if endings or self._any_ended:
                self._ended, self._any_ended = landed | truncated, endings > 0
        elif endings:
            ended = landed | truncated
            final = np.empty(n, object)
            final[ended] = np.fromiter(self._observations[ended], object, endings)
            info = _masked(FINAL_KEYS, (final, info), ended)
            info |= self._restart(ended, self._settings.bounds())
        if self.render_mode == "human":
            self.render()
        return self._observations.copy(), rewards, landed, truncated, info

    def render(self) -> Any:
        """In "rgb_array" mode a frame per sub-env; in "human" mode the first 16 share a window."""
        self._require_start()
        plant, constants = kernels.ALTITUDE, self._settings.constants
        columns = (column.tolist() for column in self._state.T)
        views = (Snapshot(Plant(*c[:plant]), constants, State(*c[plant:])) for c in columns)
        return self._display.render(views, self.metadata["render_fps"])

    def close_extras(self, **kwargs: Any) -> None:
        self._display.close()

    def _require_start(self) -> None:
        if not self._started:
            raise ResetNeeded("call reset() on all the sub-envs first")

    def _chosen(self, mask: Array | None) -> Array:
        if mask is None:
            return np.ones(self.num_envs, bool)
        mask = np.array(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, "
                f"not {mask.dtype} of shape {mask.shape}"
            )
        if not mask.all():
            self._require_start()
        return mask

    def _seed(self, seed: Any, chosen: Array) -> None:
        single = isinstance(seed, Integral)
        seeds = range(seed, seed + self.num_envs) if single else seed
        if np.shape(seeds) != (self.num_envs,) or not all(
            s is None or (isinstance(s, Integral) and int(s) >= 0) for s in seeds
        ):
            raise ValueError(
                f"seed must be an integer from 0, or a list of {self.num_envs}, not {seed!r}"
            )
        if single:
            super().reset(seed=int(seed))
        for i in np.flatnonzero(chosen):
            if seeds[i] is not None:
                self._streams[i] = kernels.stream(seeds[i])

    def _flat(self, actions: Array) -> Array:
        actions, n = np.asarray(actions), self.num_envs
        if actions.shape not in ((n, 1), (n,)) or actions.dtype.kind not in "fiub":
            raise ValueError(
                f"expected numeric actions of shape ({n}, 1), "
                f"got {actions.dtype} of shape {actions.shape}"
            )
        return actions.astype(np.float64).ravel()  # one type, so one compilation

    def _restart(self, chosen: Array, bounds: Array) -> Info:
        plants = np.zeros((len(RESET_KEYS), self.num_envs))
        kernels.restart(
            self._state, self._streams, self._constants, bounds, chosen, self._observations, plants
        )
        return _masked(RESET_KEYS, plants, chosen)


def _masked(keys: Sequence[str], values: Iterable[Any], mask: Array) -> Info:
    """Gymnasium's layout of a vector info: beside each key, "_key" says which sub-envs have it."""
    info = dict(zip(keys, values, strict=False))
    for key in keys:
        info[MASK_KEYS[key]] = mask.copy()
    return info


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)
