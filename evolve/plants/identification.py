"""Checking a lander's log against the physics, and finding its plant in the rows that fit.

A transition is a row: the observation, the action, and the next observation. Three laws tie it:

    motion  Δaltitude = mean velocity · dt, whatever the plant
    fuel    Δfuel = −thrust · dt, likewise
    force   Δvelocity = (gain · thrust − gravity) · dt

Any one row fits some plant, so a plant is believed only as far as the other laws and rows check it.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evolve.adaptation import Health
from evolve.plants.belief import Belief, Fit, acceleration_noise, fit_plant
from evolve.plants.family import PlantFamily
from evolve.shapes import Array
from lander_env.physics import delivered_thrust

FINEST_NOISE = 1e-4  # float32 observations are no better
COARSEST_NOISE = 1.0  # m and m/s; through worse sensors, no policy lands under 1 m/s
OUTLIER = 8.0  # median misses, which is 5.4 σ
GROUND = 6.0  # likewise 4 σ: an altitude below it may be the pad's
FEW = 4  # rows; fewer cannot tell noise from a bias
CLOSE = 0.05  # a relative error in time step or thrust that adaptation shrugs off
ROUGH = 0.25  # and one that is more than noise in the first steps of a flight
TURBULENCE = 0.5  # m/s²: the σ of accelerations that actions need not explain
VELOCITY_NOISE = 4.0  # times the sensors' σ, if all of the disagreement is the speedometer's
VARIED = 0.1  # of full thrust: the σ of thrusts that tell gain from gravity
COARSE = 0.2  # of full thrust: what a gauge's rounding can miss by
WEIGHTLESS = 0.05  # of the family's least gravity; in less, no descent ends within the time limit
USUAL_NOISE = 0.2  # m and m/s: up to this, one row's miss is taken for the sensors'
LOOSE = 5.0  # times the misses that the sensors explain: turbulence, or two plants in one log
T_MANY, T_FEW = 5, 1_000  # give about Student's t at 0.01%, without loading SciPy
TRIMS = 10  # a tenth of the rows goes at a time, since an outlier draws the fit from sound ones too
MAJORITY = 2 / 3  # of the rows must remain, or they are no one flight
LARGEST = 1e9  # no env starts higher, and squares of more would swamp the fit


class Identification(NamedTuple):
    """Without a belief, the unit should keep the inherited weights."""

    belief: Belief | None
    health: Health = "ok"
    reason: str = ""
    ignored: int = 0


class _Log(NamedTuple):
    """What the laws relate, for each row."""

    altitude: Array  # at the step's end
    rise: Array
    velocity: Array  # the step's mean
    acceleration: Array
    commanded: Array  # thrust
    delivered: Array  # what the gauge leaves of it
    burnt: Array  # fuel a second
    slack: Array  # the size of the miss in the law of motion, scaled to have the sensors' σ

    def only(self, rows: Array) -> "_Log":
        return _Log(*(column[rows] for column in self))


class _Unexplained(Exception):
    """Its text says what disagrees."""


def identify(family: PlantFamily, transitions: Array) -> Identification:
    """The plant behind the whole log or, failing that, behind its latest rows."""
    h, v, fuel, action, next_h, next_v, next_fuel = transitions.clip(-LARGEST, LARGEST).T
    thrust, action = np.vectorize(delivered_thrust, otypes=[float]), action.clip(-1.0, 1.0)
    max_thrust, dt, rise, velocity = family.max_thrust, family.dt, next_h - h, (v + next_v) / 2
    log = _Log(
        altitude=next_h,
        rise=rise,
        velocity=velocity,
        acceleration=(next_v - v) / dt,
        commanded=(action + 1.0) * (0.5 * max_thrust),
        delivered=thrust(action, fuel.clip(0.0), max_thrust, dt),
        burnt=(fuel - next_fuel) / dt,
        slack=np.abs(rise - velocity * dt) / np.sqrt(2 + dt**2 / 2),
    )
    total, reason = len(transitions), ""
    try:
        whole = _explain(family, log, needs_gauge=False)
    except _Unexplained as error:
        whole, reason = None, str(error)
    if reason or (whole and whole.misfit > LOOSE):
        count = total
        while count > FEW:
            count = max(count // 2, FEW)
            with suppress(_Unexplained):
                # Among many tries, one short run of rows would fit the forces by chance.
                fit = _explain(family, log.only(np.arange(total - count, total)), needs_gauge=True)
                if fit and not (whole and fit.misfit > whole.misfit / LOOSE**2):
                    reason = f"Only the latest {count} transitions fit one plant."
                    return Identification(fit.belief, "changed", reason, total - len(fit.residuals))
    if not whole:
        return Identification(None, "unexplained" if reason else "ok", reason, total)
    reason = "The engine's gain has changed." if whole.fault else ""
    ignored = total - len(whole.residuals)
    return Identification(whole.belief, "changed" if reason else "ok", reason, ignored)


def _explain(family: PlantFamily, log: _Log, needs_gauge: bool) -> Fit | None:
    """None where nothing disagrees, but too little can be checked."""
    log, slight = _in_flight(log), CLOSE * family.max_thrust
    thrust_known = bool(np.any(fired := log.delivered > slight)) and bool(
        np.median(np.abs(log.burnt[fired] / log.delivered[fired] - 1)) < CLOSE
    )
    if needs_gauge and not thrust_known:
        return None
    if thrust_known:
        log = log.only(_usual(np.abs(log.burnt - log.delivered), slight))
    log = log.only(_usual(log.slack, OUTLIER * FINEST_NOISE))
    noise = max(_rms(log.slack), FINEST_NOISE)
    timed = _check_motion(family, log, noise, thrust_known)
    if thrust_known:
        return _check_force(family, log.delivered, log.acceleration, noise) if timed else None
    if max(log.commanded.max(), log.burnt.max()) <= slight:
        return None  # free fall tells nothing of the engine
    _check_fuel(family, log)
    fit = _check_force(family, log.commanded, log.acceleration, noise)
    _check_without_gauge(family, log, fit)
    return fit if timed else None


def _in_flight(log: _Log) -> _Log:
    """The ground cuts a step short, and then holds the craft up."""
    if (above := log.altitude > 0.0).any():
        above &= log.altitude > GROUND * min(np.median(log.slack[above]), COARSEST_NOISE)
    if not above.any():
        raise _Unexplained("No transition ends above the ground.")
    return log.only(above)


def _usual(misses: Array, harmless: float) -> Array:
    """Rows far outside the noise are no steps of one flight: a reset, or a sensor's glitch."""
    return np.asarray(misses <= max(OUTLIER * np.median(misses), harmless))


def _check_motion(family: PlantFamily, log: _Log, noise: float, thrust_known: bool) -> bool:
    """Whether the rows are known to be dt apart, with velocities in step with the altitudes."""
    count, speed = len(log.rise), max(float(np.linalg.norm(log.velocity)), FINEST_NOISE)
    dt = log.rise @ log.velocity / speed**2
    error, scatter = abs(dt / family.dt - 1), _rms(log.rise - dt * log.velocity)
    if count > 1 and error > CLOSE and _rms(log.velocity) * family.dt > scatter:
        significant = T_MANY + T_FEW / (count - 1) ** 3
        if error * family.dt * speed > significant * scatter * np.sqrt(count / (count - 1)):
            raise _Unexplained(
                f"The altitude changes by {dt:.3g} s × the velocity a step, and the model's steps "
                f"last {family.dt:g} s."
            )
    if noise > COARSEST_NOISE:
        raise _Unexplained(f"The altitudes disagree with the velocities by {noise:.3g} m a step.")
    if thrust_known:  # the gauge has measured thrust × dt
        return count >= FEW or error < ROUGH or noise < USUAL_NOISE
    return bool(error + 2 * noise / (speed * family.dt) < 2 * CLOSE)


def _check_force(family: PlantFamily, thrust: Array, acceleration: Array, noise: float) -> Fit:
    """Fit a plant, leaving out the worst rows until all the rest agree."""
    sigma, count = acceleration_noise(noise, family.dt), len(thrust)
    tolerated, kept = max(TURBULENCE, VELOCITY_NOISE * sigma), np.arange(count)
    while True:
        fit = fit_plant(family, thrust[kept], acceleration[kept], noise)
        misses = np.abs(fit.residuals)
        limit = max(OUTLIER * min(np.median(misses), tolerated), OUTLIER * sigma, CLOSE)
        if misses.max() <= limit and _rms(misses) <= tolerated:
            break
        kept = kept[np.sort(np.argsort(misses)[: len(kept) * (TRIMS - 1) // TRIMS])]
        if len(kept) < max(FEW, count * MAJORITY) or kept[-1] < count - FEW:
            raise _Unexplained("The changes of velocity do not follow the actions.")
    gravity, gain = fit.belief.mean
    if not WEIGHTLESS * family.gravity[0] < gravity < gain * family.max_thrust:
        raise _Unexplained(f"The log shows {fit.belief}, with which no craft can land.")
    return fit


def _check_fuel(family: PlantFamily, log: _Log) -> None:
    """A gauge may be dead, noisy, coarse or in fractions. One that plainly counts another thrust
    than the actions command shows another engine, or actions on another scale."""
    thrust, burnt = log.commanded, log.burnt
    ratio = burnt @ thrust / max(thrust @ thrust, FINEST_NOISE)
    counts = burnt.min() >= 0 and _rms(burnt) > CLOSE * _rms(thrust)
    miss = _rms(burnt - thrust)
    if counts and (abs(ratio - 1) > 2 * CLOSE or miss > COARSE * family.max_thrust):
        raise _Unexplained(
            f"The fuel burnt is {miss * family.dt:.2g} a step away from what the actions "
            f"command, taking −1 to 1 for a thrust of 0 to {family.max_thrust:g}."
        )


def _check_without_gauge(family: PlantFamily, log: _Log, fit: Fit) -> None:
    """Actions on another scale fit another plant just as well. So the rows must check each other
    closely, and the plant must be a likely one."""
    thrust, missing = log.commanded, "The fuel does not follow the actions"
    if len(fit.residuals) <= FEW or thrust.std() < VARIED * family.max_thrust:
        raise _Unexplained(f"{missing}, and the rows are too few or too alike to do without it.")
    if _rms(fit.residuals) > max(TURBULENCE, 2 * fit.sigma):
        raise _Unexplained(f"{missing}, and neither do the changes of velocity.")
    if not fit.belief.is_likely(family):
        raise _Unexplained(f"{missing}, which would mean {fit.belief}: far from the family.")


def _rms(values: Array) -> float:
    return float(np.sqrt(values @ values / len(values)))
