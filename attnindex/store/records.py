"""What is stored about an index and about each image, and its encoding."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from attnindex.store.metadata import TEXT_ERRORS, pack, unpack
from attnindex.vision.description import Description
from attnindex.vision.fingerprints import split_model

MAX_KEY_LENGTH = 2**15  # This is in characters, and is the longest path that any system allows.
# LMDB's keys hold 511 bytes, so a longer key is truncated to this, and its hash is appended.
_KEY_PREFIX_BYTES = 400
# Rounding may flip this many bits of a fingerprint. Different models differ in about half of them.
_MAX_FINGERPRINT_DISTANCE = 3


class Recipe(NamedTuple):
    """How images were described. Descriptions are comparable only if their recipes agree."""

    preset: str
    revision: int
    model: str | None

    def same_model(self, other: "Recipe") -> bool:
        """Compare the models by fingerprint, so that moving or renaming a model does not change it."""
        if self.model == other.model:
            return True
        ours, theirs = (split_model(recipe.model or "")[1] for recipe in (self, other))
        if ours is None or theirs is None:
            return False
        return (int(ours, 16) ^ int(theirs, 16)).bit_count() <= _MAX_FINGERPRINT_DISTANCE

    def agrees_with(self, other: "Recipe") -> bool:
        return (self.preset, self.revision) == (other.preset, other.revision) and self.same_model(other)

    def __str__(self) -> str:
        model = f", model {self.model!r}" if self.model else ""
        return f"preset {self.preset!r} (revision {self.revision}{model})"


@dataclass(frozen=True)
class Header:
    """An index's settings and counters. The two sizes are 0 until the first image is added.

    `with_keypoints` counts the images that have keypoints. `columns` says whether the table of that name is
    filled, which the first change to a format 1 file does. `network` is given only when a file is created,
    and is stored in a record of its own.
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
    """The folders that `sync` follows, and those that the index file has been kept in, the newest last."""

    synced: list[str]
    homes: list[str]


class Stamp(NamedTuple):
    """The file system's information about a file, besides its size and modification time.

    Attributes
    ----------
    ctime_ns, inode
        These change when another file takes the name, even one of the same size and modification time.
    disk
        The identity of the file system.
    folders
        The inode of each folder above the file, from its own folder up to the mount point.
    """

    ctime_ns: int
    inode: int
    disk: int
    folders: tuple[int, ...]


class Origin(NamedTuple):
    """Where an image came from, in enough detail to recognise its file again."""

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
        Whether `rebuild` described it from its preview, because the original was unavailable.
    stamp
        What `sync` recognises the file and its disk by.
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

    @property
    def origin(self) -> Origin:
        return Origin(self.path, self.nbytes, self.mtime_ns, self.digest, self.stamp)

    def encode(self) -> bytes:
        path = True if self.path == self.key else self.path  # A path that equals the key is not stored twice.
        return pack([
            self.key, self.metadata, *self.size, path, self.nbytes, self.mtime_ns, self.digest,
            self.has_preview, self.box, self.from_preview, self.stamp,
        ])  # fmt: skip

    @classmethod
    def decode(cls, payload: memoryview) -> "Entry":
        key, metadata, width, height, path, nbytes, mtime_ns, digest, has_preview, *rest = unpack(payload)
        # Entries of formats 1 and 2 lack some of the last three fields, and those of format 3 have one more.
        box, from_preview, stamp, *_ = rest + [None, False, None][len(rest) :]
        return cls(
            key=key,
            metadata=metadata,
            size=(width, height),
            path=key if path is True else path,
            nbytes=nbytes,
            mtime_ns=mtime_ns,
            digest=digest,
            has_preview=has_preview,
            box=box and tuple(box),
            from_preview=from_preview,
            stamp=stamp and Stamp(ctime_ns=stamp[0], inode=stamp[1], disk=stamp[2], folders=tuple(stamp[3])),
        )


@dataclass(frozen=True)
class Record:
    """Everything to store for one image. `metadata` is MessagePack, or None to keep what the key has."""

    key: str
    metadata: bytes | None
    size: tuple[int, int]
    origin: Origin
    description: Description
    preview: bytes | None
    box: tuple[int, int, int, int] | None = None
    from_preview: bool = False

    @classmethod
    def of(cls, entry: Entry, description: Description, preview: bytes | None) -> "Record":
        return cls(
            key=entry.key,
            metadata=pack(entry.metadata) if entry.metadata else None,
            size=entry.size,
            origin=entry.origin,
            description=description,
            preview=preview,
            box=entry.box,
            from_preview=entry.from_preview,
        )

    def entry(self) -> Entry:
        return Entry(
            key=self.key,
            metadata=unpack(self.metadata) if self.metadata else {},
            size=self.size,
            **self.origin._asdict(),
            has_preview=self.preview is not None,
            box=self.box,
            from_preview=self.from_preview,
        )


def check_key(key: object) -> str:
    """Return `key` as a plain `str`, or raise if no image can be stored under it."""
    if not isinstance(key, str):
        raise TypeError(f"a key must be text, not {type(key).__name__}")
    if len(key) > MAX_KEY_LENGTH:
        raise ValueError(f"a key is limited to {MAX_KEY_LENGTH:,} characters; this one has {len(key):,}")
    return "".join(key) if type(key) is not str else key  # `str()` would give an enum's name, not its text.


def key_prefix(text: str) -> bytes:
    """Return the prefix that the stored forms of all keys starting with `text` have in common."""
    return b"k" + text.encode(errors=TEXT_ERRORS)[:_KEY_PREFIX_BYTES]  # LMDB does not allow an empty key.


def table_key(key: str) -> bytes:
    """Return the form in which a user's key is stored in the table `keys`."""
    data = key.encode(errors=TEXT_ERRORS)
    return key_prefix(key) + (hashlib.sha256(data).digest() if len(data) > _KEY_PREFIX_BYTES else b"")


def decode_table_key(stored: bytes) -> str | None:
    """Invert `table_key`. Return None if the key was truncated."""
    return stored[1:].decode(errors=TEXT_ERRORS) if len(stored) <= 1 + _KEY_PREFIX_BYTES else None


def encode_maps(maps: Mapping[str, np.ndarray]) -> bytes:
    return pack({name: [array.dtype.str, array.shape, array.tobytes()] for name, array in maps.items()})


def decode_maps(payload: memoryview) -> dict[str, np.ndarray]:
    return {name: np.ndarray(shape, dtype, data) for name, (dtype, shape, data) in unpack(payload).items()}
