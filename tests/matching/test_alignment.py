"""Spatial verification, the thumbnails' measures and the crop search, against plain references."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageOps

from attnindex.matching import colours, thumbnails
from attnindex.matching.alignment import HOMOGRAPHY, INLIER_SCORE, MAX_MATCH_DISTANCE, align
from attnindex.matching.crop_search import CropSearch
from attnindex.matching.packed import join
from attnindex.matching.verdict import Judge
from attnindex.vision.keypoints.extraction import QUERY_EXTRACTION
from attnindex.vision.keypoints.record import Keypoints, pack_places
from attnindex.vision.keypoints.transforms import mirrored
from tests.support.keypoints import keypoints
from tests.support.prints import TILTED, cover, frame, homography, photo, table

pytestmark = pytest.mark.prebuilt


def aligned(query, stored):
    """The alignments' rows and measures, the best first."""
    packed = np.frombuffer(query.encode(), np.uint64), *join([stored.encode()])
    found, inliers = align(*packed, 4)
    order = np.argsort(-found[:, INLIER_SCORE])
    return found[order], thumbnails.compare_thumbnails(*packed, found, inliers)[order]


@pytest.mark.parametrize("seed", range(4))
def test_alignment_finds_the_homography_under_a_turn_a_tilt_and_other_light(seed):
    stored = keypoints(cover(seed))
    query = keypoints(photo(table(seed), (cover(seed), TILTED), light=(0.7, 0.6, 0.5)), QUERY_EXTRACTION)
    found, measures = aligned(query, stored)
    expected = homography(frame(stored.size), np.multiply(TILTED, query.size[0] / 640))
    corners = np.column_stack([frame(stored.size), np.ones(4)])
    actual, expected = (corners @ h.T for h in (found[0, HOMOGRAPHY:].reshape(3, 3), expected))
    assert actual[:, :2] / actual[:, 2:] == pytest.approx(expected[:, :2] / expected[:, 2:], abs=5)
    assert found[0, INLIER_SCORE] > 30 and measures[0, thumbnails.CORRELATION] > 0.7
    assert measures[0, [thumbnails.STORED_SHARE, thumbnails.QUERY_SHARE]] == pytest.approx(
        [1, 0.245], abs=0.03
    )
    assert aligned(query, keypoints(cover(seed + 10)))[0][:, INLIER_SCORE].max(initial=0) < 6


def test_the_measures_equal_a_plain_computation_for_pictures_that_lie_on_each_other():
    random, stored = np.random.default_rng(0), keypoints(cover(3))
    stored = replace(stored, attention=random.integers(0, 256, stored.colours.shape, np.uint8), brightest=256)
    changed = (
        stored.colours ^ random.integers(0, 2**16, stored.colours.shape, np.uint16) & 0b00111_000111_00111
    )
    query = replace(stored, colours=changed.clip(1))
    measures = aligned(query, stored)[1][0]
    a, b = (
        np.log(k.rgb() + colours.SHADOW_OFFSET * k.rgb().mean() + 4).reshape(-1, 3) for k in (stored, query)
    )
    hues = [(logs - logs.mean(axis=1, keepdims=True)) for logs in (a, b)]
    x, y = (hue - hue.mean(axis=0) for hue in hues)
    (aa, ab), (_, bb), flat = *np.cov(a.mean(axis=1), b.mean(axis=1)), colours.ROUNDING_VARIANCE
    assert measures[thumbnails.CORRELATION] == pytest.approx(
        ab / np.sqrt((aa + flat) * (bb + flat)), abs=0.005
    )
    xx, xy, yy = ((u * v).sum(axis=1).mean() + flat for u, v in ((x, x), (x, y), (y, y)))
    assert measures[thumbnails.HUE_CORRELATION] == pytest.approx(xy / np.sqrt(xx * yy), abs=0.005)
    errors = np.linalg.norm(x - y, axis=1)
    assert measures[thumbnails.HUE_ERROR] == pytest.approx(
        np.average(errors, weights=stored.attention.ravel()), rel=0.1
    )
    assert measures[thumbnails.COVERAGE] > 0.95


def test_mirrored_keypoints_are_those_of_the_mirrored_picture():
    original, other = keypoints(cover(4)), keypoints(ImageOps.mirror(cover(4)))
    found, measures = aligned(mirrored(original), other)
    assert found[0, INLIER_SCORE] > 80 and measures[0, thumbnails.OVERALL_ERROR] < 0.05
    assert found[0, HOMOGRAPHY:] == pytest.approx(np.eye(3).ravel(), abs=0.5)


@pytest.mark.parametrize("box", [(40, 50, 200, 210), (500, 310, 700, 470), (333, 111, 460, 300)])
def test_a_crop_is_found_by_its_colours(box):
    picture = cover(6, (320, 240)).resize((800, 600))
    crop, stored = picture.crop(box), keypoints(picture)
    search = CropSearch(keypoints(crop, QUERY_EXTRACTION), crop.size)
    assert np.multiply(search.find(stored, (800, 600)), (800, 600) * 2) == pytest.approx(box, abs=16)
    assert search.find(keypoints(cover(7, (320, 240))), (800, 600)) is None
    assert search.may_be_in((800, 600)) and not search.may_be_in((80, 60))
    assert search.find(stored, (200, 150)) is None  # There it would have been magnified four times.


def made_up(signed, positions, angles):
    places = pack_places(positions, np.zeros(len(signed), np.int64), angles)
    cells = np.ones((4, 4), np.uint16), np.ones((4, 4), np.uint8)
    return Keypoints((0, 0, 1, 1), (400, 400), signed, places, *cells, 255)


def test_a_hypothesis_counts_the_chosen_keypoints_that_agree_in_geometry():
    random = np.random.default_rng(0)
    signed = random.integers(0, 2**64, 40, np.uint64)
    positions, angles = random.uniform(0.1, 0.7, (40, 2)), random.integers(0, 64, 40)
    stored = [made_up(signed, at, angles).encode() for at in (positions + 0.2, random.permutation(positions))]
    chosen, judge = (
        np.tile(np.arange(0, 40, 4, dtype=np.int32), (3, 1)),
        Judge(made_up(signed, positions, angles)),
    )
    moved, shuffled, none = judge.hypothesis_scores([*stored, b""], chosen, np.array([7, 7, 7], np.int64))
    assert (moved, none) == (7, 0) and shuffled <= 2


@pytest.mark.parametrize("count", [40, 128, 129, 900])
def test_the_inliers_are_the_nearest_signatures_by_a_plain_count_of_bits(count):
    random = np.random.default_rng(count)
    signed = random.integers(0, 2**64, count, np.uint64)
    positions = (np.column_stack(np.divmod(random.permutation(900)[:count], 30)) + 0.5) / 30
    angles, shared = random.integers(0, 64, count), random.permutation(count)[:100]
    noisy = signed[shared] ^ np.bitwise_and.reduce(random.integers(0, 2**64, (2, len(shared)), np.uint64))
    stored = made_up(noisy, positions[shared], angles[shared]).encode()
    (verdict,) = Judge(made_up(signed, positions, angles)).align([stored], -np.inf)[0]
    bits = np.bitwise_count(signed[shared, None] ^ noisy)
    close = np.flatnonzero(
        (bits.argmin(axis=1) == np.arange(len(shared))) & (bits.diagonal() <= MAX_MATCH_DISTANCE)
    )
    assert sorted(verdict.inliers.tolist()) == sorted(np.column_stack([shared[close], close]).tolist())
    assert 0.5 < len(close) / len(shared) < 0.95
