"""All that an image file holds, so that one file can be shown to hold all that another does.

That is the pixels of its first frame at 8 bits, and a set of facts for everything else. A part that we cannot
interpret is a fact too, known by its hash. So what is unknown keeps two files apart, and is never lost.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from attnindex.images.arrays import to_pil
from attnindex.images.colour import is_srgb, to_srgb
from attnindex.images.contents.containers import Container, read_container
from attnindex.images.contents.facts import Fact, Kind, hashed
from attnindex.images.decoding import header_of_source
from attnindex.images.formats import decoder_errors
from attnindex.images.limits import check_size
from attnindex.images.source import Source

__all__ = ["Contents", "Fact", "Kind", "read_contents"]


@dataclass(frozen=True, eq=False)
class Contents:
    """What a file, or an array, holds.

    Attributes
    ----------
    pixels, alpha
        The upright sRGB pixels at full size, as `decode` gives them; and their opacity, if any is not opaque.
    is_lossless
        Whether the format stores pixels exactly.
    steps, grid
        For a JPEG, the quantisation steps of its upright luma. They apply to blocks that start at (x, y).
    has_reduced_chroma
        Whether it is a JPEG that stores colour at a lower resolution than luma.
    """

    pixels: Image.Image
    alpha: Image.Image | None
    facts: frozenset[Fact]
    is_lossless: bool
    steps: np.ndarray | None
    grid: tuple[int, int]
    has_reduced_chroma: bool


def read_contents(source: Source) -> Contents:
    """Decode all of `source`, or raise `ImageError`."""
    header, content = header_of_source(source), source.content
    check_size(source.name, header.size)  # A JPEG that is past this limit can only be decoded reduced.
    with decoder_errors(source.name):
        container = read_container(source.name, content) if isinstance(content, bytes) else Container()
        loaded, box = header.load(1), (0, 0, *header.size)
        pixels, alpha = loaded.read(box), loaded.alpha.read(box) if loaded.alpha else None

    if pixels.shape[2:] == (4,):  # Different inks can give the same colour.
        container.facts.add(hashed(Kind.COLOURS, "inks", pixels.tobytes()))
    if not is_srgb(loaded.space, "L" if pixels.ndim == 2 else "RGB"):
        container.facts.add(hashed(Kind.COLOURS, "colour space", repr(loaded.space).encode()))
    orientation, steps = header.orientation, container.steps
    width, height = orientation.size(header.size)
    return Contents(
        pixels=to_pil(orientation.apply(to_srgb(pixels, loaded.space))),
        alpha=None if alpha is None or alpha.min() == 255 else to_pil(orientation.apply(alpha)),
        facts=frozenset(container.facts),
        is_lossless=container.is_lossless,
        steps=steps.T if steps is not None and orientation.transpose else steps,
        grid=(width % 8 * orientation.mirror, height % 8 * orientation.flip),
        has_reduced_chroma=container.has_reduced_chroma,
    )
