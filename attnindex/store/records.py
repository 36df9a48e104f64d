"""What is stored about an index and about each image, and its encoding."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from attnindex.images import Grade
from attnindex.store.metadata import TEXT_ERRORS, pack, unpack
from attnindex.vision.description import Description
from attnindex.vision.fingerprints import split_model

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
    """An index's settings and counters. The two sizes are 0 until the first image is added.

    `with_keypoints` counts the images that have keypoints. `columns` tells whether the table of that name
    is filled, which the first change to a format 1 file does. `network` is given only for a new file, which
    then carries it in a record of its own.
    """

    recipe: Recipe
    previews: bool
    descriptor_bytes: int = 0
    code_bytes: int = 0
    count: int = 0
    next_id: int = 1
    with_keypoints: int = 0
    columns: bool = True
    network: bytes | None = field(default=None, repr=False)

    def encode(self) -> bytes:
        fields = self.recipe._asdict() | vars(self)
        del fields["recipe"], fields["network"]
        return pack(fields)

    @classmethod
    def decode(cls, payload: memoryview) -> "Header":
        fields = {"columns": False} | unpack(payload)
        return cls(Recipe(*map(fields.pop, Recipe._fields)), **fields)


class Folders(NamedTuple):
    """The folders that `sync` has followed, and those in which the index file has lain, the latest last."""

    synced: list[str]
    homes: list[str]


class Stamp(NamedTuple):
    """What the file system said of a file, besides its size and modification time.

    Attributes
    ----------
    ctime_ns, inode
        They change when another file takes the name, even one of the same size and modification time.
    disk
        The identity of its file system.
    folders
        The inode of each folder above it on that file system, from its own up to the mount point.
    """

    ctime_ns: int
    inode: int
    disk: int
    folders: tuple[int, ...]


class Origin(NamedTuple):
    """Where an image came from, in enough detail to know it again."""

    path: str | None
    nbytes: int
    mtime_ns: int
    digest: bytes
    stamp: Stamp | None = None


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
    box
        The object that was stored, as (x0, y0, x1, y1), if it is not the whole image.
    from_preview
        Whether `rebuild` described it from its preview, for want of the original.
    stamp
        How `sync` knows the file and its disk again.
    grade
        What `duplicates` knows of its worth without its file. Formats 1 and 2 stored none.
    """

    key: str
    metadata: dict[Any, Any]
    size: tuple[int, int]
    path: str | None
    nbytes: int = field(repr=False)
    mtime_ns: int = field(repr=False)
    digest: bytes = field(repr=False)
    has_preview: bool = field(repr=False)
    box: tuple[int, int, int, int] | None = None
    from_preview: bool = field(default=False, repr=False, compare=False)
    stamp: Stamp | None = field(default=None, repr=False, compare=False)
    grade: Grade | None = field(default=None, repr=False, compare=False)

    @property
    def origin(self) -> Origin:
        return Origin(self.path, self.nbytes, self.mtime_ns, self.digest, self.stamp)

    def encode(self) -> bytes:
        path = True if self.path == self.key else self.path  # The usual case is not stored twice.
        image = [self.key, self.metadata, *self.size, path, self.nbytes, self.mtime_ns, self.digest]
        return pack([*image, self.has_preview, self.box, self.from_preview, self.stamp, self.grade])

    @classmethod
    def decode(cls, payload: memoryview) -> "Entry":
        key, metadata, width, height, path, nbytes, mtime_ns, digest, has_preview, *rest = unpack(payload)
        rest += [None, False, None, None][len(rest) :]  # The entries of older formats end sooner.
        box, from_preview, stamp, grade = rest
        path, box = key if path is True else path, box and tuple(box)
        stamp = stamp and Stamp(stamp[0], stamp[1], stamp[2], tuple(stamp[3]))
        image = key, metadata, (width, height), path, nbytes, mtime_ns, digest, has_preview
        return cls(*image, box, from_preview, stamp, grade and Grade(*grade))


@dataclass(frozen=True)
class Record:
    """Everything to store for one image. `metadata` is packed; None keeps what the key already has."""

    key: str
    metadata: bytes | None
    size: tuple[int, int]
    origin: Origin
    description: Description
    preview: bytes | None
    box: tuple[int, int, int, int] | None = None
    from_preview: bool = False
    grade: Grade | None = None

    def entry(self) -> Entry:
        return Entry(
            self.key,
            unpack(self.metadata) if self.metadata else {},
            self.size,
            **self.origin._asdict(),
            has_preview=self.preview is not None,
            box=self.box,
            from_preview=self.from_preview,
            grade=self.grade,
        )


def check_key(key: object) -> str:
    """Return `key` as plain text, if an image can be stored under it."""
    if not isinstance(key, str):
        raise TypeError(f"a key must be text, not {type(key).__name__}")
    if len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"a key is limited to {MAX_KEY_LENGTH:,} characters; this one has {len(key):,}")
    return "".join(key) if type(key) is not str else key  # `str()` would give an enum's name, not its text.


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
