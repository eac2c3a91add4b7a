"""Reads every adjacency format of PyG as one checked list of edges."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.typing import Adj, OptTensor, SparseTensor

MAX_SIZE = 2**31 - 1
_CHUNK_NUMBERS = 2**22


class Edges(NamedTuple):
    """Edge ``e`` goes from ``source[e]`` to ``target[e]``."""

    source: Tensor
    target: Tensor
    weight: OptTensor

    def reversed(self) -> 'Edges':
        return Edges(self.target, self.source, self.weight)


def is_edge_list(adj: Adj) -> bool:
    return isinstance(adj, Tensor) and adj.layout == torch.strided


def read_edges(adj: Adj, edge_weight: OptTensor, num_nodes: int) -> Edges:
    """The edges in the caller's order. Weights keep their gradient.

    Only shapes and types are checked: :func:`check_values` does the rest.
    """
    if is_edge_list(adj):
        return _read_edge_index(adj, edge_weight)
    if not isinstance(adj, Tensor | SparseTensor):
        raise TypeError(
            f'Expected edge_index to be a [2, E] tensor or a sparse matrix, '
            f'but got {type(adj).__name__}'
        )
    if edge_weight is not None:
        raise ValueError(
            'Got edge_weight beside a sparse adjacency. Put the weights '
            'inside adj_t, as its values, or pass a [2, E] edge_index'
        )
    shape = list(adj.shape if isinstance(adj, Tensor) else adj.sizes())
    if shape != [num_nodes, num_nodes]:
        raise ValueError(
            f'Expected a sparse adjacency of shape [{num_nodes}, '
            f'{num_nodes}], one row and column a node, but got {shape}'
        )
    if isinstance(adj, Tensor):
        return _read_torch_sparse(adj)
    target, source, weight = adj.coo()
    return Edges(source, target, weight)


def _read_edge_index(edge_index: Tensor, weight: OptTensor) -> Edges:
    if isinstance(edge_index, EdgeIndex):
        edge_index = edge_index.as_tensor()
    is_integer = edge_index.dtype in (torch.int32, torch.int64)
    if edge_index.dim() != 2 or edge_index.size(0) != 2 or not is_integer:
        raise ValueError(
            f'Expected edge_index to be int64 or int32 of shape [2, E], but '
            f'got {edge_index.dtype} of shape {list(edge_index.shape)}'
        )
    if weight is not None and weight.shape != edge_index.shape[1:]:
        raise ValueError(
            f'Expected edge_weight of shape [{edge_index.size(1)}], one '
            f'number an edge, but got {list(weight.shape)}'
        )
    return Edges(edge_index[0], edge_index[1], weight)


def _read_torch_sparse(adj: Tensor) -> Edges:
    if adj.layout == torch.sparse_csr:
        target = expand_pointer(adj.crow_indices(), adj.col_indices().numel())
        return Edges(adj.col_indices(), target, adj.values())
    adj = adj.to_sparse_coo().coalesce()
    target, source = adj.indices()
    return Edges(source, target, adj.values())


def expand_pointer(pointer: Tensor, num_entries: int) -> Tensor:
    """The row of each entry of a compressed matrix."""
    return torch.repeat_interleave(pointer.diff(), output_size=num_entries)


def check_values(edges: Edges, num_nodes: int) -> None:
    """Refuses ids and weights that no kernel may see."""
    num_edges = edges.source.numel()
    check_size(num_nodes, 0 if edges.source.is_cpu else num_edges)
    if num_edges == 0:
        return
    for ids in (edges.source, edges.target):
        low, high = map(int, torch.aminmax(ids))
        if low < 0 or high >= num_nodes:
            raise ValueError(
                f'edge_index names node {low if low < 0 else high}, but '
                f'there are {num_nodes} nodes, numbered from 0'
            )
    if edges.weight is not None:
        least, most = map(float, torch.aminmax(edges.weight.detach()))
        if not (least >= 0 and most < float('inf')):
            raise ValueError(
                f'Expected every edge_weight to be finite and at least 0, '
                f'but got {most if least >= 0 else least}. Drop those edges, '
                f'or map the weights to positive numbers'
            )


def check_size(num_nodes: int, num_gpu_edges: int) -> None:
    if max(num_nodes, num_gpu_edges) > MAX_SIZE:
        raise ValueError(
            f'Expected at most {MAX_SIZE:,} nodes, and on a GPU as many '
            f'directed edges, but got {max(num_nodes, num_gpu_edges):,}. '
            f'Split the graph'
        )


def chunks(num_edges: int, width: int) -> list[slice]:
    """Ranges of edges, short enough to give each edge ``width`` numbers."""
    size = max(_CHUNK_NUMBERS // max(width, 1), 1)
    return [slice(first, first + size) for first in range(0, num_edges, size)]
