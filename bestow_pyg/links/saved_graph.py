"""A graph in the types that a saved folder holds."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.reader_schema import ReaderSchema
from bestow_pyg.data.time.parsing import TimeKind
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.serialization.plain import from_plain, to_plain
from bestow_pyg.utils.storable import storable


@storable('link_store')
@dataclass(frozen=True, eq=False)
class _SavedStore:
    """A :class:`Store`, and for a relation its ends and weights.

    Attributes:
        parts: The arrays and frames that it has, by name.
    """

    parts: dict[str, Any]
    x: Tensor | None
    column_types: dict[str, Any]
    upfront: frozenset[str]
    is_timeless: bool

    @classmethod
    def of(cls, store: Store, **more: Any) -> '_SavedStore':
        features, ids = store.features, store.ids
        x = features.x if isinstance(features.x, Tensor) else None
        if ids is not None:
            more['ids'] = ids.set_names([None] * ids.nlevels).to_frame(False)
        parts = more | {
            'table': features.table,
            'x': features.x if x is None else None,
            'text': features.text,
            'later': store.later and store.later.table,
            'time': store.time,
            'known_at': store.given_known_at,
        }
        present = {name: v for name, v in parts.items() if v is not None}
        types = features.given_types
        return cls(
            to_plain(present), x, types, store.upfront, store.is_timeless
        )

    def read(self) -> tuple[Store, dict[str, Any]]:
        parts = from_plain(self.parts)
        table, later, ids = (
            parts['table'],
            parts.get('later'),
            parts.get('ids'),
        )
        bare = Features(len(table), None, table, None, self.column_types)
        if ids is not None:
            ids = ids.set_index([*ids]).index
            ids = ids if isinstance(ids, pd.MultiIndex) else ids.rename(None)
        store = Store(
            replace(bare, x=parts.get('x', self.x), text=parts.get('text')),
            ids,
            parts.get('time'),
            None if later is None else replace(bare, table=later),
            parts.get('known_at'),
            self.upfront,
            self.is_timeless,
        )
        return store, parts


@storable('link_graph')
@dataclass(frozen=True, eq=False)
class SavedGraph:
    """The fields of a :class:`LinkGraph` and of its :class:`TypedGraph`."""

    nodes: dict[str, _SavedStore]
    relations: dict[tuple[str, str, str], _SavedStore]
    key: str
    is_hetero: bool
    dates: bool
    time_kind: TimeKind | None
    table_options: ReaderSchema | None

    @classmethod
    def of(cls, graph: LinkGraph) -> 'SavedGraph':
        typed = graph.typed
        return cls(
            {name: _SavedStore.of(x) for name, x in typed.nodes.items()},
            {
                (x.source, x.name, x.target): _SavedStore.of(
                    x.store, ends=x.ends, weight=x.weight
                )
                for x in typed.relations.values()
            },
            graph.key,
            typed.is_hetero,
            typed.dates,
            typed.time_kind,
            graph.table_options,
        )

    def graph(self) -> LinkGraph:
        relations = {}
        for names, saved in self.relations.items():
            store, parts = saved.read()
            each = Relation(*names, parts['ends'], store, parts.get('weight'))
            relations[each.key] = each
        typed = TypedGraph(
            {name: saved.read()[0] for name, saved in self.nodes.items()},
            relations,
            relations[self.key].source,
            self.is_hetero,
            self.dates,
            time_kind=self.time_kind,
        )
        return LinkGraph(typed, self.key, self.table_options)
