"""Tells a file's format from its content, whatever its name."""

import re
from pathlib import Path

from stream_app.files.columns import Columns
from stream_app.files.delimited import open_delimited
from stream_app.files.jsonlines import open_json_lines
from stream_app.files.layout import SAMPLE_LINES
from stream_app.files.options import ReadOptions
from stream_app.files.source import head, open_bytes
from stream_app.files.table import BadFile, Table

_NOT_READ = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zX": "compressed with xz; unpack it, or use gzip",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
}
# A brace alone does not make JSON, since an id may be a {GUID}.
_JSON_OBJECT = re.compile(r'\s*\{\s*(["\'}]|$)')
_JSON_ARRAY = re.compile(r"\s*\[\s*([{\[\]]|$)")


def open_table(path: Path, columns: Columns, options: ReadOptions) -> Table:
    with open_bytes(path) as file:
        start = file.read(5)
    if start in (b"PAR1\x15", b"PAR1\x00"):
        from stream_app.files.parquet import open_parquet

        return open_parquet(path, columns)
    if start[:4] in _NOT_READ:
        raise BadFile(f"this is {_NOT_READ[start[:4]]}")
    lines = head(path, options.encoding, SAMPLE_LINES)
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise BadFile("the file is empty")
    if _JSON_ARRAY.match(filled[0]):
        raise BadFile("this is a JSON array, but JSON must be one object a line; `jq -c '.[]'` writes that")
    if _JSON_OBJECT.match(filled[0]) or 2 * sum(bool(_JSON_OBJECT.match(line)) for line in filled) >= len(
        filled
    ):
        return open_json_lines(path, lines, columns, options)
    return open_delimited(path, lines, columns, options)
