"""The fused CPU step.

The columns are split into panels. Each is a contiguous matrix, padded to one
of a few widths, so that a row's sum stays in registers and few kernels are
ever compiled. A panel holds Z = diag(q) Y in place of Y, which saves a
multiplication for each neighbour:

    Z <- diag(q p) A Z + diag(r) Z + diag(s) diag(q) X
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.sparse.cpu.numba_kernels import (
    copy_rows,
    step_one_column,
    step_panel,
)
from bestow_pyg.sparse.cpu.simd import CACHE_LINE
from bestow_pyg.sparse.cpu.threads import is_small, run_ranges, split_rows
from bestow_pyg.sparse.energy import Scale
from bestow_pyg.sparse.step import AffineStep
from bestow_pyg.sparse.stepper import Panel, Stepper, sum_dtype
from bestow_pyg.utils.workspace.scratch import scratch_bytes

WIDTHS = (1, 4, 8, 16, 32, 40, 48, 64)
# On all but small graphs, an input that is wider than the first of these goes
# in panels of the second, of which more rows stay cached.
_MAX_WIDTH, _SPLIT_WIDTH = 48, 32
_MAX_KEPT_BYTES = 2**27
# Prefetching only costs time where neighbours lie within this many bytes.
_NEAR_BYTES = 2**18
# The cache lines that are on their way at once: half of a small L1 cache.
_LINES_AHEAD = 256
_SAMPLED_ENTRIES = 256


class _Plan(NamedTuple):
    """A step's arrays, as the kernels read them.

    Attributes:
        arrays: ``rowptr``, ``col``, ``weight``, ``p``, ``r`` and ``s``.
        packing: The rows and the scales that turn X into a panel.
        unpacking: Those that turn a panel into Y.
        reach: How many rows apart nearly all neighbours are, at most.
        head: How many of the first rows a step computes, or ``None`` for all.
        scratch: Buffers between runs: a small input's by its width, others
            as ``'spare'``. A run takes them out, so no two runs share one.
    """

    arrays: tuple
    packing: tuple[np.ndarray, np.ndarray]
    unpacking: tuple[np.ndarray, np.ndarray]
    reach: int
    head: int | None
    scratch: dict[int | str, tuple]

    def step_call(
        self, x: np.ndarray, y: np.ndarray, out: np.ndarray
    ) -> tuple[Callable, tuple]:
        """The kernel for these panels, and its arguments after the range."""
        width = y.shape[1]
        if width == 1:
            vectors = x.ravel(), y.ravel(), out.ravel()
            return step_one_column, (*self.arrays, *vectors)
        row_bytes, lookahead = width * y.itemsize, 0
        if self.reach * row_bytes > _NEAR_BYTES:
            lookahead = _LINES_AHEAD // math.ceil(row_bytes / CACHE_LINE)
        return step_panel, (*self.arrays, x, y, out, lookahead, (0,) * width)


def _plan(step: AffineStep, dtype: torch.dtype) -> _Plan:
    adjacency = step.adjacency
    p, q, r, s = (_vector(x, adjacency.num_nodes, dtype) for x in step.scales)
    order = rank = np.arange(len(p), dtype=np.int32)
    if adjacency.renumbered is not None:
        order, rank = (ids.numpy() for ids in adjacency.renumbered[1:])
        adjacency = adjacency.renumbered.adjacency
        p, q, r, s = (vector.take(order) for vector in (p, q, r, s))
    rowptr, col = adjacency.rowptr.numpy(), adjacency.col.numpy()
    weight: Any = adjacency.weight
    weight = None if weight is None else weight.to(dtype).numpy()
    inverse = q
    if isinstance(step.q, Tensor) or step.q != 1:
        size = abs(q)
        moderate = (size > 1e-10) & (size < 1e10)
        if not moderate.all():
            # Z cannot be divided by such a q, so it goes into the weights.
            extreme = np.where(moderate, 1, q)[col]
            weight = extreme if weight is None else extreme * weight
            q = np.where(moderate, q, 1)
        p, inverse = q * p, 1 / (q if rank is order else q.take(rank))
    arrays = rowptr, col, weight, p, r, s
    reach, head = _reach(rowptr, col), _head(rowptr, r, s)
    return _Plan(arrays, (order, q), (rank, inverse), reach, head, {})


def _vector(scale: Scale, size: int, dtype: torch.dtype) -> np.ndarray:
    """In NumPy, whose calls cost a small graph less than torch's."""
    vector = np.empty(size, 'd' if dtype == torch.float64 else 'f')
    if isinstance(scale, Tensor):
        vector[:] = scale.detach().to('cpu', dtype).numpy()
    else:
        vector.fill(scale)
    return vector


def _reach(rowptr: np.ndarray, col: np.ndarray) -> int:
    """The distance from row to column that 98% of the entries stay within."""
    if len(rowptr) * WIDTHS[-1] * 4 <= _NEAR_BYTES:
        return 0  # The widest panel is all near.
    stride = len(col) // _SAMPLED_ENTRIES + 1
    entries = np.arange(0, len(col), stride, dtype=rowptr.dtype)
    distances = abs(rowptr[1:].searchsorted(entries, 'right') - col[::stride])
    distances.sort()
    return int(distances[len(entries) * 98 // 100]) if len(col) else 0


def _head(rowptr: np.ndarray, r: np.ndarray, s: np.ndarray) -> int | None:
    """The number of rows before the rest stay at X, if the rest are most.

    In a neighbour sample the last hop's nodes come last, and receive no edge.
    """
    if rowptr[len(r) // 2] < rowptr[-1] or rowptr[-1] == 0:
        return None
    head = int(rowptr.searchsorted(rowptr[-1]))
    stays = abs(r[head:] + s[head:] - 1) <= np.finfo(r.dtype).eps
    return head if stays.all() else None


class NumbaStepper(Stepper):
    def __init__(self, step: AffineStep, x: Tensor) -> None:
        width = x.size(1)
        self.dtype = sum_dtype(x)
        self.plan = step.derived(_plan, self.dtype)
        rowptr, head = self.plan.arrays[0], self.plan.head
        self.is_small = width <= WIDTHS[-1] and is_small(rowptr, width)
        is_whole = self.is_small or width <= _MAX_WIDTH
        self.panel_width = width if is_whole else _SPLIT_WIDTH
        self.rows = self.step_rows = split_rows(rowptr, width)
        if head:
            self.step_rows = split_rows(rowptr[: head + 1], width)
        self.reads_x = isinstance(step.s, Tensor) or step.s != 0
        # Fresh memory costs a page fault, so buffers are used again.
        self.keeps_buffers = step.keeps_buffers
        self.spare: list[np.ndarray] = [*self.plan.scratch.pop('spare', ())]

    def iterate(self, x: Tensor, steps: Sequence[int]) -> Iterator[Tensor]:
        if self.is_small and x.dtype == self.dtype and not self.plan.head:
            return _iterate_small(self.plan, x.contiguous().numpy(), steps)
        return super().iterate(x, steps)

    def pack(self, x: Tensor, columns: slice) -> Panel:
        first = columns.start
        packed = self._buffer(_padded(columns.stop - first))
        if x.dtype != self.dtype or not x.is_contiguous():
            x, first = x[:, columns].to(self.dtype).contiguous(), 0
        source = (*self.plan.packing, x.numpy(), first)
        self._copy(*source, packed, 0, width=packed.shape[1])
        if head := self.plan.head:
            return Panel(columns, packed[:head].copy(), packed)
        return Panel(columns, packed, packed)

    def step(self, panel: Panel) -> None:
        out = self._buffer(panel.y.shape[1])
        function, args = self.plan.step_call(panel.x, panel.y, out)
        run_ranges(function, self.step_rows, *args)
        if head := self.plan.head:
            panel.y[:head] = out[:head]
            self.spare.append(out)
            return
        if panel.y is not panel.x or not self.reads_x:
            self.spare.append(panel.y)
        panel.y = out
        if not self.reads_x:
            panel.x = out  # Any buffer will do, as it is multiplied by 0.

    def unpack(self, panel: Panel, out: Tensor) -> None:
        first, width = panel.columns.start, panel.y.shape[1]
        source = (*self.plan.unpacking, panel.y, 0)
        if out.dtype == self.dtype:
            self._copy(*source, out.numpy(), first, width=width)
        else:
            staged, count = self._buffer(width), panel.columns.stop - first
            self._copy(*source, staged, 0, width=width)
            out[:, panel.columns] = torch.from_numpy(staged)[:, :count]
            self.spare.append(staged)

    def new_output(self, like: Tensor, rows: int) -> Tensor:
        shape = rows, like.size(1)
        size = rows * like.size(1) * like.element_size()
        # A spare buffer serves, unless much of it would go to waste.
        if self.spare and size <= self.spare[-1].nbytes <= 1.25 * size:
            raw = self.spare.pop().reshape(-1).view(np.uint8)[:size]
        else:
            raw = scratch_bytes(size)
        return torch.frombuffer(raw, dtype=like.dtype).view(shape).detach()

    def release(self, panel: Panel) -> None:
        has_own_x = self.reads_x and not self.plan.head
        self.spare += [panel.x, panel.y] if has_own_x else [panel.y]
        super().release(panel)

    def close(self) -> None:
        size = sum(buffer.nbytes for buffer in self.spare)
        if self.keeps_buffers and size <= _MAX_KEPT_BYTES:
            self.plan.scratch['spare'] = tuple(self.spare)
        self.spare = []

    def _copy(self, *args: Any, width: int) -> None:
        count, size = len(self.rows) - 1, self.rows[-1]
        even_rows = [size * part // count for part in range(count + 1)]
        run_ranges(copy_rows, even_rows, *args, *_in_chunks(width))

    def _buffer(self, width: int) -> np.ndarray:
        self.spare = [b for b in self.spare if b.shape[1] == width]
        if self.spare:
            return self.spare.pop()
        _, scale = self.plan.packing
        raw = scratch_bytes(scale.nbytes * width)
        return raw.view(scale.dtype).reshape(-1, width)


def _iterate_small(
    plan: _Plan, x: np.ndarray, steps: Sequence[int]
) -> Iterator[Tensor]:
    """One panel on one thread, where Python costs more than the kernels."""
    (size, count), dtype, done = x.shape, x.dtype, 0
    scratch = plan.scratch.pop(count, None)
    if scratch is None:
        width = _padded(count)
        raw = scratch_bytes(3 * size * width * x.itemsize)
        packed, odd, even = raw.view(dtype).reshape(3, size, width)
        moves = (packed, odd), (odd, even), (even, odd)
        calls = [plan.step_call(packed, *move) for move in moves]
        scratch = packed, (even, odd), calls, _in_chunks(width)
    packed, results, calls, chunks = scratch
    copy_rows(0, size, *plan.packing, x, 0, packed, 0, *chunks)
    del x
    for stop in steps:
        for number in range(done, stop):
            function, args = calls[2 - number % 2 if number else 0]
            function(0, size, *args)
        y, out, done = results[stop % 2], np.empty((size, count), dtype), stop
        copy_rows(0, size, *plan.unpacking, y, 0, out, 0, *chunks)
        if stop == steps[-1]:
            plan.scratch[count] = scratch
        yield torch.from_numpy(out)


def _padded(count: int) -> int:
    return next(width for width in WIDTHS if width >= count)


def _in_chunks(width: int) -> tuple[int, tuple]:
    """The ``count`` and ``lanes`` with which ``copy_rows`` copies a panel."""
    return width, (0,) * min(width, 8)
