"""Reading the tables `[experiment.variants.NAME]`. This module loads no numba."""

from collections.abc import Mapping
from math import fsum
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field

from stream_app.algorithms import ALGORITHMS
from stream_app.contract.kinds import is_name
from stream_app.contract.messages import Query, build
from stream_app.contract.query import query_of
from stream_app.errors import StreamAppError
from stream_app.model.settings import ModelSettings, Section, read_table
from stream_app.ranking.overrides import with_overrides

CONTROL = "control"
MOST_VARIANTS = 20
# All variants read one model. Of its settings, only these are applied as a list is made.
_READ_BY_RANKING = {"urpa.damping", "urpa.popular_above"}
_SHARED = {*ModelSettings.model_fields, "learning", "experiment"}

Ranking = TypeVar("Ranking", bound=ModelSettings)
Table = dict[str, Any]


class ExperimentSettings(Section):
    name: str = Field(default="", max_length=100)
    """Another name deals the users out afresh, and starts the counts from nothing."""
    variants: Annotated[dict[str, Table], BeforeValidator(read_table)] = Field(default={})
    """A table for each variant, with its `share` of the users, and ranking settings or request defaults."""


class _Share(Section):
    share: float = Field(ge=0, le=1)


class Variant(NamedTuple):
    share: float
    # What differs from control: ranking settings, and request defaults for all scenarios and for single ones.
    settings: Table
    defaults: Table
    scenarios: dict[str, Table]

    @classmethod
    def read(cls, table: Table) -> "Variant":
        if "share" not in table:
            raise StreamAppError("share: a variant needs one, from 0 to 1")
        share = with_overrides(_Share(share=0), {"share": table["share"]}).share
        defaults = {key: value for key, value in table.items() if key in Query.__struct_fields__}
        settings = {key: value for key, value in table.items() if key not in {*defaults, "share"}}
        scenarios = settings.pop("scenarios", {})
        if not isinstance(scenarios, dict) or not all(isinstance(each, dict) for each in scenarios.values()):
            raise StreamAppError("scenarios: must hold a table for each scenario")
        return cls(share, settings, defaults, scenarios)

    def settings_over(self, control: Ranking) -> Ranking:
        # Learned weights would be used in place of the variant's own.
        sets_weights = any(key in ("blend.active", "blend.away") for key in _keys(self.settings))
        implied = {"learning": {"enabled": False}} if sets_weights else {}
        alone = control.model_copy(update={"experiment": ExperimentSettings()})
        return with_overrides(alone, implied, self.settings)

    def defaults_over(self, scenarios: Mapping[str, Table]) -> dict[str | None, Table]:
        """The request defaults in each scenario, and under None those outside any."""
        return {None: self.defaults} | {
            name: fields | self.defaults | self.scenarios.get(name, {}) for name, fields in scenarios.items()
        }


def check_variants(control: Any, ranking_keys: set[str]) -> None:
    """`control` is the `RankingSettings`, and `ranking_keys` their fields, without those of a subclass."""
    tables, shares = control.experiment.variants, []
    if len(tables) > MOST_VARIANTS:
        raise StreamAppError(f"bad setting experiment.variants: there can be at most {MOST_VARIANTS}")
    for name, table in tables.items():
        try:
            if name.lower() == CONTROL:
                raise StreamAppError("control is the name of the users who get no variant; choose another")
            if not is_name(name):
                raise StreamAppError("a variant's name has up to 40 letters, digits, spaces and _.:-")
            variant = Variant.read(table)
            _check_keys(variant, ranking_keys)
            _check_values(variant, control)
        except StreamAppError as error:
            cause = str(error).removeprefix("bad setting ")
            raise StreamAppError(f"bad setting experiment.variants.{name:.50}: {cause}") from None
        shares.append(variant.share)
    if round(total := fsum(shares), 9) > 1:
        raise StreamAppError(f"bad setting experiment.variants: the shares add up to {total:g}, more than 1")


def _check_keys(variant: Variant, ranking_keys: set[str]) -> None:
    for key in _keys(variant.settings):
        section = key.partition(".")[0]
        if section not in ranking_keys:
            raise StreamAppError(f"{section:.50} is neither a ranking setting nor a field of a request")
        if section in _SHARED and key not in (*_READ_BY_RANKING, "learning.enabled"):
            raise StreamAppError(f"{key:.50} cannot differ by variant, since all variants share one model")


def _check_values(variant: Variant, control: Any) -> None:
    own = variant.settings_over(control)
    if own.learning.enabled and not control.learning.enabled:
        raise StreamAppError("learning.enabled cannot be true here while it is false outside the experiment")
    for name in variant.scenarios.keys() - control.scenarios.keys():
        raise StreamAppError(f"the settings have no table [scenarios.{name:.50}]")
    for fields in variant.defaults_over(control.scenarios).values():
        for key in fields.keys() & {"user_id", "scenario"}:
            raise StreamAppError(f"{key} is each request's own")
        # Seeds come with each request. A plug-in's algorithms are known only where it is loaded.
        query = build({"seed_items": ["any"]} | fields, Query)
        query_of(query, algorithms=None)
    if not own.plugins:
        check_algorithms(variant, ALGORITHMS)


def check_algorithms(variant: Variant, offered: Mapping[str, object]) -> None:
    for fields in (variant.defaults, *variant.scenarios.values()):
        if (algorithm := fields.get("algorithm", "blend")) not in offered:
            raise StreamAppError(f"algorithm {algorithm!r:.50} is not one of {', '.join(offered)}")


def _keys(settings: Table) -> list[str]:
    """With those inside a section as `section.key`."""
    return [
        key
        for name, value in settings.items()
        for key in ([f"{name}.{each}" for each in value] if value and isinstance(value, dict) else [name])
    ]
