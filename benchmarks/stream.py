"""One control step of an adapted lander on the stream, beside one call to MLServer or Triton."""

from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks import peer_servers as peers
from benchmarks.harness import PeerMissing, Row, interleave, skip, summarise
from benchmarks.service import OBSERVATION, adapted_lander, check_agreement, latencies

STEPS = 1_000  # in each round


def run() -> list[Row]:
    with ExitStack() as stack:
        unit, file = stack.enter_context(adapted_lander())
        contenders = {"ours": stack.enter_context(unit.stream()).predict}
        try:
            contenders["MLServer, unary"] = peers.unary(stack.enter_context(peers.mlserver(file)))
        except PeerMissing as error:
            skip("MLServer", error)
        try:
            triton = stack.enter_context(peers.triton(file))
            contenders["Triton, unary"] = peers.unary(triton)
            contenders["Triton, stream"] = stack.enter_context(peers.streaming(triton))
        except PeerMissing as error:
            skip("Triton", error)

        steps = {who: partial(predict, OBSERVATION) for who, predict in contenders.items()}
        first = {who: latencies(step, 200)[0] for who, step in steps.items()}
        rounds = interleave({who: partial(latencies, step, STEPS) for who, step in steps.items()})
        check_agreement(file, contenders)
    return [
        summarise(
            "stream",
            case,
            peer,
            np.percentile(rounds["ours"], percentile, axis=1),
            np.percentile(rounds[peer], percentile, axis=1),
            first_calls=(first["ours"], first[peer]),
        )
        for case, percentile in (("median", 50), ("99th percentile", 99))
        for peer in contenders
        if peer != "ours"
    ]
