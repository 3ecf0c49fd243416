"""The command line. Commands import what they need, so that `--help` answers at once."""

import ast
import json
import os
import signal
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import evolve
from evolve.methods import METHODS

PATH = click.Path(path_type=Path)
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
SAMPLES = click.option("--samples", type=int, metavar="K", help="Samples that a unit adapts from.")
STEPS = click.option("--steps", type=int, metavar="S", help="iRprop+ steps of an adaptation.")
WORKERS = click.option("--workers", type=int, metavar="N", help="Threads.  [default: all cores]")
SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
RESUME = click.option("--resume", is_flag=True, help="Go on from the checkpoints in DIR.")
OUT = click.option("--out", type=PATH, required=True, metavar="DIR", help="Folder for the results.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (evolve.QuickstudyError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt as stop:
            with suppress(OSError):
                click.echo(str(stop) or "Stopped.", err=True)
            sys.exit(128 + getattr(stop, "signal", signal.SIGINT))
        finally:
            _drop_unread_output()


def _drop_unread_output() -> None:
    """Ctrl-C also ends `| tee`, and Python's last flush would then change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="quickstudy", prog_name="quickstudy")
def main() -> None:
    """Evolve a tiny net for a family of problems, ready to adapt to each of its units."""


def _assignments(context: click.Context, option: click.Parameter, texts: list[str]) -> Any:
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        found[name] = value
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, not {text!r}")
        with suppress(tomllib.TOMLDecodeError):  # a bare word is a string
            found[name] = tomllib.loads(f"value = {value}")["value"]
    return found


def _keywords(context: click.Context, option: click.Parameter, texts: list[str]) -> Any:
    """As `_assignments`, but Python's (1, 3), 1,3, True and None are values too."""
    found = _assignments(context, option, texts)
    for name, _, value in (map(str.strip, text.partition("=")) for text in texts):
        with suppress(ValueError, SyntaxError):
            found[name] = ast.literal_eval(value)
    return found or None


SET = click.option(
    "--set",
    "others",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_assignments,
    help="Any setting.",
)


@main.command()
@click.argument("problem", required=False)
@OUT
@click.option("--method", metavar="NAME", help=f"{', '.join(METHODS)}.")
@click.option("--inheritance", type=click.Choice(["none", "darwinian", "lamarckian"]))
@click.option("--seed", type=int, metavar="N", help="[default: 0]")
@click.option("--seeds", type=int, metavar="N", help="Search N times and keep the best.")
@click.option("--generations", type=int, metavar="N")
@click.option("--seconds", type=float, metavar="T", help="Search for this long instead.")
@SAMPLES
@STEPS
@click.option("--unit", metavar="COLUMN[,COLUMN]", help="What names a table's units.")
@click.option("--target", metavar="COLUMN[,COLUMN]", help="A table's columns to predict.")
@click.option("--inputs", metavar="COLUMN,...", help="[default: the other numeric columns]")
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_keywords,
    help="A keyword argument of the env, for gym: and lander.",
)
@WORKERS
@SCHEDULER
@click.option("--config", type=PATH, metavar="FILE.toml", help="Settings; options override them.")
@SET
@RESUME
def run(out: Path, others: dict[str, Any], **settings: Any) -> None:
    """Evolve a net for PROBLEM.

    PROBLEM is lander, lander-classic, regression, sinusoid, a table's path, gym:ENV_ID or
    package.module:Name.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    for name in others.keys() & {*given, "out", "config", "progress"}:
        raise click.UsageError(f"{name} cannot be given with --set here")
    summary = evolve.run(out=out, **given, **others)
    long = ("notes", "settings", "versions", "waiting_time")
    _show({name: value for name, value in summary.items() if name not in long})
    for quality in summary.get("waiting_time", {}).get("qualities", []):
        click.echo(quality["verdict"])
    click.echo(f"Wrote {out / 'model.onnx'} and {out / 'report.html'}")


@main.command()
@click.argument("model", type=PATH)
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="Other members than the run's test."
)
@SAMPLES
@STEPS
@click.option("--table", metavar="PATH", help="Where the model's table is now, or new units.")
@JSON
def evaluate(model: Path, as_json: bool, **options: Any) -> None:
    """Test MODEL in ONNX Runtime, on members that its search never saw."""
    from evolve.analysis.evaluation import evaluate

    given = {name: value for name, value in options.items() if value is not None}
    _show(evaluate(evolve.Model.load(model), **given), as_json)


@main.command()
@click.argument("model", type=PATH)
@click.argument("rows", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="OUT.csv")
@click.option("--calibrate", type=PATH, metavar="MEASURED.csv", help="Samples to adapt to first.")
@click.option("--unit", metavar="COLUMN[,COLUMN]", help="What names the units in both files.")
@click.option(
    "--level", default=evolve.LEVEL, show_default=True, help="The intervals' probability."
)
@STEPS
@SET
def predict(model: Path, others: dict[str, Any], **options: Any) -> None:
    """Write the table ROWS again, with MODEL's predictions and their intervals."""
    from evolve.analysis.predictions import write_predictions

    out, given = (
        options["out"],
        {name: value for name, value in options.items() if value is not None},
    )
    for source in (model, options["rows"], options["calibrate"]):
        if source and out.exists() and out.samefile(source):
            raise click.UsageError(f"--out would overwrite {source}")
    for name in others.keys() & {*options, "model", "tell"}:
        raise click.UsageError(f"{name} cannot be given with --set here")

    def tell(text: str) -> None:
        click.echo(_text(text), err=True)

    with evolve.announce_compiling(tell):
        write_predictions(evolve.Model.load(model), tell=tell, **given, **others)
    click.echo(f"Wrote {out}")


@main.command()
@click.argument("model", type=PATH)
@click.option("--c", "folder", type=PATH, required=True, metavar="DIR", help="Folder for the C.")
@click.option("--name", default="model", show_default=True, help="Of the files and functions.")
def export(model: Path, folder: Path, name: str) -> None:
    """Write MODEL as two files of C99, for a microcontroller."""
    from evolve.export.c.files import SELF_TEST_ROWS, export

    with evolve.announce_compiling(lambda text: click.echo(text, err=True)):
        own = evolve.Model.load(model)
        header, source, sizes = export(
            own.adapter, own.card, own.digest, name, own.probes(SELF_TEST_ROWS)
        )
    evolve.make_folder(folder)
    for ending, text in (("h", header), ("c", source)):
        evolve.write_atomically(folder / f"{name}.{ending}", text.encode())
    click.echo(f"Flash: at most about {sizes.flash:,} bytes, on a Cortex-M4F at -O2")
    click.echo(f"RAM per unit: {sizes.unit:,} bytes\nStack: at most about {sizes.stack:,} bytes")
    if own.learns_from and not (own.genome.dynamics or own.card.fixed):
        click.echo("In C this model only predicts. To calibrate it, export a file from unit.save.")
    click.echo(f"Wrote {folder / name}.h and {folder / name}.c")


@main.command()
@click.argument("model", type=PATH)
@JSON
def inspect(model: Path, as_json: bool) -> None:
    """Show what MODEL is: its columns, net, settings and scores."""
    from evolve.analysis.evaluation import description

    _show(description(evolve.Model.load(model)), as_json)


@main.command()
@click.argument("paper", type=click.Choice(["genetic-lander", "problem-classes"]))
@OUT
@click.option(
    "--runs", type=click.IntRange(1, 10_000), help="Runs per arm.  [default: the paper's]"
)
@click.option("--generations", type=click.IntRange(1), help="[default: the paper's]")
@WORKERS
@SCHEDULER
@RESUME
def reproduce(paper: str, out: Path, **options: Any) -> None:
    """Repeat the experiments of Schoenauer and Ronald, or of Hüsken and Sendhoff."""
    from evolve.papers import reproduce

    click.echo(f"Wrote {reproduce(paper, out, **options)}")


def _show(values: Mapping[str, Any], as_json: bool = False) -> None:
    click.echo(json.dumps(values, indent=2) if as_json else "\n".join(_lines(values)))


def _lines(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max(map(len, values), default=0)
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield f"{indent}{_text(name)}"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{_text(name):{width}}  {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)  # column names must not steer the terminal


if __name__ == "__main__":
    main(prog_name="python -m evolve")
