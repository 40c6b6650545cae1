"""Parquet. Only this module loads pyarrow."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stream_app.files.columns import Columns, described
from stream_app.files.source import is_gzipped, open_bytes
from stream_app.files.table import BadFile, Batch, Cell, Table, filled_rows, with_attributes_spread

_BATCH_ROWS = 4_096


def open_parquet(path: Path, columns: Columns) -> Table:
    with _opened(path) as file:
        names = file.schema_arrow.names
    places = columns.in_header(names)
    others = {
        name: place for name, place in columns.others(names, places).items() if names.count(names[place]) == 1
    }
    wanted = list({names[place] for place in (*places.values(), *others.values())})

    def batches() -> Iterator[Batch]:
        first = 1
        with _opened(path) as file:
            for rows in file.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False):
                cells = {role: _cells(rows.column(names[place]), role) for role, place in places.items()}
                values = {name: _values(rows.column(names[place])) for name, place in others.items()}
                other_cells = list(map(with_attributes_spread, filled_rows(values)))
                yield Batch(range(first, first + len(rows)), cells, unit="row", others=other_cells)
                first += len(rows)

    return Table(described(places, names), batches, is_typed=True)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with ExitStack() as stack:
        source = stack.enter_context(open_bytes(path))
        if is_gzipped(path):  # Parquet is read out of order, which gzip cannot do.
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, unpacked)
            source = unpacked
        try:
            yield pq.ParquetFile(
                source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeError, KeyError) as error:
            raise BadFile(f"the Parquet data cannot be read: {str(error).strip()[:200]!r}") from None


def _values(column: pa.Array) -> Sequence[Cell]:
    """An attribute's values, with their own types. Dates become text, and a null is an empty cell."""
    kind = column.type
    try:
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            # By way of text, so that a 32-bit 9.99 does not become 9.98999977.
            return [text and float(text) for text in _cells(column, "")]
        if not (pa.types.is_nested(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            return _cells(column, "")
        values = column.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError):
        return [b"" if is_valid else "" for is_valid in column.is_valid().to_pylist()]
    if pa.types.is_map(kind) or pa.types.is_struct(kind):
        pairs = (value.items() if isinstance(value, dict) else value or () for value in values)
        return [{str(key): each for key, each in row if each is not None} or "" for row in pairs]
    return ["" if value is None else value for value in values]


def _cells(column: pa.Array, role: str) -> Sequence[Cell]:
    """Values become text, so that every format is read by the same rules. A null is an empty cell."""
    if pa.types.is_nested(column.type):
        return ["" if value is None else value for value in column.to_pylist()]
    if pa.types.is_timestamp(column.type):
        # Stored in UTC whatever the zone, which need not be known here.
        column = column.cast(pa.timestamp(column.type.unit))
    elif pa.types.is_floating(column.type):
        # pandas writes a missing number as NaN, and a column of whole ids with one missing as floats.
        column = pc.if_else(pc.is_nan(column), None, column)
        if role in ("user", "item"):
            column = column.cast(pa.int64())
    return column.cast(pa.string()).fill_null("").to_pylist()


def write_parquet(path: Path, columns: dict[str, type], batches: Iterable[list[list[Cell]]]) -> None:
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema({name: types.get(each, pa.list_(pa.string())) for name, each in columns.items()})
    with pq.ParquetWriter(path, schema) as writer:
        for rows in filter(None, batches):
            writer.write_table(pa.table(list(map(list, zip(*rows, strict=True))), schema=schema))
