"""The picture of an explanation: matched points, regions, attention and matched pairs."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from attnindex.display.drawing import BLANK, MARGIN, MUTED, POINT, Placed, Sheet, encode, scaled
from attnindex.display.text import counted
from attnindex.geometry.frozen.maps import resize_map
from attnindex.images import Picture, blank
from attnindex.results import Explanation, Pair, Region

WIDTH = 1040
LARGE, SMALL, CROP = (490, 370), (320, 240), (64, 64)
TOP, RIGHT = 84, WIDTH - MARGIN - LARGE[0]
PAIRS_SHOWN, LEAST_WEIGHT = 10, 0.005  # Further pairs would only crowd the picture.
PAIR_HEIGHT = 78
LINES_SHOWN = 24  # Every matched point gets a dot, but more lines would hide the pictures.
DIFFERENT, MOST_TINT = (255, 20, 20), 0.7
# After Okabe and Ito, so that colour-blind readers can tell them apart. Green is kept for the match.
COLOURS = ("#56b4e9", "#f0e442", "#e69f00", "#cc79a7", "#ffffff", "#ff7043", "#a78bfa", "#5eead4")
# Even steps along the colour map "inferno", by Smith and van der Walt.
HEAT = ("#000004", "#210c4a", "#57106e", "#8a226a", "#bc3754", "#e45a31", "#f98e09", "#f9cb35", "#fcffa4")


def draw_explanation(explanation: Explanation) -> Image.Image:
    """Draw the match with its points, then the regions, the three attention maps and the heaviest pairs."""
    query, stored = explanation.query_picture, explanation.stored_picture or blank(explanation.stored_size)
    pairs = sorted(explanation.pairs, key=lambda pair: -pair.weight)[:PAIRS_SHOWN]
    pairs = [pair for pair in pairs if pair.weight >= LEAST_WEIGHT]
    large, small = (max(scaled(p.size, room)[1] for p in (query, stored)) for room in (LARGE, SMALL))
    regions_top = TOP + large + 84
    maps_top = regions_top + large + 46
    pairs_top = maps_top + small + 50
    sheet = Sheet(WIDTH, pairs_top + (len(pairs) + 1) // 2 * PAIR_HEIGHT + 10)
    verdict = "verified" if explanation.verified else "not verified"
    sheet.text(
        (MARGIN, 16),
        f"Score {explanation.score:.3f}, {verdict}, confidence {explanation.confidence:.2f}",
        size=22,
    )
    sheet.text((RIGHT, 22), explanation.key, size=16, colour=MUTED, width=LARGE[0])

    _draw_match(sheet, explanation, query, stored)
    sheet.legend((MARGIN + 4, TOP + large + 16), points=len(explanation.points) > 0)

    sheet.text((MARGIN, regions_top - 24), "The query's regions, one colour each: Q1, Q2, ...")
    placed = sheet.place(query, (MARGIN, regions_top), LARGE)
    _draw_regions(sheet, placed, explanation.query_regions, "Q", {pair.query_region for pair in pairs})
    sheet.text((RIGHT, regions_top - 24), "The stored image's regions: S1, S2, ...")
    placed = sheet.place(stored, (RIGHT, regions_top), LARGE)
    _draw_regions(sheet, placed, explanation.stored_regions, "S", {pair.stored_region for pair in pairs})

    maps = [
        ("Query: attention (brighter is more)", query, explanation.query_attention),
        ("Stored: attention before the query", stored, explanation.stored_attention),
        ("Stored: top-down attention, given the query", stored, explanation.top_down_attention),
    ]
    for column, (title, picture, attention) in enumerate(maps):
        x = MARGIN + column * (SMALL[0] + MARGIN)
        sheet.text((x, maps_top - 24), title)
        sheet.place(_heat(picture, attention), (x, maps_top), SMALL)

    title = "Matched pairs of regions" if pairs else "No regions were matched"
    if len(pairs) < len(explanation.pairs):
        title += f": the heaviest {len(pairs)} of {len(explanation.pairs)}"
    sheet.text((MARGIN, pairs_top - 26), title)
    for position, pair in enumerate(pairs):
        x, y = (RIGHT if position % 2 else MARGIN), pairs_top + position // 2 * PAIR_HEIGHT
        sheet.place(_cut_out(query, explanation.query_regions[pair.query_region]), (x, y), CROP)
        sheet.place(_cut_out(stored, explanation.stored_regions[pair.stored_region]), (x + 70, y), CROP)
        _draw_weight(sheet, x + 148, y, pair)
    return sheet.image


def explanation_png(explanation: Explanation) -> bytes:
    """Return the picture as a PNG."""
    return encode(draw_explanation(explanation), "PNG")


def _draw_match(sheet: Sheet, explanation: Explanation, query: Picture, stored: Picture) -> None:
    """Draw both images side by side, with the match marked in each and the matched points joined."""
    count = len(explanation.points)
    sheet.text(
        (MARGIN, TOP - 24), f"Query: {counted(count, 'matched keypoint') if count else 'no keypoints match'}"
    )
    missing = "" if explanation.stored_picture else " (no preview is stored)"
    if explanation.differences is not None:
        stored, missing = _tinted(stored, explanation.differences), f"{missing}: red where the query differs"
    sheet.text((RIGHT, TOP - 24), f"Stored image{missing}")
    left, right = sheet.place(query, (MARGIN, TOP), LARGE), sheet.place(stored, (RIGHT, TOP), LARGE)

    x, y = explanation.query_frame[:2]  # The query's picture starts here.
    ends = [(left.point(row[:2] - (x, y)), right.point(row[2:])) for row in explanation.points]
    ends.sort(key=lambda pair: pair[0][::-1])
    with sheet.pen((0, TOP - 3, WIDTH, TOP + max(left.height, right.height) + 3)) as pen:
        for pair in ends[:: count // LINES_SHOWN + 1]:
            pen.line(pair, POINT, 1)
        for pair in ends:
            pen.dot(pair[0])
            pen.dot(pair[1])
    x0, y0, x1, y1 = explanation.query_box
    outline = explanation.query_outline and tuple((u - x, v - y) for u, v in explanation.query_outline)
    sheet.mark(left, (x0 - x, y0 - y, x1 - x, y1 - y), outline)
    sheet.mark(right, explanation.box, explanation.outline)


def _tinted(picture: Picture, differences: np.ndarray) -> Picture:
    share = resize_map(differences, picture.pixels.shape[1::-1]).clip(0, MOST_TINT)[..., None]
    return Picture(
        (picture.pixels * (1 - share) + np.multiply(DIFFERENT, share)).astype(np.uint8), picture.size
    )


def _heat(picture: Picture, attention: np.ndarray) -> Picture:
    grey = picture.grey()
    level, stops = resize_map(attention, grey.shape[::-1]), np.linspace(0, 1, len(HEAT))
    heat = np.dstack(
        [np.interp(level, stops, channel) for channel in zip(*map(ImageColor.getrgb, HEAT), strict=True)]
    )
    return Picture((0.68 * heat + 0.32 * grey[..., None]).astype(np.uint8), picture.size)


def _outline(mask: np.ndarray, width: int) -> np.ndarray:
    """Return the pixels of a mask that lie within `width` of its outside."""
    inner = mask
    for _ in range(width):
        padded = np.pad(inner, 1)
        inner = inner & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return mask & ~inner


def _draw_regions(
    sheet: Sheet, placed: Placed, regions: Sequence[Region], letter: str, named: set[int]
) -> None:
    """Outline every region, and name those in the listed pairs."""
    labels: list[tuple[int, int, str, str]] = []
    for number, region in enumerate(regions):
        colour = COLOURS[number % len(COLOURS)]
        x0, y0, x1, y1 = placed.locate(region.box)
        mask = resize_map(region.mask, (x1 - x0 + 1, y1 - y0 + 1)) >= 0.5
        sheet.draw.bitmap((x0, y0), Image.fromarray(_outline(mask, 2 if number in named else 1)), colour)
        if number not in named:
            continue
        down, across = divmod(int(mask.argmax()), mask.shape[1])  # The region's topmost pixel.
        x, y = x0 + across, y0 + down
        x = min(x, placed.left + placed.width - 28)
        while any(abs(x - left) < 28 and abs(y - top) < 17 for left, top, *_ in labels):
            y += 17
        labels.append((x, y, colour, f"{letter}{number + 1}"))
    for x, y, colour, name in labels:
        sheet.tag((x, y), name, colour)


def _cut_out(picture: Picture, region: Region) -> Picture:
    """Return the region's pixels, with the rest of its box faded."""
    height, width = picture.pixels.shape[:2]
    x0, y0, x1, y1 = Placed(0, 0, width, height, picture.size).locate(region.box)
    pixels = picture.pixels[min(y0, height - 1) : y1 + 1, min(x0, width - 1) : x1 + 1]
    size = pixels.shape[1], pixels.shape[0]
    share = 0.15 + 0.85 * resize_map(region.mask, size)[..., None]
    return Picture((pixels * share + np.array(ImageColor.getrgb(BLANK)) * (1 - share)).astype(np.uint8), size)


def _draw_weight(sheet: Sheet, x: int, y: int, pair: Pair) -> None:
    length = 320
    sheet.text((x, y + 2), f"Q{pair.query_region + 1} with S{pair.stored_region + 1}")
    sheet.text(
        (x, y + 40), f"weight {pair.weight:.2f}, similarity {pair.similarity:.2f}", size=13, colour=MUTED
    )
    sheet.draw.rectangle((x, y + 25, x + length, y + 33), BLANK)
    sheet.draw.rectangle((x, y + 25, x + length * min(max(pair.weight, 0), 1), y + 33), "#2f6fed")
