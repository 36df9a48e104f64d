"""The command that says what each of a stream of photos shows."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.file_lists import read_file_list
from attnindex.cli.output import FAILED, PARTLY_FAILED, note, plain_hit, print_json
from attnindex.display.text import label, printable
from attnindex.errors import ImageError

if TYPE_CHECKING:
    from attnindex import Answer
    from attnindex.images import Box, Source


@click.command()
@options.index_path
@click.argument("images", nargs=-1)
@click.option(
    "--files-from",
    metavar="FILE",
    help="Also answer the paths in this file (- is stdin), one a line or each ended by NUL, as they come.",
)
@click.option("--box", type=options.BoxType(), help="Look for what is inside this box of each image.")
@options.together(options.group_by, options.where, options.model, options.as_json)
def identify(
    path: str,
    images: tuple[str, ...],
    files_from: str | None,
    box: tuple[float, ...] | None,
    model: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Say which stored thing each image shows: sure, likely, ambiguous or unknown.

    Each image gets one line, at once, so a program can keep one process open. A bad file is reported,
    and the others are still answered. An image of - is read from stdin.

    \b
    Example:
      attnindex identify shop.attn photo.jpg --group-by sku
      attnindex identify shop.attn --files-from - --json
    """
    if not images and not files_from:
        raise click.UsageError("name an image, or a list of them with --files-from")
    if files_from == "-" and "-" in images:
        raise click.UsageError("stdin can hold an image or a list, but not both")
    from attnindex.images import read

    index, answered, failed = options.open_to_search(path, model=model), False, False
    for name in chain(options.expand_wildcards(images), read_file_list(files_from) if files_from else ()):
        try:
            source = options.read_image(name) if name in images else read(name)
            answer = index.identify(source, box=box and _box_in(source, box), **settings)
        except ImageError as error:
            note(f"failed: {error}")
            failed = True
            if as_json:  # A program that waits for this image's line must get one.
                print_json({"image": name, "error": str(error)})
            continue
        answered = True
        if as_json:
            print_json({"image": name, **_plain_answer(answer)})
        else:
            click.echo(printable(f"{name}: {_in_words(answer, settings['group_by'])}"))
    if failed:
        sys.exit(PARTLY_FAILED if answered else FAILED)


def _box_in(source: Source, box: tuple[float, ...]) -> Box:
    """Check the box against one image. If it does not fit, that image fails, and not the whole stream."""
    from attnindex.images import check_box, displayed_size

    size = displayed_size(source)
    try:
        return check_box(box, size)
    except ValueError as error:
        raise ImageError(f"{source.name}: {error}") from None


def _plain_answer(answer: Answer) -> dict[str, Any]:
    return {
        "status": answer.status,
        "hit": answer.hit and plain_hit(answer.hit),
        "confidence": answer.confidence,
        "candidates": list(map(plain_hit, answer.candidates)),
        "chances": answer.chances,
    }


def _in_words(answer: Answer, group_by: Hashable | None) -> str:
    shown = {"unknown": 0, "ambiguous": None}.get(answer.status, 1)
    names = [
        f"{label(hit.key, hit.metadata, group_by) if group_by in hit.metadata else hit.key} ({chance:.2f})"
        for hit, chance in zip(answer.candidates[:shown], answer.chances, strict=False)
    ]
    return f"{answer.status} {', '.join(names)}".rstrip()
