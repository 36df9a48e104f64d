"""What a file says of its own worth, by which the best of several copies is chosen."""

from typing import NamedTuple


class Grade(NamedTuple):
    """The part of a picture's worth that its preview does not show.

    Attributes
    ----------
    several
        Whether the file has further pages or frames.
    camera
        How near it is to a camera's own file: 1 each for the maker's name and notes, and for HEIC; or `RAW`.
    damage
        How much compression has marked its pixels, in 0..255; see `vision/grading.py`.
    """

    several: bool = False
    camera: int = 0
    damage: int = 0


RAW = 4
