"""Testing a model file again, on the problem and with the settings that it records."""

from typing import Any

import numpy as np

from evolve.errors import InputError
from evolve.model import Model
from evolve.options import ADDED, pick
from evolve.problems import DATA_FRAME, problem_class
from evolve.shapes import Array


def evaluate(
    model: Model, seed: int = 0, table: str | None = None, **changes: Any
) -> dict[str, Any]:
    """The scores on unseen members. Seed 0, with no `changes`, repeats the run's own test."""
    settings = model.card.settings
    kind = problem_class(DATA_FRAME if model.problem == "table" else model.problem)  # never a path
    for setting in changes.keys() - kind.Settings.model_fields.keys():
        raise InputError(f"{setting} is not a setting of the problem {model.problem}")
    return kind.retest(model, pick(kind.Settings, ADDED | settings | changes), seed, table)


def description(model: Model) -> dict[str, Any]:
    genome, metadata = model.genome, model.metadata

    def spread(values: Array) -> dict[str, float]:
        quantiles = np.quantile(values, [0, 0.5, 1]).tolist() if len(values) else []
        return dict(zip(("min", "median", "max"), quantiles, strict=False))

    net = model.size | {
        "activation": "tanh" if genome.centred else "logistic",
        "dtype": str(model.dtype),
        "slopes": spread(genome.slopes),
        "step_sizes": spread(genome.plasticity.step_sizes),
    }
    settings, scores = metadata.pop("settings"), metadata.pop("scores")
    metadata.pop("trained_on")
    whose = "scores_of_parent_model" if model.card.adapted else "scores"
    return {**metadata, "net": net, "settings": settings, whose: scores}
