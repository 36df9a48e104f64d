"""Commands that search. They open an index read-only."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.options import BoxType, given, open_index, read_image, stored_key
from attnindex.cli.output import (
    announce_compiling,
    box_text,
    note,
    print_json,
    print_names,
    print_table,
    write_page,
)
from attnindex.display.text import metadata_text

if TYPE_CHECKING:
    from attnindex.display.views import Hits
    from attnindex.images import Source

ATTENTIONS = ["itti-koch", "bottom-up", "top-down-normalization", "top-down-weighting"]
SIGNIFICANCES = ["av", "ap", "rf-ipf", "av-ipf"]
LEARNERS = ["move", "svm", "swarm"]
METHODS = ["kmeans", "fuzzy", "hierarchical", "subtractive"]
EXAMPLE_SIDE, SCENE_SIDE = 640, 2400  # Twice the size on the page, for dense screens.

_box = click.option("--box", type=BoxType(), help="Look for what is inside this box of the image.")
_features = click.option("--features", metavar="NAME", help="The region features of the abir or roi preset.")
_matching = options.together(
    _box,
    click.option(
        "--focus", type=click.Choice(["object", "scene"]), help="Match objects, or the whole picture."
    ),
    click.option("--ignore", type=BoxType(), multiple=True, help="Pay no attention to this box; repeatable."),
    click.option("--attention", type=click.Choice(ATTENTIONS), help="The attention model."),
    click.option("--significance", type=click.Choice(SIGNIFICANCES), help="How regions are weighted."),
    click.option(
        "--query-regions", type=click.IntRange(1), help="Use at most this many regions of the query."
    ),
    click.option("--stored-regions", type=click.IntRange(1), help="The same for each stored image."),
    _features,
    options.model,
)


def _count(what: str) -> Any:
    return click.option("-k", type=click.IntRange(1), default=10, show_default=True, help=f"How many {what}.")


def _example_fragment(title: str, source: Source, box: tuple | None) -> str:
    from attnindex.display.html import picture_fragment
    from attnindex.images import check_box, decode

    picture = decode(source, EXAMPLE_SIDE)
    return picture_fragment(title, picture, check_box(box, picture.size) if box else None)


def print_hits(hits: Hits) -> None:
    rows = [(f"{hit.score:.3f}", box_text(hit.box), hit.key, metadata_text(hit.metadata)) for hit in hits]
    print_table(["score", "box", "key", "metadata"], rows)


@click.command()
@options.index_path
@click.argument("image")
@_count("hits")
@click.option(
    "--where",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.parse_fields,
    help="Only images with this metadata; repeat it, or give a JSON object.",
)
@click.option("--relevant", multiple=True, metavar="KEY", help="Mark a hit as right; repeatable.")
@click.option("--irrelevant", multiple=True, metavar="KEY", help="Mark a hit as wrong; repeatable.")
@click.option("--feedback", type=click.Choice(LEARNERS), help="How to learn from the marks.")
@click.option("--exact", is_flag=True, help="Rank every image in full, with no shortlist.")
@_matching
@click.option("--paths", is_flag=True, help="Print only each hit's file, or its key if it has none.")
@options.together(options.null, options.as_json, options.html)
def query(
    path: str,
    image: str,
    model: str | None,
    paths: bool,
    null: bool,
    as_json: bool,
    html: str | None,
    **asked: Any,
) -> None:
    """Find the stored images that show what IMAGE shows.

    An IMAGE of - is read from stdin. Boxes are in pixels of the full-size image as displayed.

    \b
    Example:
      attnindex query photos.attn cat.jpg -k 5 --json
      attnindex query shop.attn shelf.jpg --box 40,60,200,180 --where shelf=3 --html hits.html
    """
    if as_json and (paths or null):
        raise click.UsageError("choose either --json or paths")
    index, source = open_index(path, readonly=True, model=model), read_image(image)
    for mark in "relevant", "irrelevant":
        asked[mark] = tuple(stored_key(index, key) for key in asked[mark])
    announce_compiling()
    hits = index.query(source, **given(asked))
    if html:
        from attnindex.display.html import hits_fragment

        shown = _example_fragment("Query", source, asked["box"])
        write_page(html, f"{Path(image).name} in {Path(path).name}", shown, hits_fragment(hits, len(hits)))
    if as_json:
        print_json([vars(hit) for hit in hits])
    elif paths or null:
        print_names((index.get(hit.key).path or hit.key for hit in hits), null=null)
    elif hits:
        print_hits(hits)
    else:
        note("no hits: " + ("no image has this metadata" if asked["where"] else "the index is empty"))


@click.command()
@options.index_path
@click.argument("image")
@click.argument("key")
@click.option("-o", "--output", metavar="FILE", help="Save the picture of the explanation, such as why.png.")
@_matching
@options.as_json
def explain(
    path: str, image: str, key: str, output: str | None, model: str | None, as_json: bool, **asked: Any
) -> None:
    """Show why IMAGE matches the image stored under KEY.

    Prints the matched pairs of regions. The picture adds both images and their attention.

    \b
    Example:
      attnindex explain photos.attn cat.jpg kitten.jpg -o why.png
    """
    index = open_index(path, readonly=True, model=model)
    announce_compiling()
    why = index.explain(read_image(image), stored_key(index, key), **given(asked))
    if output:
        why.save(output)
        note(f"wrote {output}")
    pairs: list[dict[str, Any]] = [
        vars(pair)
        | {
            "query_box": why.query_regions[pair.query_region].box,
            "stored_box": why.stored_regions[pair.stored_region].box,
        }
        for pair in sorted(why.pairs, key=lambda pair: -pair.weight)
    ]
    if as_json:
        print_json({"key": why.key, "score": why.score, "box": why.box, "pairs": pairs})
        return
    click.echo(f"score {why.score:.3f}, box {box_text(why.box)}")
    rows = [
        (f"{p['weight']:.3f}", f"{p['similarity']:.3f}", box_text(p["query_box"]), box_text(p["stored_box"]))
        for p in pairs
    ]
    print_table(["weight", "similarity", "query region", "stored region"], rows)


@click.command()
@options.index_path
@click.option("-n", type=click.IntRange(1), help="How many groups; by default, as many as the data suggests.")
@click.option("--method", type=click.Choice(METHODS), help="The clustering algorithm.")
@_features
@click.option("--members", type=click.IntRange(1), help="List at most this many members of each group.")
@options.together(options.as_json, options.html)
def cluster(path: str, members: int | None, as_json: bool, html: str | None, **asked: Any) -> None:
    """Group the similar regions of all images.

    The most typical member of each group comes first. The page shows 24 of each, unless --members is given.

    \b
    Example:
      attnindex cluster photos.attn -n 12 --html groups.html
    """
    index = open_index(path, readonly=True)
    announce_compiling()
    groups = index.cluster(**given(asked))
    if html:
        from attnindex.display.html import groups_fragment

        write_page(html, f"Groups in {Path(path).name}", groups_fragment(groups, len(groups), members or 24))
    if as_json:
        print_json([{"count": len(g.members), "members": [*map(vars, g.members[:members])]} for g in groups])
    elif groups:
        rows = [(n, box_text(m.box), m.key) for n, g in enumerate(groups, 1) for m in g.members[:members]]
        print_table(["group", "box", "key"], rows)
    else:
        note("no groups: the index has no regions to group")


@click.command()
@click.argument("example")
@click.argument("scene")
@_count("matches")
@_box
@click.option("--mask", metavar="IMAGE", help="An image of the scene's proportions, white where to look.")
@options.together(options.as_json, options.html)
def locate(
    example: str, scene: str, k: int, box: tuple | None, mask: str | None, as_json: bool, html: str | None
) -> None:
    """Find the object in EXAMPLE inside one large SCENE, with no index.

    \b
    Example:
      attnindex locate plane.png airport.jpg -k 20 --html planes.html
    """
    import attnindex
    from attnindex.images import decode

    sample, whole = read_image(example), read_image(scene)
    announce_compiling()
    matches = attnindex.locate(sample, whole, k=k, box=box, mask=read_image(mask) if mask else None)
    if html:
        from attnindex.display.html import matches_fragment

        shown = (
            _example_fragment("Example", sample, box),
            matches_fragment(decode(whole, SCENE_SIDE), matches),
        )
        write_page(html, f"{Path(example).name} in {Path(scene).name}", *shown)
    if as_json:
        print_json([vars(match) for match in matches])
    elif matches:
        print_table(["score", "box"], [(f"{match.score:.3f}", box_text(match.box)) for match in matches])
    else:
        note("no matches")


COMMANDS = [query, explain, cluster, locate]
