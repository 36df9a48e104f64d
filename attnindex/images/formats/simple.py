"""The formats that Pillow reads with little help: WebP, GIF, BMP, PNM, JPEG 2000 and AVIF."""

import io

import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Jpeg2KImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
    features,
)

from attnindex.errors import ImageError
from attnindex.images import depth
from attnindex.images.formats import colour_boxes
from attnindex.images.formats.pillow import StrictLoad, header_of
from attnindex.images.limits import check_size
from attnindex.images.pixels import ImageHeader, Pixels, from_array


class _WebP(WebPImagePlugin.WebPImageFile, StrictLoad):
    """Pillow's WebP reader, which raises on truncation."""


class _Gif(GifImagePlugin.GifImageFile, StrictLoad):
    # Only the first frame is read. Preparing for the next one consults the process-wide pixel limit.
    disposal_method = property(lambda self: 0, lambda self, method: None)


class _Bmp(BmpImagePlugin.BmpImageFile, StrictLoad):
    """Pillow's BMP reader, which raises on truncation."""


class _Pnm(PpmImagePlugin.PpmImageFile, StrictLoad):
    """Pillow's PNM reader, which raises on truncation."""


class _Jpeg2000(Jpeg2KImagePlugin.Jpeg2KImageFile, StrictLoad):
    load = StrictLoad.load  # The plugin's own `load` calls `ImageFile.load` directly.


class _Avif(AvifImagePlugin.AvifImageFile, StrictLoad):
    """Pillow's AVIF reader, which raises on truncation."""


class _SignatureFirst(io.BytesIO):
    """A WebP file whose first read ends before the picture's size.

    Pillow 13 applies its process-wide pixel limit to the size, if it finds that in its first read.
    """

    def read(self, size: int | None = -1) -> bytes:
        return super().read(16 if self.tell() == 0 and size is not None and size > 16 else size)


def _require(name: str, feature: str, format: str) -> None:
    """Raise if Pillow lacks a decoder, as its builds for phones may."""
    if not features.check(feature):
        raise ImageError(f"{name}: this build of Pillow cannot read {format}")


def read_webp(name: str, data: bytes) -> ImageHeader:
    _require(name, "webp", "WebP")
    # Opening allocates the canvas, which in the extended format can have any size.
    if data[12:16] == b"VP8X":
        width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        check_size(name, (width, height))
    return header_of(name, _WebP(_SignatureFirst(data)))


def read_gif(name: str, data: bytes) -> ImageHeader:
    return header_of(name, _Gif(io.BytesIO(data)))


def read_bmp(name: str, data: bytes) -> ImageHeader:
    return header_of(name, _Bmp(io.BytesIO(data)))


def read_pnm(name: str, data: bytes) -> ImageHeader:
    image = _Pnm(io.BytesIO(data))
    header = header_of(name, image)
    codec, _, offset, arguments = image.tile[0]
    if codec != "ppm":
        return header

    def load(factor: int) -> Pixels:
        """Read binary samples with an unusual maximum. Pillow takes a second a megapixel for those."""
        assert isinstance(arguments, tuple)
        white, shape = arguments[-1], (image.height, image.width, len(image.getbands()))
        samples = np.ndarray(shape, ">u2" if white > 255 else "u1", data, offset)
        return from_array(samples, lambda part: depth.from_range(part, 0, white), b"")

    return ImageHeader(size=header.size, orientation=header.orientation, load=load)


def read_jpeg2000(name: str, data: bytes) -> ImageHeader:
    _require(name, "jpg_2000", "JPEG 2000")
    image = _Jpeg2000(io.BytesIO(data))
    image.info.update(colour_boxes.jpeg2000_profile(data).items())
    return header_of(name, image)


def read_avif(name: str, data: bytes) -> ImageHeader:
    _require(name, "avif", "AVIF")
    image = _Avif(io.BytesIO(data))
    image.info.update(colour_boxes.code_points(data).items())
    return header_of(name, image)
