"""Drawing pictures, outlines and captions on a canvas."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

from attnindex.display.text import printable
from attnindex.geometry.homography import Outline, corners_of
from attnindex.images import Box, Picture

TEXT_COLOUR = "#1b2230"  # This near-black is also the dark rim of outlines and dots.
MUTED_COLOUR = "#667085"  # Captions are grey.
VERIFIED_COLOUR = "#19e36b"  # A verified object has a solid green outline.
ALIKE_COLOUR = "#ffb020"  # A look-alike has an amber box, which is dashed for colour-blind readers.
KEYPOINT_COLOUR = "#22d3ee"  # Matched keypoints are cyan.
MARGIN = 20  # This many pixels lie around and between pictures.
SUPERSAMPLING = 3  # Pillow does not anti-alias lines, so they are drawn this much larger and reduced.

Point = Sequence[float]


@dataclass(frozen=True)
class Placement:
    """Where an image of `size` was drawn on a canvas."""

    left: int
    top: int
    width: int
    height: int
    size: tuple[int, int]

    def locate(self, box: Box) -> Box:
        """Return the canvas's pixels for a box of the image, with the far edges included."""
        across, down = self.width / self.size[0], self.height / self.size[1]
        x0, y0 = self.left + int(box[0] * across), self.top + int(box[1] * down)
        x1, y1 = self.left + round(box[2] * across) - 1, self.top + round(box[3] * down) - 1
        return x0, y0, max(x0, x1), max(y0, y1)

    def point(self, point: Point) -> tuple[float, float]:
        """Return the canvas's coordinates for a point of the image."""
        x, y = point[0] * self.width / self.size[0], point[1] * self.height / self.size[1]
        return self.left + x, self.top + y


class Pen:
    """Draws anti-aliased shapes, in a canvas's coordinates, clipped to a `part` of it."""

    def __init__(self, part: Box) -> None:
        self._origin = part[:2]
        width, height = part[2] - part[0], part[3] - part[1]
        self.layer = Image.new("RGBA", (width * SUPERSAMPLING, height * SUPERSAMPLING))
        self._draw = ImageDraw.Draw(self.layer)

    def _at(self, point: Point) -> tuple[float, float]:
        return (point[0] - self._origin[0]) * SUPERSAMPLING, (point[1] - self._origin[1]) * SUPERSAMPLING

    def line(self, points: Sequence[Point], colour: str, width: float) -> None:
        self._draw.line([*map(self._at, points)], colour, round(width * SUPERSAMPLING), "curve")

    def dots(self, points: Sequence[Point]) -> None:
        for point in points:
            self._draw.circle(self._at(point), 3 * SUPERSAMPLING, KEYPOINT_COLOUR, TEXT_COLOUR, SUPERSAMPLING)

    def outline(self, corners: Sequence[Point], *, verified: bool) -> None:
        """Outline a match, with a dark rim so that it shows on any background."""
        closed = [*corners, *corners[:2]]  # The first side is repeated, so that every corner gets a joint.
        self.line(closed, TEXT_COLOUR, 5)
        for stroke in [closed] if verified else _dashes(closed[:-1]):
            self.line(stroke, VERIFIED_COLOUR if verified else ALIKE_COLOUR, 3)


def _dashes(points: Sequence[Point], period: float = 11) -> Iterator[list[Point]]:
    for (x0, y0), (x1, y1) in pairwise(points):
        count = max(round(math.hypot(x1 - x0, y1 - y0) / period), 1)
        for dash in range(count):
            shares = dash / count, (dash + 0.65) / count
            yield [(x0 + (x1 - x0) * share, y0 + (y1 - y0) * share) for share in shares]


class Canvas:
    """An image with a white background to draw on."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        at: tuple[float, float],
        text: str,
        *,
        size: int = 14,
        colour: str = TEXT_COLOUR,
        width: int | None = None,
    ) -> None:
        """Write one line. If it is wider than `width`, its start is replaced by dots."""
        font, text = ImageFont.load_default(size), printable(text)[-200:]
        while width and len(text) > 4 and font.getlength(text) > width:
            text = "..." + text[4:]
        self.draw.text(at, text, colour, font)

    def place(self, picture: Picture, at: tuple[int, int], room: tuple[int, int]) -> Placement:
        """Draw `picture` as large as fits in `room`, centred horizontally."""
        width, height = scale_to_fit(picture.size, room)
        left = at[0] + (room[0] - width) // 2
        resized = Image.fromarray(picture.pixels).resize((width, height), Image.Resampling.BICUBIC)
        self.image.paste(resized, (left, at[1]))
        return Placement(left, at[1], width, height, picture.size)

    @contextmanager
    def pen(self, part: Box) -> Iterator[Pen]:
        """Yield a pen for a part of the canvas. Its drawing appears when the block ends."""
        pen = Pen(part)
        yield pen
        layer = pen.layer.reduce(SUPERSAMPLING)
        self.image.paste(layer, part[:2], layer)

    def mark(self, placed: Placement, box: Box, outline: Outline | None) -> None:
        """Mark a match on a picture: by its outline if it is verified, and else by its box."""
        right, bottom = placed.left + placed.width, placed.top + placed.height
        with self.pen((placed.left - 3, placed.top - 3, right + 3, bottom + 3)) as pen:
            pen.outline([*map(placed.point, outline or corners_of(box))], verified=outline is not None)

    def tag(self, at: Point, text: str, colour: str) -> None:
        """Write a label on a patch of colour."""
        x, y = at
        width = ImageFont.load_default(12).getlength(printable(text))
        self.draw.rounded_rectangle((x, y, x + max(width + 7, 27), y + 16), 3, colour, TEXT_COLOUR)
        self.text((x + 4, y + 1), text, size=12)

    def legend(self, at: Point, *, points: bool = False) -> None:
        """Draw a one-line legend of the outlines, and with `points` of the keypoints too."""
        x, y = map(int, at)
        meanings = {
            VERIFIED_COLOUR: "Verified: the very object",
            ALIKE_COLOUR: "Not verified: it looks alike",
        }
        if points:
            meanings[KEYPOINT_COLOUR] = "Keypoints that match, and lie in the same arrangement"
        for colour, meaning in meanings.items():
            with self.pen((x - 4, y - 4, x + 32, y + 22)) as pen:
                if colour == KEYPOINT_COLOUR:
                    pen.line([(x, y + 9), (x + 26, y + 9)], KEYPOINT_COLOUR, 1)
                    pen.dots([(x, y + 9), (x + 26, y + 9)])
                else:
                    pen.outline(corners_of((x, y, x + 26, y + 17)), verified=colour == VERIFIED_COLOUR)
            self.text((x + 38, y + 1), meaning, size=13, colour=MUTED_COLOUR)
            x += 66 + int(ImageFont.load_default(13).getlength(meaning))


def scale_to_fit(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """Return the largest size with the proportions of `size` that fits in `room`."""
    scale = min(room[0] / size[0], room[1] / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def encode(image: Image.Image, format: str) -> bytes:
    """Return `image` encoded in a file format."""
    buffer = io.BytesIO()
    image.save(buffer, format, quality=88)
    return buffer.getvalue()
