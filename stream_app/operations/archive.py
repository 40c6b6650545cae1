"""An export's folder: a manifest, and files for each input topic, erasures, experiments and weights."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from secrets import token_hex
from typing import Annotated, Any, Self

import msgspec
from xxhash import xxh3_64_hexdigest

from stream_app.contract.building import ChangeBuilder
from stream_app.contract.changes import (
    ATTRIBUTE,
    DELETED,
    EXPIRED,
    INTERESTS,
    MARK_KINDS,
    MERGED_INTO,
    RATING,
    UNSEEN,
    USER_FIELDS,
    Changes,
    Erasure,
    Fact,
    Interaction,
    user_hash,
)
from stream_app.contract.dating import SECOND, microseconds, now, rfc3339
from stream_app.contract.messages import EVENT_TYPES, MAX_LEVELS, MAX_PATHS
from stream_app.contract.scale import Scale
from stream_app.contract.weights import Weights
from stream_app.errors import StreamAppError
from stream_app.store.experiments import Stored

FORMAT = 2
_MANIFEST = "manifest.json"
_FILES = (*EVENT_TYPES, "erasures")
# These files are there only if they hold anything.
_OPTIONAL: dict[str, Any] = {"experiments": Stored, "weights": Weights}
_MARK_NAMES: dict[int, Any] = {number: name for name, number in MARK_KINDS.items()} | {UNSEEN: "undo"}
_LINES_AT_ONCE = 4_000
# What Redis has once held must come back, also from before there was a lower limit.
_MOST_CATEGORIES = MAX_PATHS * MAX_LEVELS
_WELL_AFTER = 2 * SECOND
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
# A line is an event, with the microsecond at which it was sent, which settles ties. Format 1 lacked that.
# An interaction needs it only where its date is not its timestamp.
# `expired` marks a deletion that is EXPIRED.
_LINE_TYPES: dict[str, Any] = {
    name: msgspec.defstruct(
        event_type.__name__,
        [("sent", Annotated[int, msgspec.Meta(ge=0, lt=2**52)] | None, None), ("expired", bool, False)],
        bases=(event_type,),
        omit_defaults=True,
    )
    for name, event_type in EVENT_TYPES.items()
}


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    scale: str
    lines: dict[str, int]
    id: str = ""
    # What the namespace held that Kafka could not give again. Restoring this export brings those back too.
    holdings: dict[str, str] = {}


class _ErasureLine(msgspec.Struct, omit_defaults=True):
    user_hash: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}$")]
    timestamp: str
    after: str | None = None


class _UserLine(msgspec.Struct):
    user_id: str
    timestamp: str
    sent: int = 0
    merge_from: str | None = None


class ArchiveWriter:
    """The manifest is written last, so a folder without one is known to be incomplete."""

    def __init__(self, directory: Path, scale: Scale, holdings: dict[str, str]) -> None:
        self._directory, self._scale, self._holdings = directory, scale, holdings
        self._erased_meanwhile: dict[str, list[Erasure]] = {}
        self._being_erased: dict[str, str] = {}
        self._encode_lines = msgspec.json.Encoder().encode_lines
        self._lines = dict.fromkeys(_FILES, 0)
        self._item_ids: set[str] = set()

    @property
    def counts(self) -> dict[str, int]:
        return _counts(self._lines, self._item_ids)

    def __enter__(self) -> Self:
        if self._directory.exists() and (not self._directory.is_dir() or any(self._directory.iterdir())):
            raise StreamAppError(f"{self._directory} is not an empty folder; an export never overwrites")
        self._directory.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            _path(self._directory, name).touch(mode=0o600)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type:
            for name in self._lines:
                _path(self._directory, name).unlink()
            return
        if self._erased_meanwhile:
            for name in ("ratings", "feedback", "interactions", "users"):
                self._drop_erased(name)
        manifest = msgspec.json.encode(
            _Manifest(FORMAT, str(self._scale), self._lines, token_hex(8), self._holdings)
        )
        (self._directory / _MANIFEST).write_bytes(msgspec.json.format(manifest) + b"\n")

    def leave_out_erased(self, user_ids: list[str]) -> None:
        """Of these users, events may be written that their erasures cover."""
        self._being_erased = {user_hash(user_id): user_id for user_id in user_ids}

    def write(self, changes: Changes) -> None:
        lines: dict[str, list[Any]] = {name: [] for name in _FILES}
        rating_line, feedback_line = _LINE_TYPES["ratings"], _LINE_TYPES["feedback"]
        columns = msgspec.structs.astuple(changes.opinions)
        for user_id, item_id, time, kind, value, sent in zip(*columns, strict=True):
            number = value if value == value else None
            if kind == RATING:
                lines["ratings"].append(rating_line(user_id, item_id, number, rfc3339(time), sent=sent))
            else:
                line = feedback_line(user_id, item_id, _MARK_NAMES[kind], number, rfc3339(time), sent=sent)
                if lines["feedback"][-1:] != [line]:  # Both halves of an undo make the same line.
                    lines["feedback"].append(line)
        for user_id, interactions in changes.interactions.items():
            lines["interactions"] += _interaction_lines(user_id, interactions)
        for fact in changes.facts:
            lines["users" if fact.field in USER_FIELDS else "items"].append(_fact_line(fact))
        self._item_ids.update(line.item_id for line in lines["items"])
        for erasure in changes.erasures:
            after = rfc3339(erasure.after) if erasure.after >= 0 else None
            lines["erasures"].append(_ErasureLine(erasure.user_hash, rfc3339(erasure.time), after))
            if user_id := erasure.user_id or self._being_erased.get(erasure.user_hash, ""):
                self._erased_meanwhile.setdefault(user_id, []).append(erasure)
        for name, written in lines.items():
            if written:
                with _path(self._directory, name).open("ab") as file:
                    file.write(self._encode_lines(written))
                self._lines[name] += len(written)

    def write_optional(self, experiments: list[Stored], weights: Weights) -> None:
        for name, lines in (("experiments", experiments), ("weights", [weights] if weights.examples else [])):
            if lines:
                path = _path(self._directory, name)
                path.touch(mode=0o600)
                self._lines[name] = len(lines)
                path.write_bytes(self._encode_lines(lines))

    def _drop_erased(self, name: str) -> None:
        """Take out what was written of users who were erased during the export."""
        path, decoder = _path(self._directory, name), msgspec.json.Decoder(_UserLine)
        kept = path.with_suffix(".kept")
        kept.touch(mode=0o600)
        with path.open("rb") as source, kept.open("wb") as target:
            for line in source:
                event = decoder.decode(line)
                time = event.sent if name == "interactions" and event.sent else microseconds(event.timestamp)
                erasures = self._erased_meanwhile.get(event.merge_from or event.user_id, ())
                if any(erasure.after < time <= erasure.time for erasure in erasures):
                    self._lines[name] -= 1
                else:
                    target.write(line)
        kept.replace(path)


class ArchiveReader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        try:
            text = (directory / _MANIFEST).read_text("utf-8-sig")
            stored_format = msgspec.json.decode(text, type=_Version).format
            if stored_format > FORMAT:
                raise StreamAppError(
                    f"the export has format {stored_format}, and this release reads format {FORMAT}. "
                    "Upgrade stream-app."
                )
            manifest = msgspec.json.decode(text, type=_Manifest)
            self.scale, self._line_counts = Scale.parse(manifest.scale), manifest.lines
            # Read as microseconds this is in 1970: such a line wins a tie only with an older export's.
            self._sent_if_unknown = int((directory / _MANIFEST).stat().st_mtime)
            self.id, self.holdings = manifest.id or xxh3_64_hexdigest(text.encode()), manifest.holdings
        except (OSError, *_UNREADABLE) as error:
            raise StreamAppError(
                f"{directory} is not a whole export: cannot read {_MANIFEST}: {error}"
            ) from None

    def check(self) -> dict[str, int]:
        """Read every line, so that a damaged export is refused before any of it is stored, and count."""
        deque(chain(self.erasures(), *map(self.optional, _OPTIONAL)), maxlen=0)
        item_ids = {
            fact.subject_id
            for changes in self.batches()
            for fact in changes.facts
            if fact.field not in USER_FIELDS
        }
        return _counts(dict.fromkeys(_FILES, 0) | self._line_counts, item_ids)

    def erasures(self) -> Iterator[Erasure]:
        for number, line in self._lines("erasures"):
            try:
                erasure = msgspec.json.decode(line, type=_ErasureLine)
                after = -1 if erasure.after is None else microseconds(erasure.after)
                yield Erasure(erasure.user_hash, microseconds(erasure.timestamp), None, after)
            except _UNREADABLE as error:
                raise self._damage("erasures", number, error) from None

    def optional(self, name: str) -> Iterator[Any]:
        """The experiments, or the weights."""
        for number, line in self._lines(name):
            try:
                yield msgspec.json.decode(line, type=_OPTIONAL[name])
            except _UNREADABLE as error:
                raise self._damage(name, number, error) from None

    def batches(self) -> Iterator[Changes]:
        """Users come first, since their merges say which of the other events are rivals."""
        for name in sorted(_LINE_TYPES, key=lambda name: name != "users"):
            decoder, lines = msgspec.json.Decoder(_LINE_TYPES[name]), self._lines(name)
            while some := list(islice(lines, _LINES_AT_ONCE)):
                built, read_at = ChangeBuilder(self.scale, most_categories=_MOST_CATEGORIES), now()
                for number, line in some:
                    try:
                        self._add(built, decoder.decode(line), read_at)
                    except _UNREADABLE as error:
                        raise self._damage(name, number, error) from None
                # A restore is an import, from which an idle visitor's time starts anew.
                for interaction in chain.from_iterable(built.changes.interactions.values()):
                    interaction.sent_later = max(0, read_at - interaction.time)
                yield built.changes

    def _add(self, built: ChangeBuilder, event: Any, read_at: int) -> None:
        """It was dated once and for all when it was sent, whatever this host's clock says."""
        if type(event) is _LINE_TYPES["interactions"] and event.sent is not None:
            return built.add(event, event.sent)
        sent = self._sent_if_unknown if event.sent is None else event.sent
        built.add(event, max(read_at, sent + _WELL_AFTER), sent)
        if event.expired and getattr(event, "deleted", False):
            built.changes.facts[-1].value = EXPIRED

    def _lines(self, name: str) -> Iterator[tuple[int, str]]:
        path, count = _path(self._directory, name), 0
        if name in ("interactions", *_OPTIONAL) and name not in self._line_counts:
            return  # Format 1 had none of them.
        try:
            with path.open(encoding="utf-8-sig", newline="\n") as file:
                for number, line in enumerate(file, 1):
                    if not line.isspace():
                        count += 1
                        yield number, line
        except (OSError, UnicodeDecodeError) as error:
            raise StreamAppError(f"cannot read {path}: {error}") from None
        if count != (expected := self._line_counts.get(name)):
            raise StreamAppError(f"{path} has {count:,} lines, but {_MANIFEST} says {expected}")

    def _damage(self, name: str, number: int, error: Exception) -> StreamAppError:
        return StreamAppError(f"{_path(self._directory, name)}, line {number}: {error}")


def _fact_line(fact: Fact) -> Any:
    dates = {"timestamp": rfc3339(fact.time), "sent": fact.sent}
    if fact.field == MERGED_INTO:
        return _LINE_TYPES["users"](fact.value, merge_from=fact.subject_id, **dates)
    values = {fact.field: fact.value}
    if fact.field == DELETED:
        values = {DELETED: True, "expired": fact.value == EXPIRED}
    elif fact.field.startswith(ATTRIBUTE):
        values = {"attributes": {fact.field.removeprefix(ATTRIBUTE): fact.value}}
    return _LINE_TYPES["users" if fact.field == INTERESTS else "items"](fact.subject_id, **values, **dates)


def _interaction_lines(user_id: str, interactions: list[Interaction]) -> list[Any]:
    """Copies with different dates all stay, since a merge may lie between them."""
    distinct = {(each.time, each.time + each.stated_later, each.item_id, each.kind) for each in interactions}
    return [
        _LINE_TYPES["interactions"](
            user_id, item_id, kind, rfc3339(stated), sent=None if time == stated else time
        )
        for time, stated, item_id, kind in sorted(distinct)
    ]


def _path(directory: Path, name: str) -> Path:
    return directory / f"{name}.jsonl"


def _counts(lines: dict[str, int], item_ids: set[str]) -> dict[str, int]:
    """An item has a line for each of its fields."""
    return lines | {"items": len(item_ids)}
