"""Rows that are named by keys, so that they may come in any order.

A key is a 64-bit hash of an id, and 0 stands for none. A link holds the key of
the row that it leads to, whether or not that row is there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bestow_pyg.data.additions import EdgeType
from bestow_pyg.data.graphs.stores import read_ends
from bestow_pyg.utils.storable import storable

KEY, ROW_KEY = 'key', 'key row'
SOURCE, TARGET = 'link source', 'link target'


@storable('held.link')
@dataclass(frozen=True)
class KeyLink:
    """A foreign key, or one end of an edge.

    Attributes:
        parent_key: The name of the parent's keys that it holds.
        edge_type: Of the edges that a foreign key makes.
    """

    parent: str
    parent_key: str = KEY
    edge_type: EdgeType | None = None


@storable('held.layout')
@dataclass(frozen=True)
class Layout:
    """What the rows of a node type or a relation are linked to.

    Attributes:
        links: By the name of their keys.
        edge_type: Set if the rows are edges.
        by_ends: Whether an edge is named by its ends and time. Any other row
            without an id is named by all its cells.
        needs_parents: Whether a row is removed with a row that it links to.
        is_implied: Whether a row is no more than an id, and so comes with the
            first link to it.
        needs_children: Whether it goes with the last link to it.
        settings: The attributes of its store that apply to all rows.
    """

    links: dict[str, KeyLink] = field(default_factory=dict)
    edge_type: EdgeType | None = None
    by_ends: bool = False
    needs_parents: bool = False
    is_implied: bool = False
    needs_children: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_edges(cls, edge_type: EdgeType, parent_key: str = KEY) -> 'Layout':
        """Of a list of edges, as opposed to a database's table of them."""
        links = {
            SOURCE: KeyLink(edge_type[0], parent_key),
            TARGET: KeyLink(edge_type[2], parent_key),
        }
        return cls(links, edge_type, by_ends=True, needs_parents=True)


@dataclass(frozen=True)
class KeyedRows:
    """Some rows of one table, as a reader gives them.

    Attributes:
        store: Their attributes as nodes or as edges.
        keys: Their own, by name, and those of their links.
        ids: As answers show them. By default those show the rows' numbers.
        numbers: Given only where the user numbers the rows.
        kept: The rows that the user gave, if a reader added others.
        is_named: False if their keys are merely the next free numbers.
        unlinked: Further edges, which the graph lacks as an end is missing.
    """

    size: int
    store: Mapping[str, Any]
    keys: dict[str, np.ndarray]
    ids: Sequence[Any] | None = None
    numbers: np.ndarray | None = None
    kept: np.ndarray | None = None
    is_named: bool = True
    unlinked: 'KeyedRows | None' = None

    def __repr__(self) -> str:
        return f'[{self.size}]'


class HeldKeys(Protocol):
    """What a reader may ask about the rows that are there already."""

    @property
    def layouts(self) -> Mapping[str, Layout]: ...

    def numbers(
        self, table: str, keys: np.ndarray, name: str = KEY
    ) -> np.ndarray:
        """The number of the row that has each key, or -1."""

    def next_number(self, table: str) -> int: ...


class RowReader(Protocol):
    """Gives a graph, and the rows that come later, as keyed rows by table."""

    def split(self, data: Any) -> dict[str, tuple[Layout, KeyedRows]]: ...

    def read(
        self, rows: Any, edges: Any, held: HeldKeys, only_names: bool
    ) -> dict[str, KeyedRows]:
        """With ``only_names``, the rows need no more than names them."""


def hash_keys(texts: Sequence[str | None]) -> np.ndarray:
    cells = np.array(texts, object)
    is_empty = pd.isna(cells)
    cells[is_empty] = ''
    keys = pd.util.hash_array(cells, categorize=False)
    keys[is_empty] = 0
    return keys


def number_keys(numbers: np.ndarray) -> np.ndarray:
    return (numbers + 1).astype(np.uint64)


def keyed_edges(
    layout: Layout, store: Any, keys: Mapping[str, Mapping[str, np.ndarray]]
) -> KeyedRows:
    """A graph's own edges. ``keys`` has its nodes', by type and name."""
    source, target = (
        keys[link.parent][link.parent_key] for link in layout.links.values()
    )
    ends, weight = read_ends(store, (len(source), len(target)), 'data')
    store = {'edge_weight': weight, **store}
    keys_of_ends = {SOURCE: source[ends[0]], TARGET: target[ends[1]]}
    if not isinstance(unlinked := store.get('unlinked_edges'), KeyedRows):
        unlinked = None
    return KeyedRows(ends.shape[1], store, keys_of_ends, unlinked=unlinked)
