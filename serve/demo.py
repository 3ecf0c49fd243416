"""`python -m serve.demo`"""

import signal
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import click
from tqdm import tqdm

import evolve
from serve import Client, RemoteUnit, ServiceError
from serve.errors import StartError
from serve.process import ServerProcess

TRANSITIONS = 8


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    help="The folder for the run and the plot. A lander evolved there before is used again.",
)
@click.option("--plants", type=click.IntRange(min=1), default=200, help="Unseen plants to fly.")
@click.option("--generations", type=click.IntRange(min=1), help="Shorten or extend the search.")
def main(out: Path, plants: int, generations: int | None) -> None:
    """Evolve a lander, serve it, and fly unseen plants through the service."""
    try:
        _demonstrate(out, plants, generations)
    except (evolve.QuickstudyError, ServiceError, StartError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _demonstrate(out: Path, plants: int, generations: int | None) -> None:
    click.echo("1. Evolving one net for a family of landers, whose gravity and engines differ.")
    evolve.run("lander", out=out / "lander", resume=True, generations=generations)

    click.echo("2. Starting the gRPC service.")
    with (
        TemporaryDirectory() as state,  # so that every unit starts unadapted
        ServerProcess(out, "--state", state, "--log-level=warning") as server,
        Client(server.address) as client,
    ):
        click.echo(
            f"3. Flying {plants} unseen plants through {server.address}, before and after each "
            f"adapts to {TRANSITIONS} transitions."
        )
        with tqdm(total=plants, unit="plant", leave=False, disable=None) as progress:

            def unit_for(plant: int) -> RemoteUnit:
                progress.update()
                return client.unit("lander", f"plant-{plant}")

            flights = evolve.fly(unit_for, plants=plants, seed=1, transitions=TRANSITIONS)

    click.echo(f"\n{'':10}{'under 1 m/s':>12}{'median touchdown':>19}{'median fuel':>17}")
    for label, descents in (
        ("unadapted", [flight.before for flight in flights]),
        ("adapted", [flight.after for flight in flights]),
    ):
        click.echo(
            f"{label:10}{mean(each.soft for each in descents):>12.1%}"
            f"{median(each.speed for each in descents):>15.2f} m/s"
            f"{median(each.fuel for each in descents):>9.2f} × least"
        )
    evolve.plot_flights(flights, out / "descents.png")
    click.echo(f"\nThe descents:     {out / 'descents.png'}")
    click.echo(f"The run's report: {out / 'lander' / 'report.html'}")
    click.echo(f"Serve it again:   python -m serve {out}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    main(prog_name="python -m serve.demo")
