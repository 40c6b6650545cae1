"""The `import` commands."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_app.cli.file_options import with_file_options
from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import counted, print_json, progress_bar, say
from stream_app.files import ReadOptions

if TYPE_CHECKING:
    from stream_app.operations.importing import Imported

app = typer.Typer(no_args_is_help=True, help="Load a file of ratings, interactions or items.")

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="CSV or other delimited text, JSON Lines or Parquet, gzipped or not."
    ),
]
AsOf = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The date of rows without one.  [default: when the file was modified]"),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only check the file.")]


@app.command()
@with_file_options()
def ratings(
    file: File, options: ReadOptions, dry_run: DryRun = False, as_json: AsJson = False, config: Config = None
) -> None:
    """Import ratings: user, item, rating and, optionally, time.

    Nothing is published if any row is bad. Running it again is harmless.
    """
    from stream_app.operations.importing import import_ratings

    _run("ratings", import_ratings, (load_settings(config), file, options), dry_run, as_json)


@app.command()
@with_file_options(without=("skip_rating",))
def interactions(
    file: File,
    options: ReadOptions,
    kind: Annotated[
        str | None,
        typer.Option(help="The kind of the rows that name none.  [default: view, if no column has kinds]"),
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Import a log of views, purchases and the like: user, item and, optionally, kind and time.

    Nothing is published if any row is bad. Running it again is harmless.
    """
    from stream_app.operations.importing import import_interactions

    importer = partial(import_interactions, kind=kind)
    _run("interactions", importer, (load_settings(config), file, options), dry_run, as_json)


@app.command()
@with_file_options(without=("skip_rating",))
def items(
    file: File,
    options: ReadOptions,
    as_of: AsOf = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Import the catalogue: item, title and categories, with | between paths and > between levels.

    Columns named group, published_at, expires_at and deleted set those fields, and others become attributes.
    Nothing is published if any row is bad. Running it again is harmless.
    """
    from stream_app.operations.importing import import_items

    _run(
        "items", partial(import_items, as_of=as_of), (load_settings(config), file, options), dry_run, as_json
    )


def _run(
    what: str,
    importer: Callable[..., Coroutine[Any, Any, "Imported"]],
    arguments: tuple[Any, ...],
    dry_run: bool,
    as_json: bool,
) -> None:
    started = time.monotonic()
    with progress_bar() as show:
        job = importer(*arguments, dry_run=dry_run, on_progress=lambda at: show(at.stage, at.done, at.total))
        result = asyncio.run(job)
    if as_json:
        print_json(result)
        return
    say("Columns: " + ", ".join(f"{role} = {column}" for role, column in result.columns.items()))
    say(
        f"{'Checked' if dry_run else 'Imported'} {result.rows:,} {what} in {time.monotonic() - started:.1f} s"
    )
    if result.scale:
        say(f"They fit the scale {result.scale}")
    if result.kinds:
        say("Kinds: " + ", ".join(f"{kind} ({count:,})" for kind, count in result.kinds.items()))
    if what == "items":
        _describe_catalogue(result)
    if result.removals:
        say(f"Rows that remove a rating: {result.removals:,}")
    if result.bad_rows:
        say(f"Bad rows left out: {result.bad_rows:,}. The first: {result.first_problem}")
    if result.unrated_rows:
        say(f"Rows left out as not rated: {result.unrated_rows:,}")
    if result.undated_rows and what != "items":
        say(f"Rows with no time, and so dated 1970: {result.undated_rows:,}")
    if result.outdated_events:
        say(f"Had no effect, since something newer is held: {result.outdated_events:,}")
    if result.erased_events:
        say(f"Had no effect, since they are dated before their user's erasure: {result.erased_events:,}")
    if result.dead_letters:
        say(f"Refused by the workers meanwhile, as dead letters that give the cause: {result.dead_letters:,}")
    if result.status:
        held = {name: getattr(result.status, name) for name in ("users", "items", "ratings", "interactions")}
        say(f"Now held: {counted(held)}")


def _describe_catalogue(result: "Imported") -> None:
    if result.attributes:
        say("Attributes: " + ", ".join(f"{name} ({sort})" for name, sort in result.attributes.items()))
    for name, cause in result.left_out.items():
        say(f"Left out of {name:.100}: {cause}")
    if result.hidden:
        say(f"In no list: {counted(result.hidden)}")
    if "group" in result.columns:
        say(
            "A list holds one item of a group at most. If the groups are not variants, give --columns group=-"
        )
