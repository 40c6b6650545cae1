"""An export's folder: a manifest, a file of events for each input topic, and the erasures."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from stream_app.changes import MARK_KINDS, RATING, ChangeBuilder, Changes, Erasure
from stream_app.dating import microseconds, rfc3339
from stream_app.errors import StreamAppError
from stream_app.messages import EVENT_TYPES, FeedbackEvent, RatingEvent
from stream_app.scale import Scale

FORMAT = 1
_MANIFEST = "manifest.json"
_FILES = (*EVENT_TYPES, "erasures")
_MARK_NAMES: dict[int, Any] = {number: name for name, number in MARK_KINDS.items()}
_LINES_AT_ONCE = 4_000
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


class _Version(msgspec.Struct):
    format: int


class _Manifest(_Version):
    scale: str
    lines: dict[str, int]


class _ErasureLine(msgspec.Struct):
    user_hash: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}$")]
    timestamp: str


class _UserLine(msgspec.Struct):
    user_id: str
    timestamp: str


class ArchiveWriter:
    """The manifest is written last, so a folder without one is known to be incomplete."""

    def __init__(self, directory: Path, scale: Scale) -> None:
        self._directory, self._scale = directory, scale
        self._erased_meanwhile: dict[str, int] = {}
        self._encode_lines = msgspec.json.Encoder().encode_lines
        self.counts = dict.fromkeys(_FILES, 0)

    def __enter__(self) -> Self:
        if self._directory.exists() and (not self._directory.is_dir() or any(self._directory.iterdir())):
            raise StreamAppError(f"{self._directory} is not an empty folder; an export never overwrites")
        self._directory.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            _path(self._directory, name).touch(mode=0o600)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type:
            for name in _FILES:
                _path(self._directory, name).unlink()
            return
        if self._erased_meanwhile:
            for name in ("ratings", "feedback", "users"):
                self._drop_erased(name)
        manifest = msgspec.json.encode(_Manifest(FORMAT, str(self._scale), self.counts))
        (self._directory / _MANIFEST).write_bytes(msgspec.json.format(manifest) + b"\n")

    def write(self, changes: Changes) -> None:
        lines: dict[str, list[Any]] = {name: [] for name in _FILES}
        for user_id, item_id, time, kind, value in zip(
            *msgspec.structs.astuple(changes.opinions), strict=True
        ):
            number = value if value == value else None
            if kind == RATING:
                lines["ratings"].append(RatingEvent(user_id, item_id, number, rfc3339(time)))
            else:
                lines["feedback"].append(
                    FeedbackEvent(user_id, item_id, _MARK_NAMES[kind], number, rfc3339(time))
                )
        for fact in changes.facts:
            name, id_field = ("users", "user_id") if fact.field == "interests" else ("items", "item_id")
            lines[name].append(
                {id_field: fact.subject_id, fact.field: fact.value, "timestamp": rfc3339(fact.time)}
            )
        for erasure in changes.erasures:
            lines["erasures"].append(_ErasureLine(erasure.user_hash, rfc3339(erasure.time)))
            if user_id := erasure.user_id:
                self._erased_meanwhile[user_id] = max(erasure.time, self._erased_meanwhile.get(user_id, 0))
        for name, written in lines.items():
            if written:
                with _path(self._directory, name).open("ab") as file:
                    file.write(self._encode_lines(written))
                self.counts[name] += len(written)

    def _drop_erased(self, name: str) -> None:
        """Take out what was written of users who were erased during the export."""
        path, decoder = _path(self._directory, name), msgspec.json.Decoder(_UserLine)
        kept = path.with_suffix(".kept")
        kept.touch(mode=0o600)
        with path.open("rb") as source, kept.open("wb") as target:
            for line in source:
                event = decoder.decode(line)
                erased_at = self._erased_meanwhile.get(event.user_id)
                if erased_at is not None and microseconds(event.timestamp) <= erased_at:
                    self.counts[name] -= 1
                else:
                    target.write(line)
        kept.replace(path)


class ArchiveReader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        try:
            text = (directory / _MANIFEST).read_text("utf-8-sig")
            stored_format = msgspec.json.decode(text, type=_Version).format
            if stored_format != FORMAT:
                raise StreamAppError(
                    f"the export has format {stored_format}, and this release reads format {FORMAT}. "
                    "Upgrade stream-app."
                )
            manifest = msgspec.json.decode(text, type=_Manifest)
            self.scale, self.counts = Scale.parse(manifest.scale), manifest.lines
        except (OSError, *_UNREADABLE) as error:
            raise StreamAppError(
                f"{directory} is not a whole export: cannot read {_MANIFEST}: {error}"
            ) from None

    def check(self) -> None:
        """Read every line, so that a damaged export is refused before any of it is stored."""
        for _ in chain(self.erasures(), self.batches()):
            pass

    def erasures(self) -> Iterator[Erasure]:
        for number, line in self._lines("erasures"):
            try:
                erasure = msgspec.json.decode(line, type=_ErasureLine)
                yield Erasure(erasure.user_hash, microseconds(erasure.timestamp))
            except _UNREADABLE as error:
                raise self._damage("erasures", number, error) from None

    def batches(self) -> Iterator[ChangeBuilder]:
        for name, event_type in EVENT_TYPES.items():
            decoder, lines = msgspec.json.Decoder(event_type), self._lines(name)
            while some := list(islice(lines, _LINES_AT_ONCE)):
                built = ChangeBuilder(self.scale)
                for number, line in some:
                    try:
                        # Sent at 0, a restored value loses a tie with one that came from Kafka.
                        built.add(decoder.decode(line), 0)
                    except _UNREADABLE as error:
                        raise self._damage(name, number, error) from None
                yield built

    def _lines(self, name: str) -> Iterator[tuple[int, str]]:
        path, count = _path(self._directory, name), 0
        try:
            with path.open(encoding="utf-8-sig", newline="\n") as file:
                for number, line in enumerate(file, 1):
                    if not line.isspace():
                        count += 1
                        yield number, line
        except (OSError, UnicodeDecodeError) as error:
            raise StreamAppError(f"cannot read {path}: {error}") from None
        if count != self.counts.get(name):
            raise StreamAppError(f"{path} has {count:,} lines, but {_MANIFEST} says {self.counts.get(name)}")

    def _damage(self, name: str, number: int, error: Exception) -> StreamAppError:
        return StreamAppError(f"{_path(self._directory, name)}, line {number}: {error}")


def _path(directory: Path, name: str) -> Path:
    return directory / f"{name}.jsonl"
