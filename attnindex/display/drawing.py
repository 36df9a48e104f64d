"""Drawing pictures, marks and captions on a sheet."""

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

INK, MUTED, BLANK = "#1b2230", "#667085", "#e4e7ec"
# A verified object has a solid green outline, and a look-alike a dashed amber box, so colour is not needed.
VERIFIED, ALIKE, POINT = "#19e36b", "#ffb020", "#22d3ee"
MARGIN = 20
OVERSAMPLING = 3  # Pillow draws no smooth lines, so marks are drawn larger and reduced.

Point = Sequence[float]


@dataclass(frozen=True)
class Placed:
    """Where an image of `size` was drawn on a sheet."""

    left: int
    top: int
    width: int
    height: int
    size: tuple[int, int]

    def locate(self, box: Box) -> Box:
        """Return the sheet's pixels for a box of the image, with the far edges included."""
        across, down = self.width / self.size[0], self.height / self.size[1]
        x0, y0 = self.left + int(box[0] * across), self.top + int(box[1] * down)
        x1, y1 = self.left + round(box[2] * across) - 1, self.top + round(box[3] * down) - 1
        return x0, y0, max(x0, x1), max(y0, y1)

    def point(self, point: Point) -> tuple[float, float]:
        """Return the place on the sheet of a point of the image."""
        x, y = point[0] * self.width / self.size[0], point[1] * self.height / self.size[1]
        return self.left + x, self.top + y

    @property
    def frame(self) -> Box:
        return self.left, self.top, self.left + self.width, self.top + self.height


class Pen:
    """Draws smooth marks in a part of a sheet, in the sheet's pixels. What lies outside is cut off."""

    def __init__(self, part: Box) -> None:
        self._origin = part[:2]
        self.layer = Image.new(
            "RGBA", ((part[2] - part[0]) * OVERSAMPLING, (part[3] - part[1]) * OVERSAMPLING)
        )
        self._draw = ImageDraw.Draw(self.layer)

    def _at(self, point: Point) -> tuple[float, float]:
        return (point[0] - self._origin[0]) * OVERSAMPLING, (point[1] - self._origin[1]) * OVERSAMPLING

    def line(self, points: Sequence[Point], colour: str, width: float) -> None:
        self._draw.line([*map(self._at, points)], colour, round(width * OVERSAMPLING), "curve")

    def dot(self, point: Point) -> None:
        self._draw.circle(self._at(point), 3 * OVERSAMPLING, POINT, INK, OVERSAMPLING)

    def outline(self, corners: Sequence[Point], *, verified: bool) -> None:
        """Mark a match, with a dark rim so that it shows on any background."""
        closed = [*corners, *corners[:2]]  # Past the first corner, which is then joined like the others.
        self.line(closed, INK, 5)
        for stroke in [closed] if verified else _dashes(closed[:-1]):
            self.line(stroke, VERIFIED if verified else ALIKE, 3)


def _dashes(points: Sequence[Point], period: float = 11) -> Iterator[list[Point]]:
    for (x0, y0), (x1, y1) in pairwise(points):
        count = max(round(math.hypot(x1 - x0, y1 - y0) / period), 1)
        for dash in range(count):
            shares = dash / count, (dash + 0.65) / count
            yield [(x0 + (x1 - x0) * share, y0 + (y1 - y0) * share) for share in shares]


class Sheet:
    """A white page."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        at: tuple[float, float],
        text: str,
        *,
        size: int = 14,
        colour: str = INK,
        width: int | None = None,
    ) -> None:
        """Write one line, and keep its end if it is wider than `width`."""
        font, text = ImageFont.load_default(size), printable(text)[-200:]
        while width and len(text) > 4 and font.getlength(text) > width:
            text = "..." + text[4:]
        self.draw.text(at, text, colour, font)

    def place(self, picture: Picture, at: tuple[int, int], room: tuple[int, int]) -> Placed:
        """Draw `picture` as large as fits in `room`, centred from left to right."""
        width, height = scaled(picture.size, room)
        left = at[0] + (room[0] - width) // 2
        resized = Image.fromarray(picture.pixels).resize((width, height), Image.Resampling.BICUBIC)
        self.image.paste(resized, (left, at[1]))
        return Placed(left, at[1], width, height, picture.size)

    @contextmanager
    def pen(self, part: Box) -> Iterator[Pen]:
        pen = Pen(part)
        yield pen
        layer = pen.layer.reduce(OVERSAMPLING)
        self.image.paste(layer, part[:2], layer)

    def mark(self, placed: Placed, box: Box, outline: Outline | None) -> None:
        """Mark a match on a picture: by its outline if it is verified, and else by its box."""
        left, top, right, bottom = placed.frame
        with self.pen((left - 3, top - 3, right + 3, bottom + 3)) as pen:
            pen.outline([*map(placed.point, outline or corners_of(box))], verified=outline is not None)

    def tag(self, at: Point, text: str, colour: str) -> None:
        """Write a label on a patch of colour."""
        x, y = at
        width = ImageFont.load_default(12).getlength(printable(text))
        self.draw.rounded_rectangle((x, y, x + max(width + 7, 27), y + 16), 3, colour, INK)
        self.text((x + 4, y + 1), text, size=12)

    def legend(self, at: Point, *, points: bool = False) -> None:
        """Say in one line what the marks mean."""
        x, y = map(int, at)
        meanings = {VERIFIED: "Verified: the very object", ALIKE: "Not verified: it looks alike"}
        if points:
            meanings[POINT] = "Keypoints that match, and lie in the same arrangement"
        for colour, meaning in meanings.items():
            with self.pen((x - 4, y - 4, x + 32, y + 22)) as pen:
                if colour == POINT:
                    pen.line([(x, y + 9), (x + 26, y + 9)], POINT, 1)
                    pen.dot((x, y + 9))
                    pen.dot((x + 26, y + 9))
                else:
                    pen.outline(corners_of((x, y, x + 26, y + 17)), verified=colour == VERIFIED)
            self.text((x + 38, y + 1), meaning, size=13, colour=MUTED)
            x += 66 + int(ImageFont.load_default(13).getlength(meaning))


def scaled(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """Return the largest size with the proportions of `size` that fits in `room`."""
    scale = min(room[0] / size[0], room[1] / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def encode(image: Image.Image, format: str) -> bytes:
    """Return `image` as a file's bytes."""
    buffer = io.BytesIO()
    image.save(buffer, format, quality=88)
    return buffer.getvalue()
