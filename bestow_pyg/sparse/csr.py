"""Builds CSR arrays: by counting sort on the CPU, by torch's sort elsewhere.

Each function returns ``(rowptr, col, weight)``. The indices are int32, except
that ``rowptr`` is int64 where the entries pass 2^31. On the CPU, edges that
pass the workspace's budget are read in place, once for each range of rows.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import pairwise

import numpy as np
import scipy.sparse
import torch
from numpy import uint64
from torch import Tensor
from torch_geometric.typing import OptTensor

from bestow_pyg.sparse.cpu import simd
from bestow_pyg.sparse.edges import MAX_SIZE, Edges, check_size, expand_pointer
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.workspace import allocate, current, map_units

Arrays = tuple[Tensor, Tensor, OptTensor]
_Part = tuple[np.ndarray, np.ndarray, np.ndarray | None]

_EDGES_AHEAD = 24
# The most that SciPy holds for an entry, without weights and with them.
_ENTRY_BYTES = {False: 20, True: 48}
_MAX_RANGES = 32
_MIN_SENT_ENTRIES = 2**24
_MAX_COPIED_IDS = 2**22


def has_kernels(tensor: Tensor) -> bool:
    """Whether the compiled CPU routines can read ``tensor``."""
    return tensor.is_cpu


def compress(edges: Edges, num_nodes: int) -> Arrays:
    """Groups the edges by target. Each row keeps their given order."""
    source, target, weight = edges
    if not has_kernels(target):
        target, order = target.sort(stable=True)
        weight = None if weight is None else weight[order]
        return _pointer(target, num_nodes), source[order].int(), weight
    if len(source) <= _entries_at_once(edges):
        return _to_tensors(*_compress_rows(edges, 0, num_nodes, len(source)))
    counts = torch.bincount(target, minlength=num_nodes)
    parts = (
        _compress_rows(edges, first, stop, int(counts[first:stop].sum()))
        for first, stop in _row_ranges(counts, _entries_at_once(edges))
    )
    return _joined(parts, num_nodes, len(source), weight)


def _entries_at_once(edges: Edges) -> float:
    entry = _ENTRY_BYTES[edges.weight is not None]
    return min(current().working_bytes / entry, MAX_SIZE // 2)


def _row_ranges(counts: Tensor, size: float) -> Iterable[tuple[int, int]]:
    """Ranges of about ``size`` entries, from the ``counts`` of the rows."""
    ends = counts.cumsum(0).numpy()
    step = min(max(int(size), int(ends[-1]) // _MAX_RANGES, 1), MAX_SIZE // 2)
    inner = ends.searchsorted(np.arange(step, ends[-1], step))
    return pairwise(np.unique([0, *inner, len(ends)]).tolist())


def _compress_rows(edges: Edges, first: int, stop: int, size: int) -> _Part:
    """The rows ``first:stop``, which have ``size`` entries."""
    source, target, weight = edges
    rowptr = np.zeros(stop - first + 2, np.int32)
    col = np.empty(size, np.int32)
    given = None if weight is None else weight.contiguous().numpy()
    values = None if given is None else np.empty(size, given.dtype)
    ids = (_in_one_piece(source), _in_one_piece(target))
    _counting_sort(*ids, given, first, rowptr, col, values)
    return rowptr[:-1], col, values


def _in_one_piece(ids: Tensor) -> np.ndarray:
    # A long list is not copied, at the cost of compiling for its strides.
    return (ids if len(ids) > _MAX_COPIED_IDS else ids.contiguous()).numpy()


def _joined(
    parts: Iterable[_Part], num_nodes: int, most: int, like: OptTensor
) -> Arrays:
    """Ranges of rows as one matrix, which has at ``most`` so many entries."""
    rowptr = np.zeros(num_nodes + 1, np.int64)
    col = allocate([most], torch.int32, 'cpu').numpy()
    weight = (
        None if like is None else allocate([most], like.dtype, 'cpu').numpy()
    )
    row = size = 0
    for pointer, ids, values in parts:
        rowptr[row : row + len(pointer)] = pointer.astype(np.int64) + size
        col[size : size + len(ids)] = ids
        if weight is not None:
            weight[size : size + len(ids)] = values
        row, size = row + len(pointer) - 1, size + len(ids)
        del ids, values
    return _to_tensors(
        rowptr if size > MAX_SIZE else rowptr.astype(np.int32),
        col[:size],
        None if weight is None else weight[:size],
    )


@kernel
def _counting_sort(
    source: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray | None,
    first: int,
    rowptr: np.ndarray,
    col: np.ndarray,
    values: np.ndarray,
) -> None:
    # Counts sit two places late: row i's cursor is then rowptr[i + 1], and
    # it stops where row i + 1 starts.
    counts, cursors = rowptr[2:], rowptr[1:]
    # A row before the first wraps round, and so is past the last.
    size = uint64(len(counts))
    for edge in range(uint64(len(target))):
        row = uint64(target[edge] - first)
        if row < size:
            counts[row] += 1
    for place in range(1, len(counts)):
        counts[place] += counts[place - 1]
    for edge in range(uint64(len(target))):
        soon = min(edge + uint64(_EDGES_AHEAD), uint64(len(target) - 1))
        later = min(uint64(target[soon] - first), size)
        simd.prefetch(col, (cursors[later],), (0,))
        row = uint64(target[edge] - first)
        if row < size:
            entry = uint64(cursors[row])
            cursors[row] += 1
            col[entry] = source[edge]
            if weight is not None:
                values[entry] = weight[edge]


def simplify(edges: Edges, num_nodes: int, directed: bool) -> Arrays:
    """Sorted rows, with no repeats and no edge of weight 0.

    Repeated edges add their weights. Unless ``directed``, the two directions
    both take their maximum.
    """
    if not has_kernels(edges.target):
        return _simplify_by_sorting(edges, num_nodes, directed)
    source, target, weight = edges
    ways = [edges] if directed else [edges, edges.reversed()]
    most = len(ways) * len(source)
    size, workers = _entries_at_once(edges), current().workers
    if workers and most > _MIN_SENT_ENTRIES:
        size = min(size, most // workers.size + 1)
    if most > size:
        counts = [torch.bincount(x.target, None, num_nodes) for x in ways]
        parts = map_units(
            lambda rows: _simple_rows(ways, counts, *rows),
            [*_row_ranges(sum(counts[1:], counts[0]), size)],
            'building the graph',
            most > _MIN_SENT_ENTRIES,
        )
        return _joined(parts, num_nodes, most, weight)
    values = _summable(None if weight is None else weight.numpy(), len(source))
    matrix = scipy.sparse.csr_array(
        (values, (target.int().numpy(), source.int().numpy())),
        shape=(num_nodes, num_nodes),
    )
    matrix.eliminate_zeros()
    if not directed:
        matrix = matrix.maximum(matrix.T)
    part = matrix.indptr, matrix.indices, matrix.data
    return _joined([part], num_nodes, matrix.nnz, weight)


def _simple_rows(
    ways: list[Edges], counts: list[Tensor], first: int, stop: int
) -> _Part:
    """The rows ``first:stop`` of the maximum of each way's matrix."""
    matrices = []
    for edges, count in zip(ways, counts, strict=True):
        size = int(count[first:stop].sum())
        rowptr, col, values = _compress_rows(edges, first, stop, size)
        matrix = scipy.sparse.csr_array(
            (_summable(values, size), col, rowptr),
            shape=(stop - first, len(count)),
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        matrices.append(matrix)
    matrix = reduce(scipy.sparse.csr_array.maximum, matrices)
    return matrix.indptr, matrix.indices, matrix.data


def _summable(weight: np.ndarray | None, size: int) -> np.ndarray:
    # Doubles make the sum of repeats the same in any order, once rounded.
    return np.ones(size, bool) if weight is None else weight.astype(np.float64)


def _simplify_by_sorting(
    edges: Edges, num_nodes: int, directed: bool
) -> Arrays:
    key = edges.target.to(torch.long, copy=True).mul_(num_nodes)
    key += edges.source
    weight = edges.weight
    if weight is not None:
        key, weight = key[weight > 0], weight[weight > 0].double()
        key, weight = _merge(key, weight, 'sum')
        weight = _like(weight, edges.weight)
    if not directed:
        # Each pair is merged before it is mirrored, which halves the sorts.
        torch.minimum(key, _mirrored(key, num_nodes), out=key)
        key, weight = _merge(key, weight, 'amax')
        key = torch.cat([key, _mirrored(key, num_nodes)])
        weight = None if weight is None else weight.repeat(2)
    key, weight = _merge(key, weight, 'amax')
    check_size(num_nodes, len(key))
    rowptr = _pointer(key // num_nodes, num_nodes)
    return rowptr, key.remainder_(num_nodes).int(), weight


def _mirrored(key: Tensor, num_nodes: int) -> Tensor:
    return (key // num_nodes).add_(key % num_nodes, alpha=num_nodes)


def _merge(
    key: Tensor, weight: OptTensor, how: str
) -> tuple[Tensor, OptTensor]:
    if weight is None:
        return key.unique(), None
    key, slot = key.unique(return_inverse=True)
    merged = weight.new_zeros(len(key))
    return key, merged.scatter_reduce_(0, slot, weight, how)


def renumber(arrays: Arrays, order: Tensor, rank: Tensor) -> Arrays:
    """Makes node ``order[i]`` node ``i``; ``rank`` is the inverse.

    Each row keeps the order of its entries, so sums round as before.
    """
    rowptr, col, weight = arrays
    new_rowptr = torch.zeros_like(rowptr)
    new_rowptr[1:] = rowptr.diff()[order].cumsum(0)
    if has_kernels(col):
        new_col = allocate(col.shape, col.dtype, 'cpu')
        moved = (
            None
            if weight is None
            else allocate(col.shape, weight.dtype, 'cpu')
        )
        tensors = order, rank, *arrays, new_col, moved
        _move_rows(*(x if x is None else x.numpy() for x in tensors))
        return new_rowptr, new_col, moved
    shift = rowptr[order] - new_rowptr[:-1]
    entries = shift.index_select(0, expand_pointer(new_rowptr, len(col)))
    entries += torch.arange(len(col), dtype=torch.int32, device=col.device)
    weight = None if weight is None else weight.index_select(0, entries)
    entries = col.index_select(0, entries)
    return new_rowptr, rank.index_select(0, entries), weight


@kernel
def _move_rows(
    order: np.ndarray,
    rank: np.ndarray,
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray | None,
    new_col: np.ndarray,
    new_weight: np.ndarray,
) -> None:
    place = 0
    for row in order:
        for entry in range(rowptr[row], rowptr[row + 1]):
            new_col[place] = rank[col[entry]]
            if weight is not None:
                new_weight[place] = weight[entry]
            place += 1


def _pointer(sorted_rows: Tensor, num_nodes: int) -> Tensor:
    rows = torch.arange(
        num_nodes + 1, dtype=sorted_rows.dtype, device=sorted_rows.device
    )
    return torch.searchsorted(sorted_rows, rows, out_int32=True)


def _like(values: OptTensor, weight: OptTensor) -> OptTensor:
    return None if values is None or weight is None else values.to(weight)


def _to_tensors(
    rowptr: np.ndarray, col: np.ndarray, values: np.ndarray | None
) -> Arrays:
    weight = None if values is None else torch.from_numpy(values)
    return torch.from_numpy(rowptr), torch.from_numpy(col), weight
