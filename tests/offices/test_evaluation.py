"""The evaluation harness, against cases worked by hand and against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from service.analysis import evaluation


def test_the_latest_times_are_held_out_whatever_the_row_order():
    train, test = evaluation.split_by_time(np.array([4, 1, 4, 2, 3]), 0.25)
    assert (train.tolist(), test.tolist()) == ([1, 3, 4], [0, 2])


@pytest.mark.parametrize(
    ("times", "count", "held_out"),
    [
        pytest.param([1, 1, 2, 3, 4, 4], 2, [[0, 1, 2], [3, 4, 5]], id="a day stays whole"),
        pytest.param([9, 5], 5, [[1], [0]], id="fewer days than folds"),
        pytest.param([7, 7], 5, [], id="one day"),
    ],
)
def test_blocked_folds(times, count, held_out):
    folds = evaluation.blocked_folds(np.array(times), count)
    assert [fold.test.tolist() for fold in folds] == held_out
    assert all(sorted([*fold.train, *fold.test]) == list(range(len(times))) for fold in folds)


def test_stratified_folds_keep_shares_and_predict_each_row_once_a_repeat():
    classes = np.repeat([0, 1, 2], [10, 5, 1])
    folds = evaluation.stratified_folds(classes, 5, repeats=2)
    assert all(np.bincount(classes[fold.test])[:2].tolist() == [2, 1] for fold in folds)
    rows = np.concatenate([fold.test for fold in folds])
    assert np.bincount(rows).tolist() == [2] * 16
    assert not any(np.isin(fold.test, fold.train).any() for fold in folds)
    assert rows[:16].tolist() != rows[16:].tolist()


def test_errors_agree_with_scikit_learn_and_skip_gaps():
    actual, predicted = np.random.default_rng(0).random((2, 50))
    assert evaluation.errors([*actual, np.nan], [*predicted, 1]) == pytest.approx(
        {
            "count": 50,
            "mae": metrics.mean_absolute_error(actual, predicted),
            "rmse": metrics.root_mean_squared_error(actual, predicted),
            "mbe": predicted.mean() - actual.mean(),
            "explained_variance": metrics.explained_variance_score(actual, predicted),
        }
    )


def test_scores_worked_by_hand():
    assert evaluation.band_coverage([0, 1, 3, 4, np.nan], 0, 1) == 0.5
    assert evaluation.cohen_kappa([0, 0, 1, 1], [0, 0, 1, 0]) == 0.5
    assert evaluation.agreement(list("aabb"), list("abb?"), list("abc")) == {
        "count": 4,
        "accuracy": 0.5,
        "recall": [0.5, 0.5, None],
        "confusion": [[1, 1, 0], [0, 1, 0], [0, 0, 0]],
    }


def test_a_score_that_the_data_cannot_give_is_none():
    assert evaluation.errors([np.nan], [1])["rmse"] is None
    assert evaluation.errors([2, 2], [1, 3])["explained_variance"] is None
    assert evaluation.band_coverage([], [], []) is None
    assert evaluation.agreement([], [], [0, 1])["accuracy"] is None
    assert evaluation.cohen_kappa([1, 1], [1, 1]) is None
