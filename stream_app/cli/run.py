"""The commands that keep running: `up` and `worker`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_app.cli.options import AsJson, Config, load_settings, scale_option
from stream_app.cli.output import note, report
from stream_app.contract.scale import Scale

if TYPE_CHECKING:
    from stream_app.local.stack import Stack

KAFKA_PORT, REDIS_PORT = 9092, 6379

StoredScale = Annotated[Scale | None, scale_option("the stored one, else 0..5")]


def _port(help_text: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="PORT", help=f"{help_text} 0 takes a free one.")


def worker(
    role: Annotated[
        Literal["learn", "serve"], typer.Argument(help="learn stores events; serve answers requests.")
    ],
    scale: StoredScale = None,
    http_port: Annotated[
        int | None, _port("Its HTTP port: 6066 for serve and 6067 for learn unless set.")
    ] = None,
    config: Config = None,
) -> None:
    """Run one worker on your own Kafka and Redis.

    It creates missing topics, and prints a line starting `ready` once it is working.
    """
    settings = load_settings(config, scale=scale, http_port=http_port)
    from stream_app.agents.process import run_app
    from stream_app.app import app

    app.settings, app.roles = settings, [role]
    raise typer.Exit(run_app(app))


def up(
    data_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where data and logs are kept.  [default: your user data folder]"),
    ] = None,
    scale: StoredScale = None,
    kafka_port: Annotated[int, _port("Kafka's port.")] = KAFKA_PORT,
    redis_port: Annotated[int, _port("Redis's port.")] = REDIS_PORT,
    http_port: Annotated[
        int | None, _port("The port of the console and the HTTP API: 6066 unless set.")
    ] = None,
    no_workers: Annotated[bool, typer.Option("--no-workers", help="Run only Kafka and Redis.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Run Kafka, Redis and the workers, without Docker.

    They listen on loopback until Ctrl-C. Whatever is missing is installed once, into your user cache. Data is
    kept across restarts. A line starting `ready` is printed once everything works.
    """
    from platformdirs import user_data_path

    from stream_app.local.stack import Stack

    settings = load_settings(config, scale=scale, http_port=http_port)
    directory = data_dir or user_data_path("stream-app")
    with until_stopped(), Stack(directory, settings, kafka_port, redis_port, workers=not no_workers) as stack:
        note(f"Data and logs are in {directory}. Ctrl-C stops everything.")
        if (kafka_port, redis_port) != (KAFKA_PORT, REDIS_PORT) or (no_workers and scale):
            say_how_to_connect(stack)
        addresses = {"kafka": stack.kafka.address, "redis": stack.redis.url}
        addresses |= {worker.role: worker.url for worker in stack.workers}
        report(addresses, " ".join(["ready", *(f"{name}={at}" for name, at in addresses.items())]), as_json)
        stack.watch()


def say_how_to_connect(stack: "Stack") -> None:
    variables = f"STREAM_APP_KAFKA={stack.kafka.address} STREAM_APP_REDIS={stack.redis.url}"
    if not stack.workers and stack.settings.names_scale:
        variables += f" STREAM_APP_SCALE={stack.settings.scale}"
    note(f"For other commands: export {variables}")


@contextmanager
def until_stopped(exit_code: int = 0) -> Iterator[None]:
    """Show the stack's progress, and unwind in order on Ctrl-C, SIGTERM or a closed terminal."""

    def unwind(number: int, _: FrameType | None) -> None:
        # A closing terminal sends more than one signal. Only another Ctrl-C cuts the shutdown short.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, unwind)
    signal.signal(signal.SIGTERM, unwind)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as nohup sets it
        signal.signal(signal.SIGHUP, unwind)
    progress = logging.getLogger("stream_app.local")
    progress.setLevel(logging.INFO)
    progress.addHandler(logging.StreamHandler())
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(exit_code) from None
