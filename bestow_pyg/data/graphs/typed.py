"""A graph of node types and relations, whose rows may be dated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.long_rows import take_along, take_index
from bestow_pyg.data.time.parsing import TimeKind
from bestow_pyg.utils.ranges import as_run
from bestow_pyg.utils.workspace import allocate


@dataclass(frozen=True, eq=False)
class Store:
    """The rows of one node type, or the edges of one relation.

    Attributes:
        time: Each row's, with minus infinity for a row that has none.
        later: The columns that are known only from ``known_at``.
        given_known_at: As the user gave it, with NaN for a gap.
        upfront: The columns that the user says are known from ``time``.
        is_timeless: Whether the user says that none of its cells came later.
    """

    features: Features
    ids: pd.Index | None = None
    time: np.ndarray | None = None
    later: Features | None = None
    given_known_at: np.ndarray | None = None
    upfront: frozenset[str] = frozenset()
    is_timeless: bool = False

    def __len__(self) -> int:
        return self.features.num_nodes

    @property
    def times(self) -> np.ndarray:
        """From when each row is visible."""
        if self.time is None:
            return np.broadcast_to(-np.inf, len(self))
        return self.time

    @cached_property
    def known_at(self) -> np.ndarray:
        """From when each row's label and ``later`` columns are visible.

        It is always after the row's own time, so no row sees its own.
        """
        after = np.nextafter(self.times, np.inf)
        if (given := self.given_known_at) is None:
            return after
        return np.where(np.isnan(given), np.inf, np.maximum(given, after))

    def take(self, rows: np.ndarray) -> 'Store':
        ids = None if self.ids is None else take_index(self.ids, rows)
        time, known_at = (
            None if part is None else take_along(part, rows)
            for part in (self.time, self.given_known_at)
        )
        later = self.later and self.later.take(rows)
        features = self.features.take(rows)
        return Store(
            features,
            ids,
            time,
            later,
            known_at,
            self.upfront,
            self.is_timeless,
        )

    def without_later_than(self, cutoff: float) -> 'Store':
        """With gaps for the cells that become known after ``cutoff``."""
        if self.later is None:
            return self
        table = self.later.table.copy()
        for name, column in table.items():
            table[name] = column.where(self.known_at <= cutoff)
        return replace(self, later=replace(self.later, table=table))


@dataclass(frozen=True, eq=False)
class Relation:
    """Edges from nodes of the type ``source`` to those of ``target``.

    Attributes:
        name: What the user calls it.
        ends: ``[2, E]``, the rows of the sources and of the targets.
    """

    source: str
    name: str
    target: str
    ends: np.ndarray
    store: Store
    weight: np.ndarray | None = None

    @property
    def key(self) -> str:
        return f'{self.source}/{self.name}/{self.target}'

    def take(self, edges: np.ndarray) -> 'Relation':
        weight = None if self.weight is None else self.weight[edges]
        ends, store = take_along(self.ends, edges), self.store.take(edges)
        return replace(self, ends=ends, store=store, weight=weight)


@dataclass(frozen=True, eq=False)
class TypedGraph:
    """Node types and relations, by name and by key.

    Attributes:
        predicted: The type whose nodes are the rows to predict.
        is_hetero: Whether it came as a ``HeteroData``, and not as a ``Data``.
        dates: Whether times are seconds since 1970, and not mere numbers.
        has_times: Whether any store had times, even if they are now columns.
        is_plain: Whether its one adjacency matrix says all that there is to
            read, so that a fit need not search it for paths.
        time_kind: How the times were written, such as with a zone.
        cutoffs: In a fit, by feed, the last time that each predicted row
            sees. A feed that is not here is seen up to the row's own time.
        positions: By node type, where its nodes stood before any was removed.
    """

    nodes: dict[str, Store]
    relations: Mapping[str, Relation]
    predicted: str
    is_hetero: bool
    dates: bool = False
    has_times: bool = False
    is_plain: bool = False
    time_kind: TimeKind | None = None
    cutoffs: Mapping[tuple[str, bool], np.ndarray] = field(
        default_factory=dict
    )
    positions: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def rows(self) -> Store:
        return self.nodes[self.predicted]

    @property
    def is_dated(self) -> bool:
        return self.rows.time is not None

    def store(self, key: str) -> Store:
        """A node type's, or a relation's."""
        if key in self.relations:
            return self.relations[key].store
        return self.nodes[key]

    def stores(self) -> dict[str, Store]:
        return {key: self.store(key) for key in (*self.nodes, *self.relations)}

    def relations_of(
        self, name: str
    ) -> Iterator[tuple[Relation, str, np.ndarray]]:
        """A node type's relations, each with its far type and ends from it."""
        for relation in self.relations.values():
            if relation.source == name:
                yield relation, relation.target, relation.ends
            if relation.target == name:
                yield relation, relation.source, relation.ends[::-1]

    def label(self, key: str) -> str:
        """What the user calls a node type or a relation."""
        return self.relations[key].name if key in self.relations else key

    def with_store(self, key: str, store: Store) -> 'TypedGraph':
        if key in self.nodes:
            return replace(self, nodes=self.nodes | {key: store})
        relation = replace(self.relations[key], store=store)
        return replace(self, relations={**self.relations, key: relation})

    def until(self, cutoff: float) -> tuple['TypedGraph', np.ndarray]:
        """All that was known at ``cutoff``, and which predicted rows remain.

        Rows are sorted by time and hash wherever a fit would otherwise depend
        on the order that they came in.
        """
        nodes, places = {}, {}
        for name, store in self.nodes.items():
            rows = np.flatnonzero(store.times <= cutoff)
            features = store.features
            sampled = features.x is not None or features.has_text()
            if name == self.predicted or sampled:
                keys = self.row_keys(name)[rows]
                rows = rows[np.lexsort([keys, store.times[rows]])]
            if name == self.predicted:
                kept = rows
            # A log's first rows keep their numbers.
            if len(rows) and not (
                isinstance(as_run(rows), slice) and rows[0] == 0
            ):
                places[name] = np.full(len(store), -1)
                places[name][rows] = np.arange(len(rows))
            nodes[name] = store.take(rows).without_later_than(cutoff)
        relations = {}
        for key, relation in self.relations.items():
            types = relation.source, relation.target
            present = relation.store.times <= cutoff
            for name, end in zip(types, relation.ends, strict=True):
                present &= (self.nodes[name].times <= cutoff)[end]
            relation = relation.take(np.flatnonzero(present))
            ends = _renumbered(relation.ends, [*map(places.get, types)])
            store = relation.store.without_later_than(cutoff)
            relations[key] = replace(relation, ends=ends, store=store)
        return replace(self, nodes=nodes, relations=relations), kept

    def row_keys(self, name: str) -> np.ndarray:
        """A hash of each row that depends on no later row, and on no order.

        It is of the id, or else of the columns and the parents' ids.
        """
        store = self.nodes[name]
        if store.ids is not None:
            return hash_ids(store.ids)
        keys = store.features.row_hashes()
        for relation in self.relations.values():
            parents = self.nodes[relation.target]
            if relation.source == name and parents.ids is not None:
                child, parent = relation.ends
                dated = np.maximum(relation.store.times, parents.times[parent])
                seen = dated <= store.times[child]
                np.add.at(
                    keys, child[seen], hash_ids(parents.ids)[parent[seen]]
                )
                keys *= np.uint64(1_000_003)
        return keys


def _renumbered(
    ends: np.ndarray, places: list[np.ndarray | None]
) -> np.ndarray:
    """``places`` has the new numbers at each end, unless they are the old."""
    if all(each is None for each in places):
        return ends
    new = allocate(ends.shape, torch.int64, 'cpu').numpy()
    for side, own in enumerate(places):
        new[side] = ends[side] if own is None else own[ends[side]]
    return new


def relation_name(key: str) -> str:
    return key.partition('/')[2].rpartition('/')[0]


def hash_ids(ids: pd.Index) -> np.ndarray:
    return pd.util.hash_pandas_object(ids, index=False).to_numpy()
