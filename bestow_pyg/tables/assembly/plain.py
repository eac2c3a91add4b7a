"""A node table and an edge table as a ``Data``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.data.keyed import hash_keys
from bestow_pyg.tables.assembly.containers import TableData
from bestow_pyg.tables.assembly.contents import Contents
from bestow_pyg.tables.assembly.keys import unlinked_edges
from bestow_pyg.tables.cells.ids import check_rounding, locate
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import to_text
from bestow_pyg.tables.links.derived import add_links
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.schema.stored import EDGE_TABLE, NODE_TABLE
from bestow_pyg.tables.survey.opened import OpenTable, Survey


def build_plain(
    found: Survey,
    contents: Mapping[str, Contents],
    labels: Mapping[str, Any],
    notes: Notes,
) -> Data:
    """The graph. ``labels`` holds further attributes of its nodes."""
    spec, ids, nodes = found.node_table, found.text_ids, contents[NODE_TABLE]
    assert spec is not None and ids is not None
    data = TableData(
        num_nodes=len(ids), node_id=found.ids[NODE_TABLE].tolist()
    )
    data.update({**nodes.node_store(always_table=True), **labels})
    if spec.keep_types:
        data.keep_types = True
    data.edge_index = torch.empty(2, 0, dtype=torch.long)
    if (edges := found.tables.get(EDGE_TABLE)) is not None:
        own = contents[EDGE_TABLE]
        data.update(edge_list_store(edges, own, spec.weight_column, ids))
    if spec.link_types:
        add_links(data, nodes.link_columns, notes, spec)
    return data


def edge_list_store(
    table: OpenTable, contents: Contents, weight: str | None, ids: pd.Index
) -> dict[str, Any]:
    """The attributes of the edges whose two ends are among ``ids``."""
    if not len(table):
        return contents.edge_store(np.empty((2, 0), np.int64))
    ends = _read_ends(table.sheet, table.roles.link_columns, ids, table.notes)
    weights = None if weight is None else _read_weights(table.parser, weight)

    def edge_store(ends: np.ndarray) -> dict[str, Any]:
        store = contents.edge_store(ends)
        if weights is not None:
            values = weights[ends.min(axis=0) >= 0]
            # Weights that float32 cannot hold stay as they are.
            fits = 1e-30 < values.max(initial=0) < 1e30 or not values.any()
            dtype = torch.float32 if fits else None
            store['edge_weight'] = torch.tensor(values, dtype=dtype)
        return store

    store = edge_store(ends)
    if (ends < 0).any():
        store |= unlinked_edges(ends, _keys(table, ends, ids), edge_store)
    return store


def _keys(table: OpenTable, ends: np.ndarray, ids: pd.Index) -> np.ndarray:
    """The keys of the ends, also of those that are not among ``ids``."""
    keys = hash_keys([*ids, None])[ends]
    for side, end in enumerate(table.roles.link_columns):
        missing = to_text(table.sheet.cells[end][ends[side] < 0])
        keys[side, ends[side] < 0] = hash_keys(
            [x.removesuffix('.0') or None for x in missing]
        )
    return keys


def _read_ends(
    sheet: Sheet, ends: list[str], ids: pd.Index, notes: Notes
) -> np.ndarray:
    """``[2, rows]``: the place of each end in ``ids``, or -1."""
    for end in ends:
        check_rounding(sheet, end, ids)
    columns = [sheet.cells[end] for end in ends]
    if not all(column.dtype == np.int64 for column in columns):
        columns = [*map(to_text, columns)]
    cells = pd.concat(columns, ignore_index=True)
    positions, remark = locate(ids, cells)
    if remark:
        notes.append(f'{sheet.name}: {remark}')
    edge_index = positions.reshape(2, -1)
    known = edge_index.min(axis=0) >= 0
    if not known.all():
        unknown = to_text(cells[positions < 0]).unique()
        problem = (
            f'{sheet.name}: {(~known).sum():,} of {count(len(known), "edge")} '
            f'name ids that are not in the node table '
            f'({listing(unknown, limit=3)})'
        )
        if known.mean() < 0.5:
            raise ValueError(
                f'{problem}. Its ids look like {listing(ids[:3])}, and the '
                f'ends were read from {listing(ends)}. To use other columns, '
                f'pass {option("id_column")} or '
                f'{option("edge_columns", "FROM,TO")}. If its rows are not '
                f'pairs, pass {option("edge_format", "matrix or lists")}.'
            )
        if hint := _off_by_one(unknown, ids, positions):
            raise ValueError(f'{problem}.{hint}')
        notes.warn(f'{problem}. They are dropped.')
    notes.append(
        f'{sheet.name}: {count(known.sum(), "edge")} from {quote(ends[0])} '
        f'to {quote(ends[1])}.'
    )
    return edge_index


def _off_by_one(
    unknown: pd.Series, ids: pd.Index, positions: np.ndarray
) -> str:
    """A remark, if the edges and the nodes seem to count from 0 and from 1."""
    shifts = {'0': (str(len(ids)), 0), str(len(ids)): ('0', 1)}
    if len(unknown) != 1 or unknown[0] not in shifts:
        return ''
    unused, first = shifts[unknown[0]]
    if unused not in ids or ids.get_loc(unused) in positions:
        return ''
    return (
        f' The edges seem to count from {first} and the node table from '
        f'{1 - first}. If so, every edge joins the wrong rows: renumber one '
        f'of the two. If not, delete the edges of {quote(unknown[0])}.'
    )


def _read_weights(parser: Parser, name: str) -> np.ndarray:
    sheet = parser.sheet
    weights = parser.parse(name, 'number', strict=True)
    if not (weights >= 0).all():
        row = weights.index[~(weights >= 0)][0]
        value = to_text(sheet.cells[name])[row]
        raise ValueError(
            f'{sheet.name}, row {row}: the weight in {quote(name)} is '
            f'{quote(value)}, but every weight must be a number, 0 or more. '
            f'Mend it, or remove the column.'
        )
    parser.notes.append(f'{sheet.name}: the weights are in {quote(name)}.')
    return weights.to_numpy()
