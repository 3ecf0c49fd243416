"""Current control of gym-electric-motor's DC motors: quickstudy beside one tuned PI controller.

`python -m benchmarks.venvs motor`. Scores are mean returns of an unseen motor's first episode.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import gymnasium
import numpy as np
from gym_electric_motor.envs import ContCurrentControlDcPermanentlyExcitedMotorEnv
from gym_electric_motor.physical_systems import EulerSolver
from scipy.optimize import minimize

import evolve
from benchmarks.episodes import mean_and_error, play

ENV_ID, STEPS = "benchmarks.motor:DcMotor-v0", 100
TUNING = range(200)


class DcMotors(gymnasium.Env):
    """The package's `Cont-CC-PermExDc-v0`, with another motor and speed at each reset.

    Observed are the speed, the current and the current wanted after this step, as shares of their
    limits. The action is the duty cycle of a 60 V bridge, for 0.1 ms. The reference, the reward
    and the trip are the package's: a random walk, minus half the error, and an end with −10 once
    the current passes 210 A. Options go to the package: `constraints=()` removes the trip.
    """

    def __init__(self, **options: object) -> None:
        self.options = options
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draw = self.np_random.uniform
        inductance = np.exp(draw(np.log(40e-6), np.log(600e-6)))  # H
        lag = np.exp(draw(np.log(3e-3), np.log(20e-3)))  # s: 30 steps or more, so Euler will do
        motor = {"l_a": inductance, "r_a": inductance / lag, "psi_e": draw(0.08, 0.25)}
        parts = {
            "motor": {"motor_parameter": motor},
            "load": {"omega_fixed": draw(-150, 150)},  # rad/s
            "reference_generator": {"episode_lengths": STEPS + 1},  # draw no more than is used
            "ode_solver": EulerSolver(),
            "state_filter": ["omega", "i"],
            "visualization": (),
        }
        self._drive = ContCurrentControlDcPermanentlyExcitedMotorEnv(**parts | self.options)
        observation, info = self._drive.reset(seed=int(self.np_random.integers(2**63)))
        return np.concatenate(observation, dtype=np.float32), info

    def step(self, action):
        observation, reward, tripped, _, info = self._drive.step(np.asarray(action, float))
        observation = np.concatenate(observation, dtype=np.float32)
        return observation, float(reward), bool(tripped), False, info


class PI:
    """PI with a weighted set point, back-EMF feed-forward, and no integration into saturation."""

    def __init__(self, gains: np.ndarray) -> None:
        self.kp, self.ki, self.weight, self.emf = gains.tolist()

    def reset(self) -> None:
        self.integral = 0.0

    def predict(self, observation: np.ndarray) -> np.ndarray:
        speed, current, wanted = observation.tolist()
        duty = self.kp * (self.weight * wanted - current) + self.integral + self.emf * speed
        if abs(duty) < 1 or duty * (wanted - current) < 0:
            self.integral += self.ki * (wanted - current)
        return np.array([min(max(duty, -1.0), 1.0)])


def tuned_pi(env: gymnasium.Env) -> PI:
    start = np.array([2.0, 0.2, 1.0, 1.0])
    simplex = start * (1 + 0.4 * np.eye(5, 4))
    found = minimize(
        lambda gains: -play(env, PI(gains), TUNING).mean(),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-3},
    )
    return PI(found.x)


@click.command(help=__doc__)
@click.option("--model", type=click.Path(exists=True), help="Score this file, and train none.")
def main(model: str | None) -> None:
    env = gymnasium.make(ENV_ID)
    pi = tuned_pi(env)
    click.echo(f"PI gains: {pi.kp:.4g}, {pi.ki:.4g}, {pi.weight:.4g}, {pi.emf:.4g}\n")
    click.echo("| Controller | Mean return |\n|---|---|")
    click.echo(f"| Tuned PI | {mean_and_error(play(env, pi))} |")
    with TemporaryDirectory() as out:
        if model is None:
            evolve.run(f"gym:{ENV_ID}", out, progress=False)
        unit = evolve.Controller.load(model or Path(out, "model.onnx"))
        for name, adapt in {"`predict` alone": False, "adapting": True}.items():
            click.echo(f"| quickstudy, {name} | {mean_and_error(play(env, unit, adapt=adapt))} |")


if __name__ == "__main__":
    main()
else:  # ENV_ID imports this module by its name
    gymnasium.register("DcMotor-v0", DcMotors, max_episode_steps=STEPS)
