"""The `experiment` command."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from stream_app.cli.options import AsJson, Config, load_settings
from stream_app.cli.output import note, print_json, print_table, say

if TYPE_CHECKING:
    from stream_app.experiments.results import Results, VariantResults

_HEADER = ("variant", "share", "lists", "kind", "conversions", "per list", "lift", "95% interval", "verdict")
_NUMERIC = set(_HEADER) - {"variant", "kind", "verdict"}


def experiment(
    experiment_id: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="Without one, that of the settings, or else the one served last."),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show each variant's lists and conversions, and its lift over control."""
    from stream_app.store.connection import Connection
    from stream_app.store.experiments import read_results

    async def read() -> "Results":
        async with Connection(load_settings(config)) as redis:
            return await read_results(redis, experiment_id)

    results = asyncio.run(read())
    if as_json:
        print_json(results)
    elif results.id is None:
        say("No experiment has run. To start one, give the serve workers [experiment.variants.NAME].")
    else:
        _print_results(results)


def _print_results(results: "Results") -> None:
    say(f"Experiment {results.id}{results.name and f' ({results.name})'}")
    tables = {"All lists": results.variants}
    tables |= {f"Scenario {name}": variants for name, variants in results.scenarios.items()}
    for title, variants in tables.items():
        say()
        say(title)
        print_table(_HEADER, (row for each in variants.items() for row in _rows(*each)), _NUMERIC)
    if not results.variants["control"].share:
        note("The shares leave no users to control, so there is nothing to measure a lift against.")
    if not any(each.lists for each in results.variants.values()):
        note("No list has been counted. Do the serve workers have these settings?")
    if results.others:
        note(f"Other experiments, the latest first: {', '.join(results.others)}")


def _rows(name: str, variant: "VariantResults") -> Iterator[list[str]]:
    start = [name, f"{100 * variant.share:g}%", f"{variant.lists:,}"]
    if not variant.conversions:
        yield start
    for kind, count in variant.conversions.items():
        rate = variant.per_list[kind]
        row = [*start, kind, f"{count:,}", "" if rate is None else f"{rate:.4f}"]
        if lift := variant.lift.get(kind):
            interval = "" if lift.low is None else f"{lift.low:+.1%} to {lift.high:+.1%}"
            row += ["" if lift.estimate is None else f"{lift.estimate:+.1%}", interval, lift.verdict]
        yield row
