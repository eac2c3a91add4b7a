"""A database's tables as the node and edge stores of a ``HeteroData``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData

from bestow_pyg.data.additions import EdgeType
from bestow_pyg.data.ids import as_whole
from bestow_pyg.tables.assembly.containers import DatabaseData
from bestow_pyg.tables.assembly.contents import Contents
from bestow_pyg.tables.assembly.keys import keys_in, unlinked_edges
from bestow_pyg.tables.assembly.relations import follow, warn_of_unreached
from bestow_pyg.tables.notes import Notes, quote
from bestow_pyg.tables.schema.roles import ForeignKey
from bestow_pyg.tables.survey.opened import PROPOSED, OpenTable, Survey
from bestow_pyg.utils.workspace import row_chunks

# A HeteroData cannot have a node type and an attribute of one name.
_ATTRIBUTES = ('notes', 'table_options', 'time_is_date')


def build_typed(
    found: Survey,
    contents: Mapping[str, Contents],
    labels: Mapping[str, Any],
    notes: Notes,
) -> HeteroData:
    """The graph. ``labels`` holds further attributes of the predicted rows."""
    tables, data = found.tables, DatabaseData()
    relations = [x for x in tables if found.is_relation(tables[x])]
    # Node types come first, or PyG would take one for a relation's name.
    for name, table in tables.items():
        if name not in relations:
            store = _key_store(table, found) | contents[name].node_store()
            data[node_type(name)].update(store)
    for name, table in tables.items():
        links = table.roles.links or []
        parents = (follow(table, x, tables[x.parent]) for x in links)
        if name in relations:
            stores = [_relation(table, np.stack([*parents]), contents[name])]
        else:
            stores = []
            kept: dict[str, np.ndarray] = {}
            for link, rows in zip(links, parents, strict=True):
                stores.append(_foreign_key(name, link, rows))
                kept |= _unlinked(table, link, rows)
                del rows
            if kept:
                data[node_type(name)].unlinked_table = pd.DataFrame(kept)
        for edge_type, store in stores:
            if edge_type in data.edge_types:
                raise ValueError(
                    f'Two links from {edge_type[0]} to {edge_type[2]} are '
                    f'both called {quote(edge_type[1])}. Rename the table or '
                    f'the column of that name.'
                )
            data[edge_type].update(store)
    warn_of_unreached(tables, found.predicted, notes)
    if found.predicted is not None:
        data[node_type(found.predicted)].update(labels)
        _warn_of_hidden_rows(data, tables[found.predicted], relations, notes)
    return data


def node_type(table: str) -> str:
    return f'{table}_table' if table in _ATTRIBUTES else table


def _relation(
    table: OpenTable, ends: np.ndarray, contents: Contents
) -> tuple[EdgeType, dict[str, Any]]:
    """The edges of a table whose rows are edges. A missing end is -1."""
    links, store = table.roles.links or [], contents.edge_store(ends)
    if (ends < 0).any():
        keys = np.stack([keys_in(table, tuple(x.columns)) for x in links])
        store |= unlinked_edges(ends, keys, contents.edge_store)
    source, target = (node_type(link.parent) for link in links)
    return (source, table.name, target), store


def _foreign_key(
    name: str, link: ForeignKey, parents: np.ndarray
) -> tuple[EdgeType, dict[str, Any]]:
    """The edges from each row of the table ``name`` to its parent, if any."""
    ends = np.empty((2, len(parents)), np.int64)
    for rows in row_chunks(len(parents), 1):
        ends[0, rows] = np.arange(*rows.indices(len(parents)))
    ends[1] = parents
    if parents.min(initial=0) < 0:
        ends = ends.compress(parents >= 0, axis=1)
    edge_type = node_type(name), link.name, node_type(link.parent)
    return edge_type, {'edge_index': torch.from_numpy(ends)}


def _unlinked(
    table: OpenTable, link: ForeignKey, parents: np.ndarray
) -> dict[str, np.ndarray]:
    """The keys of dangling links, whose parents may yet reach a Predictor."""
    if parents.min(initial=0) >= 0:
        return {}
    keys = keys_in(table, tuple(link.columns)) * (parents < 0)
    return {f'link {link.name}': keys} if keys.any() else {}


def _key_store(table: OpenTable, found: Survey) -> dict[str, Any]:
    """The attributes by which a table's rows are named and found."""
    if (name := node_type(table.name)) != table.name:
        table.notes.append(f'The table {table.name} is the node type {name}.')
    roles, cells = table.roles, table.sheet.cells
    store: dict[str, Any] = {'num_nodes': len(table)}
    if table.name in found.ids:
        store['node_id'] = found.ids[table.name]
    if linked := found.referenced(table):
        store['link_table'] = cells[linked].reset_index(drop=True)
    if table.name == found.predicted:
        names = roles.key or [
            *dict.fromkeys([*roles.link_columns, *roles.time_columns])
        ]
        store['id_table'] = cells[names].apply(as_whole).reset_index(drop=True)
    return store


def _warn_of_hidden_rows(
    data: HeteroData,
    table: OpenTable,
    relations: list[str],
    notes: Notes,
) -> None:
    """Warns if a proposed time, such as a sign-up, hides the linked rows."""
    if table.origins.get('time') != PROPOSED or not table.roles.time:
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
                    f'{quote(table.roles.time)} of its row in {table.name}, '
                    f'which is taken as the time, so it cannot inform that '
                    f"row's prediction. To predict as of a later time, use "
                    f'make_labels; to see every row, give {table.name} '
                    f'time=False.'
                )
