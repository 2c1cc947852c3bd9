"""Dynamic time warping and its k-means, with tslearn as the oracle."""

import numpy as np
import pytest

from benchmarks.offices import with_tslearn, working_days
from service.analysis.clustering.dtw import dtw_distances, dtw_sweep


def test_a_late_start_costs_nothing_and_a_higher_peak_does():
    days = np.array([[0, 0, 1, 0], [0, 3, 0, 0]])
    assert dtw_distances(days, np.array([[0, 1, 0, 0]]))[:, 0].tolist() == [0, pytest.approx(2)]


def test_distances_equal_those_of_tslearn():
    from tslearn.metrics import cdist_dtw

    days = np.random.default_rng(0).gamma(2, 50, (45, 16))
    np.testing.assert_allclose(dtw_distances(days, days[:5]), cdist_dtw(days, days[:5]), rtol=1e-12)


def test_inertia_is_within_two_percent_of_tslearn():
    days = working_days(seed=0)[:120]
    ours = [found.inertia for found in dtw_sweep(days, range(2, 10))]
    assert np.mean(np.divide(ours, with_tslearn(days))) <= 1.02


def test_a_barycentre_keeps_the_peak_that_a_mean_would_blur():
    (found,) = dtw_sweep(np.eye(8)[2:6] * 4, [1])
    assert np.sort(found.centres[0]).tolist() == [0] * 7 + [4]


def test_a_sweep_finds_the_groups_and_never_gets_worse():
    random = np.random.default_rng(0)
    heights = np.repeat([0, 5, 10], 20)
    days = np.array([np.roll([0] * 8 + [height] * 8, -random.integers(2, 6)) for height in heights])
    found = dtw_sweep(days + random.normal(0, 0.2, days.shape), range(2, 10))
    assert len(set(zip(heights, found[1].labels, strict=True))) == len(found[1].centres) == 3
    assert (np.diff([clustering.inertia for clustering in found]) <= 0).all()


def test_identical_days_give_one_cluster():
    assert [len(found.centres) for found in dtw_sweep(np.full((5, 16), 0.1), [2, 9])] == [1, 1]
