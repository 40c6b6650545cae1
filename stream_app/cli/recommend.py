"""Asking for a list, or for everyone's."""

import asyncio
import gc
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_app.algorithms import ALGORITHMS
from stream_app.cli.options import AsJson, Config, load_settings, read_json, read_pair, repeatable
from stream_app.cli.output import note, print_json, progress_bar, report

if TYPE_CHECKING:
    from stream_app.contract.messages import Reply
    from stream_app.settings import Settings

_BUILT_IN = ", ".join(name + " (to --seed)" * each.from_seeds for name, each in ALGORITHMS.items())


def recommend(
    user: Annotated[str | None, typer.Argument(metavar="USER", help="Without one, a visitor.")] = None,
    algorithm: Annotated[
        str | None,
        typer.Option("--algorithm", "-a", help=f"{_BUILT_IN}, or one from a plug-in.  [default: blend]"),
    ] = None,
    n: Annotated[int | None, typer.Option("-n", "--n", min=1, help="How many items.  [default: 10]")] = None,
    offset: Annotated[int | None, typer.Option(min=0, help="Skip this many, for a later page.")] = None,
    explain: Annotated[bool | None, typer.Option(help="Give the reasons for each item.")] = None,
    seed_items: Annotated[
        list[str] | None, repeatable("--seed", "ITEM", "Count this item as just rated at the top.")
    ] = None,
    interests: Annotated[
        list[str] | None,
        repeatable("--interest", "PATH", "Count a category, like 'Fiction > SF', as liked."),
    ] = None,
    categories: Annotated[
        list[str] | None, repeatable("--category", "PATH", "Only items under this category.")
    ] = None,
    exclude: Annotated[list[str] | None, repeatable("--exclude", "ITEM", "Never this item.")] = None,
    candidates: Annotated[
        list[str] | None, repeatable("--candidate", "ITEM", "Rank only these items.")
    ] = None,
    repeats: Annotated[
        Literal["never", "allow", "only"] | None,
        typer.Option(help="Whether items that the user has interacted with are listed.  [default: never]"),
    ] = None,
    filter_json: Annotated[
        str | None,
        typer.Option("--filter", metavar="JSON", help='Only items that pass, like {"price": {"lte": 20}}.'),
    ] = None,
    boosts: Annotated[
        list[str] | None,
        repeatable("--boost", "JSON", 'Favour items, like {"filter": {"brand": "Acme"}, "by": 2}.'),
    ] = None,
    max_per: Annotated[
        list[str] | None, repeatable("--max-per", "NAME=N", "At most N items with one value of an attribute.")
    ] = None,
    novelty: Annotated[
        float | None, typer.Option(min=0, max=1, help="How far to discount what everyone is shown.")
    ] = None,
    explore: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of places for new or little-seen items.")
    ] = None,
    fields: Annotated[list[str] | None, repeatable("--field", "NAME", "Show this attribute.")] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take defaults from the workers' [scenarios.NAME].")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Write every user's list to --out.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For --all-users: a .jsonl, .csv or .parquet file.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.001, max=3600, help="Seconds to wait for a reply.")] = 10,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Ask a serve worker, through Kafka, for a user's list, or for everyone's."""
    if all_users != (out is not None) or (all_users and user is not None):
        raise typer.BadParameter("--all-users and --out FILE go together, and without a USER")
    options = {
        "algorithm": algorithm,
        "n": n,
        "offset": offset,
        "explain": explain,
        "seed_items": seed_items,
        "interests": interests,
        "categories": categories,
        "exclude": exclude,
        "candidates": candidates,
        "repeats": repeats,
        "filter": None if filter_json is None else read_json(filter_json, "--filter"),
        "boost": _read_boosts(boosts) if boosts else None,
        "max_per": _read_limits(max_per) if max_per else None,
        "novelty": novelty,
        "explore": explore,
        "fields": fields,
        "scenario": scenario,
    }
    # Even a default would override the scenario's, if it were sent.
    given = {name: value for name, value in options.items() if value is not None}
    if out is not None:
        _write_all(load_settings(config), out, given, timeout, as_json)
        return
    # One request leaves little garbage, and looking for it slows the imports.
    gc.disable()
    from stream_app.cli.reply import print_reply
    from stream_app.client import Client

    async def ask() -> "Reply":
        async with Client(load_settings(config), timeout=timeout) as client:
            return await client.recommend(user, **given)

    reply = asyncio.run(ask())
    if as_json:
        print_json(reply)
    else:
        print_reply(reply, offset or 0)


def _read_boosts(texts: list[str]) -> list[Any]:
    """Each is one boost, or a list of them as in a request."""
    values = [read_json(text, "--boost") for text in texts]
    return [boost for value in values for boost in (value if isinstance(value, list) else [value])]


def _read_limits(texts: list[str]) -> dict[str, Any]:
    """Each is NAME=N, or an object as in a request."""
    limits: dict[str, Any] = {}
    for text in texts:
        is_object = text.lstrip().startswith("{")
        limits.update(read_json(text, "--max-per") if is_object else [read_pair(text, "--max-per")])
    return limits


def _write_all(
    settings: "Settings", out: Path, fields: dict[str, Any], timeout: float, as_json: bool
) -> None:
    from stream_app.operations.all_lists import write_all_lists

    started = time.monotonic()
    with progress_bar() as show:
        job = write_all_lists(settings, out, fields, timeout=timeout, on_progress=partial(show, "listing"))
        written = asyncio.run(job)
    report(written, f"Wrote {written.users:,} lists to {out} in {time.monotonic() - started:.1f} s", as_json)
    if written.empty_lists:
        note(f"Users for whom no item can be recommended: {written.empty_lists:,}")
    if written.stale_lists:
        note(f"Lists that may miss the newest events: {written.stale_lists:,}")
