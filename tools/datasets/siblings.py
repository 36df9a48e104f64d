"""Synthetic series of things that share a design, such as cards, documents, packets and logos.

Each kind is a function of a `Studio` and two generators. `style` starts alike for a whole series, and decides
what its members share. `own` decides what tells one from the next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

Random = np.random.Generator
LETTERS = list("eeeeetttaaaoooiiinnnssshhrrddllcumwfgypbvk")


@dataclass(frozen=True)
class Studio:
    """The photos and the font files from which things are made."""

    photos: Sequence[Path]
    fonts: Sequence[Path]

    def photo(self, random: Random, size: Sequence[float] | None = None) -> Image.Image:
        with Image.open(self.photos[random.integers(len(self.photos))]) as photo:
            return (
                ImageOps.fit(photo.convert("RGB"), (int(size[0]), int(size[1])))
                if size
                else photo.convert("RGB")
            )

    def font(self, random: Random, size: float) -> Any:
        choice = random.integers(len(self.fonts) + 1)
        return (
            ImageFont.truetype(self.fonts[choice], size)
            if choice < len(self.fonts)
            else ImageFont.load_default(size)
        )


def words(random: Random, count: int) -> str:
    return " ".join("".join(random.choice(LETTERS, random.integers(3, 9))) for _ in range(count))


def colour(random: Random, low: int = 0, high: int = 255) -> tuple[int, ...]:
    return tuple(random.integers(low, high, 3).tolist())


def card(studio: Studio, style: Random, own: Random) -> Image.Image:
    face = (
        studio.photo(style, (500, 700))
        if style.random() < 0.5
        else Image.new("RGB", (500, 700), colour(style))
    )
    draw, ink, paper, edge = (
        ImageDraw.Draw(face),
        colour(style, 0, 90),
        colour(style, 190),
        style.integers(0, 50),
    )
    foot, title, text = (
        style.integers(240, 520),
        studio.font(style, 38),
        studio.font(style, style.uniform(20, 30)),
    )
    face.paste(studio.photo(own, (500 - 2 * edge, foot - 80)), (int(edge), 80))
    draw.rounded_rectangle((20, 15, 480, 72), 12, paper, ink, 3)
    draw.text((36, 22), words(own, 2).title(), ink, title)
    draw.rounded_rectangle((25, foot + 10, 475, 675), 16, paper, ink, 3)
    for top in range(foot + 24, 640, 34):
        shared = words(style, 4)
        draw.text((42, top), shared if style.random() < 0.6 else words(own, 4), ink, text)
    for _ in range(style.integers(1, 6)):
        centre = (style.choice([40, 460]), style.integers(100, 670))
        draw.circle(centre, 26, colour(style), ink, 3)
        draw.text(centre, str(own.integers(10)), "white", title, "mm")
    return face


def document(studio: Studio, style: Random, own: Random) -> Image.Image:
    """A receipt, a form or a letter: a heading and fixed lines, with lines and figures of its own."""
    width, height = ((420, style.integers(700, 1200)), (700, 990), (900, 620))[style.integers(3)]
    page = Image.new("RGB", (width, int(height)), colour(style, 236))
    draw, size, ink = ImageDraw.Draw(page), style.uniform(13, 24), (int(style.integers(0, 150)),) * 3
    text, ruled, fixed = studio.font(style, size), style.random() < 0.4, style.uniform(0.1, 0.9)
    draw.text((width / 2, 50), words(style, 2).upper(), colour(style, 0, 140), studio.font(style, 36), "mm")
    if style.random() < 0.4:
        page.paste(studio.photo(style, (90, 70)), (20, 85))
    slip = own.integers(0, 3) * int(1.6 * size) * (style.random() < 0.5)  # Further items push the rest down.
    for row, top in enumerate(range(100, height - 60, int(1.6 * size))):
        shared = style.random() < fixed or row < 3
        line = Random(np.random.PCG64(style.integers(2**32))) if shared else own
        top += slip * (top > height / 2)
        count = max(round(width / size / 4.5 * line.uniform(0.3, 1)), 1)
        if row < 3:
            draw.text((width / 2, top), words(line, 3), ink, text, "ma")
        elif line.random() < 0.85:
            draw.text((30, top), words(line, count), ink, text)
            draw.text((width - 30, top), f"{own.exponential(30):.2f}", ink, text, "ra")
        if ruled and row >= 3:
            draw.line((20, top - 4, width - 20, top - 4), ink)
    if style.random() < 0.2:
        code = Image.fromarray(own.random((25, 25)) < 0.5).resize((150, 150))
        page.paste(code, (width - 180, int(height) - 180))
    if style.random() < 0.5:  # The same stamp, wherever the hand put it.
        x, y = own.uniform(0.3, 0.7, 2) * page.size
        draw.rectangle((x - 90, y - 45, x + 90, y + 45), outline=(stamp := colour(style, 0, 200)), width=4)
        draw.text((x, y), words(style, 1).upper()[:5], stamp, studio.font(style, 48), "mm")
    return page


def form(studio: Studio, style: Random, own: Random) -> Image.Image:
    """A ticket or an invoice: fixed words, and small figures of which only some are its own."""
    width, height = ((500, style.integers(800, 1300)), (700, 990), (900, 560))[style.integers(3)]
    page, size = Image.new("RGB", (width, int(height)), colour(style, 244)), style.uniform(16, 28)
    draw, ink, filled = ImageDraw.Draw(page), (int(style.integers(0, 90)),) * 3, style.uniform(0.2, 0.7)
    text, figures = studio.font(style, size), studio.font(style, size * style.uniform(0.7, 1))
    draw.text((width / 2, 50), words(style, 2).upper(), ink, studio.font(style, 1.5 * size), "mm")
    column, ruled = style.uniform(0.7, 0.95) * width, style.random() < 0.3
    for row, top in enumerate(range(110, height - 50, int(size * style.uniform(1.6, 3.2)))):
        draw.text((30, top), words(style, style.integers(1, 4)).capitalize(), ink, text)
        digits, stem = style.integers(2, 6), style.integers(10 ** style.integers(1, 4))
        number = (own if row == 1 or style.random() < filled else style).integers(10**digits)
        draw.text((column, top), f"{stem}{style.choice(list('./-'))}{number:0{digits}}", ink, figures, "ra")
        if ruled:
            draw.line((20, top - 6, width - 20, top - 6), ink)
    return page


def sign(studio: Studio, style: Random, own: Random) -> Image.Image:
    dark, light = colour(style, 0, 110), colour(style, 200) if style.random() < 0.5 else (255, 255, 255)
    ink, ground = (dark, light) if style.random() < 0.7 else (light, dark)
    plate = Image.new("RGB", (800, int(style.integers(260, 520))), ground)
    draw, font = ImageDraw.Draw(plate), studio.font(style, style.uniform(110, 170))
    word, stem = words(own, 1)[:6], words(style, 1)[: style.integers(0, 3)]
    word = (stem + word[len(stem) :]).upper() if style.random() < 0.7 else word.title()
    draw.text((400, plate.height / 2), word, ink, font, "mm", stroke_width=int(style.integers(0, 5)))
    if style.random() < 0.4:
        draw.rounded_rectangle((12, 12, 788, plate.height - 12), 24, outline=ink, width=8)
    return plate


def packet(studio: Studio, style: Random, own: Random) -> Image.Image:
    """A flavour of a brand: the same logo and small print, another name, and another picture or colour."""
    face = Image.new("RGB", (420, int(style.integers(520, 860))), colour(style, 150))
    draw, brand, change = ImageDraw.Draw(face), colour(style, 0, 160), style.integers(3)
    accent = colour(style if change == 0 else own, 0, 230)
    draw.rectangle((0, face.height * 0.36, 420, face.height * style.uniform(0.5, 1)), accent)
    draw.ellipse((30, 20, 390, 170), brand)
    draw.text((210, 95), words(style, 1).title(), "white", studio.font(style, 72), "mm", stroke_width=1)
    picture = studio.photo(style if change == 1 else own, style.integers(170, 330, 2).tolist())
    face.paste(picture, ((420 - picture.width) // 2, int(face.height * 0.48)))
    draw.text((210, face.height * 0.42), words(own, 1).upper(), "white", studio.font(style, 52), "mm")
    for top in 190, face.height - 30:
        draw.text((210, top), words(style, 4), brand, studio.font(style, 22), "mm")
    return face


def watermarked(studio: Studio, style: Random, own: Random) -> Image.Image:
    photo = ImageOps.fit(studio.photo(own), (640, 480)).convert("RGBA")
    mark, text = Image.new("RGBA", photo.size), words(style, 3).title()
    font, alpha, edge = (
        studio.font(style, style.uniform(26, 60)),
        int(style.integers(130, 256)),
        int(style.integers(3)),
    )
    for top in range(style.integers(40, 440), 460, style.choice([110, 500, 500])):
        ImageDraw.Draw(mark).text(
            (320, top), text, (255, 255, 255, alpha), font, "mm", stroke_width=edge, stroke_fill="black"
        )
    return Image.alpha_composite(photo, mark).convert("RGB")


def edition(studio: Studio, style: Random, own: Random) -> Image.Image:
    """One design, in which a single line differs: a title, a flavour or a value."""
    return _with_own_line(studio, style, own, 0.06, 0.13)


def numbered(studio: Studio, style: Random, own: Random) -> Image.Image:
    """One design, in which only some fine print differs, such as a collector number."""
    return _with_own_line(studio, style, own, 0.02, 0.055)


def _with_own_line(studio: Studio, style: Random, own: Random, low: float, high: float) -> Image.Image:
    """Return a design with a line whose letters are between these shares of its size."""
    face = (card, packet)[style.integers(2)](studio, style, style)
    size = np.exp(style.uniform(np.log(low), np.log(high))) * np.sqrt(face.width * face.height)
    place, font = style.uniform((0.15, 0.05), (0.85, 0.95)) * face.size, studio.font(style, size)
    stem, length = words(style, 1)[: style.integers(0, 5)], style.integers(2, 9)
    text = (
        "".join(map(str, own.integers(0, 10, length)))
        if style.random() < 0.4
        else words(own, 3)[: length + 2]
    )
    ink, ground = (colour(style, 0, 90), colour(style, 170))[:: style.choice([1, -1])]
    draw, reach = ImageDraw.Draw(face), np.array([0.33 * (len(stem) + length + 2), 0.7]) * size
    draw.rectangle([*(place - reach), *(place + reach)], ground)
    draw.text(place.tolist(), (stem + text).title(), ink, font, "mm")
    return face


def logo(studio: Studio, style: Random, own: Random) -> Image.Image:
    """An emblem and a name, in one ink on a transparent ground."""
    sheet, ink = Image.new("RGBA", (600, int(style.integers(380, 640)))), colour(style)
    draw, middle = ImageDraw.Draw(sheet), sheet.height / 2
    if style.random() < 0.6:
        draw.rounded_rectangle(
            (15, 15, 585, sheet.height - 15),
            style.integers(300),
            outline=ink,
            width=int(style.integers(8, 30)),
        )
    draw.regular_polygon((300, middle - 90, style.uniform(40, 80)), int(style.integers(3, 7)), fill=ink)
    draw.text((300, middle + 40), words(own, 1).upper(), ink, studio.font(style, 95), "mm", stroke_width=2)
    draw.text((300, middle + 125), words(style, 2), ink, studio.font(style, 44), "mm", stroke_width=1)
    return sheet


def with_other_word(picture: Image.Image, random: Random) -> Image.Image | None:
    """Return a real picture with a strip of busy print turned upside down; None if that hardly shows."""
    grey = np.asarray(picture.convert("L"), np.float32)
    extent = (random.uniform((0.25, 0.08), (0.5, 0.14)) * np.sqrt(grey.size)).clip(
        2, np.multiply(picture.size, 0.6)
    )
    starts = random.uniform(0.2, 0.8, (12, 2)) * (picture.size - extent)
    boxes = np.hstack([starts, starts + extent]).astype(int).tolist()
    box = max(boxes, key=lambda box: abs(np.diff(grey[box[1] : box[3], box[0] : box[2]])).mean())
    sibling = picture.copy()
    sibling.paste(picture.crop(box).rotate(180), box)
    strip = np.asarray(picture.convert("L").crop(box).resize((24, 6), Image.BOX), np.float32)
    return sibling if abs(strip - strip[::-1, ::-1]).mean() > 18 else None


def in_other_colours(picture: Image.Image, random: np.random.Generator) -> Image.Image | None:
    """Return a picture with its hues turned, as another flavour has them; None if it is too grey to tell."""
    turn = int(random.integers(64, 192))  # From a quarter to three quarters of the way round.
    hue, *rest = picture.convert("HSV").split()
    other = Image.merge("HSV", (hue.point(lambda level: (level + turn) % 256), *rest)).convert("RGB")
    change = np.abs(np.asarray(other, float) - np.asarray(picture.convert("RGB"))).max(axis=2)
    return other if (change > 60).mean() > 0.2 else None


def with_patch(picture: Image.Image, other: Image.Image, random: Random) -> Image.Image:
    """Return a sibling of a real picture, such as another edition: a good part of it shows `other`."""
    width, height = (random.uniform(0.45, 0.9, 2) * (1, 0.55) * picture.size).astype(int).tolist()
    place = (random.uniform(0.15, 0.85, 2) * np.subtract(picture.size, (width, height))).astype(int).tolist()
    sibling = picture.copy()
    sibling.paste(
        other.resize(picture.size).crop((*place, place[0] + width, place[1] + height)), tuple(place)
    )
    return sibling


KINDS: dict[str, Callable[[Studio, Random, Random], Image.Image]] = {
    kind.__name__: kind for kind in (card, document, sign, packet, watermarked, edition, logo, numbered, form)
}
