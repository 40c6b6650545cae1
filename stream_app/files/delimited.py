"""Text with a separator between cells: CSV, TSV, semicolons, `::` or spaces."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stream_app.files.columns import Columns, described
from stream_app.files.layout import Layout, find_layout
from stream_app.files.options import ReadOptions
from stream_app.files.source import line_blocks
from stream_app.files.splitting import Rows, split_rows
from stream_app.files.table import Batch, Cell, Table, filled_rows, shown


def open_delimited(path: Path, first_lines: list[str], columns: Columns, options: ReadOptions) -> Table:
    layout = find_layout(first_lines, columns, options.separator)
    others = columns.others(layout.header or (), layout.places)

    def batches() -> Iterator[Batch]:
        blocks = (
            (max(first, layout.first_line), lines[max(0, layout.first_line - first) :])
            for first, lines in line_blocks(path, options.encoding)
        )
        for rows in split_rows(blocks, layout.separator):
            yield _batch(rows, layout, others)

    return Table(described(layout.places, layout.header), batches)


def _batch(split: Rows, layout: Layout, others: dict[str, int]) -> Batch:
    lines, rows, problems = split
    widths = layout.widths
    if set(map(len, rows)) == widths == {layout.width}:
        cells = _columns(rows, layout.places)
        heading = layout.header[layout.places["item"]] if layout.header else ""
        if all(cells["item"]) and heading not in cells["item"]:
            return Batch(lines, cells, problems, others=filled_rows(_columns(rows, others)))
    kept = {}
    for line, row in zip(lines, rows, strict=True):
        stripped = [cell.strip() for cell in row]
        # The header comes first, and again where files were joined.
        if not any(stripped) or stripped == layout.header:
            continue
        if len(row) in widths and not any(stripped[min(widths) :]):
            kept[line] = row
        else:
            text = shown(layout.separator.join(row))
            problems[line] = f"{text} should have {min(widths)} cells, not {len(row)}"
    rows = list(kept.values())
    return Batch(
        list(kept), _columns(rows, layout.places), problems, others=filled_rows(_columns(rows, others))
    )


def _columns(rows: list[list[str]], places: dict[str, int]) -> dict[str, Sequence[Cell]]:
    return {name: [row[place].strip() for row in rows] for name, place in places.items()}
