"""The edges whose labels a fit read, kept for graphs that do not list them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.edges.cells import SavedCells
from bestow_pyg.data.edges.copies import hash_rows
from bestow_pyg.data.edges.given import GivenEdges
from bestow_pyg.data.graphs.typed import Store, TypedGraph, hash_ids
from bestow_pyg.data.ids import as_whole
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_SAMPLE = 1000
_SAME_SHARE = 0.9


@storable('known_edges')
@dataclass(frozen=True, eq=False)
class KnownEdges:
    """One entry for each distinct labelled edge.

    Attributes:
        keys: The id of each one's row.
        ends: ``[2, K]``, the :func:`node_keys` of its nodes.
        trained: Whether it was a training edge, and not a validation edge.
    """

    keys: np.ndarray
    ends: np.ndarray
    y: Any
    weights: np.ndarray | None
    trained: np.ndarray
    cells: SavedCells


@storable('node_marks')
@dataclass(frozen=True, eq=False)
class NodeMarks:
    """What shows that a later graph without ids has the fitted one's nodes.

    Attributes:
        sizes: Of the node types at the two ends, by name.
        edges: Hashes of a sample of the edges.
        rows: Hashes of the first rows of those types that have columns.
        with_ids: Those of the types that had ids.
        end: The time of the last labelled edge.
    """

    sizes: dict[str, int]
    edges: np.ndarray
    rows: dict[str, np.ndarray]
    with_ids: tuple[str, ...]
    end: float

    @classmethod
    def of(cls, given: GivenEdges, times: np.ndarray) -> 'NodeMarks':
        asked = given.asked
        nodes = {x: given.graph.nodes[x] for x in (asked.source, asked.target)}
        ends = (given.edges if len(given.edges.store) else asked).ends
        return cls(
            {name: len(store) for name, store in nodes.items()},
            hash_rows(*sample_evenly(ends.T, _SAMPLE).T),
            {
                k: _first_rows(x)
                for k, x in nodes.items()
                if x.features.names()
            },
            tuple(name for name, x in nodes.items() if x.ids is not None),
            float(times.max()),
        )

    def are_in(self, given: GivenEdges, times: np.ndarray) -> bool:
        nodes, is_shown = given.graph.nodes, False
        for name in self.sizes:
            if (nodes[name].ids is None) == (name in self.with_ids):
                raise ValueError(
                    f'Only one of this graph and the fitted one has node_id '
                    f'on its {name}, so their nodes cannot be matched. Give '
                    f'it to both, or to neither.'
                )
        for name, then in self.rows.items():
            if name not in self.with_ids:
                now = _first_rows(nodes[name])[: len(then)]
                if (now == then[: len(now)]).mean() < _SAME_SHARE:
                    return False
                is_shown |= 2 * len(np.unique(now)) > len(now)
        if is_shown or not len(given.edges.store):
            return True
        if times.min() >= self.end > -np.inf:
            return True
        ends = np.hstack([given.edges.ends, given.asked.ends])
        return bool(np.isin(self.edges, hash_rows(*ends)).mean() >= 0.5)


def with_node_ids(
    graph: TypedGraph, sizes: dict[str, int], are_fitted: bool
) -> TypedGraph:
    """Numbers the nodes without ids: from 0, or below 0 if they are new."""
    for name, size in sizes.items():
        store = graph.nodes[name]
        if store.ids is not None:
            continue
        is_bare = not store.features.names() and store.time is None
        if are_fitted and is_bare and len(store) < size:
            # Such nodes were counted from the edges, which may name fewer.
            store = Store(Features.empty(size))
        ids = np.arange(len(store))
        ids = pd.Index(ids if are_fitted else -1 - ids)
        graph = graph.with_store(name, replace(store, ids=ids))
    return graph


def node_keys(store: Store) -> np.ndarray:
    return hash_ids(as_whole(store.ids)).view(np.int64)


def _first_rows(store: Store) -> np.ndarray:
    rows = np.arange(min(len(store), _SAMPLE))
    return store.features.take(rows).row_hashes().view(np.int64)
