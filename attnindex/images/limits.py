"""The limits on the size of an image."""

from attnindex.errors import ImageError

MAX_FILE_BYTES = 512 * 2**20  # A file is held in memory while it is hashed and decoded.
MAX_PIXELS = 120_000_000  # This admits a 108 MP photo. Pillow takes 4 bytes a pixel.
MAX_JPEG_PIXELS = 260_000_000  # This admits a 200 MP photo, since a JPEG can be decoded at a reduced size.
MAX_SIDE = 100_000  # Each row costs memory too, however narrow it is.
MAX_SAMPLE_BYTES = 2 * 2**30  # A TIFF may have any number of channels, of up to 8 bytes each.
# Up to this size, every pixel is decoded. A larger JPEG is decoded at 1/2, 1/4 or 1/8 of its size, which is
# several times faster. Other inputs are averaged over the same blocks, and agree to about a grey level.
MAX_EXACT_PIXELS = 2048 * 2048


def check_size(name: str, size: tuple[int, int], max_pixels: int = MAX_PIXELS) -> None:
    """Refuse an image that has no pixels, more than `max_pixels`, or too long a side."""
    width, height = size
    if width < 1 or height < 1:
        raise ImageError(f"{name}: the image has no pixels")
    if width * height > max_pixels:
        raise ImageError(
            f"{name}: {width} x {height} pixels is past the limit of {max_pixels // 10**6} megapixels"
        )
    if max(size) > MAX_SIDE:
        raise ImageError(f"{name}: {width} x {height} pixels is past the limit of {MAX_SIDE:,} a side")


def check_file_size(name: str, nbytes: int) -> None:
    """Refuse a file that is too long."""
    if nbytes > MAX_FILE_BYTES:
        raise ImageError(f"{name}: the file is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
