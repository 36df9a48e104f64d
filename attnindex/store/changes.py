"""The changes that can be made to an index. They are plain values, so a transaction can replay them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from attnindex.errors import PresetError
from attnindex.store.records import Origin, Recipe, Record
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import Table
from attnindex.store.writer import Writer


@dataclass(frozen=True)
class Put:
    """Store records that were described by `recipe`, replacing any images under the same keys."""

    recipe: Recipe
    records: Sequence[Record]


@dataclass(frozen=True)
class Remove:
    """Remove the images under `keys`. Keys that are absent are ignored."""

    keys: Sequence[str]


@dataclass(frozen=True)
class Update:
    """Set some metadata fields of the image under `key`, if there is one. `fields` is MessagePack."""

    key: str
    fields: bytes
    keep_others: bool = True


class MoveStep(NamedTuple):
    """Give the image under `key` a new key and origin, unless its content no longer has this `digest`.

    With `copy`, the image also stays under its old key.
    """

    key: str
    digest: bytes
    new_key: str
    origin: Origin
    copy: bool = False


@dataclass(frozen=True)
class Move:
    """Follow files to their new paths. The steps take effect simultaneously, so they may swap keys.

    If a new key is already taken, the image whose digest is that of the step's origin gets the key. It
    inherits the metadata fields that only the other image has.
    """

    steps: Sequence[MoveStep]


@dataclass(frozen=True)
class RememberFolders:
    """Add paths to the two lists of `Folders`, and drop the synced folders that are in `forget`."""

    synced: Sequence[str] = ()
    homes: Sequence[str] = ()
    forget: Sequence[str] = ()


@dataclass(frozen=True)
class SetMeta:
    """Store these payloads under their names in the table `meta`. None deletes a record."""

    payloads: Mapping[bytes, bytes | None]


Change = Put | Remove | Update | Move | RememberFolders | SetMeta


def apply(change: Change, snapshot: Snapshot, removed: set[int]) -> list[str]:
    """Write `change` to the transaction behind `snapshot`, and return the keys that it affected."""
    writer, keys = Writer(snapshot, removed), []
    match change:
        case Put(recipe, records):
            if not recipe.agrees_with(snapshot.header.recipe):
                raise PresetError(
                    f"{snapshot.tables.path}: the index uses {snapshot.header.recipe}, but these images "
                    f"were described with {recipe}; rebuild() changes an index's preset"
                )
            keys = [writer.put(record) for record in records]
        case Remove():
            keys = [key for key in change.keys if writer.remove(key) is not None]
        case Update(key, fields, keep_others):
            keys = [key] if writer.update(key, fields, keep_others=keep_others) else []
        case Move(steps):
            keys = _move(steps, snapshot, writer)
        case RememberFolders(synced, homes, forget):
            writer.remember(synced, homes, forget)
        case SetMeta(payloads):
            for name, payload in payloads.items():
                if payload is None:
                    snapshot.tables.delete(Table.META, name)
                else:
                    snapshot.tables.put(Table.META, name, payload)
    writer.finish()
    return keys


def _move(steps: Sequence[MoveStep], snapshot: Snapshot, writer: Writer) -> list[str]:
    moving = []
    for step in steps:
        image_id = snapshot.find(step.key)
        # Another process may have removed or replaced the image since the move was planned.
        if image_id is not None and snapshot.entry(image_id).digest == step.digest:
            if step.copy:
                image_id = writer.insert(snapshot.record(image_id))
            else:
                writer.unlink(step.key)
            moving.append((image_id, step))
    for image_id, step in moving:
        writer.link(image_id, step.new_key, step.origin)
    return [step.key for _, step in moving]
