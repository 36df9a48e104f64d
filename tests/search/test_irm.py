import numpy as np
import pytest

from attnindex.search.irm import irm, match

pytestmark = pytest.mark.prebuilt


def test_a_worked_example():
    similarity = np.array([[0.9, 0.2], [0.7, 0.4], [0.1, 0.8]], np.float32)
    credit = np.zeros((3, 2))
    score = irm(similarity, np.array([0.5, 0.3, 0.2]), np.array([0.6, 0.4]), credit)
    # 0.9 takes all of row 0, 0.8 all of row 2, 0.7 the rest of column 0, and 0.4 what is left.
    assert credit == pytest.approx(np.array([[0.5, 0], [0.1, 0.2], [0, 0.2]]))
    assert score == pytest.approx(0.5 * 0.9 + 0.2 * 0.8 + 0.1 * 0.7 + 0.2 * 0.4)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("temperature", [0.07, 0.3, np.inf])
def test_credits_sum_to_the_steered_significances(seed, temperature):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(1, 10, 2)
    similarity = random.uniform(-1, 1, (rows, columns)).astype(np.float32)
    stored, query = random.dirichlet(np.ones(rows)), random.dirichlet(np.ones(columns))
    joint = np.outer(stored, query) * np.exp(similarity.astype(float) / temperature)
    joint /= joint.sum()
    scores, steered, credit = match(similarity, np.array([0, rows]), stored, query, temperature)
    assert steered == pytest.approx(joint.sum(axis=1), abs=1e-5)
    assert credit.sum(axis=1) == pytest.approx(joint.sum(axis=1), abs=1e-5)
    assert credit.sum(axis=0) == pytest.approx(joint.sum(axis=0), abs=1e-5)
    assert scores[0] == pytest.approx((credit * similarity).sum())


def test_an_image_matches_itself_fully():
    vectors = np.random.default_rng(0).normal(size=(6, 8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    significance = np.arange(1, 7) / 21
    scores, *_ = match(
        (vectors @ vectors.T).astype(np.float32), np.array([0, 6]), significance, significance, 0.2
    )
    assert scores[0] == pytest.approx(1, abs=1e-6)
