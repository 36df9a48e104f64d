"""Opening encoded images, with a fixed list of decoders and our own pixel limits.

`Image.open` is avoided: it obeys a process-wide pixel limit that refuses a 200 MP photo, and it tries
every registered plugin, among them one that runs Ghostscript.
"""

import importlib
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

from attnindex.errors import Error, ImageError
from attnindex.images.limits import MAX_JPEG_PIXELS, MAX_PIXELS, check_size

# For each of Pillow's plugins: how its files start, and their suffixes.
_PLUGINS = {
    "Png": (rb"\x89PNG\r\n\x1a\n", ".png .apng"),
    "WebP": (rb"RIFF....WEBPVP8[ XL]", ".webp"),
    "Gif": (rb"GIF8[79]a", ".gif"),
    "Tiff": (rb"(II|MM)(\*\0|\0\*)|II\+\0|MM\0\+", ".tif .tiff"),
    "Bmp": (rb"BM", ".bmp"),
    "Ppm": (rb"P[0-6fy]", ".ppm .pgm .pbm .pnm"),
    "Jpeg2K": (rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n", ".jp2 .j2k"),
    "Avif": (rb"....ftyp(avi[fs]|mif1|msf1)", ".avif"),
}
_JPEG_SUFFIXES = ".jpg .jpeg .jpe .jfif .mpo"
_HEIF_SUFFIXES = ".heic .heif .hif"
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

#: The lower-case suffixes that a folder walk takes for images. A file's content decides how it is read.
SUFFIXES = frozenset(
    " ".join([_JPEG_SUFFIXES, _HEIF_SUFFIXES, *(suffixes for _, suffixes in _PLUGINS.values())]).split()
)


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
            _allocate_tiff(image)
        yield image


def _allocate_tiff(image: Image.Image) -> None:
    """Give a TIFF its pixel memory, since Pillow applies its process-wide limit when it allocates that.

    This is the only use of Pillow's core image, `im`. It holds for Pillow 11.3 to 13.
    """
    tags = image.tag_v2  # type: ignore[attr-defined]
    stored_size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    image.im = Image.new(image.mode, stored_size, None).im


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
    for plugin, (signature, _) in _PLUGINS.items():
        if re.match(signature, data, re.DOTALL):
            module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
            return getattr(module, f"{plugin}ImageFile")(io.BytesIO(data))
    raise ImageError(f"{name}: not a JPEG, PNG, WebP, AVIF, HEIC, GIF, TIFF, BMP, JPEG 2000 or PNM image")
