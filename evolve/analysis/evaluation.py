"""Testing a model file again, on the problem and with the settings that it records."""

from pathlib import Path
from typing import Any

import numpy as np

from evolve.errors import InputError
from evolve.model import Model
from evolve.names import folded
from evolve.options import pick
from evolve.problems import problem_class
from evolve.problems.base import same_data
from evolve.shapes import Array


def evaluate(
    model: Model, seed: int = 0, table: str | None = None, **changes: Any
) -> dict[str, Any]:
    """The scores on unseen members. Seed 0, with no `changes`, repeats the run's own test."""
    settings = model.card.settings
    name = table or str(settings.get("problem", model.problem))
    if table and model.problem != "table":
        raise InputError(f"--table is for a table's model, and this is a {model.problem} model")
    if model.problem == "table" and not Path(name).exists():
        raise InputError(f"cannot find this model's table, {name}; give its file with --table")
    kind = problem_class(name)
    for setting in changes.keys() - kind.Settings.model_fields.keys():
        raise InputError(f"{setting} is not a setting of the problem {model.problem}")
    problem = kind(name, pick(kind.Settings, settings | changes))
    if list(map(folded, problem.inputs + problem.outputs)) != list(
        map(folded, model.inputs + model.outputs)
    ):
        raise InputError(f"{name} does not have the inputs and outputs of this model")
    if problem.kind == "table" and not same_data(model.card.data_digest, problem.digest):
        raise InputError(
            f"{name} is not the table that this model was evolved from, so its test units may "
            "have been trained on"
        )
    return problem.test(model, seed)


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
    whose = "scores_of_parent_model" if model.card.adapted else "scores"
    return {**metadata, "net": net, "settings": settings, whose: scores}
