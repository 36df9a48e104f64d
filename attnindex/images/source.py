"""Taking a private copy of an image in any of its input forms."""

import hashlib
import io
import os
import stat
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, Union, cast

import numpy as np

from attnindex.errors import ImageError
from attnindex.extras import has_pillow
from attnindex.geometry.boxes import Box
from attnindex.geometry.frozen.pictures import reduce
from attnindex.images import depth, pixels
from attnindex.images.colour import ColourSpace
from attnindex.images.formats import decoder_errors
from attnindex.images.limits import MAX_JPEG_PIXELS, check_file_size, check_size
from attnindex.images.orientation import Orientation, orientation_of
from attnindex.images.pixels import Pixels

if TYPE_CHECKING:
    from PIL import Image

DIGEST_BYTES = 16  # A digest is this much of a SHA-256, as the file format requires.


@dataclass(frozen=True, eq=False)
class Raster:
    """Opaque 8-bit grey, RGB or CMYK pixels, with their orientation and colour space still to be applied.

    If the image was partly transparent, `alpha` has its opacity, and `background` the level that it lies on.
    """

    pixels: np.ndarray
    orientation: Orientation
    space: ColourSpace
    alpha: np.ndarray | None = None
    background: int = 255

    @classmethod
    def read(cls, loaded: Pixels, box: Box, orientation: Orientation, factor: int = 1) -> "Raster":
        """Copy what is in `box`, reduced by `factor`."""
        alpha = loaded.alpha.read(box, factor) if loaded.alpha and loaded.is_cutout else None
        return cls(loaded.read(box, factor), orientation, loaded.space, alpha, loaded.background)

    def wrapped(self) -> Pixels:
        """Return the pixels in the form in which a decoder gives them."""

        def wrap(plane: np.ndarray) -> Pixels:
            return Pixels(
                lambda box, factor: reduce(plane[box[1] : box[3], box[0] : box[2]], factor), self.space
            )

        alpha = None if self.alpha is None else wrap(self.alpha)
        return replace(wrap(self.pixels), alpha=alpha, background=self.background, is_cutout=bool(alpha))


@dataclass(frozen=True, eq=False)
class Source:
    """An image's content, independent of the caller's object and of later changes to the file.

    Attributes
    ----------
    name
        The name used in messages.
    path
        The absolute path, if it was given as one.
    nbytes, mtime_ns
        The content's length, and the file's modification time (0 without a path).
    """

    name: str
    path: str | None
    nbytes: int
    mtime_ns: int
    content: bytes | Raster = field(repr=False)

    @cached_property
    def digest(self) -> bytes:
        """The content's hash, the same for a path, its bytes and its file object."""
        # Most processors have instructions for SHA-256, which makes it hashlib's fastest.
        if not isinstance(raster := self.content, Raster):
            return hashlib.sha256(raster).digest()[:DIGEST_BYTES]
        digest = hashlib.sha256(repr((raster.pixels.shape, *vars(raster.orientation).values())).encode())
        digest.update(raster.space if isinstance(raster.space, bytes) else repr(raster.space).encode())
        digest.update(raster.pixels.data)
        return digest.digest()[:DIGEST_BYTES]

    def without_content(self) -> "Source":
        """Return a copy that identifies the image by its absolute name and digest, but has no content."""
        light = replace(self, name=absolute_path(self.name), content=b"")
        vars(light)["digest"] = self.digest
        return light


ImageInput: TypeAlias = Union[
    str, os.PathLike[str], bytes, bytearray, memoryview, IO[bytes], "Image.Image", np.ndarray, Source
]


def read(image: ImageInput) -> Source:
    """Read `image`, without decoding a file. A `Source` is returned as it is."""
    if isinstance(image, Source):
        return image
    if isinstance(image, str | os.PathLike):
        return _from_path(image)
    if isinstance(image, bytes | bytearray | memoryview):
        check_file_size("<bytes>", memoryview(image).nbytes)
        return _from_bytes("<bytes>", bytes(image))
    if isinstance(image, np.ndarray):
        return _from_array(np.asarray(image))
    if has_pillow():
        from PIL import Image

        if isinstance(image, Image.Image):
            return _from_pil(image)
    if hasattr(image, "read"):
        return _from_file(cast(IO[bytes], image))
    raise TypeError(
        "an image is a path, encoded bytes, a binary file, a PIL image or a NumPy array, "
        f"not {type(image).__name__}"
    )


def absolute_path(path: str | os.PathLike[str]) -> str:
    """Return the path under which a file is stored. It is absolute, and links are not resolved."""
    # Unlike pathlib, these fold ".." without following links, and allow a file named "~draft.jpg".
    return os.path.abspath(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH100, PTH111


def _from_bytes(name: str, data: bytes, path: str | None = None, mtime_ns: int = 0) -> Source:
    return Source(name=name, path=path, nbytes=len(data), mtime_ns=mtime_ns, content=data)


def _from_path(given: str | os.PathLike[str]) -> Source:
    path = absolute_path(given)
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ImageError(f"{path}: this is {kind}, not an image file")
        check_file_size(path, status.st_size)
        return _from_bytes(path, Path(path).read_bytes(), path, status.st_mtime_ns)
    except (OSError, ValueError) as error:
        raise ImageError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _from_file(file: IO[bytes]) -> Source:
    """Read a seekable file from its start, as Pillow does, and put its position back."""
    if isinstance(file, io.TextIOBase):
        raise TypeError("an image file must be opened in binary mode ('rb')")
    name = file.name if isinstance(getattr(file, "name", None), str) else "<file>"
    content = io.BytesIO()
    try:
        position = file.tell() if hasattr(file, "seekable") and file.seekable() else None
        if position is not None:
            file.seek(0, os.SEEK_END)
            check_file_size(name, file.tell())
            file.seek(0)
        while chunk := file.read(2**20):
            content.write(chunk)
            check_file_size(name, content.tell())
        if position is not None:
            file.seek(position)
    except (OSError, ValueError) as error:
        raise ImageError(f"{name}: the file cannot be read ({error})") from error
    return _from_bytes(name, content.getvalue())


def _from_array(array: np.ndarray) -> Source:
    name = "<array>"
    if not (array.ndim == 2 or (array.ndim == 3 and 1 <= array.shape[2] <= 4)) or not array.size:
        raise depth.ArrayError(
            f"{name}: the shape must be (height, width), with 3 or 4 channels or none, not {array.shape}"
        )
    size = array.shape[1], array.shape[0]
    check_size(name, size, MAX_JPEG_PIXELS)
    loaded = pixels.from_array(array, partial(depth.scale_array, name), b"")
    return _from_raster(name, Raster.read(loaded, (0, 0, *size), Orientation()))


def _from_pil(image: "Image.Image") -> Source:
    name = os.fsdecode(getattr(image, "filename", None) or "<PIL image>")
    check_size(name, image.size, MAX_JPEG_PIXELS)
    with decoder_errors(name):
        raster = Raster.read(pixels.from_pil(image), (0, 0, *image.size), Orientation())
    # The decoders of these formats turn a picture upright, unless it is a JPEG packed into JPEG XL.
    is_upright = image.format in ("TIFF", "JXL") and not getattr(image, "jpeg", False)
    orientation = Orientation() if is_upright else orientation_of(image.info)
    return _from_raster(name, replace(raster, orientation=orientation))


def _from_raster(name: str, raster: Raster) -> Source:
    return Source(name=name, path=None, nbytes=raster.pixels.nbytes, mtime_ns=0, content=raster)
