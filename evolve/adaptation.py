"""What an adaptation reports, and its limits."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from evolve.errors import InputError

WINDOW = 128
STEPS = 10
LEVEL = 0.9  # of an interval
MAX_WINDOW = 100_000
MAX_STEPS = 10_000

Health = Literal["ok", "unusual", "changed", "unexplained"]


def check_steps(steps: int) -> int:
    if not isinstance(steps, (int, Integral)) or not 0 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be a whole number from 0 to {MAX_STEPS}, not {steps!r}")
    return int(steps)


def check_level(level: float) -> float:
    if not (isinstance(level, (float, Real)) and 0 < level < 1):
        raise InputError(f"level must be a probability between 0 and 1, not {level!r}")
    return float(level)


@dataclass(frozen=True)
class Adaptation:
    """The loss on a unit's window with the inherited weights, and with the adapted ones.

    For samples it is the mean squared error in the target's own units; several targets are first
    brought to a common scale. For a lander it is the landing loss of simulated descents, and for
    other plants the mean squared error of one step, on the scale of a random step's change.

    `health` is "unusual" for a unit that is far from the family but fitted, "changed" where older
    rows no longer apply, and "unexplained" where the model cannot account for the window. `reason`
    then says what disagrees. `ignored` counts the rows of the window that were not learnt from.
    """

    loss_before: float
    loss_after: float
    samples: int
    steps: int
    health: Health = "ok"
    reason: str = ""
    ignored: int = 0
