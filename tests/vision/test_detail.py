"""The detail picture's coding."""

import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from scipy import fft
from skimage import data

from attnindex.geometry.frozen.maps import average_map
from attnindex.vision.keypoints.detail import (
    MAX_BYTES,
    MAX_PAPER_STEP,
    PAGE_BYTES,
    decode_detail,
    encode_detail,
    is_coarse,
)


def test_a_detail_picture_decodes_as_documented():
    record = encode_detail(data.camera())
    assert record[:4] == bytes(4)
    stored = record[4:]
    columns, rows, step = stored[:3]
    levels = np.frombuffer(zlib.decompress(stored[3:], -15), np.int8).reshape(64, rows * columns)
    blocks = np.zeros((rows * columns, 8, 8))
    for plane, (u, v) in zip(levels, sorted(np.ndindex(8, 8), key=sum), strict=True):
        blocks[:, u, v] = plane * float(step) if u + v else plane.cumsum() % 256 * 8
    roots = fft.idctn(blocks, axes=(1, 2), norm="ortho").reshape(rows, columns, 8, 8)
    expected = roots.transpose(0, 2, 1, 3).reshape(8 * rows, 8 * columns).clip(0) ** 2 / 255
    np.testing.assert_allclose(decode_detail(record).grey, expected, atol=0.5)
    assert abs(expected - average_map(data.camera(), expected.shape[::-1])).mean() < 5


@pytest.mark.parametrize("shape", [(2, 2), (2, 448), (448, 9), (336, 448)])
def test_noise_of_any_shape_fits_the_record(shape):
    noise = np.random.default_rng(0).integers(0, 2, shape).astype(np.uint8) * 255
    assert len(stored := encode_detail(noise)) <= MAX_BYTES
    assert decode_detail(stored).grey.mean() == pytest.approx(noise.mean(), abs=30)


def test_a_sheet_of_fine_print_gets_the_second_page_that_keeps_it_legible():
    sheet = Image.new("L", (300, 560), 255)
    for top in range(10, 540, 45):
        ImageDraw.Draw(sheet).text((10, top), f"Item {top} of this sale {top * 7919:30}", 40, font_size=12)
    record = encode_detail(np.asarray(sheet.filter(ImageFilter.GaussianBlur(0.5))))
    assert len(record) > PAGE_BYTES and record[6] <= MAX_PAPER_STEP


def test_a_transparent_picture_can_be_laid_on_another_ground():
    alpha = np.zeros((120, 160), np.uint8)
    alpha[32:88, 40:120] = 255
    detail = decode_detail(encode_detail(np.where(alpha, 160, 255).astype(np.uint8), alpha, 255))
    assert abs(detail.over(0) - np.where(alpha, 160, 0)).mean() < 2
    assert decode_detail(encode_detail(alpha)).alpha is None


def test_a_record_of_format_3_is_a_plane_alone():
    record = encode_detail(data.camera())
    assert is_coarse(record[4:]) and not is_coarse(record)
    np.testing.assert_array_equal(decode_detail(record[4:]).grey, decode_detail(record).grey)
