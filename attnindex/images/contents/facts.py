"""Facts: what a file holds beside its 8-bit pixels. EXIF, XMP and IPTC give one for each of their values.

A fact is equal in every format and byte order. What only describes how the pixels are stored is no fact.
"""

import hashlib
import io
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import TIFF, TiffFile, TiffPage

from attnindex.images.formats.tiff import LAYOUT_TAGS, quietly

MAX_DEFAULT_DPI = 96  # Programs write up to this resolution when they know none.


class Kind(StrEnum):
    """What a fact is about, in the words that a user is told."""

    RAW = "RAW data"
    DEPTH = "bit depth"
    FRAMES = "further frames"
    ATTACHED = "attached data"
    COLOURS = "colour profile"
    DATE = "date"
    PLACE = "place"
    CAPTION = "caption"
    METADATA = "metadata"


class Fact(NamedTuple):
    kind: Kind
    name: str
    value: Hashable


_KINDS_BY_NAME = {
    Kind.PLACE: re.compile(r"GPS|Location|City|Country", re.IGNORECASE),
    Kind.DATE: re.compile(r"Date|Creation Time", re.IGNORECASE),
    Kind.CAPTION: re.compile(r"Description|Caption|Title|Comment", re.IGNORECASE),
}
# These properties of EXIF and XMP describe how the pixels or the metadata are stored.
_STORAGE_PROPERTIES = {
    *(TIFF.TAGS[code] for code in LAYOUT_TAGS if code in TIFF.TAGS),
    *("NewSubfileType", "SubfileType", "SubIFDs", "Orientation", "InterColorProfile", "ColorSpace"),
    *("XResolution", "YResolution", "ResolutionUnit", "YCbCrPositioning", "ReferenceBlackWhite"),
    *("PixelXDimension", "PixelYDimension", "ComponentsConfiguration", "CompressedBitsPerPixel"),
    *("ExifVersion", "FlashpixVersion", "GPSVersionID", "InteroperabilityTag", "OffsetSchema", "Padding"),
    *("about", "xmptk", "parseType"),
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_IPTC_NAMES = {(2, 55): "DateCreated", (2, 90): "City", (2, 101): "Country", (2, 120): "Caption"}
_DPI_BY_UNIT = {2: 1.0, 3: 2.54}  # TIFF counts pixels per inch or per centimetre.


def hashed(kind: Kind, name: str, data: bytes | memoryview) -> Fact:
    """Return the fact that a file has these very bytes."""
    return Fact(kind, name, hashlib.sha256(data).digest())


def named(name: str, value: Any) -> set[Fact]:
    """Return the fact of a property, or none if it is blank."""
    if isinstance(value, str):
        value = value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        value = value.rstrip(b"\0 \r\n\t")
    else:
        value = repr(value.tolist() if isinstance(value, np.ndarray) else value)
    kind = next((kind for kind, pattern in _KINDS_BY_NAME.items() if pattern.search(name)), Kind.METADATA)
    return {Fact(kind, name, value)} if value else set()


def resolution_facts(dpi: float) -> set[Fact]:
    """Return the resolution, which gives the true size of what was scanned, unless it is a mere default."""
    return named("resolution", round(dpi)) if round(dpi) > MAX_DEFAULT_DPI else set()


def exif_facts(block: bytes) -> set[Fact]:
    """Return the facts of an EXIF block, which is a TIFF file with no pixels."""
    block = block.removeprefix(b"Exif\0\0")
    with quietly() as complaints, suppress(Exception):  # On damaged input, an error can be of any type.
        facts = tiff_facts(TiffFile(io.BytesIO(block)).pages.first)
        # tifffile skips a damaged tag with a complaint. It also misses the pixels, which is no damage.
        if all("missing data" in complaint for complaint in complaints):
            return facts
        return facts | {hashed(Kind.METADATA, "damaged EXIF", block)}
    return {hashed(Kind.METADATA, "damaged EXIF", block)} if block else set()


def tiff_facts(page: TiffPage) -> set[Fact]:
    """Return the facts in the tags of a TIFF directory, and in its directories for the camera and for GPS."""
    facts = set[Fact]()
    for tag in page.tags:
        if tag.name == "XMP":
            facts |= xmp_facts(tag.value)
            continue
        values = tag.value if tag.name in ("ExifTag", "GPSTag") else {tag.name: tag.value}
        for name, value in values.items():
            facts |= set() if name in _STORAGE_PROPERTIES else named(name, value)
    pixels, length = page.tags.valueof("XResolution", (0, 1))[:2]
    unit = page.tags.valueof("ResolutionUnit", 2)
    return facts | resolution_facts(_DPI_BY_UNIT.get(unit, 0) * pixels / max(length, 1))


def xmp_facts(packet: bytes | str) -> set[Fact]:
    """Return a fact for each value in an XMP packet, whether it is written as an attribute or an element."""
    packet = (packet.encode() if isinstance(packet, str) else packet).rstrip(b"\0 \r\n")
    try:
        values = list(_xmp_values(ElementTree.fromstring(packet), ""))
    except (ElementTree.ParseError, RecursionError, ValueError, LookupError):
        return named("damaged XMP", packet)
    return {fact for path, value in values for fact in named(path, value.strip())}


def _xmp_values(element: ElementTree.Element, path: str) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each value below `element`, leaving RDF's own syntax out of the paths."""

    def is_fact(name: str) -> bool:
        return name.rpartition("}")[2] not in _STORAGE_PROPERTIES

    yield path, element.text or ""
    yield from ((path + name, value) for name, value in element.attrib.items() if is_fact(name))
    for number, child in enumerate(element):
        if child.tag == f"{_RDF}li" and (len(child) or child.attrib):
            # The fields of a list's item, such as a face's name and box, count only together.
            yield from _xmp_values(child, f"{path}[{number}]")
        elif is_fact(child.tag):
            yield from _xmp_values(child, path if child.tag.startswith(_RDF) else path + child.tag)


def iptc_facts(datasets: Mapping[tuple[int, int], bytes | list[bytes]]) -> set[Fact]:
    """Return the facts of IPTC datasets, as Pillow's `getiptcinfo` gives them."""
    return {
        fact
        for number, values in datasets.items()
        for value in (values if isinstance(values, list) else [values])
        for fact in named(f"IPTC {_IPTC_NAMES.get(number, number)}", value)
    }
