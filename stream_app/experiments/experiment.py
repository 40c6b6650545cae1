"""Giving users their variants, requests their defaults, and replies their ids."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from stream_app.contract.list_ids import digest, new_list_id
from stream_app.contract.messages import Query, Reply, build, decode
from stream_app.contract.query import Asked, in_scenario, read_request
from stream_app.experiments.counts import LISTS, Cell, Counts, Plan
from stream_app.ranking.settings import RankingSettings
from stream_app.ranking.variants import CONTROL, Variant

_any_fields = msgspec.json.Decoder(dict[str, Any])


class Experiment:
    """That of the settings. Without one `plan` is None, and requests get only their scenarios' defaults."""

    def __init__(self, settings: RankingSettings) -> None:
        self._scenarios = settings.scenarios
        tables = sorted(settings.experiment.variants.items())
        self.variants = {name: Variant.read(table) for name, table in tables}
        self._names = [*self.variants, CONTROL]
        self._ends = list(accumulate(variant.share for variant in self.variants.values()))
        self._seed = xxh3_64_intdigest(settings.experiment.name.encode())
        self._defaults = {name: each.defaults_over(self._scenarios) for name, each in self.variants.items()}
        self._groups = {
            (name, scenario): digest(json.dumps([name, scenario]))
            for name in self._names
            for scenario in (None, *self._scenarios)
        }
        self.plan = self._plan(settings) if self.variants else None
        self._bucket_counts = (
            {name: self.plan.bucket_count(name) for name in self._names} if self.plan else {}
        )
        # The lists that `label` has counted, until someone takes them.
        self.lists: Counts = Counter()

    def _plan(self, settings: RankingSettings) -> Plan:
        # The id changes with any variant or share, but not with the order of keys, or between 2 and 2.0.
        written = json.loads(settings.experiment.model_dump_json(), parse_int=float)
        shares = {name: variant.share for name, variant in self.variants.items()}
        return Plan(
            id=digest(json.dumps(written, sort_keys=True)),
            name=settings.experiment.name,
            shares={CONTROL: max(0.0, round(1 - self._ends[-1], 9))} | shares,
            groups={code: group for group, code in self._groups.items()},
        )

    def place_of(self, user_id: str | None) -> tuple[str, int]:
        """A user's variant and bucket, from separate bits of one hash. Without a user it is control."""
        if user_id is None:
            return CONTROL, 0
        hashed = xxh3_64_intdigest(user_id.encode(errors="surrogatepass"), self._seed)
        variant = self._names[bisect_right(self._ends, (hashed >> 32) / 2**32)]
        return variant, hashed % 2**32 % self._bucket_counts.get(variant, 1)

    def read_request(self, value: bytes | None, decoder: msgspec.json.Decoder[Asked]) -> Asked:
        """A request's JSON, with its defaults."""
        if not self.plan:
            return read_request(value, decoder, self._scenarios)
        request = decode(value, decoder)
        if request.scenario is None and not self._defaults_of(request):
            return request
        return self.with_defaults(request, decode(value, _any_fields))

    def with_defaults(self, request: Asked, written: Mapping[str, Any]) -> Asked:
        """`written` are the request's fields as they were sent, which go before any default."""
        if self.plan and (defaults := self._defaults_of(request)):
            return build({**defaults, **written}, type(request))
        return in_scenario(request, self._scenarios, written)

    def _defaults_of(self, request: Query) -> dict[str, Any] | None:
        return self._defaults.get(self.place_of(request.user)[0], {}).get(request.scenario)

    def label(self, reply: Reply, scenario: str | None) -> Reply:
        """Give a reply its variant and an id that can be credited, and count it."""
        if self.plan:
            reply.variant, bucket = self.place_of(reply.user_id)
            # Only control has lists without a user, so counting them would make it unlike the others.
            if reply.user_id is not None:
                group = self._groups[reply.variant, scenario]
                reply.list_id = new_list_id(self.plan.id, group, bucket)
                self.lists[Cell(group, bucket, LISTS)] += 1
        return reply
