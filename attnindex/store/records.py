"""What is stored about an index and about each image, and its encoding."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from attnindex.description import Description
from attnindex.fingerprints import split_model
from attnindex.store.metadata import TEXT_ERRORS, pack, unpack

MAX_KEY_LENGTH = 2**15  # Characters; the longest path that any system allows.
_KEY_PREFIX_BYTES = 400  # LMDB keys hold 511 bytes; a longer key is cut here, and a hash of it follows.


_FINGERPRINT_SLACK = 3  # Bits that rounding may flip. Those of different models differ in about half.


class Recipe(NamedTuple):
    """How images were described. Descriptions are comparable only if their recipes agree."""

    preset: str
    revision: int
    model: str | None

    def same_model(self, other: "Recipe") -> bool:
        """Compare by fingerprint, so that a model stays the same when it is moved or renamed."""
        if self.model == other.model:
            return True
        ours, theirs = (split_model(recipe.model or "")[1] for recipe in (self, other))
        if ours is None or theirs is None:
            return False
        return (int(ours, 16) ^ int(theirs, 16)).bit_count() <= _FINGERPRINT_SLACK

    def agrees_with(self, other: "Recipe") -> bool:
        return (self.preset, self.revision) == (other.preset, other.revision) and self.same_model(other)

    def __str__(self) -> str:
        model = f", model {self.model!r}" if self.model else ""
        return f"preset {self.preset!r} (revision {self.revision}{model})"


@dataclass(frozen=True)
class Header:
    """An index's settings and counters. The two sizes are 0 until the first image is added."""

    recipe: Recipe
    previews: bool
    descriptor_bytes: int = 0
    code_bytes: int = 0
    count: int = 0
    next_id: int = 1

    def encode(self) -> bytes:
        fields = self.recipe._asdict() | vars(self)
        del fields["recipe"]
        return pack(fields)

    @classmethod
    def decode(cls, payload: memoryview) -> "Header":
        fields = unpack(payload)
        return cls(Recipe(*map(fields.pop, Recipe._fields)), **fields)


class Origin(NamedTuple):
    """Where an image came from, in enough detail to know it again."""

    path: str | None
    nbytes: int
    mtime_ns: int
    digest: bytes


@dataclass(frozen=True)
class Entry:
    """One stored image.

    Attributes
    ----------
    key, metadata
        As given to `add`. The metadata is empty if none was given.
    size
        Width and height in pixels, as displayed.
    path
        The absolute path of the file, if the image was added from a path.
    nbytes, mtime_ns, digest
        The length, modification time and hash of the content when it was added.
    has_preview
        Whether a preview is kept.
    """

    key: str
    metadata: dict[Any, Any]
    size: tuple[int, int]
    path: str | None
    nbytes: int = field(repr=False)
    mtime_ns: int = field(repr=False)
    digest: bytes = field(repr=False)
    has_preview: bool = field(repr=False)

    @property
    def origin(self) -> Origin:
        return Origin(self.path, self.nbytes, self.mtime_ns, self.digest)

    def encode(self) -> bytes:
        path = True if self.path == self.key else self.path  # The usual case is not stored twice.
        return pack([self.key, self.metadata, *self.size, path, *self.origin[1:], self.has_preview])

    @classmethod
    def decode(cls, payload: memoryview) -> "Entry":
        key, metadata, width, height, path, *rest = unpack(payload)
        return cls(key, metadata, (width, height), key if path is True else path, *rest)


@dataclass(frozen=True)
class Record:
    """Everything to store for one image. `metadata` is packed; None keeps what the key already has."""

    key: str
    metadata: bytes | None
    size: tuple[int, int]
    origin: Origin
    description: Description
    preview: bytes | None


def check_key(key: object) -> str:
    """Return `key` as plain text, if an image can be stored under it."""
    if not isinstance(key, str):
        raise TypeError(f"a key must be text, not {type(key).__name__}")
    if len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"a key is limited to {MAX_KEY_LENGTH:,} characters; this one has {len(key):,}")
    return "".join(key) if type(key) is not str else key


def key_prefix(text: str) -> bytes:
    """Return what the table keys of all keys that start with `text` start with."""
    return b"k" + text.encode(errors=TEXT_ERRORS)[:_KEY_PREFIX_BYTES]  # LMDB has no empty key.


def table_key(key: str) -> bytes:
    data = key.encode(errors=TEXT_ERRORS)
    return key_prefix(key) + (hashlib.sha256(data).digest() if len(data) > _KEY_PREFIX_BYTES else b"")


def whole_key(stored: bytes) -> str | None:
    """Undo `table_key`, unless the key was cut."""
    return stored[1:].decode(errors=TEXT_ERRORS) if len(stored) <= 1 + _KEY_PREFIX_BYTES else None


def encode_maps(maps: Mapping[str, np.ndarray]) -> bytes:
    return pack({name: [array.dtype.str, array.shape, array.tobytes()] for name, array in maps.items()})


def decode_maps(payload: memoryview) -> dict[str, np.ndarray]:
    return {name: np.ndarray(shape, dtype, data) for name, (dtype, shape, data) in unpack(payload).items()}
