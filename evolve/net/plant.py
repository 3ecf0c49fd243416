"""Identifying a lander's plant from its transitions.

A transition is a row: the observation, the action, and the next observation.
"""

from typing import NamedTuple

import numpy as np

from evolve.shapes import Array
from lander_env.physics import DT, FAMILY_ENGINE_GAIN, FAMILY_GRAVITY, MAX_THRUST, delivered_thrust

CENTRE = np.mean([FAMILY_GRAVITY, FAMILY_ENGINE_GAIN], axis=1)
VARIANCE = np.ptp([FAMILY_GRAVITY, FAMILY_ENGINE_GAIN], axis=1) ** 2 / 12
FINEST_NOISE = 1e-4  # float32 observations are no better
FAULT_EVIDENCE = 25.0  # the drop in χ² that a change of gain must bring: five sigma


class Plant(NamedTuple):
    """Gravity and engine gain as a Gaussian belief, and the sensors' σ."""

    mean: Array
    covariance: Array
    noise: float


def identify(transitions: Array) -> Plant:
    """Least squares on Δv/dt = gain · thrust − gravity, pulled toward the family's centre.

    The pull scales with the sensors' noise, so clean data overrule it and uninformative data do no
    harm. If the gain changed within the transitions, the later gain is the one returned.
    """
    h, v, fuel, action, next_h, next_v, _ = transitions.T
    thrust = np.vectorize(delivered_thrust, otypes=[float])(
        action.clip(-1.0, 1.0), fuel.clip(0.0), MAX_THRUST, DT
    )
    # Whatever the plant, a whole step covers its mean speed times dt; the rest is noise.
    slack = np.abs(next_h - h - (v + next_v) * (DT / 2)) / np.sqrt(2 + DT**2 / 2)
    whole = next_h > 0.0  # a touchdown cuts its step short
    if not whole.any():
        return Plant(CENTRE, np.diag(VARIANCE), 0.0)
    # Rows far outside the noise are no steps of one flight: a reset, or a sensor's glitch.
    whole &= slack <= 8 * max(np.median(slack[whole]), FINEST_NOISE)
    noise = max(float(np.sqrt(np.mean(slack[whole] ** 2))), FINEST_NOISE)
    sigma = noise * np.sqrt(2) / DT
    thrust, acceleration = thrust[whole] / sigma, (next_v - v)[whole] / (DT * sigma)

    # Fit (gravity, gain before row k, gain from row k on) for every k at once; k = 0 is no change.
    surprise = acceleration - (CENTRE[1] * thrust - CENTRE[0] / sigma)
    terms = np.array([-thrust / sigma, thrust**2, thrust * surprise])
    early = np.cumsum(terms, axis=1) - terms
    precision, evidence = np.zeros((len(thrust), 3, 3)), np.zeros((len(thrust), 3))
    precision[:, 0, 0] = len(thrust) / sigma**2 + 1 / VARIANCE[0]
    evidence[:, 0] = -surprise.sum() / sigma
    for gain, (cross, square, pull) in {1: early, 2: terms.sum(axis=1)[:, None] - early}.items():
        precision[:, 0, gain] = precision[:, gain, 0] = cross
        precision[:, gain, gain] = square + 1 / VARIANCE[1]
        evidence[:, gain] = pull
    shifts = np.linalg.solve(precision, evidence[..., None])[..., 0]
    explained = (shifts * evidence).sum(axis=1)
    split = int(explained.argmax())
    # Noise that the altitudes did not show must not pass for a fault.
    misfit = max(1.0, (surprise @ surprise - explained[split]) / max(len(thrust) - 3, 1))
    if len(thrust) < 5 or explained[split] - explained[0] < FAULT_EVIDENCE * misfit:
        split = 0
    covariance = np.linalg.inv(precision[split])[::2, ::2]
    return Plant(CENTRE + shifts[split, ::2], covariance, noise)
