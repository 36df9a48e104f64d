"""Arguments and options that several commands share, and how they are parsed."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from attnindex.images import Source
    from attnindex.index import Index

PRESETS = ["default", "abir", "roi", "bof", "neural"]


class BoxType(click.ParamType):
    name = "X0,Y0,X1,Y1"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> tuple:
        try:
            x0, y0, x1, y1 = map(float, value.strip("()[] ").replace(",", " ").split())
        except ValueError:
            self.fail(f"{value!r} is not four numbers, such as 40,60,200,180", param, ctx)
        return x0, y0, x1, y1


def _not_json(text: str) -> NoReturn:
    raise ValueError(text)


def parse_fields(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> dict[str, Any] | None:
    """Join `NAME=VALUE` pairs and JSON objects into one dict. A value that is not JSON is text."""
    fields: dict[str, Any] = {}
    for text in values:
        name, equals, value = text.partition("=")
        if text.lstrip().startswith("{"):
            try:
                given = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise click.BadParameter(f"not valid JSON: {error}") from None
        elif name and equals:
            try:
                given = {name: json.loads(value, parse_constant=_not_json)}
            except (ValueError, RecursionError):
                given = {name: value}
        else:
            raise click.BadParameter(f"{text!r} is neither NAME=VALUE nor a JSON object")
        if twice := given.keys() & fields.keys():
            raise click.BadParameter(f"{min(twice)!r} is given twice")
        fields |= given
    return fields if values else None


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Combine options, which keep this order in the help."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


index_path = click.argument("path", metavar="INDEX")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
html = click.option("--html", metavar="FILE", help="Also write one self-contained page with pictures.")
null = click.option("-0", "--null", is_flag=True, help="Print only names, each ended by NUL, for xargs -0.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary; only failures.")
workers = click.option("-j", "--workers", type=click.IntRange(1), help="Threads that describe images.")
model = click.option("--model", metavar="NAME", help="The model of the neural preset: a name or a folder.")
creation = together(
    click.option("--preset", type=click.Choice(PRESETS), help="How a new index describes images."),
    model,
    click.option(
        "--previews/--no-previews", default=None, help="Keep a small JPEG of each image (the default)."
    ),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that were left out, so that the library's own defaults apply."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def open_index(path: str, **options: Any) -> Index:
    """Open an index for the length of the running command."""
    from attnindex.index import Index

    return click.get_current_context().with_resource(Index.open(path, **options))


def read_image(argument: str) -> Source:
    """Read a file, or standard input for "-"."""
    from attnindex.images import read

    return read(sys.stdin.buffer if argument == "-" else argument)


def stored_key(index: Index, argument: str) -> str:
    """Return the key that `argument` is, or else the one that it has as a relative path."""
    from attnindex.images import absolute

    for key in argument, absolute(argument):
        if key in index:
            return key
    raise KeyError(argument)
