"""The base of every group of settings, and the independent random streams of a run."""

from enum import IntEnum
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Hidden = Annotated[tuple[Annotated[int, Field(ge=1, le=200)], ...], Field(max_length=4)]


class Options(BaseModel):
    """Settings of a run, a problem or a method. Users give them all side by side, by name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Stream(IntEnum):
    """No draw that scores a winner is ever seen by the search, whatever the seeds."""

    SEARCH = 0
    TRAINING = 1
    VALIDATION = 2
    TEST = 3

    def rng(self, *seeds: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seeds, spawn_key=(self.value,)))
