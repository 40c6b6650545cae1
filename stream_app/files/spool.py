"""Where checked rows wait, so that a file is parsed once and what is published is what was checked."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Self, TypeVar

import msgspec

from stream_app.errors import StreamAppError

Value = TypeVar("Value")

_BYTES_IN_MEMORY = 32_000_000


class Spool:
    """Values in order: in memory while they are few, then in a temporary file that has no name."""

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Closing repeats a write that failed.
            self._file.close()

    def add(self, value: object) -> None:
        packed = msgspec.msgpack.encode(value)
        try:
            self._file.write(len(packed).to_bytes(8) + packed)
            self._file.flush()
        except OSError as error:
            raise StreamAppError(
                f"cannot keep the rows in a temporary file ({error.strerror}); "
                "set TMPDIR to a folder with more room"
            ) from None

    def read(self, value_type: type[Value]) -> Iterator[Value]:
        self._file.seek(0)
        while size := int.from_bytes(self._file.read(8)):
            yield msgspec.msgpack.decode(self._file.read(size), type=value_type)
