"""One prediction of an adapted lander in one call, beside a bare grpcio handler."""

from functools import partial

import numpy as np

from benchmarks import peer_servers as peers
from benchmarks.harness import Row, interleave, summarise
from benchmarks.service import OBSERVATION, adapted_lander, check_agreement, latencies

CALLS, ROUNDS = 200, 61


def run() -> list[Row]:
    with adapted_lander() as (unit, file), peers.bare(file) as bare:
        contenders = {"ours": unit.predict, "bare": bare}
        calls = {who: partial(predict, OBSERVATION) for who, predict in contenders.items()}
        first = {who: latencies(call, CALLS)[0] for who, call in calls.items()}
        timers = {who: partial(latencies, call, CALLS) for who, call in calls.items()}
        rounds = interleave(timers, ROUNDS)
        check_agreement(file, contenders)
    row = summarise(
        "unary",
        "1 row, median",
        "bare grpcio handler",
        np.median(rounds["ours"], axis=1),
        np.median(rounds["bare"], axis=1),
        first_calls=(first["ours"], first["bare"]),
        note="the peer sends raw bytes, with no deadline, unit or check",
    )
    return [row]
