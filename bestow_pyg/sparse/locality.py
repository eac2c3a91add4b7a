"""Numbers the nodes so that neighbours lie near each other in memory."""

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.sparse.jit import kernel

_ROUNDS = 4
_MAX_VOTERS = 32


def local_order(rowptr: Tensor, col: Tensor) -> Tensor:
    """The nodes, community by community, as int32."""
    num_nodes = len(rowptr) - 1
    label = np.arange(num_nodes, dtype=np.int32)
    votes = np.zeros(num_nodes, np.uint8)
    for _ in range(_ROUNDS):
        _adopt_labels(rowptr.numpy(), col.numpy(), label, votes)
    # Rows of equal length side by side let the CPU predict each loop's end.
    key = torch.from_numpy(label).long() << 32 | rowptr.diff()
    return key.argsort(stable=True).int()


@kernel
def _adopt_labels(
    rowptr: np.ndarray, col: np.ndarray, label: np.ndarray, votes: np.ndarray
) -> None:
    """Gives each node in turn the commonest label among its neighbours."""
    for node in range(len(label)):
        first, end = rowptr[node], rowptr[node + 1]
        stride = (end - first) // _MAX_VOTERS + 1
        best, most = label[node], 0
        for entry in range(first, end, stride):
            candidate = label[col[entry]]
            votes[candidate] += 1
            if votes[candidate] > most:
                best, most = candidate, votes[candidate]
        for entry in range(first, end, stride):
            votes[label[col[entry]]] = 0
        label[node] = best
