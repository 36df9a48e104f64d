"""Synthetic grey prints in pairs: a label, card or form, and a sibling in which some elements differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tools.datasets.siblings import Random, Studio, words

# Fonts whose names hold these words draw no Latin letters. They are given characters from these ranges.
SCRIPTS = {"awesome": (0xF000, 0xF0B0), "Fallback": (0x4E00, 0x6000), "Amiri": (0x627, 0x63A)}

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Text:
    """A line, centred on `place`. Its `kind` names a method of `str`, or is "digits"."""

    place: tuple[float, float]
    text: str
    kind: str
    font: Path
    size: int
    level: int
    outline: int | None = None
    anchor: str = "mm"

    def draw(self, page: Image.Image) -> None:
        stroke = 0 if self.outline is None else max(self.size // 16, 1)
        ImageDraw.Draw(page).text(
            self.place,
            self.text,
            self.level,
            _font(self.font, self.size),
            self.anchor,
            stroke_width=stroke,
            stroke_fill=self.outline,
        )

    def changed(self, studio: Studio, random: Random) -> "Text":
        """Return the line with other words, with a few other characters, or empty."""
        choice, length = random.random(), len(self.text)
        if choice < 0.5:
            return replace(
                self, text=_line(random, max(length + random.integers(-3, 3), 1), self.kind, self.font)
            )
        start, count = random.integers(length), int(random.integers(1, 5))
        other = _line(random, count, self.kind, self.font)
        return replace(
            self, text="" if choice > 0.93 else self.text[:start] + other + self.text[start + count :]
        )


@dataclass(frozen=True)
class Shape:
    """An ellipse, a rounded rectangle or a regular polygon, of 0, 1 and 3 or more `sides`."""

    box: Box
    sides: int
    level: int
    width: int = 0  # A shape with a width is an outline.

    def draw(self, page: Image.Image) -> None:
        pen, (x0, y0, x1, y1) = ImageDraw.Draw(page), self.box
        paint: dict[str, Any] = (
            {"outline": self.level, "width": self.width} if self.width else {"fill": self.level}
        )
        if self.sides > 1:
            pen.regular_polygon(((x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2), self.sides, **paint)
        elif self.sides:
            pen.rounded_rectangle(self.box, int(x0) % 3 * 5, **paint)
        else:
            pen.ellipse(self.box, **paint)

    def changed(self, studio: Studio, random: Random) -> "Shape":
        return replace(self, sides=int(random.choice([n for n in (0, 3, 4, 5) if n != self.sides])))


@dataclass(frozen=True)
class Artwork:
    """A photo, or with a `level` its darkest parts as line art."""

    box: Box
    photo: Path
    oval: bool = False
    level: int | None = None
    opacity: float = 1.0

    def draw(self, page: Image.Image) -> None:
        x0, y0, x1, y1 = map(int, self.box)
        piece = ImageOps.fit(grey_photo(self.photo), (x1 - x0, y1 - y0), Image.BILINEAR)
        mask = Image.new("L", piece.size, 0 if self.oval else int(255 * self.opacity))
        ImageDraw.Draw(mask).ellipse((0, 0, *piece.size), int(255 * self.opacity))
        if self.level is not None:
            levels = np.asarray(piece, np.float32)
            ink = ((np.median(levels[::4, ::4]) - 10 - levels) / 12).clip(0, 1)
            mask = Image.fromarray((ink * np.asarray(mask)).astype(np.uint8))
        page.paste(piece if self.level is None else self.level, (x0, y0, x1, y1), mask)

    def changed(self, studio: Studio, random: Random) -> "Artwork":
        return replace(self, photo=pick(studio.photos, random))


Element = Text | Shape | Artwork


@cache
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(4096)
def grey_photo(path: Path) -> Image.Image:
    with Image.open(path) as photo:
        return (
            ImageOps.contain(photo.convert("L"), (480, 480)) if max(photo.size) > 480 else photo.convert("L")
        )


def pick(choices: Sequence[Any], random: Random) -> Any:
    return choices[random.integers(len(choices))]


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _line(random: Random, length: int, kind: str, font: Path) -> str:
    for word, codes in SCRIPTS.items():
        if word in font.name:
            return "".join(map(chr, random.integers(*codes, (length + 1) // 2)))
    if kind == "digits":
        return "".join(random.choice(list("0123456789" * 3 + ".,/:%$ "), length))
    return getattr(words(random, length // 4 + 1)[:length], kind)()


def _ink(random: Random, ground: int) -> int:
    """Return a grey level that stands out from the ground, mostly by far."""
    levels = np.flatnonzero(abs(np.arange(256) - ground) >= pick([45, 90, 120], random))
    return int(pick(levels, random))


def _text(
    studio: Studio, random: Random, place: tuple[float, float], size: float, width: float, level: int
) -> Text:
    """Return a line of up to about `width` pixels. Sizes are rounded, so that few fonts are loaded."""
    font, kind = pick(studio.fonts, random), pick(["upper", "upper", "title", "lower", "digits"], random)
    length = int(random.integers(1, max(min(width / size * 1.8, 40), 3) + 1))
    return Text(
        place,
        _line(random, length, kind, font),
        kind,
        font,
        round(1.15 ** round(np.log(size) / np.log(1.15))),
        level,
    )


def _box(random: Random, size: tuple[int, int], low: float, high: float) -> Box:
    extent = np.maximum(random.uniform(low, high, 2) * size, 4)
    x, y = random.uniform(-0.03, 1.03, 2) * (size - extent)
    return x, y, x + extent[0], y + extent[1]


def _label(studio: Studio, random: Random, size: tuple[int, int], ground: int) -> list[Element]:
    """A cover, label or packet: panels, pictures, lines in many sizes and a few symbols."""
    width, height = size
    elements: list[Element] = []
    if random.random() < 0.4:
        elements.append(
            Artwork((0, 0, *size), pick(studio.photos, random), opacity=pick([0.15, 0.4, 1.0], random))
        )
    for _ in range(random.integers(4)):
        elements.append(
            Shape(
                _box(random, size, 0.1, 0.95),
                random.integers(2),
                int(random.integers(256)),
                pick([0, 0, 1, 2, 5], random),
            )
        )
    for _ in range(random.integers(3)):
        level = _ink(random, ground) if random.random() < 0.4 else None
        elements.append(
            Artwork(_box(random, size, 0.15, 0.75), pick(studio.photos, random), random.random() < 0.4, level)
        )
    top, level = random.uniform(0, 0.15) * height, _ink(random, ground)
    while top < height:
        font_size = log_uniform(random, 8, min(110, height / 3))
        place = pick([width / 2, random.uniform(0.15, 0.85) * width], random), top + font_size / 2
        line = _text(studio, random, place, font_size, width, pick([level, _ink(random, ground)], random))
        if random.random() < 0.22:
            banner, half = (
                int(random.integers(256)),
                (len(line.text) + 2) * font_size * random.uniform(0.3, 0.45),
            )
            elements.append(
                Shape(
                    (place[0] - half, top - font_size / 4, place[0] + half, top + 1.25 * font_size), 1, banner
                )
            )
            line = replace(line, level=_ink(random, banner))
        elements.append(replace(line, outline=_ink(random, line.level)) if random.random() < 0.12 else line)
        top += font_size * random.uniform(1, 1.5) + pick([0, 0, 0.02, 0.1, 0.3], random) * height
    for _ in range(random.integers(4)):
        (x, y), side = random.uniform(0.05, 0.9, 2) * size, log_uniform(random, 10, 50)
        elements.append(Shape((x, y, x + side, y + side), pick([0, 3, 4, 5], random), _ink(random, ground)))
    return elements


def _form(studio: Studio, random: Random, size: tuple[int, int], ground: int) -> list[Element]:
    """A receipt or a page: rows in one small font, with a column of figures."""
    (width, height), font_size = size, log_uniform(random, 7, 26)
    style = _text(studio, random, (0, 0), font_size, width, int(random.integers(0, ground - 50)))
    elements: list[Element] = []
    top, spacing = random.uniform(0, 0.1) * height, random.uniform(1.1, 1.9)
    while top < height:
        columns = [[(0.5, "mm", 0.9)], [(0.08, "lm", 0.85)], [(0.08, "lm", 0.5), (0.92, "rm", 0.2)], []]
        for x, anchor, share in pick(columns, random) or pick(columns, random):
            kind = "digits" if anchor == "rm" else pick([style.kind, "upper", "digits"], random)
            length = int(max(min(random.uniform(0.3, 1) * share * width / font_size * 1.8, 45), 2))
            text = _line(random, length, kind, style.font)
            elements.append(replace(style, place=(x * width, top), text=text, kind=kind, anchor=anchor))
        if random.random() < 0.08:
            elements.append(
                Shape(
                    (0.05 * width, top + font_size * 0.6, 0.95 * width, top + font_size * 0.6 + 1),
                    1,
                    style.level,
                )
            )
        top += font_size * spacing
    return elements


def _photo(studio: Studio, random: Random, size: tuple[int, int], ground: int) -> list[Element]:
    """A painting or a facade, perhaps with a caption or a small part that can differ."""
    elements: list[Element] = [Artwork((0, 0, *size), pick(studio.photos, random))]
    if random.random() < 0.4:
        place = random.uniform(0.1, 0.9) * size[0], random.uniform(0.1, 0.9) * size[1]
        elements.append(
            _text(studio, random, place, log_uniform(random, 9, 50), size[0] / 2, pick([0, 255], random))
        )
    if random.random() < 0.3:
        elements.append(Artwork(_box(random, size, 0.1, 0.4), pick(studio.photos, random), oval=True))
    return elements


def sibling_prints(
    studio: Studio, random: Random, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return a print and its sibling as uint8 pixels of `size`, and whether they are photos."""
    design = pick([_label] * 5 + [_form] * 2 + [_photo] * 2, random)
    light = design is _form or random.random() < 0.35
    ground = int(random.integers(200, 256) if light else random.integers(10, 230))
    elements = design(studio, random, size, ground)
    small = [
        at
        for at, each in enumerate(elements)
        if isinstance(each, Text) or each.box[2] - each.box[0] < 0.76 * size[0]
    ]
    # Large shapes are the design, which siblings share.
    small = [at for at in small if not isinstance(elements[at], Shape) or np.ptp(elements[at].box[::2]) < 51]
    chosen = random.permutation(small)[: pick([1, 1, 2, 3, 5, 8, 20], random)].tolist()
    sibling = [each.changed(studio, random) if at in chosen else each for at, each in enumerate(elements)]
    pages = Image.new("L", size, ground), Image.new("L", size, ground)
    for page, parts in zip(pages, (elements, sibling), strict=True):
        for element in parts:
            element.draw(page)
    return np.asarray(pages[0]), np.asarray(pages[1]), design is _photo
