"""Writing a new index with all that can be read from a damaged one."""

import os
from collections import Counter as Votes
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.ingest.describing import describe_jobs, job_for, recipe_of
from attnindex.ingest.originals import read_original
from attnindex.ingest.pipeline import COMMIT_IMAGES
from attnindex.ingest.report import Counter, Failure, Progress, Report
from attnindex.presets.table import PRESETS, load_describer, model_of, sketch_of
from attnindex.store import Entry, Header, Put, Recipe, Record, Remember, empty_store, new_file, pack_metadata
from attnindex.store.files import resolved
from attnindex.store.overwriting import check_index_output
from attnindex.store.salvaging import Salvage, salvaged
from attnindex.store.tables import CHECKSUM_BYTES, Meta, Table, id_key
from attnindex.vision.describer import Describer
from attnindex.vision.description import Description, region_dtype
from attnindex.vision.descriptors.sketch import CODE_WORDS

Part = TypeVar("Part")

_VOTERS = 100  # Images whose regions tell the preset, if the header is lost.


def repair(
    path: str | os.PathLike[str], destination: str | os.PathLike[str], *, progress: Progress | None = None
) -> Report:
    """Write a new index at `destination` with all that can be read from the one at `path`, which is kept.

    The report's `added` has the keys that were saved. `failed` names each image that was lost, or saved
    without some part, and has an item for `path` if there are losses that cannot be named.
    """
    check_index_output(destination)
    with salvaged(resolved(path)) as salvage:
        return _Repair(salvage).write(destination, progress)


class _Repair:
    def __init__(self, salvage: Salvage) -> None:
        self._salvage, self._report = salvage, Report()
        newest = max(salvage.headers, key=lambda header: header.next_id, default=None)
        self._header = newest or self._guess_header()
        # Keypoints are looked for whatever the header says, since it may be that of an earlier commit.
        self._snapshot = salvage.snapshot(replace(self._header, with_keypoints=1))
        self._network = self._snapshot.network()
        if self._network is None and (Table.META, Meta.NETWORK) in salvage.failed:
            self._fail(
                None, "saved without its network, which is damaged; rebuild() the new index with its model"
            )
        self._codes = salvage.codes(self._header.code_bytes)

    def write(self, destination: str | os.PathLike[str], progress: Progress | None) -> Report:
        report, recipe = self._report, self._header.recipe
        target, header = resolved(destination), Header(recipe, self._header.previews, network=self._network)
        with new_file(target) as draft, empty_store(draft, header, target) as store:
            images = self._images()
            counter = Counter(progress, len(images))
            store.write(Remember(*self._snapshot.folders()))
            if (editions := self._snapshot.editions()).current:
                store.write(editions)
            for start in range(0, len(images), COMMIT_IMAGES):
                records = []
                for key, image_id in images[start : start + COMMIT_IMAGES]:
                    if record := self._record(key, image_id):
                        records.append(record)
                    counter.step()
                report.added.extend(store.write(Put(recipe, records)))
        if self._salvage.headers and (missing := self._header.count - len(images)):
            found = f"it should hold {self._header.count:,} images, and {len(images):,} left a trace"
            self._fail(None, found if missing > 0 else f"{found}: some that were removed may be back")
        return report

    def _fail(self, key: str | None, reason: str) -> None:
        self._report.failed.append(Failure(self._salvage.path if key is None else key, reason))

    def _images(self) -> list[tuple[str, int]]:
        """Return the key and id of each image, oldest first, and leave out those known to be outdated."""
        snapshot, newest = self._snapshot, {}
        for key, image_id in sorted(snapshot.inventory(), key=lambda image: image[1]):
            if key is None or Table.KEYS in self._salvage.incomplete or snapshot.find(key) == image_id:
                newest[f"<image {image_id}>" if key is None else key] = image_id
        return sorted(newest.items(), key=lambda image: image[1])

    def _record(self, key: str, image_id: int) -> Record | None:
        snapshot = self._snapshot
        entry = snapshot.sound_entry(image_id)
        if entry is None:
            self._fail(key, "lost: its entry is damaged")
            return None
        preview, description = _read(snapshot.preview, image_id), _read(self._description, image_id)
        lacks_keypoints = bool(description and description.keypoints is None and self._may_lack_keypoints)
        record = self._described_again(entry, preview) if description is None or lacks_keypoints else None
        if record is None and description:
            image = entry.size, entry.origin, description, preview, entry.box, entry.from_preview, entry.grade
            record = Record(key, pack_metadata(entry.metadata), *image)
            if lacks_keypoints:
                self._fail(key, "saved without its keypoints")
        if record is None:
            self._fail(key, "lost: its descriptors are damaged, and there is no image to describe again")
        elif entry.has_preview and record.preview is None:
            self._fail(key, "saved without its preview")
        elif record.description.detail is None and self._lost_detail(image_id, record.description):
            self._fail(key, "saved without its detail picture")
        return record

    def _lost_detail(self, image_id: int, description: Description) -> bool:
        """Tell whether an image had a detail picture: it was seen damaged, or others like it have theirs."""
        salvage = self._salvage
        seen = (Table.DETAILS, id_key(image_id)) in salvage.failed
        some_lost = Table.DETAILS in salvage.incomplete and salvage.size(Table.DETAILS) > 0
        return seen or (some_lost and description.keypoints is not None)

    @property
    def _may_lack_keypoints(self) -> bool:
        return (
            Table.KEYPOINTS in self._salvage.incomplete
            and self._salvage.size(Table.KEYPOINTS) < self._header.with_keypoints
        )

    def _description(self, image_id: int) -> Description:
        snapshot, header = self._snapshot, self._header
        row_bytes = region_dtype(header.descriptor_bytes).itemsize
        if len(snapshot.tables.get(Table.REGIONS, id_key(image_id))) % row_bytes:
            raise DamagedIndexError("the regions are of another preset than the one that was guessed")
        regions, code = snapshot.regions([image_id])[0], self._codes.get(image_id)
        if sketch := sketch_of(header):
            if code is None or not sketch.is_code_of(code, regions):
                code = sketch.encode(regions)
        elif code is None:
            raise DamagedIndexError("the code is lost, and this version cannot make it again")
        detail = _read(snapshot.detail, image_id)
        return Description(regions, snapshot.maps(image_id), code, snapshot.keypoints(image_id), detail)

    def _described_again(self, entry: Entry, preview: bytes | None) -> Record | None:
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
        """What describes images as the index did, if it can be had."""
        recipe = self._header.recipe
        with suppress(PresetError, ValueError, ImportError):
            describer = load_describer(recipe.preset, model_of(self._snapshot))
            return describer if recipe_of(describer).agrees_with(recipe) else None
        return None

    def _guess_header(self) -> Header:
        """Make up a header, with the preset whose rows fit the most records of regions."""
        records = islice(self._salvage.cursor(Table.REGIONS), _VOTERS)
        votes = Votes(
            name
            for length in (len(value) - CHECKSUM_BYTES for _, value in records)
            for name, preset in PRESETS.items()
            if length % region_dtype(preset.matcher.sketch.descriptor_bytes).itemsize == 0
        )
        name = votes.most_common(1)[0][0] if votes else "default"
        sketch = PRESETS[name].matcher.sketch
        advice = "; rebuild() the new index with its model" if PRESETS[name].model else ""
        reason = f"its header is lost, so losses are not counted, and the preset is taken as {name!r}"
        self._fail(None, reason + advice)
        return Header(Recipe(name, sketch.revision, None), True, sketch.descriptor_bytes, CODE_WORDS * 8)


def _read(read: Callable[[int], Part], image_id: int) -> Part | None:
    try:
        return read(image_id)
    except DamagedIndexError:
        return None
