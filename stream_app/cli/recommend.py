"""Asking for a list, and showing it."""

import asyncio
import gc
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_app.algorithms import ALGORITHMS
from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from stream_app.contract.messages import Reason, Reply

_BUILT_IN = ", ".join(name + " (to --seed)" * each.from_seeds for name, each in ALGORITHMS.items())


def _repeatable(name: str, metavar: str, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help_text} Can be repeated.")


def recommend(
    user: Annotated[str | None, typer.Argument(metavar="USER", help="Without one, a visitor.")] = None,
    algorithm: Annotated[
        str,
        typer.Option("--algorithm", "-a", help=f"{_BUILT_IN}, or one from a plug-in."),
    ] = "blend",
    n: Annotated[int, typer.Option("-n", "--n", min=1, help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many, for a later page.")] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Give the reasons for each item.")] = False,
    seed_items: Annotated[
        list[str] | None, _repeatable("--seed", "ITEM", "Count this item as just rated at the top.")
    ] = None,
    interests: Annotated[
        list[str] | None,
        _repeatable("--interest", "PATH", "Count a category, like 'Fiction > SF', as liked."),
    ] = None,
    categories: Annotated[
        list[str] | None, _repeatable("--category", "PATH", "Only items under this category.")
    ] = None,
    exclude: Annotated[list[str] | None, _repeatable("--exclude", "ITEM", "Never this item.")] = None,
    candidates: Annotated[
        list[str] | None, _repeatable("--candidate", "ITEM", "Rank only these items.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.001, max=3600, help="Seconds to wait for the reply.")] = 10,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Ask a serve worker, through Kafka, for a user's list."""
    # One request leaves little garbage, and looking for it slows the imports.
    gc.disable()
    from stream_app.client import Client

    async def ask() -> "Reply":
        async with Client(load_settings(config), timeout=timeout) as client:
            return await client.recommend(
                user,
                algorithm=algorithm,
                n=n,
                offset=offset,
                seed_items=seed_items,
                interests=interests,
                categories=categories,
                exclude=exclude,
                candidates=candidates,
                explain=explain,
            )

    reply = asyncio.run(ask())
    if as_json:
        print_json(reply)
    else:
        _print_reply(reply, offset)


def _print_reply(reply: "Reply", offset: int = 0) -> None:
    items = reply.items
    columns = {
        "#": [str(place) for place, _ in enumerate(items, offset + 1)],
        "item": [item.item_id for item in items],
        "title": [item.title or "" for item in items],
        "score": [f"{item.score:.4f}" for item in items],
        "predicted": [
            "" if item.predicted_rating is None else f"{item.predicted_rating:.2f}" for item in items
        ],
        "source": [item.source for item in items],
        "because": ["; ".join(map(_in_words, item.because or [])) for item in items],
    }
    if filled := {name: cells for name, cells in columns.items() if any(cells)}:
        print_table(list(filled), zip(*filled.values(), strict=True), numeric=("#", "score", "predicted"))
    else:
        note("No item can be recommended: none is known yet, or none passes the filters.")
    if not reply.fresh:
        note("This list may miss the newest events; `stream-app status` shows how far learning is behind.")


def _in_words(reason: "Reason") -> str:
    subject = reason.item_id or reason.category
    return f"{reason.kind} {subject}" if subject else reason.kind
