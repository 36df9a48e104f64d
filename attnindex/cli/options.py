"""Arguments and options that several commands share, and how they are parsed."""

from __future__ import annotations

import glob
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any, NoReturn

import click

import attnindex
from attnindex.cli.output import announce_compiling, note_missing_keypoints
from attnindex.display.text import MATCHES

if TYPE_CHECKING:
    from attnindex.images import Source

PRESETS = ["default", "abir", "roi", "bof", "mobile", "neural"]
COMPARISONS = {">=": "$gte", "<=": "$lte", "!=": "$ne", ">": "$gt", "<": "$lt"}
# The first "=" ends the name, so "size>10=true" and "note=a>b" are NAME=VALUE and not comparisons.
_COMPARISON = re.compile(r"([^=]+?)(?:([<>!]=)(.*)|([<>])([^=]*))", re.DOTALL)
# These are mistyped comparisons, such as "a==1", "a=>1" and "a<>1", which would silently match nothing.
_MISTYPED = re.compile(r"[^=]*?(=\s*[=<>!]|<>|<<|>>|[<>!]\s+=)")
_STARTS_AS_JSON = re.compile(r"""\{\s*["'$]|\[\s*["']|\[[^]]*$""")  # Text such as "[draft] mug" does not.


class BoxType(click.ParamType):
    """Parses four numbers, with or without the brackets that printed boxes have."""

    name = "X0,Y0,X1,Y1"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> tuple:
        try:
            x0, y0, x1, y1 = map(float, value.strip("()[] ").replace(",", " ").split())
        except ValueError:
            self.fail(f"{value!r} is not four numbers, such as 40,60,200,180", param, ctx)
        return x0, y0, x1, y1


def _reject_constant(text: str) -> NoReturn:
    """Reject NaN and Infinity, which Python's parser accepts, so that they stay text."""
    raise ValueError(text)


def _parse_value(text: str) -> Any:
    """Return the JSON value of `text`, or else the text. What starts as a list or object must be JSON."""
    try:
        return json.loads(text, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        if _STARTS_AS_JSON.match(text):
            raise click.BadParameter(
                f"{text[:60]!r} is not valid JSON ({error}); if it is text, put it in double quotes"
            ) from None
        return text


def _parse_assignment(text: str, hint: str = "") -> dict[str, Any]:
    """Read a JSON object, or one `NAME=VALUE`."""
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise click.BadParameter(f"not valid JSON: {error}") from None
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise click.BadParameter(f"{text!r} is neither NAME=VALUE nor a JSON object{hint}")
    return {name: _parse_value(value)}


def parse_fields(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> dict[str, Any] | None:
    """Join `NAME=VALUE` pairs and JSON objects into one dict."""
    fields: dict[str, Any] = {}
    for given in map(_parse_assignment, values):
        if twice := given.keys() & fields.keys():
            raise click.BadParameter(f"{min(twice)!r} is given twice")
        fields |= given
    return fields if values else None


def parse_where(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any] | None:
    """Join conditions into one filter. Each is a comparison, or has a form that `parse_fields` takes."""
    where: dict[str, Any] = {}
    for text in values:
        is_json = text.lstrip().startswith("{")
        if not is_json and (found := _MISTYPED.match(text)):
            raise click.BadParameter(
                f"{found[1]!r} in {text!r} is no comparison; use =, !=, <, <=, > or >=, "
                "and put text that starts with such a sign in double quotes"
            )
        if not is_json and (found := _COMPARISON.fullmatch(text)):
            name, sign, value = (part.strip() for part in found.groups() if part is not None)
            given = {name: {COMPARISONS[sign]: _parse_value(value)}}
        else:
            given = _parse_assignment(text, "; put a comparison in quotes, as in 'year>=2020'")
        for name, wanted in given.items():
            if name in where:
                earlier, later = _operators(where[name]), _operators(wanted)
                if earlier.keys() & later.keys():
                    raise click.BadParameter(
                        f'{name!r} is given twice; for either value, use {{"$in": [...]}}'
                    )
                wanted = earlier | later
            where[name] = wanted
    return where if values else None


def _operators(wanted: Any) -> dict[str, Any]:
    """Return a condition as a dict of operators, so that two conditions on one field can be joined."""
    has_operators = isinstance(wanted, dict) and any(name.startswith("$") for name in wanted)
    return wanted if has_operators else {"$eq": wanted}


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Combine options into one decorator. They keep this order in the help."""
    return lambda command: reduce(lambda inner, decorator: decorator(inner), reversed(decorators), command)


index_path = click.argument("path", metavar="INDEX")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
html = click.option("--html", metavar="FILE", help="Also write one self-contained page with pictures.")
null = click.option("-0", "--null", is_flag=True, help="Print only names, each ended by NUL, for xargs -0.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary; only failures.")
workers = click.option("-j", "--workers", type=click.IntRange(1), help="How many threads share the work.")
model = click.option("--model", metavar="NAME", help="The network of a preset: a folder, or a name.")
features = click.option("--features", metavar="NAME", help="The region features of the abir or roi preset.")
where = click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    callback=parse_where,
    help="Only images with this metadata: NAME=VALUE, a comparison such as 'year>2020', or JSON; repeatable.",
)
match = click.option(
    "--match",
    type=click.Choice(list(MATCHES)),
    help="Only copies (the default), edited versions too, or other shots too.",
)
group_by = click.option("--group-by", metavar="NAME", help="Give one answer for each value of this field.")
thresholds = together(
    click.option("--verified", is_flag=True, help="Only hits that are surely the very object."),
    click.option("--min-score", type=click.FloatRange(0, 1), help="Only hits that score at least this."),
    click.option(
        "--min-confidence", type=click.FloatRange(0, 1), help="Only hits with at least this confidence."
    ),
)
creation = together(
    click.option("--preset", type=click.Choice(PRESETS), help="How a new index describes images."),
    model,
    click.option(
        "--previews/--no-previews", default=None, help="Keep a small JPEG of each image (the default)."
    ),
)


def metadata(help: str, *, required: bool = False) -> Callable[[Any], Any]:
    return click.option(
        "-m",
        "--metadata",
        multiple=True,
        required=required,
        metavar="NAME=VALUE",
        callback=parse_fields,
        help=f"{help}; repeat it, or give a JSON object.",
    )


def without_unset(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that were left out, so that the library's own defaults apply."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def open_index(path: str, **options: Any) -> attnindex.Index:
    """Open an index, which is closed when the running command ends."""
    announce_compiling()
    return click.get_current_context().with_resource(attnindex.Index.open(path, **options))


def open_to_search(
    path: str,
    *,
    model: str | None = None,
    output: str | None = None,
    image: Source | None = None,
    readonly: bool = True,
) -> attnindex.Index:
    """Open an existing index. Refuse an `output` that replaces an input, and note missing keypoints."""
    from attnindex.store.overwriting import check_output

    index = open_index(path, readonly=readonly, create=False, model=model)
    if output:
        check_output(output, index=path, images=[image] if image else [])
    note_missing_keypoints(index.info())
    return index


def expand_wildcards(names: Iterable[str]) -> list[str]:
    """On Windows, whose shells leave this to each program, replace a name with * or ? by its matches.

    No file there can have either sign in its name. Brackets are common in names, and stay as they are.
    """
    expanded = []
    for name in names:
        matches: list[str] = []
        if sys.platform == "win32" and {"*", "?"} & set(name):
            drive, rest = os.path.splitdrive(os.path.expanduser(name))  # noqa: PTH111
            matches = sorted(glob.glob(drive + rest.replace("[", "[[]"), recursive=True))  # noqa: PTH207
        expanded += matches or [name]
    return expanded


def read_image(argument: str) -> Source:
    """Read a file, or standard input for "-"."""
    from attnindex.images import read

    return read(sys.stdin.buffer if argument == "-" else argument)


def stored_key(index: attnindex.Index, argument: str) -> str:
    """Return `argument` if it is a stored key, or else its absolute path if that is. Or raise KeyError."""
    from attnindex.images import absolute_path
    from attnindex.ingest.spelling import listed_path

    for key in argument, absolute_path(argument), listed_path(argument):
        if key in index:
            return key
    raise KeyError(argument)
