"""Edges made from the node table itself."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.tables.cells import is_filled, spell_categories
from bestow_pyg.tables.headers import fold, match_column
from bestow_pyg.tables.notes import Notes, count, listing, quote

NUM_NEAREST = 10
_LINKS = ('link_nearest', 'link_by')


def apply_links(data: Data, table_options: dict[str, Any] | None) -> Data:
    """Repeats a fit's ``link_nearest`` and ``link_by`` on another graph.

    Returns ``data`` itself where it needs no links or has them already, and
    otherwise a copy.
    """
    own = getattr(data, 'table_options', {})
    wanted, present = _links(table_options or {}), _links(own)
    if not any(wanted.values()) or _folded(wanted) == _folded(present):
        return data
    if any(present.values()):
        raise ValueError(
            f'The model was fitted with {wanted}, but the data was read with '
            f'{present}. Read it with like=model.table_options_.'
        )
    table = getattr(data, 'table', pd.DataFrame())
    columns = {}
    for name in (*wanted['link_nearest'], *wanted['link_by']):
        found = match_column(map(str, table), name)
        if found is None:
            raise ValueError(
                f'The model links rows by {quote(name)}, but data.table has '
                f'no such column. Read it with like=model.table_options_.'
            )
        columns[name] = table[found]
    data, notes = copy.copy(data), Notes(getattr(data, 'notes', []))
    add_links(data, pd.DataFrame(columns), notes, **wanted)
    data.table_options, data.notes = {**own, **wanted}, list(notes)
    return data


def _links(options: dict[str, Any]) -> dict[str, list[str]]:
    return {key: list(options.get(key) or ()) for key in _LINKS}


def _folded(links: dict[str, list[str]]) -> list[list[str]]:
    return [[*map(fold, names)] for names in links.values()]


def add_links(
    data: Data,
    columns: pd.DataFrame,
    notes: Notes,
    link_nearest: Sequence[str],
    link_by: Sequence[str],
) -> None:
    """Adds the links to ``data``, in both directions."""
    num_rows = len(columns)
    links: list[np.ndarray] = []
    hidden_ids: list[str] = []
    if link_nearest:
        links.append(_nearest(columns[list(link_nearest)], notes))
    for name in link_by:
        values = spell_categories(columns[name])
        shared = is_filled(values) & values.duplicated(keep=False).to_numpy()
        codes, groups = pd.factorize(values[shared], sort=True)
        hubs = num_rows + len(hidden_ids) + codes
        links.append(np.stack([np.flatnonzero(shared), hubs]))
        # Real ids are trimmed, so none starts with a space.
        hidden_ids += [f' {name!r}={value}' for value in groups]
        (notes.append if shared.any() else notes.warn)(
            f'Linked {count(shared.sum(), "row")} that share a value of '
            f'{quote(name)}, through {count(len(groups), "hidden node")}.'
        )
    one_way = torch.from_numpy(np.concatenate(links, axis=1)).long()
    added = torch.cat([one_way, one_way.flip(0)], dim=1)
    if data.edge_weight is not None:
        weights = data.edge_weight
        usual = weights[weights > 0].median().nan_to_num(1)
        data.edge_weight = torch.cat([weights, usual.expand(added.size(1))])
    if data.edge_index is not None:
        added = torch.cat([data.edge_index, added.to(data.edge_index)], dim=1)
    data.edge_index, data.num_nodes = added, num_rows
    if link_by:
        _add_hidden_nodes(data, hidden_ids)


def _nearest(columns: pd.DataFrame, notes: Notes) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors

    for name, column in columns.items():
        if column.dtype.kind not in 'iuf':
            raise ValueError(
                f'link_nearest needs numbers, but {quote(name)} holds '
                f'{column.dtype}. For shared values, use link_by.'
            )
    points = columns.to_numpy(float, na_value=np.nan)
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(rows) < len(points):
        notes.warn(
            f'{count(len(points) - len(rows), "row")} with a gap in '
            f'{listing(columns)} got no nearest neighbours.'
        )
    k = min(NUM_NEAREST, len(rows) - 1)
    if k < 1:
        return np.empty((2, 0), dtype=np.int64)
    globe = _on_globe(columns.iloc[rows])
    search = NearestNeighbors(n_neighbors=k)
    search.fit(points[rows] if globe is None else globe)
    nearest = rows[search.kneighbors(return_distance=False)].ravel()
    low, high = np.sort([rows.repeat(k), nearest], axis=0)
    pairs = np.unique(low * len(points) + high)
    distance = 'in a straight line' if globe is None else 'on the globe'
    notes.append(
        f'Linked each row to its {k} nearest by {listing(columns)}, '
        f'{distance}: {count(len(pairs), "edge")}.'
    )
    return np.stack(np.divmod(pairs, len(points)))


def _on_globe(columns: pd.DataFrame) -> np.ndarray | None:
    """Latitudes and longitudes as points on a sphere; else ``None``."""
    names = {fold(name)[:3].replace('lng', 'lon'): name for name in columns}
    if columns.shape[1] != 2 or set(names) != {'lat', 'lon'}:
        return None
    degrees = columns[[names['lat'], names['lon']]].to_numpy(float)
    if (np.abs(degrees) > [90, 360]).any():
        return None
    lat, lon = np.radians(degrees).T
    ring = np.cos(lat)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)], 1)


def _add_hidden_nodes(data: Data, hidden_ids: list[str]) -> None:
    num_rows, total = data.num_nodes, data.num_nodes + len(hidden_ids)
    for key in ('x', 'y', 'train_mask', 'val_mask', 'test_mask'):
        if key in data:
            value = data[key]
            gap = torch.nan if value.is_floating_point() else -1
            padding = value.new_full(
                (len(hidden_ids), *value.shape[1:]), gap if key == 'y' else 0
            )
            data[key] = torch.cat([value, padding])
    if 'text' in data:
        data.text = [*data.text, *[''] * len(hidden_ids)]
    if 'node_id' in data:
        data.node_id = [*data.node_id, *hidden_ids]
    data.table = data.table.reset_index(drop=True).reindex(range(total))
    data.hidden_mask = torch.arange(total) >= num_rows
    data.num_nodes = total
