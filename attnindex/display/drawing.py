"""Drawing pictures, boxes and captions on a sheet."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from attnindex.display.text import printable
from attnindex.images import Box, Picture

INK, MUTED, BLANK, MATCH = "#1b2230", "#667085", "#e4e7ec", "#19e36b"
MARGIN = 20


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

    def outline(self, box: Box, colour: str = MATCH) -> None:
        """Draw a box with a dark rim, so that it shows on any background."""
        self.draw.rectangle((box[0] - 1, box[1] - 1, box[2] + 1, box[3] + 1), outline=INK, width=5)
        self.draw.rectangle(box, outline=colour, width=3)


def scaled(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """Return the largest size with the proportions of `size` that fits in `room`."""
    scale = min(room[0] / size[0], room[1] / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def encode(image: Image.Image, format: str) -> bytes:
    """Return `image` as a file's bytes."""
    buffer = io.BytesIO()
    image.save(buffer, format, quality=88)
    return buffer.getvalue()


def draw_rows(title: str, rows: Sequence[Sequence[tuple[Picture, Box | None, str]]]) -> Image.Image:
    """Draw rows of (picture, box, caption), with the first column, the queries, set apart."""
    room, gap, top = (200, 150), 8, 52
    step_x, step_y = room[0] + gap, room[1] + 34
    sheet = Sheet(3 * MARGIN + max(map(len, rows)) * step_x - gap, top + len(rows) * step_y + gap)
    sheet.text((MARGIN, 16), title, size=18)
    for row, cells in enumerate(rows):
        for column, (picture, box, caption) in enumerate(cells):
            x, y = MARGIN + column * step_x + (MARGIN if column else 0), top + row * step_y
            placed = sheet.place(picture, (x, y), room)
            if box:
                sheet.outline(placed.locate(box), MATCH if column else "white")
            sheet.text((x, y + room[1] + 5), caption, size=13, colour=MUTED if column else INK, width=room[0])
    return sheet.image
