"""Keys in one form, whichever call or file a row came in."""

from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import HeteroData

from bestow_pyg.tables.cells import spell_value
from bestow_pyg.tables.database.graph import node_type
from bestow_pyg.tables.database.keys import Ids, check_key, read_ids
from bestow_pyg.tables.database.opened import (
    OpenTable,
    make_parser,
)
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.headers import find_column
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.sheets import named_sheet


def held_names_by_links(data: HeteroData, saved: Saved) -> list[Any] | None:
    """A table of labels has no key, but one row for each entity and time."""
    name = str(saved.table)
    layout, store = saved.tables[name].layout, data[node_type(name)]
    columns = {*layout.column_types} - {*layout.link_columns, layout.time}
    if layout.key or columns or not (layout.links and layout.time):
        return None
    parents = np.full((len(layout.links), store.num_nodes), -1)
    for found, link in zip(parents, layout.links, strict=True):
        edges = data[node_type(name), link.name, node_type(link.parent)]
        children, found[children] = edges.edge_index.cpu().numpy()
    names = names_of_rows(list(parents), store.time.cpu().numpy())
    return (
        names
        if len({*filter(None, names)}) == len([*filter(None, names)])
        else None
    )


def names_of_rows(parents: list[np.ndarray], times: np.ndarray) -> list[Any]:
    rows = zip(*(x.tolist() for x in parents), times.tolist(), strict=True)
    return [None if min(row[:-1]) < 0 else row for row in rows]


def own_keys(table: OpenTable) -> tuple[list[str | None], pd.Index | None]:
    """As text, and as ``node_id`` would hold them."""
    key = tuple(table.layout.key or ())
    if not key:
        return [None] * len(table), None
    names = [find_column(table.sheet, name, 'for the key') for name in key]
    check_key(table.sheet, names, [*map(table.ids, names)])
    own = [*map(table.own_ids, names)]
    shown = pd.MultiIndex.from_arrays(own) if own[1:] else own[0]
    return keys_in(table, key), shown


def keys_in(table: OpenTable, columns: tuple[str, ...]) -> list[str | None]:
    names = [find_column(table.sheet, name, 'to link') for name in columns]
    return _spelled([*map(table.ids, names)])


def held_keys(
    store: Any, columns: tuple[str, ...], key: tuple[str, ...]
) -> list[str | None]:
    if not columns:
        return [None] * store.num_nodes
    if columns == key:
        cells = store.node_id.to_frame(index=False).set_axis(key, axis=1)
    else:
        cells = store.link_table[list(columns)]
    parser = make_parser(
        named_sheet('The keys', cells), Notes(), Options(), Options()
    )
    return _spelled([read_ids(parser, name, True) for name in columns])


def _spelled(key: list[Ids]) -> list[str | None]:
    """One text for each row's key, or ``None`` if a part of it is empty."""
    parts = []
    for ids in key:
        values = ids.values.to_numpy()
        text = (
            [*map(spell_value, values)]
            if values.dtype.kind == 'f'
            else values.astype(str).tolist()
        )
        parts.append(np.array([*text, None], object)[ids.codes].tolist())
    if len(parts) == 1:
        return parts[0]
    rows = zip(*parts, strict=True)
    return [None if None in row else repr(row) for row in rows]
