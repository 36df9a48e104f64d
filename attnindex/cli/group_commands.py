"""Commands that find groups within an index."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.output import (
    FAILED,
    PARTLY_FAILED,
    box_text,
    note,
    print_json,
    print_names,
    print_table,
    progress_bar,
    write_page,
)
from attnindex.display.text import MATCHES, counted, file_size, printable

if TYPE_CHECKING:
    from attnindex import Entry
    from attnindex.duplicates.aside import MoveReport

METHODS = ["kmeans", "fuzzy", "hierarchical", "subtractive"]


@click.command()
@options.index_path
@options.match
@click.option("--prefer", metavar="DIR", help="Of files that are equally good, keep the one in this folder.")
@click.option("--move-to", metavar="DIR", help="Move the spare files and their sidecars to this folder.")
@click.option("--undo", metavar="DIR", help="Bring back all that --move-to has moved to this folder.")
@options.together(options.where, options.workers, options.as_json, options.null, options.html, options.quiet)
def duplicates(
    path: str,
    move_to: str | None,
    undo: str | None,
    as_json: bool,
    null: bool,
    html: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """List the copies of each photograph, the one to keep first, or move the spares aside.

    By default the first holds all that the others hold, so deleting those loses nothing. With -0, only the
    spares' files are listed. Nothing is ever deleted or overwritten.

    \b
    Examples:
      attnindex duplicates photos.attn --html copies.html
      attnindex duplicates photos.attn --prefer ~/Pictures/albums --move-to ~/spares
      attnindex duplicates photos.attn --undo ~/spares
    """
    settings = options.without_unset(settings)
    if undo is not None and (settings or move_to is not None or null or html):
        raise click.UsageError("--undo takes no other option than --json and --quiet")
    if null and (as_json or move_to is not None):
        raise click.UsageError("-0 goes with neither --json nor --move-to")
    if (null or move_to is not None) and settings.get("match", "copy") != "copy":
        raise click.UsageError("only copies are spares, so -0 and --move-to take no other --match")
    if undo is not None:
        with progress_bar("Bringing back", quiet=quiet) as progress:
            report = options.open_index(path, create=False).bring_back(undo, progress=progress)
        done = f"{counted(len(report.moved), 'file')} brought back"
        return _print_moves(report, done, as_json=as_json, quiet=quiet)

    index = options.open_to_search(path, output=html, readonly=move_to is None)
    if move_to is not None:
        index.set_aside([], move_to)  # This refuses an unfit folder before the long comparison.
    with progress_bar("Comparing", quiet=quiet) as progress:
        groups = index.duplicates(progress=progress, **settings)
    if html:
        from attnindex.display.html import duplicates_fragment

        shown = duplicates_fragment(
            groups, index.get, groups.match, groups.reasons, max_groups=len(groups), max_members=None
        )
        write_page(html, f"Duplicates in {Path(path).name}", shown)
    listed = [[_member(index.get(key), groups.reasons.get(key)) for key in keys] for keys in groups]
    if move_to is not None:
        with progress_bar("Moving", quiet=quiet) as progress:
            report = index.set_aside(groups, move_to, progress=progress)
        done = f"{counted(len(report.moved), 'file')} ({file_size(report.nbytes)}) moved to {move_to}"
        _print_moves(report, done, as_json=as_json, quiet=quiet, groups=listed)
    elif null:
        print_names((each["path"] for _, *spares in listed for each in spares if each["path"]), null=True)
    elif as_json:
        print_json(listed)
    else:
        rows = [
            (n, "{}x{}".format(*each["size"]), each["key"], each["reason"] or "keep")
            for n, members in enumerate(listed, 1)
            for each in members
        ]
        print_table(["group", "size", "key", "why"], rows)
        if not quiet:
            note(f"match {groups.match}: {MATCHES[groups.match]}" if groups else "no duplicates")


def _member(entry: Entry, reason: str | None) -> dict[str, Any]:
    return {"key": entry.key, "path": entry.path, "size": entry.size, "reason": reason}


def _print_moves(report: MoveReport, summary: str, *, as_json: bool, quiet: bool, **more: Any) -> None:
    """Print what was moved. If any file had to stay, exit with an error."""
    for source, reason in report.failed:
        note(f"not moved: {source}: {reason}")
    if as_json:
        print_json(vars(report) | {"failed": [failure._asdict() for failure in report.failed]} | more)
    elif not quiet:
        click.echo(printable(summary))
    if report.failed:
        sys.exit(PARTLY_FAILED if report.moved else FAILED)


@click.command()
@options.index_path
@click.option("-n", type=click.IntRange(1), help="How many groups; by default, as many as the data suggests.")
@click.option("--method", type=click.Choice(METHODS), help="The clustering algorithm.")
@options.features
@click.option("--members", type=click.IntRange(1), help="List at most this many members of each group.")
@options.together(options.as_json, options.html)
def cluster(path: str, members: int | None, as_json: bool, html: str | None, **settings: Any) -> None:
    """Group the similar regions of all images.

    The most typical member of each group comes first. The page shows 24 of each, unless --members is given.

    \b
    Example:
      attnindex cluster photos.attn -n 12 --html groups.html
    """
    groups = options.open_to_search(path, output=html).cluster(**options.without_unset(settings))
    if html:
        from attnindex.display.html import groups_fragment

        write_page(html, f"Groups in {Path(path).name}", groups_fragment(groups, len(groups), members or 24))
    if as_json:
        print_json([{"count": len(g.members), "members": [*map(vars, g.members[:members])]} for g in groups])
    else:
        rows = [(n, box_text(m.box), m.key) for n, g in enumerate(groups, 1) for m in g.members[:members]]
        print_table(["group", "box", "key"], rows, empty="no groups: the index has no regions to group")
