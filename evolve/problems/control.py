"""Problems that can only be tried: no gradients, and nothing to adapt to."""

from typing import NamedTuple

import numpy as np

from evolve.net.genome import Genome
from evolve.problems.base import Problem
from evolve.shapes import Array


class Effort(NamedTuple):
    """How `cma` and `genetic` should search a problem, unless their settings say otherwise."""

    evaluations: int
    population: int  # for `cma`
    spread: float  # `cma`'s first σ
    patience: int  # generations without progress before `cma` restarts
    weight_limit: float  # for `genetic`
    validate_every: int | None  # generations; None if a net's loss is the same for every seed


class Control(Problem):
    effort: Effort

    def coefficient_bounds(self, template: Genome) -> Array:
        """The two ends of each renormalisation coefficient's range; where equal, it is fixed."""
        return np.array([template.coefficients, template.coefficients])
