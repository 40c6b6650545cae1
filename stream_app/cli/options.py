"""The options and arguments that several commands share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from stream_app.contract.scale import Scale

if TYPE_CHECKING:
    from stream_app.settings import Settings


def _parse_scale(text: str) -> Scale:
    try:
        return Scale.parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def scale_option(default: str) -> Any:
    help_text = f"The range of ratings, such as 1..5 or -10..10.  [default: {default}]"
    return typer.Option(parser=_parse_scale, metavar="LOW..HIGH", help=help_text)


def repeatable(name: str, metavar: str, help_text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{help_text} Can be repeated.")


Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A TOML file of settings. STREAM_APP_* variables override it."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def load_settings(config: Path | None, **options: Any) -> "Settings":
    """The settings, overridden by those options that were given."""
    from stream_app.settings import Settings

    return Settings.load(config, **{name: value for name, value in options.items() if value is not None})


def read_json(text: str, option: str) -> Any:
    import msgspec

    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        advice = "put names and text in double quotes, and the whole in single quotes"
        raise typer.BadParameter(f"{error}; {advice}", param_hint=option) from None


def read_pair(text: str, option: str) -> tuple[str, Any]:
    """NAME=VALUE, whose value is JSON if it can be, and otherwise text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"{text!r:.60} is not NAME=VALUE", param_hint=option)
    try:
        return name, read_json(value, option)
    except typer.BadParameter:
        return name, value


class SignedNumbers(TyperCommand):
    """Takes -3 as an argument, while a mistyped option stays an error."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.make_parser(ctx).parse_args([re.sub(r"^-(?=\.?\d)", "", word) for word in args])
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)
