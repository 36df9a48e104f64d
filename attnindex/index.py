"""The index: the front through which everything is used."""

from __future__ import annotations

import operator
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from attnindex.display.views import Detections, DrawnExplanation, Duplicates, Groups, Hits, Scene
from attnindex.errors import PresetError
from attnindex.images import ImageInput, read
from attnindex.ingest.add import Item, add_many, add_one
from attnindex.ingest.describing import recipe_of
from attnindex.ingest.report import Progress, Report
from attnindex.maintenance.integrity import check_index
from attnindex.maintenance.rebuild import rebuild
from attnindex.presets.table import PRESETS, load_describer, load_matcher, model_of, require_keypoints
from attnindex.results import Answer
from attnindex.search.filters import Filter, Where
from attnindex.search.matcher import Matcher
from attnindex.search.options import CompareOptions, Selection, check_field_name
from attnindex.shipping.merge import merge
from attnindex.store import Entry, Header, Recipe, Remove, Snapshot, Store, Update, pack_metadata
from attnindex.sync.mirroring import sync
from attnindex.sync.relocate import relocate
from attnindex.vision.describer import Describer
from attnindex.vision.fingerprints import is_name_of

if TYPE_CHECKING:
    import numpy as np

    from attnindex.duplicates.aside import MoveReport
    from attnindex.quality.audit import Finding
    from attnindex.quality.evaluation import Evaluation
    from attnindex.tracking.tracker import Tracker
    from attnindex.vision.query import Query


class Index:
    """A collection of images in one file, searchable by example. Get one from `Index.open`.

    Threads may share an index, and any number of processes may have the same file open.
    """

    def __init__(
        self, store: Store, *, describer: Describer | None, pinned: bool, previews: bool | None
    ) -> None:
        self._store = store
        self._describer = describer
        self._pinned = pinned  # The caller named a preset or a model, so no other is adopted.
        self._previews = previews

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        preset: str | None = None,
        model: object = None,
        previews: bool | None = None,
        readonly: bool = False,
        create: bool = True,
    ) -> Self:
        """Open the index at `path`, creating it if there is none.

        Parameters
        ----------
        preset, model
            How images are described; `model` is for "mobile" and "neural". A new index takes "default",
            and an existing one its own. Naming another raises `PresetError`.
        previews
            Whether a small JPEG of each added image is kept, for `explain`, `rebuild` and the browser.
            A new index remembers the choice, which is True unless given.
        readonly
            Refuse changes, and create no file.
        create
            If False, a missing index is an error.
        """
        loaded = None

        def new_header() -> Header:
            nonlocal loaded
            loaded = load_describer("default" if preset is None else preset, model)
            return Header(
                recipe_of(loaded), previews is None or bool(previews), network=loaded.network_weights
            )

        store = Store(path, readonly=readonly, new_header=new_header if create and not readonly else None)
        try:
            with store.reading() as snapshot:
                stored, pinned = snapshot.header.recipe, preset is not None or model is not None
                if pinned:
                    model = None if is_name_of(model, stored.model) else model  # Keeps the revision.
                    loaded = loaded or _load_like(snapshot, preset, model)
                    if not _is_like(stored, loaded):
                        raise _mismatch(store, stored, recipe_of(loaded))
        except BaseException:
            store.close()
            raise
        return cls(store, describer=loaded, pinned=pinned, previews=previews)

    def close(self) -> None:
        """Let go of the file. Nothing is lost without this: every change is durable on return."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<attnindex.Index {self._store.path!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the path and the options, with any model that was named and that the file lacks."""
        self._store.check_open()
        loaded = self._describer
        named = loaded if self._pinned and loaded and loaded.model and not loaded.network_weights else None
        return _reopen, (type(self), self._store.path, self._store.readonly, self._previews, named)

    # Adding and removing

    def add(
        self,
        image: ImageInput,
        key: str | None = None,
        metadata: Mapping[Any, Any] | None = None,
        *,
        box: Iterable[float] | None = None,
    ) -> str:
        """Store an image, and return its key.

        Parameters
        ----------
        image
            A path, encoded bytes, a binary file, a PIL image, or a grey, RGB or RGBA array.
        key
            By default a file's absolute path, or else a hash of the content. An image that is already
            under this key is replaced.
        metadata
            A dict of plain values. If None, a replaced image's metadata is kept.
        box
            Store only the object inside (x0, y0, x1, y1), in pixels of the image as displayed. The default
            key then ends in "#x0,y0,x1,y1".
        """
        return add_one(self._store, *self._adding(), image, key, metadata, box)

    def add_many(
        self,
        images: Iterable[Item] | Mapping[str, ImageInput],
        *,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Store many images, committing in batches. Bad ones are reported, and stored ones skipped.

        Parameters
        ----------
        images
            Images, tuples of `(key, image[, metadata[, box]])`, or a mapping of keys to images. Of
            several that differ under one key, the first is stored and the others fail.
        workers
            The number of threads that describe images; by default one for each core, up to 8.
        executor
            Describes the images instead of threads. `workers` then says how many workers it has.
        progress
            Called with the number of images done, and their total or None.
        """
        return add_many(self._store, *self._adding(), images, workers, executor, progress)

    def add_table(
        self,
        path: str | os.PathLike[str],
        *,
        image: str | Sequence[str],
        key: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Store the photos that a spreadsheet's CSV or TSV names, with its other columns as metadata.

        Parameters
        ----------
        image
            The column, or columns, of files. Their names are relative to the table's folder.
        key
            The column of keys; by default they are the files' paths. A product's further photos get
            "KEY#2" and so on, and the column is then also kept as a field, for `group_by`.
        encoding, decimal
            The table's encoding if it is not Unicode, and its decimal mark if the numbers do not show it.
        """
        from attnindex.ingest.products import table_items

        items, failures = table_items(path, image, key, encoding=encoding, decimal=decimal)
        report = self.add_many(items, workers=workers, progress=progress)
        report.failed.extend(failures)
        return report

    def sync(
        self,
        folder: str | os.PathLike[str],
        *,
        prune: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Add the new and changed images under `folder`, and follow the moved ones.

        With `prune`, also remove the entries of deleted files, except under a folder that is empty,
        unreadable or on a disk that is not there. The other options are those of `add_many`.
        """
        return sync(self._store, *self._adding(), folder, prune, workers, executor, progress)

    def relocate(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Report:
        """Record that the files under the folder `old` now lie under `new`. No file is read or moved."""
        return relocate(self._store, old, new)

    def update(self, key: str, metadata: Mapping[Any, Any]) -> None:
        """Set these metadata fields of the image under `key` and keep the others, or raise KeyError."""
        packed = pack_metadata(metadata)
        if packed is None:
            raise TypeError("metadata must be a dict, not None")
        if not (isinstance(key, str) and self._store.write(Update(key, packed))):
            raise KeyError(key)

    def remove(self, key: str) -> None:
        """Remove the image under `key`, or raise KeyError."""
        if not (isinstance(key, str) and self._store.write(Remove([key]))):
            raise KeyError(key)

    def transaction(self) -> AbstractContextManager[None]:
        """Make this thread's changes in a `with` block one commit, or none if the block raises.

        Reads in the block see its changes. Other writers wait; other readers see the last commit.
        A nested block that raises undoes only its own changes.
        """
        return self._store.transaction()

    # Searching

    def identify(
        self,
        image: ImageInput,
        *,
        group_by: Hashable | None = None,
        where: Where | None = None,
        box: Iterable[float] | None = None,
    ) -> Answer:
        """Say which stored thing `image` shows: surely, likely, as one of several, or not at all.

        Images that share the metadata field `group_by` are one thing. `where` and `box` are as in `query`.
        """
        from attnindex.search.identification import Identification
        from attnindex.search.scoring import Scorer

        check_field_name(group_by)
        source = read(image)
        with self._reading() as (snapshot, describer):
            require_keypoints(snapshot, "identify")
            allowed, query = Filter(snapshot, where), describer.query(source, box)
            if not allowed.max_count:
                return Answer()
            scorer = Scorer(snapshot, load_matcher(describer.name), query)
            answer = Identification(scorer, allowed, group_by).answer()
        return replace(answer, candidates=Hits(answer.candidates, preview=self.preview))

    def query(
        self,
        image: ImageInput,
        k: int = 10,
        *,
        box: Iterable[float] | None = None,
        focus: str = "object",
        where: Where | None = None,
        verified: bool = False,
        min_score: float | None = None,
        min_confidence: float | None = None,
        group_by: Hashable | None = None,
        exact: bool = False,
        relevant: Iterable[str] | None = None,
        irrelevant: Iterable[str] | None = None,
        feedback: str | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
        attention: str | None = None,
        significance: str | None = None,
        features: str | None = None,
        query_regions: int | None = None,
        stored_regions: int | None = None,
    ) -> Hits:
        """Return the `k` stored images that best match the object in `image`, best first.

        Parameters
        ----------
        box
            Look for what is inside (x0, y0, x1, y1), in pixels of the image as displayed.
        focus
            "scene" matches the whole picture, not its objects.
        where
            Rank only images whose metadata has these values, or for which this function is true.
        verified, min_score, min_confidence
            Return only hits that surely show the very object, or that have at least this score or confidence.
        group_by
            Return the best hit for each value of this metadata field, and `k` values in all.
        exact
            Rank and verify every image, with no shortlist.
        relevant, irrelevant
            The keys of all images marked so far. They score 1 and 0, and the others are ranked anew.
        feedback
            How to learn from marks: "move", "svm" (the default) or "swarm".
        ignore
            Boxes of the image to pay no attention to.
        attention, significance, features, query_regions, stored_regions
            The variants of Özyer's thesis. One that the preset cannot serve raises ValueError.
        """

        options = CompareOptions(focus, attention, significance, features, query_regions, stored_regions)
        wanted, source = Selection(k, verified, min_score, group_by, min_confidence), read(image)
        with self._reading() as (snapshot, describer):
            matcher = load_matcher(describer.name, options)
            query = describer.query(source, box, ignore)
            return self._search(
                Filter(snapshot, where), matcher, query, wanted, exact, relevant, irrelevant, feedback
            )

    def similar(
        self,
        key: str,
        k: int = 10,
        *,
        box: Iterable[float] | None = None,
        where: Where | None = None,
        verified: bool = False,
        min_score: float | None = None,
        min_confidence: float | None = None,
        group_by: Hashable | None = None,
        exact: bool = False,
        relevant: Iterable[str] | None = None,
        irrelevant: Iterable[str] | None = None,
        feedback: str | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
        **options: Any,
    ) -> Hits:
        """As `query`, for the image under `key`, which is left out of the hits.

        It needs no original, preview or model. `box` and `ignore` choose among what is stored of the image.
        """
        from attnindex.search.stored_query import stored_query

        wanted = Selection(k, verified, min_score, group_by, min_confidence)
        with self._store.reading() as snapshot:
            matcher = self._stored_matcher(snapshot, options)
            query = stored_query(snapshot, matcher, snapshot.id_of(key), box, ignore)
            return self._search(
                Filter(snapshot, where, key), matcher, query, wanted, exact, relevant, irrelevant, feedback
            )

    def detect(
        self,
        image: ImageInput,
        *,
        where: Where | None = None,
        verified: bool = False,
        min_score: float | None = None,
        min_confidence: float | None = None,
        group_by: Hashable | None = None,
        without: str | None = None,
    ) -> Detections:
        """Return a hit for each appearance of a stored object in `image`, best first, with its `query_box`.

        The options are those of `query`. With `group_by`, each value gives only its best appearance.
        If `image` is itself stored, name its key as `without`, or it hides the objects in it.
        """
        from attnindex.detection import Detection

        wanted, source = Selection(1, verified, min_score, group_by, min_confidence), read(image)
        with self._reading() as (snapshot, describer):
            hits = Detection(Filter(snapshot, where, without), describer, source, group_by).find(wanted)
        return Detections(hits, preview=self.preview, scene=Scene(source), named_by=group_by)

    def tracker(
        self, *, where: Where | None = None, group_by: Hashable | None = None, verified: bool = True
    ) -> Tracker:
        """Return an object whose `update(frame)` gives the stored objects in a camera's next frame.

        `where` and `group_by` are as in `identify`. With `verified=False`, likely things get tracks too.
        Images that are added or removed meanwhile count at once.
        """
        from attnindex.tracking.tracker import Tracker

        return Tracker(self._reading, where=where, group_by=group_by, verified=verified)

    def duplicates(
        self,
        *,
        match: str = "copy",
        prefer: str | os.PathLike[str] | None = None,
        where: Where | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Duplicates:
        """Return the groups of keys that are versions of one photograph, each with the one to keep first.

        Parameters
        ----------
        match
            With "copy", the first holds all that each of the others holds, so deleting them loses nothing.
            "edit" adds versions with watermarks, captions or filters, and "shot" other shots of the scene.
        prefer
            Of files that are equally good, keep the one in this folder.
        where, workers, progress
            As in `query` and `add_many`.
        """
        from attnindex.duplicates.copies import MatchLevel
        from attnindex.duplicates.groups import find_duplicates

        with self._store.reading() as snapshot:
            groups = find_duplicates(
                Filter(snapshot, where), MatchLevel.named(match), prefer, workers, progress
            )
        reasons = {key: reason for group in groups for key, reason in group.items() if reason}
        return Duplicates(
            map(list, groups), preview=self.preview, entry=self.get, match=match, reasons=reasons
        )

    def set_aside(
        self,
        groups: Iterable[Sequence[str]],
        folder: str | os.PathLike[str],
        *,
        progress: Progress | None = None,
    ) -> MoveReport:
        """Move the spares that `duplicates` found to `folder` with their sidecars, and remove their keys.

        Each is first checked against its group's first file again. Nothing is deleted or overwritten.
        """
        from attnindex.duplicates.aside import set_aside

        return set_aside(self._store, groups, folder, progress)

    def bring_back(self, folder: str | os.PathLike[str], *, progress: Progress | None = None) -> MoveReport:
        """Undo every `set_aside` to `folder`, also a killed one: put the files and their entries back."""
        from attnindex.duplicates.aside import bring_back

        self._store.check_writable()
        return bring_back(self._store, self.add, folder, progress)

    def differences(self, key: str, other: str) -> np.ndarray | None:
        """Return a map in 0..1 over the image under `key`, of where it differs from its version `other`.

        Resizing and compression are no differences. The result is None if the two cannot be registered.
        """
        from attnindex.duplicates.differences import map_differences
        from attnindex.duplicates.versions import Version

        with self._store.reading() as snapshot:
            return map_differences(*(Version.load(snapshot, snapshot.id_of(each)) for each in (key, other)))

    def copies_of(self, image: ImageInput, match: str = "copy", where: Where | None = None) -> Hits:
        """Return hits for the images that `duplicates` would group with `image`, which is not added."""
        from attnindex.duplicates.copies import MatchLevel
        from attnindex.duplicates.uploads import find_copies

        level, source = MatchLevel.named(match), read(image)
        with self._reading() as (snapshot, describer):
            return Hits(find_copies(Filter(snapshot, where), describer, source, level), preview=self.preview)

    def explain(
        self,
        image: ImageInput | Entry,
        key: str,
        *,
        box: Iterable[float] | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
        detected: Iterable[float] | None = None,
        without: str | None = None,
        where: Where | None = None,
        group_by: Hashable | None = None,
        **options: Any,
    ) -> DrawnExplanation:
        """Show why `query` gives its hit for the image under `key`. The options are its own that compare.

        For a hit of `similar`, pass the `Entry` that was searched with as `image`. For one of `detect`,
        pass the hit's `query_box` as `detected`, and the same `without`. `where` and `group_by` decide which
        images are its rivals.
        """
        from attnindex.detection import Detection
        from attnindex.papers.ozyer.variants import make_scorer
        from attnindex.search.explain import explain
        from attnindex.search.stored_query import stored_query, with_preview

        if detected is not None and (isinstance(image, Entry) or options or not (box is ignore is None)):
            raise ValueError("detected explains a hit of detect, which takes a picture and no other option")
        if detected is None and without is not None:
            raise ValueError("without is an option of detect, and so needs detected")
        if isinstance(image, Entry):
            with self._store.reading() as snapshot:
                matcher, asked = self._stored_matcher(snapshot, options), snapshot.id_of(image.key)
                query = with_preview(
                    stored_query(snapshot, matcher, asked, box, ignore), snapshot.preview(asked)
                )
                why = explain(
                    make_scorer(snapshot, matcher, query),
                    Filter(snapshot, where, image.key),
                    snapshot.id_of(key),
                    group_by,
                )
                return DrawnExplanation.of(why, self._store.path, None)
        source = read(image)
        with self._reading() as (snapshot, describer):
            if detected is None:
                matcher = load_matcher(describer.name, CompareOptions(**options))
                query, image_id = describer.query(source, box, ignore), snapshot.id_of(key)
                why = explain(
                    make_scorer(snapshot, matcher, query), Filter(snapshot, where), image_id, group_by
                )
            else:
                why = Detection(Filter(snapshot, where, without), describer, source, group_by).explain(
                    snapshot.id_of(key), detected
                )
            return DrawnExplanation.of(why, self._store.path, source)

    def cluster(self, n: int | None = None, *, method: str = "kmeans", features: str | None = None) -> Groups:
        """Group the similar regions of all images, the largest group first.

        Every image is in a group, and one with several objects may be in several.

        Parameters
        ----------
        n
            The number of groups; by default, as many as the regions fall into best. There are fewer
            if there are not as many different regions.
        method
            "kmeans", "fuzzy", "hierarchical" (up to 10,000 regions) or "subtractive".
        features
            What is compared, as in `query`.
        """
        from attnindex.grouping.groups import group_regions

        with self._reading() as (snapshot, describer):
            matcher = load_matcher(describer.name, CompareOptions(features=features))
            return Groups(group_regions(snapshot, matcher, n, method), preview=self.preview)

    # Knowing what will fail

    def audit(
        self,
        *,
        group_by: Hashable | None = None,
        where: Where | None = None,
        progress: Progress | None = None,
    ) -> list[Finding]:
        """Return the pictures that are too plain to be verified, or that may be taken for another thing.

        It searches with a simulated photo of each. `group_by` and `where` are as in `identify`.
        """
        from attnindex.quality.audit import audit

        with self._reading() as (snapshot, describer):
            return audit(Filter(snapshot, where), describer, group_by, progress)

    def evaluate(
        self,
        photos: Iterable[tuple[ImageInput, Any]],
        *,
        group_by: Hashable | None = None,
        where: Where | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Measure `identify` on `(image, label)` pairs.

        A label is a key, a value of the field `group_by`, or None for a thing that is not stored.
        """
        from attnindex.quality.evaluation import evaluate

        identify = partial(self.identify, group_by=group_by, where=where)
        with self._store.reading() as snapshot:
            return evaluate(Filter(snapshot, where), identify, photos, group_by, progress)

    # Looking up

    def get(self, key: str) -> Entry:
        """Return the metadata, size and path stored under `key`, or raise KeyError."""
        with self._store.reading() as snapshot:
            return snapshot.entry(snapshot.id_of(key))

    def preview(self, key: str) -> bytes | None:
        """Return the small JPEG of the image under `key`, if one is kept."""
        with self._store.reading() as snapshot:
            return snapshot.preview(snapshot.id_of(key))

    def keys(self, *, offset: int = 0, limit: int | None = None, where: Where | None = None) -> list[str]:
        """Return the keys in sorted order: all of them, or up to `limit` after the first `offset`.

        With `where`, a filter as in `query`, only the images that pass it count.
        """
        if operator.index(offset) < 0 or (limit is not None and operator.index(limit) < 0):
            raise ValueError("offset and limit cannot be negative")
        with self._store.reading() as snapshot:
            if where is not None:
                return snapshot.keys_of(Filter(snapshot, where).ids())[offset:][:limit]
            if limit is None:
                return snapshot.all_keys()[offset:]
            return list(islice(snapshot.keys(offset=offset), min(limit, snapshot.count)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        with self._store.reading() as snapshot:
            return snapshot.count

    def __contains__(self, key: object) -> bool:
        with self._store.reading() as snapshot:
            return snapshot.find(key) is not None

    def info(self) -> dict[str, Any]:
        """Return the index's settings and size, as plain values."""
        with self._store.reading() as snapshot:
            header = snapshot.header
            preset = PRESETS.get(header.recipe.preset)
            lacking = header.count - header.with_keypoints if preset and preset.keypoints else 0
            return {
                "path": self._store.path,
                **header.recipe._asdict(),
                "images": snapshot.count,
                "without_keypoints": lacking,
                "previews": header.previews,
                "format": snapshot.tables.format,
                "bytes": Path(self._store.path).stat().st_size,
            }

    # Upkeep

    def check(self) -> list[str]:
        """Verify the file's structure, checksums, statistics and codes; return the problems, if any."""
        return check_index(self._store)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a compact copy of the last commit to `path`, while others go on reading and writing."""
        from attnindex.store.overwriting import check_index_output

        check_index_output(path, index=self._store.path)
        self._store.backup(path, overwrite=overwrite)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        where: Where | None = None,
        previews: bool | None = None,
        since: str | os.PathLike[str] | None = None,
        root: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Report:
        """Write a compact index to ship, with none of this machine's paths.

        A key that is an absolute path is made relative, and the report's `moved` lists it in that form.

        Parameters
        ----------
        where, previews
            Ship only the images that pass this filter, as in `query`; and whether with their previews.
            A patch takes both from `since`, and a whole export has all images and no previews.
        since
            An earlier export. Write only a patch of what has changed since, which `merge` applies.
        root
            The folder that keys are made relative to. By default it is that of the last export with
            this filter, or else the deepest that holds all of them.
        """
        from attnindex.shipping.export import export

        options: dict[str, Any] = {"since": since, "root": root, "overwrite": overwrite, "progress": progress}
        return export(self._store, path, where=where, previews=previews, **options)

    def compact(self) -> None:
        """Give the space of removed images back to the disk. Writers wait meanwhile; readers do not."""
        self._store.compact()

    def merge(self, other: Index | str | os.PathLike[str], *, progress: Progress | None = None) -> Report:
        """Copy in all images of another index of the same preset. They replace any under the same keys.

        A whole export or a patch instead makes the catalogue's changes, in one commit, and keeps what was
        changed here. One that is outdated does nothing, and a patch that skips a release is refused.
        """
        from attnindex.shipping.patches import apply_patch, is_patch

        self._store.check_writable()
        previews = self._keeps_previews()
        if isinstance(other, Index):
            return merge(self._store, other._store, previews=previews, progress=progress)
        if is_patch(other):
            return apply_patch(self._store, other, previews=previews, progress=progress)
        with closing(Store(other, readonly=True)) as store:
            return merge(self._store, store, previews=previews, progress=progress)

    def rebuild(
        self,
        preset: str | None = None,
        *,
        model: object = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Describe every image again, from its original if that is unchanged.

        One with no original stays as it is, unless it needs a new description, which its preview then gives.
        Keys and metadata stay. The index changes all at once at the end, or not at all. The report has
        the keys that previews stood in for in `from_previews`, and losses to damage in `failed`.
        """
        self._store.check_writable()
        with self._store.reading() as snapshot:
            header, loaded = snapshot.header, self._describer
            unchanged = loaded and model is None and preset in (None, loaded.name)
            if not (loaded and unchanged and _is_like(header.recipe, loaded)):
                loaded = _load_like(snapshot, preset, model)
        report = rebuild(self._store, loaded, previews=header.previews, workers=workers, progress=progress)
        self._describer = loaded
        return report

    @contextmanager
    def _reading(self) -> Iterator[tuple[Snapshot, Describer]]:
        """Yield the current content, and what describes images in the same way."""
        with self._store.reading() as snapshot:
            stored, describer = snapshot.header.recipe, self._describer
            if describer is None or not (self._pinned or _is_like(stored, describer)):
                describer = self._describer = _load_like(snapshot, None, None)
            if not recipe_of(describer).agrees_with(stored):
                raise _mismatch(self._store, stored, recipe_of(describer))
            yield snapshot, describer

    def _search(
        self,
        allowed: Filter,
        matcher: Matcher,
        query: Query,
        wanted: Selection,
        exact: bool,
        relevant: Iterable[str] | None,
        irrelevant: Iterable[str] | None,
        feedback: str | None,
    ) -> Hits:
        from attnindex.feedback.marks import Marks
        from attnindex.feedback.reranking import FeedbackRanker
        from attnindex.papers.ozyer.variants import make_scorer
        from attnindex.search.retrieval import Search

        marks = Marks.read(allowed.snapshot, relevant, irrelevant, feedback)
        if not allowed.max_count:
            return Hits(preview=self.preview)
        scorer = make_scorer(allowed.snapshot, matcher, query)
        search = Search(
            FeedbackRanker(scorer, marks) if marks else scorer, allowed, group_by=wanted.group_by, exact=exact
        )
        return Hits(search.find(wanted), preview=self.preview)

    def _stored_matcher(self, snapshot: Snapshot, options: Mapping[str, Any]) -> Matcher:
        """Return the matcher for a query that is a stored image, which needs no describer."""
        stored = snapshot.header.recipe
        matcher = load_matcher(stored.preset, CompareOptions(**options))
        if stored.revision != matcher.simhash.revision:
            raise _mismatch(self._store, stored, stored._replace(revision=matcher.simhash.revision))
        return matcher

    def _keeps_previews(self) -> bool:
        with self._store.reading() as snapshot:
            return snapshot.header.previews if self._previews is None else self._previews

    def _adding(self) -> tuple[Describer, bool]:
        """Return what describes new images, and whether their previews are kept."""
        self._store.check_writable()
        with self._reading() as (_, describer):
            return describer, self._keeps_previews()


def _reopen(
    cls: type[Index], path: str, readonly: bool, previews: bool | None, describer: Describer | None
) -> Index:
    return cls(Store(path, readonly=readonly), describer=describer, pinned=bool(describer), previews=previews)


def _load_like(snapshot: Snapshot, preset: str | None, model: object) -> Describer:
    """Load a preset's describer, taking from the index whatever the caller left open."""
    stored = snapshot.header.recipe
    name = stored.preset if preset is None else preset
    if model is None and name == stored.preset:
        model = model_of(snapshot)
    return load_describer(name, model)


def _is_like(stored: Recipe, describer: Describer) -> bool:
    return describer.name == stored.preset and stored.same_model(recipe_of(describer))


def _mismatch(store: Store, stored: Recipe, wanted: Recipe) -> PresetError:
    return PresetError(
        f"{store.path}: the index was made with {stored}, not {wanted}; "
        "use rebuild to describe its images again"
    )
