"""Work is bounded, and no peer holds up another."""

import os
import signal
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from evolve import MAX_STEPS, MAX_WINDOW
from evolve.adapt.samples import SampleAdapter
from serve import Client, limits
from serve.process import ServerProcess
from serve.v1 import quickstudy_pb2 as pb
from serve.v1.quickstudy_pb2_grpc import QuickstudyStub
from tests.serve.helpers import X, eventually, refused, running, samples

ENDLESS = (*samples(0, MAX_WINDOW), MAX_STEPS)  # minutes of work


def test_an_adaptation_ends_with_its_deadline_and_changes_nothing(folder):
    with running(folder, window=MAX_WINDOW) as (server, client):
        with Client(str(server.address), timeout=1) as hasty, refused(StatusCode.DEADLINE_EXCEEDED):
            hasty.unit("regression", "u").adapt(*ENDLESS)
        eventually(lambda: server._under_way.used == 0)
        assert list(client.units("regression")) == []


def test_a_shutdown_stores_what_a_stream_has_no_time_to_learn(folder):
    with running(folder, window=MAX_WINDOW) as (server, _):
        client = Client(str(server.address))
        stream = client.unit("regression", "u").stream(MAX_STEPS)
        stream.adapt(*ENDLESS[:2])
        stream.predict(X)
    with running(folder, server.address, window=MAX_WINDOW) as (server, _), client:
        record, window = server.units.store.unit("regression", "u")
        assert (record.outcome.steps, len(window)) == (MAX_STEPS, MAX_WINDOW * 9 * 8)


def test_long_adaptations_hold_up_no_brief_one(own, monkeypatch):
    (server, client), end, learn = own, Event(), SampleAdapter.learn

    def held(model, rows, steps, *arguments):
        assert steps < MAX_STEPS or end.wait(30)
        return learn(model, rows, steps, *arguments)

    monkeypatch.setattr(SampleAdapter, "learn", held)
    with ThreadPoolExecutor(20) as pool:
        units = [client.unit("regression", f"long-{k}") for k in range(20)]
        long = [pool.submit(unit.adapt, *samples(0), MAX_STEPS) for unit in units]
        eventually(lambda: server._under_way.used == 20)
        client.unit("regression", "brief").adapt(*samples(0))
        assert not any(call.done() for call in long)
        end.set()


def test_a_burst_is_answered_or_refused_by_name(folder):
    with ServerProcess(folder) as server, grpc.insecure_channel(server.address) as channel:
        get, request = QuickstudyStub(channel).GetUnit, pb.UnitRequest(model="regression", unit="u")
        grpc.channel_ready_future(channel).result(30)
        server.process.send_signal(signal.SIGSTOP)  # so that they all arrive at once
        calls = [get.future(request, timeout=120) for _ in range(4_000)]
        server.process.send_signal(signal.SIGCONT)
        codes = Counter(call.code() for call in calls)
    assert codes.keys() <= {StatusCode.NOT_FOUND, StatusCode.RESOURCE_EXHAUSTED}


def test_calls_that_never_send_their_request_are_shed(own, monkeypatch):
    (server, client), end = own, Event()
    monkeypatch.setattr(limits, "SLOW_CALLS", 2)
    monkeypatch.setattr(limits, "SLOW_SECONDS", 0)
    with grpc.insecure_channel(str(server.address)) as channel:
        silent = channel.stream_unary("/grpc.health.v1.Health/Check")
        calls = [silent.future(iter(end.wait, True)) for _ in range(10)]
        eventually(lambda: len(server._router.arriving) == 10)
        server.scan()
        eventually(lambda: sum(call.done() for call in calls) == 8)
        assert len(client.models()) == 1
        end.set()


def test_an_idle_client_may_ping(server):
    ping = b"\0\0\x08\x06\0\0\0\0\0" + b"12345678"
    host, port = server.address.split(":")
    with ExitStack() as stack:
        peer = stack.enter_context(socket.create_connection((host, port), timeout=20))
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0")
        frames = stack.enter_context(peer.makefile("rb"))
        for _ in range(10):
            peer.sendall(ping)
            payload = b""
            while payload != b"12345678":
                header = frames.read(9)
                payload = frames.read(int.from_bytes(header[:3]))
                assert header[3] != 7, payload  # GOAWAY


@pytest.mark.parametrize("size", [1, MAX_WINDOW])
def test_a_step_keeps_to_the_timeout_and_loses_nothing(folder, size):
    with ServerProcess(folder) as server, Client(server.address, timeout=3) as client:
        unit = client.unit("regression", "u")
        with unit.stream() as stream:
            before = stream.predict(X)
            server.process.send_signal(signal.SIGSTOP)
            os.waitpid(server.process.pid, os.WUNTRACED)  # a signal takes a moment
            stream.adapt(*samples(0, size))
            with refused(StatusCode.DEADLINE_EXCEEDED, "no answer within 3 s"):
                stream.predict(X)
            server.process.send_signal(signal.SIGCONT)
        assert (unit.info().revision, unit.info().adaptation.samples) == (1, min(size, 128))
        assert not np.array_equal(unit.predict(X), before)
