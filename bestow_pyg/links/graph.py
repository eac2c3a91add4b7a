"""A user's graph, with the relation whose links are predicted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.columns.features import Features, count_nodes
from bestow_pyg.data.graphs.stores import (
    read_hetero_stores,
    read_homogeneous_stores,
)
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.ids import as_whole, id_forms
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.reader_schema import ReaderSchema, schema_of
from bestow_pyg.data.time.times import TimeReader

EdgeType = tuple[str, str, str]
LinkData: TypeAlias = Data | HeteroData | TemporalData


@dataclass(frozen=True, eq=False)
class LinkGraph:
    """Every store keeps its times, and ``typed.predicted`` is the sources'.

    Attributes:
        key: The relation to predict, in ``typed.relations``.
        table_options: How a reader made the graph, if one did.
    """

    typed: TypedGraph
    key: str
    table_options: ReaderSchema | None = None

    @classmethod
    def of(
        cls, data: LinkData, edge_type: Any = None, use_time: bool = True
    ) -> 'LinkGraph':
        if isinstance(data, TemporalData):
            data = from_temporal(data)
        if isinstance(data, HeteroData):
            edge_type = find_edge_type(data, edge_type)
            typed = read_hetero_stores(data, edge_type[0], use_time)
            return cls(typed, '/'.join(edge_type), schema_of(data))
        if not isinstance(data, Data):
            raise TypeError(
                f'Expected a Data, a HeteroData or a TemporalData, but got '
                f'{type(data).__name__}. Of a data set pass one graph, and '
                f'read tables with read_tables or read_database.'
            )
        if edge_type is not None:
            raise ValueError(
                f'The relation to predict is {edge_type!r}, so expected a '
                f'HeteroData, but got a Data.'
            )
        typed = read_homogeneous_stores(data, count_nodes(data), use_time)
        if 'hidden_mask' in data:
            typed = _with_hubs_apart(typed, int((~data.hidden_mask).sum()))
        return cls(typed, next(iter(typed.relations)), schema_of(data))

    @property
    def relation(self) -> Relation:
        return self.typed.relations[self.key]

    @property
    def edge_type(self) -> EdgeType | None:
        """As a ``HeteroData`` names the relation."""
        relation = self.relation
        names = relation.source, relation.name, relation.target
        return names if self.typed.is_hetero else None

    @property
    def sources(self) -> Store:
        return self.typed.nodes[self.relation.source]

    @property
    def targets(self) -> Store:
        return self.typed.nodes[self.relation.target]

    @property
    def is_bipartite(self) -> bool:
        return self.relation.source != self.relation.target

    @cached_property
    def has_two_roles(self) -> bool:
        """Whether the nodes are of one type, but no source is a target.

        A ``TemporalData`` numbers its users and its items in that way.
        """
        return not (self.is_bipartite or np.isin(*self.relation.ends).any())

    @property
    def is_dated(self) -> bool:
        """Whether the links to predict have times."""
        return self.relation.store.time is not None

    @cached_property
    def ids(self) -> tuple[pd.Index, pd.Index]:
        """The user's names of the sources and of the targets, or positions."""
        source, target = (
            pd.RangeIndex(len(store)) if store.ids is None else store.ids
            for store in (self.sources, self.targets)
        )
        return as_whole(source), as_whole(target)

    def with_relation(self, relation: Relation) -> 'LinkGraph':
        relations = {**self.typed.relations, self.key: relation}
        return replace(self, typed=replace(self.typed, relations=relations))

    def check_top(self, top: int) -> None:
        if top > len(self.targets):
            raise ValueError(
                f'top is {top}, but there are only {len(self.targets):,} '
                f'targets to recommend. Lower it.'
            )

    def find_nodes(self, side: int, asked: pd.Index) -> np.ndarray:
        """The position of each id of a source (0) or a target (1), or -1."""
        codes, asked = pd.factorize(asked, use_na_sentinel=False)
        ids, found = self.ids[side], np.full(len(asked), -1)
        for form in id_forms(asked):
            if (found < 0).any():
                found = np.where(found < 0, ids.get_indexer(form), found)
        return found[codes]

    def find_sources(self, given: Any) -> np.ndarray:
        """The positions of sources that the user names by id, each once."""
        given = given.tolist() if hasattr(given, 'tolist') else given
        is_one = isinstance(given, str) or not hasattr(given, '__iter__')
        asked = pd.Index([given] if is_one else [*given])
        if asked.dtype == bool:
            raise TypeError(
                'sources is a mask, but must list ids. Pass the ids, or the '
                'positions if the nodes have no node_id.'
            )
        ids, found = self.ids[0], self.find_nodes(0, asked)
        if len(unknown := asked[found < 0].tolist()):
            raise ValueError(
                f'sources has the unknown ids {unknown[:5]}. Expected ids of '
                f'{self.relation.source}, such as {ids[:3].tolist()}. For a '
                f'new one, pass data that holds it.'
            )
        return pd.unique(found)

    def read_pairs(self, given: Any, name: str = 'pairs') -> np.ndarray:
        """``[2, P]`` positions, checked."""
        try:
            parts = given if isinstance(given, list | tuple) else [given]
            arrays = [as_tensor(part).numpy() for part in parts]
            pairs = np.stack(arrays) if parts is given else arrays[0]
        except (TypeError, ValueError, RuntimeError):
            pairs = np.asarray(given, dtype=object)
        is_whole = pairs.dtype.kind in 'iu' or not pairs.size
        if pairs.ndim != 2 or len(pairs) != 2 or not is_whole:
            raise ValueError(
                f'Expected {name} to be [2, E] positions of nodes, as in '
                f'edge_index, but got {pairs.dtype} of shape '
                f'{list(pairs.shape)}.'
            )
        sides = ('source', self.sources), ('target', self.targets)
        for end, (side, store) in zip(pairs, sides, strict=True):
            if len(wrong := end[(end < 0) | (end >= len(store))]):
                raise ValueError(
                    f'{name} has the unknown {side} {wrong[0]}, and there are '
                    f'{len(store):,}, numbered from 0. For a new node, pass '
                    f'data that holds it.'
                )
        return pairs.astype(np.int64)

    def read_time(self, given: Any, size: int) -> np.ndarray:
        """One time for all pairs, or one each, on the links' scale."""
        if not self.is_dated:
            raise ValueError(
                'time is given, but the links have no times. Leave it out, or '
                'fit on edges with edge_time.'
            )
        if is_one := not np.ndim(given):
            given = [given.item() if hasattr(given, 'detach') else given]
        reader = TimeReader(self.typed.dates, True)
        time = reader.seconds(given, 1 if is_one else size, 'time')
        reader.check_zones(self.typed.time_kind)
        if reader.dates != self.typed.dates or np.isnan(time).any():
            kind = 'dates' if self.typed.dates else 'numbers'
            raise ValueError(
                f"Expected time to hold {kind}, as the links' times do, with "
                f'no gaps.'
            )
        return np.broadcast_to(time, size).copy()


def find_edge_type(data: HeteroData, given: Any) -> EdgeType:
    """The relation that is named, labelled, or the only one."""
    types = data.edge_types
    if given is None:
        forward = [x for x in types if not x[1].startswith('rev_')]
        labelled = [
            x
            for x in types
            if 'edge_label_index' in data[x]
            or 'pos_edge_label_index' in data[x]
        ]
        found = labelled or forward or types
    else:
        names = (given,) if isinstance(given, str) else tuple(given)
        found = [x for x in types if names in (x, x[1:2], x[::2])]
    if len(found) != 1:
        raise ValueError(
            f'Expected edge_type to name one of the relations {types}, but '
            f'got {given!r}.'
        )
    return found[0]


def is_listed_once(ends: np.ndarray) -> bool:
    """Whether edges all lead to the later node, or all to the earlier.

    That is how undirected ones are listed once, unless no source is a target.
    """
    is_ordered = not (np.less(*ends).any() and np.greater(*ends).any())
    return is_ordered and bool(np.isin(*ends).any())


def _with_hubs_apart(typed: TypedGraph, size: int) -> TypedGraph:
    """The nodes that ``link_by`` added, as a type that is not predicted."""
    own, *_ = relations = [*typed.relations.values()]
    ends = np.hstack([relation.ends for relation in relations])
    ends = ends[:, (ends[0] < size) & (ends[1] >= size)] - [[0], [size]]
    bare = Store(Features.empty(ends.shape[1]))
    to_hubs = Relation(own.source, 'link_by', 'hubs', ends, bare)
    own = own.take(np.flatnonzero((own.ends < size).all(0)))
    nodes = {
        own.source: typed.rows.take(np.arange(size)),
        'hubs': Store(Features.empty(len(typed.rows) - size)),
    }
    return replace(
        typed, nodes=nodes, relations={x.key: x for x in (own, to_hubs)}
    )


def from_temporal(events: TemporalData) -> Data:
    if missing := [x for x in ('src', 'dst', 't') if x not in events]:
        raise ValueError(f'The TemporalData lacks {missing}. Set them.')
    edge_index = torch.stack([events.src, events.dst])
    data = Data(edge_index=edge_index, edge_time=events.t)
    data.edge_attr = getattr(events, 'msg', None)
    for name in ('x', 'table', 'text', 'node_id'):
        data[name] = getattr(events, name, None)
    if len(data) == 2 + ('edge_attr' in data):
        data.num_nodes = int(edge_index.max()) + 1 if len(events) else 1
    return data
