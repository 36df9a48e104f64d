"""The signs of a file's quality, by which the best of several copies is chosen."""

from typing import NamedTuple


class Grade(NamedTuple):
    """The signs of a picture's quality that its preview does not show.

    Attributes
    ----------
    several
        Whether the file has further pages or frames.
    camera
        How close it is to a camera's original. It counts 1 each for the Make tag, the MakerNote tag and the
        HEIC format, and is `RAW` for a RAW file.
    damage
        The strength of its compression artefacts, in 0..255; see `vision/grading.py`.
    """

    several: bool = False
    camera: int = 0
    damage: int = 0


RAW = 4  # The `Grade.camera` of a RAW file, which is above that of any other.
