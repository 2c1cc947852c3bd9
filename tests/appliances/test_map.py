"""The self-organising map."""

import numpy as np
import pytest
from minisom import MiniSom

from service.analysis.clustering.som import Sheet, best_neurons, distance_map, train_map


@pytest.mark.parametrize(
    ("sheet", "neighbours"),
    [
        (Sheet(6, 5), {6}),
        (Sheet(6, 5, "rectangular"), {4}),
        (Sheet(6, 5, "rectangular", closed=False), {2, 3, 4}),
        (Sheet(6, 5, closed=False), {2, 3, 4, 5, 6}),
    ],
)
def test_only_a_closed_sheet_has_no_edge(sheet, neighbours):
    assert set((sheet.squared_steps() == 4).sum(axis=1)) == neighbours


def test_the_map_is_ordered_and_fits_no_worse_than_minisom():
    random = np.random.default_rng(0)
    points, sheet = random.random((600, 3)), Sheet(10, 10)
    neurons = train_map(points, np.ones(600), sheet)
    peer = MiniSom(10, 10, 3, topology="hexagonal", random_seed=0)
    peer.train_random(points, 3000)
    assert best_neurons(points, neurons)[1].mean() <= peer.quantization_error(points)
    assert distance_map(neurons, sheet).mean() < 0.5 * distance_map(random.permutation(neurons), sheet).mean()


def test_one_point_fills_the_map():
    assert np.allclose(train_map(np.array([[1.0, 0]]), np.ones(1), Sheet()), [1, 0])
