"""Labelled trials for fitting the verdict: real and synthetic queries, with the pictures that each may be.

Making them takes most of a fit's time, and they depend on no fitted weight, so they can be kept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from attnindex import Index
from attnindex.geometry.windows import WHOLE, window_of
from attnindex.images import decode, displayed_size, read
from attnindex.matching.verdict import Judge
from attnindex.presets.table import load_describer
from attnindex.search.appearances import close_up_keypoints, detection_keypoints, place_of
from attnindex.search.filters import Filter
from attnindex.search.verification import Verifier
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.extraction import DETECTION_EXTRACTION
from attnindex.vision.keypoints.record import Keypoints
from attnindex.vision.keypoints.transforms import mirrored
from tools.datasets.camera import (
    photograph,
    photograph_on_carpet,
    photograph_well,
    recompressed,
    reframed,
    scan,
)
from tools.datasets.labelled import Label, Labelled, displayed
from tools.datasets.layouts import log_uniform
from tools.datasets.siblings import KINDS, Studio, in_other_colours, with_other_word, with_patch

ROUTES = "query", "query", "query", "query", "similar", "detect"
CLOSE_UP = "close-up"  # This route shows the object small, as one of many on a shelf.
SMALL_SIDES = 55, 200  # Its longer side is then between these numbers of pixels.
SERIES_LENGTH = 4
NUM_DISTRACTORS = 60  # The distractors with the most votes are aligned, as in a search.

_DESCRIBER = load_describer("default")


class Shot(NamedTuple):
    """A way to take synthetic queries: the `camera`, and the `routes` of which each takes one at random."""

    name: str
    camera: Callable[[Image.Image, Image.Image, np.random.Generator], Image.Image]
    routes: Sequence[str]


CASUAL = Shot("synthetic", photograph, ROUTES)
CAREFUL = Shot("careful, synthetic", photograph_well, ROUTES)  # In such a photo, any change tells.
SMALL = Shot("small, synthetic", photograph, (CLOSE_UP,))
CARPET = Shot("on a carpet, synthetic", photograph_on_carpet, ROUTES)  # The stored pictures are taken so too.
# The kinds of synthetic series that are taken in each way.
SHOTS = {
    CASUAL: KINDS,
    CAREFUL: ("edition", "numbered", "document", "form"),
    SMALL: ("card", "packet"),
    CARPET: ("packet",),
}


class Stored(NamedTuple):
    """A stored picture's records. A distractor has no labels."""

    keypoints: bytes
    detail: bytes
    labels: Sequence[Label] | None
    size: tuple[int, int]


class Trial(NamedTuple):
    """One query, with the `stored` pictures to try. A `subject`'s trials are left out of a fit together."""

    family: str
    subject: str
    query: Keypoints
    size: tuple[int, int]
    labels: Sequence[Label]
    stored: Sequence[Stored]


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
) -> Trial:
    """Describe a query as the call `route` does. The distractors that it votes for join the `stored`."""
    if route == CLOSE_UP:
        return _ask_close_up(family, image, labels, stored)
    keypoints, margins = _described(image, route, box)
    if others:
        with others._store.reading() as snapshot:
            ids = Verifier(Filter(snapshot, None), keypoints, margins).candidates(NUM_DISTRACTORS).tolist()
            records = zip(snapshot.packed_keypoints(ids), map(snapshot.detail, ids), strict=True)
            stored = [*stored, *(Stored(*record, labels=None, size=(1, 1)) for record in records)]
    return Trial(family, labels[0].name, keypoints, displayed_size(read(image)), labels, stored)


def _ask_close_up(family: str, image: Any, labels: Sequence[Label], stored: Sequence[Stored]) -> Trial:
    """Reduce a photo until its first object is small, and describe that. A box or an alignment locates it."""
    (name, box), picture = labels[0], decode(read(image), DETECTION_EXTRACTION.side)
    place, random = box and window_of(box, (0, 0, *picture.size)), np.random.default_rng(picture.pixels.sum())
    if place is None:
        right = [each.keypoints for each in stored if name in [label.name for label in each.labels or ()]]
        found = chain(*Judge(_described(image, "query", None)[0]).align(right))
        place = (
            place_of(best) if (best := max(found, key=lambda each: each.geometry, default=None)) else WHOLE
        )
    size = np.array(picture.pixels.shape[1::-1])
    zoom = log_uniform(random, *SMALL_SIDES) / max(np.subtract(place[2:], place[:2]) * size)
    if zoom < 1:
        small = Image.fromarray(picture.pixels).resize(
            (size * zoom).round().astype(int).tolist(), Image.BICUBIC
        )
        picture = decode(read(recompressed(small, random)), DETECTION_EXTRACTION.side)
    keypoints = close_up_keypoints(picture, _DESCRIBER.segment(picture).weights, place)[0]
    return Trial(family, name, keypoints, displayed_size(read(image)), labels, stored)


def _described(image: Any, route: str, box: Any) -> tuple[Keypoints, np.ndarray | None]:
    if route == "detect":
        picture = decode(read(image), DETECTION_EXTRACTION.side)
        return detection_keypoints(picture, _DESCRIBER.segment(picture).weights)
    if route == "similar":
        stored = store(image)
        return replace(Keypoints.decode(stored.keypoints), grey=decode_detail(stored.detail).levels), None
    query = _DESCRIBER.query(read(image), box)
    return query.description.keypoints, query.margins


def _references(data: Labelled) -> dict[str, Stored]:
    return {key: store(data.path(key), *labels) for key, labels in data.labels.items()}


def in_mirror(trial: Trial) -> Trial:
    """Mirror a query, as `detect` and the tracker also do, and keep only the pictures of other things.

    Their layouts then align weakly, with few rivals, as a hard view of the right thing does.
    """
    names = {label.name for label in trial.labels}
    others = [each for each in trial.stored if each.labels and names.isdisjoint(a.name for a in each.labels)]
    return trial._replace(family=f"{trial.family}, mirrored", query=mirrored(trial.query), stored=others)


def real(data: Labelled, others: Index | None) -> Iterator[Trial]:
    """Ask a folder's queries by each route, or else each of its images against the rest."""
    stored = _references(data)
    if data.apart:
        references = list(stored.values())
        for key, labels in data.apart.labels.items():
            yield (trial := ask(data.name, data.apart.path(key), labels, references, others=others))
            yield in_mirror(trial)
            for route in "similar", "detect":
                yield ask(f"{data.name}, {route}", data.apart.path(key), labels, references, route=route)
        return
    for number, (key, labels) in enumerate(data.labels.items()):
        rest, photo = [each for name, each in stored.items() if name != key], data.path(key)
        box = labels[0].box if number % 2 else None
        route = "query" if number % 4 else "detect"
        yield ask(data.name, photo, labels[:1] if box else labels, rest, route=route, box=box, others=others)
        if not data.queries:  # Nothing is there twice, as in a drawer of receipts.
            yield ask(f"{data.name}, similar", photo, labels, rest, route="similar")


def small(data: Labelled) -> Iterator[Trial]:
    """Ask for each object of a folder's queries in a close-up."""
    if not data.apart:
        return
    references = list(_references(data).values())
    for key, labels in data.apart.labels.items():
        for label in labels:
            # Its neighbours are in view too, but cut.
            trial = ask(f"{data.name}, small", data.apart.path(key), [label], references, route=CLOSE_UP)
            yield trial if label.box else trial._replace(labels=labels)


def strangers(photos: Sequence[Path], others: Index) -> Iterator[Trial]:
    """Ask `detect`, which tries the most alignments, about photos that hold none of the distractors."""
    for photo in photos:
        yield ask("strangers", photo, [Label(str(photo), None)], [], route="detect", others=others)


def reprinted(data: Labelled, grounds: Studio, count: int, shot: Shot) -> Iterator[Trial]:
    """Ask for flat references among synthetic siblings of theirs, in a real photo and in a synthetic one."""
    photos = {data.apart.wanted(key): data.apart.path(key) for key in data.apart.labels} if data.apart else {}
    keys = list(data.labels)
    for number in range(count):
        random, key = np.random.default_rng(number), keys[number * max(len(keys) // count, 1) % len(keys)]
        labels, picture = data.labels[key], displayed(data.path(key))
        other = displayed(data.path(random.choice([each for each in keys if each != key])))
        edits = (
            with_patch(picture, other, random),
            in_other_colours(picture, random),
            with_other_word(picture, random),
        )
        forms = [picture, *filter(None, edits)]
        if shot is CARPET:
            forms = [shot.camera(each, grounds.photo(random), random) for each in forms]
        own, siblings = store(forms[0], *labels), list(map(store, forms[1:]))
        twins = [store(reframed(picture, random), *labels) for _ in range(random.integers(3))]
        photo = shot.camera(picture, grounds.photo(random), random)
        yield ask(
            f"{data.name}, {shot.name}",
            photo,
            labels,
            [own, *twins, *siblings],
            route=random.choice(shot.routes),
        )
        if shot is CASUAL and labels[0].name in photos and (len(keys) >= count or number < 2 * len(keys)):
            yield ask(f"{data.name}, edited", photos[labels[0].name], labels, [own, *siblings])


def synthetic(kind: str, studio: Studio, grounds: Studio, count: int, shot: Shot) -> Iterator[Trial]:
    """Make `count` series of one kind, stored flat, scanned or photographed, and photograph each member."""
    for series in range(count):
        seed, name = [list(KINDS).index(kind), series], f"{kind} {series}"
        random, style = np.random.default_rng(seed), partial(np.random.default_rng, [*seed, 1])
        things = [
            KINDS[kind](studio, style(), np.random.default_rng([*seed, 2, n])) for n in range(SERIES_LENGTH)
        ]

        def photographed(thing: Image.Image, random: Any = random) -> Image.Image:
            return shot.camera(thing, grounds.photo(random), random)

        scanned: Callable[[Image.Image], Image.Image] = partial(scan, random=random)
        labels = [Label(f"{name} {n}", None) for n in range(SERIES_LENGTH)]
        form = random.choice([None, None, scanned, photographed]) if things[0].mode == "RGB" else None
        form = photographed if shot is CARPET else form
        stored = [
            store(form(thing) if form else thing, label) for thing, label in zip(things, labels, strict=True)
        ]
        # Some things are stored twice, and are not their own rivals.
        if random.random() < 0.3:
            stored.append(store(photographed(things[0]), labels[0]))
        if random.random() < 0.7 and things[1].mode == "RGB":
            stored.append(store(reframed(things[1], random), labels[1]))
        for thing, label in zip(things, labels, strict=True):
            is_scan = thing.mode == "RGB" and random.random() < (
                0.5 if kind in ("document", "form", "watermarked") else 0.15
            )
            photo = scanned(thing) if is_scan else photographed(thing)
            trial = ask(f"{kind}, {shot.name}", photo, [label], stored, route=random.choice(shot.routes))
            yield trial._replace(subject=name)
