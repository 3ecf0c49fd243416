"""A user's own family: a class with `inputs`, `outputs` and `sample(rng, n)`."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from evolve.errors import InputError, RunError, describe
from evolve.problems.base import digest_of
from evolve.problems.labelled import Sampled, SampledSettings
from evolve.shapes import Array, as_rows


class Custom(Sampled):
    """Members on which the user's code raises, or gives NaN, are left out and counted."""

    knots, contexts = (0, 0, 4, 12), (8, 16, 32)

    def __init__(self, name: str, settings: SampledSettings) -> None:
        try:
            kind = resolve_name(name)
            if not hasattr(kind, "sample"):
                raise InputError("it lacks the method sample(rng, n)")
            self._family = kind() if isinstance(kind, type) else kind
            self.inputs, self.outputs = _names(self._family.inputs), _names(self._family.outputs)
        except Exception as error:
            raise InputError(f"cannot load the problem {name}: {describe(error)}") from error
        super().__init__(name, settings)
        self.digest = digest_of(self.training.rows)

    def __getstate__(self) -> dict[str, Any]:
        """Workers need only the drawn members, so they need not have the user's code."""
        return {**vars(self), "_family": None}

    def sample(self, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        x, y = self._family.sample(rng, n)
        x = as_rows("the x from sample()", x, self.inputs, np.float64)
        y = as_rows("the y from sample()", y, self.outputs, np.float64)
        if not len(x) == len(y) == n:
            raise InputError(f"sample() was asked for {n} rows and gave {len(x)} x, {len(y)} y")
        if max(np.abs(x).max(), np.abs(y).max()) > 1e30:
            raise InputError("sample() gave a value past the limit of 1e30")
        order = rng.permutation(n)  # a simulator may well give them sorted
        return x[order], y[order]

    def _draw(self, members: int, rows: int, rng: np.random.Generator) -> list[Array]:
        units, failed, cause = [], 0, ""
        for _ in range(members):
            try:
                units.append(np.column_stack(self.sample(rng, rows)))
            except Exception as error:
                failed, cause = failed + 1, cause or describe(error)
            if failed > members / 2 or (failed >= 20 and not units):
                raise RunError(f"{self.name} fails on most members: {cause}")
        if failed:
            self.notes.append(f"Left out {failed} of {members} members that failed: {cause}")
        return units


def _names(given: Any) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise InputError(f"inputs and outputs must each be a list of names, not {given!r}")
    return tuple(names)
