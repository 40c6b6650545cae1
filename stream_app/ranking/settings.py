"""The settings of the algorithms. This module loads no numba."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from stream_app.contract.messages import Query, build
from stream_app.contract.query import query_of
from stream_app.errors import InvalidMessage, StreamAppError
from stream_app.model.settings import ModelSettings, Section, read_table
from stream_app.ranking.variants import ExperimentSettings, check_variants


class PopCsSettings(Section):
    alpha: float = Field(default=0.5, ge=0, le=1)
    """The share of the score that comes from popularity; the rest comes from concepts."""
    neighbours: int = Field(default=1000, ge=1, le=100_000)
    """How many of the items closest to the user's concepts are scored at a time."""


class BasketSettings(Section):
    minutes: float = Field(default=10, ge=0, le=10_080)
    """A user's purchases that are at most this far apart are in one basket."""
    newest: int = Field(default=300, ge=1, le=100_000)
    """How many of a seed's newest baskets `bought-together` reads."""


class ImpressionSettings(Section):
    tolerated: float = Field(default=2, ge=0)
    """An item fades for a user once it has been shown, and ignored, more often than this."""
    fade: float = Field(default=0.5, gt=0, le=1)
    """Each further impression makes it this many times as likely to be chosen."""
    half_life_days: float = Field(default=1, ge=0.001)
    """An impression counts for half as much after this long."""


class UnwantedSettings(Section):
    strength: float = Field(default=1, ge=0, le=1000)
    """How far items like an unwanted one sink. 0 leaves out the penalty."""
    blend_factor: float = Field(default=12, ge=0, le=1000)
    """Brings the penalty to the range of the blend's scores."""
    popcs_factor: float = Field(default=1, ge=0, le=1000)
    """Brings the penalty to the range of PopCs's scores."""
    places: float = Field(default=12, gt=0)
    """The place in an unwanted item's row at which the penalty has fallen to half."""
    concept_boost: float = Field(default=3, ge=0, le=1000)
    """How much further a neighbour sinks if it also shares the unwanted item's categories."""
    concept_share: float = Field(default=0.1, ge=0, le=1000)
    """How far shared categories alone make an item sink, against 1 for the first place in a row."""


# A user is one or the other, and each has its own weights.
ACTIVITIES = ("active", "away")
Weight = Annotated[float, Field(ge=0, le=1000)]


class Weights(Section):
    """What each of the blend's signals counts for. Other keys are for plug-ins' signals."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Weight] = Field(init=False)

    just_now: Weight = 0.75
    """Going together with the user's last few ratings."""
    lately: Weight = 0.95
    """Going together with the user's recent ratings."""
    concepts: Weight = 1.35
    """Sharing categories with the user's recent ratings and stated interests."""
    title: Weight = 1.3
    """Sharing rare words with the titles of the user's last few ratings."""
    popular: Weight = 0.45
    """Being liked by many."""
    this_week: Weight = 0.6
    """Being liked more of late than the item's popularity would suggest."""
    today: Weight = 2.5
    """Being liked more today than in the rest of the week."""
    same_fans: Weight = 4
    """In `similar`: being liked by a well-known seed's fans more often than by anyone."""
    again: Weight = 2
    """With `repeats`: having been chosen by this user before, often, strongly and of late."""


class AwayWeights(Weights):
    just_now: Weight = 0.45
    lately: Weight = 0.55
    concepts: Weight = 1.4
    title: Weight = 1.3
    popular: Weight = 0.3
    this_week: Weight = 1.1
    today: Weight = 3.6


class BlendSettings(Section):
    active: Weights = Weights()
    """The weights for a user who has just rated something, and for a request with seeds."""
    away: AwayWeights = AwayWeights()
    """The weights for everyone else."""
    active_hours: float = Field(default=1, ge=0)
    """A user is active if their newest rating is less than this much older than anyone's."""
    recent: int = Field(default=30, ge=1, le=1000)
    """How many of the user's newest ratings the blend reads."""
    recent_titles: int = Field(default=5, ge=0, le=1000)
    """How many of those `title` reads."""
    just_now_decay: float = Field(default=0.7, ge=0, le=1)
    """In `just_now` and `title`, what a rating counts for against the next newer one."""
    lately_decay: float = Field(default=0.95, ge=0, le=1)
    """The same in `lately`."""
    concepts_decay: float = Field(default=0.9, ge=0, le=1)
    """The same in `concepts`."""
    near_floor: float = Field(default=0.1, ge=1e-6, le=1000)
    """The share of the highest nearness below which `just_now` and `lately` level off."""
    doubt: float = Field(default=0.3, ge=0, le=1000)
    """In `just_now` and `lately`, an item counts as having this share of its neighbour's raters too."""
    title_floor: float = Field(default=0.15, ge=1e-6, le=1000)
    """The overlap of words below which `title` levels off."""
    common_word: int = Field(default=100, ge=1)
    """A word that is in more titles than this is ignored."""
    usual_week: float = Field(default=3000, ge=0)
    """An item's trend is measured against its share of this many top ratings."""
    few_fans: float = Field(default=3, gt=0)
    """And against this many more, so that a handful of people make only a slight trend."""
    enough_evidence: float = Field(default=100, gt=0)
    """The trends count in full once the long trends of all items add up to this."""
    enough_people: int = Field(default=50, ge=0, le=10_000)
    """And once so many have been active in `trend.long_days`. Under two fifths of them are no trend."""

    def check_signals(self, signals: Collection[str]) -> None:
        for activity in ACTIVITIES:
            for name, _ in getattr(self, activity):
                if name not in signals:
                    raise StreamAppError(
                        f"bad setting blend.{activity}.{name}: no signal with a fixed weight has this name"
                    )


class LearningSettings(Section):
    enabled: bool = True
    """The blend learns its weights from the stream, and uses them while they beat the fixed ones."""
    share: float = Field(default=0.1, gt=0, le=0.9)
    """The most of one serve worker's time that goes to learning."""
    start_from: Path | None = None
    """A file from `tune --save-weights`. Weights that are held and come from more examples go first."""


def _read_modules(value: Any) -> Any:
    """A variable of the environment has commas between the names, with or without brackets and quotes."""
    return re.findall(r"""[^\s,'"()\[\]]+""", value) if isinstance(value, str) else value


def _check_scenarios(scenarios: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, fields in scenarios.items():
        try:
            if own := fields.keys() & {"user_id", "scenario"}:
                raise InvalidMessage(f"{own.pop()} is each request's own")
            query_of(build(fields | {"scenario": name}, Query), algorithms=None)
        except InvalidMessage as error:
            raise ValueError(f"in {name}: {error}") from None
    return scenarios


class RankingSettings(ModelSettings):
    require_catalogue: bool = False
    """Recommend only items that have been described."""
    plugins: Annotated[tuple[str, ...], BeforeValidator(_read_modules)] = ()
    """Modules that add algorithms, signals, sources or last steps."""
    scenarios: Annotated[
        dict[str, dict[str, Any]], BeforeValidator(read_table), AfterValidator(_check_scenarios)
    ] = Field(default={})
    """A table for each name that a request may give as its `scenario`, with defaults for its other fields."""
    popcs: PopCsSettings = PopCsSettings()
    baskets: BasketSettings = BasketSettings()
    impressions: ImpressionSettings = ImpressionSettings()
    blend: BlendSettings = BlendSettings()
    learning: LearningSettings = LearningSettings()
    unwanted: UnwantedSettings = UnwantedSettings()
    experiment: Annotated[ExperimentSettings, BeforeValidator(read_table)] = ExperimentSettings()

    @model_validator(mode="after")
    def _weighs_only_signals(self) -> "RankingSettings":
        """Plug-ins' signals are known only where they are loaded, so `Ranker` checks those."""
        if not self.plugins:
            self.blend.check_signals(Weights.model_fields)
        return self

    @model_validator(mode="after")
    def _has_sound_variants(self) -> "RankingSettings":
        check_variants(self, set(RankingSettings.model_fields))
        return self
