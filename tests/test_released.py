"""Indexes that a release wrote give the hits that it gave. tools/make_fixture.py made them."""

import json
import shutil
from pathlib import Path

import pytest
import released
from released import QUERIES, K
from staging import iou

from attnindex import Index

DATA = Path(__file__).parent / "data"
MODELS = {"scenes": None, "scenes-neural": released.network}
# The stored images are fixed, but a query is described anew, and its regions move with the resampling.
SCORE_SLACK = 0.05


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return released.scenes(tmp_path_factory.mktemp("scenes"))


def opened(name, folder):
    return Index.open(shutil.copy(DATA / f"format-1-{name}.attn", folder), model=MODELS[name], readonly=True)


@pytest.mark.parametrize("name", MODELS)
def test_queries_give_the_released_hits(tmp_path, scenes, name):
    expected, same_boxes = json.loads((DATA / f"format-1-{name}.json").read_text()), []
    with opened(name, tmp_path) as index:
        for query, options in QUERIES.items():
            hits, then = index.query(scenes[query][0], K, **options), expected[query]
            scores = [score for score, *_ in then.values()]
            assert [hit.score for hit in hits] == pytest.approx(scores[:K], abs=SCORE_SLACK), query
            for hit in hits:
                score, *box = then[hit.key]
                assert hit.score == pytest.approx(score, abs=SCORE_SLACK), (query, hit.key)
                same_boxes.append(iou(hit.box, box) > 0.7)
    assert sum(same_boxes) >= 0.8 * len(QUERIES) * K


def test_the_stored_codes_lead_to_the_best_hits(tmp_path, scenes):
    """The shortlist leaves out 88 of these images. With another rotation, it would leave out any 88."""
    with opened("scenes", tmp_path) as index:
        assert len(index) == 288
        for picture, _ in (scenes[query] for query in QUERIES):
            for focus in "object", "scene":
                best = index.query(picture, K, focus=focus, exact=True)
                assert index.query(picture, K, focus=focus) == best
