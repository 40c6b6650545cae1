"""The `export` and `restore` commands."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import counted, report


def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    user: Annotated[str | None, typer.Option(help="Only what is held on this user.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Write the whole state as JSON Lines. Removals and erasures are included."""
    from stream_app.operations import backup

    counts = asyncio.run(backup.export(load_settings(config), directory, user))
    report(counts, f"Exported {counted(counts)} to {directory}", as_json)


def restore(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `export` wrote.")],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Load an export. Whatever is newer than the export is kept, and erased users stay erased."""
    from stream_app.operations import backup

    counts = asyncio.run(backup.restore(load_settings(config), directory))
    ignored = {name: count for name, count in counts.items() if name.endswith("_events")}
    held = {name: count for name, count in counts.items() if name not in ignored}
    line = f"Restored {counted(held)} from {directory}"
    report(counts, f"{line}. Of those, {counted(ignored)} had no effect" if ignored else line, as_json)
