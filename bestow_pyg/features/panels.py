"""The unit of a propagation's work: a panel of columns of some folds."""

from collections.abc import Iterator, Sequence
from operator import methodcaller

import torch
from torch import Tensor

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.sparse import Operator
from bestow_pyg.utils.workspace import (
    allocate,
    checkpointed,
    current,
    map_units,
)
from bestow_pyg.utils.workspace.scratch import reusing_scratch

# A panel's input, its two latest steps and its result, in float32.
PANEL_CELL_BYTES = 16
# The kernels' quickest widths. Only a whole input is worth the first.
WIDTHS = 48, 32, 16, 8

Panel = tuple[slice, slice]


def list_panels(
    num_nodes: int, num_copies: int, width: int, extra: int = 0
) -> list[Panel]:
    """The copies and columns of each panel, with each copy's in a row.

    Columns do not interact, so the panels change no result.

    Args:
        extra: The columns that each copy of a panel propagates besides.
    """
    space = current()
    room = space.working_bytes / PANEL_CELL_BYTES / num_nodes
    room = min(room, space.gpu_cells / num_nodes) if space.gpu else room
    wanted, size = width + extra, width
    side_by_side = int(min(SIZES.propagated_cells / num_nodes, room) / wanted)
    if not side_by_side:
        widths = WIDTHS if wanted <= WIDTHS[0] else WIDTHS[1:]
        size = next((x for x in widths if x <= room), widths[-1]) - extra
    return [
        (copies, columns)
        for copies in _ranges(num_copies, max(side_by_side, 1))
        for columns in _ranges(width, size)
    ]


@reusing_scratch()
def spread_columns(
    step: Operator,
    x: Tensor,
    steps: Sequence[int],
    subject: str,
    dtype: torch.dtype | None = None,
) -> list[Tensor]:
    """``step.iterate(x, steps)``, a panel at a time.

    Args:
        subject: What ``x`` holds, for the progress bar.
        dtype: That of the results, and by default that of ``x``.
    """
    dtype, size = dtype or x.dtype, (len(x), 1, x.shape[1])
    panels = [columns for _, columns in list_panels(*size)]

    def results_of(columns: slice) -> Iterator[Tensor]:
        results = step.iterate(x[:, columns].contiguous(), steps)
        return map(methodcaller('to', dtype), results)

    def join_panels() -> list[Tensor]:
        totals = [allocate(x.shape, dtype, x.device) for _ in steps]
        title = f'propagating {subject}'
        each = map_units(results_of, panels, title, is_long_propagation(*size))
        for results, columns in zip(each, panels, strict=True):
            for total in totals:
                total[:, columns] = next(results)
        return totals

    inputs = step, x, steps, str(dtype)
    return checkpointed(
        inputs, join_panels, x.is_cpu and is_long_propagation(*size)
    )


def is_long_propagation(num_nodes: int, num_copies: int, width: int) -> bool:
    """Whether a propagation is worth a progress bar, and a cluster."""
    return num_nodes * num_copies * width > SIZES.propagated_cells


def _ranges(count: int, size: int) -> list[slice]:
    return [slice(x, min(x + size, count)) for x in range(0, count, size)]
