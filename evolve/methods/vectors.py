"""What `cma` and `genetic` share: nets of one topology, searched as vectors of real numbers."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from evolve.errors import InputError
from evolve.methods.base import Job, Method, Result, State, Verdict, new_seed
from evolve.methods.operators import Rng
from evolve.options import Hidden, Options
from evolve.problems.base import Problem
from evolve.shapes import Array

MOST_SEARCHED = 20_000

Slope = Annotated[float, Field(gt=0, le=1_000)]


class VectorSettings(Options):
    hidden: Hidden | None = None  # by default the problem's own
    slopes: tuple[Slope, Slope] | None = None  # evolve each neuron's within this range

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.slopes and self.slopes[0] > self.slopes[1]:
            raise ValueError(f"slopes must be [lowest, highest], not {list(self.slopes)}")
        return self


class VectorMethod(Method):
    """A vector holds the weights, then one number for each slope and coefficient that evolves.

    From −`limit` to `limit`, those span their ranges: slopes evenly, coefficients logarithmically.
    """

    def __init__(
        self, problem: Problem, settings: VectorSettings, limit: float | None = None
    ) -> None:
        super().__init__(problem, settings)
        self.search_defaults = problem.search_defaults
        self.limit = limit or self.search_defaults.weight_limit
        self.template = net = problem.new_net(np.random.default_rng(0), settings.hidden)
        self.weights = len(net.weights)
        if self.weights > MOST_SEARCHED:
            raise InputError(
                f"the net has {self.weights} weights, over the limit of {MOST_SEARCHED} for a "
                "search without gradients; set smaller hidden layers"
            )
        bounds = np.array([net.genes, net.genes], float)
        first_coefficient = self.weights + len(net.slopes)
        if settings.slopes:
            bounds[:, self.weights : first_coefficient] = np.array(settings.slopes)[:, None]
        bounds[:, first_coefficient:] = problem.coefficient_bounds(net)
        self._fixed, self._free = bounds[0], np.flatnonzero(bounds[0] != bounds[1])
        self._bounds, self._logarithmic = bounds[:, self._free], self._free >= first_coefficient
        self.size = self.weights + len(self._free)

    def genes(self, vectors: Array) -> Array:
        genes = np.empty((len(vectors), len(self._fixed)), self.template.dtype)
        genes[:] = self._fixed
        genes[:, : self.weights] = vectors[:, : self.weights]
        if len(self._free):
            low, high = self._bounds
            share = (vectors[:, self.weights :] * (0.5 / self.limit) + 0.5).clip(0, 1)
            values = low + share * (high - low)
            if self._logarithmic[-1]:
                values = np.where(self._logarithmic, low * (high / low) ** share, values)
            genes[:, self._free] = values
        return genes

    def ask(self, state: State, generation: int, rng: Rng) -> list[Job]:
        genes, size = self.genes(state.arrays["vectors"]), self.problem.nets_per_job
        seed = new_seed(rng)  # rivals meet the same members, so luck does not tell them apart
        return [
            Job(self.template, seed, generation, genes[start : start + size])
            for start in range(0, len(genes), size)
        ]

    @staticmethod
    def losses(results: list[Result]) -> Array:
        return np.concatenate([result.losses for result in results])

    def conclude(
        self,
        generation: int,
        following: dict[str, Array],
        candidate: Array,
        is_new: bool,
    ) -> Verdict:
        """Validation costs more than an evaluation, so a `candidate` does not always get it: where
        losses are exact, only if it `is_new`, and elsewhere at first and then every so often."""
        every, state = self.search_defaults.validate_every, State([], following)
        count = generation + 1
        if not (is_new if every is None else count < every or count % every == 0):
            return Verdict(state, self.template, np.inf)
        champion = self.template.with_genes(self.genes(candidate[None])[0])
        return Verdict(state, champion, self.problem.validate(champion))
