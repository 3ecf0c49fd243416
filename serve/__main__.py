"""`python -m serve MODELS`"""

import logging
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from evolve import MAX_WINDOW, WINDOW
from serve import limits
from serve.address import DEFAULT, Address
from serve.errors import StartError

SCAN_SECONDS = 0.5
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)

log = logging.getLogger("serve")


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("models", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--listen",
    type=Address.parse,
    default=DEFAULT,
    metavar="HOST:PORT",
    help="Where to take calls; port 0 picks a free one.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    show_default="MODELS/.state",
    help="The folder of the units' store.",
)
@click.option("--metrics", type=Address.parse, metavar="HOST:PORT", help="Serve Prometheus here.")
@click.option(
    "--window", type=click.IntRange(1, MAX_WINDOW), default=WINDOW, help="Samples kept per unit."
)
@click.option("--cache", type=COUNT, default=limits.CACHED_UNITS, help="Units held in memory.")
@click.option("--max-units", type=COUNT, default=limits.UNITS, help="Units stored.")
@click.option("--max-streams", type=COUNT, default=limits.STREAMS, help="Streams open at once.")
@click.option("--tls-cert", type=FILE, help="The server's certificate chain (PEM).")
@click.option("--tls-key", type=FILE, help="Its private key (PEM).")
@click.option("--client-ca", type=FILE, help="Require client certificates signed by these CAs.")
@click.option("--token-file", type=FILE, help="Require one of these bearer tokens, one a line.")
@click.option("--insecure", is_flag=True, help="Listen beyond loopback even without protection.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    help="The least level that reaches standard error.",
)
def main(log_level: str, **options: Any) -> None:
    """Serve every NAME.onnx and NAME/model.onnx in the folder MODELS over gRPC."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(log_level.upper())

    from serve.security import Security
    from serve.server import Server, Settings  # slow, so not before --help has had its turn

    security = Security(**{name: options.pop(name) for name in Security.__dataclass_fields__})
    _allow_all_files()
    try:
        server = Server(Settings(**options, security=security))
    except StartError as error:
        raise click.ClickException(str(error)) from None
    try:
        if not server.models.served:
            log.warning("no usable NAME.onnx or NAME/model.onnx in %s yet", options["models"])
        click.echo(f"Ready on {server.address}")
        while not signals:
            server.scan()
            time.sleep(SCAN_SECONDS)
        log.info("%s: draining", signal.Signals(signals[0]).name)
    finally:
        server.stop()
    log.info("stopped")


def _allow_all_files() -> None:
    """Each connection is an open file, and idle ones must not use up the usual 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


if __name__ == "__main__":
    main(prog_name="python -m serve")
