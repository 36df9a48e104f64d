"""Using Pillow's plugins so that the host program's global Pillow settings do not affect our results."""

from types import FunctionType
from typing import Any

from PIL import Image, ImageFile

from attnindex.images.limits import check_size
from attnindex.images.orientation import orientation_of
from attnindex.images.pixels import ImageHeader, from_pil


class StrictLoad(ImageFile.ImageFile):
    """A mixin, listed after a plugin's class, that makes a truncated or damaged file always raise an error.

    Many programs set `ImageFile.LOAD_TRUNCATED_IMAGES`, and Pillow's `load` then silently returns half a
    picture. The flag cannot be set for one image, and changing it would disturb other threads. So this is
    Pillow's own `load`, bound to a copy of its module's globals in which the flag is off. That relies on
    `load` reading the flag as a global, as it does in Pillow 11.3 to 13.
    """

    load: Any = FunctionType(
        ImageFile.ImageFile.load.__code__,
        vars(ImageFile) | {"LOAD_TRUNCATED_IMAGES": False},
        closure=ImageFile.ImageFile.load.__closure__,
    )


def header_of(name: str, image: Image.Image) -> ImageHeader:
    """Return the header of an image that a plugin has opened."""
    check_size(name, image.size)
    return ImageHeader(
        size=image.size, orientation=orientation_of(image.info), load=lambda _: from_pil(image)
    )
