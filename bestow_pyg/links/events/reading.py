"""A database's events as a dated relation from their sources to targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.stores import read_hetero_stores
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.tables import SourceSchema, read_database
from bestow_pyg.tables.assembly.typed import node_type
from bestow_pyg.tables.cells.names import find_table, match_column
from bestow_pyg.tables.notes import listing, quote
from bestow_pyg.tables.sources.databases import is_table_file
from bestow_pyg.tables.sources.frames import is_frame
from bestow_pyg.utils.storable import storable

_MAX_STEPS = 3


@dataclass(frozen=True, eq=False)
class _Parent:
    """A table that has at most one row for each event.

    Attributes:
        names: What the user may call the column that leads there.
        rows: Each event's row, or -1.
    """

    names: tuple[str, ...]
    table: str
    rows: np.ndarray
    steps: int


@storable('event_ends')
@dataclass(frozen=True, eq=False)
class EventEnds:
    """The table and the two columns that the user named.

    Attributes:
        schema: How the fit's source was read.
    """

    events: str
    source: str
    target: str
    schema: SourceSchema

    @classmethod
    def read(
        cls, given: Any, events: Any, source: Any, target: Any
    ) -> tuple['EventEnds', HeteroData]:
        if events is None and (is_frame(given) or is_table_file(given)):
            events = 'events'
        names = {'events': events, 'source': source, 'target': target}
        for name, value in names.items():
            if not isinstance(value, str):
                raise TypeError(
                    f'{name} is {type(value).__name__}, but must be a name, '
                    f"as in events='orders', source='customer_id', "
                    f"target='product_id'."
                )
        data = given
        if not isinstance(given, Data | HeteroData | TemporalData):
            data = read_database(given, ends=(events, source, target))
        schema = _schema_of(data)
        events = find_table(schema.tables, events, 'The events are in')
        return cls(events, source, target, schema), data

    def read_later(self, given: Any) -> HeteroData:
        if isinstance(given, Data | HeteroData | TemporalData):
            return given
        return read_database(given, like=self.schema)

    def graph(self, data: HeteroData, use_time: bool) -> LinkGraph:
        """With a relation for the events, and one for any others like them."""
        schema = _schema_of(data)
        find_table(schema.tables, self.events, 'The events are in')
        typed = read_hetero_stores(data, data.node_types[0], use_time)
        # The reader made these from the events, to ask another question.
        made = schema.predicted if schema.makes_labels else None
        parents = [*_parents(typed, schema, self.events)]
        for name in self.source, self.target:
            if not any(match_column(x.names, name) for x in parents):
                typed, parent = self._with_values(typed, parents, name)
                parents.append(parent)
        source, target = (
            next(x for x in parents if match_column(x.names, name))
            for name in (self.source, self.target)
        )
        if source is target:
            raise ValueError(
                f'The source and the target are both {quote(self.source)}. '
                f'Name two columns of {self.events}.'
            )
        main = _as_relation(typed, self.events, parents, source, target)
        relations = {main.key: main}
        for name in schema.tables:
            if name not in (self.events, made):
                found = [*_parents(typed, schema, name)]
                ends = [_only(found, x.table) for x in (source, target)]
                if ends[0] and ends[1] and ends[0] is not ends[1]:
                    other = _as_relation(typed, name, found, ends[0], ends[1])
                    if other.store.time is not None:
                        relations[other.key] = other
        # The tables that the events pass through are read with them.
        read = {made, *(each.name for each in relations.values())}
        read |= {
            x.table
            for x in parents
            if x.steps < max(source.steps, target.steps)
        } - {source.table, target.table}
        kept = {
            key: each
            for key, each in typed.relations.items()
            if read.isdisjoint([each.source, each.name, each.target])
        }
        nodes = {x: store for x, store in typed.nodes.items() if x not in read}
        typed = replace(
            typed,
            nodes=nodes,
            relations=kept | relations,
            predicted=source.table,
        )
        return LinkGraph(typed, main.key, schema)

    def _with_values(
        self, typed: TypedGraph, parents: list[_Parent], name: str
    ) -> tuple[TypedGraph, _Parent]:
        """A node type for the values of a column that links to no table."""
        store = _store_of(typed, self.events)
        types = store.features.given_types
        column = match_column(store.features.table.columns, name)
        if column is None or types[column] not in ('category', 'text'):
            linked = listing(x.names[0] for x in parents) or 'none'
            raise ValueError(
                f'{quote(name)} is no column of {self.events} that names rows '
                f'or values. Those that link to a table are {linked}. Name '
                f'one, or pass the tables themselves and not their graph.'
            )
        rows, ids = pd.factorize(store.features.table[column])
        ids, table = pd.Index(np.asarray(ids)), f'{column} values'
        nodes = typed.nodes | {table: Store(Features.empty(len(ids)), ids)}
        return replace(typed, nodes=nodes), _Parent((column,), table, rows, 1)


def _schema_of(data: Any) -> SourceSchema:
    schema = getattr(data, 'table_options', None)
    if not (isinstance(data, HeteroData) and isinstance(schema, SourceSchema)):
        raise TypeError(
            f'events names a table, so expected tables or the result of '
            f'read_database, but got a {type(data).__name__} that was made '
            f'otherwise. For a graph, pass edge_type.'
        )
    return schema


def _store_of(typed: TypedGraph, table: str) -> Store:
    if node_type(table) in typed.nodes:
        return typed.nodes[node_type(table)]
    return next(x.store for x in typed.relations.values() if x.name == table)


def _links(
    typed: TypedGraph, schema: SourceSchema, table: str
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each foreign key's name, its parent, and each row's parent or -1."""
    links, own = schema.tables[table].roles.links or [], node_type(table)
    if own not in typed.nodes:
        ends = next(
            x.ends for x in typed.relations.values() if x.name == table
        )
        for link, rows in zip(links, ends, strict=True):
            yield link.name, link.parent, rows
        return
    for link in links:
        key = f'{own}/{link.name}/{node_type(link.parent)}'
        rows, ends = (
            np.full(len(typed.nodes[own]), -1),
            typed.relations[key].ends,
        )
        rows[ends[0]] = ends[1]
        yield link.name, link.parent, rows


def _parents(
    typed: TypedGraph, schema: SourceSchema, table: str
) -> Iterator[_Parent]:
    """The tables that ``table`` links to, by the fewest links."""
    level: list[tuple[str, str, np.ndarray | None]] = [('', table, None)]
    for steps in range(1, _MAX_STEPS + 1):
        reached = []
        for path, child, own in level:
            for name, parent, rows in _links(typed, schema, child):
                rows = rows if own is None else np.append(rows, -1)[own]
                names = [name, f'{child}.{name}', f'{path}{name}']
                key = schema.tables[parent].roles.key or ()
                names.append(f'{parent}.{",".join(key)}')
                names = [*dict.fromkeys(names)]
                yield _Parent(tuple(names), node_type(parent), rows, steps)
                reached.append((f'{path}{name}.', parent, rows))
        level = [*reached]


def _only(parents: list[_Parent], table: str) -> _Parent | None:
    """The nearest link to a table, unless another is as near."""
    found = [x for x in parents if x.table == table]
    if found and sum(x.steps == found[0].steps for x in found) == 1:
        return found[0]
    return None


def _as_relation(
    typed: TypedGraph,
    table: str,
    parents: list[_Parent],
    source: _Parent,
    target: _Parent,
) -> Relation:
    """The rows that have both ends."""
    store = _store_of(typed, table)
    if store.time is None:
        # An order's line has no time, and its customer's time is not its own.
        dated = [
            x
            for x in parents
            if x.steps == 1 < max(source.steps, target.steps)
            and x.table not in (source.table, target.table)
            and typed.nodes[x.table].time is not None
        ]
        if len(dated) == 1:
            times = np.append(typed.nodes[dated[0].table].times, -np.inf)
            store = replace(store, time=times[dated[0].rows])
    # A foreign key of few values is among the columns too.
    keys = {*(x.names[0] for x in (source, target))} & {*store.features.table}
    store = replace(store, features=store.features.without([*keys]), ids=None)
    ends = np.stack([source.rows, target.rows])
    relation = Relation(source.table, table, target.table, ends, store)
    kept = np.flatnonzero(ends.min(0) >= 0)
    return relation if len(kept) == len(store) else relation.take(kept)
