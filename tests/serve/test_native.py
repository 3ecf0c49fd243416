import subprocess
import sys
from datetime import UTC, datetime

import grpc
import numpy as np
import pytest
from grpc import StatusCode

import evolve
from benchmarks.service import transitions
from evolve import MAX_STEPS, Controller, InputError, Model
from serve import limits
from serve.v1 import quickstudy_pb2 as pb
from serve.v1.quickstudy_pb2_grpc import QuickstudyStub
from tests.serve.helpers import X, assert_close, refused, running, samples


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.address) as opened:
        yield opened


def test_models_are_listed_and_described(client, lander_model):
    model, info = Model.load(lander_model), client.model("lander")
    assert [each.name for each in client.models()] == ["lander", "regression"]
    assert (info.digest, info.inputs, info.outputs) == (model.digest, model.inputs, model.outputs)
    assert (info.dtype, info.learns_from, info.window) == (np.float32, "transitions", 128)
    assert info.metadata == model.metadata


@pytest.mark.parametrize("model", ["Lander", "", "lander/model", "../lander", "x" * 100_000])
def test_an_unknown_model_is_not_found(client, model):
    with refused(StatusCode.NOT_FOUND, "unknown model .*served: lander, regression"):
        client.unit(model, "eagle").predict(X)


def test_units_are_listed_in_pages_inspected_and_deleted(own):
    _, client = own
    names, started = [f"{i:03}" for i in range(7)], datetime.now(UTC)
    reports = [client.unit("regression", name).adapt(*samples(int(name))) for name in names]
    client.unit("regression", "only asked").predict(X)
    client.unit("regression", "only reset").reset()
    for page_size in (1, 3, 7, 5_000):
        listed = list(client.units("regression", page_size))
        assert [(u.name, u.adaptation) for u in listed] == list(zip(names, reports, strict=True))

    unit = client.unit("regression", "003")
    assert started <= unit.info().updated <= datetime.now(UTC)
    unit.reset()
    assert (unit.info().revision, unit.info().adaptation.samples) == (2, 0)
    unit.adapt(*samples(0))
    unit.delete()
    assert len(list(client.units("regression"))) == 6
    np.testing.assert_array_equal(unit.predict(X), client.unit("regression", "new").predict(X))
    for call in (unit.info, unit.delete):
        with refused(StatusCode.NOT_FOUND, "no unit '003'"):
            call()


def test_names_stay_text(own, folder):
    _, client = own
    names = ["../outside", "/abs", "a'); DROP TABLE units;--", "007", "7", "Ünit 🚀", "a", "A"]
    files = sorted(folder.rglob("*"))
    for seed, name in enumerate(names):
        client.unit("regression", name).adapt(*samples(seed, seed + 1))
    listed = {unit.name: unit.adaptation.samples for unit in client.units("regression")}
    assert listed == {name: seed + 1 for seed, name in enumerate(names)}
    assert sorted(folder.rglob("*")) == files


@pytest.mark.parametrize("bad", ["", "x" * 257, "two\nlines", 7])
def test_unusable_names_are_refused(client, bad):
    with pytest.raises(InputError, match="name"):
        client.unit("regression", bad)
    with pytest.raises(InputError, match="name"):
        client.predict_fleet("regression", [bad], X[:1])
    with pytest.raises(InputError, match="name"):
        client.adapt_fleet("regression", [bad], [X], [X[:, 0]])


def test_a_repeated_request_id_changes_nothing(client, name):
    unit = client.unit("regression", name)
    first = unit.adapt(*samples(0), request_id="a")
    unit.reset(request_id="b")
    unit.adapt(*samples(1, 3))
    assert unit.adapt(*samples(0), request_id="a") == first
    unit.reset(request_id="b")
    assert (unit.info().revision, unit.info().adaptation.samples) == (3, 3)

    unit.delete(request_id="c")
    unit.adapt(*samples(0), request_id="a")
    assert unit.adapt(*samples(2, 4)).samples == 4
    unit.delete(request_id="c")
    assert unit.info().revision == 1


def test_a_request_id_belongs_to_one_request_of_one_unit(client, name):
    unit = client.unit("regression", name)
    unit.adapt(*samples(0), request_id="1")
    client.unit("regression", name + "2").adapt(*samples(1), request_id="1")
    unit.reset(request_id="2")
    for call in (
        lambda: unit.adapt(*samples(1), request_id="1"),
        lambda: unit.delete(request_id="2"),
    ):
        with pytest.raises(InputError, match="different request"):
            call()


def test_a_fleet_gives_each_unit_its_own_weights(folder, regression_model):
    names, data = list("abcde"), [samples(seed, seed + 2) for seed in range(5)]
    twins = {name: Controller.load(regression_model) for name in [*names, "new"]}
    with running(folder, cache=2) as (server, client):
        reports = client.adapt_fleet("regression", names, *zip(*data, strict=True), steps=7)
        assert reports == [twins[n].adapt(*d, steps=7) for n, d in zip(names, data, strict=True)]
        asked = ["e", "new", "a", "c", "a", "b"]
        expected = np.array([twins[name].predict(x) for name, x in zip(asked, X, strict=True)])
        assert_close(client.predict_fleet("regression", asked, X), expected)
        assert client.predict_fleet("regression", [], X[:0]).shape == (0, 1)
        assert len(server.units.cache) == 2


def test_a_fleet_of_landers(client, name, lander_model):
    flown = [transitions(0), transitions(1)]
    reports = client.adapt_fleet_to_transitions(
        "lander", [name, name + "2"], *zip(*flown, strict=True)
    )
    assert reports == [Controller.load(lander_model).adapt_to_transitions(*f) for f in flown]


def test_a_fleet_is_adapted_whole_or_not_at_all(own):
    _, client = own
    x, y = samples(0)
    for cause, units, ys in (
        ("unit 'b': y has NaN", ["a", "b"], [y, y * np.nan]),
        ("unit 'b': .*overflows", ["a", "b"], [y, y + 1e38]),
        ("unit 'a': it is named twice", ["a", "a"], [y, y]),
        ("3 units came with data for 2", ["a", "b", "c"], [y, y]),
        ("one entry for each unit", ["a", "b"], [y]),
        ("not the one string", "ab", [y, y]),
    ):
        with pytest.raises(InputError, match=cause):
            client.adapt_fleet("regression", units, [x, x], ys)
    with pytest.raises(InputError, match="6 rows for 2 units"):
        client.predict_fleet("regression", ["a", "b"], X)
    assert list(client.units("regression")) == []


def test_limits_are_refused_by_name(client, channel, name):
    many, full = [str(i) for i in range(limits.FLEET_UNITS + 1)], StatusCode.RESOURCE_EXHAUSTED
    with refused(full, "10,001 units in one call exceed the limit of 10,000"):
        client.predict_fleet("regression", many, X)
    with refused(full, "steps in one call"):
        client.adapt_fleet("regression", many[:101], [X] * 101, [X[:, 0]] * 101, MAX_STEPS)
    with refused(full, "1,000,001 rows"):
        client.unit("lander", name).predict(np.zeros((limits.ROWS + 1, 3)))
    with pytest.raises(grpc.RpcError, match="larger than max") as caught:
        channel.unary_unary("/quickstudy.v1.Quickstudy/Predict")(bytes(limits.MESSAGE_BYTES + 1))
    assert caught.value.code() is full


def test_the_number_of_units_is_limited(folder):
    with running(folder, max_units=2) as (_, client):
        a, b, c = (client.unit("regression", name) for name in "abc")
        for unit in (a, b, a):
            unit.adapt(*samples(0))
        with refused(StatusCode.RESOURCE_EXHAUSTED, "3 stored units exceed the limit of 2"):
            c.adapt(*samples(0))
        b.delete()
        assert c.adapt(*samples(0)).samples == 10


def test_a_bare_stub_may_leave_out_unit_shape_and_steps(channel, name, regression_model):
    stub, x = QuickstudyStub(channel), pb.Tensor(values=X[0])
    response = stub.Predict(pb.PredictRequest(model="regression", input=x))
    assert response.revision == 0
    assert_close(
        np.float32(response.output.values), Controller.load(regression_model).predict(X[0])
    )
    experience = {"samples": {"x": x, "y": {"values": [0.5]}}}
    report = stub.Adapt(pb.AdaptRequest(model="regression", unit=name, experience=experience))
    assert (report.samples, report.steps, report.revision) == (1, 10, 1)


def test_a_float64_model_loses_no_bit_on_the_wire(tmp_path):
    evolve.run("lander-classic", out=tmp_path / "classic", generations=1, progress=False)
    model = Model.load(tmp_path / "classic/model.onnx")
    x = np.random.default_rng(0).uniform(-1e-3, 1e-3, (5, len(model.inputs)))
    with running(tmp_path) as (_, client), client.unit("classic", "u").stream() as stream:
        for predict in (client.unit("classic", "u").predict, stream.predict):
            np.testing.assert_array_equal(predict(x), model.runtime.predict(x), strict=True)
            one = model.runtime.predict(x[:1])[0]
            np.testing.assert_array_equal(predict(x[0]), one, strict=True)
        fleet = client.predict_fleet("classic", list("abcde"), x)
        np.testing.assert_allclose(fleet, model.runtime.predict(x), atol=1e-9, strict=True)


def predicting(**tensor):
    return pb.PredictRequest(model="regression", input=tensor).SerializeToString()


@pytest.mark.parametrize(
    ("method", "message", "cause"),
    [
        ("Predict", b"\xff\xff\xff", "not a PredictRequest"),
        ("Predict", predicting(values=[1] * 8, shape=[2, 8]), "but 8 values"),
        ("Predict", predicting(shape=[0] + [2**32 - 1] * 4), "shape"),
        ("Predict", predicting(shape=[9] * 10_000), "10000 dimensions"),
        ("Adapt", pb.AdaptRequest(model="lander", unit="u").SerializeToString(), "neither"),
        ("Adapt", pb.AdaptRequest(model="lander", steps=-1).SerializeToString(), "steps"),
    ],
    ids=range(6),
)
def test_malformed_requests_are_invalid_arguments(channel, method, message, cause):
    with pytest.raises(grpc.RpcError, match=cause) as caught:
        channel.unary_unary(f"/quickstudy.v1.Quickstudy/{method}")(message)
    assert caught.value.code() is StatusCode.INVALID_ARGUMENT


def test_imports_stay_light():
    code = """if True:
        import sys, serve
        assert not {"numba", "onnx", "onnxruntime", "gymnasium"} & set(sys.modules)
        import serve.server
        searching = {"evolve.methods", "evolve.runs", "evolve.analysis", "evolve.problems"}
        assert not {"pandas", "matplotlib", "cmaes", *searching} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
