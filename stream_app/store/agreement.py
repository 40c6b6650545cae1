"""Keeping workers that were given different settings from mixing their results.

Rows are shared, so one set of row settings is in force for the namespace, and every worker uses it. It is
that of a learn worker, and changes when no learn worker that was given it is left. Other settings stay each
worker's own. `status` names a worker that was given anything else than the rest.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from stream_app.contract.kinds import strengths_of
from stream_app.model.similarity import MEASURES
from stream_app.ranking.settings import RankingSettings
from stream_app.settings import Settings
from stream_app.store.connection import Connection
from stream_app.store.overview import WORKER_SILENCE, Overview

_SHAPE_ROWS: dict[str, Any] = {
    "max_raters": True,
    "max_history": True,
    "kinds": True,
    "together": True,
    "urpa": {"similarity", "neighbours", "shrinkage"},
}


def row_settings(settings: Settings) -> str:
    return settings.model_dump_json(include=_SHAPE_ROWS)


def list_settings(settings: Settings) -> dict[str, Any]:
    """The other settings that shape a list, where they are not the defaults, and the scale if it is named."""
    defaults = _list_values(RankingSettings())
    changed = {name: value for name, value in _list_values(settings).items() if value != defaults.get(name)}
    return changed | ({"scale": str(settings.scale)} if settings.names_scale else {})


def with_row_settings(settings: Settings, in_force: str) -> Settings:
    """The table of kinds is replaced whole, where other sections are laid over the worker's own."""
    if not in_force:
        return settings
    return settings.model_copy(update={"kinds": {}}).changed(**json.loads(in_force))


async def claim_rows(redis: Connection, settings: Settings) -> None:
    """Put a learn worker's row settings in force, unless a live one has those that are."""
    keys = redis.keys
    rows = [keys.progress, *map(keys.rows, MEASURES), *map(keys.row_positions, MEASURES)]
    await redis.run("claim_rows", [keys.workers, *rows], row_settings(settings), WORKER_SILENCE)


def odd_workers(overview: Overview) -> list[str]:
    """A line for each worker whose settings differ from those in force, or from most serve workers'."""
    served = [report.list_settings | {"scale": None} for report in overview.workers_of("serve")]
    defaults = _list_values(RankingSettings()) if any(each != served[0] for each in served) else {}
    in_force = _row_values(overview.row_settings) if overview.row_settings else {}
    lines = []
    for report in overview.workers:
        own, usual = _row_values(report.row_settings), dict(in_force)
        if report.role == "serve" and defaults:
            own |= defaults | report.list_settings
            usual |= defaults | max(served, key=served.count)
        own["scale"] = report.list_settings.get("scale", str(overview.scale))
        usual["scale"] = str(overview.scale)
        names = [name for name in (own | usual if in_force else ()) if own.get(name) != usual.get(name)]
        if names:
            differences = "; ".join(
                f"{name} is {own.get(name, 'unset')}, not {usual.get(name, 'unset')}" for name in names
            )
            lines.append(f"the {report.role} worker {report.place}: {differences}")
    return lines


def _row_values(written: str) -> dict[str, Any]:
    values = json.loads(written)
    return dict(_flat(values | {"kinds": strengths_of(values.get("kinds", {}))}))


def _list_values(settings: RankingSettings) -> dict[str, Any]:
    names = RankingSettings.model_fields.keys() - {"scale"}
    return dict(_flat(settings.model_dump(mode="json", include=names, exclude=_SHAPE_ROWS)))


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
