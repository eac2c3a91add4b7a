"""A plain graph as a typed one, with one node type and one relation."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import torch

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.graph import EdgeList
from bestow_pyg.data.graphs.stores import EDGES, NODES
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.sparse.edges import read_edges
from bestow_pyg.utils.workspace import allocate, converted


def plain_graph(features: Features, edges: EdgeList) -> TypedGraph:
    """Shares the features and the edges, and copies neither."""
    relations = _LazyRelation(edges, features.num_nodes)
    return TypedGraph(
        {NODES: Store(features)}, relations, NODES, False, is_plain=True
    )


class _LazyRelation(Mapping[str, Relation]):
    """The one relation, whose edges are listed only when it is read.

    A fit never reads it, so a sparse matrix or edges on a GPU stay as they
    are.
    """

    def __init__(self, edges: EdgeList, num_nodes: int) -> None:
        self._edges, self._num_nodes = edges, num_nodes

    def __getitem__(self, key: str) -> Relation:
        if key not in [*self]:
            raise KeyError(key)
        return self._relation

    def __iter__(self) -> Iterator[str]:
        yield f'{NODES}/{EDGES}/{NODES}'

    def __len__(self) -> int:
        return 1

    @cached_property
    def _relation(self) -> Relation:
        source, target, weight = read_edges(*self._edges, self._num_nodes)
        ends = allocate((2, len(source)), torch.int64, 'cpu')
        ends[0], ends[1] = source, target
        weights = None
        if weight is not None:
            weights = converted(weight.detach().cpu(), torch.float64).numpy()
        store = Store(Features.empty(ends.shape[1]))
        return Relation(NODES, EDGES, NODES, ends.numpy(), store, weights)
