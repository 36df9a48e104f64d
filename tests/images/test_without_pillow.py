"""Searching with arrays needs no Pillow, which a browser lacks."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

from attnindex import Index
from attnindex.images import decode, read

pytestmark = pytest.mark.prebuilt


SEARCHES = """
import numpy as np
from attnindex import Index

rgb = np.load("frame.npy")
with Index.open("photos.attn", readonly=True) as index:
    found = [index.query(frame) for frame in (rgb, rgb[..., 1], np.dstack([rgb, rgb[..., 0] | 240]))]
    found += [index.query(rgb, box=(20, 20, 300, 200)), index.similar("cat"), index.detect(rgb)]
answers = [[[hit.key, hit.score, hit.verified] for hit in hits] for hits in found]
"""
PROGRAM = f"""
import json, sys
sys.modules["PIL"] = None  # Importing it now fails.
{SEARCHES}
try:
    Index.open("photos.attn", readonly=True).query("frame.png")
except Exception as error:
    print(json.dumps([answers, type(error).__name__, str(error)]))
"""


@pytest.mark.slow
def test_arrays_get_the_same_hits_and_a_file_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index.open("photos.attn") as index:
        index.add_many({"cat": data.chelsea(), "coffee": data.coffee()})
    frame = data.coffee()[30:, 40:]
    np.save("frame.npy", frame)
    Image.fromarray(frame).save("frame.png")
    exec(SEARCHES, with_pillow := {})

    answers, error, message = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM]))
    assert answers == with_pillow["answers"]
    assert [hits[0][0] for hits in answers] == ["coffee"] * 6
    assert error == "ImageError" and message.endswith("needs Pillow; without it, pass an array")


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
def test_every_level_and_alpha_is_laid_over_white_as_pillow_does_it(mode):
    level, alpha = np.indices((256, 256), np.uint8)
    layer = np.dstack([level, alpha] if mode == "LA" else [level, ~level, level // 2, alpha])
    page = Image.new(mode[:-1], (256, 256), "white")
    page.paste(Image.fromarray(layer), mask=Image.fromarray(layer))
    assert np.array_equal(decode(read(layer), 256).pixels, page.convert("RGB"))
