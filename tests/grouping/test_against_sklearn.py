"""Our k-means, Ward's linkage, silhouette and SVM, against those of scikit-learn and SciPy."""

import tracemalloc

import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score
from sklearn.svm import SVC

from attnindex.feedback import svm
from attnindex.feedback.examples import Examples
from attnindex.grouping.methods import silhouette
from attnindex.grouping.ward import ward_labels
from attnindex.vision.kmeans import fit_centres, nearest_centres, refine_centres
from attnindex.vision.vectors import l2_normalise

each_seed = pytest.mark.parametrize("seed", range(4))


def cloud(seed, count=200):
    random = np.random.default_rng(seed)
    return l2_normalise(random.normal(size=(6, 12))[np.arange(count) % 6] + random.normal(size=(count, 12)))


@each_seed
def test_kmeans(seed):
    points = cloud(seed)
    expected = KMeans(7, init=points[:7], n_init=1).fit(points).cluster_centers_
    np.testing.assert_allclose(refine_centres(points, points[:7]), expected, atol=1e-6)
    centres = fit_centres(points, 7, starts=10)
    inertia = np.square(points - centres[nearest_centres(points, centres)]).sum()
    assert inertia < 1.03 * KMeans(7, n_init=10, random_state=0).fit(points).inertia_


def test_a_centre_with_no_points_starts_again():
    points = cloud(0)
    assert len(set(nearest_centres(points, refine_centres(points, points[[0, 0, 0, 1]])))) == 4


@each_seed
def test_ward_and_silhouette(seed):
    points, counts = cloud(seed), [2, 5, 40, 150]
    cuts = cut_tree(linkage(points, "ward"), counts).T
    for labels, expected in zip(ward_labels(points, counts), cuts, strict=True):
        assert adjusted_rand_score(labels, expected) == 1
        assert silhouette(pairwise_distances(points), labels) == pytest.approx(
            silhouette_score(points, labels)
        )


def test_ward_gives_each_count_where_all_costs_tie():
    points, counts = np.repeat(np.eye(6), 3, axis=0), range(1, 19)
    cuts = ward_labels(points, counts)
    assert [len(set(labels)) for labels in cuts] == list(counts)
    assert cuts[5].tolist() == points.argmax(axis=1).tolist()


@each_seed
@pytest.mark.parametrize("count", [100, 2 * svm.WORKING_SET_SIZE])
def test_the_svm(seed, count):
    points, images = np.split(cloud(seed, 2 * count), 2)
    points[20] = points[0]  # Marked both ways.
    examples, settings = Examples(*np.split(points, [3 + 4 * seed, count * 2 // 5])), svm.DEFAULT_SETTINGS
    machine = SVC(C=settings.penalty, gamma=settings.gamma, tol=1e-6)
    machine.fit(points, *svm.labels_and_weights(examples))
    np.testing.assert_allclose(
        svm.train(examples, settings)(images), machine.decision_function(images), atol=2e-3
    )


def test_the_memory_of_the_svm_is_not_quadratic():
    points = cloud(0, 3000)
    examples = Examples(points[::6], points[np.arange(3000) % 6 > 0], points[:0])
    svm.train(Examples(points[:1], points[1:2], points[:0]), svm.DEFAULT_SETTINGS)  # Loads the kernel.
    tracemalloc.start()
    svm.train(examples, svm.DEFAULT_SETTINGS)(points)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(points) ** 2 / 4
