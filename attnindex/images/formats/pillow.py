"""Using Pillow's plugins so that what the host program has set in Pillow does not reach our results."""

from types import FunctionType
from typing import Any

from PIL import Image, ImageFile

from attnindex.images.exif import camera_signs
from attnindex.images.grades import Grade
from attnindex.images.limits import check_size
from attnindex.images.orientation import orientation_of
from attnindex.images.pixels import Header, from_pil


class Strict(ImageFile.ImageFile):
    """A base to list after a plugin's class, with which a cut or damaged file always raises an error.

    Many programs set `ImageFile.LOAD_TRUNCATED_IMAGES`, and then Pillow's `load` returns half a picture
    in silence. The flag has no counterpart for one image, and changing it would disturb other threads. So
    this is Pillow's own `load`, bound to a copy of its module's globals in which the flag is off. That
    relies on `load` reading the flag as a global, as it does in Pillow 11.3 to 13.
    """

    load: Any = FunctionType(
        ImageFile.ImageFile.load.__code__,
        vars(ImageFile) | {"LOAD_TRUNCATED_IMAGES": False},
        closure=ImageFile.ImageFile.load.__closure__,
    )


def header_of(name: str, image: Image.Image, *, several: bool = False) -> Header:
    """Return the header of an image that a plugin has opened."""
    check_size(name, image.size)
    grade = Grade(several or getattr(image, "is_animated", False), camera_signs(image.info))
    return Header(image.size, orientation_of(image.info), lambda _: from_pil(image), grade)
