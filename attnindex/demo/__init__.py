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
from attnindex.display.drawing import ALIKE_COLOUR, MARGIN, MUTED_COLOUR, VERIFIED_COLOUR, Canvas
from attnindex.display.text import label
from attnindex.display.views import Hits
from attnindex.errors import Error
from attnindex.images import decode, decode_preview, read
from attnindex.index import Index
from attnindex.store.overwriting import check_output

HITS_SHOWN = 3  # This many fit in a row of the drawing, beside their query.
HELD_OUT_SCENE = "cat-on-gravel.jpg"  # This scene is not indexed, so that it can serve as a query.
# These are the corners of each print in a query picture, clockwise from the print's own top left.
TILTED = (330, 60), (720, 270), (520, 560), (110, 300)
TABLE = {
    "cameraman": ((40, 110), (340, 40), (385, 265), (85, 320)),
    "motorcycle": ((470, 50), (765, 105), (735, 320), (430, 275)),
    "coins": ((400, 570), (110, 560), (135, 355), (395, 360)),
    STRANGER: ((470, 385), (720, 355), (755, 545), (485, 575)),
}
CELL_SIZE = 240, 180  # Each picture of the drawing fits in this many pixels.
COLUMN_WIDTH = 250  # A column holds a picture and a gap.
ROW_HEIGHT = 244  # A row holds a title, the pictures and their captions.


class DemoSearch(NamedTuple):
    """One search of the demo. `is_detection` tells whether its hits come from `detect`."""

    title: str
    query: Path
    hits: Hits
    is_detection: bool = False


def run(folder: Path) -> list[DemoSearch]:
    """Index a collection in `folder`, search it with pictures that are not in it, and save two drawings."""
    scenes, path = folder / "scenes", folder / "demo.attn"
    _check_folder(path, [folder / "hits.png", folder / "why.png"])
    stored = [*compose_scenes(scenes), *compose_prints(scenes)]
    tilted = compose_view(scenes / "tilted-view.jpg", {"motorcycle": TILTED})
    stranger = compose_view(scenes / "stranger-view.jpg", {STRANGER: TILTED})
    table = compose_view(scenes / "table-view.jpg", TABLE)
    cat = compose_blurred(scenes / HELD_OUT_SCENE)

    with Index.open(path) as index:
        with index.transaction():
            for file, name in stored:
                if file.name != HELD_OUT_SCENE:
                    index.add(file, key=file.name, metadata={"object": name})
        searches = [
            DemoSearch("A print, turned, tilted and in other light", tilted, index.query(tilted, HITS_SHOWN)),
            DemoSearch("A print that is not in the index", stranger, index.query(stranger, HITS_SHOWN)),
            DemoSearch(
                "Four prints, of which three are in the index", table, index.detect(table), is_detection=True
            ),
            DemoSearch(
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


def _draw(searches: list[DemoSearch]) -> Image.Image:
    """Draw a row for each search: its query, and then its hits."""
    canvas = Canvas(3 * MARGIN + HITS_SHOWN * COLUMN_WIDTH + CELL_SIZE[0], len(searches) * ROW_HEIGHT + 50)
    for row, (title, query, hits, is_detection) in enumerate(searches):
        top = 42 + row * ROW_HEIGHT
        sure = [hit for hit in hits if hit.verified]
        canvas.text((MARGIN, top - 28), title + ("" if sure else ": no sure match"), size=17)
        placed = canvas.place(decode(read(query), SIZE[0]), (MARGIN, top), CELL_SIZE)
        canvas.text(
            (MARGIN, top + CELL_SIZE[1] + 6),
            "detect" if is_detection else "query",
            size=13,
            colour=MUTED_COLOUR,
        )
        for hit in hits if is_detection else sure[:1]:
            canvas.mark(placed, hit.query_box, hit.query_outline)
        for hit in hits if is_detection else []:
            name = label(hit.key, hit.metadata, "object")
            canvas.tag(
                placed.locate(hit.query_box)[:2], name, VERIFIED_COLOUR if hit.verified else ALIKE_COLOUR
            )
        for column, hit in enumerate(hits[:HITS_SHOWN], 1):
            left = 2 * MARGIN + column * COLUMN_WIDTH
            if preview := hits.thumbnail(hit.key):
                canvas.mark(
                    canvas.place(decode_preview(preview, hit.size), (left, top), CELL_SIZE),
                    hit.box,
                    hit.outline,
                )
            caption = f"{hit.score:.2f}  {hit.key}"
            canvas.text(
                (left, top + CELL_SIZE[1] + 6), caption, size=13, colour=MUTED_COLOUR, width=CELL_SIZE[0]
            )
    canvas.legend((MARGIN + 4, len(searches) * ROW_HEIGHT + 18))
    return canvas.image
