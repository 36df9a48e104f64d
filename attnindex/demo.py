"""A small synthetic collection: objects cut from scikit-image's photos, pasted on other backgrounds."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from attnindex.display.drawing import draw_rows
from attnindex.display.views import Hits
from attnindex.images import PREVIEW_SIDE, Box, decode, read
from attnindex.index import Index

SIZE = (480, 360)
HITS_SHOWN = 5

# Each object is the union of some ellipses in a photo that ships inside scikit-image's wheel.
OBJECTS: dict[str, tuple[str, list[Box]]] = {
    "cup": ("coffee.png", [(77, 70, 479, 388), (172, 17, 409, 208)]),
    "patch": ("astronaut.png", [(133, 348, 209, 426)]),
    "cat": ("chelsea.png", [(85, 10, 385, 295)]),
    "logo": ("logo.png", [(12, 12, 488, 488)]),
    "retina": ("retina.jpg", [(30, 30, 1381, 1381)]),
    "helmet": ("astronaut.png", [(279, 344, 500, 511)]),
}
# A photo, the part to use, and for a grey photo the colour of its middle tones.
BACKGROUNDS: dict[str, tuple[str, Box, str | None]] = {
    "grass": ("grass.png", (0, 0, 512, 384), "#5c8140"),
    "brick": ("brick.png", (0, 0, 512, 384), "#a08068"),
    "gravel": ("gravel.png", (0, 0, 512, 384), "#8a8780"),
    "sky": ("rocket.jpg", (95, 0, 545, 338), None),
    "moon": ("moon.png", (0, 100, 512, 484), "#7d8794"),
    "stars": ("hubble_deep_field.jpg", (0, 0, 800, 600), None),
    "floor": ("motorcycle_left.png", (0, 410, 440, 500), None),
}


def compose_scenes(folder: Path) -> Iterator[tuple[Path, str]]:
    """Save every object on every background, each time at another place, size, angle and brightness.

    Yields each file with the name of its object.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    backgrounds = {name: _background(*recipe) for name, recipe in BACKGROUNDS.items()}
    for name, recipe in OBJECTS.items():
        cut_out = _cut_out(*recipe)
        for place, background in backgrounds.items():
            side = int(random.uniform(140, 200))
            thing = ImageOps.contain(cut_out, (side, side))
            thing = ImageEnhance.Brightness(thing).enhance(random.uniform(0.85, 1.15))
            thing = thing.rotate(random.uniform(-25, 25), Image.Resampling.BICUBIC)
            x, y = (int(random.uniform(25, room - side - 25)) for room in SIZE)
            scene, path = background.copy(), folder / f"{name}-on-{place}.jpg"
            scene.paste(thing, (x, y), thing)
            scene.save(path, quality=90)
            yield path, name


def run(folder: Path) -> dict[str, Hits]:
    """Index the scenes in `folder`, search with some that were left out, and save `hits.png` and `why.png`.

    Returns the hits by the name of the query's file.
    """
    scenes = list(compose_scenes(folder / "scenes"))
    # One scene of each of the first four objects, each on another background.
    queries = [scenes[number * (len(BACKGROUNDS) + 1)][0] for number in range(4)]
    with Index.open(folder / "demo.attn") as index:
        with index.transaction():
            for path, name in scenes:
                if path not in queries:
                    index.add(path, key=path.name, metadata={"object": name})
        results = {path.name: index.query(path, k=HITS_SHOWN) for path in queries}
        index.explain(queries[0], results[queries[0].name][0].key).save(folder / "why.png")

    def cell(name: str, box: Box | None, caption: str) -> tuple:
        return decode(read(folder / "scenes" / name), PREVIEW_SIDE), box, caption

    rows = [
        [cell(name, None, f"Query: {name}"), *(cell(h.key, h.box, f"{h.score:.2f}  {h.key}") for h in hits)]
        for name, hits in results.items()
    ]
    title = f"Each query and its first {HITS_SHOWN} hits among {len(scenes) - len(queries)} synthetic scenes"
    draw_rows(title, rows).save(folder / "hits.png")
    return results


def _photo(name: str) -> Image.Image:
    # Read directly: skimage.data's own loaders may download.
    with (files("skimage") / "data" / name).open("rb") as file:
        return Image.fromarray(decode(read(file), 2000).pixels)


def _background(name: str, box: Box, tint: str | None) -> Image.Image:
    image = _photo(name).crop(box).resize(SIZE)
    return ImageOps.colorize(image.convert("L"), "black", "white", tint) if tint else image


def _cut_out(name: str, ellipses: list[Box]) -> Image.Image:
    image = _photo(name)
    mask = Image.new("L", image.size)
    for ellipse in ellipses:
        ImageDraw.Draw(mask).ellipse(ellipse, 255)
    image.putalpha(mask.filter(ImageFilter.GaussianBlur(1)))
    return ImageOps.pad(image.crop(mask.getbbox()), (300, 300), color=(0, 0, 0, 0))
