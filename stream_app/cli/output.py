"""What commands print. Results go to standard output, all else to standard error, and text stays text."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_ACTED_ON = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_WIDTH = 10_000

ShowProgress = Callable[[str, int, int | None], None]


def printable(text: str) -> str:
    """The text, with whatever a terminal would act on, or cannot encode, written as an escape."""
    inert = _ACTED_ON.sub(lambda match: ascii(match[0])[1:-1], text)
    return inert.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    from msgspec import to_builtins

    # The standard encoder escapes all but ASCII, so that JSON is safe in a terminal too.
    print(json.dumps(to_builtins(value)), flush=True)


def report(result: Any, line: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        say(line)


def counted(counts: Mapping[str, int]) -> str:
    """Such as `2 ratings, 1 item`. What there is none of is left out."""
    phrases = (
        f"{count:,} {name.removesuffix('s') if count == 1 else name}"
        for name, count in counts.items()
        if count
    )
    return ", ".join(phrases).replace("_", " ") or "nothing"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(printable(name), justify="right" if name in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    # In a pipe or a file, each row keeps to one line.
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def progress_bar() -> Iterator[ShowProgress]:
    """Yields `show(stage, done, total)`. The bar is drawn only in a terminal, and is gone afterwards."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        tasks = {}

        def show(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=total)
            bar.update(tasks[stage], completed=done, total=total)

        yield show
