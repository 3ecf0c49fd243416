"""Virtual environments for peers with heavy dependencies, made on demand under .venv/peers.

`python -m benchmarks.venvs NAME [ARGUMENT ...]` runs `benchmarks.NAME` in its own.
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS = {
    "motor": ["gym-electric-motor==3.0.3", "--editable", "."],
    "recurrent_ppo": ["click", "sb3-contrib==2.9.2", "torch==2.13.0"],
}


def interpreter(name: str) -> Path:
    """The Python of a benchmark's environment, which is first made or updated if need be."""
    folder = ROOT / ".venv" / "peers" / name
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    if not stamp.exists() or stamp.read_text("utf-8") != wanted:
        venv.create(folder, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]]
        subprocess.run(install, cwd=ROOT, check=True)
        stamp.write_text(wanted, "utf-8")
    return python


def main(name: str = "", *arguments: str) -> int | str:
    if name not in REQUIREMENTS:
        return f"Name a benchmark: {' or '.join(REQUIREMENTS)}."
    return subprocess.call([interpreter(name), "-m", f"benchmarks.{name}", *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
