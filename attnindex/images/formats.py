"""Opening encoded images, with a fixed list of decoders and our own pixel limits.

`Image.open` is avoided: it obeys a process-wide pixel limit that refuses a 200 MP photo, and it tries
every registered plugin, among them one that runs Ghostscript.
"""

import importlib
import io
from collections.abc import Iterator
from contextlib import closing, contextmanager

from PIL import Image, ImageFile, JpegImagePlugin

from attnindex.errors import Error, ImageError
from attnindex.images.limits import MAX_JPEG_PIXELS, MAX_PIXELS, check_size

_PLUGINS = {
    "Png": ".png .apng",
    "WebP": ".webp",
    "Gif": ".gif",
    "Tiff": ".tif .tiff",
    "Bmp": ".bmp",
    "Ppm": ".ppm .pgm .pbm .pnm",
    "Jpeg2K": ".jp2 .j2k",
    "Avif": ".avif",
}
_JPEG_SUFFIXES = ".jpg .jpeg .jpe .jfif .mpo"
_HEIF_SUFFIXES = ".heic .heif .hif"
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

#: The lower-case suffixes that a folder walk takes for images. A file's content decides how it is read.
SUFFIXES = frozenset(" ".join([_JPEG_SUFFIXES, _HEIF_SUFFIXES, *_PLUGINS.values()]).split())


class _Jpeg(JpegImagePlugin.JpegImageFile):
    def getexif(self) -> Image.Exif:
        """Keep Pillow from searching the EXIF block for a resolution, and warning if it is damaged."""
        return Image.Exif()


@contextmanager
def decoder_errors(name: str) -> Iterator[None]:
    """Report whatever a decoder raises as an `ImageError`: on damaged input, that can be any type."""
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise ImageError(f"{name}: not enough memory to decode the image") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"{name}: the image is damaged or cannot be decoded ({cause})") from error


@contextmanager
def open_encoded(name: str, data: bytes) -> Iterator[Image.Image]:
    """Yield the image with its header read and its size checked, and free its pixels afterwards."""
    with decoder_errors(name), closing(_identify(name, data)) as image:
        check_size(name, image.size, MAX_JPEG_PIXELS if image.format == "JPEG" else MAX_PIXELS)
        if image.format == "PNG" and "exif" not in image.info and b"eXIf" in data:
            image.load()  # The orientation comes after the pixels.
        if image.format == "TIFF":
            # Pillow applies its own pixel limit to a TIFF if it has to allocate the pixels itself.
            image.im = Image.new(image.mode, image._tile_size, None).im  # type: ignore[attr-defined]
        yield image


def _identify(name: str, data: bytes) -> ImageFile.ImageFile:
    if not data:
        raise ImageError(f"{name}: the file is empty")
    if data.startswith(b"\xff\xd8\xff"):
        return _Jpeg(io.BytesIO(data))
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[:64]:
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise ImageError(f"{name}: HEIC needs an extra: pip install 'attnindex[heic]'") from None
        return HeifImageFile(io.BytesIO(data))
    for plugin in _PLUGINS:
        module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
        if module._accept(data[:16]) is True:
            return getattr(module, f"{plugin}ImageFile")(io.BytesIO(data))
    raise ImageError(f"{name}: not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF, BMP, JPEG 2000 or PNM image")
