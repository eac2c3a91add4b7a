"""Edge weights that say how alike two neighbours are. No label enters."""

import numpy as np
import torch

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.ranks import ranked_columns
from bestow_pyg.sparse import Adjacency
from bestow_pyg.sparse.jit import kernel


def affinity_graph(
    graph: Graph, features: list[Block], max_width: int
) -> Adjacency:
    """Each edge's weight times its overlap squared, less for unlike ends.

    The overlap is the Jaccard index of the two closed neighbourhoods, which
    on a spatial graph falls with distance.
    """
    adjacency = graph.adjacency
    rowptr = adjacency.rowptr.cpu().numpy()
    sources = adjacency.col[: adjacency.num_entries].cpu().numpy()
    targets = np.repeat(np.arange(graph.num_nodes), np.diff(rowptr))
    weights = np.zeros(len(sources), np.float32)
    _fill_overlaps(rowptr, sources, np.zeros(graph.num_nodes, bool), weights)
    weights **= 2
    distances = np.zeros_like(weights)
    for column in ranked_columns(features, max_width):
        distances += (column[sources] - column[targets]) ** 2
    if distances.any():
        typical = np.median(distances[distances > 0])
        weights *= np.exp(-distances / typical) + 1e-4
    if adjacency.weight is not None:
        weights *= adjacency.weight[: len(weights)].cpu().numpy()
    return Adjacency.simple(
        torch.from_numpy(np.stack([sources, targets])),
        torch.from_numpy(weights),
        graph.num_nodes,
        directed=False,
        device=graph.device,
    )


@kernel
def _fill_overlaps(
    rowptr: np.ndarray, col: np.ndarray, near: np.ndarray, overlaps: np.ndarray
) -> None:
    """Fills only the direction that reads the shorter row: hubs stay cheap."""
    for node in range(len(rowptr) - 1):
        start, stop = rowptr[node], rowptr[node + 1]
        for entry in range(start, stop):
            near[col[entry]] = col[entry] != node
        for entry in range(start, stop):
            other = col[entry]
            size = rowptr[other + 1] - rowptr[other]
            if other == node or size > stop - start:
                continue
            shared = 2
            for far in range(rowptr[other], rowptr[other + 1]):
                shared += near[col[far]] and col[far] != other
            overlaps[entry] = shared / (size + stop - start + 2 - shared)
        for entry in range(start, stop):
            near[col[entry]] = False
