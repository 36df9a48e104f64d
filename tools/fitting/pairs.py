"""Labelled alignments: real and synthetic queries, each against the pictures that it may be taken for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnindex import Index
from attnindex.images import decode, displayed_size, read
from attnindex.matching.verdict import MIN_DETAIL_LOG_ODDS, MIN_GEOMETRY_LOG_ODDS, Judge, Verdict
from attnindex.matching.weights import FEATURES
from attnindex.presets.table import load_describer
from attnindex.search.filters import Filter
from attnindex.search.verification import Verifier
from attnindex.vision.keypoints.detail import decode_detail, encode_detail
from attnindex.vision.keypoints.extraction import (
    DETECTION_EXTRACTION,
    QUERY_EXTRACTION,
    STORED_EXTRACTION,
    find_keypoints,
)
from attnindex.vision.keypoints.record import Keypoints
from tools.datasets.camera import photograph, scan
from tools.datasets.labelled import Label, Labelled, displayed
from tools.datasets.siblings import KINDS, Studio, in_other_colours, with_patch

ROUTES = "query", "query", "query", "similar", "detect"  # Synthetic queries take one at random.
MEMBERS = 5  # Of a synthetic series.
VOTED = 200  # The distractors with the most votes are aligned, as in a search.
HARDEST = 14  # Detail is compared for this many of a query's alignments of each kind, best first.
ON_OBJECT = 0.6  # An alignment is of a boxed object if this share of its inliers lie in the box.
WRONG, RIGHT, DISTRACTOR = range(3)

_DESCRIBER = load_describer("default")


class Stored(NamedTuple):
    keypoints: bytes
    detail: bytes
    labels: Sequence[Label]
    size: tuple[int, int]


class Example(NamedTuple):
    """One query's alignments.

    Attributes
    ----------
    subject
        What the query shows. All queries of a subject are left out of the fit together.
    kinds, features
        For each alignment, `WRONG`, `RIGHT` or `DISTRACTOR`; and a row of the "detail" features, which is
        NaN past the "thumbnail" ones if the detail was not compared. A right image gives only its best.
    """

    family: str
    subject: str
    kinds: np.ndarray
    features: np.ndarray


def store(image: Any, *labels: Label) -> Stored:
    picture = decode(read(image), _DESCRIBER.side)
    (description,) = _DESCRIBER.describe([picture])
    return Stored(description.keypoints.encode(), description.detail, labels, picture.size)


def ask(
    family: str,
    image: Any,
    labels: Sequence[Label],
    stored: Sequence[Stored],
    *,
    route: str = "query",
    box: Any = None,
    others: Index | None = None,
) -> Example:
    """Describe a query as the call `route` does, and align it with `stored` and with the distractors."""
    keypoints, margins = _described(image, route, box)
    judge, size = Judge(keypoints), displayed_size(read(image))
    found: list[list[tuple[Verdict, Callable[[], bytes]]]] = [[], [], []]
    for each, verdicts in zip(stored, judge.align([each.keypoints for each in stored], -np.inf), strict=True):
        shared = [(a.box, b.box) for a in labels for b in each.labels if a.name == b.name]
        right = [v for v in verdicts if any(_rests_on(v, boxes, (size, each.size)) for boxes in shared)]
        kept = sorted(right, key=lambda verdict: -verdict.inlier_score)[:1] if shared else verdicts
        found[RIGHT if shared else WRONG] += [(verdict, partial(bytes, each.detail)) for verdict in kept]
    if others is None:
        return _example(family, labels[0].name, judge, found)
    with others._store.reading() as snapshot:
        ids = Verifier(Filter(snapshot, None), keypoints, margins).candidates(VOTED).tolist()
        for image_id, verdicts in zip(ids, judge.align(snapshot.packed_keypoints(ids), -np.inf), strict=True):
            found[DISTRACTOR] += [(verdict, partial(snapshot.detail, image_id)) for verdict in verdicts]
        return _example(family, labels[0].name, judge, found)


def _described(image: Any, route: str, box: Any) -> tuple[Keypoints, np.ndarray | None]:
    if route == "detect":
        picture = decode(read(image), DETECTION_EXTRACTION.side)
        small, attention = (
            picture.reduced(DETECTION_EXTRACTION.side // 2).pixels,
            _DESCRIBER.segment(picture).weights,
        )
        return find_keypoints(picture, small, attention, DETECTION_EXTRACTION)
    query = _DESCRIBER.query(
        read(image), box, extraction=STORED_EXTRACTION if route == "similar" else QUERY_EXTRACTION
    )
    keypoints = query.description.keypoints
    if route == "similar":
        return replace(keypoints, grey=decode_detail(encode_detail(keypoints.grey))), None
    return keypoints, query.margins


def _rests_on(verdict: Verdict, boxes: Sequence[Any], sizes: Sequence[tuple[int, int]]) -> bool:
    """Whether an alignment is of the object, which has these boxes in the query and the stored image."""
    for keypoints, rows, box, size in zip(
        (verdict.query, verdict.stored), verdict.inliers.T, boxes, sizes, strict=True
    ):
        points = keypoints.in_image(keypoints.positions[rows], size)
        if box and ((points >= box[:2]) & (points <= box[2:])).all(axis=1).mean() < ON_OBJECT:
            return False
    return True


def _example(family: str, subject: str, judge: Judge, found: Sequence[Sequence[Any]]) -> Example:
    kinds, rows = np.repeat(range(len(found)), list(map(len, found))), []
    for kind, alignments in enumerate(found):
        # Chance gives many inliers in any texture, so a distractor is hard only if the thumbnails agree too.
        ranked = sorted(
            alignments, key=lambda pair: -(pair[0].geometry if kind == DISTRACTOR else pair[0].inlier_score)
        )
        most = HARDEST // 4 if kind == DISTRACTOR else HARDEST
        judged = {
            rank: judge.with_detail(verdict, decode_detail(fetch()))
            for rank, (verdict, fetch) in enumerate(ranked)
            if rank < most
            or (
                kind == WRONG
                and verdict.geometry > MIN_GEOMETRY_LOG_ODDS
                and verdict.log_odds > MIN_DETAIL_LOG_ODDS
            )
        }
        # A distant sibling has few inliers, and is hard if today's weights are taken in by it.
        mistaken = sorted(judged, key=lambda rank: -judged[rank].log_odds)[:most]
        for rank, (verdict, _) in enumerate(ranked):
            features = (judged[rank] if rank < most or rank in mistaken else verdict).features
            rows.append(np.append(features, np.full(len(FEATURES["detail"]) - len(features), np.nan)))
    return Example(family, subject, kinds, np.reshape(rows, (-1, len(FEATURES["detail"]))).astype(np.float32))


def real(data: Labelled, others: Index) -> Iterator[Example]:
    """Ask a folder's queries by each route, or else each of its images against the rest."""
    stored = {key: store(data.path(key), *labels) for key, labels in data.labels.items()}
    if data.apart:
        for key, labels in data.apart.labels.items():
            photo, references = data.apart.path(key), list(stored.values())
            yield ask(data.name, photo, labels, references, others=others)
            for route in "similar", "detect":
                yield ask(f"{data.name}, {route}", photo, labels, references, route=route)
        return
    for number, (key, labels) in enumerate(data.labels.items()):
        rest = [each for name, each in stored.items() if name != key]
        box, route = labels[0].box if number % 2 else None, "query" if number % 4 else "detect"
        yield ask(
            data.name,
            data.path(key),
            labels[:1] if box else labels,
            rest,
            route=route,
            box=box,
            others=others,
        )


def strangers(photos: Sequence[Path], others: Index) -> Iterator[Example]:
    """Ask `detect`, which tries the most alignments, about photos that hold none of the distractors."""
    for photo in photos:
        yield ask("strangers", photo, [Label(str(photo), None)], [], route="detect", others=others)


def reprinted(data: Labelled, grounds: Studio, count: int) -> Iterator[Example]:
    """Give a folder's flat references a synthetic sibling each, and photograph them synthetically too."""
    stored, keys = (
        {key: store(data.path(key), *labels) for key, labels in data.labels.items()},
        list(data.labels),
    )
    photos = {data.apart.wanted(key): data.apart.path(key) for key in data.apart.labels} if data.apart else {}
    for number in range(count):
        random, key = np.random.default_rng(number), keys[number * max(len(keys) // count, 1) % len(keys)]
        labels, picture = data.labels[key], displayed(data.path(key))
        sibling = store(
            with_patch(picture, displayed(data.path(random.choice([k for k in keys if k != key]))), random)
        )
        photo, route = photograph(picture, grounds.photo(random), random), random.choice(ROUTES)
        yield ask(f"{data.name}, synthetic", photo, labels, [*stored.values(), sibling], route=route)
        if labels[0].name in photos:
            yield ask(f"{data.name}, patched", photos[labels[0].name], labels, [sibling])


def recoloured(data: Labelled, grounds: Studio, count: int) -> Iterator[Example]:
    """Ask for each flat reference, in a real photo and a synthetic one, where only its recoloured twin is."""
    photos = {data.apart.wanted(key): data.apart.path(key) for key in data.apart.labels} if data.apart else {}
    for number, (key, labels) in enumerate(list(data.labels.items())[:count]):
        random, picture = np.random.default_rng([number, 1]), displayed(data.path(key))
        if (twin := in_other_colours(picture, random)) is None:
            continue
        stored, family = [store(twin)], f"{data.name}, recoloured"
        photo = photograph(picture, grounds.photo(random), random)
        yield ask(family, photo, labels, stored, route=random.choice(ROUTES))
        if labels[0].name in photos:
            yield ask(family, photos[labels[0].name], labels, stored)


def synthetic(kind: str, studio: Studio, grounds: Studio, count: int) -> Iterator[Example]:
    """Make `count` series of one kind, stored flat, scanned or photographed, and photograph each member."""
    for series in range(count):
        seed, name = [list(KINDS).index(kind), series], f"{kind} {series}"
        random, style = np.random.default_rng(seed), partial(np.random.default_rng, [*seed, 1])
        things = [KINDS[kind](studio, style(), np.random.default_rng([*seed, 2, n])) for n in range(MEMBERS)]

        def shot(thing: Any, scanned: bool, random: Any = random) -> Any:
            return scan(thing, random) if scanned else photograph(thing, grounds.photo(random), random)

        form, labels = random.integers(4), [Label(f"{name} {n}", None) for n in range(MEMBERS)]
        stored = [
            store(t if form < 2 else shot(t, form == 2), label)
            for t, label in zip(things, labels, strict=True)
        ]
        for thing, label in zip(things, labels, strict=True):
            photo = shot(thing, random.random() < (0.5 if kind in ("document", "watermarked") else 0.15))
            yield ask(f"{kind}, synthetic", photo, [label], stored, route=random.choice(ROUTES))._replace(
                subject=name
            )
