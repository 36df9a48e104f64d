"""Photos, and the versions of them that the tests of duplicates store."""

import io

from PIL import Image, ImageDraw
from skimage import data

PHOTOS = [Image.fromarray(getattr(data, name)()) for name in ("coffee", "astronaut", "chelsea", "rocket")]
CUP = PHOTOS[0]


def saved(picture, format="JPEG", **options):
    picture.save(file := io.BytesIO(), format, **{"quality": 92, **options})
    return file.getvalue()


def lettered(picture, text="PROOF"):
    picture = picture.copy()
    ImageDraw.Draw(picture).text((90, 170), text, "white", font_size=48)
    return picture


def reopened(content):
    return Image.open(io.BytesIO(content)).convert("RGB")
