"""Queries that labelled folders seldom hold, made from their images. The stored images stay as they are.

Each case takes a folder and a key, and returns a query image with its options for `Index.query`.
"""

from attnindex.images import ImageInput
from tools.datasets.labelled import Labelled, displayed

CUT_SHARE = 1 / 3  # This share of the object's width is lost beyond the frame.
LIKELY_BOX = (0.25, 0.25, 0.75, 0.75)  # Where an object with no labelled box is taken to be.


def plain(data: Labelled, key: str) -> tuple[ImageInput, dict]:
    return data.path(key), data.hint(key)


def grey(data: Labelled, key: str) -> tuple[ImageInput, dict]:
    """The photo with no colour."""
    return displayed(data.path(key)).convert("L"), data.hint(key)


def crop(data: Labelled, key: str) -> tuple[ImageInput, dict]:
    """The object's box as a picture of its own, with no hint that it is a crop."""
    return displayed(data.path(key)).crop(data.labels[key][0].box), {}


def cut(data: Labelled, key: str) -> tuple[ImageInput, dict]:
    """The photo with the left of its frame moved into the object."""
    image, hint = displayed(data.path(key)), data.hint(key)
    likely = [share * side for share, side in zip(LIKELY_BOX, image.size * 2, strict=True)]
    x0, y0, x1, y1 = data.labels[key][0].box or likely
    edge = int(x0 + CUT_SHARE * (x1 - x0))
    return image.crop((edge, 0, *image.size)), {"box": (0, y0, x1 - edge, y1)} if "box" in hint else hint


CASES = {"grey": grey, "crop": crop, "cut": cut}


def applies(case: str, data: Labelled) -> bool:
    """A crop needs labelled boxes, and a scene has no object to cut."""
    if case == "crop":
        return all(data.labels[key][0].box for key in data.queries)
    return case != "cut" or data.mode != "scenes"
