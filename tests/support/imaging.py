"""Helpers for the tests of attnindex.images."""

import io

import numpy as np
from PIL import Image, ImageCms
from skimage import data

from attnindex.images import decode, read

CAT = data.chelsea()
SMALL = np.ascontiguousarray(data.astronaut()[20:290:3, 60:363:3])  # 101 x 90, with strong colours.
GREY = np.asarray(Image.fromarray(SMALL).convert("L"))


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def pixels(image, side=320, box=None):
    return decode(read(image), side, box).pixels


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def xmp(orientation, form='<rdf:Description tiff:Orientation="{}"/>'):
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{form.format(orientation)}</x:xmpmeta>'.encode()


def linear(srgb):
    level = srgb / 255
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)


def swapped_profile():
    """An ICC profile in which red and blue have changed places."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
