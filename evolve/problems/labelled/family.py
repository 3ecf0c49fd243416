"""What all families of labelled samples share: their nets, episodes, validation and test."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evolve.adapt.context_episodes import context_episodes
from evolve.adapt.error_bars import Calibration
from evolve.adapt.sample_episodes import SampleEpisodes
from evolve.adaptation import WINDOW
from evolve.codings import Coding
from evolve.kernels.jit import lane_blocks
from evolve.kernels.lanes import LANES
from evolve.model import Model
from evolve.net.genome import MAX_NEURONS, Genome, head_size
from evolve.net.scaling import Scaling
from evolve.options import Options
from evolve.pages.page import Page
from evolve.problems.base import Criterion, Family, FamilySettings, SearchDefaults, scaled
from evolve.problems.labelled import scores
from evolve.problems.labelled.centring import centred
from evolve.problems.labelled.features import Features
from evolve.problems.labelled.founders import with_contexts
from evolve.problems.labelled.members import Members
from evolve.problems.labelled.sample_sets import SampleSets
from evolve.problems.labelled.validation import Trials, calibration
from evolve.problems.task_sets import TaskSet
from evolve.seeds import RandomStream

WIDTHS = (16, 20, 24)  # of a founder's two layers
VARIED = 0.25  # the share of episodes with any number of samples, so that no number is a surprise
EMPHASIS = 1.0  # in meta-training, a typical squared error counts as much as the likelihood
# Validation's weights, beside 1 for the error after the set number of samples.
UNADAPTED, ONE_SAMPLE, NOISY = 0.05, 0.1, 0.15
HEAVY_NOISE = 1.5  # σ of the targets: more than a unit differs from the family
# Validation takes a third as many episodes as training, and its lesser criteria a fifth of that.
VALIDATION_SHARE, LESSER_SHARE, EPISODES_EACH = 3, 5, 100
TRIALS_EACH, TRIALS = 10, (120, 1_000)  # the same for the full adaptation, which costs more


class LabelledSettings(FamilySettings):
    samples: int = Field(10, ge=1, le=WINDOW)
    linear_contexts: int = Field(16, ge=0, le=64)  # the most that a net may have


class Labelled(Family):
    """Disjoint sets of members to train, validate and test. Scaling comes from the first alone."""

    Settings: ClassVar[type[Options]] = LabelledSettings
    learns_from = "samples"
    search_defaults = SearchDefaults(
        100_000, 48, spread=0.1, patience=400, weight_limit=1.0, validate_every=20
    )
    # A founder takes one of these numbers of steep copies of each input, and one of these mixes of
    # plastic and linear contexts. With `linear_contexts=0` it takes one of `contexts` instead.
    knots: Sequence[int] = (8, 12)
    mixes: Sequence[tuple[int, int]] = ((0, 4), (0, 12), (1, 2), (2, 2), (4, 3))
    contexts: Sequence[int] = (24, 32)
    most_knots = 24  # of all inputs together
    one_sample_weight, first_rows_weight = ONE_SAMPLE, 0.0  # in validation

    training: Members
    validation: Members
    codings: dict[str, Coding] = {}  # noqa: RUF012

    @abstractmethod
    def unseen(self, seed: int) -> Members:
        """The test members."""

    def at_least(self, count: int, rows: int, rng: np.random.Generator) -> Members:
        """Training members: if they can be had, `count` or more with so many `rows`."""
        return self.training

    def task_set(self, count: int | None) -> TaskSet:
        return SampleSets.drawn(self, count)

    @cached_property
    def features(self) -> Features:
        return Features(self.training, self.inputs, self.codings)

    @property
    def most_linear(self) -> int:
        """As many linear contexts as are asked for, and as leave half the neurons to the body."""
        room = MAX_NEURONS // 2 // len(self.outputs) - head_size(1, 1) + 1
        return int(max(0, min(self.settings.linear_contexts, room)))

    def scaling(self, knots: int = 0) -> Scaling:
        steep = self.features.steep(min(knots, self.most_knots // len(self.inputs)))
        return self.features.scaling(self.features.plain() + steep)

    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        return with_contexts(self.scaling(), (8,) if hidden is None else hidden, 2, 0, rng)

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        hidden = scaled(rng.choice(WIDTHS, 2), scale) if hidden is None else hidden
        mix = rng.choice(self.mixes) if self.most_linear else (rng.choice(self.contexts), 0)
        contexts, linear = (count and max(1, round(count * scale)) for count in map(int, mix))
        scaling = self.scaling(int(rng.choice(self.knots) * scale**2))
        return with_contexts(scaling, hidden, contexts, min(linear, self.most_linear), rng)

    def episodes(self, genome: Genome, rng: np.random.Generator) -> Any:
        members, samples = self.training, self.settings.samples
        if genome.linear_contexts:
            return context_episodes(
                genome.net, members.rows, members.spans, samples, VARIED, EMPHASIS
            )
        return _episodes(genome, members, samples, varied=VARIED)

    def validate(self, genome: Genome) -> float:
        """Mostly the error from the set number of samples; also from none, one, or awkward ones."""
        if genome.linear_contexts:
            weights, trials = zip(*self._criteria, strict=True)
            errors = [each.error(genome, self.settings.steps) for each in trials]
            return float(np.exp(np.average(np.log(errors), weights=weights)))
        members, samples, usual = self.validation, self.settings.samples, self.meta_training
        count = min(
            usual.batches * usual.episodes // VALIDATION_SHARE, EPISODES_EACH * len(members)
        )
        noisy = _episodes(genome, members, samples, noise=HEAVY_NOISE)
        criteria = [
            Criterion(_episodes(genome, members, samples), count, UNADAPTED, 1.0),
            Criterion(_episodes(genome, members, 1), count // LESSER_SHARE, 0.0, ONE_SAMPLE),
            Criterion(noisy, count // LESSER_SHARE, 0.0, NOISY),
        ]
        return self._fitness(genome, genome.genes, criteria, RandomStream.VALIDATION.rng(0))

    @cached_property
    def _criteria(self) -> list[tuple[float, Trials]]:
        members, samples, rng = (
            self.validation,
            self.settings.samples,
            RandomStream.VALIDATION.rng(0),
        )
        count = int(np.clip(TRIALS_EACH * len(members), *TRIALS))
        lesser = max(count // LESSER_SHARE, min(len(members), count))
        criteria = [
            (1.0, members.trials(samples, count, rng, LANES)),
            (UNADAPTED, members.trials(0, min(len(members), lesser), rng, LANES)),
            (self.one_sample_weight, members.trials(1, lesser, rng, LANES)),
            (
                self.first_rows_weight,
                members.first_trials(samples, lesser, self.features.first, LANES),
            ),
        ]
        return [(weight, Trials.of(trials)) for weight, trials in criteria if weight]

    def finished(self, winner: Genome, twins: Sequence[Genome]) -> Genome:
        self.twins = [
            centred(net, split.training, self.settings.steps)
            for net, split in zip(twins, self.splits(), strict=False)
        ]
        return centred(winner, self.training, self.settings.steps)

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        fields: dict[str, Any] = {"codings": self.codings}
        if winner.linear_contexts:
            fields["calibration"] = self.calibrated(self.twins or [winner], self.splits())
        return fields

    def splits(self) -> Sequence["Labelled"]:
        """What each of the `held_out` models trained and validated on."""
        return [self]

    def calibrated(self, nets: Sequence[Genome], splits: Sequence["Labelled"]) -> Calibration:
        pairs = list(zip(nets, splits, strict=True))
        random, first = ([(net, split._criteria[k][1]) for net, split in pairs] for k in (0, -1))
        return calibration(random, first if self.first_rows_weight else [], self.settings.steps)

    def held_out(self, model: Model, seed: int) -> scores.HeldOut:
        return [(model, self.unseen(seed))]

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        self._tested = scores.Test.of(self.held_out(model, seed), self.protocol(seed))
        return scores.summed_up(self._tested)

    def protocol(self, seed: int) -> scores.Protocol:
        return scores.Protocol(
            self.settings.samples, self.settings.steps, self.features.first, seed
        )

    def report(self, page: Page, model: Model) -> None:
        from evolve.problems.labelled.findings import add_findings

        add_findings(page, self, model, self._tested)


def _episodes(
    genome: Genome, members: Members, samples: int, varied: float = 0.0, noise: float = 0.0
) -> SampleEpisodes:
    rows = members.rows
    support = lane_blocks(-(-samples // LANES), rows.shape[1] + 1, genome.weights)
    query = lane_blocks(1, rows.shape[1] + 1, genome.weights)
    return SampleEpisodes(rows, members.spans, samples, varied, noise, support, query)
