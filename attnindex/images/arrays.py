"""Converting arrays to PIL images. Pillow is imported only when needed, since a browser lacks it."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL import Image


def to_pil(pixels: np.ndarray) -> "Image.Image":
    """Return uint8 grey, RGB or CMYK pixels as a PIL image."""
    from PIL import Image

    mode = {(): "L", (3,): "RGB", (4,): "CMYK"}[pixels.shape[2:]]
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), np.ascontiguousarray(pixels).data)
