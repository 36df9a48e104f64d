"""Commands that search. They open an index read-only."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import attnindex
from attnindex.cli import options
from attnindex.cli.output import (
    announce_compiling,
    box_text,
    note,
    plain_hit,
    print_hits,
    print_json,
    print_names,
    print_table,
    write_page,
)
from attnindex.display.text import counted, printable
from attnindex.papers.ozyer.options import ATTENTIONS, SIGNIFICANCES

if TYPE_CHECKING:
    from attnindex.display.views import Hits
    from attnindex.images import Picture, Source

FEEDBACK_METHODS = ["move", "svm", "swarm"]
EXAMPLE_SIDE = 640  # A query is decoded at twice its size on the page, for high-density screens.
SCENE_SIDE = 2400  # A scene is decoded at twice its size on the page too.


def _k_option(what: str) -> Any:
    return click.option("-k", type=click.IntRange(1), default=10, show_default=True, help=f"How many {what}.")


_box = click.option("--box", type=options.BoxType(), help="Look for what is inside this box of the image.")
_matching = options.together(
    _box,
    click.option(
        "--focus", type=click.Choice(["object", "scene"]), help="Match objects, or the whole picture."
    ),
    click.option(
        "--ignore", type=options.BoxType(), multiple=True, help="Pay no attention to this box; repeatable."
    ),
    click.option("--attention", type=click.Choice(ATTENTIONS), help="The attention model."),
    click.option("--significance", type=click.Choice(SIGNIFICANCES), help="How regions are weighted."),
    click.option(
        "--query-regions", type=click.IntRange(1), help="Use at most this many regions of the query."
    ),
    click.option("--stored-regions", type=click.IntRange(1), help="The same for each stored image."),
    options.features,
)
_ranking = options.together(
    _k_option("hits"),
    options.thresholds,
    options.where,
    options.group_by,
    click.option("--relevant", multiple=True, metavar="KEY", help="Mark a hit as right; repeatable."),
    click.option("--irrelevant", multiple=True, metavar="KEY", help="Mark a hit as wrong; repeatable."),
    click.option("--feedback", type=click.Choice(FEEDBACK_METHODS), help="How to learn from the marks."),
    click.option("--exact", is_flag=True, help="Rank every image in full, with no shortlist."),
    _matching,
)
_output = options.together(
    click.option("--paths", is_flag=True, help="Print only each hit's file, or its key if it has none."),
    options.null,
    options.as_json,
    options.html,
)


def _library_options(index: attnindex.Index, settings: dict[str, Any]) -> dict[str, Any]:
    """Return a search's keyword arguments. A marked image may have been named by a relative path."""
    marks = {
        kind: tuple(options.stored_key(index, key) for key in settings[kind])
        for kind in ("relevant", "irrelevant")
    }
    return options.without_unset(settings | marks)


def _pop_format(settings: dict[str, Any]) -> str:
    """Remove the output flags from `settings`, and return "json", "null", "paths" or else "table"."""
    paths, null, as_json = map(settings.pop, ("paths", "null", "as_json"))
    if as_json and (paths or null):
        raise click.UsageError("choose either --json or paths")
    return "json" if as_json else "null" if null else "paths" if paths else "table"


def _print_hits(index: attnindex.Index, hits: Hits, output_format: str, empty: str | None = None) -> None:
    if output_format == "json":
        print_json(list(map(plain_hit, hits)))
    elif output_format == "table":
        print_hits(hits, empty=empty)
    else:
        print_names((index.get(hit.key).path or hit.key for hit in hits), null=output_format == "null")


def _print_ranking(index: attnindex.Index, hits: Hits, output_format: str, settings: dict[str, Any]) -> None:
    """Print a search's hits. Under a table, also say why there are none, or that none is verified."""
    from attnindex.presets.table import PRESETS

    _print_hits(index, hits, output_format)
    if output_format == "table":
        if not hits:
            note(f"no hits: {_why_no_hits(index, settings)}")
        elif PRESETS[index.info()["preset"]].keypoints and not any(hit.verified for hit in hits):
            note("no sure match: these only look alike")


def _write_hits(
    html: str, path: str, name: str, query: Source | Picture | None, box: Any, hits: Hits
) -> None:
    """Write the page that shows the query called `name`, if it has pixels, and its hits in the index."""
    from attnindex.display.html import hits_fragment, picture_fragment
    from attnindex.images import Source, decode

    picture = decode(query, EXAMPLE_SIDE) if isinstance(query, Source) else query
    shown = picture_fragment("Query", picture, box, hits) if picture else ""
    write_page(html, f"{Path(name).name} in {Path(path).name}", shown, hits_fragment(hits, len(hits)))


def _why_no_hits(index: attnindex.Index, settings: dict[str, Any]) -> str:
    if not len(index):
        return "the index is empty"
    if not index.keys(limit=1, where=settings["where"]):
        return "no image has this metadata"
    if settings["min_score"]:
        return (
            f"no {'verified ' if settings['verified'] else ''}image scores {settings['min_score']:g} or more"
        )
    if settings["min_confidence"]:
        return f"no image has a confidence of {settings['min_confidence']:g} or more"
    return "no sure match" if settings["verified"] else "there is no other image"


@click.command()
@options.index_path
@click.argument("image")
@options.together(_ranking, options.model, _output)
def query(path: str, image: str, model: str | None, html: str | None, **settings: Any) -> None:
    """Find the stored images that show what IMAGE shows.

    A verified hit shows the very object; the others look like it. An IMAGE of - is read from stdin. Boxes
    are in pixels of the full-size image as displayed.

    \b
    Example:
      attnindex query photos.attn cat.jpg -k 5 --json
      attnindex query shop.attn photo.jpg --verified --group-by sku
      attnindex query shop.attn shelf.jpg --box 40,60,200,180 --where shelf=3 --html hits.html
    """
    output_format, source = _pop_format(settings), options.read_image(image)
    index = options.open_to_search(path, model=model, output=html, image=source)
    hits = index.query(source, **_library_options(index, settings))
    if html:
        _write_hits(html, path, image, source, settings["box"], hits)
    _print_ranking(index, hits, output_format, settings)


@click.command()
@options.index_path
@click.argument("key")
@options.together(_ranking, _output)
def similar(path: str, key: str, html: str | None, **settings: Any) -> None:
    """Search with the image stored under KEY, as query does with a file.

    That image is left out of the hits. Its file is not needed.

    \b
    Example:
      attnindex similar shop.attn sku-1 -k 5
    """
    output_format, index = _pop_format(settings), options.open_to_search(path, output=html)
    key = options.stored_key(index, key)
    hits = index.similar(key, **_library_options(index, settings))
    if html:
        from attnindex.images import decode_preview

        entry, preview = index.get(key), index.preview(key)
        picture = decode_preview(preview, entry.size) if preview else None
        _write_hits(html, path, key, picture, settings["box"] or entry.box, hits)
    _print_ranking(index, hits, output_format, settings)


@click.command()
@options.index_path
@click.argument("image")
@click.option("--without", metavar="KEY", help="Leave out this stored image, if it is IMAGE itself.")
@options.together(
    options.thresholds, options.where, options.group_by, options.model, options.as_json, options.html
)
def detect(
    path: str,
    image: str,
    without: str | None,
    model: str | None,
    as_json: bool,
    html: str | None,
    **settings: Any,
) -> None:
    """List every stored object that appears in IMAGE, with its box there.

    \b
    Example:
      attnindex detect shop.attn shelf.jpg --group-by sku --html shelf.html
    """
    source = options.read_image(image)
    index = options.open_to_search(path, model=model, output=html, image=source)
    hits = index.detect(source, without=_left_out(index, without), **options.without_unset(settings))
    if html:
        from attnindex.display.html import detections_fragment
        from attnindex.images import decode

        shown = detections_fragment(decode(source, SCENE_SIDE), hits, settings["group_by"], len(hits))
        write_page(html, f"Objects of {Path(path).name} in {Path(image).name}", shown)
    if as_json:
        print_json(list(map(plain_hit, hits)))
    else:
        print_hits(hits, in_query=True, empty="no stored object was found")


def _left_out(index: attnindex.Index, without: str | None) -> str | None:
    """Return the key that --without names. An image that is not stored needs no leaving out."""
    try:
        return without and options.stored_key(index, without)
    except KeyError:
        return without


@click.command("copies-of")
@options.index_path
@click.argument("image")
@options.together(options.match, options.where, options.model, _output)
def copies_of(path: str, image: str, model: str | None, html: str | None, **settings: Any) -> None:
    """List the stored images that duplicates would group with IMAGE, which is not added.

    \b
    Example:
      attnindex copies-of photos.attn upload.jpg --match edit
    """
    output_format, source = _pop_format(settings), options.read_image(image)
    index = options.open_to_search(path, model=model, output=html, image=source)
    hits = index.copies_of(source, **options.without_unset(settings))
    if html:
        _write_hits(html, path, image, source, None, hits)
    _print_hits(index, hits, output_format, empty="no copies")


@click.command()
@options.index_path
@click.argument("image")
@click.argument("key")
@click.option(
    "--stored", is_flag=True, help="Explain a hit of similar: IMAGE is the key that was searched with."
)
@click.option(
    "--detected", type=options.BoxType(), help="Explain the hit of detect that has this box in IMAGE."
)
@click.option("--without", metavar="KEY", help="With --detected: the stored image that detect left out.")
@click.option("-o", "--output", metavar="FILE", help="Save the picture of the explanation, such as why.png.")
@options.together(_matching, options.where, options.group_by, options.model, options.as_json)
def explain(
    path: str,
    image: str,
    key: str,
    stored: bool,
    without: str | None,
    output: str | None,
    model: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Show why IMAGE matches the image stored under KEY.

    Prints how sure the match is, and the matched pairs of regions. The picture adds both images,
    their matched points, where they differ and their attention.

    \b
    Example:
      attnindex explain photos.attn cat.jpg kitten.jpg -o why.png
    """
    index = options.open_to_search(path, model=model)
    source = index.get(options.stored_key(index, image)) if stored else options.read_image(image)
    key, without = options.stored_key(index, key), _left_out(index, without)
    why = index.explain(source, key, without=without, **options.without_unset(settings))
    if output:
        why.save(output)
        note(f"wrote {output}")
    offset = why.query_frame[:2] * 2  # The query's regions are relative to the crop that was described.
    pairs: list[dict[str, Any]] = [
        vars(pair)
        | {
            "query_box": tuple(map(operator.add, why.query_regions[pair.query_region].box, offset)),
            "stored_box": why.stored_regions[pair.stored_region].box,
        }
        for pair in sorted(why.pairs, key=lambda pair: -pair.weight)
    ]
    if as_json:
        names = (
            "key",
            "score",
            "box",
            "query_box",
            "verified",
            "confidence",
            "rival",
            "outline",
            "query_outline",
        )
        points = why.points.round(1).tolist()
        print_json({name: getattr(why, name) for name in names} | {"points": points, "pairs": pairs})
        return
    click.echo(
        f"score {why.score:.3f}, box {box_text(why.box)}, {'verified' if why.verified else 'not verified'}, "
        f"confidence {why.confidence:.2f}, {counted(len(why.points), 'matched point')}"
    )
    if why.rival is not None:
        click.echo(printable(f"closest rival: {why.rival}"))
    rows = [
        (f"{p['weight']:.3f}", f"{p['similarity']:.3f}", box_text(p["query_box"]), box_text(p["stored_box"]))
        for p in pairs
    ]
    print_table(["weight", "similarity", "query region", "stored region"], rows)


@click.command()
@click.argument("example")
@click.argument("scene")
@_k_option("matches")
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
    from attnindex.images import decode
    from attnindex.store.overwriting import check_output

    example_image, scene_image = options.read_image(example), options.read_image(scene)
    mask_image = options.read_image(mask) if mask else None
    if html:
        check_output(html, images=filter(None, [example_image, scene_image, mask_image]))
    announce_compiling()
    matches = attnindex.locate(example_image, scene_image, k=k, box=box, mask=mask_image)
    if html:
        from attnindex.display.html import matches_fragment, picture_fragment

        write_page(
            html,
            f"{Path(example).name} in {Path(scene).name}",
            picture_fragment("Example", decode(example_image, EXAMPLE_SIDE), box),
            matches_fragment(decode(scene_image, SCENE_SIDE), matches),
        )
    if as_json:
        print_json([vars(match) for match in matches])
    else:
        print_table(
            ["score", "box"],
            [(f"{match.score:.3f}", box_text(match.box)) for match in matches],
            empty="no matches",
        )
