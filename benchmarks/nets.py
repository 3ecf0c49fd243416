"""Untrained models of the shapes that evolution makes. Speed does not depend on the weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve import Model
from evolve.export.onnx_file import Card
from evolve.net.genome import Genome
from evolve.net.scaling import Feature, Scaling
from evolve.problems.base import Problem
from evolve.problems.labelled.founders import with_contexts
from evolve.problems.lander import Lander
from evolve.problems.regression import Regression

CONTEXTS = 6


def regression_model(hidden: Sequence[int]) -> Model:
    scaling = Scaling([Feature(column, 0.5, 3.5) for column in range(8)], [0.5], [0.13])
    genome = scaling.layered(hidden, np.random.default_rng(0), CONTEXTS)
    step_sizes = np.float32(0.05) * (np.arange(len(genome.weights)) < CONTEXTS)
    return _model(replace(genome, step_sizes=step_sizes, pull=0.01, noise=0.003), Regression)


def linear_model(hidden: Sequence[int], plastic: int, linear: int) -> Model:
    scaling = Scaling([Feature(column, 0.5, 3.5) for column in range(8)], [0.5], [0.13])
    return _model(
        with_contexts(scaling, hidden, plastic, linear, np.random.default_rng(0)), Regression
    )


def lander_model() -> Model:
    return _model(Lander("lander", Lander.Settings()).founder(np.random.default_rng(0)), Lander)


def _model(genome: Genome, problem: type[Problem]) -> Model:
    ends = {"inputs": problem.inputs, "outputs": problem.outputs}
    return Model.from_genome(
        genome, Card(problem="benchmark", learns_from=problem.learns_from, **ends)
    )
