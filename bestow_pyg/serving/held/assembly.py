"""Held rows as the stores of a ``Data`` or a ``HeteroData``."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.graphs.stores import NODES
from bestow_pyg.data.keyed import Layout
from bestow_pyg.serving.held.cells import Cells, size_of, take
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.table import NUMBER
from bestow_pyg.serving.held.tables import HeldTables
from bestow_pyg.tables.links.derived import add_links
from bestow_pyg.tables.notes import UnsaidNotes

_ON_EDGES = {
    'x': 'edge_attr',
    'table': 'edge_table',
    'column_types': 'edge_column_types',
    'time': 'edge_time',
    'weight': 'edge_weight',
}


def assemble(
    intake: Intake, held: HeldTables
) -> tuple[Data | HeteroData, dict[str, np.ndarray]]:
    """The graph of compacted tables, without labels.

    Also returns each row's number in it, or -1 for an edge that lacks an end.
    """
    stores: dict[Any, dict[str, Any]] = {}
    numbers, foreign_keys = {}, {}
    for name, layout in held.layouts.items():
        cells = held.tables[name].all_cells()
        numbers[name] = rows = np.arange(size_of(cells))
        parents = [held.parents(name, link, rows) for link in layout.links]
        if layout.edge_type:
            ends = np.stack(parents)
            kept = np.flatnonzero(is_linked := ends.min(0) >= 0)
            numbers[name] = np.where(is_linked, is_linked.cumsum() - 1, -1)
            store = edge_store(layout, take(cells, kept), ends[:, kept])
            # An unread reverse may have fallen behind the edges that date it.
            if 'time' in cells or intake.is_read(name):
                stores[layout.edge_type] = store
            continue
        stores[name] = node_store(layout, cells)
        for link, found in zip(layout.links.values(), parents, strict=True):
            ends = np.stack([rows, found])[:, found >= 0]
            foreign_keys[link.edge_type] = {'edge_index': torch.tensor(ends)}
    # Node types come first, or PyG would take one for a relation's name.
    stores = dict(
        sorted(stores.items(), key=lambda x: isinstance(x[0], tuple))
    )
    if intake.is_hetero:
        data = HeteroData()
        for key, store in (stores | foreign_keys).items():
            data[key].update(store)
    else:
        nodes, edges = stores.values()
        data = _with_links(intake, Data(**edges | nodes), held)
    data.time_is_date = intake.dates
    if intake.options:
        data.table_options = intake.options
    return data, numbers


def node_store(layout: Layout, cells: Cells) -> dict[str, Any]:
    store = {'num_nodes': size_of(cells), **_store(layout, cells)}
    if (frame := cells.get('node_id')) is not None:
        if (is_empty := frame.isna().all(axis=1).to_numpy()).any():
            # Real ids are trimmed, so none starts with a space.
            frame = frame.astype(object)
            frame.loc[is_empty, 0] = [f' {x}' for x in cells[NUMBER][is_empty]]
        store['node_id'] = (
            pd.MultiIndex.from_frame(frame, names=[*map(str, frame)])
            if frame.shape[1] > 1
            else pd.Index(frame[0].infer_objects(), tupleize_cols=False)
        )
    return store


def edge_store(
    layout: Layout, cells: Cells, ends: np.ndarray
) -> dict[str, Any]:
    store = {_ON_EDGES.get(k, k): v for k, v in _store(layout, cells).items()}
    return store | {'edge_index': torch.tensor(ends)}


def _store(layout: Layout, cells: Cells) -> dict[str, Any]:
    store: dict[str, Any] = {
        name: layout.settings[name]
        for name in (
            'column_types',
            'known_later',
            'known_upfront',
            'timeless',
        )
        if name in layout.settings
    }
    for name in 'x', 'table', 'text', 'time', 'known_at', 'weight':
        if isinstance(values := cells.get(name), np.ndarray):
            store[name] = torch.from_numpy(values)
        elif values is not None:
            store[name] = values
    later = store.get('known_later') or []
    later = [later] if isinstance(later, str) else later
    table = store.get('table', pd.DataFrame(index=range(size_of(cells))))
    if lacking := [x for x in later if x not in table]:
        store['table'] = table.assign(**dict.fromkeys(lacking))
    return store


def _with_links(intake: Intake, data: Data, held: HeldTables) -> Data:
    """Adds what ``link_by`` and ``link_nearest`` make of the held rows."""
    schema = intake.options
    if schema is None or schema.node_table is None:
        return data
    data.keep_types = schema.node_table.keep_types
    if schema.node_table.link_types:
        size = data.num_nodes
        ids = data.node_id.tolist() if 'node_id' in data else range(size)
        data.node_id = [*ids]
        if 'table' not in data:
            data.table = pd.DataFrame(index=range(size))
        columns = held.tables[NODES].all_cells()['link_table']
        add_links(data, columns, UnsaidNotes(), schema.node_table)
    return data
