"""The parts of each format's files. A part codes the first frame's pixels, or else it gives facts."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL import AvifImagePlugin, GifImagePlugin, IptcImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC

from attnindex.images.contents.facts import (
    Fact,
    Kind,
    exif_facts,
    hashed,
    iptc_facts,
    named,
    resolution_facts,
    tiff_facts,
    xmp_facts,
)
from attnindex.images.formats import RAW_SUFFIXES, jpeg, png, tiff, usual_suffix
from attnindex.images.formats.colour_boxes import box_content

_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
# These JPEG segments give the colour space, or point to the appended pictures, which count on their own.
_JPEG_CODING_PREFIXES = b"JFIF\0", b"JFXX\0", b"Adobe\0", b"ICC_PROFILE\0", b"MPF\0"
_IPTC_RESOURCE = 0x0404
# These resources of Photoshop are its resolution, JPEG quality, two thumbnails and the hash of the IPTC.
_CODING_RESOURCES = 0x03ED, 0x0406, 0x0409, 0x040C, 0x0425
_PNG_CODING_CHUNKS = b"IHDR PLTE tRNS IDAT iCCP sRGB gAMA cHRM cICP sBIT bKGD hIST iDOT".split()
_PNG_FRAME_CHUNKS = b"acTL", b"fcTL", b"fdAT"
_INCHES_PER_METRE = 39.37
_LOSSLESS_COMPRESSIONS = (
    *(
        COMPRESSION.NONE,
        COMPRESSION.LZW,
        COMPRESSION.ADOBE_DEFLATE,
        COMPRESSION.DEFLATE,
        COMPRESSION.PACKBITS,
    ),
    *(COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4, COMPRESSION.LZMA, COMPRESSION.ZSTD),
)
_HEIF_PICTURE_ITEMS = b"hvc1", b"av01"
_HEIF_ALPHA_TYPES = b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1"
_AV1_HIGH_BIT_DEPTH = 0x40


@dataclass
class Container:
    """A file's facts, and how its pixels are coded. `steps` is a JPEG's quantisation table for luma."""

    facts: set[Fact] = field(default_factory=set)
    is_lossless: bool = True
    steps: np.ndarray | None = None
    has_reduced_chroma: bool = False

    def attach(self, name: str, data: bytes | memoryview) -> None:
        """Count a part that is not interpreted, unless it is only padding."""
        if bytes(data).strip(b"\0\xff\r\n "):
            self.facts.add(hashed(Kind.ATTACHED, name, data))


def read_container(name: str, data: bytes) -> Container:
    """Read a file. That of a format whose parts we cannot list is one fact, which no other file holds."""
    suffix = usual_suffix(name, data)
    if suffix in _READERS:
        return _READERS[suffix](name, data)
    kind = Kind.RAW if suffix in RAW_SUFFIXES else Kind.ATTACHED
    return Container({hashed(kind, "file", data)}, is_lossless=False)


def _read_jpeg(name: str, data: bytes) -> Container:
    image = jpeg.open_jpeg(data)
    table = image.quantization.get(image.layer[0][3])
    found = Container(is_lossless=table is None, steps=np.reshape(table, (8, 8)) if table else None)
    found.has_reduced_chroma = len({layer[1:3] for layer in image.layer}) > 1
    parts = [(marker[1], data[start + 2 : end]) for marker, start, end in jpeg.segments(data)]
    # Pillow cannot join Photoshop's resources if they span several segments.
    resources = image.info.get("photoshop") if sum(code == 0xED for code, _ in parts) == 1 else None
    for code, content in parts:
        if code == 0xFE:
            found.facts |= named("Comment", content)
        elif not 0xE0 <= code <= 0xEF or content.startswith(_JPEG_CODING_PREFIXES):
            continue
        elif content.startswith(b"Exif\0\0"):
            found.facts |= exif_facts(content)
        elif content.startswith(_XMP_PREFIX):
            found.facts |= xmp_facts(content.removeprefix(_XMP_PREFIX))
        elif not (resources and content.startswith(_PHOTOSHOP_PREFIX)):
            found.attach("segment", content)
    for number, resource in (resources or {}).items():
        if number == _IPTC_RESOURCE:
            try:
                found.facts |= iptc_facts(IptcImagePlugin.getiptcinfo(image) or {})
            except (SyntaxError, OSError, TypeError, struct.error):
                found.facts |= named("damaged IPTC", resource)
        elif number not in _CODING_RESOURCES:
            found.facts |= named(f"Photoshop {number}", resource)
    if image.info.get("jfif_unit"):
        found.facts |= resolution_facts(image.info.get("dpi", (0,))[0])
    found.attach("appended", jpeg.appended(data))
    return found


def _read_png(name: str, data: bytes) -> Container:
    found, chunks = Container(), list(png.chunks(data))
    for kind, chunk in chunks:
        content = chunk[8:-4]
        if kind == b"eXIf":
            found.facts |= exif_facts(bytes(content))
        elif kind == b"pHYs":
            found.facts |= resolution_facts(int.from_bytes(content[:4]) / _INCHES_PER_METRE * content[-1])
        elif kind in png.TEXT_CHUNKS and (text := png.text_of(kind, bytes(content))):
            found.facts |= xmp_facts(text[1]) if text[0] == png.XMP_KEYWORD else named(*text)
        elif kind in _PNG_FRAME_CHUNKS:
            found.facts.add(hashed(Kind.FRAMES, "frame", content))
        elif kind not in _PNG_CODING_CHUNKS:
            found.attach("chunk", chunk)
    if data[24] > 8:  # This byte of the header is the bit depth.
        samples = b"".join(chunk[8:-4] for kind, chunk in chunks if kind in (b"IHDR", b"IDAT"))
        found.facts.add(hashed(Kind.DEPTH, "samples", samples))
    rest = data[8 + sum(len(chunk) for _, chunk in chunks) :]
    found.attach("appended", rest[12:] if rest[4:8] == b"IEND" else rest)
    return found


def _read_webp(name: str, data: bytes) -> Container:
    found, start, end = Container(), 12, min(8 + int.from_bytes(data[4:8], "little"), len(data))
    while start + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, start)
        content, start = data[start + 8 : start + 8 + length], start + 8 + length + length % 2
        if kind == b"VP8 ":
            found.is_lossless = False
        elif kind == b"EXIF":
            found.facts |= exif_facts(content)
        elif kind == b"XMP ":
            found.facts |= xmp_facts(content)
        elif kind in (b"ANIM", b"ANMF"):
            found.facts.add(hashed(Kind.FRAMES, f"frame at {start}", content))
        elif kind not in (b"VP8X", b"VP8L", b"ALPH", b"ICCP"):
            found.attach("chunk", kind + content)
    found.attach("appended", data[end:])
    return found


def _read_gif(name: str, data: bytes) -> Container:
    image = GifImagePlugin.GifImageFile(io.BytesIO(data))
    found, position = Container(named("Comment", image.info.get("comment", b""))), image.tile[0][2]
    while position < len(data) and data[position]:  # The first frame is in blocks that start with a length.
        position += 1 + data[position]
    if data[position + 1 :].strip(b"\0") not in (b"", b";"):
        found.facts.add(hashed(Kind.FRAMES, "file", data))
    elif image.info.get("extension", (b"NETSCAPE2.0",))[0] != b"NETSCAPE2.0":  # That one only says to loop.
        found.attach("file", data)
    return found


def _read_bmp(name: str, data: bytes) -> Container:
    found = Container()
    if b"DEBM" in data[70:74]:  # The header says that a colour profile is embedded.
        found.facts.add(hashed(Kind.COLOURS, "file", data))
    found.attach("appended", data[int.from_bytes(data[2:6], "little") :])
    return found


def _read_pnm(name: str, data: bytes) -> Container:
    """Only one binary picture of 8 bits, with no comments, holds nothing beside its pixels."""
    found = Container()
    header = re.match(rb"P([56])\s+(\d+)\s+(\d+)\s+255\s", data)
    channels = 3 if data.startswith(b"P6") else 1
    if not header or len(data) > header.end() + int(header[2]) * int(header[3]) * channels:
        found.attach("file", data)
    return found


def _read_tiff(name: str, data: bytes) -> Container:
    with tiff.quietly() as complaints:
        pages = tiff.read_pages(data)
        facts = {fact for page in pages[:1] for fact in tiff_facts(page)}
        if tiff.is_raw_file(name, data, pages):
            return Container(facts | {hashed(Kind.RAW, "file", data)}, is_lossless=False)
        page = tiff.main_page(name, data, pages)
        facts |= tiff_facts(page)
    if page.imagedepth > 1 or any(each is not page and not each.is_reduced for each in pages):
        facts.add(hashed(Kind.FRAMES, "file", data))
    has_plain_channels = page.samplesperpixel <= (4 if page.photometric == PHOTOMETRIC.RGB else 2)
    is_plain = page.photometric <= PHOTOMETRIC.PALETTE and has_plain_channels and all(page.extrasamples)
    if np.max(page.bitspersample) > 8 or page.sampleformat != 1 or not is_plain:
        spans = zip(page.dataoffsets, page.databytecounts, strict=False)
        samples = b"".join(data[start : start + length] for start, length in spans)
        facts.add(hashed(Kind.DEPTH if np.max(page.bitspersample) > 8 else Kind.ATTACHED, "samples", samples))
    if complaints or len(pages) >= tiff.MAX_PAGES:  # Some tags or pages were not read.
        facts.add(hashed(Kind.ATTACHED, "file", data))
    return Container(facts, is_lossless=page.compression in _LOSSLESS_COMPRESSIONS)


def _read_avif(name: str, data: bytes) -> Container:
    configurations = re.findall(rb"av1C\x81.(.)", box_content(data, rb"(....)iprp"), re.DOTALL)
    is_deep = any(ord(flags) & _AV1_HIGH_BIT_DEPTH for flags in configurations)
    return _read_heif_items(data, AvifImagePlugin.AvifImageFile(io.BytesIO(data)).info, is_deep)


def _read_heic(name: str, data: bytes) -> Container:
    import pillow_heif

    info = pillow_heif.open_heif(io.BytesIO(data)).info
    return _read_heif_items(data, info, info["bit_depth"] > 8)


def _read_heif_items(data: bytes, info: dict, is_deep: bool) -> Container:
    """Read AVIF or HEIC. Its decoder's `info` has the metadata, but does not list all the other items."""
    found = Container(
        exif_facts(info.get("exif") or b"") | xmp_facts(info.get("xmp") or b""), is_lossless=False
    )
    if is_deep:
        found.facts.add(hashed(Kind.DEPTH, "file", data))
    for kind, content in _boxes(data):
        if kind == b"moov":
            found.facts.add(hashed(Kind.FRAMES, "file", data))
        elif kind == b"meta":
            if _has_further_items(content):
                found.attach("file", data)
        elif kind not in (b"ftyp", b"mdat", b"free"):
            found.attach("box", kind + content)
    return found


def _has_further_items(meta: bytes) -> bool:
    """Tell whether a HEIF file has more than one picture with its tiles, thumbnail, alpha, EXIF and XMP."""
    boxes = dict(_boxes(meta[4:]))  # A version and flags come first, as in the boxes below.
    references, items = boxes.get(b"iref", bytes(4)), boxes[b"iinf"]
    if references[0] or boxes[b"pitm"][0]:  # These versions have longer ids, for over 65,535 items.
        return True
    known = {boxes[b"pitm"][4:6]}
    for kind, ids in _boxes(references[4:]):  # Each has an item's id, a count, and the ids it refers to.
        if kind in (b"thmb", b"auxl"):
            known.add(ids[:2])
        elif kind == b"dimg":
            known.update(ids[at : at + 2] for at in range(4, len(ids), 2))
    auxiliaries = re.findall(rb"auxC\0{4}([^\0]*)", boxes[b"iprp"])
    if any(kind not in _HEIF_ALPHA_TYPES for kind in auxiliaries):  # It is a depth map or a gain map.
        return True
    others = []
    for _, item in _boxes(items[8 if items[0] else 6 :]):
        if not (item[4:6] in known and item[8:12] in (*_HEIF_PICTURE_ITEMS, b"grid")):
            others.append(b"XMP" if b"application/rdf+xml" in item else item[8:12])
    return sorted(others) not in ([], [b"Exif"], [b"XMP"], [b"Exif", b"XMP"])


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and content of each box of ISO/IEC 14496-12. Stray bytes at the end count as one."""
    start = 0
    while start < len(data):
        length, header = int.from_bytes(data[start : start + 4]), 8
        if length == 1:  # The true length follows, in 64 bits.
            length, header = int.from_bytes(data[start + 8 : start + 16]), 16
        end = start + length if length >= header else len(data)
        yield data[start + 4 : start + 8], data[start + header : end]
        start = end


_READERS: dict[str, Callable[[str, bytes], Container]] = {
    ".jpg": _read_jpeg,
    ".png": _read_png,
    ".webp": _read_webp,
    ".gif": _read_gif,
    ".bmp": _read_bmp,
    ".ppm": _read_pnm,
    ".tif": _read_tiff,
    ".avif": _read_avif,
    ".heic": _read_heic,
}
