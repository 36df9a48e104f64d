"""The cost of a search once the query is described, and how close it comes to an exact one."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import imagehash
import numpy as np
from PIL import Image

from attnindex import Answer, Index
from attnindex.images import ImageInput, displayed_size, read
from attnindex.presets.table import load_describer, load_matcher
from attnindex.search.filters import Filter, Where
from attnindex.search.identification import Identification
from attnindex.search.options import CompareOptions, Selection
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.vision.query import Query
from bench.speed.timing import race, report, seconds
from bench.speed.variations import variation
from tools.datasets.indexes import add_all, indexed
from tools.datasets.labelled import Labelled, photos_in, spaced

Asked = tuple[Query, CompareOptions]

WIDTH = 384  # Of a DINOv2-S vector.
K = 10
TEN, ONE_VERIFIED = Selection(K), Selection(1, verified=True)
UNSEEN = 10**7  # Seeds from here on make variations that are in no collection.
FILTERS = {
    "a value that 1% have": {"shelf": 3},
    "a range that 10% pass": {"year": {"$gte": 2021}},
    "a value that half have": {"half": 1},
    "a function that 10% pass": lambda metadata: metadata["shelf"] < 10,
}


def queries(photos: Sequence[np.ndarray], unrelated: Sequence[Path], count: int) -> dict[str, list[Asked]]:
    """Describe `count` queries of each kind. The collection was made from `photos`."""
    preset = load_describer("default")
    picked = [photos[i] for i in np.random.default_rng(0).integers(len(photos), size=count)]

    def described(image: ImageInput, focus: str = "object", *, boxed: bool = False) -> Asked:
        source = read(image)
        box = np.tile(displayed_size(source), 2) * [0.25, 0.25, 0.7, 0.75] if boxed else None
        return preset.query(source, box), CompareOptions(focus)

    return {
        "source photo": [described(photo) for photo in picked],
        "new variation": [described(variation(photos, UNSEEN + number)) for number in range(count)],
        "unlike anything stored": [described(file) for file in spaced(unrelated, count)],
        "box": [described(photo, boxed=True) for photo in picked],
        "scene": [described(photo, "scene") for photo in picked],
    }


def search(
    index: Index,
    asked: Asked,
    where: Where | None = None,
    *,
    exact: bool = False,
    wanted: Selection = TEN,
) -> set[str]:
    with index._reading() as (snapshot, preset):
        query, matcher = asked[0], load_matcher(preset.name, asked[1])
        hits = Search(Scorer(snapshot, matcher, query), Filter(snapshot, where), exact=exact).find(wanted)
        return {hit.key for hit in hits}


def identify(index: Index, asked: Asked) -> Answer:
    with index._reading() as (snapshot, preset):
        scorer = Scorer(snapshot, load_matcher(preset.name, asked[1]), asked[0])
        return Identification(scorer, Filter(snapshot, None), None).answer()


def without_detail(asked: Asked) -> Asked:
    """Return a query that has no pixels to compare, so that its verdicts rest on keypoints and thumbnails."""
    description = asked[0].description
    description = replace(description, keypoints=replace(description.keypoints, grey=None))
    return replace(asked[0], description=description), asked[1]


def against_phash(folder: Path, distractors: Path) -> None:
    """Time whole queries, with their decoding: a labelled folder's, and then photos of nothing stored."""
    data = Labelled.read(folder)
    with indexed(data) as index:
        add_all(index, photos_in(distractors))
        photos = [question.photo for question in data.questions]
        strangers = [(q.photo, partial(_lacks, q.label)) for q in data.questions]
        race(photos, index.query)
        ours, theirs = race(photos, index.query, lambda file: imagehash.phash(Image.open(file)))
        report(f"query of {data.name} among {len(index):,}", ours, "pHash", theirs)
        (ours,) = race(photos, partial(index.query, k=1, verified=True))
        report("  k=1, verified=True", ours, "pHash", theirs)
        (ours,) = race(strangers, lambda asked: index.query(asked[0], where=asked[1]))
        report("  with its object left out", ours, "pHash", theirs)


def _lacks(label: str, metadata: Mapping[str, Any]) -> bool:
    return label not in metadata.get("labels", ())


def against_flat(path: Path, asked: Sequence[Asked]) -> None:
    with Index.open(path, readonly=True) as index:
        size, flat, plain = len(index), faiss.IndexFlatIP(WIDTH), partial(search, index)
        vectors = np.random.default_rng(0).random((size, WIDTH), np.float32)
        flat.add(vectors)
        race(asked, plain)  # Both are measured with their data in memory.
        recognise = partial(plain, wanted=ONE_VERIFIED)
        stored = list(filter(recognise, asked))
        for name, call, chosen in (
            (f"search of {path.stem}", plain, asked),
            ("k=1, verified=True, where that finds one", recognise, stored),
            ("identify, of those", partial(identify, index), stored),
        ):
            ours, undetailed, theirs = race(
                chosen,
                call,
                lambda each, call=call: call(without_detail(each)),
                lambda _: flat.search(vectors[:1], K),
                clock=time.process_time,
            )
            report(name, ours, "FAISS IndexFlatIP", theirs)
            report("  with no check of detail", undetailed, "FAISS IndexFlatIP", theirs)
        for name, where in FILTERS.items():
            some, filtered = spaced(asked, 30), partial(plain, where=where)
            race(some, filtered)
            ours, theirs = race(some, filtered, plain)
            report(f"  where= {name}", ours, "no filter", theirs)
        ours, theirs = race(spaced(asked, 30), partial(plain, wanted=Selection(K, group_by="half")), plain)
        report("  group_by a field of two values", ours, "no groups", theirs)


def agreement(path: Path, kinds: Mapping[str, Sequence[Asked]]) -> None:
    with Index.open(path, readonly=True) as index:
        for kind, asked in kinds.items():
            exact: list[set[str]] = []
            taken = seconds(exact.extend, (search(index, query, exact=True) for query in asked))
            shared = [len(search(index, query) & best) / K for query, best in zip(asked, exact, strict=True)]
            if shared:
                print(
                    f"first {K} of {len(index):,} as with exact=True, {kind}: {np.mean(shared):.1%} "
                    f"of {len(asked)} queries; exact takes {taken / len(asked):.1f} s",
                    flush=True,
                )
