"""Grouping the regions of an index."""

import multiprocessing
from types import SimpleNamespace

import numpy as np
import pytest

from attnindex import Index
from attnindex.grouping import groups, methods, selection
from attnindex.vision import kmeans
from attnindex.vision.vectors import l2_normalise
from tests.support.staging import BLUE, GREEN, RED, backdrop, iou, somewhere, staged

pytestmark = [pytest.mark.prebuilt, pytest.mark.filterwarnings("error")]

COLOURS = {"r": RED, "g": GREEN, "b": BLUE}
LEFT, RIGHT = (40, 80, 120, 160), (200, 80, 280, 160)
OBJECTS = {
    f"{name}{n}": {name: somewhere(3 * n + kind)} for kind, name in enumerate(COLOURS) for n in range(6)
}
OBJECTS |= {"red and blue": {"r": LEFT, "b": RIGHT}, "green and red": {"g": LEFT, "r": RIGHT}}
PHOTOS = {
    key: staged(seed, *((COLOURS[name], box) for name, box in boxes.items()))
    for seed, (key, boxes) in enumerate(OBJECTS.items())
}
EXPECTED = sorted(sorted(key for key in OBJECTS if name in OBJECTS[key]) for name in COLOURS)
each_method = pytest.mark.parametrize("method", methods.METHODS)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("grouping") / "i.attn"
    with Index.open(path) as index:
        index.add_many(PHOTOS)
    with Index.open(path, readonly=True) as index:
        yield index


def keys(found):
    return sorted(sorted(member.key for member in group.members) for group in found)


@each_method
@pytest.mark.parametrize("n", [3, None])
def test_a_photo_is_in_the_group_of_each_of_its_objects(index, method, n):
    found = index.cluster(n, method=method)
    assert keys(found) == EXPECTED
    assert [len(group.members) for group in found] == [8, 7, 7]
    for group in found:
        (name,) = set.intersection(*(set(OBJECTS[member.key]) for member in group.members))
        assert all(iou(member.box, OBJECTS[member.key][name]) > 0.5 for member in group.members)
    assert found.thumbnail(found[0].representative.key)


def test_the_odd_member_comes_last(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many({key: PHOTOS[key] for key in ("r0", "r1", "r2", "r3", "b0")})
        (group,) = index.cluster(1)
    assert group.members[-1].key == "b0" and group.representative == group.members[0]


@each_method
@pytest.mark.slow
def test_the_order_of_adds_does_not_matter(index, tmp_path, method):
    state = np.random.get_state()[1:3]
    with Index.open(tmp_path / "i.attn") as other:
        other.add_many(dict(reversed(PHOTOS.items())))
        assert other.cluster(5, method=method) == index.cluster(5, method=method)
    np.testing.assert_equal(np.random.get_state()[1:3], state)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """An index of several chunks, which has more regions than the limit on groups, but fewer images."""
    pairs = {"rb": (RED, BLUE), "gr": (GREEN, RED), "bg": (BLUE, GREEN)}
    with Index.open(tmp_path_factory.mktemp("large") / "i.attn") as index:
        index.add_many(
            (f"{names} {n}", staged(n, (left, LEFT), (right, RIGHT))[::2, ::2])
            for names, (left, right) in pairs.items()
            for n in range(350)
        )
        assert selection.IMAGES_PER_CHUNK < len(index) < methods.MAX_PAIRWISE_POINTS < 2 * len(index)
        yield index


@each_method
@pytest.mark.slow
def test_an_index_larger_than_the_samples_is_grouped_whole(large, method):
    found = keys(large.cluster(3, method=method))
    assert len(found) == 3 and {key for group in found for key in group} == set(large)
    for group in found:
        (name,) = set.intersection(*(set(key[:2]) for key in group))
        assert len(group) > 0.99 * sum(name in key for key in large)


@pytest.mark.parametrize("method", ["kmeans", "fuzzy", "subtractive"])
def test_points_beyond_the_fitted_ones_join_the_nearest_centre(method):
    points, expected = blobs(3, each=methods.MAX_FITTED_POINTS // 2)
    labels = methods.METHODS[method](points, 3)
    assert len(set(labels)) == 3 and np.array_equal(labels, labels[expected])


@each_method
@pytest.mark.parametrize("preset", ["default", "abir", "roi", "bof"])
@pytest.mark.slow
def test_empty_single_and_uniform_indexes(tmp_path, preset, method):
    with Index.open(tmp_path / "i.attn", preset=preset) as index:
        assert index.cluster(method=method) == []
        for count in 1, 4:
            index.add_many({str(n): np.full((40, 60), 90, np.uint8) for n in range(count)})
            for n in None, 1, 3:
                assert keys(index.cluster(n, method=method)) == [index.keys()]
        index.add_many({"mottled": backdrop(0), "red": PHOTOS["r0"]})
        assert {key for group in keys(index.cluster(method=method)) for key in group} == set(index)


@each_method
def test_more_groups_than_regions_gives_one_each(index, method):
    assert {len(group.members) for group in index.cluster(10**6, method=method)} == {1}


@pytest.mark.parametrize("features", ["hmmd256", "hmmd32", "rgb216", "rgb27"])
@pytest.mark.slow
def test_roi_groups_by_each_histogram(tmp_path, features):
    with Index.open(tmp_path / "i.attn", preset="roi") as index:
        index.add_many({key: photo for key, photo in PHOTOS.items() if " " not in key})
        found = keys(index.cluster(3, features=features))
    assert [{key[0] for key in group} for group in found] == [{"b"}, {"g"}, {"r"}]


@pytest.mark.slow
def test_too_many_groups_are_refused_once_the_regions_are_counted(large):
    with pytest.raises(ValueError, match="at most 2,000 groups"):
        large.cluster(2001)


def test_too_many_images_are_refused_before_any_is_read():
    with pytest.raises(ValueError, match="at most 10,000 regions"):
        groups.group_regions(SimpleNamespace(count=10_001), None, None, "hierarchical")


def test_what_cannot_be_served_is_refused(index):
    for options, message in [
        ({"n": 0}, "at least 1"),
        ({"method": "magic"}, "'kmeans', 'fuzzy'"),
        ({"features": "rgb27"}, "preset 'default'"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.cluster(**options)
    with pytest.raises(TypeError):
        index.cluster(2.5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_cluster_after_its_parent(index):
    def check():
        assert keys(index.cluster(3)) == EXPECTED

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def blobs(count, each=40):
    random = np.random.default_rng(count)
    labels = np.arange(each * count) % count
    points = l2_normalise(random.normal(size=(count, 32))[labels] + random.normal(0, 0.3, (len(labels), 32)))
    return points.astype(np.float32), labels


@pytest.mark.parametrize("count", [2, 7, 16])
def test_clear_groups_are_counted_and_seeded(count):
    points, labels = blobs(count)
    assert methods.choose_cluster_count(points) == count
    peaks = methods.density_peaks(points, np.ones(len(points)), count)
    assert len(set(labels[kmeans.nearest_centres(peaks, points)])) == count


def test_points_with_no_groups_are_split_by_their_number():
    assert methods.choose_cluster_count(l2_normalise(np.random.default_rng(0).normal(size=(200, 32)))) == 10


def test_memberships_follow_bezdeks_formula():
    points = blobs(3)[0].astype(float)
    centres = 0.5 * points[:3]
    distances = np.linalg.norm(points[:, None] - centres, axis=2)
    ratios = (distances[:, :, None] / distances[:, None]) ** (2 / (methods.FUZZIFIER - 1))
    np.testing.assert_allclose(methods.memberships(points, centres), 1 / ratios.sum(axis=2), atol=1e-5)


def test_support_agrees_with_a_plain_reference():
    random = np.random.default_rng(0)
    offsets, owners = np.cumsum([0, *random.integers(1, 4, 9)]), np.arange(12)
    similarity = random.uniform(-1, 1, (12, offsets[-1])).astype(np.float32)
    closest = np.maximum.reduceat(similarity, offsets[:-1], axis=1).clip(0) * (1 - np.eye(12, 9))
    expected = np.sort(closest)[:, -selection.SUPPORT_NEIGHBOURS :].mean(axis=1)
    np.testing.assert_allclose(selection.support(similarity, offsets, owners), expected, atol=1e-6)


def test_a_part_of_a_kept_object_and_a_weak_region_are_passed_over():
    boxes = np.array(
        [[1, 1, 2, 2], [0, 0, 4, 4], [5, 5, 6, 6], [7, 7, 8, 8], [9, 0, 10, 1], [0, 0, 4, 4]], float
    )
    scores, attention = np.array([9, 10, 1, 1, 5, 0.1]), np.array([1, 0.9, 0.1, 0.8, 0.1, 1])
    kept = selection.strong_distinct_rows(np.array([0, 5, 6]), boxes, scores, attention)
    assert kept.tolist() == [1, 3, 4, 5]
