import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.cluster import KMeans

from service.analysis.clustering import indices
from service.analysis.clustering.identity import identify
from service.analysis.clustering.kmeans import kmeans, nearest, sweep


def blobs(count, clusters=4, spread=0.3):
    random = np.random.default_rng(1)
    truth = np.arange(count) % clusters
    return np.eye(clusters, 8)[truth] * 3 + random.normal(0, spread, (count, 8)), truth


def test_four_points_worked_by_hand():
    found = kmeans(np.array([[0.0], [2], [10], [14]]), 2, weights=np.array([3, 1, 1, 1]))
    assert sorted(found.centres[:, 0]) == [0.5, 12]
    assert found.inertia == 3 * 0.25 + 2.25 + 4 + 4


@pytest.mark.parametrize("count", [200, 20_000], ids=["whole", "sampled"])
def test_planted_clusters_are_found(count):
    points, truth = blobs(count)
    found = kmeans(points, 4)
    assert metrics.adjusted_rand_score(truth, found.labels) == 1
    assert (nearest(points, found.centres) == found.labels).all()
    assert found.inertia == pytest.approx(np.square(points - found.centres[found.labels]).sum(), rel=1e-4)


@pytest.mark.parametrize(("values", "clusters"), [([0.1], 1), ([0.1] * 9, 1), ([0.1, 0.7, 0.1, 0.7, 0.7], 2)])
def test_few_distinct_points_give_few_clusters(values, clusters):
    points = np.array(values)[:, None]
    assert len(kmeans(points, 5).centres) == clusters
    assert len(indices.vote(points, sweep(points, range(2, 6))).chosen.centres) == clusters


def test_a_point_without_weight_moves_no_centre():
    found = kmeans(np.array([[0.0], [1], [1000]]), 2, weights=np.array([1, 1, 0]))
    assert sorted(found.centres[:, 0]) == [0, 1]


def test_a_quick_sweep_is_as_tight_as_scikit_learn():
    points = np.random.default_rng(0).gamma(1, 1, (365, 48))
    for count, found in enumerate(sweep(points, range(2, 16), restarts=0), start=2):
        assert found.inertia <= 1.01 * KMeans(count, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("index", ["calinski_harabasz", "davies_bouldin", "silhouette"])
def test_indices_agree_with_scikit_learn(index):
    points, _ = blobs(150, spread=1)
    found = kmeans(points, 5)
    expected = getattr(metrics, f"{index}_score")(points, found.labels)
    assert indices.score(points, [kmeans(points, 2), found])[index][1] == pytest.approx(expected, rel=1e-3)


def test_the_vote_finds_the_planted_count():
    points, _ = blobs(300, clusters=5)
    assert len(indices.vote(points, sweep(points, range(2, 16))).chosen.centres) == 5


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([100, 40, 10, 9, 8, 7], 3), ([6, 5, 4, 3, 2, 1], 1), ([2, 2, 2], 1), ([5], 1), ([5, 1], 2)],
    ids=["knee", "line", "flat", "one", "two"],
)
def test_elbow(scores, expected):
    assert indices.elbow(range(1, len(scores) + 1), scores) == expected


def test_ids_follow_their_centres_and_are_never_reused():
    first = json.loads(json.dumps(identify(np.array([[0.0], [10], [20]]))))
    second = identify(np.array([[21.0], [0]]), first)
    third = identify(np.array([[10.0], [0], [21]]), second)
    assert (first["ids"], second["ids"], third["ids"]) == ([1, 2, 3], [3, 1], [4, 1, 3])
    assert second["changes"] == {
        "kept": [{"id": 3, "moved": 1}, {"id": 1, "moved": 0}],
        "new": [],
        "retired": [2],
    }


def test_a_far_centre_is_a_new_cluster_and_displaces_no_other():
    first = identify(np.array([[0.0], [10], [20]]))
    assert identify(np.array([[10.0], [20], [90]]), first)["ids"] == [2, 3, 4]
