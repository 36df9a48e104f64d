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
from attnindex.images.formats.pillow import Strict, header_of
from attnindex.images.limits import check_size
from attnindex.images.pixels import Header, Pixels, from_array


class _WebP(WebPImagePlugin.WebPImageFile, Strict):
    pass


class _Gif(GifImagePlugin.GifImageFile, Strict):
    # Only the first frame is read. Preparing for the next one consults the process-wide pixel limit.
    disposal_method = property(lambda self: 0, lambda self, method: None)


class _Bmp(BmpImagePlugin.BmpImageFile, Strict):
    pass


class _Pnm(PpmImagePlugin.PpmImageFile, Strict):
    pass


class _Jpeg2000(Jpeg2KImagePlugin.Jpeg2KImageFile, Strict):
    load = Strict.load  # The plugin's own goes straight to `ImageFile.load`.


class _Avif(AvifImagePlugin.AvifImageFile, Strict):
    pass


class _SignatureFirst(io.BytesIO):
    """A WebP file whose first read ends before the picture's size.

    Pillow 13 applies its process-wide pixel limit to the size, if it finds that in its first read.
    """

    def read(self, size: int | None = -1) -> bytes:
        return super().read(16 if self.tell() == 0 and size is not None and size > 16 else size)


def _require(name: str, feature: str, format: str) -> None:
    """Builds of Pillow for phones may leave a decoder out."""
    if not features.check(feature):
        raise ImageError(f"{name}: this build of Pillow cannot read {format}")


def read_webp(name: str, data: bytes) -> Header:
    _require(name, "webp", "WebP")
    if data[12:16] == b"VP8X":  # Opening allocates the canvas, which in this variant can have any size.
        width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
        check_size(name, (width, height))
    return header_of(name, _WebP(_SignatureFirst(data)))


def read_gif(name: str, data: bytes) -> Header:
    return header_of(name, _Gif(io.BytesIO(data)))


def read_bmp(name: str, data: bytes) -> Header:
    return header_of(name, _Bmp(io.BytesIO(data)))


def read_pnm(name: str, data: bytes) -> Header:
    image = _Pnm(io.BytesIO(data))
    header = header_of(name, image)
    codec, _, offset, arguments = image.tile[0]
    if codec != "ppm":
        return header

    def load(factor: int) -> Pixels:
        """Read binary samples with an unusual maximum, for which Pillow takes a second a megapixel."""
        assert isinstance(arguments, tuple)
        white, shape = arguments[-1], (image.height, image.width, len(image.getbands()))
        samples = np.ndarray(shape, ">u2" if white > 255 else "u1", data, offset)
        return from_array(samples, lambda part: depth.from_range(part, 0, white), b"")

    return Header(header.size, header.orientation, load)


def read_jpeg2000(name: str, data: bytes) -> Header:
    _require(name, "jpg_2000", "JPEG 2000")
    image = _Jpeg2000(io.BytesIO(data))
    image.info.update(colour_boxes.jpeg2000_profile(data).items())
    return header_of(name, image)


def read_avif(name: str, data: bytes) -> Header:
    _require(name, "avif", "AVIF")
    image = _Avif(io.BytesIO(data))
    image.info.update(colour_boxes.code_points(data).items())
    return header_of(name, image)
