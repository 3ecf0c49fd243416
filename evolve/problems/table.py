"""A user's table of measurements from many units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pandas import DataFrame

from evolve.errors import InputError
from evolve.net.genome import BIAS, Genome, Scaling
from evolve.problems import DATA_FRAME
from evolve.problems.base import MetaTraining, digest_of
from evolve.problems.labelled import Labelled, LabelledSettings, Members
from evolve.tables.header import Columns
from evolve.tables.measurements import Measurements, read_table

SHARES = (0.15, 0.15)  # of the units, for validation and for the test
QUIET_START = 0.1  # a factor on the hidden neurons' first output weights, so that a line leads
BIAS_STEP_SIZE = 0.03  # in ten steps, about one σ of the target
ROWS_PER_BATCH, BATCHES = 5, (100, 1_200)


class TableSettings(LabelledSettings, Columns):
    pass


class Table(Labelled):
    """Whole units are held out, by a rule that knows only the order of their names."""

    Settings = TableSettings
    knots, most_knots, contexts = (0, 4, 8, 16), 64, (4, 8, 16, 32)

    def __init__(self, name: str, settings: TableSettings, frame: DataFrame | None = None) -> None:
        super().__init__(name, settings)
        if name == DATA_FRAME and frame is None:
            raise InputError("this run's table was a DataFrame; pass it to evolve.run again")
        table = read_table(name if frame is None else frame, settings, SHARES)
        self.inputs, self.outputs, self.notes = table.inputs, table.targets, table.notes
        self.training, self.validation, self._test = (_part(table, part) for part in range(3))
        # Long training would learn a small table by heart before validation could say so.
        batches = int(np.clip(len(self.training.rows) // ROWS_PER_BATCH, *BATCHES))
        # Real units have outliers among them, and a shorter usual reach leaves steps for those.
        self.meta_training = MetaTraining(40, batches, episodes=8, unadapted=0.1, reach=2.0)
        self._varies = np.ptp(self.training.rows, axis=0) > 0
        self.digest = digest_of(table.rows, table.sizes.astype("<i8"))

    @property
    def kind(self) -> str:
        return "table"

    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        """New units often lie outside the known ones, where hidden neurons saturate. So inputs and
        contexts also reach the outputs directly, and the outputs' biases are plastic."""
        genome = super().founder(rng, hidden, scale)
        linear = np.append(1 + np.flatnonzero(~genome.squashed), genome.contexts)
        sources, targets = np.meshgrid(linear, np.arange(genome.first_output, genome.nodes))
        last = genome.targets >= genome.first_output
        new = ~np.isin(sources.ravel(), genome.sources[last])
        genome = genome.rewired(
            genome.sources,
            genome.targets,
            np.where(last, QUIET_START, 1.0) * genome.weights,
            genome.step_sizes + BIAS_STEP_SIZE * (last & (genome.sources == BIAS)),
        )
        return genome.connected(sources.ravel()[new], targets.ravel()[new], 0.0, 0.0)

    def scaling(self, knots: int = 0) -> Scaling:
        """An input that never varied in training is not read: its weights would be untrained."""
        scaling = super().scaling(knots)
        return replace(scaling, features=[f for f in scaling.features if self._varies[f.column]])

    def unseen(self, seed: int) -> Members:
        return self._test


def _part(table: Measurements, part: int) -> Members:
    chosen = table.parts == part
    starts = np.concatenate([[0], np.cumsum(table.sizes[chosen])])
    return Members(table.rows[np.repeat(chosen, table.sizes)], starts)
