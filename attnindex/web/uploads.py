"""The images that the user has uploaded, kept in memory so that an address can refer to them."""

import threading
from dataclasses import dataclass, replace

from attnindex.display.html import picture_jpeg
from attnindex.errors import ImageError
from attnindex.images import Source, decode, read
from attnindex.web.errors import Refusal

DISPLAY_SIDE = 1200  # An upload is shown at this long side.
MAX_KEPT_BYTES = 64 * 2**20  # This holds about twenty phone photos. The newest upload always stays.


@dataclass(frozen=True)
class Upload:
    """An image of `size`, with a `jpeg` to show: browsers cannot draw every format that an index reads."""

    source: Source
    size: tuple[int, int]
    jpeg: bytes


class Uploads:
    """The most recent uploads, by the hash of their content."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, Upload] = {}

    def add(self, name: str, content: bytes) -> str:
        """Keep an image and return its id, or raise a `Refusal` that says why it cannot be read."""
        source = replace(read(content), name=name)
        try:
            picture = decode(source, DISPLAY_SIDE)
        except ImageError as error:
            # An error with a cause quotes the decoder, whose words are meant for programmers.
            damaged = f"{name} cannot be read as an image. It may be damaged or cut short."
            raise Refusal(damaged if error.__cause__ else str(error)) from error
        id, upload = source.digest.hex(), Upload(source, picture.size, picture_jpeg(picture))
        with self._lock:
            self._kept.pop(id, None)
            self._kept[id] = upload
            while len(self._kept) > 1 and self._kept_bytes() > MAX_KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
        return id

    def get(self, id: str) -> Upload:
        if upload := self._kept.get(id):
            return upload
        raise Refusal("The page keeps only your latest images, and this one is gone. Choose it again.", 404)

    def _kept_bytes(self) -> int:
        return sum(upload.source.nbytes + len(upload.jpeg) for upload in self._kept.values())
