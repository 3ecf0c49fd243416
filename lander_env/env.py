"""The lander as a Gymnasium env."""

from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded
from numpy import asarray, empty

from lander_env import episode
from lander_env.display import METADATA, Display
from lander_env.episode import Floats, Plant, Snapshot, State
from lander_env.settings import Array, Settings


class LanderEnv(gymnasium.Env[Array, Array]):
    """Land a craft that falls straight down, on one throttled engine and a finite tank.

    `LunarLander-1D-v0` is this env with its defaults: the task of Schoenauer and Ronald (1994).
    `LunarLander-1D-Family-v0` sets gravity=(1.0, 3.7), engine_gain=(0.6, 1.6),
    altitude=(500, 1500) and fuel=None.

    ## Action
    One value in [−1, 1], mapped linearly to a thrust from 0 to `max_thrust`. Values outside are
    clipped, and NaN is a ValueError.

    ## Observation
    Altitude (m), velocity (m/s, up positive) and fuel. The plant is not observed. With
    `sensor_noise`, altitude and velocity each carry Gaussian noise of that standard deviation, so
    altitude can read below 0. The observation at touchdown is exact: altitude 0, and the velocity
    of contact. The space is wide enough for every reset option, so it is no guide to scale.

    ## Dynamics
    The craft starts at rest. A step lasts `dt` and burns thrust × dt of fuel, the last step too;
    thrust is cut to what the tank allows. The acceleration, engine_gain × thrust − gravity, is
    constant within a step and is integrated exactly, in float64. Contact is found inside a step,
    even one whose two ends are above ground. In steps that start at or after `fault_time`, the
    engine's gain is multiplied by `fault_gain`.

    ## Reward
    Let u = √(velocity² + 2 × gravity × altitude), the speed at which the craft would hit the
    ground with its engine off. From the true state, a step earns

        √u before − √u after − 2 × fuel burnt / tank, plus 10 for a touchdown under 1 m/s.

    So a descent returns √(free fall's speed) − √(touchdown speed) − 2 × the share of the tank used,
    plus the 10. Free fall earns 0 a step and hovering less. On one plant, every soft landing
    outranks every hard one; at equal fuel the slower wins, and at equal speed the cheaper.

    ## End of an episode
    It terminates on contact with the ground; with an empty tank the craft falls on. The registered
    envs truncate at 400 steps, longer than any flight on their own tanks and `dt`. With a smaller
    `dt`, raise `max_episode_steps` to match.

    ## Info
    At reset: the six settings of the plant as drawn (`fault_time` is inf without a fault), and
    `least_fuel`, that of the cheapest landing on a sound engine. At touchdown: `touchdown_speed`,
    `is_success` (under 1 m/s) and `fuel_used`. Other steps have none.

    ## Arguments
    These set the plant. Each is a number, or a (low, high) range drawn uniformly at reset. Each is
    also a key of `reset(options=...)`, where it holds for that episode only.

        gravity=1.5       m/s²; engine_gain × max_thrust must exceed it
        engine_gain=1.0   acceleration per unit of thrust
        altitude=1000     m, at the start
        fuel=100          the tank; None gives 1.25 × least_fuel
        fault_time=None   s; None for no fault
        fault_gain=1.0    the factor on the gain from then on

    These hold for the env's life: max_thrust=10, dt=0.5, sensor_noise=0, dtype=np.float32 (or
    np.float64, for both spaces) and render_mode=None ("rgb_array" or "human"). `dt` is also an
    attribute.
    """

    metadata = METADATA

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(**settings)
        self._constants, self._dtype = tuple(self._settings.constants), self._settings.dtype
        self._noise = self._settings.constants.sensor_noise
        self.render_mode = self._settings.render_mode
        self.observation_space, self.action_space = self._settings.spaces()
        self._display = Display(self.render_mode)
        self._plant: Floats = ()
        self._state: Floats = ()
        self._flying = False

    @property
    def dt(self) -> float:
        """The seconds that a step lasts."""
        return self._settings.constants.dt

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        low, span = self._settings.bounds(options)[0].tolist()
        super().reset(seed=seed)
        uniforms = self.np_random.random(len(low)).tolist()
        plant, least = episode.draw_plant(low, span, uniforms, self._settings.constants.max_thrust)
        self._plant, self._state = tuple(plant), episode.start(plant.altitude, plant.fuel)
        self._flying = True
        return self._observe(), dict(zip(episode.RESET_KEYS, (*plant, least), strict=True))

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self._flying:
            raise ResetNeeded("no descent is under way: call reset() before step()")
        try:
            throttle = float(asarray(action).item())
        except (TypeError, ValueError):
            raise ValueError(f"the action must be one number, not {action!r}") from None
        if throttle != throttle:
            raise ValueError("the action is NaN")

        self._state, reward, landed = episode.fly(
            self._plant, self._constants, self._state, throttle
        )
        if not landed:
            return self._observe(), reward, False, False, {}
        self._flying = False
        state = State(*self._state)
        outcome = episode.outcome(state.velocity, state.fuel, Plant(*self._plant).fuel)
        info = dict(zip(episode.OUTCOME_KEYS, outcome, strict=True))
        return self._observe(), reward, True, False, info

    def render(self) -> Any:
        """In "rgb_array" mode a picture of the true state; in "human" mode it goes to a window."""
        if not self._state:
            raise ResetNeeded("call reset() before render()")
        view = Snapshot(Plant(*self._plant), self._settings.constants, State(*self._state))
        frames = self._display.render([view], self.metadata["render_fps"])
        return frames[0] if frames else None

    def close(self) -> None:
        self._display.close()

    def _observe(self) -> Array:
        if self.render_mode == "human":
            self.render()
        altitude, velocity, fuel, _, _ = self._state
        if self._noise and self._flying:
            uniform = self.np_random.random
            altitude, velocity = episode.sense(
                altitude, velocity, self._noise, uniform(), uniform()
            )
        observation = empty(3, self._dtype)  # quicker than converting a tuple
        observation[0], observation[1], observation[2] = altitude, velocity, fuel
        return observation
