"""A subgraph that the feature code reads as if it were a whole graph."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.graph import EdgeList
from bestow_pyg.data.graphs.steps import EncodedGraph, Path, Step, TableKey
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.features.histories.source import HistorySource, history_source
from bestow_pyg.features.paths.untyped import find_hubs, untyped_edges
from bestow_pyg.serving.growing.graph import GrowingGraph, sides
from bestow_pyg.serving.subgraphs.histories import LoggedHistories
from bestow_pyg.serving.subgraphs.subgraph import Subgraph

T = TypeVar('T')


class EncodedSubgraph(EncodedGraph):
    """Has the whole graph's degrees, node keys and histories.

    Args:
        blocks: The encoded columns of the subgraph's rows.
        commit: Whether its events are written to the whole graph's logs.
    """

    def __init__(
        self,
        growing: GrowingGraph,
        subgraph: Subgraph,
        blocks: dict[TableKey, list[Block]],
        undo: ExitStack,
        commit: bool,
    ) -> None:
        assert growing.paths is not None
        typed = _typed_graph(growing, subgraph)
        super().__init__(typed, growing.paths.schemas, _blocks=blocks)
        self._growing, self._subgraph = growing, subgraph
        self._whole = growing.whole.graph.encoded
        self.histories: HistorySource = LoggedHistories(
            subgraph, growing.logs, undo, commit
        )

    def walk_weights(self, step: Step) -> np.ndarray:
        """Scales up the links of a node of which only a sample was taken."""
        links = self.links(step)
        scale = degree_ratios(self._growing, self._subgraph, [step])[
            links.near
        ]
        return scale if links.weight is None else scale * links.weight

    def node_keys(self, name: str, by_position: bool) -> np.ndarray | None:
        """The keys in the whole graph, and -1 for a masked node."""
        keys, table = self._subgraph.rows[name], self._growing.tables[name]
        if not by_position:
            if table.id_hashes is None:
                return None
            keys = table.id_hashes.values[keys].view(np.int64)
        elif table.positions is not None:
            keys = table.positions.values[keys]
        return np.where(self._subgraph.masked[name], -1, keys)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """All subgraphs share the whole graph's cache."""
        return self._whole.memo(key, compute)

    def untyped_edges(self, plan: tuple[tuple[Path, int], ...]) -> EdgeList:
        """Skips the whole graph's hubs, which a sample makes look small."""
        hubs = {
            path: np.isin(
                self._subgraph.node_numbers(path[-1].far),
                self.memo(path, partial(find_hubs, self._whole, path, most)),
            )
            for path, most in plan
            if most
        }
        return untyped_edges(self, plan, hubs)


@history_source.register
def _logged_histories(graph: EncodedSubgraph) -> HistorySource:
    return graph.histories


def degree_ratios(
    growing: GrowingGraph, subgraph: Subgraph, steps: list[Step]
) -> np.ndarray:
    """Each node's true degree over its sampled degree, along ``steps``."""
    numbers = subgraph.rows[steps[0].near if steps else growing.predicted]
    total = growing.degree(steps, numbers).astype(np.float32)
    sampled = np.zeros_like(total)
    for step in steps:
        for side in sides(step):
            ends = subgraph.ends[step.relation][side]
            sampled += np.bincount(ends, minlength=len(numbers))
    return total / np.maximum(sampled, 1) + (total == 0)


def _typed_graph(growing: GrowingGraph, subgraph: Subgraph) -> TypedGraph:
    """The edges and times alone, as the columns are already encoded."""

    def store(key: str) -> Store:
        table, rows = growing.tables[key], subgraph.rows[key]
        time, known_at = (
            None if each is None else each.values[rows]
            for each in (table.time, table.known_at)
        )
        return Store(Features.empty(len(rows)), None, time, None, known_at)

    relations = {
        key: Relation(
            edges.types[0],
            edges.name,
            edges.types[1],
            subgraph.ends[key],
            store(key),
            edges.weights(subgraph.rows[key]),
        )
        for key, edges in growing.edges.items()
    }
    nodes = {name: store(name) for name in growing.typed.nodes}
    return replace(growing.typed, nodes=nodes, relations=relations)
