"""The default preset needs no heavy library, and what does need one says which extra to install."""

import subprocess
import sys

import pytest
from PIL import Image

from tests.support.staging import BLUE, RED, somewhere, staged

pytestmark = pytest.mark.prebuilt


CODE = """
import sys, pytest
sys.modules.update(dict.fromkeys(["cv2", "scipy", "skimage", "sklearn"]))
from attnindex import Error, Index, find_regions, locate, saliency_map

with Index.open("a.attn") as index:
    assert not index.add_many({str(n): f"{n}.png" for n in range(6)}).failed
    marks = {"relevant": ["2"], "irrelevant": ["1"]}
    for options in {}, {"box": (9, 9, 300, 230)}, {"ignore": [(0, 0, 9, 9)]}, {"focus": "scene"}, marks:
        assert "0" in [hit.key for hit in index.query("0.png", 2, **options)]
    assert index.explain("0.png", "2")._repr_png_()
    for method in "kmeans", "fuzzy", "hierarchical", "subtractive":
        assert len(index.cluster(method=method)) == 2
assert find_regions("0.png") and saliency_map("0.png").max() > 0.9
for heavy in (
    lambda: locate("0.png", "1.png"),
    lambda: saliency_map("0.png", "sift"),
    lambda: saliency_map("0.png", "li"),
    lambda: Index.open("b.attn", preset="roi"),
    lambda: Index.open("b.attn", preset="bof"),
):
    pytest.raises(Error, heavy).match("needs an extra: pip install")
"""


@pytest.mark.slow
def test_without_opencv_scipy_and_scikits(tmp_path):
    for n in range(6):
        Image.fromarray(staged(n, (BLUE if n % 2 else RED, somewhere(n)))).save(tmp_path / f"{n}.png")
    subprocess.run([sys.executable, "-c", CODE], cwd=tmp_path, check=True)
