"""A verified hit's outline, homography, straightened picture and pose, on synthetic photos."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from attnindex import Index
from attnindex.geometry.homography import project
from attnindex.geometry.planar import homography_between, planar_pose
from tests.support.prints import SIZE, TILTED, cover, frame, homography, photo, rectangle, table

CAMERA = np.array([[700, 0, 319.5], [0, 700, 239.5], [0, 0, 1]])
POINTS = np.array(rectangle((-0.09, -0.12, 0.09, 0.12)))


def seen(seed, distance=0.5):
    """A random pose of the points, and their pixels."""
    random = np.random.default_rng(seed)
    turn, translation = random.normal(0, 0.3, 3), np.append(random.normal(0, 0.02, 2), distance)
    pixels = cv2.projectPoints(np.pad(POINTS, ((0, 0), (0, 1))), turn, translation, CAMERA, None)[0][:, 0]
    return cv2.Rodrigues(turn)[0], translation, pixels


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("planar") / "i.attn") as index:
        index.add_many({"cover": cover(0), "other": cover(1)})
        yield index


@pytest.mark.parametrize("seed", range(10))
def test_the_homography_and_the_pose_of_four_points_are_opencvs(seed):
    rotation, translation, pixels = seen(seed, distance=0.4 + seed / 10)
    ours, plain = homography_between(POINTS, pixels), homography(POINTS, pixels)
    np.testing.assert_allclose(ours / ours[2, 2], plain, atol=1e-6)
    for found, wanted in zip(planar_pose(POINTS, pixels, CAMERA), (rotation, translation), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)

    noisy = pixels + np.random.default_rng(seed).normal(0, 0.3, (4, 2))
    _, turn, moved = cv2.solvePnP(np.pad(POINTS, ((0, 0), (0, 1))), noisy, CAMERA, None)
    ours = planar_pose(POINTS, noisy, CAMERA)
    np.testing.assert_allclose(ours[0], cv2.Rodrigues(turn)[0], atol=0.01)
    np.testing.assert_allclose(ours[1], moved.ravel(), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_hit_has_its_corners_to_a_part_of_a_pixel_and_its_pose_to_a_degree(index, seed):
    rotation, translation, pixels = seen(seed)
    picture = photo(table(seed), (cover(0), pixels + 0.5))
    for hit in index.identify(picture).hit, index.detect(picture, verified=True)[0]:
        assert hit.outline == frame(SIZE)
        assert abs(project(hit.homography, np.array(frame(SIZE))) - pixels - 0.5).max() < 0.5
        ours, moved = hit.pose(CAMERA.tolist(), 0.18)
        assert np.linalg.norm(cv2.Rodrigues(ours @ rotation.T)[0]) < np.radians(1)
        assert moved == pytest.approx(translation, abs=0.002)


def test_rectify_gives_the_stored_picture_back(index):
    picture, flat = photo(table(0), (cover(0), TILTED)), np.asarray(cover(0), float)
    for query in picture, picture.resize((2560, 1920)), ImageOps.mirror(picture):
        (hit,) = index.detect(query, verified=True)
        straight = hit.rectify(query)
        assert straight.dtype == np.uint8 and abs(straight - flat).mean() < 7
    assert hit.rectify(query, 60).shape == (80, 60, 3)


def test_geometry_is_refused_for_a_hit_that_is_not_verified_and_for_bad_numbers(index):
    hit, other = index.query(picture := photo(table(0), (cover(0), TILTED)))
    assert other.homography is None
    for call, message in (
        (lambda: other.rectify(picture), "not verified"),
        (lambda: other.pose(CAMERA, 1), "not verified"),
        (lambda: hit.rectify(picture, 10**6), "width"),
        (lambda: hit.pose(CAMERA, 0), "width"),
        (lambda: hit.pose(np.eye(4), 1), "camera_matrix"),
        (lambda: hit.pose(np.zeros((3, 3)), 1), "camera_matrix"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("paper", ["white", "#3c4682"])
def test_the_outline_takes_in_a_plain_margin_that_the_photo_shows(tmp_path, paper):
    book = ImageOps.expand(cover(0), (120, 160), paper)
    corners = rectangle((160, 30, 475, 450))
    with Index.open(tmp_path / "i.attn") as index:
        index.add(book)
        hit = index.identify(photo(Image.new("RGB", (640, 480), "#464870"), (book, corners))).hit
    assert abs(np.subtract(hit.query_outline, corners)).max() < 2


@pytest.mark.parametrize("ground", [table(0), Image.new("RGB", (640, 480), "white")])
def test_the_outline_leaves_out_a_studios_backdrop(tmp_path, ground):
    corners = rectangle((240, 130, 400, 343))
    with Index.open(tmp_path / "i.attn") as index:
        index.add(ImageOps.expand(cover(0), (120, 160), "white"))
        hit = index.identify(photo(ground, (cover(0), corners))).hit
    assert abs(np.subtract(hit.query_outline, corners)).max() < 2
