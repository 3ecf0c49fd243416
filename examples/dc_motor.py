"""A family of plants as a Gymnasium env: DC motors that must hold a speed against unknown loads.

python -m evolve run gym:examples.dc_motor:DcMotor-v0 --out runs/motor
"""

import gymnasium
import numpy as np

INDUCTANCE = 0.02  # H
MOTOR_CONSTANT = 0.1  # N·m/A, and V·s/rad
TACHO_NOISE = 0.05  # rad/s
SUBSTEPS = 5


class DcMotor(gymnasium.Env):
    """Observes the speed and its set point in rad/s, and takes volts. The current is hidden.

    Each reset draws a motor from the ranges: inertia in kg·m², resistance in Ω and load in N·m.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-24.0, 24.0, (1,))

    def __init__(self, dt=0.01, inertia=(1e-4, 1e-3), resistance=(1.0, 3.0), load=(-0.3, 0.3)):
        self.dt, self._ranges = dt, np.array([np.log(inertia), resistance, load]).T

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draw_motor()
        self.speed, self.current, self.wanted = 0.0, 0.0, self.np_random.uniform(-60, 60)
        return self._observe(), {}

    def draw_motor(self):
        log_inertia, self.resistance, self.load = self.np_random.uniform(*self._ranges).tolist()
        self.inertia = float(np.exp(log_inertia))

    def step(self, action):
        volts, dt = min(max(float(action[0]), -24.0), 24.0), self.dt / SUBSTEPS
        for _ in range(SUBSTEPS):
            drop = self.resistance * self.current + MOTOR_CONSTANT * self.speed
            self.current += dt * (volts - drop) / INDUCTANCE
            self.speed += dt * (MOTOR_CONSTANT * self.current - self.load) / self.inertia
        return self._observe(), -abs(self.speed - self.wanted) / 60, False, False, {}

    def _observe(self):
        return np.float32([self.speed + TACHO_NOISE * self.np_random.normal(), self.wanted])


gymnasium.register("DcMotor-v0", DcMotor, max_episode_steps=60)
