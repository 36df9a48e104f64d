"""The demo: it indexes synthetic scenes and prints, searches with new pictures, and draws the answers."""

from pathlib import Path
from typing import NamedTuple

from PIL import Image

from attnindex.demo.scenes import (
    SIZE,
    STRANGER,
    compose_blurred,
    compose_prints,
    compose_scenes,
    compose_view,
)
from attnindex.display.drawing import ALIKE, MARGIN, MUTED, VERIFIED, Sheet
from attnindex.display.text import label
from attnindex.display.views import Hits
from attnindex.errors import Error
from attnindex.images import decode, decode_preview, read
from attnindex.index import Index
from attnindex.store.overwriting import check_output

__all__ = ["SIZE", "Search", "compose_scenes", "run"]

HITS_SHOWN = 3
LEFT_OUT = "cat-on-gravel.jpg"
# Where the corners of each print lie in a view, clockwise from its own top left.
TILTED = (330, 60), (720, 270), (520, 560), (110, 300)
TABLE = {
    "cameraman": ((40, 110), (340, 40), (385, 265), (85, 320)),
    "motorcycle": ((470, 50), (765, 105), (735, 320), (430, 275)),
    "coins": ((400, 570), (110, 560), (135, 355), (395, 360)),
    STRANGER: ((470, 385), (720, 355), (755, 545), (485, 575)),
}
CELL, GAP, ROW_HEIGHT = (240, 180), 10, 244


class Search(NamedTuple):
    """What a search shows, its query, its hits, and whether they come from `detect`."""

    title: str
    query: Path
    hits: Hits
    detects: bool = False


def run(folder: Path) -> list[Search]:
    """Index a collection in `folder`, search it with pictures that are not in it, and save two drawings."""
    scenes, path = folder / "scenes", folder / "demo.attn"
    _check_folder(path, [folder / "hits.png", folder / "why.png"])
    stored = [
        (file.name, file, {"object": name})
        for file, name in (*compose_scenes(scenes), *compose_prints(scenes))
    ]
    tilted = compose_view(scenes / "tilted-view.jpg", {"motorcycle": TILTED})
    stranger = compose_view(scenes / "stranger-view.jpg", {STRANGER: TILTED})
    table = compose_view(scenes / "table-view.jpg", TABLE)
    cat = compose_blurred(scenes / LEFT_OUT)

    with Index.open(path) as index:
        with index.transaction():
            for key, file, metadata in stored:
                if key != LEFT_OUT:
                    index.add(file, key, metadata)
        searches = [
            Search("A print, turned, tilted and in other light", tilted, index.query(tilted, HITS_SHOWN)),
            Search("A print that is not in the index", stranger, index.query(stranger, HITS_SHOWN)),
            Search("Four prints, of which three are in the index", table, index.detect(table), detects=True),
            Search(
                "An object out of focus, found by its look on other backgrounds",
                cat,
                index.query(cat, HITS_SHOWN),
            ),
        ]
        index.explain(tilted, searches[0].hits[0].key).save(folder / "why.png")
        _draw(searches).save(folder / "hits.png")
    return searches


def _check_folder(path: Path, drawings: list[Path]) -> None:
    """Refuse to write over an index or its images, unless they are those of an earlier demo."""
    for file in drawings:
        check_output(file, index=str(path))
    if path.exists():
        with Index.open(path, readonly=True) as index:
            if len(index) and "cup-on-sky.jpg" not in index:
                raise Error(
                    f"{path}: this index is not the demo's, so it is left alone; choose another folder"
                )


def _draw(searches: list[Search]) -> Image.Image:
    """Draw a row for each search: its query, and then its hits."""
    step = CELL[0] + GAP
    sheet = Sheet(3 * MARGIN + (1 + HITS_SHOWN) * step - GAP, len(searches) * ROW_HEIGHT + 50)
    for row, (title, query, hits, detects) in enumerate(searches):
        top, sure = 42 + row * ROW_HEIGHT, [hit for hit in hits if hit.verified]
        sheet.text((MARGIN, top - 28), title + ("" if sure else ": no sure match"), size=17)
        placed = sheet.place(decode(read(query), SIZE[0]), (MARGIN, top), CELL)
        sheet.text((MARGIN, top + CELL[1] + 6), "detect" if detects else "query", size=13, colour=MUTED)
        for hit in hits if detects else sure[:1]:
            sheet.mark(placed, hit.query_box, hit.query_outline)
        for hit in hits if detects else []:
            name = label(hit.key, hit.metadata, "object")
            sheet.tag(placed.locate(hit.query_box)[:2], name, VERIFIED if hit.verified else ALIKE)
        for column, hit in enumerate(hits[:HITS_SHOWN], 1):
            left = 2 * MARGIN + column * step
            if preview := hits.thumbnail(hit.key):
                sheet.mark(
                    sheet.place(decode_preview(preview, hit.size), (left, top), CELL), hit.box, hit.outline
                )
            caption = f"{hit.score:.2f}  {hit.key}"
            sheet.text((left, top + CELL[1] + 6), caption, size=13, colour=MUTED, width=CELL[0])
    sheet.legend((MARGIN + 4, len(searches) * ROW_HEIGHT + 18))
    return sheet.image
