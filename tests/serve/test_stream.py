import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.service import transitions
from evolve import Controller, InputError
from evolve.adapt.samples import SampleAdapter
from serve import Client, ServiceError, limits
from serve.process import ServerProcess
from serve.units import Units
from serve.v1 import quickstudy_pb2 as pb
from serve.v1.quickstudy_pb2_grpc import QuickstudyStub
from tests.serve.helpers import X, assert_close, eventually, refused, running, samples


@pytest.fixture
def slow_learning(own, monkeypatch):
    """Learning that begins, and then lasts until the test ends it."""
    begun, end, learn = Event(), Event(), SampleAdapter.learn

    def held(*arguments):
        begun.set()
        assert end.wait(30)
        return learn(*arguments)

    monkeypatch.setattr(SampleAdapter, "learn", held)
    yield begun, end
    end.set()


def test_a_stream_predicts_as_the_unit_does_and_follows_its_changes(client, name):
    unit = client.unit("regression", name)
    with unit.stream() as stream:
        np.testing.assert_array_equal(stream.predict(X[0]), unit.predict(X[0]), strict=True)
        unit.adapt(*samples(0))
        np.testing.assert_array_equal(stream.predict(X), unit.predict(X), strict=True)
        assert stream.revision == 1


def test_learning_in_flight_ends_as_one_call_would(client, name, lander_model):
    unit, twin, flown = client.unit("lander", name), Controller.load(lander_model), transitions(3)
    with unit.stream(steps=5) as stream:
        for observation, action, following in zip(*flown, strict=True):
            stream.predict(observation)
            stream.adapt_to_transitions(observation, action, following)
    assert unit.info().adaptation == twin.adapt_to_transitions(*flown, steps=5)
    assert_close(unit.predict(flown[0]), twin.predict(flown[0]))


def test_learning_in_flight_holds_up_no_action(own, slow_learning):
    (_, client), (begun, end) = own, slow_learning
    unit = client.unit("regression", "u")
    with unit.stream() as stream:
        stream.adapt(*samples(0))
        inherited = stream.predict(X)
        assert begun.wait(20)
        for seed in (1, 2):
            stream.adapt(*samples(seed))
            np.testing.assert_array_equal(stream.predict(X), inherited)
        end.set()
        eventually(lambda: not np.array_equal(stream.predict(X), inherited))
    assert unit.info().adaptation.samples == 30


def test_bad_experience_is_reported_and_the_loop_goes_on(client, name):
    unit = client.unit("regression", name)
    stream = unit.stream()
    stream.adapt_to_transitions(X, X[:, 0], X)
    stream.predict(X)
    stream.adapt(*samples(0))
    with pytest.warns(UserWarning, match="takes no transitions"):
        assert stream.predict(X).shape == (6, 1)
    with pytest.raises(InputError, match="takes no transitions"):
        stream.close()
    assert unit.info().adaptation.samples == 10


def test_a_stream_recovers_from_a_bad_input(client, name):
    unit = client.unit("regression", name)
    with unit.stream() as stream:
        stream.adapt(*samples(0))
        with pytest.raises(InputError, match="NaN"):
            stream.predict(X * np.nan)
        np.testing.assert_array_equal(stream.predict(X), unit.predict(X))
    assert unit.info().adaptation.samples == 10


@pytest.fixture
def stalling(own, monkeypatch):
    """A unit, and a switch that has its next prediction run an action and then stall."""
    end, predict, actions = Event(), Units.predict_checked, []

    def stalled(*arguments):
        if actions:
            actions.pop()()
            end.wait(30)
        return predict(*arguments)

    monkeypatch.setattr(Units, "predict_checked", stalled)
    yield own[1].unit("regression", "u"), actions.append
    end.set()


def test_a_step_interrupted_by_ctrl_c_does_not_answer_the_next(stalling):
    unit, stall_after = stalling
    with unit.stream() as stream:
        stall_after(lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            stream.predict(X[0])
        np.testing.assert_array_equal(stream.predict(X[1]), unit.predict(X[1]))


def test_closing_the_client_ends_a_step_on_another_thread(own, stalling):
    unit, stall_after = stalling
    stream = unit.stream()
    stall_after(own[1].close)
    with refused(StatusCode.CANCELLED, "client was closed"):
        stream.predict(X)


def test_a_forgotten_stream_is_freed_and_holds_up_no_exit(own):
    server, client = own
    code = f"import serve; kept = serve.Client('{server.address}').unit('regression', 'u').stream()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    client.unit("regression", "u").stream().predict(X)
    eventually(lambda: server._streams.used == 0)


def test_a_stream_keeps_its_model_and_unit(server, client):
    with refused(StatusCode.NOT_FOUND, "unknown model"):
        client.unit("rover", "a").stream()
    requests = [pb.ControlRequest(model="lander", unit="a"), pb.ControlRequest(unit="b")]
    with grpc.insecure_channel(server.address) as channel:
        assert list(QuickstudyStub(channel).Control(iter([]))) == []
        with pytest.raises(grpc.RpcError, match="stays with"):
            list(QuickstudyStub(channel).Control(iter(requests)))


def test_streams_are_limited_and_a_disconnect_frees_one(folder):
    def opens():
        try:
            client.unit("regression", "b").stream().close()
        except ServiceError:
            return False
        return True

    with running(folder, max_streams=1) as (server, client):
        with Client(str(server.address)) as leaving:
            stream = leaving.unit("regression", "a").stream()
            stream.adapt(*samples(0))
            stream.predict(X)
            with refused(StatusCode.RESOURCE_EXHAUSTED, "2 open streams exceed the limit of 1"):
                client.unit("regression", "b").stream()
        eventually(opens)
        assert client.unit("regression", "a").info().adaptation.samples == 10


def test_idle_streams_and_a_long_adaptation_starve_nobody(own, slow_learning):
    (server, client), (begun, end) = own, slow_learning
    with ExitStack() as stack:
        for i in range(200):
            stack.enter_context(client.unit("regression", f"idle-{i}").stream())
        slow = client.unit("regression", "slow")
        adapting = stack.enter_context(ThreadPoolExecutor(1)).submit(slow.adapt, *samples(0))
        assert begun.wait(20)
        np.testing.assert_array_equal(client.unit("regression", "u").predict(X), slow.predict(X))
        channel = stack.enter_context(grpc.insecure_channel(str(server.address)))
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.SERVING
        assert not adapting.done()
        end.set()


def test_too_many_changes_are_refused_and_not_queued(folder, monkeypatch):
    monkeypatch.setattr(limits, "CHANGES", 1)
    with running(folder) as (server, client), server._under_way.take():
        with refused(StatusCode.RESOURCE_EXHAUSTED, "changes under way"):
            client.unit("regression", "a").adapt(*samples(0))
        assert client.unit("regression", "a").predict(X).shape == (6, 1)


def test_experience_outlives_kills_and_counts_once(folder):
    x, y = samples(0, 120)
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess(folder))
        unit = stack.enter_context(Client(server.address)).unit("regression", "u")
        with unit.stream() as stream:
            for k in range(120):
                stream.adapt(x[k], y[k])
                with suppress(ServiceError):
                    stream.predict(X)
                if k % 40 == 30:
                    server.kill()
                if k % 40 == 39:
                    server = stack.enter_context(ServerProcess(folder, "--listen", server.address))
        twin = Controller.load(folder / "regression/model.onnx")
        assert unit.info().adaptation == twin.adapt(x, y)


def test_a_close_that_failed_can_be_repeated(folder):
    with running(folder) as (server, _):
        client = Client(str(server.address), retry_for=2)
        stream = client.unit("regression", "u").stream()
    stream.adapt(*samples(0))
    for _ in range(2):
        with refused(StatusCode.UNAVAILABLE):
            stream.close()
    with running(folder, server.address), client:
        stream.close()
        assert client.unit("regression", "u").info().adaptation.samples == 10


def test_a_failure_to_learn_outlives_a_reconnection_and_spares_the_sound_rows(client, name):
    unit = client.unit("regression", name)
    stream = unit.stream()
    for offset in (0, 1e38, 0):
        stream.adapt(X, np.full(6, offset))
    with pytest.raises(InputError, match="NaN"):
        stream.predict(X * np.nan)
    for _ in range(2):
        with pytest.raises(InputError, match="overflows"):
            stream.close()
    assert unit.info().adaptation.samples == 12


def test_an_error_in_the_loop_loses_no_experience_and_a_closed_client_says_so(own):
    unit = own[1].unit("regression", "u")
    with suppress(ZeroDivisionError), unit.stream() as stream:
        stream.adapt(*samples(0))
        raise ZeroDivisionError
    assert unit.info().adaptation.samples == 10
    stream = unit.stream()
    stream.adapt(*samples(1))
    own[1].close()
    with refused(StatusCode.CANCELLED, "client was closed"):
        stream.close()
