"""Commands that search. They open an index read-only."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.options import BoxType, given, open_to_search, read_image, stored_key
from attnindex.cli.output import (
    announce_compiling,
    box_text,
    note,
    print_hits,
    print_json,
    print_names,
    print_table,
    write_page,
)
from attnindex.display.text import counted
from attnindex.papers.ozyer.options import ATTENTIONS, SIGNIFICANCES

if TYPE_CHECKING:
    from attnindex.display.views import Hits
    from attnindex.images import Source
    from attnindex.index import Index

LEARNERS = ["move", "svm", "swarm"]
EXAMPLE_SIDE, SCENE_SIDE = 640, 2400  # Twice the size on the page, for dense screens.


def _count(what: str) -> Any:
    return click.option("-k", type=click.IntRange(1), default=10, show_default=True, help=f"How many {what}.")


_box = click.option("--box", type=BoxType(), help="Look for what is inside this box of the image.")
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
    options.features,
)
_ranking = options.together(
    _count("hits"),
    options.sureness,
    options.where,
    options.group_by,
    click.option("--relevant", multiple=True, metavar="KEY", help="Mark a hit as right; repeatable."),
    click.option("--irrelevant", multiple=True, metavar="KEY", help="Mark a hit as wrong; repeatable."),
    click.option("--feedback", type=click.Choice(LEARNERS), help="How to learn from the marks."),
    click.option("--exact", is_flag=True, help="Rank every image in full, with no shortlist."),
    _matching,
)
_listing = options.together(
    click.option("--paths", is_flag=True, help="Print only each hit's file, or its key if it has none."),
    options.null,
    options.as_json,
    options.html,
)


def _library_options(index: Index, asked: dict[str, Any]) -> dict[str, Any]:
    kinds = "relevant", "irrelevant"
    marks = {kind: tuple(stored_key(index, key) for key in asked[kind]) for kind in kinds}
    return given(asked | marks)


def _take_listing(asked: dict[str, Any]) -> tuple[bool, bool, bool]:
    """Remove the options --paths, --null and --json from `asked`, and return them."""
    paths, null, as_json = map(asked.pop, ("paths", "null", "as_json"))
    if as_json and (paths or null):
        raise click.UsageError("choose either --json or paths")
    return paths, null, as_json


def _print_hits(index: Index, hits: Hits, paths: bool, null: bool, as_json: bool) -> None:
    if as_json:
        print_json([vars(hit) for hit in hits])
    elif paths or null:
        print_names((index.get(hit.key).path or hit.key for hit in hits), null=null)
    else:
        print_hits(hits)


def _list_hits(index: Index, hits: Hits, asked: dict[str, Any], *listing: bool) -> None:
    """Print a search's hits. To a person, also say if there are none, or none is sure."""
    from attnindex.presets.table import PRESETS

    _print_hits(index, hits, *listing)
    if any(listing):
        return
    if not hits:
        note(f"no hits: {_why_no_hits(index, asked)}")
    elif PRESETS[index.info()["preset"]].keypoints and not any(hit.verified for hit in hits):
        note("no sure match: these only look alike")


def _write_hits(html: str, path: str, image: str, source: Source, box: Any, hits: Hits) -> None:
    from attnindex.display.html import hits_fragment, picture_fragment
    from attnindex.images import decode

    shown = picture_fragment("Query", decode(source, EXAMPLE_SIDE), box, hits)
    write_page(html, f"{Path(image).name} in {Path(path).name}", shown, hits_fragment(hits, len(hits)))


def _why_no_hits(index: Index, asked: dict[str, Any]) -> str:
    if not len(index):
        return "the index is empty"
    if not index.keys(limit=1, where=asked["where"]):
        return "no image has this metadata"
    if asked["min_score"]:
        return f"no {'verified ' if asked['verified'] else ''}image scores {asked['min_score']:g} or more"
    return "no sure match" if asked["verified"] else "there is no other image"


@click.command()
@options.index_path
@click.argument("image")
@options.together(_ranking, options.model, _listing)
def query(path: str, image: str, model: str | None, html: str | None, **asked: Any) -> None:
    """Find the stored images that show what IMAGE shows.

    A verified hit shows the very object; the others look like it. An IMAGE of - is read from stdin. Boxes
    are in pixels of the full-size image as displayed.

    \b
    Example:
      attnindex query photos.attn cat.jpg -k 5 --json
      attnindex query shop.attn photo.jpg --verified --group-by sku
      attnindex query shop.attn shelf.jpg --box 40,60,200,180 --where shelf=3 --html hits.html
    """
    listing, source = _take_listing(asked), read_image(image)
    index = open_to_search(path, model=model, output=html, image=source)
    hits = index.query(source, **_library_options(index, asked))
    if html:
        _write_hits(html, path, image, source, asked["box"], hits)
    _list_hits(index, hits, asked, *listing)


@click.command()
@options.index_path
@click.argument("key")
@options.together(_ranking, _listing)
def similar(path: str, key: str, html: str | None, **asked: Any) -> None:
    """Search with the image stored under KEY, as query does with a file.

    That image is left out of the hits. Its file is not needed.

    \b
    Example:
      attnindex similar shop.attn sku-1 -k 5
    """
    listing, index = _take_listing(asked), open_to_search(path, output=html)
    key = stored_key(index, key)
    hits = index.similar(key, **_library_options(index, asked))
    if html:
        from attnindex.display.html import hits_fragment, picture_fragment
        from attnindex.images import decode_preview

        entry, preview, shown = index.get(key), index.preview(key), ""
        if preview:
            picture = decode_preview(preview, entry.size)
            shown = picture_fragment("Query", picture, asked["box"] or entry.box, hits)
        write_page(html, f"{Path(key).name} in {Path(path).name}", shown, hits_fragment(hits, len(hits)))
    _list_hits(index, hits, asked, *listing)


@click.command()
@options.index_path
@click.argument("image")
@click.option("--without", metavar="KEY", help="Leave out this stored image, if it is IMAGE itself.")
@options.together(
    options.sureness, options.where, options.group_by, options.model, options.as_json, options.html
)
def detect(path: str, image: str, model: str | None, as_json: bool, html: str | None, **asked: Any) -> None:
    """List every stored object that appears in IMAGE, with its box there.

    \b
    Example:
      attnindex detect shop.attn shelf.jpg --group-by sku --html shelf.html
    """
    source = read_image(image)
    hits = open_to_search(path, model=model, output=html, image=source).detect(source, **given(asked))
    if html:
        from attnindex.display.html import detections_fragment
        from attnindex.images import decode

        shown = detections_fragment(decode(source, SCENE_SIDE), hits, asked["group_by"], len(hits))
        write_page(html, f"Objects of {Path(path).name} in {Path(image).name}", shown)
    if as_json:
        print_json([vars(hit) for hit in hits])
    elif hits:
        print_hits(hits, in_query=True)
    else:
        note("no stored object was found")


@click.command("copies-of")
@options.index_path
@click.argument("image")
@options.together(options.match, options.where, options.model, _listing)
def copies_of(path: str, image: str, model: str | None, html: str | None, **asked: Any) -> None:
    """List the stored images that duplicates would group with IMAGE, which is not added.

    \b
    Example:
      attnindex copies-of photos.attn upload.jpg --match edit
    """
    (paths, null, as_json), source = _take_listing(asked), read_image(image)
    index = open_to_search(path, model=model, output=html, image=source)
    hits = index.copies_of(source, **given(asked))
    if html:
        _write_hits(html, path, image, source, None, hits)
    if hits or paths or null or as_json:
        _print_hits(index, hits, paths, null, as_json)
    else:
        note("no copies")


@click.command()
@options.index_path
@click.argument("image")
@click.argument("key")
@click.option(
    "--stored", is_flag=True, help="Explain a hit of similar: IMAGE is the key that was searched with."
)
@click.option("--detected", type=BoxType(), help="Explain the hit of detect that has this box in IMAGE.")
@click.option("-o", "--output", metavar="FILE", help="Save the picture of the explanation, such as why.png.")
@options.together(_matching, options.model, options.as_json)
def explain(
    path: str,
    image: str,
    key: str,
    stored: bool,
    output: str | None,
    model: str | None,
    as_json: bool,
    **asked: Any,
) -> None:
    """Show why IMAGE matches the image stored under KEY.

    Prints how sure the match is, and the matched pairs of regions. The picture adds both images,
    their matched points, where they differ and their attention.

    \b
    Example:
      attnindex explain photos.attn cat.jpg kitten.jpg -o why.png
    """
    index = open_to_search(path, model=model)
    source = index.get(stored_key(index, image)) if stored else read_image(image)
    why = index.explain(source, stored_key(index, key), **given(asked))
    if output:
        why.save(output)
        note(f"wrote {output}")
    origin = why.query_frame[:2] * 2  # The query's regions lie in the part of it that was looked at.
    pairs: list[dict[str, Any]] = [
        vars(pair)
        | {
            "query_box": tuple(map(operator.add, why.query_regions[pair.query_region].box, origin)),
            "stored_box": why.stored_regions[pair.stored_region].box,
        }
        for pair in sorted(why.pairs, key=lambda pair: -pair.weight)
    ]
    if as_json:
        names = "key", "score", "box", "query_box", "verified", "confidence", "outline", "query_outline"
        points = why.points.round(1).tolist()
        print_json({name: getattr(why, name) for name in names} | {"points": points, "pairs": pairs})
        return
    verdict = f"{'verified' if why.verified else 'not verified'}, confidence {why.confidence:.2f}, "
    verdict += f"{counted(len(why.points), 'matched point')}"
    click.echo(f"score {why.score:.3f}, box {box_text(why.box)}, {verdict}")
    rows = [
        (f"{p['weight']:.3f}", f"{p['similarity']:.3f}", box_text(p["query_box"]), box_text(p["stored_box"]))
        for p in pairs
    ]
    print_table(["weight", "similarity", "query region", "stored region"], rows)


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
    from attnindex.store.overwriting import check_output

    sample, whole, area = read_image(example), read_image(scene), read_image(mask) if mask else None
    if html:
        check_output(html, images=filter(None, [sample, whole, area]))
    announce_compiling()
    matches = attnindex.locate(sample, whole, k=k, box=box, mask=area)
    if html:
        from attnindex.display.html import matches_fragment, picture_fragment

        shown = (
            picture_fragment("Example", decode(sample, EXAMPLE_SIDE), box),
            matches_fragment(decode(whole, SCENE_SIDE), matches),
        )
        write_page(html, f"{Path(example).name} in {Path(scene).name}", *shown)
    if as_json:
        print_json([vars(match) for match in matches])
    elif matches:
        print_table(["score", "box"], [(f"{match.score:.3f}", box_text(match.box)) for match in matches])
    else:
        note("no matches")


COMMANDS = [query, similar, detect, copies_of, explain, locate]
