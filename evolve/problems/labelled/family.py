"""What all families of labelled samples share: their nets, episodes, validation and test."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evolve.adapt.sample_episodes import SampleEpisodes
from evolve.adaptation import WINDOW
from evolve.kernels.jit import lane_blocks
from evolve.kernels.lanes import LANES
from evolve.model import Model
from evolve.net.genome import Feature, Genome, Scaling
from evolve.options import Options, RandomStream
from evolve.pages.page import Page
from evolve.problems.base import Criterion, Family, FamilySettings, SearchDefaults, scaled
from evolve.problems.labelled.members import TEST_EPISODES, Members
from evolve.problems.labelled.sample_sets import SampleSets
from evolve.problems.task_sets import TaskSet
from evolve.shapes import Array

QUANTILE_ROWS = 20_000  # enough to place the knots
NARROWEST_BIN = 1e-5  # of an input's spread; a steeper tanh would only amplify rounding
# Many contexts push in many directions, which makes up for the coarseness of sign steps. Each then
# needs a smaller step, and a weaker pull for the same prior on the whole. For one context:
STEP_SIZE, PULL, PULL_POWER, NOISE = 0.1, 0.08, 0.8, 0.003
VARIED = 0.25  # the share of episodes with any number of samples, so that no number is a surprise
# Validation's weights, beside 1 for the error after the set number of samples.
UNADAPTED, ONE_SAMPLE, NOISY = 0.05, 0.1, 0.15
HEAVY_NOISE = 1.5  # σ of the targets: more than a unit differs from the family


class LabelledSettings(FamilySettings):
    samples: int = Field(10, ge=1, le=WINDOW)


class Labelled(Family):
    """Three disjoint sets of units. Scaling comes from the training units alone."""

    Settings: ClassVar[type[Options]] = LabelledSettings
    learns_from = "samples"
    search_defaults = SearchDefaults(
        100_000, 48, spread=0.1, patience=400, weight_limit=1.0, validate_every=20
    )
    # A founder takes one of these numbers of contexts, and of steep copies of each input.
    contexts: Sequence[int] = (24, 32)
    knots: Sequence[int] = (8, 12)
    most_knots = 24  # of all inputs together

    training: Members
    validation: Members

    @abstractmethod
    def unseen(self, seed: int) -> Members:
        """The test units."""

    def at_least(self, count: int, rows: int, rng: np.random.Generator) -> Members:
        """Training members: if they can be had, `count` or more with so many `rows`."""
        return self.training

    def task_set(self, count: int | None) -> TaskSet:
        return SampleSets.drawn(self, count)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        rows = self.training.rows
        spread = rows.std(axis=0, dtype=float)
        return rows.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1.0)

    def scaling(self, knots: int = 0) -> Scaling:
        """Standardised columns, and a steep tanh across each of `knots` quantile bins of an input.

        This is the renormalisation of Schoenauer and Ronald: it lets a net follow sharp turns.
        """
        (mean, spread), inputs = self._moments, len(self.inputs)
        features = [Feature(column, mean[column], 1 / spread[column]) for column in range(inputs)]
        sample = self.training.rows[:: 1 + len(self.training.rows) // QUANTILE_ROWS]
        shares = np.linspace(0, 1, min(knots, self.most_knots // inputs) + 1)
        for column in range(inputs):
            edges = np.unique(np.quantile(sample[:, column], shares)).astype(float)
            features += [
                Feature(column, (a + b) / 2, 2 / (b - a), True)
                for a, b in pairwise(edges)
                if b - a > NARROWEST_BIN * spread[column]
            ]
        return Scaling(
            features, mean[inputs:].tolist(), spread[inputs:].tolist(), dtype=sample.dtype.name
        )

    def _with_contexts(
        self, scaling: Scaling, hidden: Sequence[int], contexts: int, rng: np.random.Generator
    ) -> Genome:
        """Sign steps on every weight wreck a net that has seen ten samples: only contexts learn."""
        genome = scaling.layered(hidden, rng, contexts)
        step_sizes = np.where(
            np.arange(len(genome.weights)) < contexts, STEP_SIZE / np.cbrt(contexts), 0
        )
        return replace(
            genome,
            step_sizes=step_sizes.astype(genome.dtype),
            pull=PULL / contexts**PULL_POWER,
            noise=NOISE,
        )

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return self._with_contexts(self.scaling(), (8,) if hidden is None else hidden, 2, rng)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        hidden = scaled(rng.choice([16, 20, 24], 2), scale) if hidden is None else hidden
        contexts = max(1, round(rng.choice(self.contexts) * scale))
        scaling = self.scaling(int(rng.choice(self.knots) * scale**2))
        return self._with_contexts(scaling, hidden, contexts, rng)

    def _episodes(
        self, genome: Genome, units: Members, samples: int, varied: float = 0.0, noise: float = 0.0
    ) -> SampleEpisodes:
        rows = units.rows
        support = lane_blocks(-(-samples // LANES), rows.shape[1] + 1, genome.weights)
        query = lane_blocks(1, rows.shape[1] + 1, genome.weights)
        return SampleEpisodes(rows, units.starts, samples, varied, noise, support, query)

    def episodes(self, genome: Genome, rng: np.random.Generator) -> SampleEpisodes:
        return self._episodes(genome, self.training, self.settings.samples, varied=VARIED)

    def validate(self, genome: Genome) -> float:
        """Mostly the error from the set number of samples; also from one, and from noisy ones."""
        units, samples = self.validation, self.settings.samples
        episodes = min(
            self.meta_training.batches * self.meta_training.episodes // 3, 100 * len(units)
        )
        criteria = [
            Criterion(self._episodes(genome, units, samples), episodes, UNADAPTED, 1.0),
            Criterion(self._episodes(genome, units, 1), episodes // 5, 0.0, ONE_SAMPLE),
            Criterion(
                self._episodes(genome, units, samples, noise=HEAVY_NOISE), episodes // 5, 0.0, NOISY
            ),
        ]
        return self._fitness(genome, genome.genes, criteria, RandomStream.VALIDATION.rng(0))

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        units, samples, steps = self.unseen(seed), self.settings.samples, self.settings.steps
        trials = units.trials(samples, TEST_EPISODES, RandomStream.TEST.rng(seed, 1))
        before, after = np.mean([_errors(model, *trial, steps) for trial in trials], axis=0)
        scores = {"mse": after.mean(), "mse_unadapted": before.mean()}
        if len(self.outputs) > 1:
            for name, errors in {"mse_by_target": after, "mse_unadapted_by_target": before}.items():
                scores[name] = dict(zip(self.outputs, errors.tolist(), strict=True))
        samples, count = units.usual_samples(samples), min(len(units), TEST_EPISODES)
        return {**scores, "samples": samples, "steps": steps, "units": count}

    def report(self, page: Page, model: Model) -> None:
        from evolve.problems.labelled import curves, findings

        findings.add_findings(page, model, curves.measure(self, model))


def _errors(model: Model, support: Array, query: Array, steps: int) -> list[Array]:
    """ONNX Runtime's mean squared error in each target, before and after adaptation."""
    x, y = np.split(query, [len(model.inputs)], axis=1)
    units = None, model.runtime.bind(model.learn(support, steps))
    predictions = (model.runtime.predict(model.check_inputs(x), unit) for unit in units)
    return [np.square(predicted - y, dtype=float).mean(axis=0) for predicted in predictions]
