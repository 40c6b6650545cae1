"""The commands that publish one event."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.options import AsJson, Config, load_settings, read_pair, repeatable
from stream_app.cli.output import report
from stream_app.contract.kinds import BUILT_IN, VIEW

if TYPE_CHECKING:
    from stream_app.contract.messages import Event

User = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]
Item = Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")]
Score = Annotated[float | None, typer.Option(help="How unwanted the item is, as a rating on the scale.")]
ListId = Annotated[str | None, typer.Option(help="That of the list in which the item was found.")]


def rate(
    user: User,
    item: Item,
    rating: Annotated[str, typer.Argument(metavar="RATING", help="A number, or none to remove the rating.")],
    list_id: ListId = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Rate an item. This replaces the user's earlier rating of it."""
    from stream_app.contract.messages import RatingEvent

    try:
        value = None if rating.lower() in ("none", "null") else float(rating)
    except ValueError:
        raise typer.BadParameter(f"{rating!r} is neither a number nor none", param_hint="RATING") from None
    done = f"{user} no longer rates {item}" if value is None else f"{user} rated {item} {value:.15g}"
    _publish(
        RatingEvent(user, item, value, list_id=list_id), done, as_json, config, on_scale=value is not None
    )


def unwanted(
    user: User,
    item: Item,
    score: Score = None,
    list_id: ListId = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Mark an item "not interested". It leaves the user's lists, and similar items sink."""
    feedback(user, item, "unwanted", score, list_id, as_json, config)


def feedback(
    user: User,
    item: Item,
    kind: Annotated[
        Literal["unwanted", "liked", "seen", "undo"], typer.Argument(metavar="KIND", help="The mark.")
    ],
    score: Score = None,
    list_id: ListId = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Mark an item unwanted, liked or seen, or undo the mark."""
    from stream_app.contract.messages import FeedbackEvent

    done = f"{user} lifted the mark on {item}" if kind == "undo" else f"{user} marked {item} {kind}"
    event = FeedbackEvent(user, item, kind, score, list_id=list_id)
    _publish(event, done, as_json, config, on_scale=score is not None)


def interact(
    user: User,
    item: Item,
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help=f"{', '.join(BUILT_IN)}, or one from [kinds].")
    ] = VIEW,
    list_id: ListId = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Note a view, a purchase or another kind of interaction."""
    from stream_app.contract.messages import InteractionEvent

    event = InteractionEvent(user, item, kind, list_id=list_id)
    _publish(event, f"Noted {user}'s {kind} of {item}", as_json, config, own_kind=kind not in BUILT_IN)


def merge(
    user: User,
    visitor: Annotated[str, typer.Argument(metavar="VISITOR", help="The id that they had before login.")],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Give a user all that a visitor has done up to now. This cannot be undone."""
    from stream_app.contract.messages import UserEvent

    _publish(UserEvent(user, merge_from=visitor), f"{user} gets all that {visitor} has done", as_json, config)


def describe_item(
    item: Item,
    title: Annotated[str | None, typer.Option(help="The item's title.")] = None,
    categories: Annotated[
        list[str] | None, repeatable("--category", "PATH", "A category, like 'Fiction > SF'.")
    ] = None,
    available: Annotated[
        bool | None, typer.Option("--available/--unavailable", help="Whether it may be listed.")
    ] = None,
    attributes: Annotated[
        list[str] | None,
        repeatable("--attribute", "NAME=VALUE", "The value is JSON, or else text. null removes it."),
    ] = None,
    group: Annotated[str | None, typer.Option(help="An id that the variants of one product share.")] = None,
    published_at: Annotated[str | None, typer.Option(metavar="TIME", help="List it from then.")] = None,
    expires_at: Annotated[str | None, typer.Option(metavar="TIME", help="List it until then.")] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Set some of an item's fields and attributes. The others keep their values, and '' clears a field."""
    from stream_app.contract.messages import ItemEvent, build

    options = {
        "title": title,
        "categories": list(filter(None, categories)) if categories else None,
        "available": available,
        "attributes": dict(read_pair(text, "--attribute") for text in attributes or ()) or None,
        "group": group,
        "published_at": published_at,
        "expires_at": expires_at,
    }
    given = {name: None if value == "" else value for name, value in options.items() if value is not None}
    if not given:
        raise typer.BadParameter("give at least one field, such as --title")
    _publish(
        build({"item_id": item, **given}, ItemEvent), f"Set the {', '.join(given)} of {item}", as_json, config
    )


def delete_item(item: Item, as_json: AsJson = False, config: Config = None) -> None:
    """Drop an item's description. It is in no list until it is described again."""
    from stream_app.contract.messages import ItemEvent

    _publish(ItemEvent(item, deleted=True), f"Deleted {item}", as_json, config)


def erase(user: User, as_json: AsJson = False, config: Config = None) -> None:
    """Remove all that is held about a user. This cannot be undone."""
    from stream_app.contract.messages import UserEvent

    done = f"Published the erasure of {user}; `stream-app status --wait` returns once it is done"
    _publish(UserEvent(user, erase=True), done, as_json, config)


def _publish(
    event: "Event",
    done: str,
    as_json: bool,
    config: Path | None,
    *,
    on_scale: bool = False,
    own_kind: bool = False,
) -> None:
    """Check the event as a worker will, so that a mistake is an error here and not a dead letter there."""
    from stream_app.broker.publisher import Publisher
    from stream_app.contract.building import ChangeBuilder
    from stream_app.contract.dating import now

    settings = load_settings(config)

    async def check_and_publish() -> None:
        scale = settings.scale
        if on_scale:
            from stream_app.operations.scale import current_scale

            scale = await current_scale(settings)
        kinds = None
        if own_kind:
            from stream_app.operations.kinds import current_kinds

            kinds = await current_kinds(settings)
        ChangeBuilder(scale, kinds).add(event, now())
        async with Publisher(settings) as publisher:
            await publisher.publish_events([event])

    asyncio.run(check_and_publish())
    report(event, done, as_json)
