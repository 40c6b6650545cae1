"""Which column plays which role: by its usual names, by `--columns`, or by position."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stream_app.files.table import BadFile, shown

_THINGS = "movie film book product article song track game anime business recipe video content"
_ITEM_IDS = " ".join(f"{thing}id" for thing in _THINGS.split())
_ITEM_CODES = "isbn isbn10 isbn13 asin sku iid imdbid tconst"
_ITEM_TITLES = " ".join(f"{thing}title {thing}name" for thing in ["item", *_THINGS.split()])
_UNUSED = ("-", "_", "")
# What pandas calls the numbers of its rows.
_ROW_NUMBERS = re.compile(r"Unnamed: \d+|__index_level_\d+__|")


@dataclass(frozen=True)
class Kind:
    """A kind of file. Each role has ranks of names: a better rank wins, and two of one rank are a tie."""

    names: dict[str, tuple[str, ...]]
    required: tuple[str, ...]
    by_position: tuple[str, ...]
    fewest_columns: int
    has_attributes: bool = False

    @cached_property
    def _ranks(self) -> dict[str, tuple[str, int]]:
        return {
            name: (role, rank)
            for role, ranks in self.names.items()
            for rank, names in enumerate(ranks)
            for name in names.split()
        }

    def role_of(self, name: str) -> str | None:
        return self._ranks.get(plain_name(name), (None, 0))[0]

    def rank_of(self, name: str) -> int:
        return self._ranks[plain_name(name)][1]


RATINGS = Kind(
    {
        "user": (
            "userid",
            "uid customerid reviewerid memberid visitorid clientid readerid accountid personid profileid",
            "user username customer reviewer member visitor reader",
        ),
        "item": ("itemid", _ITEM_IDS, _ITEM_CODES, f"item {_THINGS}"),
        "rating": (
            "rating",
            "ratings bookrating movierating userrating myrating starrating ratingvalue stars overall",
            "score rate vote grade",
        ),
        "time": (
            "timestamp",
            "unixtime unixtimestamp unixreviewtime timestampms ts epoch ratedat ratedon daterated "
            "ratingdate ratingtime ratingtimestamp",
            "time date datetime eventtime reviewtime reviewdate when",
            "updatedat",
            "createdat created",
        ),
    },
    required=("user", "item", "rating"),
    by_position=("user", "item", "rating", "time"),
    fewest_columns=3,
)
INTERACTIONS = Kind(
    {
        "user": (*RATINGS.names["user"], "anonymousid userpseudoid cookieid", "sessionid session"),
        "item": (*RATINGS.names["item"], "stockcode productcode itemcode artistid artist"),
        "kind": (
            "kind",
            "eventtype eventname eventkind interactiontype actiontype behaviortype behaviourtype "
            "activitytype",
            "event interaction action behavior behaviour activity",
            "type",
        ),
        "time": (
            "timestamp",
            "eventtimestamp unixtime unixtimestamp timestampms ts epoch eventtime occurredat",
            "time date datetime eventdate when",
            "clicktimestamp clickedat viewedat playedat purchasedat orderedat purchasedate orderdate "
            "invoicedate transactiondate",
            "createdat created",
        ),
    },
    required=("user", "item"),
    by_position=("user", "item"),
    fewest_columns=2,
)
ITEMS = Kind(
    {
        "item": ("itemid", _ITEM_IDS, f"id {_ITEM_CODES}", f"item {_THINGS}"),
        "title": ("title", f"{_ITEM_TITLES} primarytitle", "name"),
        "categories": ("categories", "category categorypath categorypaths genres genre", "tags"),
        "available": ("available isavailable", "availability instock"),
        # A catalogue's "date" is usually the day of release, not of the change.
        "time": ("timestamp",),
        # These can hide an item, so a name that might mean something else is only an attribute.
        "group": ("itemgroupid", "group"),
        "published_at": ("publishedat",),
        "expires_at": ("expiresat",),
        "deleted": ("deleted", "isdeleted"),
    },
    required=("item",),
    by_position=("item", "title", "categories"),
    fewest_columns=2,
    has_attributes=True,
)


class Columns:
    """Finds the roles of one kind of file, as positions counted from 0."""

    def __init__(self, kind: Kind, option: str | None) -> None:
        self.kind = kind
        self._listed: dict[str, int] = {}
        self._chosen: dict[str, str] = {}
        self._ignored: set[int] = set()
        parts = [part.strip() for part in option.split(",")] if option else []
        if any("=" in part for part in parts):
            self._choose([part.partition("=")[::2] for part in parts])
        elif all(part in _UNUSED or kind.role_of(part) for part in parts):
            self._choose([(part, part) for part in parts if part not in _UNUSED])
            self._listed = {role: parts.index(name) for role, name in self._chosen.items()}
            self._ignored = {place for place, part in enumerate(parts) if part in _UNUSED}
        elif len(parts) <= len(kind.names):
            self._choose(list(zip(kind.names, parts, strict=False)))
        else:
            raise BadFile("--columns lists more columns than there are roles; write - for one not to be read")

    def _choose(self, pairs: Sequence[tuple[str, str]]) -> None:
        for word, column in pairs:
            role = self.kind.role_of(word)
            if role is None or role in self._chosen:
                roles = ", ".join(self.kind.names)
                raise BadFile(f"--columns has {shown(word)}, but takes each of these once: {roles}")
            self._chosen[role] = column.strip()

    def is_chosen(self, role: str) -> bool:
        return role in self._chosen

    @property
    def is_listed(self) -> bool:
        """Whether `--columns` gives the roles in the file's order, which leaves none to be found."""
        return bool(self._listed)

    def count_named(self, row: Sequence[str]) -> int:
        """How many roles the row has a name for, which tells a header from other rows."""
        chosen = {plain_name(name): role for role, name in self._chosen.items() if not name.isdecimal()}
        return len({chosen.get(plain_name(cell)) or self.kind.role_of(cell) for cell in row if cell} - {None})

    def by_name(self, names: Sequence[str]) -> dict[str, int]:
        """The roles that a header or `--columns` gives a name to. Some may be missing."""
        found = {}
        for role, name in self._chosen.items():
            if not name.isdecimal() and name not in _UNUSED:
                places = [place for place, each in enumerate(names) if each.strip() == name]
                places = places or [
                    place for place, each in enumerate(names) if plain_name(each) == plain_name(name)
                ]
                found[role] = places
        taken = {place for places in found.values() for place in places} | set(self._numbered().values())
        for place, name in enumerate(names):
            usual = self.kind.role_of(name)
            if usual and usual not in self._chosen and place not in taken and not self._listed:
                found.setdefault(usual, []).append(place)
        return {role: self._best(role, places, names) for role, places in found.items() if places}

    def in_header(self, names: Sequence[str]) -> dict[str, int]:
        """Every role that is needed, or an error that says which is missing."""
        found = self.by_name(names)
        if self._listed and len(found) < len(self._listed):
            return self.by_position(len(names))
        found |= self._numbered()
        wanted = [*self.kind.required, *(role for role, name in self._chosen.items() if name not in _UNUSED)]
        missing = [role for role in wanted if found.get(role, len(names)) >= len(names)]
        if missing or (len(found) < self.kind.fewest_columns and not self._is_attributes(names, found)):
            role = missing[0] if missing else self.kind.by_position[1]
            listed = ", ".join(map(shown, names[:12]))
            raise BadFile(f"no {role} column is among {listed}; name it with --columns {role}=NAME")
        return _distinct(found)

    def _is_attributes(self, names: Sequence[str], found: dict[str, int]) -> bool:
        """Tells `sku,price` from ratings, and from a catalogue whose names are in another language."""
        if not self.kind.has_attributes or len(names) < 2:
            return False
        has_users = any(RATINGS.role_of(name) == "user" for name in names)
        return bool(self._chosen) or not (has_users or plain_name(names[found["item"]]) == "id")

    def others(self, names: Sequence[str], places: dict[str, int]) -> dict[str, int]:
        """The columns that are read as attributes. Of two with one name, it is the first."""
        found: dict[str, int] = {}
        taken = self._ignored | set(places.values())
        for place, name in enumerate(map(str.strip, names) if self.kind.has_attributes else ()):
            if place not in taken and not _ROW_NUMBERS.fullmatch(name):
                found.setdefault(name, place)
        return found

    def by_position(self, width: int, order: Sequence[str | None] = ()) -> dict[str, int]:
        """The roles in a file that has no header. `order` replaces the usual one."""
        found = self._listed or self._numbered()
        for role, name in self._chosen.items():
            if name not in _UNUSED and found.get(role, width) >= width:
                raise BadFile(f"--columns asks for {shown(name)}, but the file has no such column")
        if not self._listed:
            for place, usual in enumerate((order or self.kind.by_position)[:width]):
                if usual and usual not in self._chosen and place not in found.values():
                    found[usual] = place
        for role in self.kind.required:
            if role not in found:
                raise BadFile(f"no {role} column is found; give its position with --columns {role}=NUMBER")
        return _distinct(found)

    def _numbered(self) -> dict[str, int]:
        return {role: int(name) - 1 for role, name in self._chosen.items() if name.isdecimal()}

    def _best(self, role: str, places: list[int], names: Sequence[str]) -> int:
        if role not in self._chosen:
            best = min(self.kind.rank_of(names[place]) for place in places)
            places = [place for place in places if self.kind.rank_of(names[place]) == best]
        if len(places) > 1:
            first, second = (shown(names[place]) for place in places[:2])
            raise BadFile(
                f"both {first} and {second} could be the {role} column; "
                f"choose with --columns {role}=NAME or {role}={places[0] + 1}"
            )
        return places[0]


def described(places: dict[str, int], names: Sequence[str] | None) -> dict[str, str]:
    """Each role's column, for people to read."""
    return {
        role: shown(names[place].strip())[1:-1] if names else f"column {place + 1}"
        for role, place in sorted(places.items(), key=lambda pair: pair[1])
    }


def _distinct(places: dict[str, int]) -> dict[str, int]:
    if min(places.values()) < 0:
        raise BadFile("--columns counts positions from 1")
    if places.get("user", -1) == places["item"]:
        raise BadFile("--columns makes one column both the user and the item")
    return places


def plain_name(name: str) -> str:
    """A name without its case, punctuation or note: `User-ID` and `Rating (1-5)` are userid and rating."""
    return re.sub(r"(?<=.)[(\[].*|[\W_]", "", unicodedata.normalize("NFKC", name[:100]).casefold())
