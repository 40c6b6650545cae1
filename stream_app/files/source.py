"""A file's bytes and lines, gzipped or not, in pieces of bounded size."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from stream_app.contract.messages import MAX_MESSAGE_BYTES
from stream_app.files.table import BadFile

MAX_LINE = MAX_MESSAGE_BYTES
_BLOCK = 32_768
_BYTE_ORDER_MARK = "\ufeff"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make whatever goes wrong with a file one line that starts with its name."""
    try:
        yield
    except BadFile as error:
        raise BadFile(f"{path}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadFile(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror or error}") from None


def is_gzipped(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise BadFile("this is a folder or a pipe; a file is needed, since it is read more than once")
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzipped(path) else path.open("rb")


def line_blocks(path: Path, encoding: str, size: int = _BLOCK) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines without their line ends, each with the number of its first."""
    number = 1
    with open_bytes(path) as file:
        try:
            # Bytes that do not fit become surrogates, so that their line can be named.
            text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
            while block := text.read(size):
                block += text.readline(MAX_LINE + 1)
                _check_decoded(block, number, encoding)
                # Files that were joined end to end have a mark at each seam.
                block = block.removeprefix(_BYTE_ORDER_MARK).replace("\n" + _BYTE_ORDER_MARK, "\n")
                lines = block.removesuffix("\n").split("\n")
                if len(lines[-1]) > MAX_LINE:
                    raise BadFile(f"line {number + len(lines) - 1} is longer than the limit of 1 MB")
                yield number, lines
                number += len(lines)
        except LookupError:
            raise BadFile(f"--encoding {encoding!r} is not a known text encoding") from None
        except UnicodeError:
            raise _wrong_encoding("the file", encoding) from None


def head(path: Path, encoding: str, count: int) -> list[str]:
    """Enough of the file's first lines to hold `count` that are not blank, if 1 MB does."""
    lines: list[str] = []
    size = filled = 0
    for _, block in line_blocks(path, encoding):
        for line in block:
            lines.append(line)
            size += len(line) + 1
            filled += bool(line.strip())
            if filled == count or size > MAX_LINE:
                return lines
    return lines


def _check_decoded(block: str, first_line: int, encoding: str) -> None:
    # UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside each letter.
    if first_line == 1 and block.partition("\n")[0].count("\0") > 1:
        raise _wrong_encoding("line 1", encoding)
    try:
        block.encode()
    except UnicodeEncodeError as error:
        line = first_line + block.count("\n", 0, error.start)
        raise _wrong_encoding(f"line {line}", encoding) from None


def _wrong_encoding(place: str, encoding: str) -> BadFile:
    return BadFile(
        f"{place} is not {encoding} text; name the file's encoding with --encoding, such as cp1252 or utf-16"
    )
