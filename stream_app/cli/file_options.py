"""The options of every command that reads a file."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_type_hints

import typer

from stream_app.files import ReadOptions

Command = Callable[..., None]

# By field of `ReadOptions`, which gives each option its type and default.
_OPTIONS = {
    "columns": typer.Option(
        help="Which is which, by name or position: user=reader,item=3 or item,user,-,rating."
    ),
    "encoding": typer.Option(help="The text's encoding, such as latin-1."),
    "separator": typer.Option(help="What parts the columns: a character, tab or space."),
    "date_order": typer.Option(help="How to read 01/02/2024, if the file leaves it open."),
    "decimal": typer.Option(help="The decimal sign, if 1,234 is ambiguous."),
    "skip_rating": typer.Option(metavar="VALUE", help='Leave out a value that means "not rated", such as 0.'),
    "skip_bad_rows": typer.Option("--skip-bad-rows", help="Leave bad rows out and count them."),
}


def with_file_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Shows a command's `options: ReadOptions` parameter as one command-line option for each field."""
    types = get_type_hints(ReadOptions)
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(ReadOptions, name),
            annotation=Annotated[types[name], option],
        )
        for name, option in _OPTIONS.items()
        if name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            options = ReadOptions(**{each.name: given.pop(each.name) for each in added})
            command(options=options, **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        gathered.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return gathered

    return decorate
