"""Edges made from the node table itself."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.tables.cells.names import match_column, normalize_name
from bestow_pyg.tables.cells.text import is_filled, to_category_text
from bestow_pyg.tables.links.nearest import nearest_earlier, nearest_pairs
from bestow_pyg.tables.notes import Notes, count, listing, quote
from bestow_pyg.tables.schema.stored import NodeTableSpec, SourceSchema
from bestow_pyg.utils.ranges import distinct

NUM_NEAREST = 10


def apply_links(data: Data, table_options: SourceSchema | None) -> Data:
    """Repeats a fit's ``link_nearest`` and ``link_by`` on another graph.

    Returns ``data`` itself where it needs no links or has them already, and
    otherwise a copy.
    """
    own = data.get('table_options') or SourceSchema({})
    wanted = (table_options and table_options.node_table) or NodeTableSpec()
    present = own.node_table or NodeTableSpec()
    if not wanted.link_types or _folded(wanted) == _folded(present):
        return data
    if present.link_types:
        raise ValueError(
            f'The model was fitted with {_describe(wanted)}, but the data was '
            f'read with {_describe(present)}. Read it with '
            f'like=model.table_options_.'
        )
    table = getattr(data, 'table', pd.DataFrame())
    columns = {}
    for name in wanted.link_types:
        found = match_column(map(str, table), name)
        if found is None:
            raise ValueError(
                f'The model links rows by {quote(name)}, but data.table has '
                f'no such column. Read it with like=model.table_options_.'
            )
        columns[name] = table[found]
    data, notes = copy.copy(data), Notes(getattr(data, 'notes', []))
    add_links(data, pd.DataFrame(columns), notes, wanted)
    linked = replace(
        present,
        link_nearest=wanted.link_nearest,
        link_by=wanted.link_by,
        spread_ties=wanted.spread_ties,
    )
    data.table_options = replace(own, node_table=linked)
    data.notes = list(notes)
    return data


def _describe(spec: NodeTableSpec) -> str:
    return f'link_nearest={spec.link_nearest} and link_by={spec.link_by}'


def _folded(spec: NodeTableSpec) -> list[list[str]]:
    return [
        [*map(normalize_name, key)]
        for key in (spec.link_nearest, *spec.link_by)
    ]


def add_links(
    data: Data, columns: pd.DataFrame, notes: Notes, spec: NodeTableSpec
) -> None:
    """Adds to ``data`` the links that ``spec`` asks for."""
    num_rows = len(columns)
    time = data.time.cpu().numpy() if 'time' in data else None
    one_way: list[np.ndarray] = []
    both_ways: list[np.ndarray] = []
    hidden_ids: list[str] = []
    hidden_types: list[int] = []
    if spec.link_nearest:
        places = columns[spec.link_nearest]
        pairs = _nearest(places, time, spec.spread_ties, notes)
        (both_ways if time is None else one_way).append(pairs)
    for place, key in enumerate(spec.link_by):
        # With times, a link must not tell that a later row shares its value.
        rows, codes, names = find_groups(columns[key], time is None)
        shared = (np.bincount(codes)[codes] > 1).sum()
        (notes.append if shared else notes.warn)(
            f'Linked {count(shared, "row")} that share a value of '
            f'{" and ".join(map(quote, key))}, through '
            f'{count(len(names), "hidden node")}.'
        )
        both_ways.append(np.stack([rows, num_rows + len(hidden_ids) + codes]))
        hidden_ids += names
        hidden_types += [place] * len(names)
    links = [*one_way, *both_ways, *(pairs[::-1] for pairs in both_ways)]
    _add_edges(data, torch.from_numpy(np.concatenate(links, axis=1)).long())
    data.num_nodes, data.link_table = num_rows, columns
    if spec.link_by:
        _add_hidden_nodes(data, hidden_ids, hidden_types)


def find_groups(
    columns: pd.DataFrame, shared_only: bool = False
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows that join a hidden node, which one, and those nodes' ids."""
    parts = [to_category_text(column) for _, column in columns.items()]
    linked = np.all([*map(is_filled, parts)], axis=0)
    values = parts[0]
    if len(parts) > 1:
        keys = zip(*parts, strict=True)
        values = pd.Series([repr(key) for key in keys])
    codes, groups = pd.factorize(values[linked], sort=True)
    if shared_only:
        is_shared = np.bincount(codes) > 1
        linked[linked] = kept = is_shared[codes]
        codes, groups = (
            (is_shared.cumsum() - 1)[codes[kept]],
            groups[is_shared],
        )
    # Real ids are trimmed, so none starts with a space.
    key = '+'.join(map(repr, columns))
    return (
        np.flatnonzero(linked),
        codes,
        [f' {key}={v}' for v in groups.tolist()],
    )


def _nearest(
    columns: pd.DataFrame,
    time: np.ndarray | None,
    spread_ties: bool,
    notes: Notes,
) -> np.ndarray:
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
    globe = on_globe(columns.iloc[rows])
    places = points[rows] if globe is None else globe
    if time is None:
        ends = rows[nearest_pairs(places, k, spread_ties)]
        keys = distinct(ends.min(0) * len(points) + ends.max(0))
        pairs = np.stack(np.divmod(keys, len(points)))
    else:
        pairs = rows[nearest_earlier(places, time[rows], k)]
    notes.append(
        f'Linked each row to its {k} nearest'
        f'{"" if time is None else " earlier rows"} by {listing(columns)}, '
        f'{"in a straight line" if globe is None else "on the globe"}: '
        f'{count(pairs.shape[1], "edge")}.'
    )
    return pairs


def on_globe(columns: pd.DataFrame) -> np.ndarray | None:
    """Latitudes and longitudes as points on a sphere; else ``None``."""
    names = {
        normalize_name(name)[:3].replace('lng', 'lon'): name
        for name in columns
    }
    if columns.shape[1] != 2 or set(names) != {'lat', 'lon'}:
        return None
    degrees = columns[[names['lat'], names['lon']]].to_numpy(float)
    if (np.abs(degrees) > [90, 360]).any():
        return None
    lat, lon = np.radians(degrees).T
    ring = np.cos(lat)
    return np.stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)], 1)


def link_weight(data: Data) -> float:
    """The weight of a derived link: that of the median given edge."""
    # The median would tell an early row something about later edges.
    if 'time' in data or 'edge_time' in data:
        return 1.0
    weights = data.edge_weight
    return weights[weights > 0].median().nan_to_num(1).item()


def _add_edges(data: Data, added: Tensor) -> None:
    size = added.size(1)
    if data.edge_weight is not None:
        data.edge_weight = _padded(data.edge_weight, size, link_weight(data))
    for key in ('edge_time', 'edge_attr'):
        if key in data:
            data[key] = _padded(_as_float(data[key]), size, torch.nan)
    if 'edge_table' in data:
        data.edge_table = _padded_table(data.edge_table, size)
    if data.edge_index is not None:
        added = torch.cat([data.edge_index, added.to(data.edge_index)], dim=1)
    data.edge_index = added


def _add_hidden_nodes(
    data: Data, hidden_ids: list[str], hidden_types: Sequence[int]
) -> None:
    num_rows, size = data.num_nodes, len(hidden_ids)
    for key in ('x', 'train_mask', 'val_mask', 'test_mask', 'sample_weight'):
        if key in data:
            data[key] = _padded(data[key], size, 0)
    if 'y' in data:
        gap = torch.nan if data.y.is_floating_point() else -1
        data.y = _padded(data.y, size, gap)
    for key in ('time', 'known_at'):
        if key in data:
            data[key] = _padded(_as_float(data[key]), size, torch.nan)
    if 'text' in data:
        data.text = [*data.text, *[''] * size]
    if 'node_id' in data:
        data.node_id = [*data.node_id, *hidden_ids]
    for key in ('table', 'link_table'):
        data[key] = _padded_table(data[key], size)
    data.hidden_type = torch.cat(
        [torch.full((num_rows,), -1), torch.tensor(hidden_types).long()]
    )
    data.hidden_mask = data.hidden_type >= 0
    data.num_nodes = num_rows + size


def _as_float(values: Tensor) -> Tensor:
    return values if values.is_floating_point() else values.double()


def _padded(values: Tensor, size: int, gap: float) -> Tensor:
    return torch.cat([values, values.new_full((size, *values.shape[1:]), gap)])


def _padded_table(table: pd.DataFrame, size: int) -> pd.DataFrame:
    return table.reset_index(drop=True).reindex(range(len(table) + size))
