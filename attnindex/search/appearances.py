"""Every appearance of a stored print in one picture, however many and small they are.

One set of keypoints is spread over the whole picture, and leaves few to each front on a shelf. So a crowded
picture is searched again without what has been found, and a small alignment that is not verified gets a
close-up with keypoints of its own.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnindex.geometry.homography import UNIT_CORNERS, project
from attnindex.geometry.windows import (
    WHOLE,
    Window,
    area_of,
    box_of_window,
    cells_of,
    fraction_inside,
    snap_to_cells,
    window_around,
    window_of,
)
from attnindex.images import Picture
from attnindex.matching.confidence import MIN_VERIFIED_LOG_ODDS
from attnindex.matching.verdict import MAX_ALIGNMENTS, Verdict
from attnindex.results import Hit
from attnindex.search.filters import Filter
from attnindex.search.hits import aligned_hit
from attnindex.search.verification import Verifier
from attnindex.store import Entry, Snapshot
from attnindex.vision.keypoints.extraction import CLOSE_UP_EXTRACTION, DETECTION_EXTRACTION, find_keypoints
from attnindex.vision.keypoints.record import Keypoints
from attnindex.vision.keypoints.transforms import mirrored
from attnindex.vision.regions.suppression import non_max_suppression

NUM_ALIGNED = 64  # The best candidates by votes, which are aligned with the picture,
NUM_ALIGNED_AT_A_GLANCE = 12  # with its mirror image if the picture itself has a verified hit,
NUM_ALIGNED_CLOSE_UP = 32  # and with a close-up.
MAX_HYPOTHESES = 16  # This many are refined for each candidate in one round.
MIN_CROWD = 4  # A round that verifies this many places is followed by another.
MIN_PROBABLE_CONFIDENCE = 0.1  # An alignment of this confidence gives a hit, though not a verified one,
MIN_PROBABLE_SHARE = 0.1  # if it rests on this share of the stored picture. Any two texts share some letters.
MAX_HIT_OVERLAP = 0.6  # Two hits that share more than this of the smaller box are one appearance.
MAX_PART_AREA = 0.7  # A verified hit with less than this share of another's area there is a part of it.

MAX_CLOSE_UP_SIDE = 0.25  # An object that is longer than this share of the picture has had enough keypoints.
MIN_CLOSE_UP_GEOMETRY = -2.0  # A weaker alignment gets a close-up only in a crowded picture.
CLOSE_UP_ZOOM = 1.4  # A close-up is this many times as wide as the object.
MIN_UNCUT_SHARE = 0.85  # It judges the objects that lie inside it by this share.
CLOSE_UP_PENALTY = 0.3  # It is a second try at each of many places, so its log-odds are lowered by this.
MAX_CLOSE_UPS = 200


class Appearance(NamedTuple):
    """A probable alignment, and the hit that it places, which is neither scored nor refined yet."""

    hit: Hit
    image_id: int
    verdict: Verdict
    verifier: Verifier


class AppearanceSearch:
    """The search of a `picture`, which has this `attention` map, for the prints of the `allowed` images."""

    def __init__(
        self, allowed: Filter, picture: Picture, attention: np.ndarray, group_by: Hashable | None
    ) -> None:
        self._allowed, self._picture, self._attention, self._group_by = allowed, picture, attention, group_by
        self._looked_at: list[Window] = []

    def find(self, also: Sequence[int] = ()) -> list[Appearance]:
        """Return the probable appearances, several to a place. The ids in `also` are tried without votes."""
        found, taken, sides = list[Appearance](), list[Window](), [False, True]  # A front camera mirrors.
        while True:
            keypoints, margins = detection_keypoints(self._picture, self._attention, taken)
            weak = []
            for side in sides:
                # A camera mirrors all or nothing, so the other side then gets only a glance.
                is_glance = not taken and any(each.hit.verified for each in found)
                verifier = self._verifier(keypoints, margins, side, MAX_HYPOTHESES)
                ids = verifier.candidates(NUM_ALIGNED_AT_A_GLANCE if is_glance else NUM_ALIGNED)
                ids = np.union1d(ids, also).astype(np.int64)
                may_be_verified = verifier.log_odds_upper_bounds(ids) >= MIN_VERIFIED_LOG_ODDS
                for group in ids[may_be_verified], ids[~may_be_verified]:
                    verdicts = verifier.verdicts(group, taken=self._verified_places(found))
                    found += self._probable(verifier, verdicts)
                    weak += [each for each in verdicts if not each[1].verified]
            is_crowded = len(self._verified_places(found)) >= MIN_CROWD
            for image_id, verdict in sorted(weak, key=lambda each: -each[1].geometry):
                if is_crowded or verdict.geometry >= MIN_CLOSE_UP_GEOMETRY:
                    found += self._close_up(image_id, verdict, found)
            before, taken = len(taken), self._verified_places(found)
            if len(taken) < before + MIN_CROWD:
                return found
            sides = sorted({each.verdict.is_mirrored for each in found if each.hit.verified})

    def _verifier(self, keypoints: Keypoints, margins: np.ndarray, mirror: bool, tries: int) -> Verifier:
        keypoints = mirrored(keypoints) if mirror else keypoints
        return Verifier(self._allowed, keypoints, margins, tries=tries, group_by=self._group_by)

    def _probable(self, verifier: Verifier, verdicts: Sequence[tuple[int, Verdict]]) -> Iterator[Appearance]:
        snapshot = self._allowed.snapshot
        for image_id, verdict in verdicts:
            if verdict.confidence >= MIN_PROBABLE_CONFIDENCE:
                entry = snapshot.entry(image_id)
                hit = unscored_hit(snapshot, image_id, entry, verdict, self._picture.size)
                if (
                    hit.verified
                    or entry.box
                    or fraction_inside((0, 0, *entry.size), hit.box) >= MIN_PROBABLE_SHARE
                ):
                    yield Appearance(hit, image_id, verdict, verifier)

    def _verified_places(self, found: Sequence[Appearance]) -> list[Window]:
        verified = best_at_each_place([each for each in found if each.hit.verified])
        return [window_of(each.hit.query_box, (0, 0, *self._picture.size)) for each in verified]

    def _close_up(self, image_id: int, weak: Verdict, found: Sequence[Appearance]) -> list[Appearance]:
        """Return what a close-up shows at the place of a `weak` alignment, if that is small and open."""
        picture, place = self._picture, place_of(weak)
        box = box_of_window(place, (0, 0, *picture.size))
        if (
            max(np.subtract(box[2:], box[:2])) > MAX_CLOSE_UP_SIDE * max(picture.size)
            or not area_of(box)
            or len(self._looked_at) == MAX_CLOSE_UPS
            or any(fraction_inside(place, earlier) > MAX_HIT_OVERLAP for earlier in self._looked_at)
            or any(e.hit.verified and fraction_inside(box, e.hit.query_box) > MAX_HIT_OVERLAP for e in found)
        ):
            return []
        self._looked_at.append(place)
        keypoints, margins = close_up_keypoints(picture, self._attention, place)
        verifier = self._verifier(keypoints, margins, weak.is_mirrored, MAX_ALIGNMENTS)
        verdicts = verifier.verdicts(np.union1d(verifier.candidates(NUM_ALIGNED_CLOSE_UP), image_id))
        # A neighbour that the close-up cuts may show only what it shares with its siblings.
        whole = [
            each
            for each in verdicts
            if fraction_inside(place_of(each[1]), keypoints.window) >= MIN_UNCUT_SHARE
        ]
        doubted = [(at, replace(each, log_odds=each.log_odds - CLOSE_UP_PENALTY)) for at, each in whole]
        return list(self._probable(verifier, doubted))


def unscored_hit(
    snapshot: Snapshot, image_id: int, entry: Entry, verdict: Verdict, size: tuple[int, int]
) -> Hit:
    """Return the hit that a verdict places in a picture of this `size`."""
    return aligned_hit(entry, snapshot.regions([image_id])[0]["box"], verdict, 0, size, query_boxed=False)


def detection_keypoints(
    picture: Picture, attention: np.ndarray, ignore: Sequence[Window] = ()
) -> tuple[Keypoints, np.ndarray]:
    """Return the keypoints of a picture that may hold many objects, and their margins."""
    small = picture.reduced(DETECTION_EXTRACTION.side // 2).pixels
    return find_keypoints(picture, small, attention, DETECTION_EXTRACTION, ignore=ignore)


def close_up_keypoints(
    picture: Picture, attention: np.ndarray, place: Window
) -> tuple[Keypoints, np.ndarray]:
    """Return the keypoints around a small `place` of a picture, and their margins."""
    corners = (UNIT_CORNERS - 0.5) * CLOSE_UP_ZOOM * np.subtract(place[2:], place[:2])
    window = snap_to_cells(window_around(corners + np.add(place[:2], place[2:]) / 2), picture.pixels.shape)
    part, attention = picture.part(window), attention[cells_of(window, attention.shape)].copy()
    keypoints, margins = find_keypoints(part, part.pixels, attention, CLOSE_UP_EXTRACTION, WHOLE)
    return replace(keypoints, window=window), margins


def best_at_each_place(found: Sequence[Appearance]) -> list[Appearance]:
    """Return the likeliest appearance at each place, but a verified whole before a stored crop of it."""
    verified = [each.hit.query_box for each in found if each.hit.verified]

    def is_part(box: Sequence[float]) -> bool:
        return any(
            area_of(box) < MAX_PART_AREA * area_of(whole) and fraction_inside(box, whole) > MAX_HIT_OVERLAP
            for whole in verified
        )

    wholes = [each for each in found if not is_part(each.hit.query_box)]
    ranks = [each.verdict.log_odds for each in wholes]
    return [wholes[at] for at in one_for_each_place([each.hit for each in wholes], ranks)]


def one_for_each_place(hits: Sequence[Hit], ranks: Sequence[float]) -> list[int]:
    """Return the positions of the hits that rank highest at their places."""
    order = sorted(range(len(hits)), key=lambda at: (hits[at].key, hits[at].query_box))  # Ties go by key.
    boxes = np.reshape([hits[at].query_box for at in order], (-1, 4))
    kept = non_max_suppression(boxes, np.take(ranks, order), len(hits), MAX_HIT_OVERLAP, of_smaller=True)
    return [order[at] for at in kept]


def place_of(verdict: Verdict) -> Window:
    """Return the window that a stored picture would fill, ignoring a weak alignment's unsure perspective."""
    centre, step = verdict.stored.positions[verdict.inliers[:, 1]].mean(axis=0), 0.01
    origin, *beside = project(verdict.pose, centre + step * np.array([(0, 0), (1, 0), (0, 1)]))
    corners = origin + (UNIT_CORNERS - centre) @ (beside - origin) / step
    return window_around(verdict.query.in_image(corners, (1, 1)))
