import json

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evolve import Controller, InputError, Model, ModelError
from tests.motors import driven

SEEDS = range(30)
X = np.float32([[0, 30], [10, -20], [-40, -41]])


@pytest.fixture(scope="module")
def model(motor_model):
    return Model.load(motor_model)


def test_a_unit_identifies_its_motor_in_its_first_episode(model):
    logs = [driven(Controller(model), seed) for seed in SEEDS]
    alone = [driven(Controller(model), seed, adapts=False) for seed in SEEDS]
    settled = [np.mean([log.rewards[20:] for log in each]) for each in (logs, alone)]
    assert settled[0] > settled[1] / 3
    reports = [log.reports[-1] for log in logs]
    assert sum(report.health == "ok" for report in reports) >= len(SEEDS) - 1
    assert sum(r.loss_after for r in reports) < sum(r.loss_before for r in reports)


@given(cuts=st.sets(st.integers(1, 59), max_size=5), window=st.integers(1, 70))
def test_the_unit_does_not_depend_on_how_its_log_was_split(model, cuts, window):
    stepwise, batched = Controller(model, window), Controller(model, window)
    log = driven(stepwise, 0)
    for rows in np.split(np.arange(60), sorted(cuts)):
        report = batched.adapt_to_transitions(*log.transitions(rows))
    assert report == log.reports[-1]
    assert report.samples == min(window, 60)
    x = np.vstack([X, log.following[-1]])
    np.testing.assert_array_equal(batched.predict(x), stepwise.predict(x))


def test_the_latest_transition_counts_only_where_it_ended(model):
    unit = Controller(model)
    reached = driven(unit, 1, steps=3).following[-1]
    beside = np.nextafter(reached, np.inf), np.nextafter(reached, -np.inf)
    np.testing.assert_allclose(*unit.predict(beside), atol=1e-3)
    assert abs(unit.predict(reached) - unit.predict(beside[0])) > 0.01


def test_a_saved_unit_is_its_policy_in_onnx_runtime_and_learns_on(model, tmp_path):
    unit, log = Controller(model), driven(Controller(model), 2)
    unit.adapt_to_transitions(*log.transitions(slice(4)))
    unit.save(tmp_path / "unit.onnx")
    onnx.checker.check_model(tmp_path / "unit.onnx", full_check=True)
    x = np.vstack([X, log.following[3]])
    (exported,) = onnxruntime.InferenceSession(tmp_path / "unit.onnx").run(None, {"input": x})
    np.testing.assert_allclose(exported, unit.predict(x), atol=1e-3)
    loaded = Controller.load(tmp_path / "unit.onnx")
    for each in (unit, loaded):
        each.adapt_to_transitions(*log.transitions(slice(4, 9)))
    np.testing.assert_array_equal(loaded.predict(log.following), unit.predict(log.following))


def test_a_changed_motor_is_noticed_and_learnt_anew(model):
    def cost(seed, told):
        def meddle(step, motor):
            if step == 30:
                motor.draw_motor()
                motor.load = -np.sign(loads[0]) * 0.25
                if told:
                    unit.reset()
            loads[:] = [motor.load]

        unit, loads = Controller(model), []
        log = driven(unit, seed, meddle=meddle)
        return -log.rewards[30:].sum(), log.reports[-1].health == "changed"

    untold, told = (np.mean([cost(seed, told) for seed in SEEDS], axis=0) for told in (0, 1))
    assert untold[0] < 1.25 * told[0]
    assert untold[1] > 0.8


def test_a_long_rest_erases_nothing(model):
    unit, rested = Controller(model), Controller(model)
    driven(unit, 3)
    report = driven(rested, 3, steps=5_000).reports[-1]
    assert (report.health, report.samples) == ("ok", 128)

    def turn(step, motor):
        motor.wanted = 50.0 * (-1) ** (step // 15)

    before, after = (driven(u, 3, adapts=False, meddle=turn).rewards.sum() for u in (unit, rested))
    assert after > 1.1 * before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda o, a, f, rng: (o, a, rng.normal(0, 50, f.shape)),
        lambda o, a, f, rng: (o * 60, a, f * 60),
        lambda o, a, f, rng: (o, -a, f),
        lambda o, a, f, rng: (o * 0 + 3e38, a, f * 0 - 3e38),
    ],
    ids=["noise", "other units", "reversed wiring", "overflow"],
)
def test_what_no_motor_explains_leaves_the_unit_unadapted(model, spoil):
    def turn(step, motor):
        motor.wanted = 50.0 * (-1) ** (step // 4)

    unit, log = Controller(model), driven(Controller(model), 4, meddle=turn)
    spoilt = spoil(*log.transitions(), np.random.default_rng(0))
    report = unit.adapt_to_transitions(*spoilt)
    assert report.health == "unexplained"
    assert report.reason
    x = np.vstack([X, log.following[-1]])
    np.testing.assert_array_equal(unit.predict(x), Controller(model).predict(x))
    assert driven(unit, 4).reports[-1].health != "unexplained"


@pytest.mark.parametrize("error", [3.0, 30.0, 9999.0])
def test_one_wild_reading_is_ignored(model, error):
    unit, sound, log = Controller(model), Controller(model), driven(Controller(model), 5)
    sound.adapt_to_transitions(*log.transitions())
    log.observations[40, 0] = log.following[39, 0] = log.following[39, 0] + error
    report = unit.adapt_to_transitions(*log.transitions())
    assert (report.health, report.samples) == ("ok", 60)
    assert 2 <= report.ignored <= 4
    np.testing.assert_allclose(unit.predict(X), sound.predict(X), atol=0.3)


def test_a_unit_follows_a_slow_drift(model):
    def drift(step, motor):
        motor.load = -0.2 + 0.4 * min(step / 1_000, 1)

    reports = [driven(Controller(model), s, steps=1_200, meddle=drift).reports for s in range(10)]
    assert np.mean([report.health == "unexplained" for report in np.ravel(reports)]) < 0.02


@given(
    rows=arrays(
        np.float32, (6, 5), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)
    )
)
def test_well_formed_transitions_never_raise(model, rows):
    unit = Controller(model)
    unit.adapt_to_transitions(rows[:, :2], rows[:, 2:3], rows[:, 3:])
    assert np.all(np.abs(unit.predict(X)) <= 24)
    Model(model.to_bytes(unit._state.genes))


def test_malformed_transitions_change_nothing(model):
    unit = Controller(model)
    with pytest.raises(InputError, match="next_observations has NaN"):
        unit.adapt_to_transitions([0, 1], [2], [np.nan, 1])
    assert unit.adapt_to_transitions([0, 1], [0], [0, 1]).samples == 1


def with_dynamics(model, **changes):
    proto = onnx.load_from_string(model.to_bytes())
    (entry,) = (entry for entry in proto.metadata_props if entry.key == "quickstudy.dynamics")
    entry.value = json.dumps(json.loads(entry.value) | changes)
    return Model(proto.SerializeToString())


def test_only_the_second_action_probes(model):
    log = driven(Controller(model), 6, steps=4)
    units = Controller(model), Controller(with_dynamics(model, probe=0.0))
    nudges = []
    for row in range(4):
        actions = [unit.predict(log.observations[row]).astype(float) for unit in units]
        nudges += [
            np.subtract(*np.arctanh(np.divide(actions, 24).clip(-1 + 1e-9, 1 - 1e-9))).item()
        ]
        for unit in units:
            unit.adapt_to_transitions(*log.transitions(row))
    np.testing.assert_allclose(nudges, [0, 0.3, 0, 0], atol=0.01)


@pytest.mark.parametrize(
    "changes",
    [{"moving": [2]}, {"moving": [0, 1]}, {"tolerances": []}, {"facets": [[1.0]]}, {"net": "AAAA"}],
)
def test_dynamics_that_do_not_fit_are_refused(model, changes):
    with pytest.raises(ModelError, match="corrupt"):
        with_dynamics(model, **changes)
