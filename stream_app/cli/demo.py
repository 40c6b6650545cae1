"""The `demo` command."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson
from stream_app.cli.output import note, print_json, print_table, say
from stream_app.cli.run import say_how_to_connect, until_stopped

if TYPE_CHECKING:
    from stream_app.contract.messages import Reply
    from stream_app.local.bookshop import Bookshop
    from stream_app.local.stack import Stack
    from stream_app.settings import Settings


def demo(
    stay: Annotated[
        bool,
        typer.Option(
            "--stay", help="Keep it running with simulated traffic, and print the console's address."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Try it on a generated bookshop.

    Shows a list, marks an item unwanted, and shows the revised list. It runs on free ports in a temporary
    folder, and reads none of your settings, so your own data is never touched.
    """
    from stream_app.local.bookshop import SCALE, Bookshop
    from stream_app.local.stack import Stack
    from stream_app.local.traffic import simulate
    from stream_app.settings import Settings

    shop = Bookshop()
    settings = Settings.model_validate({"scale": SCALE, "http_port": 0})
    with (
        until_stopped(exit_code=0 if stay else 130),
        TemporaryDirectory(prefix="stream-app-demo-") as directory,
        Stack(Path(directory), settings) as stack,
    ):
        before, after = asyncio.run(_tour(shop, stack.settings))
        if as_json:
            result = {"before": before, "unwanted": before.items[0].item_id, "after": after}
            print_json(result | ({"console": _console(stack)} if stay else {}))
        else:
            _tell(shop, before, after)
        if stay:
            if not as_json:
                say(f"ready: the console is at {_console(stack)}")
            say_how_to_connect(stack)
            note("Readers keep coming until Ctrl-C.")
            asyncio.run(simulate(shop, stack))


async def _tour(shop: "Bookshop", settings: "Settings") -> tuple["Reply", "Reply"]:
    from stream_app.broker.publisher import Publisher
    from stream_app.client import Client
    from stream_app.local.bookshop import GUEST
    from stream_app.operations.status import wait_until_learned

    async with Publisher(settings) as publisher:
        await publisher.publish_events([*shop.catalogue(), *shop.past_ratings()])
    held = await wait_until_learned(settings)
    note(f"Learned a bookshop of {held.items:,} books, {held.users:,} readers and {held.ratings:,} ratings")
    async with Client(settings) as client:
        before = await client.recommend(GUEST)
        await client.feedback(GUEST, before.items[0].item_id, "unwanted")
        return before, await client.recommend(GUEST)


def _tell(shop: "Bookshop", before: "Reply", after: "Reply") -> None:
    from stream_app.local.bookshop import GUEST, GUEST_RATINGS

    loved = [title for title, rating in GUEST_RATINGS.items() if rating == 5]
    say()
    say(f"{GUEST} loved {', '.join(loved)}. Her list:")
    say()
    _print_list(shop, before)
    say()
    say(f'She presses "not interested" on {before.items[0].title}. The very next list:')
    say()
    _print_list(shop, after, before)
    say()


def _print_list(shop: "Bookshop", reply: "Reply", earlier: "Reply | None" = None) -> None:
    places = {item.item_id: place for place, item in enumerate((earlier or reply).items, 1)}
    rows = [
        [
            str(place),
            item.title or item.item_id,
            shop.shelf_of[item.item_id],
            f"{item.score:.2f}",
            str(places.get(item.item_id, "new")),
        ]
        for place, item in enumerate(reply.items, 1)
    ]
    header = ["#", "title", "shelf", "score", "was"][: 5 if earlier else 4]
    print_table(header, [row[: len(header)] for row in rows], numeric=("#", "score", "was"))


def _console(stack: "Stack") -> str:
    from stream_app.local.bookshop import GUEST

    return f"{stack.workers[-1].url}/#user={GUEST}"
