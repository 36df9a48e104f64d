"""A small synthetic collection: objects and prints cut from scikit-image's photos, on other backgrounds."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from attnindex.geometry.homography import Outline
from attnindex.images import Box, decode, read
from attnindex.store.overwriting import check_output

SIZE = 480, 360  # The stored scenes and prints have this size.
VIEW_SIZE = 800, 600  # The query pictures of prints are larger, so that several prints fit in one.
BLUR_RADIUS = 5  # This leaves an object its colours and its largest features.

# Each object is the union of some ellipses in a photo that ships inside scikit-image's wheel.
OBJECTS: dict[str, tuple[str, list[Box]]] = {
    "cup": ("coffee.png", [(77, 70, 479, 388), (172, 17, 409, 208)]),
    "patch": ("astronaut.png", [(133, 348, 209, 426)]),
    "cat": ("chelsea.png", [(85, 10, 385, 295)]),
    "logo": ("logo.png", [(12, 12, 488, 488)]),
    "retina": ("retina.jpg", [(30, 30, 1381, 1381)]),
    "helmet": ("astronaut.png", [(279, 344, 500, 511)]),
}
# Each background is a photo, the part to use, and for a grey photo the colour of its middle tones.
BACKGROUNDS: dict[str, tuple[str, Box, str | None]] = {
    "grass": ("grass.png", (0, 0, 512, 384), "#5c8140"),
    "brick": ("brick.png", (0, 0, 512, 384), "#a08068"),
    "gravel": ("gravel.png", (0, 0, 512, 384), "#8a8780"),
    "sky": ("rocket.jpg", (95, 0, 545, 338), None),
    "moon": ("moon.png", (0, 100, 512, 484), "#7d8794"),
    "stars": ("hubble_deep_field.jpg", (0, 0, 800, 600), None),
    "floor": ("motorcycle_left.png", (0, 410, 440, 500), None),
}
# A print is a flat, textured thing like a book cover. Each is a part of a photo that no scene shows.
PRINTS: dict[str, tuple[str, Box]] = {
    "motorcycle": ("motorcycle_left.png", (110, 20, 630, 405)),
    "cameraman": ("camera.png", (0, 40, 512, 424)),
    "coins": ("coins.png", (0, 10, 384, 298)),
    "astronaut": ("astronaut.png", (20, 0, 460, 330)),
}
STRANGER = "astronaut"  # This print is never stored.


def compose_scenes(folder: Path) -> Iterator[tuple[Path, str]]:
    """Save every object on every background, each time at another place, size, angle and brightness.

    Yields each file with the name of its object.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    backgrounds = {name: _background(*arguments) for name, arguments in BACKGROUNDS.items()}
    for name, arguments in OBJECTS.items():
        cut_out = _cut_out(*arguments)
        for place, background in backgrounds.items():
            side = int(random.uniform(140, 200))
            thing = ImageOps.contain(cut_out, (side, side))
            thing = ImageEnhance.Brightness(thing).enhance(random.uniform(0.85, 1.15))
            thing = thing.rotate(random.uniform(-25, 25), Image.Resampling.BICUBIC)
            x, y = (int(random.uniform(25, room - side - 25)) for room in SIZE)
            scene, path = background.copy(), folder / f"{name}-on-{place}.jpg"
            scene.paste(thing, (x, y), thing)
            yield _save(scene, path), name


def compose_prints(folder: Path) -> Iterator[tuple[Path, str]]:
    """Save each print flat and alone, as a catalogue has it. Yields each file with its name."""
    for name in PRINTS:
        if name != STRANGER:
            yield _save(_print(name), folder / f"{name}-print.jpg"), name


def compose_view(path: Path, prints: Mapping[str, Outline]) -> Path:
    """Save a picture of prints on a table, each with its corners at these places, in uneven light."""
    table = ImageOps.fit(_photo("moon.png"), VIEW_SIZE).convert("L")
    view = ImageOps.colorize(table, "black", "white", "#9b7b5a")
    for name, corners in prints.items():
        flat = _print(name).convert("RGBA")
        homography = _homography(corners, flat.size)
        warped = flat.transform(VIEW_SIZE, Image.Transform.PERSPECTIVE, homography, Image.Resampling.BICUBIC)
        view.paste(warped, mask=warped)
    # The light runs from shade at the left to a warm lamp at the right.
    light = np.linspace((0.55, 0.55, 0.62), (1.2, 1.08, 0.9), VIEW_SIZE[0])
    return _save(Image.fromarray((np.asarray(view) * light).clip(0, 255).astype(np.uint8)), path)


def compose_blurred(scene: Path) -> Path:
    """Save a scene out of focus, so that its object loses its fine detail."""
    with Image.open(scene) as image:
        blurred = image.filter(ImageFilter.GaussianBlur(BLUR_RADIUS))
    return _save(blurred, scene.with_stem(f"blurred-{scene.stem}"))


def _save(image: Image.Image, path: Path) -> Path:
    check_output(path)
    path.unlink(missing_ok=True)  # This keeps a link's target from being overwritten.
    image.save(path, quality=90)
    return path


def _homography(corners: Outline, size: tuple[int, int]) -> list[float]:
    """Solve for the homography from `corners` to those of a picture of `size`, as eight coefficients."""
    targets = [(0, 0), (size[0], 0), size, (0, size[1])]
    equations = [
        equation
        for (x, y), (u, v) in zip(corners, targets, strict=True)
        for equation in ((x, y, 1, 0, 0, 0, -u * x, -u * y), (0, 0, 0, x, y, 1, -v * x, -v * y))
    ]
    return np.linalg.solve(np.array(equations, float), np.ravel(targets)).tolist()


def _print(name: str) -> Image.Image:
    photo, box = PRINTS[name]
    return _photo(photo).crop(box).resize(SIZE)


def _photo(name: str) -> Image.Image:
    # The file is read directly, because the loaders in skimage.data may download.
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
