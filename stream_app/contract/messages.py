"""The JSON that travels on each topic, its limits, and how it is read."""

from collections.abc import Sequence
from secrets import token_hex
from typing import Annotated, Any, Literal, TypeVar
from unicodedata import normalize

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import astuple, replace

from stream_app.contract.attributes import MAX_ATTRIBUTES, Value
from stream_app.contract.kinds import BUILT_IN
from stream_app.errors import InvalidMessage

MAX_MESSAGE_BYTES = 1_000_000
MAX_ID_BYTES = 256
MAX_PATHS = 200
MAX_LEVELS = 16
# That one item is in, with those above them. Each costs a worker some hundred bytes, however short its name.
MAX_CATEGORIES = 2 * MAX_PATHS
# Characters of a title, or of a reason's category, in a reply.
MAX_SHOWN_TEXT = 300
MAX_DEPTH = 1_000
MAX_ITEM_IDS = 10_000
MAX_RULES = 20

# JSON Schema counts characters, not bytes. These match text with too many of those that take 2, 3 or 4.
_TOO_MANY_BYTES = "|".join(
    f"^(?:[{narrow}]*[^{narrow}]){{{MAX_ID_BYTES // size + 1}}}"
    for size, narrow in ((2, r"\u0000-\u007f"), (3, r"\u0000-\u07ff\ud800-\udfff"), (4, r"\u0000-\uffff"))
)
_LEVEL = r"\s*[^>\s][^>]*"

Id = Annotated[
    str | int,
    Meta(
        description=f"Text of 1 to {MAX_ID_BYTES} bytes. An integer means its decimal text.",
        extra_json_schema={
            "minLength": 1,
            "maxLength": MAX_ID_BYTES,
            "not": {"type": "string", "pattern": _TOO_MANY_BYTES},
        },
    ),
]
Ids = Annotated[list[Id], Meta(max_length=MAX_ITEM_IDS)]
Timestamp = Annotated[
    int | float | str | None,
    Meta(
        description="RFC 3339 text, or Unix time in any unit. Absent, when Kafka took the record.",
        extra_json_schema={"minimum": 0, "pattern": r"^\d"},
    ),
]
Moment = Annotated[
    int | float | str | None,
    Meta(description="RFC 3339 text, or Unix time in any unit.", extra_json_schema={"pattern": r"^-?\d"}),
]
_PathText = Annotated[
    str, Meta(extra_json_schema={"pattern": f"^{_LEVEL}(>{_LEVEL}){{0,{MAX_LEVELS - 1}}}$"})
]
_PathLevels = Annotated[
    list[Annotated[str, Meta(extra_json_schema={"pattern": r"\S"})]],
    Meta(extra_json_schema={"minItems": 1, "maxItems": MAX_LEVELS}),
]
Paths = Annotated[
    list[_PathText | _PathLevels],
    Meta(
        max_length=MAX_PATHS, description="Category paths: text with > between levels, or arrays of levels."
    ),
]
# Of any type, so that an event is never lost to a `list_id` that is another system's.
ListId = Annotated[
    Any, Meta(description="That of the reply in which the user found the item. Any other value is ignored.")
]
FeedbackKind = Literal["unwanted", "liked", "seen", "undo"]
Path = tuple[str, ...]


class RatingEvent(Struct, omit_defaults=True, gc=False):
    """A user's rating of an item. It replaces an earlier one, and null removes it."""

    user_id: Id
    item_id: Id
    rating: float | None
    timestamp: Timestamp = None
    list_id: ListId = None


class FeedbackEvent(Struct, omit_defaults=True, gc=False):
    """A user's mark on an item, which keeps the item out of their lists."""

    user_id: Id
    item_id: Id
    kind: FeedbackKind
    score: float | None = None
    timestamp: Timestamp = None
    list_id: ListId = None


class InteractionEvent(Struct, omit_defaults=True, gc=False):
    """Something that a user did with an item, without rating it."""

    user_id: Id
    item_id: Id
    kind: Annotated[str, Meta(description=f"{', '.join(BUILT_IN)}, or one from the settings table [kinds].")]
    timestamp: Timestamp = None
    list_id: ListId = None


class ItemEvent(Struct, omit_defaults=True):
    """An item's description, or its deletion. A field or an attribute that is absent keeps its value."""

    item_id: Id
    title: str | UnsetType | None = UNSET
    categories: Paths | UnsetType | None = UNSET
    available: bool | UnsetType = UNSET
    timestamp: Timestamp = None
    attributes: Annotated[dict[str, Value | None], Meta(max_length=MAX_ATTRIBUTES)] | UnsetType = UNSET
    group: Id | UnsetType | None = UNSET
    published_at: Moment | UnsetType = UNSET
    expires_at: Moment | UnsetType = UNSET
    deleted: bool = False


class UserEvent(Struct, omit_defaults=True):
    """A user's stated interests, a visitor who turned out to be them, or the erasure of all that is held."""

    user_id: Id
    interests: Paths | UnsetType | None = UNSET
    erase: bool = False
    timestamp: Timestamp = None
    merge_from: Id | None = None


Event = RatingEvent | FeedbackEvent | InteractionEvent | ItemEvent | UserEvent

# The input topics, without the namespace.
EVENT_TYPES: dict[str, type[Event]] = {
    "ratings": RatingEvent,
    "feedback": FeedbackEvent,
    "interactions": InteractionEvent,
    "items": ItemEvent,
    "users": UserEvent,
}


class Boost(Struct, forbid_unknown_fields=True):
    """As if the items that pass the filter were `by` times as likely to be chosen."""

    filter: dict[str, Any]
    by: Annotated[float, Meta(ge=1e-6, le=1e6)]


Repeats = Literal["never", "allow", "only"]
Share = Annotated[float, Meta(ge=0, le=1)]


class Query(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a list is asked for with. Every interface takes these fields, and `query_of` checks them."""

    user_id: Id | None = None
    algorithm: str = "blend"
    n: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_DEPTH)] = 0
    seed_items: Ids | None = None
    interests: Paths | None = None
    categories: Paths | None = None
    exclude: Ids | None = None
    candidates: Ids | None = None
    explain: bool = False
    repeats: Repeats = "never"
    filter: dict[str, Any] | None = None
    boost: Annotated[list[Boost], Meta(max_length=MAX_RULES)] | None = None
    max_per: Annotated[dict[str, Annotated[int, Meta(ge=1)]], Meta(max_length=MAX_RULES)] | None = None
    novelty: Share = 0
    explore: Share = 0
    fields: Annotated[list[str], Meta(max_length=MAX_ATTRIBUTES)] | None = None
    scenario: str | None = None

    @property
    def user(self) -> str | None:
        """`user_id` as text."""
        return None if self.user_id is None else str(self.user_id)


class Request(Query, kw_only=True):
    """A request for a list."""

    request_id: Id
    timeout_ms: Annotated[float, Meta(ge=0)] | None = None
    reply_to: str | None = None


class Reason(Struct, omit_defaults=True, gc=False):
    """One of the things that contributed most to an item's score. `title` is that of `item_id`."""

    kind: Literal[
        "rated", "liked", "interacted", "again", "seed", "category", "interest", "trending", "popular", "new"
    ]
    item_id: str | None = None
    category: str | None = None
    title: str | None = None
    interaction: str | None = None


class Recommendation(Struct, omit_defaults=True, gc=False):
    """One place in a list. `source` is the algorithm that put the item there."""

    item_id: str
    score: float
    source: str
    title: str | None = None
    predicted_rating: float | None = None
    because: list[Reason] | None = None
    attributes: dict[str, Value] | None = None


class Reply(Struct, omit_defaults=True, gc=False, eq=False):
    """A list. `fresh` promises that it reflects every event acknowledged before the request was sent."""

    request_id: str | int
    user_id: str | None
    algorithm: str
    fresh: bool
    items: list[Recommendation]
    list_id: str = msgspec.field(default_factory=lambda: token_hex(8))
    variant: Annotated[str | None, Meta(description="Only while an experiment runs.")] = None

    def __eq__(self, other: object) -> bool:
        """Equal lists are equal replies, though each has an id of its own."""
        return isinstance(other, Reply) and astuple(self) == astuple(replace(other, list_id=self.list_id))


class Problem(Struct):
    code: Literal["invalid_request", "expired", "bad_reply_to", "reply_too_large", "ranking_failed"]
    message: str


class ErrorReply(Struct):
    """The answer to a request that could not be served."""

    request_id: str | int
    error: Problem


class DeadLetter(Struct):
    """A record that could not be used, with the cause and the start of its value."""

    topic: str
    partition: int
    offset: int
    error: str
    value: str | None


Message = TypeVar("Message")


def decode(value: bytes | None, decoder: msgspec.json.Decoder[Message]) -> Message:
    """Read a record's value."""
    if value is None:
        raise InvalidMessage("the record has no value (a tombstone); a JSON object is needed")
    check_size(value)
    try:
        return decoder.decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidMessage(str(error)[:300]) from None
    except RecursionError:
        raise InvalidMessage("the JSON is nested too deeply") from None


def read_tombstone(key: bytes) -> ItemEvent:
    """On the items topic, a record with a key and no value deletes that item."""
    try:
        return ItemEvent(key.decode(), deleted=True)
    except UnicodeDecodeError:
        raise InvalidMessage("a tombstone's key must be the item's id, as UTF-8 text") from None


def build(fields: Any, message_type: type[Message]) -> Message:
    """Make a message from Python values, held to the same types as JSON is."""
    try:
        return msgspec.convert(msgspec.to_builtins(fields, enc_hook=_from_numpy), message_type)
    except (msgspec.ValidationError, TypeError, UnicodeEncodeError) as error:
        raise InvalidMessage(str(error)[:300]) from None
    except RecursionError:
        raise InvalidMessage("the message is nested too deeply") from None


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a message cannot hold a {type(value).__name__}")
    return value.tolist()


def check_size(value: bytes) -> bytes:
    if len(value) > MAX_MESSAGE_BYTES:
        raise InvalidMessage(f"the message has {len(value):,} bytes; the limit is 1 MB")
    return value


def id_text(value: str | int, field: str) -> str:
    """The text that an id stands for."""
    text = value if type(value) is str else str(value)
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise InvalidMessage(f"{field} is not valid Unicode") from None
    if not 0 < size <= MAX_ID_BYTES:
        raise InvalidMessage(f"{field} has {size:,} bytes; an id has 1 to {MAX_ID_BYTES}")
    return text


def category_paths(paths: Sequence[str | Sequence[str]], field: str) -> list[Path]:
    """The distinct paths, each as its levels."""
    distinct: dict[Path, None] = {}
    for path in paths:
        levels = path.split(">", MAX_LEVELS) if isinstance(path, str) else path
        if len(levels) > MAX_LEVELS:
            raise InvalidMessage(f"a path in {field} is past the limit of {MAX_LEVELS} levels")
        # An accent or a space typed in two ways must not make two categories.
        stripped = tuple(normalize("NFC", " ".join(level.split())) for level in levels)
        if not stripped or not all(stripped):
            raise InvalidMessage(f"a path in {field} has an empty level: {path!r:.100}")
        distinct[stripped] = None
    return list(distinct)


def item_paths(paths: Sequence[str | Sequence[str]], most: int = MAX_CATEGORIES) -> list[Path]:
    """The same, for an item's `categories`."""
    distinct = category_paths(paths, "categories")
    if sum(map(len, distinct)) > most:
        count = len({path[:depth] for path in distinct for depth in range(1, len(path) + 1)})
        if count > most:
            raise InvalidMessage(
                f"the item is in {count:,} categories, with those above them; the limit is {most}"
            )
    return distinct


def shortened(text: str) -> str:
    """As a reply shows it."""
    return text if len(text) <= MAX_SHOWN_TEXT else text[: MAX_SHOWN_TEXT - 1] + "…"
