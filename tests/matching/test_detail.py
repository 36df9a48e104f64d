"""The detail picture, and the kernels that compare two of them, against plain references."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage
from skimage import data

from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.smoothing import soften
from attnindex.images import read
from attnindex.matching import overlay
from attnindex.matching.differences import NAMES, differences
from attnindex.presets.table import load_describer
from attnindex.vision.keypoints.detail import MOST_BYTES, decode_detail, encode_detail
from tests.support.prints import cover


def smooth(values, step=1):
    taps = np.zeros(2 * step + 1)
    taps[::step] = 0.25, 0.5, 0.25
    return ndimage.convolve(values.astype(float), np.outer(taps, taps), mode="nearest")


def test_a_detail_picture_decodes_as_documented():
    stored = encode_detail(data.camera())
    columns, rows, step = stored[:3]
    levels = np.frombuffer(zlib.decompress(stored[3:], -15), np.int8).reshape(64, rows * columns)
    blocks = np.zeros((rows * columns, 8, 8))
    for plane, (u, v) in zip(levels, sorted(np.ndindex(8, 8), key=sum), strict=True):
        blocks[:, u, v] = plane * float(step) if u + v else plane.cumsum() % 256 * 8
    roots = fft.idctn(blocks, axes=(1, 2), norm="ortho").reshape(rows, columns, 8, 8)
    expected = roots.transpose(0, 2, 1, 3).reshape(8 * rows, 8 * columns).clip(0) ** 2 / 255
    np.testing.assert_allclose(decode_detail(stored), expected, atol=0.5)
    assert abs(expected - average_map(data.camera(), expected.shape[::-1])).mean() < 5


@pytest.mark.parametrize("shape", [(2, 2), (2, 448), (448, 9), (336, 448)])
def test_noise_of_any_shape_fits_the_record(shape):
    noise = np.random.default_rng(0).integers(0, 2, shape).astype(np.uint8) * 255
    assert len(stored := encode_detail(noise)) <= MOST_BYTES
    assert decode_detail(stored).mean() == pytest.approx(noise.mean(), abs=30)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (30, 17)])
def test_softening_is_a_repeated_binomial_filter(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(soften(values, 2), smooth(smooth(values)), atol=1e-6)


@pytest.fixture(scope="module")
def laid():
    """Lay a grey picture, of twice the stored one's size, over the stored one."""
    keypoints = load_describer("default").query(read(cover(1))).description.keypoints
    fine = average_map(keypoints.grey, (240, 320))
    stored = average_map(fine, (120, 160))

    def cells(change=lambda grey: grey):
        return overlay.Pyramid(replace(keypoints, grey=change(fine.copy()))).overlay(
            stored, keypoints, np.eye(3)
        )

    return stored, cells


def test_a_picture_laid_on_itself_has_the_plain_energies_and_no_flow(laid):
    stored, cells = laid
    near = smooth(stored)
    around = smooth(smooth(near), 2)
    band = (near - around) / (around + overlay.DARK * stored[::2, ::2].mean() + 8)
    across = np.pad((band[1:-1, 2:] - band[1:-1, :-2]) / 2, 1)
    expected = smooth((across**2).reshape(40, 4, 30, 4).mean(axis=(1, 3)))
    found = cells()
    for plane in overlay.STORED, overlay.QUERY, overlay.JOINT:
        np.testing.assert_allclose(found[overlay.ACROSS + plane], expected, rtol=0.05, atol=1e-5)
    assert found[overlay.FLOW].max() < 0.05 and found[overlay.SEEN, 1:-1, 1:-1].all()


def test_the_flow_follows_a_shift_that_the_homography_missed(laid):
    found = laid[1](lambda grey: ndimage.shift(grey, (0, 6), mode="nearest"))
    assert np.median(found[overlay.FLOW]) == pytest.approx(3, abs=0.3)
    assert differences(found)[1].mean() < 0.03


def test_a_changed_patch_conflicts_and_a_covered_one_is_missing(laid):
    def features(patch):
        def change(grey):
            grey[110:210, 70:170] = patch
            return grey

        values, unlike = differences(laid[1](change))
        assert unlike[16:24, 11:19].mean() > 10 * unlike[:8].mean()
        return dict(zip(NAMES, values, strict=True))

    changed, covered = features(np.asarray(cover(2).convert("L"))[110:210, 70:170]), features(128)
    assert changed["fine_conflicting_enclosed"] > covered["fine_conflicting_enclosed"] + 0.3
    assert covered["fine_missing_enclosed"] > changed["fine_missing_enclosed"] + 0.3


@pytest.mark.parametrize("seed", range(4))
def test_the_features_of_any_overlay_are_finite(seed):
    random = np.random.default_rng(seed)
    cells = np.zeros((overlay.PLANES, *random.integers(2, 9, 2)), np.float32)
    cells[overlay.SEEN] = random.random(cells.shape[1:]) < seed / 3
    cells[: overlay.FLOW] = random.random(cells.shape[1:]) * (seed % 2)
    values, unlike = differences(cells)
    assert np.isfinite(values).all() and 0 <= unlike.min() <= unlike.max() <= 1
