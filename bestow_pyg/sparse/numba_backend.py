"""The fused CPU step.

Columns go in panels, each a contiguous matrix of one of a few widths, so that
a row's sum stays in registers and few kernels are ever compiled. A panel
holds Z = diag(q) Y, in which the step needs no scale for each neighbour:

    Z <- diag(q p) A Z + diag(r) Z + diag(s) diag(q) X
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.sparse import simd
from bestow_pyg.sparse.jit import kernel, run_ranges, split_rows

if TYPE_CHECKING:
    from bestow_pyg.sparse.operator import Operator

WIDTHS = (1, 4, 8, 16, 32, 48, 64)
_LOOKAHEAD = 24
_BLOCK = 256


@kernel
def _step(
    start: int,
    stop: int,
    rowptr: np.ndarray,
    col: np.ndarray,
    weight: np.ndarray | None,
    p: np.ndarray,
    r: np.ndarray,
    s: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    out: np.ndarray,
    lanes: tuple,
) -> None:
    last = np.uint64(len(col) - 1)
    for row in range(np.uint64(start), np.uint64(stop)):
        total = simd.zeros(y, lanes)
        first = np.uint64(rowptr[row])
        end = np.uint64(rowptr[row + np.uint64(1)])
        # A hub is summed in blocks, which keeps its rounding error small.
        while first < end:
            block_end = min(first + np.uint64(_BLOCK), end)
            block = simd.zeros(y, lanes)
            for entry in range(first, block_end):
                if len(lanes) > 1:
                    ahead = min(entry + np.uint64(_LOOKAHEAD), last)
                    simd.prefetch(y, col[ahead], lanes)
                neighbour = simd.load(y, col[entry], lanes)
                if weight is None:
                    block = simd.add_scaled(block, 1, neighbour)
                else:
                    block = simd.add_scaled(block, weight[entry], neighbour)
            total = simd.add_scaled(total, 1, block)
            first = block_end
        new = simd.add_scaled(simd.zeros(y, lanes), p[row], total)
        new = simd.add_scaled(new, r[row], simd.load(y, row, lanes))
        new = simd.add_scaled(new, s[row], simd.load(x, row, lanes))
        simd.store(out, row, new)


@kernel
def _copy_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    scale: np.ndarray,
    source: np.ndarray,
    source_column: int,
    out: np.ndarray,
    out_column: int,
    count: int,
) -> None:
    """Copies ``count`` columns of ``scale[:, None] * source[rows]``."""
    for row in range(start, stop):
        ahead = rows[min(row + 8, stop - 1)]
        for column in range(source_column, source_column + count, 16):
            simd.prefetch(source, ahead * source.shape[1] + column, (0,))
        taken, factor = source[rows[row], source_column:], scale[row]
        given = out[row, out_column:]
        for column in range(np.uint64(count)):
            given[column] = factor * taken[column]


@dataclass
class _Panel:
    columns: slice
    x: np.ndarray
    y: np.ndarray


class _Run:
    """One operator's arrays in the kernel's node order, and spare buffers."""

    def __init__(self, operator: 'Operator', x: Tensor) -> None:
        self.dtype = torch.promote_types(x.dtype, torch.float32)
        adjacency = operator.adjacency
        p, q, r, s = (v.numpy() for v in operator.vectors(self.dtype))
        self.order = self.rank = np.arange(len(x), dtype=np.int32)
        self.unscale = 1 / np.where(_is_moderate(q), q, 1)
        if adjacency.renumbered is not None:
            adjacency, order, rank = adjacency.renumbered
            self.order, self.rank = order.numpy(), rank.numpy()
            p, q, r, s = (v.take(self.order) for v in (p, q, r, s))
        rowptr, col = adjacency.rowptr.numpy(), adjacency.col.numpy()
        weight = adjacency.weight
        weights = None if weight is None else weight.to(self.dtype).numpy()
        moderate = _is_moderate(q)
        if not moderate.all():
            # Z cannot be divided by such a q, so it goes into the weights.
            extreme = np.where(moderate, 1, q)[col]
            weights = extreme if weights is None else extreme * weights
            q = np.where(moderate, q, 1)
        self.scale = q
        self.arrays = (rowptr, col, weights, q * p, r, s)
        self.bounds = split_rows(rowptr, min(x.size(1), WIDTHS[-1]) + 3)
        self.even = np.linspace(0, len(x), len(self.bounds), dtype=int)
        self.spare: list[np.ndarray] = []

    def buffer(self, width: int) -> np.ndarray:
        for index, spare in enumerate(self.spare):
            if spare.shape[1] == width:
                return self.spare.pop(index)
        self.spare.clear()
        return _aligned((len(self.order), width), self.scale.dtype)

    def pack(self, x: Tensor, columns: slice) -> _Panel:
        count = columns.stop - columns.start
        packed = self.buffer(next(w for w in WIDTHS if w >= count))
        if packed.shape[1] > count:
            packed[:, count:] = 0
        first = columns.start
        if x.dtype != self.dtype or not x.is_contiguous():
            x, first = x[:, columns].to(self.dtype).contiguous(), 0
        args = (self.order, self.scale, x.numpy(), first, packed, 0, count)
        run_ranges(_copy_rows, self.even, *args)
        return _Panel(columns, packed, packed)

    def step(self, panel: _Panel) -> None:
        width = panel.x.shape[1]
        out = self.buffer(width)
        args = (*self.arrays, panel.x, panel.y, out, (0,) * width)
        run_ranges(_step, self.bounds, *args)
        if panel.y is not panel.x:
            self.spare.append(panel.y)
        panel.y = out

    def unpack(self, panel: _Panel, out: Tensor) -> None:
        first, count = panel.columns.start, out[:, panel.columns].size(1)
        args = (self.even, self.rank, self.unscale, panel.y, 0)
        if out.dtype == self.dtype:
            run_ranges(_copy_rows, *args, out.numpy(), first, count)
        else:
            staged = self.buffer(panel.y.shape[1])
            run_ranges(_copy_rows, *args, staged, 0, count)
            out[:, panel.columns] = torch.from_numpy(staged)[:, :count]
            self.spare.append(staged)


def _is_moderate(scale: np.ndarray) -> np.ndarray:
    size = np.abs(scale)
    return (size > 1e-10) & (size < 1e10)


def _aligned(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """Memory from NumPy, which asks for huge pages where torch does not."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    raw = np.empty(size + simd.CACHE_LINE, np.uint8)
    offset = -raw.ctypes.data % simd.CACHE_LINE
    return raw[offset : offset + size].view(dtype).reshape(shape)


def iterate(
    operator: 'Operator', x: Tensor, steps: Sequence[int]
) -> Iterator[Tensor]:
    """Y after each of ``steps``, which ascend from 1 or more."""
    run = _Run(operator, x)
    panels: dict[int, _Panel] = {}
    done = 0
    for index, count in enumerate(steps):
        raw = np.empty((len(x), x.size(1) * x.element_size()), np.uint8)
        out = torch.from_numpy(raw).view(x.dtype)
        for first in range(0, x.size(1), WIDTHS[-1]):
            columns = slice(first, min(first + WIDTHS[-1], x.size(1)))
            panel = panels.pop(first, None) or run.pack(x, columns)
            for _ in range(count - done):
                run.step(panel)
            run.unpack(panel, out)
            if index < len(steps) - 1:
                panels[first] = panel
            else:
                run.spare += [panel.x, panel.y]
        done = count
        yield out
