"""How large an image may be."""

from attnindex.errors import ImageError

MAX_FILE_BYTES = 512 * 2**20  # A file is held in memory while it is hashed and decoded.
MAX_PIXELS = 120_000_000  # Above a 108 MP photo. Pillow takes 4 bytes a pixel.
MAX_JPEG_PIXELS = 260_000_000  # Above a 200 MP photo: a JPEG can be decoded at a reduced size.
MAX_SIDE = 100_000  # Each row costs memory too, however narrow it is.
MAX_SAMPLE_BYTES = 2 * 2**30  # A TIFF may have any number of channels, of up to 8 bytes each.
# Up to here every pixel is decoded. Above, a JPEG is decoded at 1/2, 1/4 or 1/8 of its size, several
# times faster, and other inputs are averaged over the same blocks, which agrees to about a grey level.
EXACT_PIXELS = 2048 * 2048


def check_size(name: str, size: tuple[int, int], most: int = MAX_PIXELS) -> None:
    """Refuse an image that has no pixels, more than `most`, or too long a side."""
    width, height = size
    if width < 1 or height < 1:
        raise ImageError(f"{name}: the image has no pixels")
    if width * height > most:
        raise ImageError(f"{name}: {width} x {height} pixels is past the limit of {most // 10**6} megapixels")
    if max(size) > MAX_SIDE:
        raise ImageError(f"{name}: {width} x {height} pixels is past the limit of {MAX_SIDE:,} a side")


def check_file_size(name: str, nbytes: int) -> None:
    """Refuse a file that is too long."""
    if nbytes > MAX_FILE_BYTES:
        raise ImageError(f"{name}: the file is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
