"""Least squares on a lander's Δv/dt = gain · thrust − gravity, as a Gaussian belief."""

from typing import NamedTuple

import numpy as np

from evolve.plants.family import PlantFamily
from evolve.shapes import Array

NARROWEST = 0.2  # of its centre, a range in the prior: a log can overrule even a fixed value
NEAR = 3.0  # σ of the family: its edges are at 1.7, and a weakened engine is not much farther
FAULT_EVIDENCE = 25.0  # the drop in χ² that a change of gain must bring: five sigma
FAULT_ROWS = 5  # with fewer, three parameters fit anything


class Belief(NamedTuple):
    """The mean and covariance of gravity and engine gain, and the sensors' σ."""

    mean: Array
    covariance: Array
    noise: float

    def is_likely(self, family: PlantFamily) -> bool:
        centre, variance = _moments(family)
        return bool(np.all(np.abs(self.mean - centre) <= NEAR * np.sqrt(variance)))

    def __str__(self) -> str:
        return "a gravity of {:.3g} and an engine gain of {:.3g}".format(*self.mean)


def _moments(family: PlantFamily) -> tuple[Array, Array]:
    """The mean and variance of the family's gravity and engine gain."""
    low, high = np.transpose([family.gravity, family.engine_gain])
    centre = (low + high) / 2
    return centre, np.maximum(high - low, NARROWEST * centre) ** 2 / 12


def prior(family: PlantFamily) -> Belief:
    centre, variance = _moments(family)
    return Belief(centre, np.diag(variance), 0.0)


class Fit(NamedTuple):
    belief: Belief
    residuals: Array  # of the accelerations
    fault: int  # the row at which the gain changed, or 0
    sigma: float  # of the residuals, if the sensors' noise is all there is to them

    @property
    def misfit(self) -> float:
        """The size of the residuals, as a multiple of what the sensors' noise would give."""
        return float(np.sqrt(np.mean(self.residuals**2)) / self.sigma)


def acceleration_noise(noise: float, dt: float) -> float:
    """The σ of Δv/dt, for sensors with this σ."""
    return float(noise * np.sqrt(2) / dt)


def fit_plant(family: PlantFamily, thrust: Array, acceleration: Array, noise: float) -> Fit:
    """The pull toward the family's centre scales with the sensors' noise, so clean data overrule it
    and uninformative data do no harm. If the gain changed, the belief is about the later one."""
    centre, variance = _moments(family)
    sigma, count = acceleration_noise(noise, family.dt), len(thrust)
    thrust = thrust / sigma
    surprise = acceleration / sigma - (centre[1] * thrust - centre[0] / sigma)

    # Fit (gravity, gain before row k, gain from row k on) for every k at once; k = 0 is no change.
    terms = np.array([-thrust / sigma, thrust**2, thrust * surprise])
    early = np.cumsum(terms, axis=1) - terms
    precision, evidence = np.zeros((count, 3, 3)), np.zeros((count, 3))
    precision[:, 0, 0] = count / sigma**2 + 1 / variance[0]
    evidence[:, 0] = -surprise.sum() / sigma
    for gain, (cross, square, pull) in {1: early, 2: terms.sum(axis=1)[:, None] - early}.items():
        precision[:, 0, gain] = precision[:, gain, 0] = cross
        precision[:, gain, gain] = square + 1 / variance[1]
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
    belief = Belief(centre + shifts[fault, ::2], np.linalg.inv(precision[fault])[::2, ::2], noise)
    return Fit(belief, sigma * (surprise - gains * thrust) + gravity, fault, sigma)
