"""The control loop, on the DC motors of the examples."""

from typing import NamedTuple

import numpy as np

from examples.dc_motor import DcMotor


class Log(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    following: np.ndarray
    rewards: np.ndarray
    reports: np.ndarray

    def transitions(self, rows=slice(None)):
        return tuple(part[rows] for part in self[:3])


def driven(unit, seed, steps=60, adapts=True, meddle=lambda step, motor: None):
    """`meddle` gets the motor before each step."""
    motor, rows = DcMotor(), []
    observation, _ = motor.reset(seed=seed)
    for step in range(steps):
        meddle(step, motor)
        action = unit.predict(observation)
        following, reward, *_ = motor.step(action)
        report = unit.adapt_to_transitions(observation, action, following) if adapts else None
        rows.append((observation, action, following, reward, report))
        observation = following
    return Log(*map(np.array, zip(*rows, strict=True)))
