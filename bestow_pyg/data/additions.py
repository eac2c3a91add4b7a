"""Rows, edges and labels to add to a graph, before they are encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from bestow_pyg.data.graphs.stores import EDGES, NODES

EdgeType = tuple[str, str, str]
PLAIN_EDGES: EdgeType = NODES, EDGES, NODES


class NewRows(NamedTuple):
    """A node store's attributes, and each row's number in the graph.

    Attributes:
        changed: By attribute or column, the existing rows that differ in it.
    """

    numbers: np.ndarray
    store: Mapping[str, Any]
    changed: Mapping[str, np.ndarray] = {}


class NewEdges(NamedTuple):
    """An edge store's attributes. ``edge_index`` has numbers in the graph.

    Attributes:
        kind: A ``'link'`` is made by a reader, and has no columns or time.
    """

    edge_type: EdgeType
    store: Mapping[str, Any]
    kind: Literal['given', 'link'] = 'given'


@dataclass
class Additions:
    """The rows and edges of one call.

    Attributes:
        nodes: The sent rows, by node type.
        hubs: The new hidden nodes of a ``link_by``.
        hub_times: In a dated graph, the new time of each hidden node.
    """

    nodes: dict[str, NewRows] = field(default_factory=dict)
    edges: list[NewEdges] = field(default_factory=list)
    hubs: NewRows | None = None
    hub_times: dict[int, float] = field(default_factory=dict)

    def count(self, node_type: str) -> int:
        """One more than the highest number among a type's sent rows."""
        parts = self.nodes.get(node_type), self.hubs
        return max((int(x.numbers.max()) + 1 for x in parts if x), default=0)
