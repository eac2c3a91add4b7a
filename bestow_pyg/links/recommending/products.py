"""Chosen entries of a sparse product, and counts in windows of events."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.sparse.cpu.threads import run_ranges, split_rows
from bestow_pyg.sparse.jit import kernel

# About how many terms an entry of the left matrix leads to.
_TERMS = 64


def products_at(left: csr_array, right: csr_array, at: Places) -> np.ndarray:
    """Some entries of ``left @ right``."""
    out = np.zeros(len(at.columns), np.float32)
    arrays = _arrays(left), _arrays(right), at.first, at.columns, out
    _run(_chosen_products, left, right.shape[1], *arrays)
    return out


def strongest_in_windows(
    events: csr_array,
    source: np.ndarray,
    sequences: Places,
    window: np.ndarray,
    scale: np.ndarray,
    k: int,
) -> csr_array:
    """For each target, the ``k`` others that come most often around it.

    Args:
        events: Targets by events, with the weights of those to look around.
        source: Each event's row in ``sequences``.
        sequences: Each source's targets, in order of time.
        window: The weight of each offset, with that of 0 in the middle.
        scale: What each neighbour's count is multiplied by.
    """
    size = events.shape[0]
    best, values = np.zeros((size, k), np.int32), np.zeros((size, k), 'f')
    log = source, sequences.first, sequences.columns
    weights = window.astype(np.float32), scale.astype(np.float32)
    _run(_windows, events, size, _arrays(events), *log, *weights, best, values)
    is_found = values > 0
    found = Places(np.append(0, is_found.sum(1).cumsum()), best[is_found])
    return found.matrix(values[is_found], size)


def _run(function: Any, left: csr_array, width: int, *arrays: Any) -> None:
    """Each range of rows gets its own ``sums``, which holds one row."""

    def work(start: int, stop: int) -> None:
        function(start, stop, np.zeros(width, np.float32), *arrays)

    run_ranges(work, split_rows(left.indptr, _TERMS))


def _arrays(matrix: csr_array) -> tuple[np.ndarray, ...]:
    """In fixed types, so that each kernel is compiled once."""
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


@kernel
def _chosen_products(
    start: int,
    stop: int,
    sums: np.ndarray,
    left: tuple,
    right: tuple,
    first: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(start, stop):
        # Only the chosen sums are read, so only they need to start at 0.
        for pair in range(first[row], first[row + 1]):
            sums[columns[pair]] = 0
        for entry in range(left[0][row], left[0][row + 1]):
            middle, weight = left[1][entry], left[2][entry]
            for far in range(right[0][middle], right[0][middle + 1]):
                sums[np.uint32(right[1][far])] += weight * right[2][far]
        for pair in range(first[row], first[row + 1]):
            out[pair] = sums[columns[pair]]


@kernel
def _windows(
    start: int,
    stop: int,
    sums: np.ndarray,
    events: tuple,
    source: np.ndarray,
    first: np.ndarray,
    target: np.ndarray,
    window: np.ndarray,
    scale: np.ndarray,
    best: np.ndarray,
    values: np.ndarray,
) -> None:
    reach = len(window) // 2
    for row in range(start, stop):
        # The second pass meets the same targets, and takes their sums out.
        for is_second in False, True:
            sums[row] = 0
            for entry in range(events[0][row], events[0][row + 1]):
                event, weight = events[1][entry], events[2][entry]
                low = max(event - reach, first[source[event]])
                high = min(event + reach + 1, first[source[event] + 1])
                for other in range(low, high):
                    column = np.uint32(target[other])
                    if not is_second:
                        sums[column] += weight * window[other - event + reach]
                        continue
                    value, sums[column] = sums[column] * scale[column], 0
                    if value > values[row, 0]:
                        _replace_least(best[row], values[row], column, value)


@kernel
def _replace_least(
    columns: np.ndarray, values: np.ndarray, column: int, value: float
) -> None:
    """In a heap whose least value comes first."""
    node, size = 0, len(values)
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size and values[child + 1] < values[child]:
            child += 1
        if values[child] >= value:
            break
        columns[node], values[node] = columns[child], values[child]
        node = child
    columns[node], values[node] = column, value
