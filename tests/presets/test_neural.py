"""The neural preset with an application's own function, which needs neither torch nor a download."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np
import pytest

from attnindex import Index, PresetError, find_regions
from attnindex.geometry.windows import WHOLE
from attnindex.presets.neural.features import region_features
from attnindex.presets.neural.layout import ZERO_POINT
from attnindex.presets.neural.network import Features
from attnindex.vision.description import ATTENDED
from attnindex.vision.regions.masks import RegionMask
from tests.support.staging import BLUE, GREEN, RED, iou, somewhere, staged

COLOURS = {"red": RED, "green": GREEN, "blue": BLUE}
PICTURES = {
    f"{name}-{seed}": staged(seed, (colour, somewhere(seed)))
    for name, colour in COLOURS.items()
    for seed in range(3)
}
QUERY = staged(9, (GREEN, (100, 60, 200, 160)))


def toy_network(rgb, seed=0, shape=(12, 16, 24)):
    """Random features of each patch's mean colour."""
    colours = cv2.resize(rgb, shape[1::-1], interpolation=cv2.INTER_AREA) / 255
    return np.sin(colours @ np.random.default_rng(seed).normal(0, 3, (3, shape[2])))


def open_neural(path, model=toy_network):
    return Index.open(path, preset="neural", model=model)


@pytest.fixture
def path(tmp_path):
    with open_neural(tmp_path / "own.attn") as index:
        index.add_many(PICTURES)
    return tmp_path / "own.attn"


@pytest.mark.parametrize("shape", [(12, 16, 24), (1, 1, 5), (2, 40, 1), (7, 7, 700), (240, 320, 3)])
@pytest.mark.slow
def test_a_grid_of_any_shape_finds_and_places_the_object(tmp_path, shape):
    with open_neural(tmp_path / "a.attn", lambda rgb: toy_network(rgb, shape=shape)) as index:
        index.add_many(PICTURES)
        for options in {}, {"box": (100, 60, 200, 160)}, {"ignore": [(0, 0, 60, 240)]}:
            hits = index.query(QUERY, 3, **options)
            assert sorted(hit.key for hit in hits) == ["green-0", "green-1", "green-2"]
            assert all(iou(hit.box, somewhere(int(hit.key[-1]))) > 0.4 for hit in hits)
        assert index.query(PICTURES["red-1"], 1)[0].score == pytest.approx(1, abs=1e-5)


def test_the_network_decides_against_appearance(tmp_path):
    def red_is_green(rgb):
        return toy_network(np.dstack([*[rgb[..., :2].max(axis=2)] * 2, rgb[..., 2]]))

    def blue_is_green(rgb):
        return red_is_green(rgb[..., ::-1])

    for model, expected in (red_is_green, "red-0"), (blue_is_green, "blue-0"):
        with open_neural(tmp_path / expected, model) as index:
            index.add_many({key: PICTURES[key] for key in ("red-0", "blue-0")})
            assert index.query(QUERY)[0].key == expected


def test_each_image_and_query_takes_one_pass(tmp_path):
    seen = []
    with open_neural(tmp_path / "a.attn", lambda rgb: seen.append(rgb) or toy_network(rgb)) as index:
        seen.clear()
        index.add_many(PICTURES)
        index.query(QUERY)
    assert [(rgb.shape, rgb.dtype) for rgb in seen] == [((240, 320, 3), np.uint8)] * (len(PICTURES) + 1)


def test_a_function_may_overwrite_its_input_and_its_output(path, tmp_path):
    buffer = np.empty((12, 16, 24), np.float32)

    def careless(rgb):
        buffer[:], rgb[:] = toy_network(rgb), 0
        return buffer

    with open_neural(tmp_path / "b.attn", careless) as index, open_neural(path) as careful:
        index.add_many(PICTURES, workers=1)
        assert index.query(QUERY) == careful.query(QUERY)


@pytest.mark.parametrize(
    "other",
    [
        lambda rgb: toy_network(rgb, seed=1),
        lambda rgb: toy_network(rgb[..., ::-1]),
        lambda rgb: toy_network(rgb, shape=(6, 8, 24)),
        lambda rgb: (toy_network(rgb), np.ones(24)),
    ],
)
def test_another_function_of_the_same_name_and_width_is_refused(path, other):
    other.__qualname__ = toy_network.__qualname__
    with pytest.raises(PresetError, match="rebuild"):
        Index.open(path, model=other)
    with open_neural(path.with_name("b.attn"), other) as index, pytest.raises(PresetError, match="rebuild"):
        index.merge(path)


def test_the_same_function_is_accepted_under_another_name_and_rounding(path):
    def in_half_precision(rgb):
        return toy_network(rgb).astype(np.float16)

    with Index.open(path, model=in_half_precision) as index:
        index.add(QUERY, "new")
        assert index.query(QUERY)[0].key == "new"
    with open_neural(path.with_name("b.attn"), in_half_precision) as index:
        assert len(index.merge(path).added) == len(PICTURES) + 1


def test_without_its_function_an_index_can_be_kept_but_not_searched(path):
    with Index.open(path) as index:
        for describe in index.query, index.add, lambda image: index.add_many([image]):
            with pytest.raises(PresetError, match=r"function toy_network.*model=function"):
                describe(QUERY)
        index.remove("red-0")
        assert len(index.cluster(3)) == 3
        assert index.check() == []


def test_rebuild_changes_the_model(path):
    def other(rgb):
        return toy_network(rgb, seed=1, shape=(8, 8, 10))

    with Index.open(path) as index:
        index.rebuild(model=other)
        assert index.query(QUERY)[0].key.startswith("green")
    with pytest.raises(PresetError):
        Index.open(path, model=toy_network)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (np.ones((256, 384)), r"\(256, 384\)"),
        (np.ones((0, 4, 4)), r"\(0, 4, 4\)"),
        (None, r"shape is \(\)"),
        ({"tokens": 1}, "grid of numbers"),
        ((np.ones((4, 4, 8)), np.ones(7)), r"\(4, 4, 8\) and \(7,\)"),
        (np.full((4, 4, 8), np.nan), "NaN"),
    ],
)
def test_a_bad_answer_is_named_before_a_file_is_made(tmp_path, answer, cause):
    with pytest.raises(PresetError, match=cause):
        open_neural(tmp_path / "a.attn", lambda _: answer)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_process_pool_gives_the_same_index(path):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as executor, open_neural(path.with_name("b.attn")) as index:
        index.add_many(PICTURES, executor=executor, workers=1)
        with open_neural(path) as threaded:
            assert index.query(QUERY) == threaded.query(QUERY)


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(PresetError, match=r"pip install 'attnindex\[neural\]'"):
        Index.open(tmp_path / "a.attn", preset="neural")
    assert not list(tmp_path.iterdir())
    assert [r.box for r in find_regions(QUERY, "neural")] == [r.box for r in find_regions(QUERY)]


@pytest.mark.slow
def test_torch_is_not_imported_for_the_default_or_a_function(tmp_path):
    code = """
import sys, numpy as np
from attnindex import Index
picture = np.zeros((40, 40, 3), np.uint8)
for name, options in ("a", {}), ("b", {"preset": "neural", "model": lambda rgb: rgb[::20, ::20]}):
    with Index.open(name, **options) as index:
        index.add(picture)
        assert index.query(picture)[0].score > 0.999
assert not {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)


@pytest.fixture
def thing_on_ground():
    grid = np.tile(np.float32([1, 0, 0]), (8, 8, 1))
    grid[3:5, 3:5] = 0, 1, 0
    return grid


def test_pooling_leaves_out_the_background_within_a_loose_region(thing_on_ground):
    def pooled(grid, box, scene=((1, 1),), summary=(0, 0, 1)):
        regions = [RegionMask(WHOLE, np.float32(scene), 1, (0, 0))] * 2
        regions.append(RegionMask(box, np.ones((1, 1), np.float32), 1, (0, 0)))
        vectors, contrasts = region_features(Features(grid, np.float32(summary)), regions)
        return vectors.astype(int) - ZERO_POINT, contrasts[-1]

    tight, fully = pooled(thing_on_ground, (3 / 8, 3 / 8, 5 / 8, 5 / 8))
    loose, partly = pooled(thing_on_ground, (2 / 8, 2 / 8, 6 / 8, 6 / 8))
    assert abs(tight - loose).max() <= 1
    assert (fully, partly) == (255, pytest.approx(255 / 4, abs=3))

    # The summary has seen all of the picture, so it counts only when no part is ignored.
    for scene, counts in (((1, 1),), True), (((1, 0),), False):
        a, b = (pooled(thing_on_ground, WHOLE, scene, summary)[0] for summary in np.eye(3)[1:])
        assert (a[ATTENDED] != b[ATTENDED]).any() == counts
