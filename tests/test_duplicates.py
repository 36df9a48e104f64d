"""Copies of one photograph, and the pictures that must never be taken for them."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from prints import cover, photo, rectangle, table

from attnindex import Index
from attnindex.jobs.duplicates.overlay import Overlay


def original(seed):
    return cover(seed, (480, 360))


def jpeg(picture, quality=90):
    picture.save(data := io.BytesIO(), "JPEG", quality=quality)
    return data.getvalue()


def stamped(picture):
    ImageDraw.Draw(picture).text((90, 170), "PROOF", "white", font_size=48)
    return picture


EDITS = {
    "equal": lambda picture: picture,
    "smaller": lambda picture: picture.resize((300, 225)),
    "recompressed": lambda picture: Image.open(io.BytesIO(jpeg(picture, 25))),
    "stamped": stamped,
    "cropped": lambda picture: picture.crop((70, 20, 440, 300)),
    "turned": lambda picture: picture.rotate(270, expand=True),
    "mirrored": ImageOps.mirror,
    "screenshot": lambda picture: ImageOps.pad(picture, (400, 860), color=(20, 20, 24)),
}


@pytest.fixture
def groups(tmp_path):
    def find(pictures, previews=True, **options):
        with Index.open(tmp_path / f"{len(list(tmp_path.iterdir()))}.attn", previews=previews) as index:
            index.add_many([(key, jpeg(picture), {"key": key}) for key, picture in pictures.items()])
            return index.duplicates(**options)

    return find


@pytest.mark.parametrize("previews", [True, False])
@pytest.mark.slow
def test_every_kind_of_copy_is_found(groups, previews):
    pictures = {f"{name} 0": original(n) for n, name in enumerate(EDITS)}
    pictures |= {f"{name} 1": edit(original(n)) for n, (name, edit) in enumerate(EDITS.items())}
    found = groups(pictures | {"alone": original(50)}, previews)
    assert sorted(map(sorted, found)) == [[f"{name} 0", f"{name} 1"] for name in sorted(EDITS)]


def test_the_largest_comes_first_whatever_the_order_and_the_workers(groups):
    pictures = {str(width): original(0).resize((width, width * 3 // 4)) for width in (320, 640, 200, 480)}
    steps = []
    assert groups(pictures, progress=lambda *step: steps.append(step)) == [["640", "480", "320", "200"]]
    assert groups(dict(reversed(pictures.items())), workers=1) == [["640", "480", "320", "200"]]
    assert steps == [(done, 4) for done in range(1, 5)]
    assert groups(pictures, where={"key": {"$in": ["200", "320"]}}) == [["320", "200"]]


def with_ball(colour):
    picture = original(1)
    ImageDraw.Draw(picture).ellipse((190, 130, 290, 230), colour)
    return picture


WALL = cover(2, (900, 600))
OTHER_SHOTS = {
    "another angle": (
        WALL,
        photo(table(0, WALL.size), (WALL, ((-20, -30), (930, -5), (915, 610), (-5, 640)))),
    ),
    "a pan": (WALL.crop((0, 0, 640, 480)), WALL.crop((150, 60, 790, 540))),
    "a zoom": (WALL, WALL.crop((150, 100, 750, 500)).resize(WALL.size)),
    "another thing in one place": (with_ball("yellow"), with_ball("blue")),
    "blank pages": (Image.new("RGB", (400, 560), "white"), Image.new("RGB", (400, 560), "white")),
    "one frame": tuple(photo(WALL, (original(n), rectangle((150, 100, 750, 500)))) for n in (3, 4)),
}


@pytest.mark.parametrize("previews", [True, False])
@pytest.mark.parametrize("case", OTHER_SHOTS)
@pytest.mark.slow
def test_other_shots_are_no_copies(groups, case, previews):
    assert groups(dict(zip("ab", OTHER_SHOTS[case], strict=True)), previews) == []


def test_a_collage_does_not_join_its_parts(groups):
    collage = Image.fromarray(np.hstack([original(5), original(6)]))
    assert groups({"collage": collage, "left": original(5)}) == [["collage", "left"]]
    assert groups({"collage": collage, "left": original(5), "right": original(6)}) == []


def test_objects_of_one_photo_are_no_copies(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many(
            [("whole", WALL), ("a", WALL, None, (0, 0, 500, 500)), ("b", WALL, None, (9, 9, 500, 500))]
        )
        assert index.duplicates() == []


def test_a_preset_without_keypoints_finds_equal_files(tmp_path):
    with Index.open(tmp_path / "i.attn", preset="roi") as index:
        assert index.duplicates() == []
        index.add_many({"a": original(0), "b": original(0), "c": original(1)})
        assert index.duplicates() == [["a", "b"]]


@pytest.mark.parametrize("mirrored", [False, True])
def test_an_overlay_is_undone_by_its_inverse(mirrored):
    overlay, points = Overlay(0.3 - 1.2j, 40 + 7j, mirrored), np.array([0, 5 + 9j, -3j])
    assert overlay.inverse().forward(overlay.forward(points)) == pytest.approx(points)
