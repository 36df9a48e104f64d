"""Writing a new index with all that can be read from a damaged one."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.ingest.describing import describe_jobs, job_for, read_original, recipe_of
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report
from attnindex.presets.table import PRESETS, load_describer, model_of, simhash_of
from attnindex.store import (
    Entry,
    Header,
    Put,
    Recipe,
    Record,
    RememberFolders,
    SetMeta,
    empty_store,
    new_file,
)
from attnindex.store.files import canonical_path
from attnindex.store.overwriting import check_index_output
from attnindex.store.salvaging import Salvage, open_salvage
from attnindex.store.tables import CHECKSUM_BYTES, Meta, Table, id_key
from attnindex.vision.describer import Describer
from attnindex.vision.description import Description, region_dtype
from attnindex.vision.descriptors.simhash import CODE_WORDS

Part = TypeVar("Part")

_PRESET_SAMPLE_SIZE = 100  # If the header is lost, this many images vote on the preset.


def repair(
    path: str | os.PathLike[str], destination: str | os.PathLike[str], *, progress: Progress | None = None
) -> Report:
    """Write a new index at `destination` with all that can be read from the one at `path`, which is kept.

    The report's `added` has the keys that were saved. `failed` names each image that was lost, or saved
    without some part, and has an item for `path` if there are losses that cannot be named.
    """
    check_index_output(destination)
    with open_salvage(canonical_path(path)) as salvage:
        return _Repair(salvage).write(destination, progress)


class _Repair:
    """Turns the records that were salvaged from a file into a new index, and reports each loss."""

    def __init__(self, salvage: Salvage) -> None:
        self._salvage, self._report = salvage, Report()
        newest = max(salvage.headers, key=lambda header: header.next_id, default=None)
        self._header = newest or self._guess_header()
        # The header may be that of an earlier commit, so keypoints are read even if it counts none.
        self._snapshot = salvage.snapshot(replace(self._header, with_keypoints=1))
        self._network = self._snapshot.network()
        if self._network is None and (Table.META, Meta.NETWORK) in salvage.failed:
            self._report_loss(
                None, "saved without its network, which is damaged; rebuild() the new index with its model"
            )
        self._codes = salvage.codes(self._header.code_bytes)

    def write(self, destination: str | os.PathLike[str], progress: Progress | None) -> Report:
        report, recipe = self._report, self._header.recipe
        target, header = (
            canonical_path(destination),
            Header(recipe, self._header.previews, network=self._network),
        )
        with new_file(target) as draft, empty_store(draft, header, target) as store:
            images = self._surviving_images()
            counter = ProgressCounter(progress, len(images))
            store.write(RememberFolders(**self._snapshot.folders()._asdict()))
            store.write(SetMeta(self._snapshot.shipping_records()))
            for batch in commit_batches(images):
                records = []
                for key, image_id in batch:
                    if record := self._recover(key, image_id):
                        records.append(record)
                    counter.step()
                report.added.extend(store.write(Put(recipe, records)))
        if self._salvage.headers and (missing := self._header.count - len(images)):
            found = f"it should hold {self._header.count:,} images, and {len(images):,} left a trace"
            self._report_loss(None, found if missing > 0 else f"{found}: some that were removed may be back")
        return report

    def _report_loss(self, key: str | None, reason: str) -> None:
        """Report a loss of the image under `key`, or with None a loss of the file as a whole."""
        self._report.failed.append(Failure(self._salvage.path if key is None else key, reason))

    def _surviving_images(self) -> list[tuple[str, int]]:
        """Return the key and id of each image, oldest first, without those known to have been replaced."""
        newest = {
            f"<image {image_id}>" if key is None else key: image_id
            for key, image_id in sorted(self._snapshot.inventory(), key=lambda image: image[1])
            if key is None or Table.KEYS in self._salvage.incomplete or self._snapshot.find(key) == image_id
        }
        return sorted(newest.items(), key=lambda image: image[1])

    def _recover(self, key: str, image_id: int) -> Record | None:
        """Return as much of an image as can be read or described again, or None if it is lost."""
        if (entry := self._snapshot.intact_entry(image_id)) is None:
            self._report_loss(key, "lost: its entry is damaged")
            return None
        preview = _unless_damaged(self._snapshot.preview, image_id)
        description = _unless_damaged(self._description, image_id)
        lacks_keypoints = bool(description and description.keypoints is None and self._keypoints_were_lost)
        record = self._describe_again(entry, preview) if description is None or lacks_keypoints else None
        if record is None and description:
            record = Record.of(entry, description, preview)
            if lacks_keypoints:
                self._report_loss(key, "saved without its keypoints")
        if record is None:
            self._report_loss(
                key, "lost: its descriptors are damaged, and there is no image to describe again"
            )
        elif entry.has_preview and record.preview is None:
            self._report_loss(key, "saved without its preview")
        elif record.description.detail is None and self._had_detail(image_id, record.description):
            self._report_loss(key, "saved without its detail picture")
        return record

    def _had_detail(self, image_id: int, description: Description) -> bool:
        """Tell whether an image had a detail picture: its damaged record was found, or it should have one."""
        salvage = self._salvage
        found_damaged = (Table.DETAILS, id_key(image_id)) in salvage.failed
        some_lost = Table.DETAILS in salvage.incomplete and salvage.size(Table.DETAILS) > 0
        return found_damaged or (some_lost and description.keypoints is not None)

    @property
    def _keypoints_were_lost(self) -> bool:
        return (
            Table.KEYPOINTS in self._salvage.incomplete
            and self._salvage.size(Table.KEYPOINTS) < self._header.with_keypoints
        )

    def _description(self, image_id: int) -> Description:
        """Read an image's description. A lost or wrong code is computed again from the regions."""
        snapshot, header = self._snapshot, self._header
        row_bytes = region_dtype(header.descriptor_bytes).itemsize
        if len(snapshot.tables.get(Table.REGIONS, id_key(image_id))) % row_bytes:
            raise DamagedIndexError("the regions are of another preset than the one that was guessed")
        regions, code = snapshot.regions([image_id])[0], self._codes.get(image_id)
        if simhash := simhash_of(header):
            if code is None or not simhash.is_code_of(code, regions):
                code = simhash.encode(regions)
        elif code is None:
            raise DamagedIndexError("the code is lost, and this version cannot make it again")
        detail = _unless_damaged(snapshot.detail, image_id)
        return Description(regions, snapshot.maps(image_id), code, snapshot.keypoints(image_id), detail)

    def _describe_again(self, entry: Entry, preview: bytes | None) -> Record | None:
        source = read_original(entry)
        if (source is None and preview is None) or self._describer is None:
            return None
        (record,) = describe_jobs(self._describer, entry.has_preview, [job_for(entry, source, preview)])
        if isinstance(record, Failure) or record.description.code.nbytes != self._header.code_bytes:
            return None
        if record.from_preview:
            self._report.from_previews.append(entry.key)
        return record

    @cached_property
    def _describer(self) -> Describer | None:
        """The describer of the index's own recipe, or None if it cannot be loaded."""
        recipe = self._header.recipe
        with suppress(PresetError, ValueError, ImportError):
            describer = load_describer(recipe.preset, model_of(self._snapshot))
            return describer if recipe_of(describer).agrees_with(recipe) else None
        return None

    def _guess_header(self) -> Header:
        """Make up a header, for the preset whose size of a region divides the most stored records."""
        records = islice(self._salvage.cursor(Table.REGIONS), _PRESET_SAMPLE_SIZE)
        votes = Counter(
            name
            for length in (len(value) - CHECKSUM_BYTES for _, value in records)
            for name, preset in PRESETS.items()
            if length % region_dtype(preset.matcher.simhash.descriptor_bytes).itemsize == 0
        )
        name = votes.most_common(1)[0][0] if votes else "default"
        simhash = PRESETS[name].matcher.simhash
        advice = "; rebuild() the new index with its model" if PRESETS[name].model else ""
        reason = f"its header is lost, so losses are not counted, and the preset is taken as {name!r}"
        self._report_loss(None, reason + advice)
        return Header(
            Recipe(name, simhash.revision, model=None),
            previews=True,
            descriptor_bytes=simhash.descriptor_bytes,
            code_bytes=CODE_WORDS * 8,
        )


def _unless_damaged(read: Callable[[int], Part], image_id: int) -> Part | None:
    try:
        return read(image_id)
    except DamagedIndexError:
        return None
