import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve import Model, ModelError
from evolve.export.onnx_file import decode, encode
from tests.nets import card_for, random_genome, random_rows, reference

seeds = st.integers(0, 2**32)


def file_of(genome):
    return encode(genome, card_for(genome))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-5), ("float64", 1e-12)])
@given(seed=seeds)
def test_plain_onnx_runtime_matches_the_kernel(dtype, tolerance, seed):
    genome = random_genome(seed, dtype)
    data, x = (
        file_of(genome),
        random_rows(genome, 40)[:, : -len(genome.output_scales)].astype(dtype),
    )
    onnx.checker.check_model(data, full_check=True)
    session = onnxruntime.InferenceSession(data)
    assert [given.name for given in session.get_inputs()] == ["input"]
    (y,) = session.run(["output"], {"input": x})
    np.testing.assert_allclose(y, reference(genome, x), atol=tolerance)
    np.testing.assert_allclose(y, Model(data).predict(x, genome.genes), atol=tolerance)


@given(seed=seeds)
def test_the_genome_comes_back_whole(seed):
    genome = random_genome(seed)
    loaded, card = decode(file_of(genome))
    assert card == card_for(genome)
    for name in genome.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(genome, name))


@given(seed=seeds)
def test_a_units_weights_act_alike_in_runtime_fleet_and_file(seed):
    model = Model(file_of(random_genome(seed)))
    x = model.check_inputs(random_rows(model.genome, 35)[:, : len(model.inputs)])
    units, adaptive = np.tile(model.genome.genes, (35, 1)), model.genome.adaptive
    units[:, adaptive] += np.random.default_rng(0).normal(0, 0.2, (35, len(adaptive)))
    fleet = model.predict_each(x, b"".join(map(model.pack, units)), 35)
    for index in (0, 34):
        row, unit = x[index : index + 1], units[index]
        expected = reference(model.genome.with_genes(unit), row)
        served = model.runtime.predict(row, model.runtime.bind(unit))
        exported = Model(model.to_bytes(unit)).runtime.predict(row)
        for y in (served, exported, fleet[index : index + 1]):
            np.testing.assert_allclose(y, expected, atol=1e-4)


def test_the_format_is_pinned_and_slopes_stand_apart():
    genome = random_genome(1)
    proto = onnx.load_model_from_string(file_of(genome))
    assert (proto.ir_version, [opset.version for opset in proto.opset_import]) == (8, [17])
    slopes = [onnx.numpy_helper.to_array(t) for t in proto.graph.initializer if "slopes" in t.name]
    assert sorted(np.concatenate(slopes)) == sorted(genome.slopes)


def edit_metadata(proto, key, change):
    entry = next(entry for entry in proto.metadata_props if entry.key == f"quickstudy.{key}")
    entry.value = json.dumps(change(json.loads(entry.value)))


def tensor(proto, name):
    return next(tensor for tensor in proto.graph.initializer if tensor.name == name)


def poison(proto):
    found = tensor(proto, "head.slopes")
    found.raw_data = np.full(found.dims, np.nan, np.float32).tobytes()


def flatten(proto):
    found = tensor(proto, "output.scales")
    found.raw_data = bytes(len(found.raw_data))


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def externalise(proto):
    onnx.external_data_helper.set_external_data(tensor(proto, "head.slopes"), "weights.bin")


def loop_back(topology):
    return topology | {"sources": [*topology["sources"][:-1], 10**6]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda proto: proto.Clear(), "empty"),
        (lambda proto: proto.ClearField("metadata_props"), "not a quickstudy model"),
        (lambda proto: edit_metadata(proto, "format_version", lambda _: 99), "version 99"),
        (lambda proto: edit_metadata(proto, "topology", loop_back), "feed-forward"),
        (lambda proto: edit_metadata(proto, "step_sizes", lambda s: s[1:]), "corrupt"),
        (lambda proto: proto.graph.initializer.remove(tensor(proto, "head.biases")), "head.biases"),
        (lambda proto: setattr(proto.graph.node[-1], "op_type", "Sub"), "disagree"),
        (lambda proto: setattr(proto.graph.node[-1], "op_type", "Loop"), "other operators"),
        (lambda proto: setattr(proto.graph.node[-1], "op_type", "Tanh"), "refuses"),
        (lambda proto: edit_metadata(proto, "settings", lambda _: {"a": {"\ud800": 1}}), "corrupt"),
        (lambda proto: edit_metadata(proto, "scores", lambda _: {"a": nested(400)}), "corrupt"),
        (lambda proto: edit_metadata(proto, "scores", lambda _: {"a": "b" * 2**20}), "over 1 MiB"),
        (flatten, "scale of 0"),
        (poison, "NaN"),
        (externalise, "external"),
    ],
)
def test_a_damaged_file_is_refused_by_name_and_cause(tmp_path, damage, message):
    proto = onnx.load_model_from_string(file_of(random_genome(1)))
    damage(proto)
    (tmp_path / "bad.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(ModelError, match=f"bad.onnx: .*{message}"):
        Model.load(tmp_path / "bad.onnx")


def test_no_flipped_byte_or_cut_gets_past_as_another_error():
    data, rng, refused = file_of(random_genome(1)), np.random.default_rng(0), 0
    for place in rng.integers(len(data), size=300):
        flipped = bytearray(data)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in (bytes(flipped), data[:place]):
            try:
                Model(damaged)
            except ModelError:
                refused += 1
    assert refused > 400


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    script = """
import os, sys
def check(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(check)
from evolve import Controller
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).strip() == b"1"


@given(seed=seeds)
def test_limits_hold_exactly_in_kernel_fleet_and_file(seed):
    genome = random_genome(seed, outputs=3)
    limits = np.float32([[-0.3, 0.7], [-np.inf, 0.1], [-np.inf, np.inf]])
    model = Model(file_of(replace(genome, limits=limits)))
    np.testing.assert_array_equal(model.genome.limits, limits)
    x = model.check_inputs(random_rows(genome, 40)[:, :-3])
    fleet = model.predict_each(x, model.pack(genome.genes) * 40, 40)
    for y in (model.predict(x, genome.genes), model.runtime.predict(x), fleet):
        np.testing.assert_allclose(y, reference(genome, x).clip(*limits.T), atol=5e-5)
        np.testing.assert_array_equal(y, y.clip(*limits.T))
