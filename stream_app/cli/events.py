"""The commands that publish one event."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import report

if TYPE_CHECKING:
    from stream_app.contract.messages import Event

User = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]
Item = Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")]
Score = Annotated[float | None, typer.Option(help="How unwanted the item is, as a rating on the scale.")]


def rate(
    user: User,
    item: Item,
    rating: Annotated[str, typer.Argument(metavar="RATING", help="A number, or none to remove the rating.")],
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
    _publish(RatingEvent(user, item, value), done, as_json, config, on_scale=value is not None)


def unwanted(
    user: User, item: Item, score: Score = None, as_json: AsJson = False, config: Config = None
) -> None:
    """Mark an item "not interested". It leaves the user's lists, and similar items sink."""
    feedback(user, item, "unwanted", score, as_json, config)


def feedback(
    user: User,
    item: Item,
    kind: Annotated[
        Literal["unwanted", "liked", "seen", "undo"], typer.Argument(metavar="KIND", help="The mark.")
    ],
    score: Score = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Mark an item unwanted, liked or seen, or undo the mark."""
    from stream_app.contract.messages import FeedbackEvent

    done = f"{user} lifted the mark on {item}" if kind == "undo" else f"{user} marked {item} {kind}"
    _publish(FeedbackEvent(user, item, kind, score), done, as_json, config, on_scale=score is not None)


def erase(user: User, as_json: AsJson = False, config: Config = None) -> None:
    """Remove all that is held about a user. This cannot be undone."""
    from stream_app.contract.messages import UserEvent

    done = f"Published the erasure of {user}; `stream-app status --wait` returns once it is done"
    _publish(UserEvent(user, erase=True), done, as_json, config, on_scale=False)


def _publish(event: "Event", done: str, as_json: bool, config: Path | None, *, on_scale: bool) -> None:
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
        ChangeBuilder(scale).add(event, now())
        async with Publisher(settings) as publisher:
            await publisher.publish_events([event])

    asyncio.run(check_and_publish())
    report(event, done, as_json)
