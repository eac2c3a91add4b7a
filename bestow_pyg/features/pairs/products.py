"""Products of sparse matrices at a bounded cost a row, and a pair."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.ranges import stable_order

# A longer row is sampled evenly, so that a pair of hubs costs no more.
_MAX_READ = 4096


def as_matrix(
    ends: np.ndarray, shape: tuple[int, int], weight: np.ndarray | None = None
) -> csr_array:
    """``[2, E]`` places as a matrix. Only weighted repeats add up."""
    values = np.ones(ends.shape[1], 'f') if weight is None else weight
    matrix = csr_array((values, tuple(ends.astype(np.int32))), shape, 'f')
    if weight is None:
        matrix.data[:] = 1
    matrix.eliminate_zeros()
    return matrix


def shifted(pairs: np.ndarray, source: int, target: int) -> np.ndarray:
    """``[2, P]`` pairs, among nodes where their types start at these."""
    return pairs + np.array([[source], [target]])


def scaled(
    matrix: csr_array, rows: Any = 1.0, columns: Any = 1.0
) -> csr_array:
    """``diag(rows) @ matrix @ diag(columns)``."""
    by_row, by_column = map(np.broadcast_to, (rows, columns), matrix.shape)
    values = matrix.data * by_row.repeat(np.diff(matrix.indptr))
    values = (values * by_column[matrix.indices]).astype(np.float32)
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def inverse(values: np.ndarray) -> np.ndarray:
    """With 0 for 0."""
    return 1 / np.where(values > 0, values, np.inf)


def strongest_product(
    left: csr_array, right: csr_array, k: int, barred: csr_array | None = None
) -> csr_array:
    """``left @ right`` with each row's ``k`` largest entries, in any order.

    Neither may have a negative entry. A row costs the lengths of the rows of
    ``right`` that it names. No place that ``barred`` stores is kept.
    """
    shape = left.shape[0], right.shape[1]
    reached = np.append(0, np.diff(right.indptr)[left.indices].cumsum())
    size = int(np.diff(reached[left.indptr]).clip(0, min(k, shape[1])).sum())
    rowptr = np.zeros(shape[0] + 1, np.int64)
    col, value = np.empty(size, np.int32), np.empty(size, np.float32)
    _multiply(
        *_arrays(left),
        *_arrays(right),
        *_arrays(csr_array(shape) if barred is None else barred)[:2],
        k,
        np.zeros(shape[1], np.float32),
        np.empty(shape[1] + 1, np.int32),
        np.empty(shape[1], np.float32),
        rowptr,
        col,
        value,
    )
    end = rowptr[-1]
    if end < 2**31:
        rowptr = rowptr.astype(np.int32)
    return csr_array((value[:end], col[:end], rowptr), shape=shape)


def strongest(matrix: csr_array, k: int) -> csr_array:
    """Each row's ``k`` largest entries, in any order."""
    if np.diff(matrix.indptr).max(initial=0) <= k:
        return matrix
    rows = np.arange(matrix.shape[0] + 1, dtype=np.int32)
    identity = csr_array((np.ones(len(rows) - 1, 'f'), rows[:-1], rows))
    return strongest_product(identity, matrix, k)


def row_dots(
    left: csr_array, right: csr_array, pairs: np.ndarray
) -> np.ndarray:
    """``left[i] @ right[j]`` for each of ``[2, P]`` pairs ``(i, j)``.

    Each row of ``left`` is read once, and a row of ``right`` once a pair.
    """
    first, second = np.ascontiguousarray(pairs, np.int64)
    dots = np.empty(len(first), np.float32)
    order = stable_order(first)
    row = np.zeros(left.shape[1], np.float32)
    _dots(*_arrays(left), *_arrays(right), first, second, order, row, dots)
    return dots


def _arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the one set of types that the kernels are compiled for."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


@kernel
def _multiply(
    left_ptr: np.ndarray,
    left_col: np.ndarray,
    left_value: np.ndarray,
    right_ptr: np.ndarray,
    right_col: np.ndarray,
    right_value: np.ndarray,
    barred_ptr: np.ndarray,
    barred_col: np.ndarray,
    k: int,
    row: np.ndarray,
    touched: np.ndarray,
    sums: np.ndarray,
    rowptr: np.ndarray,
    col: np.ndarray,
    value: np.ndarray,
) -> None:
    end = 0
    for i in range(len(left_ptr) - 1):
        count = 0
        for a in range(barred_ptr[i], barred_ptr[i + 1]):
            row[barred_col[a]] = -np.inf
        for a in range(left_ptr[i], left_ptr[i + 1]):
            middle, scale = left_col[a], left_value[a]
            for b in range(right_ptr[middle], right_ptr[middle + 1]):
                j = np.uint32(right_col[b])
                before = row[j]
                row[j] = after = before + scale * right_value[b]
                touched[count] = j
                count += (before == 0) & (after > 0)
        least, ties = np.float32(0), 0
        if count > k:
            for a in range(count):
                sums[a] = row[touched[a]]
            least, ties = _kth_largest(sums, count, k), k
            for a in range(k):
                ties -= sums[a] > least
        for a in range(count):
            j = touched[a]
            if row[j] > least or (row[j] == least and ties > 0):
                ties -= row[j] == least
                col[end], value[end] = j, row[j]
                end += 1
            row[j] = 0
        for a in range(barred_ptr[i], barred_ptr[i + 1]):
            row[barred_col[a]] = 0
        rowptr[i + 1] = end


@kernel
def _kth_largest(values: np.ndarray, count: int, k: int) -> np.float32:
    """Quickselect, which leaves the ``k`` largest of ``count`` in front."""
    low, high = 0, count
    while True:
        pivot, above = values[(low + high) // 2], low
        for a in range(low, high):
            value = values[a]
            values[a], values[above] = values[above], value
            above += value > pivot
        if above >= k:
            high = above
            continue
        for a in range(above, high):
            value = values[a]
            values[a], values[above] = values[above], value
            above += value == pivot
        if above >= k:
            return pivot
        low = above


@kernel
def _dots(
    left_ptr: np.ndarray,
    left_col: np.ndarray,
    left_value: np.ndarray,
    right_ptr: np.ndarray,
    right_col: np.ndarray,
    right_value: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    order: np.ndarray,
    row: np.ndarray,
    dots: np.ndarray,
) -> None:
    held = -1
    for pair in order:
        i, j = first[pair], second[pair]
        if i != held:
            if held >= 0:
                for a in range(left_ptr[held], left_ptr[held + 1]):
                    row[left_col[a]] = 0
            for a in range(left_ptr[i], left_ptr[i + 1]):
                row[left_col[a]] = left_value[a]
            held = i
        start, end, total = right_ptr[j], right_ptr[j + 1], 0.0
        stride = 1 + (end - start) // _MAX_READ
        for b in range(start, end, stride):
            total += row[np.uint32(right_col[b])] * right_value[b]
        dots[pair] = total * stride
