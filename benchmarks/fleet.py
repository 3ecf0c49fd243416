"""Predictions a second for 1,000 adapted landers a message, beside Triton's requests a second.

A Triton request has one set of weights, so there a request stands for one unit. Triton gets its
best: requests encoded beforehand and pipelined on streams, and the fastest of several settings.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path

import grpc
import numpy as np

from benchmarks import peer_servers as peers
from benchmarks.harness import PeerMissing, Row, compare, seconds_per_call, skip
from benchmarks.service import OBSERVATION, check_agreement, models, served, transitions
from evolve import Controller, Model

UNITS = 1_000
TRITON_SETTINGS = [(False, 1), (False, 2), (True, 1), (True, 2)]  # dynamic batching, instances
STREAMS = (1, 2, 4)


def flood(channel: grpc.Channel, streams: int) -> None:
    """Have UNITS requests answered, without waiting between them."""
    request = peers.request_for(OBSERVATION).SerializeToString()
    infer = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")

    def one_stream(count: int) -> None:
        responses = list(infer(repeat(request, count)))
        last = peers.oip.ModelStreamInferResponse.FromString(responses[-1])
        assert len(responses) == count
        assert peers.output_of(last.infer_response).size == 1, last.error_message

    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(one_stream, [UNITS // streams] * streams))


def tune_triton(file: Path) -> list[tuple[bool, int, int]]:
    """Its settings, the fastest first."""
    seconds = {}
    for batching, instances in TRITON_SETTINGS:
        with dropped_aloud(), peers.triton(file, batching, instances) as channel:
            for streams in STREAMS:
                tries = [seconds_per_call(lambda n=streams: flood(channel, n)) for _ in range(4)]
                seconds[batching, instances, streams] = min(tries)
    return sorted(seconds, key=seconds.__getitem__)


@contextmanager
def dropped_aloud() -> Iterator[None]:
    """Triton now and then drops its connection under a flood."""
    try:
        yield
    except grpc.RpcError as error:
        skip("one try of Triton", error.details())


def run() -> list[Row]:
    with models("lander") as folder:
        for settings in tune_triton(folder / "lander/model.onnx"):
            with dropped_aloud():
                return measure(folder, *settings)
    raise PeerMissing("Triton failed with every setting")


def measure(folder: Path, batching: bool, instances: int, streams: int) -> list[Row]:
    names = [f"lander-{i:04}" for i in range(UNITS)]
    flown = [transitions(seed) for seed in range(UNITS)]
    x = np.random.default_rng(0).uniform((0, -50, 0), (300, 0, 100), (UNITS, 3)).astype(np.float32)
    with ExitStack() as stack:
        file = folder / "lander/model.onnx"
        triton = stack.enter_context(peers.triton(file, batching, instances))
        _, client = stack.enter_context(served(folder))
        client.adapt_fleet_to_transitions("lander", names, *zip(*flown, strict=True))
        rows = compare(
            "fleet",
            f"{UNITS:,} adapted units a message",
            lambda: client.predict_fleet("lander", names, x),
            {"Triton, pipelined": lambda: flood(triton, streams)},
            round_seconds=0.5,
            per_call=(UNITS, "predictions"),
            note=f"Triton: {batching=}, {instances=}, {streams=}",
        )
        check_agreement(file, {"Triton": peers.unary(triton)})
        y, model = client.predict_fleet("lander", names, x), Model.load(file)
        for i, data in enumerate(flown):
            local = Controller(model)
            local.adapt_to_transitions(*data)
            np.testing.assert_allclose(y[i], local.predict(x[i]), atol=1e-4)
    return rows
