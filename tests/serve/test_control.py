"""An adaptive policy behaves in the service as it does in process."""

import shutil

import numpy as np
import pytest

import evolve
from evolve import Controller, Model
from tests.motors import driven
from tests.nets import random_genome
from tests.serve.helpers import running


@pytest.fixture
def folder(tmp_path, motor_model):
    shutil.copy(motor_model, tmp_path / "motor.onnx")
    return tmp_path


def test_calls_give_the_local_unit_and_a_restart_restores_it(folder, motor_model):
    local, log = Controller.load(motor_model), driven(Controller.load(motor_model), 0, steps=300)
    for rows in (slice(1), slice(1, 200), slice(200, 300)):
        with running(folder) as (_, client):
            remote = client.unit("motor", "a")
            report = remote.adapt_to_transitions(*log.transitions(rows))
            assert report == local.adapt_to_transitions(*log.transitions(rows))
            x = log.following[rows][-1]
            np.testing.assert_allclose(remote.predict(x), local.predict(x), atol=1e-3)
            remote.save(folder / "remote")
        local.save(folder / "local")
        assert (folder / "remote").read_bytes() == (folder / "local").read_bytes()


def test_on_a_stream_a_transition_counts_for_the_action_that_it_travels_with(own, motor_model):
    remote = own[1].unit("motor", "a")
    with remote.stream() as stream:
        for seed in range(3):
            stream.reset()
            local = Controller.load(motor_model)
            expected = driven(local, seed, steps=200)
            np.testing.assert_array_equal(driven(stream, seed, steps=200).actions, expected.actions)
    assert remote.info().adaptation == expected.reports[-1]


def test_each_unit_of_a_fleet_recalls_its_own_transition(own, motor_model):
    units, names = [Controller.load(motor_model) for _ in range(40)], list(map(str, range(40)))
    logs = [driven(unit, seed, steps=3) for seed, unit in enumerate(units)]
    own[1].adapt_fleet_to_transitions(
        "motor", names, *zip(*(log.transitions() for log in logs), strict=True)
    )
    x = np.array([log.following[-1] for log in logs])
    expected = [unit.predict(row) for unit, row in zip(units, x, strict=True)]
    np.testing.assert_allclose(own[1].predict_fleet("motor", names, x), expected, atol=1e-4)


def test_a_new_version_learns_from_the_rows_that_told_most(own, folder, motor_model):
    client, log = own[1], driven(Controller.load(motor_model), 1, steps=2_000)
    remote = client.unit("motor", "a")
    remote.adapt_to_transitions(*log.transitions())
    old = Model.load(motor_model)
    new = old.to_bytes(old.genome.genes * np.float32(1.0001))
    (folder / "new").write_bytes(new)
    (folder / "new").replace(folder / "motor.onnx")
    own[0].scan()
    own[0].scan()  # a file must stay the same between two looks
    assert client.model("motor").digest == Model(new).digest
    told, x = Controller(Model(new)), [[0, 30], [10, 12], [-40, -41]]
    unadapted = told.predict(x)
    told.adapt_to_transitions(*log.transitions())
    miss = np.abs(remote.predict(x) - told.predict(x)).max()
    assert miss < 0.1 * np.abs(unadapted - told.predict(x)).max()
    assert remote.info().adaptation.samples == evolve.WINDOW


@pytest.mark.parametrize("earlier", [{"learns_from": None}, {"fixed": True}])
def test_an_adaptive_policy_may_replace_a_fixed_one(earlier, folder, motor_model):
    card, fixed = Model.load(motor_model).card, random_genome(0, inputs=2, outputs=1)
    (folder / "motor.onnx").write_bytes(
        Model.from_genome(fixed, card.model_copy(update=earlier)).to_bytes()
    )
    with running(folder) as (server, client):
        remote = client.unit("motor", "a")
        with remote.stream() as stream:
            driven(stream, 0, steps=3, adapts="fixed" in earlier)
        shutil.copy(motor_model, folder / "motor.onnx")
        server.scan()
        server.scan()
        assert driven(remote, 0, steps=3).reports[-1].samples == 3
