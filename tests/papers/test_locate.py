"""Finding an object inside one image."""

import io
import math

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from attnindex import ImageError, locate
from attnindex.images import Picture
from attnindex.papers.ozyer.locating import areas
from attnindex.papers.ozyer.locating.sampler import PatchSampler
from attnindex.papers.ozyer.locating.template import Template
from tools.datasets.labelled import iou

FACE = (170, 60, 280, 180)  # In the astronaut's photo.
ARROW = np.array([(-28, -7), (4, -7), (4, -24), (30, 0), (4, 24), (4, 7), (-28, 7)])
WHITE = (250, 250, 250)


def field(arrows, size=(640, 420)):
    """Draw an arrow at each (x, y, angle, colour) on a mottled ground."""
    mottle = np.random.default_rng(0).integers(90, 120, (size[1] // 8, size[0] // 8, 3), np.uint8)
    pixels = cv2.resize(mottle, size)
    for x, y, angle, colour in arrows:
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        cv2.fillPoly(pixels, [(ARROW @ turn + (x, y)).round().astype(np.int32)], colour, cv2.LINE_AA)
    return pixels


def example(colour=WHITE):
    return field([(32, 32, 0, colour)], (64, 64))


def is_at(match, x, y):
    x0, y0, x1, y1 = match.box
    return math.dist(((x0 + x1) / 2, (y0 + y1) / 2), (x, y)) < 6


@pytest.mark.slow
def test_a_part_of_a_photo_is_found_where_it_is():
    matches = locate(data.astronaut(), data.astronaut(), 5, FACE)
    assert iou(matches[0].box, FACE) > 0.9 and matches[0].score > 0.95 > matches[1].score + 0.1
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    assert len(matches) == 5 and all(0 <= side <= 512 for match in matches for side in match.box)


@pytest.mark.slow
def test_a_close_up_is_found_small_and_turned():
    scene = data.coffee()
    scene[300:355, 40:100] = cv2.resize(np.rot90(data.astronaut()[60:180, 170:280]), (60, 55))
    (match,) = locate(cv2.resize(data.astronaut()[60:180, 170:280], (880, 960)), scene, 1)
    assert iou(match.box, (40, 300, 100, 355)) > 0.7


@pytest.mark.slow
def test_objects_on_seams_and_corners_are_found_once_each():
    template = Template(PatchSampler(Picture(example(), (64, 64))), example())
    seam = round(template.core * template.step)
    places = [(seam, seam), (seam, 100), (100, seam), (seam + 130, 250), (32, 32)]
    scene = field([(x, y, 0.9 * n, WHITE) for n, (x, y) in enumerate(places)], (720, 560))
    cv2.circle(scene, (250, 200), 26, WHITE, cv2.FILLED)
    matches = locate(example(), scene, 12)
    for x, y in places:
        assert [is_at(match, x, y) for match in matches[:5]].count(True) == 1
        assert not any(is_at(match, x, y) for match in matches[5:])


@pytest.mark.slow
def test_colour_tells_equal_shapes_apart():
    red, blue = (230, 40, 40), (40, 40, 230)
    scene = field([(100, 100, 0, red), (240, 100, 0, blue)], (320, 200))
    assert is_at(locate(example(red), scene)[0], 100, 100) and is_at(
        locate(example(blue), scene)[0], 240, 100
    )


@pytest.mark.slow
def test_the_mask_says_where_to_look():
    scene = field([(80, 100, 0, WHITE), (240, 100, 1, (200, 200, 200))], (320, 200))
    mask, file = np.zeros((200, 320), bool), io.BytesIO()
    mask[:, 160:] = True
    Image.fromarray(mask).save(file, "PNG")
    assert is_at(locate(example(), scene)[0], 80, 100)
    matches = locate(example(), scene, mask=mask)
    assert is_at(matches[0], 240, 100) and all(m.box[0] + m.box[2] >= 2 * 160 - 1 for m in matches)
    assert locate(example(), scene, mask=file) == locate(example(), scene, mask=mask[::8, ::8] * 1) == matches
    assert locate(example(), scene, mask=np.zeros_like(mask)) == []


@pytest.mark.slow
def test_of_too_many_areas_the_most_salient_are_searched():
    scene = cv2.resize(
        field([(1900, 1300, 2, WHITE)], (2400, 1600)), (1024, 683), interpolation=cv2.INTER_AREA
    )
    found = list(areas.salient_areas(scene, (2400, 1600), [800, 20], np.ones((1, 1), bool)))
    assert len(found) == areas.MAX_AREAS and [scale for scale, _, _ in found].count(0) == 6
    assert math.dist(found[6][1:], (1900, 1300)) < 40


@pytest.mark.slow
def test_every_form_of_a_scene_gives_the_same_matches():
    scene, file, exif = field([(80, 100, 1, WHITE)], (320, 200)), io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(scene)).save(file, "PNG", exif=exif)
    assert locate(example(), file, 3) == locate(example(), scene / 255, 3) == locate(example(), scene, 8)[:3]


def test_the_example_may_fill_the_scene_or_exceed_it():
    for scene in example(), cv2.resize(example(), (32, 32)):
        assert iou(locate(example(), scene)[0].box, (0, 0, *scene.shape[:2])) > 0.8


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 200)])
def test_a_blank_scene_has_no_matches(shape):
    assert locate(example(), np.full(shape, 100, np.uint8)) == []


@pytest.mark.parametrize("box", [(30, 30, 31, 31), (0, 30, 64, 32), (0, 0, 8, 8)])
@pytest.mark.slow
def test_degenerate_examples_give_sound_matches(box):
    for match in locate(example(), field([(60, 50, 0, WHITE)], (120, 96)), box=box):
        x0, y0, x1, y1 = match.box
        assert 0 <= x0 < x1 <= 120 and 0 <= y0 < y1 <= 96 and 0 <= match.score <= 1


def test_patches_are_cut_where_they_are_asked_for():
    pixels = data.astronaut()
    sampler, part = PatchSampler(Picture(pixels, (1024, 1024))), pixels[64:192, 128:256]
    expected = cv2.resize(part, (32, 32), interpolation=cv2.INTER_AREA).astype(int)
    for quarters in range(4):
        view = sampler.sample(384, 256, (256, 256), (32, 32), quarters * math.pi / 2)
        assert abs(view - np.rot90(expected, quarters)).max() <= 2


def test_bad_arguments():
    with pytest.raises(ValueError, match="k must"):
        locate(example(), example(), 0)
    with pytest.raises(ValueError, match="outside"):
        locate(example(), example(), box=(70, 70, 90, 90))
    with pytest.raises(ValueError, match="proportions"):
        locate(example(), example(), mask=np.ones((20, 64), bool))
    with pytest.raises(ImageError):
        locate(example(), b"not an image")
