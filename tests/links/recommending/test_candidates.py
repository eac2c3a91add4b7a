"""Histories, neighbours and candidates, against plain formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array

from bestow_pyg.data.columns.features import Features
from bestow_pyg.features.pairs.places import Places
from bestow_pyg.links.events.inputs import EventGraph
from bestow_pyg.links.events.log import Log
from bestow_pyg.links.events.sides import Side
from bestow_pyg.links.recommending.catalogue import Catalogue
from bestow_pyg.links.recommending.history import OwnHistory
from bestow_pyg.links.recommending.pairs import Sources
from bestow_pyg.links.recommending.periods import find_bounds
from bestow_pyg.links.recommending.products import (
    products_at,
    strongest_in_windows,
)


def random_log(size=600, shape=(20, 30), seed=0):
    rng = np.random.default_rng(seed)
    ends = np.stack([rng.integers(0, x, size) for x in shape])
    return Log.of(ends, rng.integers(0, 50, size).astype(float), {}, shape)


def events_of(log):
    sources, targets = (
        Side(np.full(size, -np.inf), Features.empty(size), {}, {})
        for size in (log.num_sources, log.num_targets)
    )
    return EventGraph(log, {}, sources, targets, True, False, True)


def test_chosen_products_equal_the_dense_product():
    left = csr_array(random_array((9, 7), density=0.4, rng=0))
    right = csr_array(random_array((7, 11), density=0.4, rng=1))
    rows, columns = np.nonzero(np.random.default_rng(0).random((9, 11)) < 0.5)
    found = products_at(left, right, Places.of(rows, columns, 9))
    expected = (left @ right).toarray()[rows, columns]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_windows_keep_the_largest_counts_of_a_plain_loop():
    log, window = random_log(), np.array([0.0, 0.25, 0.0, 1.0, 0.5])
    scale, size = np.linspace(1, 2, 30), len(log.time)
    counts = np.zeros((30, 30))
    for one in range(size):
        for other in range(max(one - 2, 0), min(one + 3, size)):
            if log.source[one] == log.source[other]:
                counts[log.target[one], log.target[other]] += window[
                    other - one + 2
                ]
    np.fill_diagonal(counts, 0)
    counts *= scale
    events = csr_array((np.ones(size), (log.target, np.arange(size))))
    found = strongest_in_windows(
        events, log.source, log.sequences, window, scale, 5
    ).toarray()
    np.testing.assert_allclose(found, counts * (found > 0), rtol=1e-5)
    np.testing.assert_allclose(
        np.sort(found)[:, -5:], np.sort(counts)[:, -5:], rtol=1e-5
    )


def test_a_history_equals_sums_by_pair():
    log, nodes, now = (
        random_log(),
        np.array([3, 7, 3]),
        np.array([20.0, 49, 40]),
    )
    history = OwnHistory(log.of_sources(nodes, now), now, 5.0)
    pairs = Places.of(
        np.repeat(np.arange(3), 30), np.tile(np.arange(30), 3), 3
    )
    places = history.find(pairs)
    for place, (row, target) in enumerate(
        zip(pairs.rows, pairs.columns, strict=True)
    ):
        own = (log.source == nodes[row]) & (log.time <= now[row])
        times = log.time[own & (log.target == target)]
        ages, last = (now[row] - times) / 5, times.max(initial=-1)
        expected = {
            'count': len(times),
            'count, 4 horizons': (0.5 ** (ages / 4)).sum(),
            'since last': ages.min() if len(times) else np.nan,
            'visits since last': len({*log.time[own & (log.time > last)]})
            if len(times)
            else np.nan,
        }
        found = {x: history.column(x, places)[place] for x in expected}
        assert found == pytest.approx(expected, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize('repeats', [False, True])
def test_candidates_are_distinct_and_repeat_only_if_asked(repeats):
    log = random_log(300, (20, 60))
    asked = Sources(
        Catalogue(events_of(log), 49.0, 5.0), np.arange(20), np.full(20, 49.0)
    )
    pairs = asked.candidates(10, repeats)
    assert (np.diff(pairs.keys(60)) > 0).all()
    assert np.diff(pairs.first).min() >= 10
    had = log.matrix().toarray()[pairs.rows, pairs.columns] > 0
    assert had.sum() == repeats * log.matrix().nnz


def test_a_hub_and_a_popular_target_get_bounded_lists():
    size = 5_000
    every, none = np.arange(size), np.zeros(size, int)
    ends = np.hstack([np.stack([none, every]), np.stack([every, none])])
    log = Log.of(ends, np.arange(2.0 * size), {}, (size, size))
    catalogue = Catalogue(events_of(log), 2.0 * size, 500.0)
    for table in catalogue.neighbours.values():
        assert np.diff(table.indptr).max() <= 64
    asked = Sources(catalogue, np.arange(3), np.full(3, catalogue.now))
    assert np.diff(asked.candidates(10, True).first).max() < 200


def test_months_are_those_of_the_calendar():
    firsts = pd.date_range('2023-01-01', '2023-12-01', freq='MS')
    seconds = firsts.to_numpy('M8[s]').astype(float)
    _, bounds = find_bounds(seconds, '1M', True, 'orders')
    assert bounds == [*seconds[::-1][: len(bounds)]]
    assert len(bounds) > 5
