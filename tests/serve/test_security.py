import ssl
from contextlib import closing
from http.client import HTTPSConnection
from socket import create_connection

import grpc
import pytest
import trustme
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import InferenceServerClient, InferenceServerException

from evolve import InputError
from serve import Client
from serve.address import Address
from serve.errors import StartError
from serve.security import Security
from serve.server import Server, Settings
from tests.serve.helpers import LOOPBACK, X, refused, running

TOKEN = "a-token-that-is-long-enough"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, ours, theirs = tmp_path_factory.mktemp("keys"), trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca")
    theirs.cert_pem.write_to_path(folder / "other-ca")
    for name, authority in (("server", ours), ("client", ours), ("stranger", theirs)):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / name)
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    (folder / "tokens").write_bytes(f"\ufeff# ours\r\n\r\n {TOKEN} \r\n{TOKEN}-2".encode())
    return folder


def tls(keys, **more):
    return Security(keys / "server", keys / "server.key", **more)


def answers(server, **options):
    with Client(str(server.address), retry_for=0, **options) as client:
        with client.unit("regression", "u").stream() as stream:
            assert stream.predict(X).shape == (6, 1)
        return len(client.models()) == 1


def test_tls(folder, keys):
    with running(folder, security=tls(keys)) as (server, _):
        assert answers(server, ca=keys / "ca")
        for options in ({}, {"tls": True}, {"ca": keys / "other-ca"}):
            with refused(StatusCode.UNAVAILABLE):
                answers(server, **options)


def test_mutual_tls_guards_calls_and_metrics(folder, keys):
    def scrape(context):
        connection = HTTPSConnection(*server.metrics.address, context=context, timeout=20)
        try:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()
        finally:
            connection.close()

    ca = keys / "ca"
    with running(folder, security=tls(keys, client_ca=ca), metrics=LOOPBACK) as (server, _):
        assert answers(server, ca=ca, cert=keys / "client", key=keys / "client.key")
        for options in ({}, {"cert": keys / "stranger", "key": keys / "stranger.key"}):
            with refused(StatusCode.UNAVAILABLE):
                answers(server, ca=ca, **options)
        context = ssl.create_default_context(cafile=ca)
        with pytest.raises((ssl.SSLError, ConnectionError)):
            scrape(context)
        context.load_cert_chain(keys / "client", keys / "client.key")
        assert b"quickstudy_models 1.0" in scrape(context)


def test_tokens_guard_everything_but_the_health_check(folder, keys, caplog):
    caplog.set_level("DEBUG", "serve")
    with running(folder, security=Security(token_file=keys / "tokens")) as (server, anonymous):
        assert answers(server, token=TOKEN)
        assert answers(server, token=f"{TOKEN}-2\n")
        for token in (None, TOKEN[:-1], "# ours"):
            with refused(StatusCode.UNAUTHENTICATED, "bearer token"):
                answers(server, token=token)
        with refused(StatusCode.UNAUTHENTICATED):
            anonymous.unit("regression", "u").reset()
        with InferenceServerClient(str(server.address)) as stock:
            assert stock.is_server_ready({"authorization": f"Bearer {TOKEN}"})
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                stock.get_model_metadata("regression")
        with grpc.insecure_channel(str(server.address)) as channel:
            assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
    assert "no valid token" in caplog.text
    assert TOKEN[:-1] not in caplog.text


# The rule is a function of the address's text: these tests bind and dial nothing.
@pytest.mark.parametrize("text", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.example:1"])
def test_beyond_loopback_needs_encryption_and_authentication(keys, text, caplog):
    beyond, tokens = Address.parse(text), keys / "tokens"
    for security, missing in (
        (Security(), "without encryption .* and authentication"),
        (Security(token_file=tokens), r"without encryption \([^)]*\);"),
        (tls(keys), "without authentication"),
    ):
        with pytest.raises(StartError, match=missing):
            security.check(beyond, None)
    with pytest.raises(StartError, match="metrics take no token"):
        tls(keys, token_file=tokens).check(LOOPBACK, beyond)
    tls(keys, token_file=tokens).check(beyond, LOOPBACK)
    tls(keys, client_ca=keys / "ca").check(beyond, beyond)
    assert not caplog.text
    Security(insecure=True).check(beyond, None)
    assert "beyond loopback" in caplog.text


def test_the_server_and_the_client_apply_the_rule_before_any_socket(folder, monkeypatch):
    monkeypatch.setattr(Address, "is_loopback", False)  # so loopback stands in for the network
    with pytest.raises(StartError, match="--insecure"):
        Server(Settings(folder, LOOPBACK))
    assert not (folder / ".state").exists()
    with pytest.raises(InputError, match="in the clear"):
        Client(str(LOOPBACK), token=TOKEN)


@pytest.mark.parametrize("text", ["127.0.0.1:1", "127.8.9.1:1", "[::1]:1", "localhost:1"])
def test_loopback_needs_nothing(text):
    assert str(Address.parse(text)) == text
    Security().check(Address.parse(text), None)


@pytest.mark.parametrize("text", ["50051", ":1", "host", "a:70000", "::1", "http://a:1", "unix:/a"])
def test_other_addresses_are_refused(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        Address.parse(text)


def test_unusable_files_are_named(folder, keys):
    (folder / "short").write_text("\nsecret\n")
    (folder / "none").write_text("# to do\n")
    for security, cause in (
        (Security(tls_cert=keys / "server"), "go together"),
        (Security(client_ca=keys / "ca"), "needs --tls-cert"),
        (Security(keys / "server", keys / "client.key"), "cannot use .*client.key"),
        (tls(keys, client_ca=keys / "tokens"), "cannot use .*tokens as PEM"),
        (Security(token_file=folder / "short"), "line 2: a token is at least 16"),
        (Security(token_file=folder / "none"), "holds no token"),
    ):
        with pytest.raises(StartError, match=cause):
            Server(Settings(folder, LOOPBACK, security=security))


def test_a_silent_peer_holds_up_no_scrape(folder, keys, monkeypatch):
    monkeypatch.setattr("serve.metrics.PEER_SECONDS", 600)
    context = ssl.create_default_context(cafile=keys / "ca")
    with running(folder, security=tls(keys), metrics=LOOPBACK) as (server, _):
        address = server.metrics.address
        with (
            create_connection(address),
            closing(HTTPSConnection(*address, context=context, timeout=20)) as scraper,
        ):
            scraper.request("GET", "/metrics")
            assert b"quickstudy_models 1.0" in scraper.getresponse().read()
