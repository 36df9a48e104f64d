"""A synthetic photo of a stored picture, such as a steady hand would take of it lying on a table."""

import numpy as np
from PIL import Image, ImageFilter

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
BLUR_RADIUS = 0.8
LIGHT = np.array([0.9, 0.85, 0.75], np.float32)  # A room's light is dimmer and warmer than a studio's.
NOISE_LEVELS = 3.0  # The standard deviation of the sensor's noise.


def simulated_photo(entry: Entry, keypoints: Keypoints, detail: bytes) -> np.ndarray:
    """Return the RGB pixels of a photo of the keypoints' window. They are the same at every call."""
    size = np.maximum(np.multiply(keypoints.size, OBJECT_SIDE) // max(keypoints.size), 1).tolist()
    thing = _picture(entry, keypoints, detail).resize(size, Image.Resampling.LANCZOS)
    photo = Image.new("RGB", (size[0] + 2 * MARGIN, size[1] + 2 * MARGIN), TABLE_COLOUR)
    photo.paste(thing, (MARGIN, MARGIN))
    (width, height), spread = photo.size, KEYSTONE * photo.width
    corners = -spread, 0, 0, height, width, height, width + spread, 0
    photo = photo.transform(
        photo.size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC, fillcolor=TABLE_COLOUR
    )
    photo = photo.rotate(TURN_DEGREES, Image.Resampling.BICUBIC, expand=True, fillcolor=TABLE_COLOUR)
    pixels = np.asarray(photo.filter(ImageFilter.GaussianBlur(BLUR_RADIUS)))
    noise = np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1), np.float32) * NOISE_LEVELS
    return (pixels * LIGHT + noise).clip(0, 255).astype(np.uint8)


def _picture(entry: Entry, keypoints: Keypoints, detail: bytes) -> Image.Image:
    """Return the window from the original file, or else the detail picture in the thumbnail's colours."""
    if source := read_original(entry):
        return Image.fromarray(decode(source, OBJECT_SIDE, pixels_of(keypoints.window, entry.size)).pixels)
    grey = Image.fromarray(decode_detail(detail).levels)
    colours = Image.fromarray(keypoints.rgb().clip(0, 255).astype(np.uint8))
    _, *chroma = colours.resize(grey.size, Image.Resampling.BICUBIC).convert("YCbCr").split()
    return Image.merge("YCbCr", [grey, *chroma]).convert("RGB")
