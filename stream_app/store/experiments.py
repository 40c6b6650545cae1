"""Experiments' plans and counts. Conversions are added by apply.lua, with the events that they are."""

from collections import Counter
from typing import Annotated

import msgspec
from msgspec.structs import replace

from stream_app.contract.list_ids import REMEMBERED
from stream_app.errors import InvalidMessage
from stream_app.experiments.counts import Cell, Counts, Plan
from stream_app.experiments.experiment import Experiment
from stream_app.experiments.results import Results, results_of
from stream_app.store.connection import Connection, pairs

_COUNTS_AT_ONCE = 2_000
Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**52)]


class Stored(msgspec.Struct):
    """All that is held of one experiment. Each count is with the time since which its Redis has counted."""

    plan: Plan
    served_at: Whole
    counts: list[tuple[Whole, Cell, Whole]]

    def __post_init__(self) -> None:
        named = {variant for variant, _ in self.plan.groups.values()}
        if named != self.plan.shares.keys() or any(
            c.group not in self.plan.groups for _, c, _ in self.counts
        ):
            raise ValueError("the experiment's counts, groups and shares do not fit together")


async def count_lists(redis: Connection, plan: Plan, lists: Counts, token: str) -> None:
    """Also announces the plan, without which nothing is credited. Calls with one `token` count once."""
    keys = redis.keys
    counts = {_cell_name(cell): count for cell, count in lists.items()}
    await redis.run(
        "count_lists",
        [keys.experiments, keys.experiment(plan.id), *keys.credited],
        msgspec.msgpack.encode((plan.id, _plan_fields(plan), counts, token, REMEMBERED)),
    )


async def read_results(redis: Connection, experiment_id: str | None = None) -> Results:
    """Of this experiment; else of the one in the connection's settings; else of the one served last."""
    held, own = await _served_at(redis), Experiment(redis.settings).plan
    chosen = experiment_id or (own.id if own else next(iter(held), None))
    if chosen in held and (stored := await _read(redis, chosen, held[chosen])):
        counts: Counts = Counter()
        for _, cell, count in stored.counts:
            counts[cell] += count
        results = results_of(stored.plan, counts)
    elif own and chosen == own.id:
        results = results_of(own, Counter())
    elif experiment_id:
        known = f"those held are {', '.join(held)}" if held else "none is held"
        raise InvalidMessage(f"no experiment has the id {experiment_id!r:.50}; {known}")
    else:
        results = Results()
    results.others = [each for each in held if each != chosen]
    return results


async def read_experiments(redis: Connection) -> list[Stored]:
    found = [await _read(redis, *each) for each in (await _served_at(redis)).items()]
    return [each for each in found if each]


async def restore_experiment(redis: Connection, stored: Stored) -> None:
    plan, keys = stored.plan, redis.keys
    for start in range(0, len(stored.counts) or 1, _COUNTS_AT_ONCE):
        some = stored.counts[start : start + _COUNTS_AT_ONCE]
        counts = {f"count:{since}:{_cell_name(cell)}": count for since, cell, count in some}
        await redis.run(
            "restore_counts",
            [keys.experiments, keys.experiment(plan.id)],
            msgspec.msgpack.encode((plan.id, stored.served_at, _plan_fields(plan), counts)),
        )


async def _served_at(redis: Connection) -> dict[str, int]:
    """The latest first."""
    held = pairs(await redis.call("HGETALL", redis.keys.experiments))
    return {name.decode(): int(held[name]) for name in sorted(held, key=lambda name: -int(held[name]))}


async def _read(redis: Connection, experiment_id: str, served_at: int) -> Stored | None:
    fields: dict[bytes, bytes] = {}
    async for page in redis.scan(("HSCAN", redis.keys.experiment(experiment_id))):
        fields |= pairs(page)
    if b"plan" not in fields:
        return None
    plan, counts = msgspec.json.decode(fields[b"plan"], type=Plan), []
    for name, value in sorted(fields.items()):
        role, _, rest = name.decode().partition(":")
        if role == "group":
            plan.groups[rest] = msgspec.json.decode(value, type=tuple[str, str | None])
        elif role == "count":
            since, group, bucket, kind = rest.split(":", 3)
            counts.append((int(since), Cell(group, int(bucket), kind), int(value)))
    # A scan can miss a group that was announced meanwhile, and yet see a count of it.
    return Stored(plan, served_at, [each for each in counts if each[1].group in plan.groups])


def _cell_name(cell: Cell) -> str:
    return f"{cell.group}:{cell.bucket}:{cell.kind}"


def _plan_fields(plan: Plan) -> dict[str, str]:
    """Groups have fields of their own, since a scenario may be added while the experiment runs."""
    fields = {"plan": replace(plan, groups={})} | {
        f"group:{code}": each for code, each in plan.groups.items()
    }
    return {name: msgspec.json.encode(value).decode() for name, value in fields.items()}
