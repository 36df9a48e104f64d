"""A synthetic photo of a stored picture, such as a steady hand would take of it lying on a table."""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from attnindex.geometry.homography import scaling
from attnindex.geometry.windows import pixels_of
from attnindex.images import decode
from attnindex.ingest.describing import read_original
from attnindex.store import Entry
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.record import Keypoints

OBJECT_SIDE = 480  # The object's long side in the photo, in pixels.
MARGIN = 40  # The table shows for this many pixels around it.
TABLE_COLOUR = 128, 120, 112
TURN_DEGREES = 8
KEYSTONE = 0.04  # The far edge is shorter by about twice this share of the photo's width.
# After bilinear sampling, this binomial filter leaves a blur of about 0.8 pixels.
BLUR = ImageFilter.Kernel((3, 3), [1, 2, 1, 2, 4, 2, 1, 2, 1])
LIGHT = 0.9, 0.85, 0.75  # A room's light is dimmer and warmer than a studio's.
NOISE_LEVELS = 3.0  # The standard deviation of the sensor's noise.
_NOISE_OFFSET = 128  # The noise is kept in a picture, in which this level stands for none.


def simulated_photo(entry: Entry, keypoints: Keypoints, detail: bytes) -> np.ndarray:
    """Return the RGB pixels of a photo of the keypoints' window. They are the same at every call."""
    size = np.maximum(np.multiply(keypoints.size, OBJECT_SIDE) // max(keypoints.size), 1).tolist()
    thing = _picture(entry, keypoints, detail).resize(size, Image.Resampling.LANCZOS)
    scene = Image.new("RGB", (size[0] + 2 * MARGIN, size[1] + 2 * MARGIN), TABLE_COLOUR)
    scene.paste(thing, (MARGIN, MARGIN))
    frame, coefficients = _camera(*scene.size)
    photo = scene.transform(
        frame, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR, fillcolor=TABLE_COLOUR
    )
    photo = photo.filter(BLUR).point([int(level * gain) for gain in LIGHT for level in range(256)])
    return np.asarray(ImageChops.add(photo, _noise().crop((0, 0, *frame)), offset=-_NOISE_OFFSET))


def _camera(width: int, height: int) -> tuple[tuple[int, int], list[float]]:
    """Return the size of the photo of a scene, and the homography from it to the scene as Pillow takes it."""
    cosine, sine = math.cos(math.radians(TURN_DEGREES)), math.sin(math.radians(TURN_DEGREES))
    frame = math.ceil(width * cosine + height * sine), math.ceil(width * sine + height * cosine)
    to_centre = scaling((1, 1), np.divide(frame, -2))
    turned = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    tilted = np.array([[1 + KEYSTONE, 0, 0], [0, 1, 0], [0, 2 * KEYSTONE / height, 1]])
    homography = scaling((1, 1), (width / 2, height / 2)) @ tilted @ turned @ to_centre
    return frame, (homography / homography[2, 2]).ravel()[:8].tolist()


@cache
def _noise() -> Image.Image:
    """Return grey noise that is as large as any photo."""
    frame, _ = _camera(OBJECT_SIDE + 2 * MARGIN, OBJECT_SIDE + 2 * MARGIN)
    levels = np.random.default_rng(0).normal(_NOISE_OFFSET, NOISE_LEVELS, frame)
    return Image.fromarray(levels.round().astype(np.uint8)).convert("RGB")


def _picture(entry: Entry, keypoints: Keypoints, detail: bytes) -> Image.Image:
    """Return the window from the original file, or else the detail picture in the thumbnail's colours."""
    if source := read_original(entry):
        return Image.fromarray(decode(source, OBJECT_SIDE, pixels_of(keypoints.window, entry.size)).pixels)
    grey = Image.fromarray(decode_detail(detail).levels)
    colours = Image.fromarray(keypoints.rgb().clip(0, 255).astype(np.uint8))
    _, *chroma = colours.resize(grey.size, Image.Resampling.BICUBIC).convert("YCbCr").split()
    return Image.merge("YCbCr", [grey, *chroma]).convert("RGB")
