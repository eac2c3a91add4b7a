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
        rows: Hashes of the sources' first rows, if those tell nodes apart.
        end: The time of the last labelled edge.
    """

    sizes: dict[str, int]
    edges: np.ndarray
    rows: np.ndarray | None
    end: float

    @classmethod
    def of(cls, given: GivenEdges, times: np.ndarray) -> 'NodeMarks':
        asked, nodes = given.asked, given.graph.nodes
        ends = (given.edges if len(given.edges.store) else asked).ends
        rows = _first_rows(nodes[asked.source])
        return cls(
            {name: len(nodes[name]) for name in (asked.source, asked.target)},
            hash_rows(*sample_evenly(ends.T, _SAMPLE).T),
            rows if 2 * len(np.unique(rows)) > len(rows) else None,
            float(times.max()),
        )

    def are_in(self, given: GivenEdges, times: np.ndarray) -> bool:
        ends = np.hstack([given.edges.ends, given.asked.ends])
        if np.isin(self.edges, hash_rows(*ends)).mean() >= 0.5:
            return True
        if self.rows is not None:
            rows = _first_rows(given.graph.nodes[given.asked.source])
            size = min(len(rows), len(self.rows))
            return bool((rows[:size] == self.rows[:size]).mean() >= 0.5)
        is_later = times.min() >= self.end > -np.inf
        return bool(is_later or not len(given.edges.store))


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
