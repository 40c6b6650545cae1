"""The `stream-app` command.

Each command imports what it needs when it runs, so that `--help` and the small commands start quickly.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from stream_app.cli import backup, demo, evaluate, events, experiment, importing, recommend, run, status
from stream_app.cli.options import Config, SignedNumbers
from stream_app.cli.output import note
from stream_app.errors import StreamAppError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    # Plain help is quicker to load, and Python's own tracebacks show no values, so no secrets.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    run.up,
    run.worker,
    recommend.recommend,
    events.rate,
    events.unwanted,
    events.feedback,
    events.interact,
    events.merge,
    events.describe_item,
    events.delete_item,
    events.erase,
    status.status,
    status.dismiss,
    experiment.experiment,
    backup.export,
    backup.restore,
    evaluate.evaluate,
    evaluate.tune,
]
for command in _COMMANDS:
    app.command(cls=SignedNumbers)(command)
app.add_typer(importing.app, name="import")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stream-app {version('stream-app')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A streaming recommender: ratings and interactions in through Kafka, fresh top-N lists out.

    Start with `stream-app demo`. Settings come from --config and from variables such as STREAM_APP_KAFKA,
    STREAM_APP_REDIS and STREAM_APP_NAMESPACE.
    """
    if config:
        os.environ["STREAM_APP_CONFIG"] = str(config)


def main() -> None:
    # Looking for pydantic's plugins, and a last garbage collection, are a quarter of a small command's time.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # aiokafka would log ten lines a second of an outage that the command names once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    atexit.register(gc.freeze)
    try:
        app(prog_name="stream-app")
    except (StreamAppError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)
