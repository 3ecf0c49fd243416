"""One prediction of a dense 8-20-20-1 net on a Cortex-M4F in QEMU, beside emlearn."""

import subprocess
from contextlib import chdir
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import emlearn
import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.harness import PeerMissing, Row
from evolve import Model
from evolve.__main__ import main
from evolve.export.onnx_file import Card
from evolve.net.scaling import Feature, Scaling

FIRMWARE = Path(__file__).parents[1] / "examples" / "firmware"
FLAGS = ("-O2", "-O3 -funroll-loops", "-O3 -funroll-loops -flto")
ROWS = 32
MAIN = """#include "board.h"
float predict(const float *x);
static const float x[][8] = {{{rows}}}, expected[] = {{{expected}}};
int main(void) {{
    uint32_t sum = 0;
    for (int row = 0; row < {count}; row++) {{
        start_counting();
        float miss = predict(x[row]);
        sum += counted();
        miss -= expected[row];
        if (!(miss * miss < 1e-8f)) return 1;
    }}
    print("instructions", sum / {count});
    return 0;
}}
"""
CALL = '#include "{}"\n__attribute__((noipa)) float predict(const float *x) {{ {} }}\n'
OURS = CALL.format("ours.c", "static ours_unit u; float y; ours_predict(&u, x, &y); return y;")
THEIRS = CALL.format("theirs.h", "return theirs_regress1(x, 8);")


def measured(folder: Path, source: str, flags: str) -> tuple[int, int]:
    """Instructions, and the flash that the net adds to an empty program."""
    sizes = []
    for text, ending in ((CALL.format("board.h", "return x[0];"), "|| true"), (source, "")):
        (folder / "net.c").write_text(text)
        extra = f"{flags} -w -ffunction-sections -Wl,--gc-sections -I{emlearn.includedir}"
        options = [f"BUILD={folder}", f"PROGRAM={folder}/main.c {folder}/net.c", f"EXTRA={extra}"]
        command = ["make", "-s", "-C", FIRMWARE, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=not ending, timeout=99)
        size = subprocess.check_output(["arm-none-eabi-size", folder / "cortex-m4.elf"], text=True)
        sizes.append(sum(map(int, size.splitlines()[1].split()[:2])))
    return int(done.stdout.split()[-1]), sizes[1] - sizes[0]


def run() -> list[Row]:
    if not (which("arm-none-eabi-gcc") and which("qemu-system-arm")):
        raise PeerMissing("install gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm")
    rng = np.random.default_rng(0)
    genome = Scaling([Feature(k, 0.0, 1.0) for k in range(8)], [0.0], [1.0]).layered([20, 20], rng)
    card = Card(problem="dense", inputs=tuple("abcdefgh"), outputs=("y",), learns_from=None)
    model, x = Model.from_genome(genome, card), rng.normal(size=(ROWS, 8)).astype(np.float32)
    y = model.predict(x, genome.genes)[:, 0]
    peer = MLPRegressor(hidden_layer_sizes=(20, 20), activation="tanh").partial_fit(x, y)
    layers = np.split(genome.weights, [20 * 9, 20 * 30])
    layers = [w.reshape(size, -1).T for w, size in zip(layers, (20, 20, 1), strict=True)]
    peer.intercepts_, peer.coefs_ = [w[0] for w in layers], [w[1:] for w in layers]

    with TemporaryDirectory() as scratch, chdir(scratch):  # emlearn writes where it is
        folder = Path(scratch)
        (folder / "model.onnx").write_bytes(model.to_bytes())
        main(["export", "model.onnx", "--c", ".", "--name", "ours"], standalone_mode=False)
        converted = emlearn.convert(peer, method="loadable", return_type="regressor")
        converted.save(file=str(folder / "theirs.h"), name="theirs")
        rows = ", ".join(f"{{{', '.join(map(str, row))}}}" for row in x)
        program = MAIN.format(rows=rows, expected=", ".join(map(str, y)), count=ROWS)
        (folder / "main.c").write_text(program)
        ours, flash = measured(folder, OURS, "-O2")
        found = [measured(folder, THEIRS, flags) for flags in FLAGS]
    theirs, their_flash = min(found)[0], min(size for _, size in found)
    note = f"Flash: {flash:,} bytes; its least is {their_flash:,}. Its best of three sets of flags"
    case = "dense 8-20-20-1, one row"
    return [
        Row(
            "microcontroller",
            case,
            "emlearn",
            theirs / ours,
            ours,
            theirs,
            "instructions",
            note=note,
        )
    ]
