"""Nearest-neighbour search that stays fast where many points are equal."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

_BRUTE_FORCE_ROWS = 256
_MAX_TREE_WIDTH = 15


def nearest_pairs(points: np.ndarray, k: int, spread_ties: bool) -> np.ndarray:
    """``[2, N * k]``: each point, and each of its ``k`` nearest.

    A tree search compares equal points all with all. So with
    ``spread_ties``, over ``k`` points in one place are joined in a ring.
    """
    size = len(points)
    if not spread_ties:
        nearest = _nearest_others(points, k)
        return np.stack([np.arange(size).repeat(k), nearest.ravel()])
    order, ranks, tie_sizes = _rank_ties(points)
    kept = np.sort(order[ranks <= k])
    nearest = np.empty((size, k), np.int64)
    nearest[kept] = kept[_nearest_others(points[kept], k)]
    places = np.flatnonzero(tie_sizes > k)[:, None]
    steps = (ranks[places] + np.arange(1, k + 1)) % tie_sizes[places]
    nearest[order[places[:, 0]]] = order[places - ranks[places] + steps]
    return np.stack([np.arange(size).repeat(k), nearest.ravel()])


def _nearest_others(points: np.ndarray, k: int) -> np.ndarray:
    """``[N, k]``, as scikit-learn finds them. SciPy's tree is quicker."""
    size, width = points.shape
    if width > _MAX_TREE_WIDTH or size < _BRUTE_FORCE_ROWS + k:
        return _search(points, k).kneighbors(return_distance=False)
    tree = KDTree(points, balanced_tree=False)
    # In the tree's order, each search finds its leaves in the cache.
    rows = tree.indices
    lengths, found = tree.query(points[rows], k + 2)
    # A saved model's links follow scikit-learn's choice among equals.
    is_tied = lengths[:, -2] >= lengths[:, -1] * (1 - 1e-9)
    found = found[:, :-1]
    if is_tied.any():
        tied = points[rows[is_tied]]
        found[is_tied] = _search(points, k).kneighbors(tied, k + 1, False)
    is_left_out = found == rows[:, None]
    is_left_out[:, 0] |= ~is_left_out.any(axis=1)
    nearest = np.empty((size, k), np.int64)
    nearest[rows] = found[~is_left_out].reshape(size, k)
    return nearest


def _search(points: np.ndarray, k: int) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k).fit(points)


def _rank_ties(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sorts the points. Also gives each one's rank and count among equals."""
    # Ties are scrambled, as the rows' own order may follow the target.
    scrambled = np.arange(len(points)) * 2_654_435_761 % 2**32
    order = np.lexsort([scrambled, *points.T])
    moves = (np.diff(points[order], axis=0) != 0).any(axis=1)
    starts = np.flatnonzero(np.r_[True, moves])
    sizes = np.diff(starts, append=len(points))
    ranks = np.arange(len(points)) - starts.repeat(sizes)
    return order, ranks, sizes.repeat(sizes)


def nearest_earlier(
    points: np.ndarray, time: np.ndarray, k: int
) -> np.ndarray:
    """``[2, E]``: to each point, from its ``k`` nearest of an earlier time.

    The rows are halved by time again and again, and each later half searches
    the earlier one. A row with no time comes before all the others.
    """
    time = np.where(np.isnan(time), -np.inf, time)
    order = np.argsort(time, kind='stable')
    points, time = points[order], time[order]
    best = np.full((len(points), k), -1)
    distances = np.full((len(points), k), np.inf)

    def offer(rows: slice, others: np.ndarray, lengths: np.ndarray) -> None:
        others = np.hstack([best[rows], others])
        lengths = np.hstack([distances[rows], lengths])
        # Of equally near rows the latest win, whatever rows come after.
        chosen = np.lexsort([-others, lengths])[:, :k]
        best[rows] = np.take_along_axis(others, chosen, 1)
        distances[rows] = np.take_along_axis(lengths, chosen, 1)

    # Blocks are aligned powers of two of the distinct times, so that a row's
    # searches, and how their ties fall, do not depend on later rows.
    bounds = np.flatnonzero(np.r_[True, time[1:] != time[:-1], True])
    periods = len(bounds) - 1
    pending = [(0, 1 << (periods - 1).bit_length())]
    while pending:
        first, last = pending.pop()
        start, middle, stop = bounds[
            np.minimum([first, (first + last) // 2, last], periods)
        ]
        if last - first < 2 or start == stop:
            continue
        if stop - start <= _BRUTE_FORCE_ROWS:
            rows = slice(start, stop)
            lengths = cdist(points[rows], points[rows])
            lengths[time[rows] >= time[rows, None]] = np.inf
            offer(
                rows,
                np.tile(np.arange(start, stop), (stop - start, 1)),
                lengths,
            )
            continue
        pending += [(first, (first + last) // 2), ((first + last) // 2, last)]
        if middle < stop:
            earlier = start + _latest_of_ties(points[start:middle], k)
            ranks = [*range(1, min(k, len(earlier)) + 1)]
            lengths, found = KDTree(points[earlier]).query(
                points[middle:stop], ranks
            )
            offer(slice(middle, stop), earlier[found], lengths)
    targets, slots = np.nonzero(np.isfinite(distances))
    return order[np.stack([best[targets, slots], targets])]


def _latest_of_ties(points: np.ndarray, k: int) -> np.ndarray:
    """The rows that are among the last ``k`` at their position."""
    order = np.lexsort(points.T)
    ahead = points[order[k:]] == points[order[:-k]]
    return np.delete(order, np.flatnonzero(ahead.all(axis=1)))
