"""Commands that find groups within an index. They open it read-only."""

from pathlib import Path
from typing import Any

import click

from attnindex.cli import options
from attnindex.cli.output import box_text, note, print_json, print_table, progress_bar, write_page
from attnindex.display.text import MATCHES

METHODS = ["kmeans", "fuzzy", "hierarchical", "subtractive"]


@click.command()
@options.index_path
@options.together(options.match, options.where, options.workers, options.as_json, options.html, options.quiet)
def duplicates(path: str, as_json: bool, html: str | None, quiet: bool, **settings: Any) -> None:
    """List the copies of each photograph, the one to keep first.

    By default it holds all that the others show, so deleting those loses nothing. Nothing is deleted.

    \b
    Example:
      attnindex duplicates photos.attn --html copies.html
    """
    index = options.open_to_search(path, output=html)
    with progress_bar("Comparing", quiet=quiet) as progress:
        groups = index.duplicates(progress=progress, **options.without_unset(settings))
    if html:
        from attnindex.display.html import duplicates_fragment

        shown = duplicates_fragment(
            groups, index.get, groups.match, groups.reasons, max_groups=len(groups), max_members=None
        )
        write_page(html, f"Duplicates in {Path(path).name}", shown)
    if as_json:
        print_json(groups)
    else:
        rows = [
            (n, "{}x{}".format(*index.get(key).size), key, groups.reasons.get(key, "keep"))
            for n, keys in enumerate(groups, 1)
            for key in keys
        ]
        print_table(["group", "size", "key", "why"], rows)
        if not quiet:
            note(f"match {groups.match}: {MATCHES[groups.match]}" if groups else "no duplicates")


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
