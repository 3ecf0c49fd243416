"""Least squares on a lander's Δv/dt = gain · thrust − gravity, as a Gaussian belief."""

from typing import NamedTuple

import numpy as np

from evolve.shapes import Array
from lander_env.physics import DT, FAMILY_ENGINE_GAIN, FAMILY_GRAVITY

CENTRE = np.mean([FAMILY_GRAVITY, FAMILY_ENGINE_GAIN], axis=1)
VARIANCE = np.ptp([FAMILY_GRAVITY, FAMILY_ENGINE_GAIN], axis=1) ** 2 / 12
NEAR = 3.0  # σ of the family: its edges are at 1.7, and a weakened engine is not much farther
FAULT_EVIDENCE = 25.0  # the drop in χ² that a change of gain must bring: five sigma
FAULT_ROWS = 5  # with fewer, three parameters fit anything


class Belief(NamedTuple):
    """The mean and covariance of gravity and engine gain, and the sensors' σ."""

    mean: Array
    covariance: Array
    noise: float

    @property
    def is_likely(self) -> bool:
        return bool(np.all(np.abs(self.mean - CENTRE) <= NEAR * np.sqrt(VARIANCE)))

    def __str__(self) -> str:
        return "a gravity of {:.3g} and an engine gain of {:.3g}".format(*self.mean)


PRIOR = Belief(CENTRE, np.diag(VARIANCE), 0.0)


class Fit(NamedTuple):
    belief: Belief
    residuals: Array  # of the accelerations
    fault: int  # the row at which the gain changed, or 0

    @property
    def misfit(self) -> float:
        """The size of the residuals, as a multiple of what the sensors' noise would give."""
        return float(np.sqrt(np.mean(self.residuals**2)) / acceleration_noise(self.belief.noise))


def acceleration_noise(noise: float) -> float:
    """The σ of Δv/dt, for sensors with this σ."""
    return float(noise * np.sqrt(2) / DT)


def fit_plant(thrust: Array, acceleration: Array, noise: float) -> Fit:
    """The pull toward the family's centre scales with the sensors' noise, so clean data overrule it
    and uninformative data do no harm. If the gain changed, the belief is about the later one."""
    sigma, count = acceleration_noise(noise), len(thrust)
    thrust = thrust / sigma
    surprise = acceleration / sigma - (CENTRE[1] * thrust - CENTRE[0] / sigma)

    # Fit (gravity, gain before row k, gain from row k on) for every k at once; k = 0 is no change.
    terms = np.array([-thrust / sigma, thrust**2, thrust * surprise])
    early = np.cumsum(terms, axis=1) - terms
    precision, evidence = np.zeros((count, 3, 3)), np.zeros((count, 3))
    precision[:, 0, 0] = count / sigma**2 + 1 / VARIANCE[0]
    evidence[:, 0] = -surprise.sum() / sigma
    for gain, (cross, square, pull) in {1: early, 2: terms.sum(axis=1)[:, None] - early}.items():
        precision[:, 0, gain] = precision[:, gain, 0] = cross
        precision[:, gain, gain] = square + 1 / VARIANCE[1]
        evidence[:, gain] = pull
    shifts = np.linalg.solve(precision, evidence[..., None])[..., 0]
    explained = (shifts * evidence).sum(axis=1)
    fault = int(explained.argmax())
    # Noise that the altitudes did not show must not pass for a fault.
    misfit = max(1.0, (surprise @ surprise - explained[fault]) / max(count - 3, 1))
    if count < FAULT_ROWS or explained[fault] - explained[0] < FAULT_EVIDENCE * misfit:
        fault = 0
    gravity, before, after = shifts[fault]
    gains = np.where(np.arange(count) < fault, before, after)
    belief = Belief(CENTRE + shifts[fault, ::2], np.linalg.inv(precision[fault])[::2, ::2], noise)
    return Fit(belief, sigma * (surprise - gains * thrust) + gravity, fault)
