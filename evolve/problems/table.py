"""A user's table of measurements from many units."""

from collections.abc import Sequence
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame

from evolve.errors import InputError
from evolve.kernels.blas import serial_blas
from evolve.model import Model
from evolve.names import folded
from evolve.net.genome import Genome
from evolve.net.heads import averaged
from evolve.problems import DATA_FRAME
from evolve.problems.base import MetaTraining, digest_of, same_data
from evolve.problems.labelled import Labelled, LabelledSettings, Members, scores
from evolve.problems.labelled.features import Features
from evolve.problems.labelled.founders import with_plastic_offsets
from evolve.problems.labelled.mixed_effects import is_tractable, mixed_model, random_design
from evolve.shapes import Array
from evolve.tables.header import Columns
from evolve.tables.measurements import Measurements, read_table
from evolve.tables.rows import read_units
from evolve.tables.split import TEST, TRAINING, VALIDATION, Split, folds

SHARES = (0.15, 0.15)  # of the units, for validation and for the test
SMALL = 200  # units; with fewer, those shares are too few to choose by, and too dear to leave out
ROWS_PER_BATCH, BATCHES = 5, (100, 1_200)  # longer training would learn a small table by heart
LUCK = 0.25  # how much better the best of many nets looks on one unit; it falls as 1/√units
MARK_LENGTH = 12  # hex digits; among some hundred units, two never agree by chance
AVERAGED_ROWS = 2_000  # on which an average's contexts are sorted by how much they show


class TableSettings(LabelledSettings, Columns):
    pass


class Table(Labelled):
    """Whole units are held out, by a rule that knows only the order of their names."""

    Settings = TableSettings
    knots, most_knots, contexts = (0, 4, 8, 16), 64, (4, 8, 16, 32)
    mixes = ((0, 3), (0, 6), (0, 10), (0, 10), (0, 14), (2, 3))
    one_sample_weight = first_rows_weight = 0.25  # these also steady a choice made on few units

    def __init__(self, name: str, settings: TableSettings, frame: DataFrame | None = None) -> None:
        super().__init__(name, settings)
        if name == DATA_FRAME and frame is None:
            raise InputError("this run's table was a DataFrame; pass it to evolve.run again")
        split = Split(SHARES, SMALL if settings.linear_contexts else 0)
        table = read_table(name if frame is None else frame, settings, split)
        self.inputs, self.outputs, self.notes = table.inputs, table.targets, table.notes
        self.codings, self.digest = table.codings, digest_of(table.rows, table.sizes.astype("<i8"))
        self.training = _part(table, TRAINING)
        batches = int(np.clip(len(self.training.rows) // ROWS_PER_BATCH, *BATCHES))
        # Real units have outliers among them, and a shorter usual reach leaves steps for those.
        self.meta_training = MetaTraining(
            40, batches, episodes=8, unadapted=0.1, reach=2.0, inner_loop_cost=3.0
        )
        self._folds: list[Table] = []
        if len(self.training) == len(table.sizes):
            self.validation = self._test = self.training
            parts = folds(len(table.sizes))
            self.folds = self._folds = [self._fold(parts == part) for part in np.unique(parts)]
        else:
            self.validation, self._test = _part(table, VALIDATION), _part(table, TEST)
        self.optimism = LUCK / np.sqrt(len(self.validation))
        if self.most_linear and is_tractable(self.features):
            self.averaging = self

    def _fold(self, held: Array) -> "Table":
        fold = copy(self)
        fold.features = self.features
        fold.training, fold.validation = self.training.only(~held), self.training.only(held)
        return fold

    @property
    def kind(self) -> str:
        return "table"

    @property
    def title(self) -> str:
        return Path(self.name).name

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        genome = super().founder(rng, hidden, scale)
        return genome if genome.linear_contexts else with_plastic_offsets(genome)

    def simple_founder(self, seed: int) -> list[Genome]:
        design, parts = random_design(np.random.default_rng(seed)), [self, *self._folds]
        return [
            mixed_model(self.features, p.training, design, seed, self.most_linear) for p in parts
        ]

    def averaged(self, nets: Sequence[Genome]) -> Genome:
        x = self.features.x
        with serial_blas():
            return averaged(nets, x[:: 1 + len(x) // AVERAGED_ROWS], self.most_linear)

    def unseen(self, seed: int) -> Members:
        return self._test

    def splits(self) -> Sequence[Labelled]:
        return self._folds or [self]

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        marks = (
            sorted({mark for pair in _marks(self.training) for mark in pair}) if self.folds else []
        )
        return super().card_fields(winner) | {"trained_on": marks}

    def held_out(self, model: Model, seed: int) -> scores.HeldOut:
        """A twin's intervals are calibrated on the other folds, or they could not fail to hold."""
        if not self.folds:
            return super().held_out(model, seed)
        found, twins = [], list(self.twins)
        for k, (twin, fold) in enumerate(zip(self.twins, self._folds, strict=True)):
            card = model.card
            if twin.linear_contexts:
                others = self.calibrated(
                    twins[:k] + twins[k + 1 :], self._folds[:k] + self._folds[k + 1 :]
                )
                card = card.model_copy(update={"calibration": others})
            found.append((Model.from_genome(twin, card), fold.validation))
        return found

    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        return super().test(model, seed) | {"cross_validated": bool(self.folds)}

    @classmethod
    def retest(cls, model: Model, settings: Any, seed: int, data: str | None) -> dict[str, Any]:
        name = data or str(model.card.settings["problem"])
        if model.card.trained_on:
            return _test_on_new_units(model, settings, seed, data)
        if not Path(name).exists():
            raise InputError(f"cannot find this model's table, {name}; give its file with --table")
        table = cls(name, settings)
        if table.folds or not same_data(model.card.data_digest, table.digest):
            raise InputError(
                f"{name} is not the table that this model was evolved from, so its test units may "
                "have been trained on"
            )
        return table.test_same(model, seed)


def _part(table: Measurements, part: int) -> Members:
    chosen = table.parts == part
    rows = table.rows[np.repeat(chosen, table.sizes)]
    return Members.sized(rows, table.sizes[chosen], table.names[chosen].to_numpy(object))


def _marks(members: Members) -> list[tuple[str, str]]:
    """Two hashes that tell a unit again: of its name, and of its rows."""
    rows = (np.sort(members[index] + 0.0, axis=0).tobytes() for index in range(len(members)))
    names = (folded(name).encode(errors="replace") for name in members.names)
    return [(_mark(name), _mark(data)) for name, data in zip(names, rows, strict=True)]


def _mark(data: bytes) -> str:
    return sha256(data).hexdigest()[:MARK_LENGTH]


def _test_on_new_units(model: Model, settings: Any, seed: int, data: str | None) -> dict[str, Any]:
    """A model that trained on all units of its table has only its cross-validated scores there."""
    if data:
        members, known = (
            Members.sized(*read_units(data, model, settings)),
            set(model.card.trained_on),
        )
        marks = _marks(members)
        if (new := np.array([known.isdisjoint(pair) for pair in marks])).any():
            first = Features(members, model.inputs, model.codings).first
            protocol = scores.Protocol(settings.samples, settings.steps, first, seed)
            found = scores.summed_up(scores.Test.of([(model, members.only(new))], protocol))
            return found | {"cross_validated": False, "training_units_left_out": int(np.sum(~new))}
        same = sum(rows in known for _, rows in marks)
        if len(marks) != model.card.scores.get("units") or 2 * same < len(marks):
            raise InputError(
                f"this model trained on every unit of {data}, or on one of the same name; give new "
                "units new names, or leave out --table for the cross-validated scores"
            )
    recorded = model.card.settings
    if (settings.samples, settings.steps) != (recorded["samples"], recorded["steps"]):
        raise InputError(
            "this model trained on all units of its table, so other samples or steps can be tested "
            "only on new units; give a table of them with --table"
        )
    if model.card.adapted:
        raise InputError("this model was saved from a unit; test it on new units, with --table")
    return model.card.scores
