"""Numbers the nodes so that neighbours lie near each other in memory."""

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.sparse import csr
from bestow_pyg.sparse.jit import kernel

_ROUNDS = 4
_MAX_SAMPLED = 32


def local_order(rowptr: Tensor, col: Tensor) -> Tensor:
    """The node ids as int32, sorted by community (label propagation's)."""
    find = _sequential_labels if csr.has_kernels(col) else _synchronous_labels
    # Rows of equal length side by side let the CPU predict each loop's end.
    key = find(rowptr, col).long() << 32 | rowptr.diff()
    return key.argsort(stable=True).int()


def _synchronous_labels(rowptr: Tensor, col: Tensor) -> Tensor:
    """Updates all nodes at once, which suits a GPU and takes more rounds."""
    degree = rowptr.diff()[:, None].long()
    slots = torch.arange(_MAX_SAMPLED // 2, device=col.device)
    entries = rowptr[:-1, None] + slots * degree // len(slots)
    sampled = col[entries.clamp_(max=len(col) - 1)]
    label = torch.arange(len(degree), dtype=col.dtype, device=col.device)
    for _ in range(3 * _ROUNDS):
        label = label[sampled].mode(dim=1).values
    return label


def _sequential_labels(rowptr: Tensor, col: Tensor) -> Tensor:
    label = np.arange(len(rowptr) - 1, dtype=np.int32)
    votes = np.zeros(len(label), np.uint8)
    for _ in range(_ROUNDS):
        _adopt_labels(rowptr.numpy(), col.numpy(), label, votes)
    return torch.from_numpy(label)


@kernel
def _adopt_labels(
    rowptr: np.ndarray, col: np.ndarray, label: np.ndarray, votes: np.ndarray
) -> None:
    """Gives each node in turn the commonest label among its neighbours."""
    for node in range(len(label)):
        first, end = rowptr[node], rowptr[node + 1]
        stride = (end - first) // _MAX_SAMPLED + 1
        best, most = label[node], 0
        for entry in range(first, end, stride):
            candidate = label[col[entry]]
            votes[candidate] += 1
            if votes[candidate] > most:
                best, most = candidate, votes[candidate]
        for entry in range(first, end, stride):
            votes[label[col[entry]]] = 0
        label[node] = best
