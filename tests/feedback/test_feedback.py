"""Relevance feedback: marks, ignored regions, and the learners."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from attnindex import Index
from attnindex.feedback.bags import Bags
from attnindex.feedback.examples import Examples
from attnindex.feedback.marks import LEARNERS
from attnindex.feedback.swarm import leave_one_out_values, minimise, tune_svm
from attnindex.vision.vectors import l2_normalise
from tests.support.staging import BLUE, GREEN, RED, YELLOW, iou, somewhere, staged

pytestmark = [pytest.mark.prebuilt, pytest.mark.filterwarnings("error")]

COLOURS = {"red": RED, "green": GREEN, "blue": BLUE, "yellow": YELLOW}
LEFT, RIGHT = (40, 80, 120, 160), (200, 80, 280, 160)
BOTH = staged(99, (RED, LEFT), (BLUE, RIGHT))
PHOTOS = {
    f"{name}{n}": staged(10 * n + kind, (colour, somewhere(10 * n + kind)))
    for kind, (name, colour) in enumerate(COLOURS.items())
    for n in range(6)
}
each_learner = pytest.mark.parametrize("feedback", LEARNERS)


def filled(path, photos, **options):
    index = Index.open(path, **options)
    index.add_many([(key, photo, {"last": key[-1]}) for key, photo in photos.items()])
    return index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with filled(tmp_path_factory.mktemp("feedback") / "i.attn", PHOTOS) as index:
        yield index


def colours(hits):
    return {hit.key[:-1] for hit in hits}


@each_learner
@pytest.mark.parametrize(("wanted", "other"), [("red", "blue"), ("blue", "red")])
def test_one_mark_of_either_kind_tells_which_object_is_wanted(index, feedback, wanted, other):
    # Blurred, so that the learner decides. A verified disc is lifted unless a mark aligns at its place.
    query = Image.fromarray(BOTH).filter(ImageFilter.GaussianBlur(2))
    assert colours(index.query(query, 6, relevant=[f"{wanted}0"], feedback=feedback)) == {wanted}
    assert colours(index.query(query, 6, irrelevant=[f"{other}0"], feedback=feedback)) == {wanted}


@each_learner
def test_a_wrong_mark_does_not_lead_the_ranking(index, feedback):
    marks = {"relevant": ["red0", "red1", "red2", "green0"], "irrelevant": ["blue0", "red3"]}
    assert colours(index.query(BOTH, 6, **marks, feedback=feedback)[4:]) == {"red"}


@each_learner
def test_marked_images_come_first_and_last(index, feedback):
    hits = index.query(BOTH, 99, relevant={"green1", "green0"}, irrelevant=iter(["red0"]), feedback=feedback)
    assert [(h.key, h.score) for h in hits[:2] + hits[-1:]] == [("green0", 1), ("green1", 1), ("red0", 0)]
    scores = [hit.score for hit in hits[2:-1]]
    assert len(hits) == len(PHOTOS) and scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] < scores[0] < 1


def test_marks_tell_which_region_of_a_marked_image_is_wanted(tmp_path):
    pairs = {
        "a": staged(50, (GREEN, LEFT), (BLUE, RIGHT)),
        "b": staged(51, (YELLOW, LEFT), (GREEN, RIGHT)),
        "c": staged(52, (GREEN, LEFT), (RED, RIGHT)),
    }
    with filled(tmp_path / "i.attn", PHOTOS | pairs) as index:
        # Blurred, so that geometry verifies neither disc and the marks alone place the hits.
        query = Image.fromarray(staged(53, (GREEN, LEFT), (BLUE, RIGHT))).filter(ImageFilter.GaussianBlur(5))
        hits = index.query(query, 9, relevant=pairs)
    assert all(iou(hit.box, box) > 0.5 for hit, box in zip(hits[:3], (LEFT, RIGHT, LEFT), strict=True))
    assert colours(hits[3:]) == {"green"}


@pytest.mark.slow
def test_marks_steer_the_shortlist(tmp_path):
    # There are more red discs than the shortlist holds, so the query alone would bring in no other colour.
    reds = {f"more red {n}": staged(n, (RED, somewhere(n)))[::4, ::4] for n in range(100, 350)}
    marks = {"relevant": ["green0", "green1", "green2", "green3", "yellow0"], "irrelevant": ["red0", "red2"]}
    with filled(tmp_path / "i.attn", PHOTOS | reds) as index:
        hits = index.query(PHOTOS["red1"], 7, **marks)
        assert [hit.key for hit in hits[:5]] == marks["relevant"] and colours(hits[5:]) == {"green"}
        exact = index.query(PHOTOS["red1"], 7, **marks, exact=True)  # It meets more rivals.
        assert [(hit.key, hit.score) for hit in hits] == [(hit.key, hit.score) for hit in exact]


@pytest.mark.parametrize("where", [{"last": "2"}, lambda metadata: metadata["last"] == "2"])
def test_where_holds_for_marked_images_too(index, where):
    hits = index.query(BOTH, relevant=["blue0"], irrelevant=["red0"], where=where)
    assert hits[0].key == "blue2" and sorted(hit.key for hit in hits) == sorted(f"{c}2" for c in COLOURS)


@each_learner
@pytest.mark.slow
def test_the_order_of_adds_and_of_marks_does_not_matter(index, tmp_path, feedback):
    state, marks = np.random.get_state()[1:3], ["red0", "red1", "blue2"]
    with filled(tmp_path / "i.attn", dict(reversed(PHOTOS.items()))) as other:
        hits = other.query(BOTH, 99, relevant=marks[::-1] * 2, feedback=feedback)
    assert hits == index.query(BOTH, 99, relevant=marks, feedback=feedback)
    np.testing.assert_equal(np.random.get_state()[1:3], state)


@pytest.mark.parametrize("options", [{}, {"box": RIGHT}, {"focus": "scene"}, {"significance": "av-ipf"}])
@pytest.mark.parametrize("preset", ["default", "abir", "roi", "bof"])
@pytest.mark.slow
def test_every_preset_learns_on_tiny_and_uniform_indexes(tmp_path, preset, options):
    with filled(tmp_path / "i.attn", {"a": BOTH}, preset=preset) as index:
        for feedback in LEARNERS:
            assert index.query(BOTH, relevant=["a"], feedback=feedback, **options)[0].score == 1
            assert index.query(BOTH, irrelevant=["a"], feedback=feedback, **options)[0].score == 0
        index.add_many(dict.fromkeys("bcd", BOTH))
        for feedback in LEARNERS:
            hits = index.query(BOTH, relevant=["d"], irrelevant=["a"], feedback=feedback, **options)
            assert [hit.key for hit in hits] == list("dbca") and hits[1].score == hits[2].score


@pytest.mark.parametrize(("preset", "features"), [("abir", None), ("abir", "colour"), ("roi", "rgb27")])
@pytest.mark.slow
def test_marks_work_in_other_spaces(tmp_path, preset, features):
    with filled(tmp_path / "i.attn", PHOTOS, preset=preset) as index:
        hits = index.query(BOTH, 5, relevant=["blue0", "blue1"], irrelevant=["red0"], features=features)
    assert colours(hits) == {"blue"}


@pytest.mark.parametrize("preset", ["default", "abir", "roi"])
@pytest.mark.slow
def test_ignored_regions_drop_out(tmp_path, preset):
    with filled(tmp_path / "i.attn", PHOTOS, preset=preset) as index:
        assert colours(index.query(BOTH, 3, ignore=[LEFT])) == {"blue"}
        assert colours(index.query(BOTH, 3, ignore=[RIGHT])) == {"red"}
        assert colours(index.query(BOTH, 3, ignore=[RIGHT], irrelevant=["green0"])) == {"red"}
        why = index.explain(BOTH, "red0", ignore=[RIGHT])
        assert sum(pair.weight for pair in why.pairs) == pytest.approx(1)
        with pytest.raises(ValueError, match="cover all"):
            index.query(BOTH, ignore=[(0, 0, 320, 240)])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"relevant": ["nothing"]}, KeyError, "nothing"),
        ({"irrelevant": ["red0", "nothing"]}, KeyError, "nothing"),
        ({"relevant": ["red0"], "irrelevant": ["red0"]}, ValueError, "'red0' is marked both"),
        ({"relevant": "red0"}, TypeError, "list of keys"),
        ({"irrelevant": [3]}, TypeError, "text, not int"),
        ({"feedback": "magic"}, ValueError, "'move', 'svm', 'swarm'"),
    ],
)
def test_bad_marks_are_refused(index, options, error, message):
    with pytest.raises(error, match=message):
        index.query(BOTH, **options)


def test_no_marks_make_a_plain_query(index):
    assert index.query(BOTH, relevant=[], feedback="swarm") == index.query(BOTH)


def test_attending_agrees_with_a_plain_reference():
    random, offsets = np.random.default_rng(0), np.array([0, 3, 4, 9])
    vectors, prior = l2_normalise(random.normal(size=(9, 7))).astype(np.float32), random.random(9)
    targets = l2_normalise(random.normal(size=(3, 7)))
    significance, pooled = Bags(vectors, offsets, prior).attend(targets, 0.2)
    for image, rows in enumerate(np.split(np.arange(9), offsets[1:-1])):
        weights = prior[rows] * np.exp(vectors[rows] @ targets[image] / 0.2)
        np.testing.assert_allclose(significance[rows], weights / weights.sum(), rtol=1e-4)
        np.testing.assert_allclose(pooled[image], l2_normalise(weights @ vectors[rows]), atol=1e-5)


def test_features_on_which_relevant_images_agree_weigh_more():
    right, others = np.random.default_rng(0).normal(size=(2, 20, 3))
    right[:, 1] = 0.5
    weights = Examples(right, others[:5], others[5:]).feature_weights()
    assert weights[1] > 1.2 * max(weights[0], weights[2])


def test_left_out_values_equal_those_of_training_again():
    random = np.random.default_rng(0)
    vectors, labels, penalties = random.normal(size=(8, 4)), random.choice([-1, 1], 8), random.random(8) + 1
    kernel = vectors @ vectors.T
    for left, value in enumerate(leave_one_out_values(kernel, labels, penalties)):
        rest = np.arange(8) != left
        dual = np.linalg.solve(kernel[rest][:, rest] + np.diag(1 / penalties[rest]), labels[rest])
        assert value == pytest.approx(kernel[left, rest] @ dual)


def test_the_swarm_nears_a_minimum():
    best = np.array([0.6, -0.4])
    assert np.linalg.norm(minimise(lambda place: np.square(place - best).sum(), 2) - best) < 0.15


def test_the_swarm_drops_contradicting_marks():
    noise, (here, there) = np.random.default_rng(0).normal(0, 0.03, (60, 16)), np.eye(16)[:2]
    near, far = l2_normalise(here + noise[:10]), l2_normalise(there + noise[10:])
    kept, _ = tune_svm(Examples(near[:3], np.vstack([near[3:5], far[:6]]), far[6:]))
    assert len(kept.relevant) == 3 and (kept.irrelevant @ here < 0.5).all()


@pytest.mark.slow
def test_marks_and_groups_work_with_a_network(tmp_path):
    def network(rgb):
        return np.sin(rgb[10::20, 10::20] / 255 @ np.random.default_rng(0).normal(0, 3, (3, 24)))

    with filled(tmp_path / "i.attn", PHOTOS, preset="neural", model=network) as index:
        assert colours(index.query(BOTH, 6, relevant=["blue0"], irrelevant=["red0"])) == {"blue"}
        assert [len(colours(group.members)) for group in index.cluster(4)] == [1] * 4
