"""Runs the Triton kernels, with the work shared out by entries.

A hub's row is cut into segments, which a first launch sums. The second
launch then sees only short rows. Nothing is atomic, so results repeat exactly.
"""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor
from torch_geometric.typing import OptTensor

from bestow_pyg.sparse import triton_kernels
from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.edges import expand_pointer
from bestow_pyg.sparse.step import AffineStep
from bestow_pyg.sparse.stepper import (
    Panel,
    Stepper,
    affordable_width,
    sum_dtype,
)

_MIN_SEGMENT = 128
# Rows are sorted by length only this far, which keeps neighbours near.
_WINDOW = 1024


class Schedule(NamedTuple):
    """The division of the rows among the kernels' programs.

    All but ``rows`` are [2, count] tables of starts and lengths.

    Attributes:
        rows: The rows, in the order that programs take them.
        entries: Each of those rows' entries; none for a hub.
        parts: Each hub's partial sums; none for any other row.
        segments: The entries that make up each partial sum.
    """

    rows: Tensor
    entries: Tensor
    parts: Tensor
    segments: Tensor


def make_schedule(rowptr: Tensor) -> Schedule:
    first, length = rowptr[:-1].long(), rowptr.diff().long()
    size = max(_MIN_SEGMENT, math.isqrt(int(length.max())))
    is_hub = length > size
    num_parts = is_hub * ((length + size - 1) // size)
    pointer = torch.cat([num_parts.new_zeros(1), num_parts.cumsum(0)])
    hub = expand_pointer(pointer, int(pointer[-1]))
    skip = (torch.arange(len(hub), device=hub.device) - pointer[hub]) * size
    segments = [first[hub] + skip, (length[hub] - skip).clamp(max=size)]
    length = length * ~is_hub
    window = torch.arange(len(length), device=length.device) // _WINDOW
    rows = ((window << 32) - length - num_parts).argsort(stable=True)
    return Schedule(
        rows.int(),
        torch.stack([first, length])[:, rows].int().contiguous(),
        torch.stack([pointer[:-1], num_parts])[:, rows].int().contiguous(),
        torch.stack(segments).int(),
    )


def tile_shape(width: int, itemsize: int) -> dict[str, int]:
    """A tile that gives each of a program's 128 threads one 16-byte load."""
    lanes = triton.next_power_of_2(width)
    rows = min(128 * 16 // (lanes * itemsize), 128)
    return {'WIDTH': width, 'LANES': lanes, 'ROWS': rows}


_schedules: WeakKeyDictionary[Adjacency, Schedule] = WeakKeyDictionary()


class _Plan(NamedTuple):
    schedule: Schedule
    gather: tuple[Tensor, OptTensor, OptTensor]
    finish: tuple[Tensor, Tensor, Tensor]


def _plan(step: AffineStep, dtype: torch.dtype) -> _Plan:
    adjacency = step.adjacency
    p, q, r, s = step.vectors(dtype)
    if adjacency.renumbered is not None:
        adjacency, order, _ = adjacency.renumbered
        p, q, r, s = (vector[order] for vector in (p, q, r, s))
    if adjacency not in _schedules:
        _schedules[adjacency] = make_schedule(adjacency.rowptr)
    weight = None if adjacency.weight is None else adjacency.weight.to(dtype)
    if isinstance(step.q, Tensor) and step.q.dim() > 0:
        gather, finish = (adjacency.col, weight, q), (p, r, s)
        return _Plan(_schedules[adjacency], gather, finish)
    gather_plain = (adjacency.col, weight, None)
    return _Plan(_schedules[adjacency], gather_plain, (p * q, r, s))


class TritonStepper(Stepper):
    """Keeps Y in the input's type, so half inputs move half the bytes."""

    def __init__(self, step: AffineStep, x: Tensor) -> None:
        if not (x.is_cuda or triton.knobs.runtime.interpret):
            raise ValueError(
                f"backend='triton' runs on CUDA, but the input is on "
                f"{x.device}. Use backend='auto'"
            )
        self.plan = step.derived(_plan, sum_dtype(x))
        self.renumbered = step.adjacency.renumbered
        self.panel_width = affordable_width(x, limit=128, buffers=4)

    def pack(self, x: Tensor, columns: slice) -> Panel:
        block = x[:, columns]
        if self.renumbered is not None:
            block = block.index_select(0, self.renumbered.order)
        # Rows of whole 16-byte words are loaded as vectors.
        width = block.size(1)
        word = min(16 // x.element_size(), triton.next_power_of_2(width))
        packed = torch.nn.functional.pad(block, (0, -width % word))
        packed = packed.contiguous()
        return Panel(columns, packed, packed)

    def step(self, panel: Panel) -> None:
        schedule, gather, finish = self.plan
        y, out = panel.y, torch.empty_like(panel.y)
        tile = tile_shape(y.size(1), y.element_size())
        count = schedule.segments.size(1)
        partial = finish[0].new_empty(max(count, 1), y.size(1))
        sums = (*gather, y, partial)
        with torch.cuda.device_of(y):
            if count:
                grid = (triton.cdiv(count, tile['ROWS']),)
                triton_kernels.sum_segments[grid](
                    count, schedule.segments, *sums, **tile
                )
            grid = (triton.cdiv(len(y), tile['ROWS']),)
            triton_kernels.step[grid](
                len(y), *schedule[:3], *sums, *finish, panel.x, out, **tile
            )
        panel.y = out

    def unpack(self, panel: Panel, out: Tensor) -> None:
        block = panel.y[:, : panel.columns.stop - panel.columns.start]
        if self.renumbered is not None:
            block = block.index_select(0, self.renumbered.rank)
        out[:, panel.columns] = block
