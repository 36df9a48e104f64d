"""A stored box follows its object when the file is edited, and keeps no picture of what lies around it."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

from attnindex import Index
from tests.support.staging import iou

BOX = 40, 60, 360, 380


def turn(method):
    return lambda image: image.transpose(method)


@pytest.fixture
def scene():
    scene = Image.fromarray(data.gravel()).convert("RGB").resize((900, 720))
    scene.paste(Image.fromarray(data.astronaut()).resize((320, 320)), BOX[:2])
    scene.paste(Image.fromarray(data.coffee()).resize((320, 320)), (540, 340))
    return scene


EDITS = {
    **{method.name: turn(method) for method in Image.Transpose},
    "turned and halved": lambda image: image.rotate(90, expand=True).reduce(2),
    "stretched": lambda image: image.resize((700, 720)),
    "grey": ImageOps.grayscale,
    "cropped": lambda image: image.crop((20, 40, 700, 500)),
    "straightened": lambda image: image.rotate(6, Image.Resampling.BICUBIC, expand=True),
}


@pytest.mark.parametrize("previews", [True, False])
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_box_follows_its_object(tmp_path, scene, edit, previews):
    mask = Image.new("L", scene.size)
    mask.paste(255, BOX)
    scene.save(path := tmp_path / "scene.jpg")
    with Index.open(tmp_path / "i.attn", previews=previews) as index:
        key = index.add(path, metadata={"n": 1}, box=BOX)
        edit(scene).save(path)
        assert index.sync(tmp_path).added == [key]
        assert iou(index.get(key).box, edit(mask).getbbox()) > 0.9 and index.get(key).metadata == {"n": 1}


@pytest.mark.parametrize("cut_away", [False, True])
@pytest.mark.parametrize("preset", ["default", "abir"])
def test_an_object_that_is_gone_is_reported_and_its_entry_stays(tmp_path, scene, preset, cut_away):
    scene.save(path := tmp_path / "scene.jpg")
    with Index.open(tmp_path / "i.attn", preset=preset) as index:
        before = index.get(index.add(path, box=BOX))
        scene.paste(Image.fromarray(data.chelsea()).resize((320, 320)), BOX[:2])
        (scene.crop((400, 0, 900, 300)) if cut_away else scene).save(path)
        (failure,) = index.sync(tmp_path).failed
        assert "no longer found" in failure.reason and index.get(before.key) == before


def test_the_preview_shows_only_the_box(tmp_path, scene):
    scene.save(path := tmp_path / "scene.jpg")
    with Index.open(tmp_path / "i.attn") as index:
        index.add(path, "one", box=BOX)
        index.add_many([("many", path, None, BOX)])
        for _ in "as added", "rebuilt":
            for key in index:
                shown = np.array(Image.open(io.BytesIO(index.preview(key))))
                assert np.ptp(shown[:, 150:]) == np.ptp(shown[150:]) == 0 and shown[30:130, 20:120].std() > 40
            index.rebuild()
