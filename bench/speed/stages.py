"""Where the time of one add and one query goes, by pytest-benchmark. Each round takes the next photo."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import imagehash
import pytest
from PIL import Image

from attnindex import Index
from attnindex.images import decode, encode_preview, read
from attnindex.ingest.describing import DescriptionJob, describe_jobs, origin_of, recipe_of
from attnindex.presets.default import describer as default
from attnindex.presets.table import load_describer, load_matcher
from attnindex.search.batch import Batch
from attnindex.search.budget import DEFAULT_OPTIONS
from attnindex.search.filters import Filter
from attnindex.search.options import Selection
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.search.verification import Verifier
from attnindex.store import Put, Snapshot
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.attention.objectness import objectness
from attnindex.vision.descriptors.appearance import describe_appearance
from attnindex.vision.keypoints.extraction import STORED_EXTRACTION, find_keypoints
from attnindex.vision.query import Query
from attnindex.vision.regions.objects import find_objects
from attnindex.vision.regions.packing import pack_regions
from bench.speed.variations import typical_jpegs

PRESET = load_describer("default")
MATCHER = load_matcher("default")
KEYS = map(str, count())


def _commit(photo: Any) -> None:
    photo.index._store.write(Put(recipe_of(PRESET), [replace(photo.record, key=next(KEYS))]))


def _verifier(snapshot: Snapshot, query: Query) -> Verifier:
    return Verifier(Filter(snapshot, None), query.description.keypoints, query.margins)


def _shortlist(scorer: Scorer) -> Any:
    size = scorer.snapshot.count
    return scorer.candidates(
        Filter(scorer.snapshot, None), DEFAULT_OPTIONS.budget(size, size, 10, MATCHER.shortlist)
    )


ADD: dict[str, Callable[[Any], object]] = {
    "read and decode": lambda p: decode(read(p.file), PRESET.side),
    "42 maps and Itti-Koch": lambda p: attend(feature_maps(p.pixels)),
    "border cues": lambda p: objectness(p.pixels, p.segmentation.attention.saliency),
    "regions": lambda p: find_objects(p.maps, default.MAX_OBJECTS),
    "descriptors": lambda p: describe_appearance(p.pixels, p.segmentation.regions),
    "rows and code": lambda p: PRESET.simhash.encode(
        pack_regions(p.segmentation.regions, p.descriptors, p.segmentation.attention)
    ),
    "keypoints": lambda p: find_keypoints(p.picture, p.pixels, p.segmentation.weights, STORED_EXTRACTION),
    "preview": lambda p: encode_preview(p.picture),
    "durable commit": _commit,
    "all of add": lambda p: p.index.add(p.file, next(KEYS)),
    "pHash": lambda p: imagehash.phash(Image.open(p.file)),
}
QUERY: dict[str, Callable[[Any], object]] = {
    "decode and describe": lambda p: PRESET.query(read(p.file)),
    "scan": lambda p: _shortlist(p.search),
    "fetch the shortlist": lambda p: Batch.load(p.search.snapshot, p.ids),
    "top-down and IRM": lambda p: p.search.compare(p.batch),
    "votes": lambda p: _verifier(p.search.snapshot, p.query).candidates(DEFAULT_OPTIONS.min_aligned),
    "verification": lambda p: _verifier(p.search.snapshot, p.query).best(p.voted),
    "all of the search": lambda p: Search(p.search, Filter(p.search.snapshot, None)).find(Selection(10)),
}


@pytest.fixture(scope="module")
def photos(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Any]]:
    def prepared(file: Path) -> SimpleNamespace:
        source = read(file)
        query = PRESET.query(source)
        segmentation, search = query.segmentation, Scorer(snapshot, MATCHER, query)
        ids = _shortlist(search)
        return SimpleNamespace(
            file=file,
            index=index,
            picture=decode(source, PRESET.side),
            query=query,
            segmentation=segmentation,
            pixels=segmentation.pixels,
            maps=objectness(segmentation.pixels, segmentation.attention.saliency),
            descriptors=query.description.regions["descriptor"],
            record=describe_jobs(PRESET, True, [DescriptionJob("", None, origin_of(source), source)])[0],
            search=search,
            ids=ids,
            voted=_verifier(snapshot, query).candidates(DEFAULT_OPTIONS.min_aligned),
            batch=Batch.load(snapshot, ids),
        )

    with (
        Index.open(tmp_path_factory.mktemp("stages") / "added.attn") as index,
        Index.open(pytestconfig.getoption("--index"), readonly=True) as large,
        large._reading() as (snapshot, _),
    ):
        yield [prepared(file) for file in typical_jpegs(pytestconfig.getoption("--data"), 40)]


@pytest.mark.parametrize(("group", "stage"), [*(("add", s) for s in ADD), *(("query", s) for s in QUERY)])
def test_stage(benchmark: Any, photos: list[Any], group: str, stage: str) -> None:
    work, turns = (ADD | QUERY)[stage], cycle(photos)
    benchmark.group = group
    benchmark.pedantic(lambda: work(next(turns)), rounds=120, warmup_rounds=5)
