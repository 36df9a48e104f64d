"""Synthetic printed things, and photos of them whose geometry is known."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (240, 320)
UPRIGHT = ((200, 80), (440, 80), (440, 400), (200, 400))
TILTED = ((420, 70), (560, 260), (300, 430), (150, 250))
NUMBERS = "025/102", "387/130", "914/765"
PLATE = (20, 270, 110, 300)


def cover(seed, size=SIZE):
    """Shapes and letters in colours of its own."""
    random = np.random.default_rng(seed)

    def colour():
        return tuple(random.integers(0, 230, 3).tolist())

    picture = Image.new("RGB", size, colour())
    draw = ImageDraw.Draw(picture)
    for _ in range(size[0] * size[1] // 2500):
        centre = random.uniform(0, 1, 2) * size
        draw.polygon((centre + random.normal(0, 22, (3, 2))).ravel().tolist(), colour())
    for _ in range(size[0] * size[1] // 12000):
        word = "".join(map(chr, random.integers(65, 91, 5)))
        place = (random.uniform(0, 0.8, 2) * size).tolist()
        draw.text(place, word, colour(), font_size=random.uniform(18, 36), stroke_width=1)
    return picture


def edition(number, design=7, size=17):
    """A cover with a number on its `PLATE`."""
    face = cover(design)
    ImageDraw.Draw(face).rectangle(PLATE, "black")
    ImageDraw.Draw(face).text((65, 285), number, "white", anchor="mm", font_size=size)
    return face


def table(seed, size=(640, 480)):
    """A dull ground, whose grain has keypoints of its own."""
    random = np.random.default_rng(seed)
    grain = Image.fromarray(random.normal(128, 22, (size[1] // 8, size[0] // 8)).astype(np.uint8))
    grain = np.asarray(grain.resize(size, Image.Resampling.BICUBIC))[..., None]
    return Image.fromarray((grain * random.uniform(0.8, 0.95, 3)).astype(np.uint8))


def homography(source, target):
    """The matrix that takes four points to four others."""
    rows = [
        row
        for (x, y), (u, v) in zip(source, target, strict=True)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    return np.append(np.linalg.solve(rows, np.ravel(target)), 1).reshape(3, 3)


def frame(size):
    return (0, 0), (size[0], 0), size, (0, size[1])


def photo(ground, *things, light=(1, 1, 1)):
    """Lay each (picture, its four corners) on the ground, and photograph that a little softly."""
    ground = ground.copy()
    for picture, corners in things:
        terms = homography(corners, frame(picture.size)).ravel()[:8].tolist()
        laid = picture.convert("RGBA").transform(ground.size, Image.PERSPECTIVE, terms, Image.BICUBIC)
        ground.paste(laid, mask=laid)
    pixels = np.asarray(ground.filter(ImageFilter.GaussianBlur(0.6))) * np.array(light)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def rectangle(box):
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def bounds(corners):
    return (*np.min(corners, axis=0), *np.max(corners, axis=0))


def write_clip(path, frames):
    clip = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].size)
    for picture in frames:
        clip.write(np.ascontiguousarray(np.asarray(picture)[..., ::-1]))
    clip.release()
