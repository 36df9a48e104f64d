"""Comparing what two indexes store of the same picture: its description and its preview."""

from contextlib import suppress
from dataclasses import replace

from attnindex.errors import DamagedIndexError
from attnindex.store import Record, Snapshot
from attnindex.store.records import encode_maps
from attnindex.vision.keypoints.detail import is_coarse


def keep_better_parts(record: Record, ours: Snapshot) -> Record:
    """If a record replaces the same image, keep the stored preview and description where better."""
    with suppress(DamagedIndexError):
        entry = ours.lookup(record.key)
        if entry and (entry.digest, entry.box) == (record.origin.digest, record.box):
            kept = ours.intact_record(ours.id_of(record.key))
            record = replace(record, preview=record.preview or kept.preview)
            if _description_rank(kept) > _description_rank(record):
                record = replace(record, description=kept.description, from_preview=kept.from_preview)
    return record


def has_same_parts(record: Record, ours: Snapshot) -> bool:
    """Tell whether the image under a record's key has an equal and intact description and preview."""
    with suppress(DamagedIndexError):
        return _parts(record) == _parts(ours.record(ours.id_of(record.key)))
    return False


def _parts(record: Record) -> list[bytes | None]:
    """Return the encoded parts of an image, except its code, which follows from its regions."""
    description = record.description
    keypoints = None if description.keypoints is None else description.keypoints.encode()
    maps = encode_maps(description.maps)
    return [description.regions.tobytes(), maps, keypoints, description.detail, record.preview]


def _description_rank(record: Record) -> tuple[bool, ...]:
    """Rank descriptions by keypoints, then by being made from the original, then by the detail picture."""
    keypoints, detail = record.description.keypoints, record.description.detail
    return (
        keypoints is not None,
        not record.from_preview,
        bool(detail),
        bool(detail and not is_coarse(detail)),
    )
