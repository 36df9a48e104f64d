"""Indexes that a release wrote give the hits that it gave. tools/make_fixture.py made them."""

import gzip
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np
import pytest
from skimage import data

from attnindex import Index, check_file
from attnindex.images import decode, read
from attnindex.presets.table import PRESETS, load_describer
from attnindex.search.filters import Filter
from attnindex.search.verification import Verifier
from attnindex.store import Put
from attnindex.vision.descriptors import simhash
from attnindex.vision.keypoints.detail import decode_detail
from tests.support import released
from tests.support.paths import DATA
from tests.support.released import QUERIES, K
from tests.support.staging import RED, iou, staged
from tests.support.storage import open_store, reading

pytestmark = pytest.mark.prebuilt


MODELS = {"scenes": None, "scenes-neural": released.network}
# The stored images are fixed, but a query is described anew, and its regions move with the resampling.
SCORE_TOLERANCE = 0.05


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return released.scenes(tmp_path_factory.mktemp("scenes"))


def opened(name, folder, version=1):
    path = shutil.copy(DATA / f"format-{version}-{name}.attn", folder)
    return Index.open(path, model=MODELS.get(name), readonly=True)


@pytest.mark.parametrize(("name", "version"), [*product(MODELS, [1, 2]), ("scenes", 3), ("scenes", 4)])
@pytest.mark.slow
def test_queries_give_the_released_hits(tmp_path, scenes, name, version):
    """An aligned image's score follows the verdict, which each release may fit anew. The others' stay."""
    expected, same_boxes, same_scores = (
        json.loads((DATA / f"format-{version}-{name}.json").read_text()),
        [],
        [],
    )
    with opened(name, tmp_path, version) as index:
        for query, options in QUERIES.items():
            for hit in index.query(scenes[query][0], K, **options):
                score, *box = expected[query][hit.key]
                same_boxes.append(iou(hit.box, box) > 0.7)
                if not hit.confidence:
                    same_scores.append(hit.score == pytest.approx(score, abs=SCORE_TOLERANCE))
    assert sum(same_boxes) >= 0.8 * len(QUERIES) * K and set(same_scores) == {True}


def with_its_network(blanked):
    """Restore the mobile network to a fixture that has zeros in its place, but still has its checksum."""
    pytest.importorskip("huggingface_hub", reason="needs the mobile extra")
    network, content = load_describer("mobile").network_weights, gzip.decompress(blanked.read_bytes())
    start = content.rindex(bytes(len(network)))
    return content[:start] + network + content[start + len(network) :]


@pytest.mark.parametrize(("preset", "version"), list(product(["default", "mobile"], [3, 4])))
def test_an_index_answers_as_it_did_and_takes_an_add(tmp_path, preset, version):
    path = tmp_path / "old.attn"
    if preset == "mobile":
        path.write_bytes(with_its_network(DATA / f"format-{version}-mobile.attn.gz"))
    else:
        shutil.copy(DATA / f"format-{version}-default.attn", path)
    released_hits = json.loads((DATA / f"format-{version}-{preset}.json").read_text())
    scores = {key: score for key, (score, *_) in released_hits.items()}
    with Index.open(path) as index:
        hits = index.query(released.turned_cup())
        assert index.check() == [] and (hits[0].key, hits[0].verified) == ("coffee", True)
        del scores["coffee"]  # A verified hit scores by its verdict, which each release may fit anew.
        assert {hit.key: hit.score for hit in hits[1:]} == pytest.approx(scores, abs=SCORE_TOLERANCE)
        index.add(data.coffee(), "again")
        assert list(map(set, index.duplicates())) == [{"again", "coffee"}] and index.check() == []
        with reading(index) as snapshot:
            old, new = (snapshot.description(snapshot.id_of(key)) for key in ("coffee", "again"))
        from_preview, from_original = (decode_detail(each.detail).grey for each in (old, new))
        assert from_preview.shape == from_original.shape and abs(from_preview - from_original).mean() < 4


@pytest.mark.parametrize("version", [2, 3, 4])
def test_boxes_and_dates_are_kept_and_todays_signatures_are_the_stored_ones(tmp_path, version):
    with opened("default", tmp_path, version) as index:
        assert index.check() == [] and index.get("helmet").box == (279, 344, 500, 511)
        assert index.keys(where={"time": {"$gte": date(1999, 7, 23)}}) == ["helmet"]
        assert {hit.key for hit in index.query(np.rot90(data.astronaut()), verified=True)} == {
            "astronaut",
            "helmet",
        }
        preset = load_describer("default")
        with reading(index) as snapshot:
            (today,) = preset.describe([decode(read(data.coffee()), preset.side)])
            stored = snapshot.keypoints(snapshot.id_of("coffee"))
    assert np.isin(today.keypoints.signatures, stored.signatures).mean() > 0.9


def test_the_stored_postings_are_found_in_the_middle_of_a_merge(tmp_path):
    query = load_describer("default").query(read(released.turned_cup()))
    with opened("postings", tmp_path, 4) as index, reading(index) as snapshot:
        stored = {each.segment.level for each in snapshot.postings if each.checksums is not None}
        assert len(stored) == 2 and index.check() == []
        verifier = Verifier(Filter(snapshot, None), query.description.keypoints, query.margins)
        assert verifier.candidates(1).tolist() == [snapshot.id_of("coffee")]


@pytest.mark.parametrize("version", [2, 4])
def test_the_votes_lead_to_the_verified_images(tmp_path, scenes, version):
    with opened("scenes", tmp_path, version) as index, reading(index) as snapshot:
        query = load_describer("default").query(read(scenes["cup-on-grass"][0]))
        voted = Verifier(Filter(snapshot, None), query.description.keypoints, query.margins).candidates(10)
        assert index.check() == [] and len(voted) == 10
        assert all(
            "cup" in snapshot.entry(image_id).key or "grass" in snapshot.entry(image_id).key
            for image_id in voted
        )


@pytest.mark.slow
def test_the_stored_codes_lead_to_the_best_hits(tmp_path, scenes):
    """The shortlist leaves out 88 of these images. With another rotation, it would leave out any 88."""
    with opened("scenes", tmp_path) as index:
        assert len(index) == 288
        for picture, _ in (scenes[query] for query in QUERIES):
            for focus in "object", "scene":
                best = index.query(picture, K, focus=focus, exact=True)
                assert index.query(picture, K, focus=focus) == best


@pytest.mark.parametrize("name", [*MODELS, "default", "abir", "roi", "bof"])
@pytest.mark.slow
def test_the_stored_codes_follow_from_the_regions_under_this_rotation_alone(tmp_path, monkeypatch, name):
    path, rotation = shutil.copy(DATA / f"format-1-{name}.attn", tmp_path), simhash.rotation
    assert check_file(path) == []
    monkeypatch.setattr(simhash, "rotation", lambda *shape: rotation(*shape)[:, ::-1])
    (problem,) = check_file(path)
    assert "do not follow from their regions" in problem


@pytest.mark.parametrize(
    "spoilt", [slice(None), slice(24, 26), slice(-8, None)], ids=["all", "signs", "attention"]
)
def test_check_finds_a_zeroed_code_that_has_a_right_checksum(tmp_path, spoilt):
    with Index.open(tmp_path / "new.attn") as index:
        index.add(staged(0, (RED, (30, 70, 120, 160))), key="disc")
        with reading(index) as snapshot:
            recipe, record = snapshot.header.recipe, snapshot.record(snapshot.id_of("disc"))
        code = record.description.code.copy()
        code[spoilt] = 0
        with open_store(index, readonly=False) as store:
            store.write(Put(recipe, [replace(record, description=replace(record.description, code=code))]))
        (problem,) = index.check()
    assert "'disc'" in problem


def test_only_a_sign_that_rounding_decides_may_differ(tmp_path):
    with opened("scenes", tmp_path) as index, reading(index) as snapshot:
        images = [snapshot.regions([image_id])[0] for image_id in snapshot.ids()]
    coder = PRESETS["default"].matcher.simhash
    regions = min(images, key=lambda rows: abs(coder.rotate(rows["descriptor"])).min())
    sizes = abs(coder.rotate(regions["descriptor"])).ravel()
    for bit, allowed in (sizes.argmin(), True), (np.argsort(sizes)[len(sizes) // 10], False):
        bits = np.unpackbits(coder.encode(regions))
        bits[bit] ^= 1
        assert coder.is_code_of(np.packbits(bits), regions) == allowed


def test_upkeep_loads_neither_numba_nor_a_model(tmp_path):
    code = """import sys, attnindex
index = attnindex.Index.open(sys.argv[1], readonly=True)
assert index.check() == [] and index.keys() and index.info()
assert not {"numba", "torch", "attnindex.search.retrieval"} & set(sys.modules)"""
    path = shutil.copy(DATA / "format-1-scenes-neural.attn", tmp_path)
    subprocess.run([sys.executable, "-c", code, path], check=True)
