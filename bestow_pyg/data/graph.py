"""The graph that the trainer walks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.sparse import Adjacency, Operator

T = TypeVar('T')


@dataclass(frozen=True, eq=False)
class Graph:
    """``adjacency`` is undirected.

    Attributes:
        directions: The ways that signals travel, by name: ``adjacency``
            alone, or along the edges and against them.
    """

    adjacency: Adjacency
    directions: dict[str, Adjacency]
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        data: Data,
        num_nodes: int,
        directed: bool,
        device: torch.device,
        work: int = 0,
    ) -> 'Graph':
        """``work`` is the steps to come times their columns."""
        edges, weight = read_edges(data)

        def build(directed: bool) -> Adjacency:
            return Adjacency.simple(
                edges, weight, num_nodes, directed=directed, device=device
            )

        both = build(False).localized(work)
        if not directed:
            return cls(both, {'neighbours': both})
        along = build(True).localized(work)
        return cls(both, {'sources': along, 'targets': along.transposed()})

    @property
    def num_nodes(self) -> int:
        return self.adjacency.num_nodes

    @property
    def device(self) -> torch.device:
        return self.adjacency.device

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()``, once for this graph and its features."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def afresh(self) -> 'Graph':
        """The same graph, for use with other features."""
        return Graph(self.adjacency, self.directions)


def read_edges(data: Data) -> tuple[Any, Tensor | None]:
    """The edges in whichever form ``data`` has them, and their weights."""
    weight = getattr(data, 'edge_weight', None)
    for name in ('edge_index', 'adj_t'):
        if (edges := getattr(data, name, None)) is not None:
            return edges, weight
    return torch.empty(2, 0, dtype=torch.long, device='cpu'), None


def count_entries(data: Data) -> int:
    """The edges as listed, without building anything."""
    edges = read_edges(data)[0]
    if not isinstance(edges, Tensor):
        return edges.nnz() if hasattr(edges, 'nnz') else 0
    return (
        edges.numel() // 2 if edges.layout == torch.strided else edges._nnz()
    )


def neighbour_sum(adjacency: Adjacency, x: Tensor) -> Tensor:
    return Operator(adjacency, 1.0, 1.0, 0.0, 0.0).run(x, 1)


def neighbour_mean(adjacency: Adjacency) -> Operator:
    """The mean over neighbours. A node with none keeps its own value."""
    return Operator.energy(adjacency, lam=1.0, normalization='rw')


def lazy_walk(adjacency: Adjacency) -> Operator:
    """The mean over neighbours and the node itself, as one typical edge."""
    degree = adjacency.degree
    loop = degree.sum() / adjacency.num_entries if adjacency.num_entries else 1
    share = 1 / (degree + loop)
    return Operator(adjacency, share, 1.0, share * loop, 0.0)
