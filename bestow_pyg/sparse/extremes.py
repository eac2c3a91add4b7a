"""The least and greatest value among each node's neighbours."""

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.sparse import csr
from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.cpu.threads import run_ranges, split_rows
from bestow_pyg.sparse.edges import chunks
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.workspace import allocate


def neighbour_extremes(
    adjacency: Adjacency, x: Tensor
) -> tuple[Tensor, Tensor]:
    """Each column's minimum and maximum over each node's in-neighbours.

    Both are float32, shaped like ``x``. NaN in ``x`` is skipped, and the
    result is NaN where no neighbour has a value.
    """
    adjacency.check_rows(x)
    x = x.detach().float().contiguous()
    low = allocate(x.shape, x.dtype, x.device).fill_(torch.inf)
    high = allocate(x.shape, x.dtype, x.device).fill_(-torch.inf)
    if csr.has_kernels(x):
        rowptr = adjacency.rowptr.numpy()
        arrays = (t.numpy() for t in (adjacency.col, x, low, high))
        run_ranges(
            _update_extremes, split_rows(rowptr, x.size(1)), rowptr, *arrays
        )
    else:
        source, target, _ = adjacency.edges()
        for chunk in chunks(len(source), x.size(1)):
            values = x[source[chunk]]
            rows = target[chunk].long()[:, None].expand_as(values)
            for out, neutral, reduce in (
                (low, torch.inf, 'amin'),
                (high, -torch.inf, 'amax'),
            ):
                known = values.masked_fill(values.isnan(), neutral)
                out.scatter_reduce_(0, rows, known, reduce)
    empty = low > high
    low.masked_fill_(empty, torch.nan)
    return low, high.masked_fill_(empty, torch.nan)


@kernel
def _update_extremes(
    start: int,
    stop: int,
    rowptr: np.ndarray,
    col: np.ndarray,
    x: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    for row in range(start, stop):
        for entry in range(rowptr[row], rowptr[row + 1]):
            neighbour = col[entry]
            for column in range(x.shape[1]):
                value = x[neighbour, column]
                least, most = low[row, column], high[row, column]
                low[row, column] = value if value < least else least
                high[row, column] = value if value > most else most
