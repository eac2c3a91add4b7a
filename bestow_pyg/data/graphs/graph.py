"""The graph over which the trainer propagates."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.graphs.steps import EncodedGraph, TableKey
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.sparse.edges import is_edge_list

T = TypeVar('T')


class EdgeList(NamedTuple):
    """Edges in any form that PyG has, and their weights."""

    adj: Any
    weight: Tensor | None = None

    @classmethod
    def empty(cls) -> 'EdgeList':
        return cls(torch.empty(2, 0, dtype=torch.long, device='cpu'))

    @property
    def num_entries(self) -> int:
        """The edges as listed, without building anything."""
        adj = self.adj
        if not isinstance(adj, Tensor):
            return adj.nnz() if hasattr(adj, 'nnz') else 0
        return adj.numel() // 2 if adj.layout == torch.strided else adj._nnz()

    @property
    def looks_one_way(self) -> bool:
        """Whether some edge plainly lacks its reverse."""
        adj = self.adj
        if not is_edge_list(adj) or adj.dim() != 2 or len(adj) != 2:
            return False
        return bool(adj[0].sum() != adj[1].sum())


@dataclass(frozen=True, eq=False)
class Graph:
    """The links between the nodes, ready for propagation.

    Attributes:
        adjacency: Undirected, and without types. A dated graph's is empty.
        directions: The ways that signals travel, by name: ``adjacency``
            alone, or along the edges and against them.
    """

    adjacency: Adjacency
    directions: dict[str, Adjacency]
    _encoded: EncodedGraph | None = None
    _memo: dict[Hashable, Any] = field(default_factory=dict)
    _edge_memo: dict[Hashable, Any] | None = None

    @classmethod
    def of(
        cls,
        edges: EdgeList,
        num_nodes: int,
        directed: bool,
        device: torch.device,
        work: int = 0,
        encoded: EncodedGraph | None = None,
    ) -> 'Graph':
        """``work`` is the propagation to come, in steps times columns."""

        def build(directed: bool) -> Adjacency:
            return Adjacency.simple(
                *edges, num_nodes, directed=directed, device=device
            )

        both = build(False).localized(work)
        if not directed:
            return cls(both, {'neighbours': both}, encoded)
        along = build(True).localized(work)
        return cls(
            both, {'sources': along, 'targets': along.transposed()}, encoded
        )

    @property
    def num_nodes(self) -> int:
        return self.adjacency.num_nodes

    @property
    def device(self) -> torch.device:
        return self.adjacency.device

    @property
    def encoded(self) -> EncodedGraph:
        """The node types and relations, of a graph that has those."""
        assert self._encoded is not None, 'a plain graph has no encoded tables'
        return self._encoded

    @property
    def edge_table(self) -> TableKey | None:
        """The table of the edges' features, if one relation is all there is.

        The edges that a fit derives from several relations have no features.
        """
        if self._encoded is None:
            return None
        typed = self._encoded.typed
        ends = [(x.source, x.target) for x in typed.relations.values()]
        if ends != [(typed.predicted, typed.predicted)]:
            return None
        return next(iter(typed.relations)), False

    @property
    def edge_blocks(self) -> list[Block]:
        """That table's columns, if the model reads them."""
        table = self.edge_table
        if table is None or table not in self.encoded.schemas:
            return []
        return self.encoded.blocks(table)

    def forget(self, kind: type) -> None:
        """Drops what :meth:`memo` keeps under keys of this type."""
        for key in [key for key in self._memo if isinstance(key, kind)]:
            del self._memo[key]

    def kept(self, kind: type[T]) -> dict[Hashable, T]:
        """What :meth:`memo` keeps of this type, by key."""
        return {k: v for k, v in self._memo.items() if isinstance(v, kind)}

    def keep(self, values: Mapping[Hashable, Any]) -> None:
        self._memo.update(values)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()``, once for this graph and its features."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def edge_memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """``compute()`` from the edges, which :meth:`for_reruns` keeps."""
        kept = {} if self._edge_memo is None else self._edge_memo
        if key not in kept:
            kept[key] = compute()
        return kept[key]

    def for_reruns(self) -> 'Graph':
        """The same graph, for many passes that differ only in features."""
        return replace(self, _edge_memo={})

    def afresh(self) -> 'Graph':
        """The same graph, for use with other features."""
        return replace(self, _memo={})


def neighbour_sum(adjacency: Adjacency, x: Tensor) -> Tensor:
    return Operator(adjacency, 1.0, 1.0, 0.0, 0.0).run(x, 1)


def neighbour_mean(adjacency: Adjacency) -> Operator:
    """The mean over neighbours. A node with none keeps its own value."""
    return Operator.energy(adjacency, lam=1.0, normalization='rw')


def inverse_out_degree(adjacency: Adjacency) -> Tensor:
    """``[N]``, and 0 for a node that no edge leaves."""
    degree = adjacency.column_sums.float()
    return torch.where(degree > 0, 1 / degree, 0)


def discounted_mean(adjacency: Adjacency) -> Operator:
    """The mean over neighbours, each weighted by the inverse of its degree."""
    discount = inverse_out_degree(adjacency)
    total = neighbour_sum(adjacency, discount[:, None])[:, 0]
    scale = torch.where(total > 0, 1 / total, 0)
    return Operator(adjacency, scale, discount, 0.0, 0.0)


def lazy_walk(adjacency: Adjacency) -> Operator:
    """The mean over neighbours and the node itself, as one typical edge."""
    loop = adjacency.mean_weight
    share = 1 / (adjacency.degree + loop)
    return Operator(adjacency, share, 1.0, share * loop, 0.0)
