import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from bestow_pyg.tables.links.nearest import nearest_pairs


@pytest.mark.parametrize('width', [1, 2, 3, 20])
@pytest.mark.parametrize('digits', [1, 2, 8])
def test_ties_fall_as_in_scikit_learn(width, digits):
    points = np.random.default_rng(0).random((2000, width)).round(digits)
    search = NearestNeighbors(n_neighbors=10).fit(points)
    expected = search.kneighbors(return_distance=False)
    found = nearest_pairs(points, 10, spread_ties=False)[1].reshape(-1, 10)
    assert (np.sort(found) == np.sort(expected)).all()
