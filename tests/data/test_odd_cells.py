import numpy as np

from bestow_pyg.data.columns.odd_cells import OddCells, find_odd_columns


def test_only_the_odd_ones_of_long_columns_are_searched(monkeypatch):
    x = (
        np.random.default_rng(0)
        .normal(scale=0.01, size=(200_000, 6))
        .astype(np.float32)
    )
    x[[7, 99_999], 2], x[5, 4] = 60, -999
    expected = [OddCells.of(place, x[:, place]) for place in range(6)]
    searched, search = [], OddCells.of
    monkeypatch.setattr(
        OddCells, 'of', lambda *x: searched.append(x[0]) or search(*x)
    )
    assert (
        find_odd_columns(x)
        == [expected[2], expected[4]]
        == [*filter(None, expected)]
    )
    assert searched == [2, 4]
