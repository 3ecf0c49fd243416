"""The independent random streams of a run."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """No draw that scores a winner is ever seen by the search, whatever the seeds."""

    SEARCH = 0
    TRAINING = 1
    VALIDATION = 2
    TEST = 3

    def rng(self, *seeds: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=(self.value,)))
