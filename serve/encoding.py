"""Users' arguments as parts of a request. The server checks them, as `Controller` would."""

import json
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from evolve import Coding, as_rows, coded, is_plain
from serve.channel import Channel
from serve.v1 import quickstudy_pb2 as pb
from serve.wire import pack


class Encoder:
    """For one model."""

    def __init__(self, channel: Channel, model: str) -> None:
        self._channel, self.model = channel, model

    def tensor(self, name: str, values: ArrayLike, side: str = "inputs") -> pb.Tensor:
        if is_plain(values):
            with suppress(TypeError, ValueError):
                return pack(values)
        # Not plain numbers, or named ones: the common check converts them, or says what is wrong.
        info = self._channel.call("GetModel", pb.GetModelRequest(model=self.model))
        columns, codings = getattr(info, side), json.loads(info.metadata_json).get("codings", {})
        values = coded(
            name, values, columns, {key: Coding(**each) for key, each in codings.items()}
        )
        return pack(as_rows(name, values, columns, np.float64).reshape(np.shape(values)))

    def samples(self, x: ArrayLike, y: ArrayLike) -> pb.Experience:
        return pb.Experience(
            samples=pb.Samples(x=self.tensor("x", x), y=self.tensor("y", y, "outputs"))
        )

    def transitions(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike
    ) -> pb.Experience:
        transitions = pb.Transitions(
            observations=self.tensor("observations", observations),
            actions=self.tensor("actions", actions, "outputs"),
            next_observations=self.tensor("next_observations", next_observations),
        )
        return pb.Experience(transitions=transitions)
