"""A typed graph with its columns encoded, and steps along its relations."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.columns.table_schema import Column, TableSchema
from bestow_pyg.data.graphs.typed import Relation, TypedGraph, relation_name
from bestow_pyg.data.sizes import is_long
from bestow_pyg.utils.ranges import as_run
from bestow_pyg.utils.storable import storable

# A node type's name or a relation's key, and whether its later columns.
TableKey = tuple[str, bool]
# In place of a table: the labels of the predicted rows.
LABEL_TABLE = '(labels)', True
T = TypeVar('T')
_ROWS_PER_ID = 20
_LEAST_IDS = 1000


@storable('edge_part')
@dataclass(frozen=True)
class EdgeRange:
    """The edges whose ``column`` is above ``low`` and at most ``high``."""

    column: int
    name: str
    low: float
    high: float


@storable('step')
@dataclass(frozen=True)
class Step:
    """One hop, from nodes of the type ``near`` to those of ``far``.

    Attributes:
        direction: Along the relation's edges, against them, or both ways.
        joins: Whether a node has at most one such link, as by a foreign key.
        dated: Whether the links have times, or lead to dated children.
        part: If set, the hop takes only the edges in this range.
        pair: If set, the hop leads to the rows that have the same parents by
            ``relation`` and ``pair`` or, ``'against'``, have them swapped.
    """

    relation: str
    near: str
    far: str
    direction: Literal['along', 'against', 'both']
    joins: bool = False
    dated: bool = False
    part: EdgeRange | None = None
    pair: str | None = None

    @property
    def name(self) -> str:
        """The step in the user's own words."""
        name = relation_name(self.relation)
        if self.pair:
            kind = 'same' if self.direction == 'along' else 'swapped'
            return f'{kind} {name} and {relation_name(self.pair)}'
        if part := self.part:
            name += f' with {part.name} in ({part.low:.3g}, {part.high:.3g}]'
        return f'{self.far} by {name}' if self.direction == 'against' else name

    def undoes(self, other: 'Step') -> bool:
        """Whether it is ``other`` backwards."""
        ways = {self.direction, other.direction}
        opposite = ways in ({'along', 'against'}, {'both'})
        return opposite and (self.relation, self.part) == (
            other.relation,
            other.part,
        )


Path = tuple[Step, ...]


def name_steps(path: Path) -> tuple[str, ...]:
    return tuple(step.name for step in path)


@dataclass(frozen=True, eq=False)
class Links:
    """The edges of a step. Of a long table, little is kept but the ends.

    Attributes:
        edge: Each one's row in its relation.
        edge_times: By that row, if the relation has times.
        far_times: By node, if the far type has them.
    """

    near: np.ndarray
    far: np.ndarray
    edge: np.ndarray
    weight: np.ndarray | None
    edge_times: np.ndarray | None
    far_times: np.ndarray | None
    num_near: int
    num_far: int

    def __len__(self) -> int:
        return len(self.near)

    @property
    def time(self) -> np.ndarray:
        """From when each is visible: its own time, or its far node's."""
        return self.time_at(slice(None)) if is_long(len(self)) else self._time

    @cached_property
    def _time(self) -> np.ndarray:
        return self.time_at(slice(None))

    def time_at(self, links: np.ndarray | slice) -> np.ndarray:
        """:attr:`time` of some links. It may be a view, and is only read."""
        sources = (self.edge_times, self.edge), (self.far_times, self.far)
        found = [
            x[as_run(rows[links])] for x, rows in sources if x is not None
        ]
        if not found:
            return np.broadcast_to(-np.inf, len(self.near[links]))
        return reduce(np.maximum, found)

    @property
    def degree(self) -> np.ndarray:
        return self._count() if is_long(self.num_near) else self._degree

    @cached_property
    def _degree(self) -> np.ndarray:
        return self._count()

    def _count(self) -> np.ndarray:
        return np.bincount(self.near, minlength=self.num_near)

    @cached_property
    def num_with_several(self) -> int:
        """The near nodes that have more than one link."""
        return int(np.count_nonzero(self.degree > 1))

    @cached_property
    def first(self) -> np.ndarray:
        """Each near node's earliest link or -1, and a last -1 for none."""
        order = np.arange(len(self))
        if self.num_with_several:
            order = np.lexsort([self.far, self.time])[::-1]
        first = np.full(self.num_near + 1, -1, np.int32)
        first[self.near[order]] = order
        return first

    def take(self, kept: np.ndarray | slice) -> 'Links':
        weight = None if self.weight is None else self.weight[kept]
        near, far, edge = (x[kept] for x in (self.near, self.far, self.edge))
        return replace(self, near=near, far=far, edge=edge, weight=weight)


@dataclass(eq=False)
class EncodedGraph:
    """A typed graph whose tables are encoded when they are first read.

    Attributes:
        schemas: Those of a fitted model, or else empty, to be filled in.
        asked: The pairs of a column and a level that the labels are about.
    """

    typed: TypedGraph
    schemas: dict[TableKey, TableSchema] = field(default_factory=dict)
    asked: frozenset[tuple[str, str]] = frozenset()
    _blocks: dict[TableKey, list[Block]] = field(default_factory=dict)
    _columns: dict[TableKey, list[Column]] = field(default_factory=dict)
    _links: dict[Step, Links] = field(default_factory=dict)
    _counts: dict[int, np.ndarray] = field(default_factory=dict)
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def reuse(
        self, other: 'EncodedGraph', changed: TableKey | None, parts: bool
    ) -> None:
        """Takes the work of a graph that differs only in one table's cells.

        With ``parts``, also the links that it picked by those cells.
        """
        for table in other._columns.keys() - {changed}:
            self._columns[table] = other._columns[table]
        for table in other._blocks.keys() - {changed}:
            self._blocks[table] = other._blocks[table]
        for step, links in other._links.items():
            if parts or not step.part or (step.relation, False) != changed:
                self._links[step] = links
        self._memo |= other._memo

    def blocks(self, table: TableKey) -> list[Block]:
        if table not in self._blocks:
            store = self.typed.store(table[0])
            features = store.later if table[1] else store.features
            if features is None and table in self.schemas:
                raise ValueError(
                    f'The model was fitted with columns of {table[0]} that '
                    f'are known later, but it has no known_later.'
                )
            if features is None or not (len(store) or table in self.schemas):
                return []
            if table not in self.schemas:
                self.schemas[table] = TableSchema.fit(features, self.asked)
            self._blocks[table] = self.encode(table, features)
        return self._blocks[table]

    def encode(self, table: TableKey, features: Features) -> list[Block]:
        """Encodes any rows of ``table`` with that table's schema."""
        try:
            return self.schemas[table].encode(features)
        except ValueError as error:
            raise ValueError(f'In {table[0]}: {error}') from error

    def columns(self, table: TableKey) -> list[Column]:
        if table not in self._columns:
            blocks = self.blocks(table)
            self._columns[table] = (
                self.schemas[table].columns(blocks) if blocks else []
            )
        return self._columns[table]

    def is_id(self, table: TableKey, column: Column) -> bool:
        """Whether a category has so many levels that none is common."""
        pooled = self.schemas[table].schema.pooled[str(column.origin.column)]
        size = len(self.typed.store(table[0]))
        return len(pooled) > max(size / _ROWS_PER_ID, _LEAST_IDS)

    def relation(self, key: str) -> Relation:
        if key not in self.typed.relations:
            raise ValueError(
                f'The model was fitted with the relation {key}, but data has '
                f'only {list(self.typed.relations)}. Add it, with no edges '
                f'if there are none.'
            )
        return self.typed.relations[key]

    def links(self, step: Step) -> Links:
        if step not in self._links:
            key = replace(step, joins=False, dated=False)
            if key not in self._links:
                self._links[key] = self._find_links(key)
            self._links[step] = self._links[key]
        return self._links[step]

    def walk_weights(self, step: Step) -> np.ndarray | None:
        """The weight of each of a step's links in a sum over neighbours."""
        return self.links(step).weight

    def node_keys(self, name: str, by_position: bool) -> np.ndarray | None:
        """Each node's position or the hash of its id, if it has an id."""
        nodes = self.typed.nodes[name]
        if by_position:
            return self.typed.positions.get(name, np.arange(len(nodes)))
        if nodes.ids is None:
            return None
        return self.typed.row_keys(name).view(np.int64)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Caches ``compute()``, which must depend on the schemas alone."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def _find_links(self, step: Step) -> Links:
        relation, nodes = self.relation(step.relation), self.typed.nodes
        if part := step.part:
            links = self.links(replace(step, part=None))
            values = self.columns((step.relation, False))[part.column].values()
            inside = ((values > part.low) & (values <= part.high)).numpy()
            return links.take(np.flatnonzero(inside[links.edge]))
        near, far = relation.ends[:: -1 if step.direction == 'against' else 1]
        count = len(near)
        if count not in self._counts:
            self._counts[count] = np.arange(count, dtype=np.int32)
        edge, weight = self._counts[count], relation.weight
        if step.direction == 'both':
            near, far, edge = _both_ways(relation)
            weight = None if weight is None else weight[edge]
        times = relation.store.time, nodes[step.far].time
        sizes = len(nodes[step.near]), len(nodes[step.far])
        return Links(near, far, edge, weight, *times, *sizes)


def _both_ways(relation: Relation) -> tuple[np.ndarray, ...]:
    """Adds each edge's reverse, unless that is an edge of the same time."""
    source, target = relation.ends
    size, time = relation.ends.max(initial=0) + 1, relation.store.times
    stored, reverse = (
        pd.MultiIndex.from_arrays([pairs, time])
        if relation.store.time is not None
        else pd.Index(pairs)
        for pairs in (source * size + target, target * size + source)
    )
    added = np.flatnonzero(~reverse.isin(stored))
    return (
        np.concatenate([source, target[added]]),
        np.concatenate([target, source[added]]),
        np.concatenate([np.arange(len(source)), added]),
    )
