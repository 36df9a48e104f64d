"""The tracker: each frame follows what is known, and at most one part of it is searched."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from itertools import count

import numpy as np

from attnindex.detection import MIN_PROBABLE_CONFIDENCE, lifted_score, scorer_of_part
from attnindex.errors import PresetError
from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.geometry.warping import ImagePyramid
from attnindex.images import ImageInput, Picture, Source, decode, read
from attnindex.matching.outlines import box_around
from attnindex.results import Track
from attnindex.search.filters import Filter, Where
from attnindex.store import Snapshot
from attnindex.tracking.searches import FrameSearch, Sighting, scheduled, sightings
from attnindex.tracking.tracks import MAX_COASTING_FRAMES, Appearance
from attnindex.vision.describer import Describer

MAX_TRACKS = 32  # No more appearances than this are followed at once.


class Tracker:
    """Follows the stored objects in one camera's frames. Get one from `Index.tracker`, for each camera."""

    def __init__(
        self, reading: Callable[[], AbstractContextManager[tuple[Snapshot, Describer]]], where: Where | None
    ) -> None:
        self._reading, self._where = reading, where
        self._appearances: list[Appearance] = []
        self._frames, self._ids = count(), count(1)
        self._size: tuple[int, int] | None = None
        self._version: Hashable = None
        with reading() as (snapshot, describer):
            Filter(snapshot, where)  # Refuses a malformed filter now, and not at some later frame.
            if not describer.keypoints or (snapshot.count and not snapshot.header.with_keypoints):
                raise PresetError(
                    "the tracker needs keypoints, which this index lacks; "
                    'rebuild it with the preset "default" or "mobile"'
                )

    def update(self, frame: ImageInput) -> list[Track]:
        """Return the stored objects in the next `frame`, by their `track_id`. An array must be RGB."""
        source = read(frame)
        with self._reading() as (snapshot, describer):
            picture = decode(source, describer.side)
            grey = ImagePyramid(resize_to_grey(picture.pixels, max(picture.pixels.shape[:2])))
            self._apply_index_changes(snapshot)
            for each in self._appearances:
                each.follow(grey)
                if each.lost and picture.size != self._size:  # Its last outline means nothing in this frame.
                    each.belief.hide()
            self._size = picture.size
            search, wanted = self._next_search()
            if search and (allowed := Filter(snapshot, self._where)).max_count:
                self._search(allowed, describer, (source, picture, grey), search, wanted)
        self._drop_finished()
        found = (each.track(picture.size) for each in self._appearances if each.belief.sure)
        return sorted(found, key=lambda track: track.track_id)

    def _apply_index_changes(self, snapshot: Snapshot) -> None:
        """After a change to the index, drop what was removed, replaced or filtered out; reread the rest."""
        if snapshot.version == self._version:
            return
        allowed, kept = Filter(snapshot, self._where), []
        for each in self._appearances:
            image_id = snapshot.find(each.entry.key)
            if image_id is not None and len(allowed.keep(np.array([image_id]))):
                entry = snapshot.entry(image_id)
                if (entry.digest, entry.box) == (each.entry.digest, each.entry.box):
                    each.image_id, each.entry = image_id, entry
                    kept.append(each)
        self._appearances, self._version = kept, snapshot.version

    def _next_search(self) -> tuple[FrameSearch | None, list[Appearance]]:
        """Return this frame's search, and the appearances that it is made for."""
        followed = [each.bounds for each in self._appearances if each.belief.sure]
        search = scheduled(next(self._frames), followed)
        wanted = [each for each in self._appearances if each.belief.needs_search and not each.lost]
        if not wanted or search == FrameSearch():
            return search, []
        bounds = np.array([each.surroundings for each in wanted])
        x0, y0, x1, y1 = np.append(bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)).tolist()
        return FrameSearch((x0, y0, x1, y1), all(each.mirrored for each in wanted)), wanted

    def _search(
        self,
        allowed: Filter,
        describer: Describer,
        frame: tuple[Source, Picture, ImagePyramid],
        search: FrameSearch,
        wanted: list[Appearance],
    ) -> None:
        """Judge the appearances in a part of the frame, and start those that are new there."""
        (source, picture, grey), snapshot = frame, allowed.snapshot
        # A corner may cut an object, and show just the part that it shares with another. It only proposes.
        whole = search == FrameSearch()
        judged = [each for each in self._appearances if not each.lost] if whole else wanted
        known = [(each.image_id, each.mirrored) for each in judged]
        found = sorted(
            sightings(allowed, describer, source, picture, search, known),
            key=lambda sighting: -sighting.verdict.log_odds,
        )
        own = {each: _own(each, found) for each in judged}
        for sighting in found:
            if new := self._claim(snapshot, sighting, grey, own):
                own[new] = sighting
        for each, its in own.items():
            if its and its.verdict.verified:
                each.anchor(snapshot, its, grey)
            if whole or each in wanted:
                each.judge(its, [rival for rival in found if each.is_at(rival)], close=not whole)
            if each.belief.sure and each.track_id is None and its:
                box = box_around(each.corners * picture.size, picture.size)
                scorer = scorer_of_part(snapshot, describer, picture, box)
                each.score = lifted_score(scorer, each.image_id, its.verdict, its.verifier)
                each.track_id = next(self._ids)

    def _claim(
        self,
        snapshot: Snapshot,
        sighting: Sighting,
        grey: ImagePyramid,
        own: dict[Appearance, Sighting | None],
    ) -> Appearance | None:
        """Return the appearance that a sighting starts or brings back, unless its place is taken."""
        if sighting.verdict.confidence < MIN_PROBABLE_CONFIDENCE:
            return None
        there = [
            each for each in self._appearances if each.lost <= MAX_COASTING_FRAMES and each.is_at(sighting)
        ]
        if not all(_gives_way(each, own.get(each), sighting, judged=each in own) for each in there):
            return None
        gone = [
            each
            for each in self._appearances
            if each.lost and each.image_id == sighting.image_id and not own.get(each)
        ]
        if gone:
            nearest = min(
                gone,
                key=lambda each: np.linalg.norm(each.corners.mean(axis=0) - sighting.points.mean(axis=0)),
            )
            return nearest if sighting.verdict.verified else None
        if len(self._appearances) >= MAX_TRACKS:
            return None
        self._appearances.append(new := Appearance(snapshot, sighting, grey))
        for each in there:
            each.belief.disprove()
        return new

    def _drop_finished(self) -> None:
        """Drop the appearances that are over, and the younger of two that follow one thing."""
        kept: list[Appearance] = []
        for each in self._appearances:
            twin = any(
                other.belief.sure
                and not (other.lost or each.lost)
                and other.image_id == each.image_id
                and other.is_on(each)
                for other in kept
            )
            if not (each.is_over or twin):
                kept.append(each)
        self._appearances = kept


def _own(appearance: Appearance, found: list[Sighting]) -> Sighting | None:
    """Return the first sighting that is of an appearance's image, at its place."""
    return next((s for s in found if s.image_id == appearance.image_id and appearance.is_at(s)), None)


def _gives_way(holder: Appearance, own: Sighting | None, rival: Sighting, *, judged: bool) -> bool:
    """Whether the appearance at a place yields to a `rival`, given its `own` sighting in that search."""
    if holder.image_id == rival.image_id and not holder.lost:
        return False
    if holder.lost or not holder.belief.sure:
        better = own is None or own.verdict.log_odds < rival.verdict.log_odds
        return better and (rival.verdict.verified or bool(holder.lost))
    # Two stored views of one object are both right, so the one that came first stays while it is recognised.
    recognised = own.verdict.confidence >= MIN_PROBABLE_CONFIDENCE if own else holder.is_recognisable
    return judged and rival.verdict.verified and not recognised
