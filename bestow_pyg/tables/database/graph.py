"""Surveyed tables as the node and edge stores of a ``HeteroData``."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import EdgeStorage

from bestow_pyg.tables.database.contents import (
    Contents,
    read_contents,
)
from bestow_pyg.tables.database.database_data import DatabaseData
from bestow_pyg.tables.database.keys import check_key
from bestow_pyg.tables.database.opened import PROPOSED, OpenTable
from bestow_pyg.tables.database.relations import follow, warn_of_unreached
from bestow_pyg.tables.database.saved import Saved, SavedTable
from bestow_pyg.tables.database.survey import Request, Survey
from bestow_pyg.tables.database.targets import add_labels
from bestow_pyg.tables.notes import Notes, quote
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.times import Times, check_alike

# A HeteroData cannot have a node type and an attribute of one name.
_ATTRIBUTES = ('notes', 'table_options', 'time_is_date')


def build_graph(found: Survey, request: Request, notes: Notes) -> HeteroData:
    tables, like = found.tables, request.like
    for table in tables.values():
        if key := table.layout.key:
            check_key(table.sheet, key, [*map(table.ids, key)])
    relations = _find_relations(found)
    contents = {
        name: read_contents(
            table,
            tables,
            _other_jobs(table, found, name in relations),
            like.tables[name] if like else None,
        )
        for name, table in tables.items()
    }
    times = [t for c in contents.values() for t in (c.time, c.known_at) if t]
    if like is not None:
        times.append(Times(np.empty(0), like.time_kind, "the model's time"))
    is_date = check_alike(times, notes)

    data = DatabaseData()
    # Node types come first, or PyG would take one for a relation's name.
    for name in tables:
        if name not in relations:
            _add_nodes(data, tables[name], contents[name], notes)
            if referenced := _referenced(tables[name], found):
                cells = tables[name].sheet.cells[[*dict.fromkeys(referenced)]]
                data[node_type(name)].link_table = cells.reset_index(drop=True)
    for name, table in tables.items():
        parents = [
            follow(table, link, tables[link.parent], like is not None)
            for link in table.layout.links or ()
        ]
        if name in relations:
            _add_relation(data, table, parents, contents[name])
        else:
            _add_links(data, table, parents)
    warn_of_unreached(tables, found.predicted, notes)
    if found.predicted is not None:
        _warn_of_hidden_rows(data, tables[found.predicted], relations, notes)

    saved = like or Saved(
        {
            name: _save(table, contents[name], found, request.options)
            for name, table in tables.items()
        },
        found.predicted,
        time_kind=next((t.kind for t in times if t.kind), None),
    )
    if found.predicted is not None:
        store = data[node_type(found.predicted)]
        own = contents[found.predicted]
        saved = add_labels(store, found, own, request, saved)
    if any(item.time for item in contents.values()):
        data.time_is_date = is_date
    data.table_options, data.notes = saved.as_dict(), list(notes)
    return data


def node_type(table: str) -> str:
    return f'{table}_table' if table in _ATTRIBUTES else table


def _find_relations(found: Survey) -> Collection[str]:
    """The tables whose rows are edges."""
    tables = found.tables.values()
    parents = {x.parent for table in tables for x in table.layout.links or ()}
    return {
        table.name
        for table in tables
        if not table.layout.key
        and len(table.layout.links or ()) == 2
        and table.name not in {*parents, found.predicted}
    }


def _referenced(table: OpenTable, found: Survey) -> list[str]:
    """The columns, other than its key, that links point to."""
    return [
        name
        for other in found.tables.values()
        for link in other.layout.links or ()
        if link.parent == table.name
        for name in link.parent_columns
    ]


def _other_jobs(
    table: OpenTable, found: Survey, is_relation: bool
) -> list[str]:
    """The columns, beside its key and times, that are not to learn from."""
    jobs = _referenced(table, found)
    if is_relation:
        jobs += table.layout.link_columns
    if table.name == found.predicted:
        jobs += found.label_columns
    return jobs


def _add_nodes(
    data: HeteroData, table: OpenTable, contents: Contents, notes: Notes
) -> None:
    if (name := node_type(table.name)) != table.name:
        notes.append(f'The table {table.name} is the node type {name}.')
    store = data[name]
    store.num_nodes = len(table)
    if key := [*map(table.own_ids, table.layout.key or ())]:
        store.node_id = pd.MultiIndex.from_arrays(key) if key[1:] else key[0]
    if contents.types:
        store.table, store.column_types = contents.columns, contents.types
    if contents.x is not None:
        store.x = contents.x
    if contents.time is not None:
        store.time = torch.from_numpy(contents.time.seconds)
    if contents.known_at is not None:
        store.known_at = torch.from_numpy(contents.known_at.seconds)
    if contents.known_later:
        store.known_later = contents.known_later


def _add_links(
    data: HeteroData, table: OpenTable, parents: list[np.ndarray]
) -> None:
    for link, rows in zip(table.layout.links or (), parents, strict=True):
        linked = np.flatnonzero(rows >= 0)
        store = _edge_store(data, table.name, link.name, link.parent)
        store.edge_index = torch.from_numpy(np.stack([linked, rows[linked]]))


def _add_relation(
    data: HeteroData,
    table: OpenTable,
    parents: list[np.ndarray],
    contents: Contents,
) -> None:
    first, second = table.layout.links or []
    store = _edge_store(data, first.parent, table.name, second.parent)
    rows = np.flatnonzero((parents[0] >= 0) & (parents[1] >= 0))
    store.edge_index = torch.from_numpy(np.stack([p[rows] for p in parents]))
    if contents.types:
        store.edge_table = contents.columns.iloc[rows].reset_index(drop=True)
        store.edge_column_types = contents.types
    if contents.x is not None:
        store.edge_attr = contents.x.to_dense()[torch.from_numpy(rows)]
    if contents.time is not None:
        store.edge_time = torch.from_numpy(contents.time.seconds[rows])
    if contents.known_at is not None:
        store.known_at = torch.from_numpy(contents.known_at.seconds[rows])
    if contents.known_later:
        store.known_later = contents.known_later


def _edge_store(
    data: HeteroData, source: str, name: str, target: str
) -> EdgeStorage:
    edge_type = node_type(source), name, node_type(target)
    if edge_type in data.edge_types:
        raise ValueError(
            f'Two links from {source} to {target} are both called '
            f'{quote(name)}. Rename the table or the column of that name.'
        )
    return data[edge_type]


def _warn_of_hidden_rows(
    data: HeteroData,
    table: OpenTable,
    relations: Collection[str],
    notes: Notes,
) -> None:
    """Warns if a proposed time, such as a sign-up, precedes all that links."""
    if table.origins.get('time') != PROPOSED or not table.layout.time:
        return
    own = data[node_type(table.name)]
    for (child, name, parent), edges in data.edge_items():
        if name in relations or child == parent or data[parent] is not own:
            continue
        rows, parents = edges.edge_index
        if 'time' in data[child] and len(rows):
            is_later = data[child].time[rows] > own.time[parents]
            if is_later.double().mean() > 0.9:
                notes.warn(
                    f'Nearly every row of {child} is later than the '
                    f'{quote(table.layout.time)} of its row in {table.name}, '
                    f'which is taken as the time, so it cannot inform that '
                    f"row's prediction. To predict as of a later time, use "
                    f'make_labels; to see every row, give {table.name} '
                    f'time=False.'
                )


def _save(
    table: OpenTable, contents: Contents, found: Survey, given: Options
) -> SavedTable:
    layout = table.layout
    held = _referenced(table, found)
    needed = [*(layout.key or ()), *layout.link_columns, *held]
    needed += filter(None, [layout.time])
    optional = [name for name in table.columns if name == layout.known_at]
    if table.name == found.predicted:
        optional += found.targets
    else:
        needed, optional = needed + optional, []
    used = {*needed, *optional, *contents.types}
    conventions = table.parser.found
    time_type = {
        name: kind
        for name, kind in layout.column_types.items()
        if name == layout.time
    }
    return SavedTable(
        replace(
            layout,
            known_later=contents.known_later,
            drop=[],
            column_types=contents.types | time_type,
        ),
        list(dict.fromkeys(needed)),
        optional,
        [name for name in table.columns if name not in used],
        0 if contents.x is None else contents.x.size(1),
        table.sheet.separator,
        conventions.decimal or given.decimal,
        conventions.date_order or given.date_order,
        given.encoding,
        contents.categories,
    )
