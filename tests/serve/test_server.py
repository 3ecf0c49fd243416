"""The server as its operator meets it."""

import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_tools import protoc
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.service import transitions
from evolve import MAX_STEPS, InputError
from serve import Client, ServiceError, inference
from serve.__main__ import main
from serve.address import Address
from serve.changes import Changes
from serve.errors import StartError
from serve.process import ServerProcess
from serve.server import Server, Settings
from serve.units import Units
from serve.v1 import quickstudy_pb2 as pb
from tests.serve.helpers import LOOPBACK, X, eventually, refused, running, samples


def scrape(address):
    connection = HTTPConnection(*address, timeout=20)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_it_listens_on_loopback_and_opens_nothing_else(server, client):
    assert next(p.default for p in main.params if p.name == "listen") == "127.0.0.1:50051"
    client.models()
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.port for each in sockets} == {Address.parse(server.address).port}
    assert all(each.laddr.ip.endswith("127.0.0.1") for each in sockets)


def test_health(server):
    with grpc.insecure_channel(server.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        for service in ("", "quickstudy.v1.Quickstudy", "lander"):
            reply = check(health_pb2.HealthCheckRequest(service=service))
            assert reply.status == reply.SERVING
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(health_pb2.HealthCheckRequest(service="rover"))


def test_reflection_describes_every_service(server):
    with grpc.insecure_channel(server.address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        methods = {
            method.name
            for name in database.get_services()
            for method in pool.FindServiceByName(name).methods
        }
    assert {"Control", "ModelInfer", "Check", "ServerReflectionInfo"} <= methods


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl(server):
    request = '{"model": "lander", "input": {"values": [100, -10, 50]}}'
    method = "quickstudy.v1.Quickstudy/Predict"
    reply = subprocess.check_output(
        ["grpcurl", "-plaintext", "-d", request, server.address, method]
    )
    assert b"DATA_TYPE_FLOAT32" in reply


def test_metrics(folder):
    with running(folder, metrics=LOOPBACK) as (server, client):
        unit = client.unit("regression", "u")
        unit.adapt(*samples(0))
        with pytest.raises(InputError):
            unit.predict([1.0])
        with unit.stream() as stream:
            stream.predict(X)
            found = scrape(server.metrics.address)
    assert found["quickstudy_call_seconds_count", "OK", "Adapt"] == 1
    assert found["quickstudy_call_seconds_count", "INVALID_ARGUMENT", "Predict"] == 1
    assert found["quickstudy_call_seconds_count", "OK", "Control"] == 2
    assert found["quickstudy_units",] == found["quickstudy_streams",] == 1


def test_a_fault_in_the_server_is_logged_and_not_shown(own, monkeypatch, caplog):
    monkeypatch.setattr(Units, "predict_checked", lambda *_: {}["a secret"])
    with refused(StatusCode.INTERNAL, "^the server failed; its log has the cause$"):
        own[1].unit("regression", "u").predict(X)
    assert "a secret" in caplog.text


def test_a_port_or_a_store_in_use(own, folder):
    taken, state = own[0].address, folder / ".other"
    for settings, cause in (
        (Settings(folder, LOOPBACK), "in use by another server"),
        (Settings(folder, taken, state), "already in use"),
        (Settings(folder, taken._replace(host="localhost"), state), "already in use"),
        (Settings(folder, LOOPBACK, state, metrics=taken), "metrics.*in use"),
    ):
        with pytest.raises(StartError, match=cause):
            Server(settings)


def test_the_command_fails_without_a_traceback(server, shared_folder):
    command = [sys.executable, "-m", "serve", shared_folder, "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: the store in")


def test_it_picks_up_a_model_and_drains_on_sigterm(folder, lander_model):
    with (
        (folder / "log").open("wb") as log,
        ServerProcess(folder, "--metrics=127.0.0.1:0", log=log) as server,
        Client(server.address, retry_for=0) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        shutil.copy(lander_model, folder / "lander.onnx")
        eventually(lambda: len(client.models()) == 2)
        metrics = Address.parse((folder / "log").read_text().split("metrics on ")[1].split()[0])
        stream = client.unit("regression", "streaming").stream()
        stream.adapt(*samples(0))
        stream.predict(X)
        flown = [[part] * 3 for part in transitions(0)]
        long = pool.submit(
            client.adapt_fleet_to_transitions, "lander", list("abc"), *flown, MAX_STEPS
        )
        eventually(lambda: scrape(metrics)["quickstudy_changes",] == 1)
        server.process.send_signal(signal.SIGTERM)
        assert [report.steps for report in long.result()] == [MAX_STEPS] * 3
        assert server.process.wait(30) == 0
        with refused(StatusCode.UNAVAILABLE):
            stream.predict(X)
    assert "Traceback" not in (folder / "log").read_text()
    with running(folder) as (_, client):
        assert [unit.name for unit in client.units("lander")] == list("abc")
        assert client.unit("regression", "streaming").info().revision == 1


def test_the_client_retries_with_the_same_request_id(own, monkeypatch):
    adapt, calls = Changes.adapt, []

    def lose_the_first_replies(*arguments):
        calls.append(adapt(*arguments))
        if len(calls) < 3:
            raise ServiceError("lost", StatusCode.UNAVAILABLE)
        return calls[-1]

    monkeypatch.setattr(Changes, "adapt", lose_the_first_replies)
    with Client(str(own[0].address)) as client:
        assert client.unit("regression", "u").adapt(*samples(0)).samples == 10
        assert (len(calls), client.unit("regression", "u").info().revision) == (3, 1)


def test_a_client_outlives_a_restart(folder):
    with running(folder) as (server, _):
        client = Client(str(server.address))
        unit = client.unit("regression", "u")
        unit.adapt(*samples(0))
        stream = unit.stream()
        before = stream.predict(X)
    with refused(StatusCode.UNAVAILABLE):
        stream.predict(X)
    with running(folder, server.address), client, stream:
        np.testing.assert_array_equal(unit.predict(X), before)
        np.testing.assert_array_equal(stream.predict(X), before)


def test_a_proxy_in_the_environment_gets_no_loopback_call(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with Client(server.address, timeout=5) as client:
            assert len(client.models()) == 2


def test_the_committed_stubs_match_the_protos(tmp_path):
    protos, out = Path(__file__).parents[2] / "protos", tmp_path / "set"
    for file in (pb.DESCRIPTOR, inference.SERVICE.file):
        assert protoc.main(["protoc", f"-I{protos}", f"-o{out}", file.name]) == 0
        (fresh,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
        committed = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for message in [*fresh.message_type, *committed.message_type]:
            for part in [message, *message.nested_type]:
                for field in [*part.field, *(f for n in part.nested_type for f in n.field)]:
                    field.ClearField("json_name")  # which generated code leaves out
        assert fresh == committed
