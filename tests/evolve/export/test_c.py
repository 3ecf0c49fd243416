"""The exported C, compiled for this machine and for a Cortex-M, against the unit in process."""

import ctypes
import os
import re
import subprocess
import sys
from itertools import count
from pathlib import Path
from shutil import which

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve import Coding, Controller, Model
from evolve.__main__ import main
from evolve.export.c.primitives import PRIMITIVES
from evolve.export.c.translator import Translator
from evolve.export.c.values import Buffer, Untranslatable
from evolve.net.scaling import Feature, Scaling
from tests.motors import driven
from tests.nets import card_for, linear_genome, random_genome, random_rows, reference
from tests.test_docs import blocks

ROOT = Path(__file__).parents[3]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wdouble-promotion", "-Wvla", "-Werror"]
NUMBERS = count()


def needs(*programs):
    missing = [program for program in programs if not which(program)]
    if missing and os.environ.get("SKIP_NOTHING"):
        raise RuntimeError(f"missing: {missing}")
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


pytestmark = needs("gcc")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def exported(model, folder, name="model"):
    (folder / "model.onnx").write_bytes(model.to_bytes())
    arguments = ["export", str(folder / "model.onnx"), "--c", str(folder), "--name", name]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder / f"{name}.c"


class Device:
    """A unit in C, with the methods of one in process. An error code is a ValueError."""

    def __init__(self, model, folder, *flags):
        library = folder / f"{next(NUMBERS)}.so"
        # Linked apart, or -ffast-math would change how this whole process rounds.
        options = [*STRICT, "-O2", "-fPIC", "-DMODEL_SELF_TEST", *flags]
        run("gcc", *options, "-c", exported(model, folder), "-o", folder / "model.o")
        run("gcc", "-shared", folder / "model.o", "-lm", "-o", library)
        self.model, self.c = model, ctypes.CDLL(library)
        size = re.search(r"RAM per unit: (\d+)", (folder / "model.h").read_text())[1]
        self.unit = ctypes.create_string_buffer(int(size))
        assert self.c.model_self_test() == 0
        self.reset()

    def reset(self):
        self.c.model_reset(self.unit)

    def predict(self, x):
        y = np.zeros(len(self.model.outputs), self.model.dtype)
        self._call("predict", np.array(x, self.model.dtype).ctypes, y.ctypes)
        return y

    def adapt_to_transitions(self, *parts):
        arrays = [np.array(part, self.model.dtype, order="C", ndmin=2) for part in parts]
        self._call("adapt_to_transitions", *(a.ctypes for a in arrays), len(arrays[0]), 10)
        return ("ok", "unusual", "changed", "unexplained")[self.c.model_get_health(self.unit)]

    def _call(self, name, *arguments):
        if code := getattr(self.c, f"model_{name}")(self.unit, *arguments):
            raise ValueError(f"code {code}")


@pytest.fixture(scope="module")
def motor(motor_model):
    return Model.load(motor_model)


@pytest.fixture(scope="module", params=["-O2", "-ffast-math"])
def compiled(request, motor, tmp_path_factory):
    return Device(motor, tmp_path_factory.mktemp("c"), request.param)


@pytest.fixture
def device(compiled):
    compiled.reset()
    return compiled


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["float32", "float64"]))
def test_any_topology_predicts_by_the_formula(seed, dtype, tmp_path_factory):
    genome = random_genome(seed, dtype)
    device = Device(Model.from_genome(genome, card_for(genome)), tmp_path_factory.mktemp("c"))
    x = random_rows(genome, 20)[:, : len(device.model.inputs)]
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    np.testing.assert_allclose([*map(device.predict, x)], reference(genome, x), atol=tolerance)


def test_tanh_is_accurate_and_never_leaves_its_bounds(tmp_path):
    scaling = Scaling([Feature(0, 0.0, 1.0)], [0.0], [1.0], bounded=True)
    genome = scaling.layered([], np.random.default_rng(0)).with_genes(np.array([0.0, 1, 1, 1]))
    device = Device(Model.from_genome(genome, card_for(genome)), tmp_path)
    x = np.concatenate([np.linspace(-9, 9, 9_001), np.linspace(6.99, 7, 20_001), [9e5]])
    y = np.array([device.predict([value])[0] for value in x])
    assert np.abs(y - np.tanh(x)).max() < 2e-6
    assert np.abs(y).max() == 1


def test_evolved_models_and_saved_units_predict_as_in_process(
    lander_model, regression_model, tmp_path
):
    unit = Controller.load(regression_model)
    unit.adapt(unit.model.probes(10), np.linspace(0, 1, 10))
    unit.save(tmp_path / "unit.onnx")
    for path in (lander_model, regression_model, tmp_path / "unit.onnx"):
        unit = Controller.load(path)
        x, device = unit.model.probes(50), Device(unit.model, tmp_path)
        expected = unit.predict(x)
        np.testing.assert_allclose([*map(device.predict, x)], expected, atol=1e-4 * expected.std())
        assert "double" not in (tmp_path / "model.c").read_text()


def test_a_controller_adapts_as_in_process(motor, device):
    def meddle(step, plant):
        plant.load = 0.25 if step < 40 else -0.25

    unit, log = Controller(motor), driven(Controller(motor), 0, steps=80, meddle=meddle)
    log.observations[20, 0] = log.following[19, 0] = 30 + log.following[19, 0]
    log.following[70:, 0] += np.random.default_rng(0).normal(0, 500, 10)
    healths = set()
    for row in range(80):
        x = log.observations[row]
        np.testing.assert_allclose(device.predict(x), unit.predict(x), atol=1e-4 * 48)
        healths.add(health := unit.adapt_to_transitions(*log.transitions(row)).health)
        assert device.adapt_to_transitions(*log.transitions(row)) == health
    assert healths == {"ok", "changed", "unexplained"}


def test_it_earns_the_same_return_in_closed_loop(motor, device):
    def earned(unit, seed):
        unit.reset()
        return driven(unit, seed).rewards.sum()

    ours, theirs = (sum(earned(u, seed) for seed in range(20)) for u in (device, Controller(motor)))
    assert ours == pytest.approx(theirs, rel=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("part", range(3))
def test_bad_input_is_refused_and_changes_nothing(device, value, part):
    log = driven(device, 1, steps=5)
    before, parts = device.unit.raw, log.transitions()
    parts[part][-1, 0] = value
    with pytest.raises(ValueError, match="code 1"):
        device.adapt_to_transitions(*parts)
    with pytest.raises(ValueError, match="code 1"):
        device.predict([0, value])
    assert device.unit.raw == before


def test_the_check_tells_a_whole_unit_of_this_model(motor, device, tmp_path):
    def check(data):
        return device.c.model_check(ctypes.create_string_buffer(bytes(data), len(data)))

    device.c.model_seal(device.unit)
    earlier = device.unit.raw
    driven(device, 2, steps=5)
    device.c.model_seal(device.unit)
    whole, size = device.unit.raw, len(earlier)
    other = Device(Model(motor.to_bytes(motor.genome.genes * np.float32(1.0001))), tmp_path)
    other.c.model_seal(other.unit)
    assert check(whole) == check(earlier) == 0
    for broken in (b"\xff" * size, bytes(size), whole[:40] + earlier[40:], other.unit.raw):
        assert check(broken) == 3


def test_users_text_stays_in_its_comment_and_only_levels_are_taken(tmp_path):
    genome = linear_genome(0, "float32")
    name = "a */ #error /* ??/\n@1@ é\\"
    levels = {name: 0.0, "b": 1.0}
    card = card_for(genome).model_copy(
        update={"inputs": (name, "x"), "codings": {name: Coding(kind="category", levels=levels)}}
    )
    device = Device(Model.from_genome(genome, card), tmp_path)
    device.predict([1.0, 0.5])
    with pytest.raises(ValueError, match="code 1"):
        device.predict([0.5, 0.5])
    arguments = ["export", str(tmp_path / "model.onnx"), "--c", str(tmp_path), "--name", "a-b"]
    assert "cannot start C identifiers" in CliRunner().invoke(main, arguments).output


PROGRAM = """#include "motor.h"
#include "lander.h"
int main(void) {
    motor_unit unit;
    float speed = 0, x[2] = {0, 30}, following[2] = {0, 30}, volts;
    motor_reset(&unit);
    for (long step = 0; step < STEPS; step++) {
        if (motor_predict(&unit, x, &volts)) return 1;
        following[0] = speed += 0.7f * (volts - 0.1f * speed - 2) + 0.001f * (float)(step * 7 % 11);
        if (motor_adapt_to_transitions(&unit, x, &volts, following, 1, 0)) return 2;
        x[0] = speed;
    }
    if (!(speed > 25 && speed < 35)) return 3;
    return motor_predict(&unit, x, x) || motor_self_test() || lander_self_test();
}
"""


@pytest.mark.parametrize(
    ("compiler", "cpp", "steps"),
    [
        pytest.param("gcc", "g++", 10**6, marks=needs("g++")),
        pytest.param("clang", "clang++", 10**3, marks=needs("clang")),
    ],
)
def test_two_models_link_into_cpp_and_run_clean_under_sanitizers(
    compiler, cpp, steps, motor, lander_model, tmp_path
):
    sanitize = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for model, name in ((motor, "motor"), (Model.load(lander_model), "lander")):
        source = exported(model, tmp_path, name)
        run(compiler, *STRICT, "-O2", "-c", source, cwd=tmp_path)
        symbols = {
            tuple(line.split()[-2:]) for line in run("nm", tmp_path / f"{name}.o").splitlines()
        }
        assert {symbol for kind, symbol in symbols if kind in "UBbDd"} <= {
            "sqrtf",
            "memcpy",
            "memset",
        }
        run(compiler, *STRICT, *sanitize, f"-D{name.upper()}_SELF_TEST", "-c", source, cwd=tmp_path)
    (tmp_path / "main.cpp").write_text(PROGRAM)
    parts = ["main.cpp", "motor.o", "lander.o", "-lm"]
    run(cpp, *sanitize, f"-DSTEPS={steps}", *parts, cwd=tmp_path)
    run(tmp_path / "a.out", env={"ASAN_OPTIONS": "detect_leaks=0"})


@needs("make", "arm-none-eabi-gcc", "qemu-system-arm")
@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m0"])
def test_the_firmware_adapts_within_the_stated_memory(cpu, motor_model, tmp_path):
    options = [
        f"PYTHON={sys.executable}",
        f"MODEL={motor_model}",
        f"BUILD={tmp_path}",
        f"CPU={cpu}",
    ]
    output = run("make", "-s", "-C", ROOT / "examples/firmware", *options, stdin=subprocess.DEVNULL)
    alone, adapting = map(int, re.findall(r"mrad/s: (\d+)", output))
    assert adapting < alone / 2
    assert output.endswith("change noticed: 1\n")
    if cpu == "cortex-m4":
        flash, stack = (int(n.replace(",", "")) for n in re.findall(r"about ([\d,]+)", output))
        flags = ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "-fstack-usage"]
        run("arm-none-eabi-gcc", "-O2", *flags, "-c", "motor.c", cwd=tmp_path)
        built = int(run("arm-none-eabi-size", tmp_path / "motor.o").splitlines()[1].split()[0])
        assert built <= flash < 1.5 * built
        assert sum(map(int, re.findall(r"\t(\d+)\t", (tmp_path / "motor.su").read_text()))) <= stack
        assert "__aeabi_d" not in run("arm-none-eabi-nm", tmp_path / "motor.o")


def test_the_manuals_example_compiles(motor, tmp_path):
    exported(motor, tmp_path, "motor")
    (example,) = blocks(ROOT / "docs/c.md", "c")
    run("gcc", *STRICT, "-fsyntax-only", "-xc", "-", input=example, cwd=tmp_path)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("seed", range(14, 20))
def test_the_stated_flash_holds_an_irregular_net_and_its_library_code(seed, tmp_path):
    genome = random_genome(seed, "float32" if seed % 3 != 1 else "float64")
    source = exported(Model.from_genome(genome, card_for(genome)), tmp_path)
    flags = ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard", "--specs=nano.specs"]
    run("arm-none-eabi-gcc", "-O2", *flags, "-nostartfiles", source, cwd=tmp_path)
    built = int(run("arm-none-eabi-size", tmp_path / "a.out").splitlines()[1].split()[0])
    assert built <= int(re.search(r"about (\d+)", (tmp_path / "model.h").read_text())[1])


def strided_loop(x):
    for i in range(0, 4, 2):
        x[i] = 1.0


def strided_view(x):
    x[::2][1] = 1.0


def rounding(x):
    x[0] = int(x[1])


def either_number(x):
    x[0] = x[1] or x[2]


@pytest.mark.parametrize("kernel", [strided_loop, strided_view, rounding, either_number])
def test_python_that_the_translator_does_not_know_is_refused(kernel):
    with pytest.raises(Untranslatable, match=kernel.__name__):
        Translator(PRIMITIVES, {}).call(kernel, Buffer.of("x", (4,)))
