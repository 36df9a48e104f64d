"""From labelled folders to a preset's network in search/chances.json, with a report on things left out of it.

Each photo is asked of catalogues of many sizes, once with its thing in them and once without. So the chances
are those of an application in which half of the photos show something that is not stored.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import ImageFilter

from attnindex import Index
from attnindex.images import read
from attnindex.matching.weights import Network
from attnindex.presets.table import load_matcher
from attnindex.search.filters import Filter
from attnindex.search.identification import Identification, shared_chances, status_of
from attnindex.search.scoring import Scorer
from tools.datasets.camera import photograph
from tools.datasets.indexes import add_all
from tools.datasets.labelled import Labelled, spaced
from tools.datasets.layouts import log_uniform
from tools.datasets.siblings import Random, Studio, numbered
from tools.fitting.alignments import FOLDS
from tools.fitting.networks import fit_network
from tools.markdown import table

MAX_PHOTOS = 160  # This many photos of a folder are asked.
NUM_CATALOGUES = 3  # Each is asked of this many catalogues.
VIEWS = 1, 2, 3, 5, 8  # A catalogue has up to one of these numbers of images for each thing.
DISTRACTED_SHARE = 0.4  # This share of the catalogues also hold distractors.
MAX_BLUR = 5.0  # Synthetic editions are photographed out of focus, by up to this many pixels.
SIZE = 6, 4  # The network is the mean of several small ones: their hidden units, and their number.


class Family(NamedTuple):
    """Items for `add_many`, whose metadata names a thing; and photos as (image, thing, own key)."""

    name: str
    stored: Sequence[tuple[str, Any, dict[str, str], Any]]
    photos: Sequence[tuple[Any, str, str | None]]


class Asked(NamedTuple):
    """One photo asked of one catalogue: which things are `right`, and if none is sure, their features."""

    family: str
    fold: int
    is_stored: bool
    right: np.ndarray
    features: np.ndarray | None


def of_folder(data: Labelled) -> Family:
    def named(name: str | None) -> str:
        return f"{data.name}/{name}"

    stored = [
        (named(key), data.path(key), {"thing": named(a.name)}, a.box) for key, (a, *_) in data.labels.items()
    ]
    photos = [(each.photo, named(each.label), named(each.key)) for each in spaced(data.questions, MAX_PHOTOS)]
    return Family(data.name, stored, photos)


def of_editions(studio: Studio, count: int) -> Family:
    stored, photos = [], []
    for series, member in np.ndindex(count, 3):
        random, name = np.random.default_rng([series, member]), f"edition {series}-{member}"
        face = numbered(studio, np.random.default_rng(series), random)
        photo = photograph(face, studio.photo(random), random)
        stored.append((name, face, {"thing": name}, None))
        photos.append((photo.filter(ImageFilter.GaussianBlur(random.uniform(0, MAX_BLUR))), name, None))
    return Family("editions, synthetic", stored, photos)


def ask(index: Index, family: Family, distractors: Sequence[str]) -> Iterator[Asked]:
    """Store a family beside the `distractors`, and ask each of its photos of random parts of the index."""
    add_all(index, family.stored)
    with index._reading() as (snapshot, describer):
        matcher, views = load_matcher(describer.name), defaultdict(list)
        for key, _, metadata, _ in family.stored:
            views[metadata["thing"]].append(snapshot.id_of(key))
        strangers = np.array([snapshot.id_of(key) for key in distractors], np.int64)
        for number, (image, thing, own) in enumerate(family.photos):
            random, fold = np.random.default_rng(number), zlib.crc32(thing.encode()) % FOLDS
            scorer, allowed = Scorer(snapshot, matcher, describer.query(read(image))), Filter(snapshot, None)
            right = np.setdiff1d(views[thing], [snapshot.find(own)] if own in index else [])
            others = [ids for name, ids in views.items() if name != thing]
            for _ in range(NUM_CATALOGUES):
                ours, theirs = _catalogue(right, others, strangers, random)
                for pool in np.union1d(ours, theirs), theirs:
                    allowed.pool, allowed.max_count = pool, len(pool)
                    found = Identification(scorer, allowed, "thing")
                    best, is_right = (
                        found.things[0].verdict,
                        [each.group == (thing,) for each in found.things],
                    )
                    features = None if best and best.verified else found.features()
                    yield Asked(family.name, fold, pool is not theirs, np.array(is_right), features)


def _catalogue(
    right: np.ndarray, others: Sequence[list[int]], strangers: np.ndarray, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the sorted ids of the right thing's images, and of the other things' with some distractors."""
    views, count = random.choice(VIEWS), round(log_uniform(random, 1, 4 * len(others)))
    chosen = [random.permutation(others[at])[:views] for at in random.permutation(len(others))[:count]]
    if random.random() < DISTRACTED_SHARE:
        chosen.append(random.permutation(strangers)[: round(log_uniform(random, 10, 4 * len(strangers)))])
    return np.sort(random.permutation(right)[:views]), np.sort(np.concatenate(chosen))


def fit(asked: Iterable[Asked]) -> Network:
    """Fit the chance of every thing that an answer with no verified hit weighs."""
    used = [each for each in asked if each.features is not None]
    features, right = np.vstack([each.features for each in used]), np.hstack([each.right for each in used])
    # The penalties on the weights are set for a mean loss over answers, and most rows are of hopeless things.
    return fit_network(features, right, np.ones(len(right)), *SIZE, penalty=len(used) / len(right))


def report(asked: Sequence[Asked]) -> str:
    """Answer each photo by a fit that left its thing out, and give each family's rates."""
    networks = [fit(each for each in asked if each.fold != fold) for fold in range(FOLDS)]
    families = defaultdict(list)
    for each in asked:
        named, right = True, each.right[0]
        if each.features is not None:
            chances = shared_chances(networks[each.fold](each.features))
            named, right = status_of(chances) == "likely", each.right[chances.argmax()]
        for name in each.family, "all":
            families[name].append((each.is_stored, each.features is None, named, right))
    rows = []
    for name in sorted(families, key=lambda name: name == "all"):
        stored, sure, named, right = np.transpose(families[name])
        shares = (sure & right)[stored], (named & right)[stored], (named & ~right)[stored], named[~stored]
        likely = right[named & ~sure]
        rows.append(
            [name, *(f"{share.mean():.3f}" for share in shares), likely.mean() if len(likely) else None]
        )
    return table(
        ["Things left out of the fit", "sure", "named", "wrong", "strangers", "right if likely"], rows
    )
