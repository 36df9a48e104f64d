"""The tracker: each frame follows what is known, and at most one part of it is searched."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from itertools import count
from typing import NamedTuple

import numpy as np

from attnindex.detection import lifted_score, scorer_of_part
from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.geometry.warping import ImagePyramid
from attnindex.geometry.windows import fraction_inside, pixels_of, window_around
from attnindex.images import ImageInput, Picture, Source, decode, read
from attnindex.matching.outlines import box_around
from attnindex.presets.table import load_matcher, require_keypoints
from attnindex.results import Track
from attnindex.search.appearances import MAX_HIT_OVERLAP, MIN_PROBABLE_CONFIDENCE
from attnindex.search.filters import Filter, Where
from attnindex.search.identification import Identification
from attnindex.search.options import check_field_name, check_flag, thing_of
from attnindex.search.scoring import Scorer
from attnindex.store import Snapshot
from attnindex.tracking.likely import LikelyAppearance
from attnindex.tracking.searches import FrameSearch, Sighting, is_turn_to_identify, scheduled, sightings
from attnindex.tracking.tracks import MAX_COASTING_FRAMES, Appearance
from attnindex.vision.describer import Describer

MAX_TRACKS = 32  # No more appearances than this are followed at once.

_Followed = Appearance | LikelyAppearance


class _Frame(NamedTuple):
    """A frame as it was given, as the describer decodes it, and in grey."""

    source: Source
    picture: Picture
    grey: ImagePyramid


class Tracker:
    """Follows the stored objects in one camera's frames. Get one from `Index.tracker`, for each camera."""

    def __init__(
        self,
        reading: Callable[[], AbstractContextManager[tuple[Snapshot, Describer]]],
        *,
        where: Where | None,
        group_by: Hashable | None,
        verified: bool,
    ) -> None:
        check_field_name(group_by)
        check_flag("verified", verified)
        self._reading, self._where, self._group_by, self._takes_likely = (
            reading,
            where,
            group_by,
            not verified,
        )
        self._appearances: list[Appearance] = []
        self._likely: list[LikelyAppearance] = []
        self._frames, self._ids, self._turns = count(), count(1), count()
        self._size: tuple[int, int] | None = None
        self._version: Hashable = None
        with reading() as (snapshot, _):
            Filter(snapshot, where)  # Refuses a malformed filter now, and not at some later frame.
            require_keypoints(snapshot, "the tracker")

    def update(self, frame: ImageInput) -> list[Track]:
        """Return the stored objects in the next `frame`, by their `track_id`. An array must be RGB."""
        source = read(frame)
        with self._reading() as (snapshot, describer):
            picture = decode(source, describer.side)
            seen = _Frame(
                source, picture, ImagePyramid(resize_to_grey(picture.pixels, max(picture.pixels.shape[:2])))
            )
            self._apply_index_changes(snapshot)
            for each in self._appearances:
                each.follow(seen.grey)
                if each.lost and picture.size != self._size:  # Its last outline means nothing in this frame.
                    each.belief.hide()
            for likely in self._likely:
                likely.follow(seen.grey)
            self._size, number = picture.size, next(self._frames)
            search, wanted = self._next_search(number)
            if search and self._allowed.max_count:
                self._search(self._allowed.in_snapshot(snapshot), describer, seen, search, wanted)
            due = is_turn_to_identify(number) or any(each.needs_search for each in self._likely)
            if self._takes_likely and due and self._allowed.max_count:
                self._identify(self._allowed.in_snapshot(snapshot), describer, seen)
        self._drop_finished()
        found = [each.track(picture.size) for each in self._appearances if each.belief.sure]
        found += [each.track(picture.size) for each in self._likely if each.reported]
        return sorted(found, key=lambda track: track.track_id)

    def _apply_index_changes(self, snapshot: Snapshot) -> None:
        """After a change to the index, drop what was removed, replaced or filtered out; reread the rest."""
        if snapshot.version == self._version:
            return
        self._allowed, self._version = Filter(snapshot, self._where), snapshot.version

        def is_current(each: _Followed) -> bool:
            image_id, before = snapshot.find(each.entry.key), each.entry
            if image_id is None or not len(self._allowed.keep(np.array([image_id]))):
                return False
            each.entry = snapshot.entry(image_id)
            each.thing = thing_of(each.entry.key, each.entry.metadata, self._group_by)
            return (each.entry.digest, each.entry.box) == (before.digest, before.box)

        self._appearances = [each for each in self._appearances if is_current(each)]
        self._likely = [each for each in self._likely if is_current(each)]
        for each in self._appearances:
            each.image_id = snapshot.id_of(each.entry.key)

    def _next_search(self, number: int) -> tuple[FrameSearch | None, list[Appearance]]:
        """Return this frame's search, and the appearances that it is made for."""
        search = scheduled(number, [each.bounds for each in self._appearances if each.belief.sure])
        wanted = [each for each in self._appearances if each.belief.needs_search and not each.lost]
        if not wanted or search == FrameSearch():
            return search, []
        window = window_around(np.reshape([each.surroundings for each in wanted], (-1, 2)))
        return FrameSearch(window, all(each.mirrored for each in wanted)), wanted

    def _search(
        self,
        allowed: Filter,
        describer: Describer,
        frame: _Frame,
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
            sightings(allowed, describer, source, picture, search, known, self._group_by),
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
                if any(
                    other.belief.sure and other.track_id and other.is_at(its) for other in self._appearances
                ):
                    self._appearances.remove(each)  # Another stored view of the object was sure first.
                    continue
                box = box_around(each.corners * picture.size, picture.size)
                scorer = scorer_of_part(snapshot, describer, picture, box)
                each.score = lifted_score(scorer, each.image_id, its.verdict, its.verifier)
                each.track_id = self._id_for(each, self._likely)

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
            if each.lost and each.thing == sighting.thing and not own.get(each)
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

    def _identify(self, allowed: Filter, describer: Describer, frame: _Frame) -> None:
        """Judge one likely thing, or look for a new one, in the frame without the other tracks' places."""
        snapshot, size, reported = (
            allowed.snapshot,
            frame.picture.size,
            [e for e in self._likely if e.reported],
        )
        judged = next((each for each in self._likely if each.needs_search), None)
        judged = judged or [*reported, None][next(self._turns) % (len(reported) + 1)]
        others: list[_Followed] = [*reported, *(each for each in self._appearances if each.belief.sure)]
        ignored = [pixels_of(each.bounds, size) for each in others if each is not judged]
        query = describer.query(frame.source, ignore=ignored)
        scorer = Scorer(snapshot, load_matcher(describer.name), query)
        answer = Identification(scorer, allowed, self._group_by).answer()
        things = [thing_of(hit.key, hit.metadata, self._group_by) for hit in answer.candidates]
        chances = dict(zip(things, answer.chances, strict=True))
        if hit := answer.hit:
            entry = snapshot.entry(snapshot.id_of(hit.key))
            known = next((each for each in self._likely if each.thing == things[0]), None)
            if known is None and len(self._likely) < MAX_TRACKS:
                self._likely.append(
                    LikelyAppearance(things[0], entry, hit, answer.confidence, frame.grey, size)
                )
            elif known and (known is judged or not known.reported):
                known.anchor(entry, hit, frame.grey, size)
                if known is not judged:
                    known.count(answer.confidence)
        if judged:
            judged.count(chances.get(judged.thing, 0))
        for each in self._likely:
            if each.reported and each.track_id is None:
                each.track_id = self._id_for(each, [old for old in self._appearances if not old.belief.sure])

    def _id_for(self, new: _Followed, earlier: Sequence[_Followed]) -> int:
        """Return the id of a new track. A thing keeps its id when it goes from likely to sure, or back."""
        same = (each for each in earlier if each.track_id and each.thing == new.thing and _overlap(each, new))
        return next((each.track_id for each in same), None) or next(self._ids)

    def _drop_finished(self) -> None:
        """Drop the appearances that are over, and the younger or less sure of two that follow one thing."""
        kept: list[Appearance] = []
        for each in self._appearances:
            twin = any(
                other.belief.sure
                and not (other.lost or each.lost)
                and (other.thing == each.thing or each.belief.sure)
                and other.is_on(each)
                for other in kept
            )
            if not (each.is_over or twin):
                kept.append(each)
        self._appearances, holders = (
            kept,
            list[_Followed](e for e in kept if e.belief.sure),
        )
        for likely in list(self._likely):
            if likely.is_over or any(likely.track_id == e.track_id or _overlap(likely, e) for e in holders):
                self._likely.remove(likely)
            elif likely.reported:
                holders.append(likely)


def _overlap(first: _Followed, second: _Followed) -> bool:
    ours, theirs = first.bounds, second.bounds
    return max(fraction_inside(ours, theirs), fraction_inside(theirs, ours)) > MAX_HIT_OVERLAP


def _own(appearance: Appearance, found: list[Sighting]) -> Sighting | None:
    """Return the best sighting of an appearance's thing at its place. Its own image leads if verified."""
    here = [each for each in found if each.thing == appearance.thing and appearance.is_at(each)]
    kept = [each for each in here if each.image_id == appearance.image_id and each.verdict.verified]
    return next(iter(kept or here), None)


def _gives_way(holder: Appearance, own: Sighting | None, rival: Sighting, *, judged: bool) -> bool:
    """Whether the appearance at a place yields to a `rival`, given its `own` sighting in that search."""
    if holder.thing == rival.thing and not holder.lost:
        return False
    if holder.lost or not holder.belief.sure:
        better = own is None or (not own.verdict.verified and own.verdict.log_odds < rival.verdict.log_odds)
        return better and (rival.verdict.verified or bool(holder.lost))
    # Two stored views of one object are both right, so the one that came first stays while it is recognised.
    recognised = own.verdict.confidence >= MIN_PROBABLE_CONFIDENCE if own else holder.is_recognisable
    return judged and rival.verdict.verified and not recognised
