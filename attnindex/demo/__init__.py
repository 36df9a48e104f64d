"""The demo: it indexes synthetic scenes and prints, searches with new pictures, and draws the answers."""

from functools import partial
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

        def search(title: str, query: Path, *, is_detection: bool = False) -> DemoSearch:
            hits = index.detect(query) if is_detection else index.query(query, HITS_SHOWN)
            return DemoSearch(title, query, hits, is_detection)

        searches = [
            search("A print, turned, tilted and in other light", tilted),
            search("A print that is not in the index", stranger),
            search("Four prints, of which three are in the index", table, is_detection=True),
            search("An object out of focus, found on other backgrounds", cat),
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
                raise Error(f"{path}: this index is not the demo's, and is left alone; choose another folder")


def _draw(searches: list[DemoSearch]) -> Image.Image:
    """Draw a row for each search: its query, and then its hits."""
    canvas = Canvas(3 * MARGIN + HITS_SHOWN * COLUMN_WIDTH + CELL_SIZE[0], len(searches) * ROW_HEIGHT + 50)
    caption = partial(canvas.text, size=13, colour=MUTED_COLOUR, width=CELL_SIZE[0])
    for row, (title, query, hits, is_detection) in enumerate(searches):
        top = 42 + row * ROW_HEIGHT
        sure = [hit for hit in hits if hit.verified]
        canvas.text((MARGIN, top - 28), title + ("" if sure else ": no sure match"), size=17)
        placed = canvas.place(decode(read(query), SIZE[0]), (MARGIN, top), CELL_SIZE)
        caption_top = top + CELL_SIZE[1] + 6
        caption((MARGIN, caption_top), "detect" if is_detection else "query")
        for hit in hits if is_detection else sure[:1]:
            canvas.mark(placed, hit.query_box, hit.query_outline)
        for hit in hits if is_detection else []:
            colour = VERIFIED_COLOUR if hit.verified else ALIKE_COLOUR
            canvas.tag(placed.locate(hit.query_box)[:2], label(hit.key, hit.metadata, "object"), colour)
        for column, hit in enumerate(hits[:HITS_SHOWN], 1):
            left = 2 * MARGIN + column * COLUMN_WIDTH
            if preview := hits.thumbnail(hit.key):
                stored = canvas.place(decode_preview(preview, hit.size), (left, top), CELL_SIZE)
                canvas.mark(stored, hit.box, hit.outline)
            caption((left, caption_top), f"{hit.score:.2f}  {hit.key}")
    canvas.legend((MARGIN + 4, len(searches) * ROW_HEIGHT + 18))
    return canvas.image
