"""Decoding any form of image that a user may pass into upright sRGB pixels."""

from attnindex.geometry.boxes import Box, check_box, fit
from attnindex.images.decoding import Picture, decode, displayed_size
from attnindex.images.formats import SUFFIXES
from attnindex.images.limits import MAX_FILE_BYTES, MAX_JPEG_PIXELS, MAX_PIXELS, MAX_SIDE
from attnindex.images.preview import (
    MAX_PREVIEW_BYTES,
    PREVIEW_SIDE,
    blank_preview,
    decode_preview,
    encode_preview,
)
from attnindex.images.source import ImageInput, Source, absolute_path, read
