"""The picture of an explanation: matched points, regions, attention and matched pairs."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from attnindex.display.drawing import KEYPOINT_COLOUR, MARGIN, MUTED_COLOUR, Canvas, Placement, scale_to_fit
from attnindex.display.text import counted
from attnindex.geometry.frozen.maps import resize_map
from attnindex.geometry.smoothing import soften
from attnindex.images import Picture, blank_preview
from attnindex.results import Explanation, Pair, Region

# The layout is in pixels. The query is in the left column, and the stored image in the right.
WIDTH = 1040
PICTURE_SIZE = 490, 370  # Two pictures of this size fit side by side.
MAP_SIZE = 320, 240  # Three attention maps of this size fit side by side.
CROP_SIZE = 64, 64  # This is the room for one region of a matched pair.
PICTURES_TOP = 84  # The first pictures start here, below the title.
RIGHT_COLUMN = WIDTH - MARGIN - PICTURE_SIZE[0]
RIVAL_HEIGHT = 22  # The rival's name takes a line below the legend.
PAIR_HEIGHT = 78  # A row of matched pairs is a crop and a gap high.

MAX_PAIRS = 10  # More pairs of regions would only crowd the picture.
MIN_PAIR_WEIGHT = 0.005  # A lighter pair's weight would print as 0.00.
MAX_LINES = 24  # Every matched keypoint gets a dot, but more lines would hide the pictures.
DIFFERENCE_COLOUR = 255, 20, 20  # The stored image is tinted red where the query differs.
CONTESTED_COLOUR = 200, 40, 255  # The places where it differs from its rival are outlined in violet.
MIN_CONTESTED = 0.08  # The outline runs along this level of that map.
MAX_TINT = 0.7  # The tint is never opaque, so the picture shows through.
BLANK_COLOUR = "#e4e7ec"  # The surroundings of a region, and the empty part of a bar, are this light grey.
# These follow Okabe and Ito, so that colour-blind readers can tell them apart. Green is kept for the match.
REGION_COLOURS = ("#56b4e9", "#f0e442", "#e69f00", "#cc79a7", "#ffffff", "#ff7043", "#a78bfa", "#5eead4")
# These are evenly spaced samples of the colour map "inferno", by Smith and van der Walt.
INFERNO = ("#000004", "#210c4a", "#57106e", "#8a226a", "#bc3754", "#e45a31", "#f98e09", "#f9cb35", "#fcffa4")


def draw_explanation(explanation: Explanation) -> Image.Image:
    """Draw the match with its points, then the regions, the three attention maps and the heaviest pairs."""
    query = explanation.query_picture
    stored = explanation.stored_picture or blank_preview(explanation.stored_size)
    pairs = sorted(explanation.pairs, key=lambda pair: -pair.weight)[:MAX_PAIRS]
    pairs = [pair for pair in pairs if pair.weight >= MIN_PAIR_WEIGHT]
    large_height, small_height = (
        max(scale_to_fit(p.size, room)[1] for p in (query, stored)) for room in (PICTURE_SIZE, MAP_SIZE)
    )
    regions_top = PICTURES_TOP + large_height + 84 + (0 if explanation.rival is None else RIVAL_HEIGHT)
    maps_top = regions_top + large_height + 46
    pairs_top = maps_top + small_height + 50
    canvas = Canvas(WIDTH, pairs_top + (len(pairs) + 1) // 2 * PAIR_HEIGHT + 10)
    verdict = "verified" if explanation.verified else "not verified"
    title = f"Score {explanation.score:.3f}, {verdict}, confidence {explanation.confidence:.2f}"
    canvas.text((MARGIN, 16), title, size=22)
    canvas.text((RIGHT_COLUMN, 22), explanation.key, size=16, colour=MUTED_COLOUR, width=PICTURE_SIZE[0])

    if explanation.rival is not None:
        outlined = "" if explanation.contested is None else ", which differs inside the violet outline"
        top = PICTURES_TOP + large_height + 44
        canvas.text((MARGIN, top), f"The stored image's rival{outlined}:")
        canvas.text((RIGHT_COLUMN, top), explanation.rival, colour=MUTED_COLOUR, width=PICTURE_SIZE[0])

    _draw_match(canvas, explanation, query, stored)
    canvas.legend((MARGIN + 4, PICTURES_TOP + large_height + 16), points=len(explanation.points) > 0)

    canvas.text((MARGIN, regions_top - 24), "The query's regions, one colour each: Q1, Q2, ...")
    placed = canvas.place(query, (MARGIN, regions_top), PICTURE_SIZE)
    _draw_regions(canvas, placed, explanation.query_regions, "Q", {pair.query_region for pair in pairs})
    canvas.text((RIGHT_COLUMN, regions_top - 24), "The stored image's regions: S1, S2, ...")
    placed = canvas.place(stored, (RIGHT_COLUMN, regions_top), PICTURE_SIZE)
    _draw_regions(canvas, placed, explanation.stored_regions, "S", {pair.stored_region for pair in pairs})

    maps = [
        ("Query: attention (brighter is more)", query, explanation.query_attention),
        ("Stored: attention before the query", stored, explanation.stored_attention),
        ("Stored: top-down attention, given the query", stored, explanation.top_down_attention),
    ]
    for column, (title, picture, attention) in enumerate(maps):
        x = MARGIN + column * (MAP_SIZE[0] + MARGIN)
        canvas.text((x, maps_top - 24), title)
        canvas.place(_heat_map(picture, attention), (x, maps_top), MAP_SIZE)

    title = "Matched pairs of regions" if pairs else "No regions were matched"
    if len(pairs) < len(explanation.pairs):
        title += f": the heaviest {len(pairs)} of {len(explanation.pairs)}"
    canvas.text((MARGIN, pairs_top - 26), title)
    for position, pair in enumerate(pairs):
        x, y = (RIGHT_COLUMN if position % 2 else MARGIN), pairs_top + position // 2 * PAIR_HEIGHT
        canvas.place(_cut_out(query, explanation.query_regions[pair.query_region]), (x, y), CROP_SIZE)
        canvas.place(_cut_out(stored, explanation.stored_regions[pair.stored_region]), (x + 70, y), CROP_SIZE)
        _draw_weight(canvas, x + 148, y, pair)
    return canvas.image


def _draw_match(canvas: Canvas, explanation: Explanation, query: Picture, stored: Picture) -> None:
    """Draw both images side by side, with the match marked in each and the matched points joined."""
    count = len(explanation.points)
    matched = counted(count, "matched keypoint") if count else "no keypoints match"
    canvas.text((MARGIN, PICTURES_TOP - 24), f"Query: {matched}")
    note = "" if explanation.stored_picture else " (no preview is stored)"
    if explanation.differences is not None:
        stored, note = _tinted(stored, explanation.differences), f"{note}: red where the query differs"
    if explanation.contested is not None:
        stored = _outlined(stored, explanation.contested)
    canvas.text((RIGHT_COLUMN, PICTURES_TOP - 24), f"Stored image{note}")
    left = canvas.place(query, (MARGIN, PICTURES_TOP), PICTURE_SIZE)
    right = canvas.place(stored, (RIGHT_COLUMN, PICTURES_TOP), PICTURE_SIZE)

    x, y = explanation.query_frame[:2]  # The query's picture is a crop that starts here.
    ends = [(left.point(row[:2] - (x, y)), right.point(row[2:])) for row in explanation.points]
    ends.sort(key=lambda pair: pair[0][::-1])
    with canvas.pen((0, PICTURES_TOP - 3, WIDTH, PICTURES_TOP + max(left.height, right.height) + 3)) as pen:
        for pair in ends[:: count // MAX_LINES + 1]:
            pen.line(pair, KEYPOINT_COLOUR, 1)
        pen.dots([end for pair in ends for end in pair])
    x0, y0, x1, y1 = explanation.query_box
    outline = explanation.query_outline and tuple((u - x, v - y) for u, v in explanation.query_outline)
    canvas.mark(left, (x0 - x, y0 - y, x1 - x, y1 - y), outline)
    canvas.mark(right, explanation.box, explanation.outline)


def _tinted(picture: Picture, differences: np.ndarray) -> Picture:
    alpha = resize_map(differences, picture.pixels.shape[1::-1]).clip(0, MAX_TINT)[..., None]
    return Picture(_blended(picture.pixels, DIFFERENCE_COLOUR, alpha), picture.size)


def _blended(pixels: np.ndarray, colour: Sequence[int], alpha: np.ndarray) -> np.ndarray:
    return (pixels * (1 - alpha) + np.multiply(colour, alpha)).astype(np.uint8)


def _outlined(picture: Picture, contested: np.ndarray) -> Picture:
    """Draw a line round the places where the stored image and its rival differ, clear of their print."""
    inside = resize_map(soften(contested, 2), picture.pixels.shape[1::-1]) > MIN_CONTESTED
    pixels = picture.pixels.copy()
    pixels[_inner_boundary(inside, 2)] = CONTESTED_COLOUR
    return Picture(pixels, picture.size)


def _heat_map(picture: Picture, attention: np.ndarray) -> Picture:
    """Blend an attention map, in false colours, over the grey picture."""
    grey = picture.grey()
    level, stops = resize_map(attention, grey.shape[::-1]), np.linspace(0, 1, len(INFERNO))
    channels = zip(*map(ImageColor.getrgb, INFERNO), strict=True)
    heat = np.dstack([np.interp(level, stops, channel) for channel in channels])
    return Picture((0.68 * heat + 0.32 * grey[..., None]).astype(np.uint8), picture.size)


def _inner_boundary(mask: np.ndarray, width: int) -> np.ndarray:
    """Return the pixels of a mask that lie within `width` of its edge."""
    inner = mask
    for _ in range(width):
        padded = np.pad(inner, 1)
        inner = inner & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return mask & ~inner


def _draw_regions(
    canvas: Canvas, placed: Placement, regions: Sequence[Region], letter: str, named: set[int]
) -> None:
    """Outline every region, and label those whose numbers are in `named`."""
    labels: list[tuple[int, int, str, str]] = []
    for number, region in enumerate(regions):
        colour = REGION_COLOURS[number % len(REGION_COLOURS)]
        x0, y0, x1, y1 = placed.locate(region.box)
        mask = resize_map(region.mask, (x1 - x0 + 1, y1 - y0 + 1)) >= 0.5
        boundary = _inner_boundary(mask, 2 if number in named else 1)
        canvas.draw.bitmap((x0, y0), Image.fromarray(boundary), colour)
        if number in named:
            down, across = divmod(int(mask.argmax()), mask.shape[1])  # This is the region's topmost pixel.
            x, y = min(x0 + across, placed.left + placed.width - 28), y0 + down
            # A label moves down until it is clear of the earlier ones.
            while any(abs(x - left) < 28 and abs(y - top) < 17 for left, top, *_ in labels):
                y += 17
            labels.append((x, y, colour, f"{letter}{number + 1}"))
    for x, y, colour, name in labels:  # Labels are drawn last, so that no outline crosses them.
        canvas.tag((x, y), name, colour)


def _cut_out(picture: Picture, region: Region) -> Picture:
    """Return the region's pixels, with the rest of its box faded."""
    height, width = picture.pixels.shape[:2]
    x0, y0, x1, y1 = Placement(0, 0, width, height, picture.size).locate(region.box)
    pixels = picture.pixels[min(y0, height - 1) : y1 + 1, min(x0, width - 1) : x1 + 1]
    size = pixels.shape[1], pixels.shape[0]
    fading = 0.85 * (1 - resize_map(region.mask, size)[..., None])
    return Picture(_blended(pixels, ImageColor.getrgb(BLANK_COLOUR), fading), size)


def _draw_weight(canvas: Canvas, x: int, y: int, pair: Pair) -> None:
    length = 320
    canvas.text((x, y + 2), f"Q{pair.query_region + 1} with S{pair.stored_region + 1}")
    caption = f"weight {pair.weight:.2f}, similarity {pair.similarity:.2f}"
    canvas.text((x, y + 40), caption, size=13, colour=MUTED_COLOUR)
    canvas.draw.rectangle((x, y + 25, x + length, y + 33), BLANK_COLOUR)
    canvas.draw.rectangle((x, y + 25, x + length * min(max(pair.weight, 0), 1), y + 33), "#2f6fed")
