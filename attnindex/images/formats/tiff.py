"""TIFF. tifffile finds the picture and decodes its samples, and `tiff_samples` interprets them."""

import io
import logging
import math
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice

import numpy as np
import tifffile
from PIL import ImageFile, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from attnindex.errors import ImageError
from attnindex.extras import advice
from attnindex.images.formats import RAW_SUFFIXES, optional, tiff_samples
from attnindex.images.formats.pillow import StrictLoad
from attnindex.images.limits import MAX_SAMPLE_BYTES, check_size
from attnindex.images.orientation import orientation_of
from attnindex.images.pixels import ImageHeader, Pixels, from_pil

MAX_PAGES = 16  # The picture is looked for among this many pages, since thumbnails may come first.

# These identify a camera RAW file, which is a TIFF whose first page is a thumbnail.
_RAW_SIGNATURES = (b"CR\x02", b"IIII")  # Canon and Phase One write these after the TIFF header.
_RAW_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_RAW_TAGS = (33421, 33422, 50706)  # The size and pattern of a colour filter array, and DNGVersion.
_RAW_COMPRESSIONS = (262, 32767, 32769, 32770, 32772, 34713, 65000, 65535)  # These are proprietary.
_LIBTIFF_COMPRESSIONS = (2, 3, 4, 5, 6, 7, 8, 32773, 32946)  # Fax, LZW, JPEG, Deflate and PackBits.
_METADATA_TAGS = (274, 700, 34675)  # Orientation, XMP and the ICC profile.
# These tags describe how the samples are stored.
LAYOUT_TAGS = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320, 338, 339, 347}
LAYOUT_TAGS |= {*range(322, 326), *range(512, 522), *range(529, 533)}  # Tiles, old-style JPEG and YCbCr.

# tifffile logs every oddity of a file. This filter takes the records of our own calls, and no others.
_complaints = ContextVar[list[str] | None]("complaints", default=None)


def _divert(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is not None:
        complaints.append(record.getMessage())
    return complaints is None


for _library in "tifffile", "imagecodecs":
    logging.getLogger(_library).addFilter(_divert)


class _Tiff(TiffImagePlugin.TiffImageFile, StrictLoad):
    # The plugin's own method applies the process-wide pixel limit.
    load_prepare = ImageFile.ImageFile.load_prepare


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Yield a list that takes what tifffile would log."""
    token = _complaints.set(complaints := list[str]())
    try:
        with np.errstate(all="ignore"):
            yield complaints
    finally:
        _complaints.reset(token)


def read_header(name: str, data: bytes) -> ImageHeader:
    with quietly():
        pages = read_pages(data)
        if is_raw_file(name, data, pages):
            # Check for truncation here, because LibRaw would print a message about it.
            if any(page.photometric in _RAW_PHOTOMETRICS and _data_end(page) > len(data) for page in pages):
                raise ImageError(f"{name}: the RAW file is truncated")
            return optional.read_raw(name, data)
        page = main_page(name, data, pages)
        size = page.imagewidth, page.imagelength
        check_size(name, size)
        if page.nbytes > MAX_SAMPLE_BYTES:
            raise ImageError(
                f"{name}: the TIFF's samples are past the limit of {MAX_SAMPLE_BYTES // 2**30} GiB"
            )
        # Metadata is often written only once, on the thumbnail's page.
        tag, xmp, profile = (page.tags.valueof(code, pages[0].tags.valueof(code)) for code in _METADATA_TAGS)

    def load(factor: int) -> Pixels:
        with quietly():
            return _load(name, data, page, profile if isinstance(profile, bytes) else b"")

    return ImageHeader(
        size=size,
        orientation=orientation_of({"xmp": xmp}, tag if isinstance(tag, int) else None),
        load=load,
    )


def read_pages(data: bytes) -> list[TiffPage]:
    """List the first pages, each followed by its SubIFDs, and stop at one that is damaged."""
    pages: list[TiffPage] = []
    with suppress(tifffile.TiffFileError, struct.error):
        for page in islice(TiffFile(io.BytesIO(data)).pages, MAX_PAGES):
            pages.append(page.aspage())
            pages.extend(below.aspage() for below in islice(page.pages or (), MAX_PAGES))
    return pages


def is_raw_file(name: str, data: bytes, pages: list[TiffPage]) -> bool:
    return (
        name.lower().endswith(RAW_SUFFIXES) or data.startswith(_RAW_SIGNATURES, 8) or any(map(_is_raw, pages))
    )


def _is_raw(page: TiffPage) -> bool:
    return (
        page.photometric in _RAW_PHOTOMETRICS
        or page.compression in _RAW_COMPRESSIONS
        or any(code in page.tags for code in _RAW_TAGS)
    )


def main_page(name: str, data: bytes, pages: list[TiffPage]) -> TiffPage:
    """Return the first page that is not marked as a thumbnail or a mask."""
    if not pages:
        raise ImageError(f"{name}: the TIFF is truncated or damaged: it has no readable page")
    for page in pages:
        if not (page.is_reduced or page.is_mask) and page.imagewidth:
            return page
    first, layout = pages[0], pages[0].parent.tiff
    (count,) = struct.unpack_from(layout.tagnoformat, data, first.offset)
    link = first.offset + layout.tagnosize + count * layout.tagsize
    if first.subifds or "Make" in first.tags or any(data[link : link + layout.offsetsize]):
        raise ImageError(
            f"{name}: the TIFF holds only a thumbnail: it is truncated, or an unknown camera RAW"
        )
    return first  # The file never had another page, so the thumbnail flag is a mistake.


def _data_end(page: TiffPage) -> int:
    """Return where the page's samples end in the file."""
    # Some writers get the length of uncompressed data wrong.
    if page.is_contiguous and not tiff_samples.is_subsampled(page):
        return page.dataoffsets[0] + page.nbytes
    return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)


def _load(name: str, data: bytes, page: TiffPage, profile: bytes) -> Pixels:
    # tifffile would silently leave missing strips black.
    strips = min(len(page.dataoffsets), len(page.databytecounts))
    if strips < math.prod(page.chunked) and not page.is_contiguous:
        raise ImageError(f"{name}: the TIFF is truncated or damaged: some of its strips are missing")
    if _data_end(page) > len(data):
        raise ImageError(f"{name}: the file is truncated")
    tiff_samples.check(name, page)
    is_planar_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig != 1
    is_subsampled = tiff_samples.is_subsampled(page)
    if is_planar_jpeg or is_subsampled or page.compression == COMPRESSION.OJPEG:
        if pixels := _load_with_pillow(data, page, profile):
            return pixels
        if is_subsampled:
            raise ImageError(f"{name}: this TIFF's layout of subsampled YCbCr is not supported")
    try:
        samples = page.asarray(squeeze=False, maxworkers=1)
    except (ValueError, NotImplementedError, ImportError) as error:
        needs_codecs = isinstance(error, ImportError) or "imagecodecs" in str(error)
        if not (needs_codecs or "not supported" in str(error)):
            raise
        if pixels := _load_with_pillow(data, page, profile):
            return pixels
        compression = getattr(page.compression, "name", page.compression)
        what = f"a TIFF with {page.bitspersample}-bit samples and compression {compression}"
        if needs_codecs and not sys.modules.get("imagecodecs"):
            raise ImageError(f"{name}: {advice('tiff', what)}") from None
        raise ImageError(f"{name}: {what} is not supported ({error})") from error
    planes, _, height, width, channels = samples.shape  # Only the first slice of a volume is used.
    samples = np.moveaxis(samples[:, 0], 0, 2).reshape(height, width, planes * channels)
    return tiff_samples.to_pixels(samples, page, profile)


def _load_with_pillow(data: bytes, page: TiffPage, profile: bytes) -> Pixels | None:
    """Decode a page with Pillow, if it has one of the ordinary layouts that Pillow reads correctly.

    Without imagecodecs, which phones lack, tifffile has no LZW, JPEG or fax decoder. Even with it, tifffile
    cannot decode subsampled YCbCr, and reads only some planar and old-style JPEG.
    """
    is_deep = page.bitspersample == 16 and page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    is_ordinary = (
        page.compression in _LIBTIFF_COMPRESSIONS
        and page.sampleformat == 1
        and (page.bitspersample in (1, 2, 4, 8) or is_deep)
        and tiff_samples.bits_of(page) == page.bitspersample
        and (page.planarconfig == 1 or (page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 3))
    )
    if not is_ordinary:
        return None
    # Pillow gets a file whose only directory has this page's layout tags. So it has no other tag to warn
    # about, and no orientation to apply.
    layout = page.parent.tiff
    entries = [data[tag.offset : tag.offset + layout.tagsize] for tag in page.tags if tag.code in LAYOUT_TAGS]
    directory = struct.pack(layout.tagnoformat, len(entries)) + b"".join(entries) + bytes(layout.offsetsize)
    start = data[: layout.offsetsize] + struct.pack(layout.offsetformat, len(data))
    try:
        image = _Tiff(io.BytesIO(b"".join([start, memoryview(data)[len(start) :], directory])))
    except SyntaxError:  # Pillow has no mode for this layout.
        return None
    image.info["icc_profile"] = profile
    return from_pil(image)
