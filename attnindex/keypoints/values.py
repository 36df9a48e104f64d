"""The keypoints of one image, in the form in which they are stored."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MAX_BYTES = 4072  # With its checksum and LMDB's header, a record then fills one 4 KiB page.
TERM_MASK = np.uint64(0xFFFF_FFFF_FFFF_F000)  # The inverted file keeps an id in the low 12 bits.


@dataclass(frozen=True, eq=False)
class Keypoints:
    """`rows` holds two uint64 words for each keypoint, the strongest first."""

    rows: np.ndarray

    @property
    def terms(self) -> np.ndarray:
        """What the inverted file lists the image under: the leading bits of each signature."""
        return self.rows[:, 0] & TERM_MASK

    def encode(self) -> bytes:
        return self.rows.tobytes()

    @classmethod
    def decode(cls, payload: bytes | memoryview) -> Self:
        return cls(np.frombuffer(bytes(payload), "<u8").reshape(-1, 2))
