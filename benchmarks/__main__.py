"""The command line of the benchmarks."""

import json
import re
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import click

from benchmarks.harness import PeerMissing, Row, skip

STUDIES = {"ablation", "quality", "soak"}  # slow: each is run as `python -m benchmarks.NAME`
# Found by their text, since importing a benchmark imports its peers.
NAMES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("*.py")
    if re.search(r"^def run\(.*\) -> list\[Row\]", path.read_text("utf-8"), re.MULTILINE)
    and path.stem not in STUDIES
)
COLUMNS = ("Benchmark", "Case", "Peer", "Ours", "Theirs", "Ratio", "First calls", "Note")


def figure(value: float | None, unit: str = "s") -> str:
    """Three significant digits, with a metric prefix."""
    if value is None:
        return "–"
    prefixes = {"G": 1e9, "M": 1e6, "k": 1e3} if unit != "s" else {"": 1, "m": 1e-3, "µ": 1e-6}
    value = float(f"{value:.3g}")
    for prefix, scale in prefixes.items():
        if value >= scale:
            scaled = f"{value / scale:.3g}"
            return f"{scaled} {prefix}s" if unit == "s" else f"{scaled}{prefix} {unit}"
    return f"{value:.3g} {unit}"


def table(rows: list[Row]) -> str:
    """The rows as Markdown. The percentages are spreads."""
    lines = [COLUMNS, ("---",) * len(COLUMNS)] + [
        (
            row.name,
            row.case,
            row.peer,
            f"{figure(row.median, row.unit)} ({row.spread:.0%})",
            f"{figure(row.peer_median, row.unit)} ({row.peer_spread:.0%})",
            f"{row.ratio:.2f}×",
            f"{figure(row.first_call)}; {figure(row.peer_first_call)}",
            row.note,
        )
        for row in rows
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--json", "as_json", is_flag=True, help="Print the rows as JSON, not as a table.")
def main(names: tuple[str, ...], as_json: bool) -> None:
    """Time quickstudy beside its peers: the benchmarks named, or all of them.

    A ratio above 1 means that quickstudy is faster. Each median is followed by its spread: the
    interquartile range of the rounds, as a share of the median.
    """
    rows: list[Row] = []
    for name in names or NAMES:
        click.echo(f"Running {name}", err=True)
        try:
            with redirect_stdout(sys.stderr):
                rows += import_module(f"benchmarks.{name}").run()
        except (PeerMissing, ModuleNotFoundError) as error:
            skip(name, error)
    click.echo(json.dumps([asdict(row) for row in rows], indent=2) if as_json else table(rows))


if __name__ == "__main__":
    main()
