"""The `status` and `dismiss` commands."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import note, print_json, progress_bar, report, say

if TYPE_CHECKING:
    from stream_app.operations.status import Status
    from stream_app.settings import Settings


def status(
    wait: Annotated[
        bool, typer.Option("--wait", help="Return once sums and rows reflect every event sent so far.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show what is held, and how far learning is behind."""
    from msgspec.structs import asdict

    from stream_app.operations.status import read_status

    settings = load_settings(config)
    current = _when_learned(settings) if wait else asyncio.run(read_status(settings))
    if as_json:
        print_json(current)
        return
    for name, value in (asdict(current) | _learning_lines(current)).items():
        for place, line in enumerate(value if isinstance(value, list) else [_shown(value)]):
            say(f"{'' if place else name:<17}{line}")
    if current.missing:
        note("Data is missing: restore an export, or run `stream-app dismiss`.")
    for role, count in (("learn", current.learn_workers), ("serve", current.serve_workers)):
        if not count:
            note(f"No {role} worker is running: start one with `stream-app worker {role}`.")


def dismiss(as_json: AsJson = False, config: Config = None) -> None:
    """Stop reporting missing data and lost records that you will not restore."""
    from stream_app.operations import missing

    gone, lost_records = asyncio.run(missing.dismiss(load_settings(config)))
    dismissed = "; ".join([*gone, *[f"{lost_records:,} lost records"] * bool(lost_records)])
    report({"missing": gone, "lost_records": lost_records}, f"Dismissed {dismissed or 'nothing'}", as_json)


def _when_learned(settings: "Settings") -> "Status":
    from stream_app.operations.status import wait_until_learned

    with progress_bar() as show:
        most_left = 0

        def on_progress(current: "Status") -> None:
            nonlocal most_left
            left = current.lag + current.stale_rows
            most_left = max(most_left, left)
            show("learning", most_left - left, most_left)

        return asyncio.run(wait_until_learned(settings, on_progress))


def _learning_lines(current: "Status") -> dict[str, str]:
    live, weights = current.live_hit_rate, current.weights
    rates = live and f"blend {live.blend:.3f}, fixed {live.fixed:.3f}, trending {live.trending:.3f}"
    learned = f"version {weights.version:,}, from {weights.examples:,} examples"
    if weights.in_use:
        ranking = f"learned, with repeats {' and '.join(weights.in_use)}: {learned}"
    else:
        ranking = f"fixed; the learned ones have no lead: {learned}" if weights.examples else "fixed"
    return {
        "live_hit_rate": f"{rates} ({live.choices:,} choices)" if live else "not known yet",
        "weights": ranking,
    }


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} ({count:,})" for name, count in value.items()) or "none"
    if isinstance(value, float):
        return f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
