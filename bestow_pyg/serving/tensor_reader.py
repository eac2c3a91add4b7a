"""Reads new rows and edges for a graph that was built from tensors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.additions import PLAIN_EDGES
from bestow_pyg.data.columns.features import FEATURES
from bestow_pyg.data.columns.tensor_frame import is_tensor_frame
from bestow_pyg.data.graphs.stores import (
    NODES,
    count_rows,
    read_ends,
    split_homogeneous,
)
from bestow_pyg.data.keyed import (
    KEY,
    SOURCE,
    TARGET,
    HeldKeys,
    KeyedRows,
    Layout,
    hash_keys,
    keyed_edges,
    number_keys,
)
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.links.graph import from_temporal
from bestow_pyg.tables.cells.text import value_to_text

# These apply to all of a store's rows, so new rows need not repeat them.
_SETTINGS = (
    *('column_types', 'edge_column_types', 'class_names'),
    *('known_later', 'known_upfront', 'unlabelled'),
)
_ID_KEY = f'{KEY} node_id'
_MAX_NUMBER = 2**31 - 1


class TensorReader:
    """Reads rows for a ``Data`` or ``HeteroData`` that no reader made.

    A row is named by its number in ``n_id``, or else by its ``node_id``. Any
    other takes the next free number. No number changes when a row is removed.
    """

    def __init__(self, predicted: str, is_hetero: bool) -> None:
        self._predicted, self._is_hetero = predicted, is_hetero

    def split(
        self, data: Data | HeteroData
    ) -> dict[str, tuple[Layout, KeyedRows]]:
        if self._is_hetero:
            edges = dict(data.edge_items())
            nodes = {
                name: {**store, 'num_nodes': count_rows(store)}
                for name, store in data.node_items()
            }
        else:
            own, between = split_homogeneous(data, count_rows(data))
            own['num_nodes'] = count_rows(data)
            nodes, edges = {NODES: own}, {PLAIN_EDGES: between}
        tables, keys = {}, {}
        for name, store in nodes.items():
            size = _count(store)
            keys[name] = {
                KEY: number_keys(np.arange(size)),
                _ID_KEY: hash_keys(_id_texts(store, size)),
            }
            rows = KeyedRows(size, store, keys[name])
            tables[name] = Layout(settings=_settings(store)), rows
        for key, store in edges.items():
            layout = replace(Layout.of_edges(key), settings=_settings(store))
            tables['/'.join(key)] = layout, keyed_edges(layout, store, keys)
        return tables

    def read(
        self, rows: Any, edges: Any, held: HeldKeys, only_names: bool
    ) -> dict[str, KeyedRows]:
        settings = {
            layout.edge_type or name: layout.settings
            for name, layout in held.layouts.items()
        }
        nodes, relations = self._by_type(rows, edges, settings, only_names)
        found = {
            name: _keyed_nodes(name, store, held, only_names)
            for name, store in nodes.items()
            if _count(store)
        }
        for key, store in relations.items():
            ends, weight = read_ends(store, (_MAX_NUMBER,) * 2, 'edges')
            if ends.size:
                sources, targets = number_keys(ends)
                found['/'.join(key)] = KeyedRows(
                    len(sources),
                    {'edge_weight': weight, **store},
                    {SOURCE: sources, TARGET: targets},
                )
        return found if only_names else _with_implied_nodes(found, held)

    def _by_type(
        self, rows: Any, edges: Any, settings: dict, only_names: bool
    ) -> tuple[dict, dict]:
        """Any accepted input, as stores by node type and by edge type."""
        own = 'n_id' if only_names else 'x'
        if isinstance(rows, TemporalData):
            rows, edges = None, rows
        if isinstance(edges, TemporalData):
            edges = from_temporal(edges)
        if isinstance(rows, HeteroData):
            edges = dict(rows.edge_items()) | dict(edges or {})
            rows = dict(rows.node_items())
        elif not self._is_hetero and edges is None:
            edges = rows if 'edge_index' in _as_store(rows, own) else None
        if not (self._is_hetero and isinstance(rows, dict)):
            rows = {} if rows is None else {self._predicted: rows}
        if not self._is_hetero:
            edges = {} if edges is None else {PLAIN_EDGES: edges}
        elif not isinstance(edges := {} if edges is None else edges, dict):
            raise TypeError(
                f'edges is a {type(edges).__name__}, but the graph has edge '
                f'types. Pass a dict from edge types to edge indices.'
            )
        if unknown := [x for x in (*rows, *edges) if x not in settings]:
            raise ValueError(
                f'The graph has no {unknown[0]!r}. Expected one of '
                f'{list(settings)}.'
            )
        nodes, relations = (
            {
                key: settings[key] | _as_store(value, name)
                for key, value in given.items()
            }
            for given, name in ((rows, own), (edges, 'edge_index'))
        )
        if not self._is_hetero:
            # A Data mixes the attributes of its nodes and of its edges.
            relations = {
                key: {k: v for k, v in store.items() if k.startswith('edge_')}
                for key, store in relations.items()
            }
            nodes = {
                key: {k: v for k, v in store.items() if k[:5] != 'edge_'}
                for key, store in nodes.items()
            }
        return nodes, relations


def _with_implied_nodes(
    found: dict[str, KeyedRows], held: HeldKeys
) -> dict[str, KeyedRows]:
    """Adds the edges' ends, where a node is no more than its number."""
    ends: dict[str, np.ndarray] = {}
    for table, rows in found.items():
        for title, link in held.layouts[table].links.items():
            if held.layouts[link.parent].is_implied:
                keys = rows.keys[title]
                ends[link.parent] = np.union1d(
                    ends.get(link.parent, keys), keys
                )
    return {
        name: KeyedRows(len(keys), {}, {KEY: keys}, None, keys.astype(int) - 1)
        for name, keys in ends.items()
    } | found


def _keyed_nodes(
    name: str, store: dict, held: HeldKeys, only_names: bool
) -> KeyedRows:
    size = _count(store)
    ids = hash_keys(texts := _id_texts(store, size))
    if 'n_id' in store:
        numbers = _read_numbers(store['n_id'], size)
    elif only_names and 'node_id' not in store:
        raise ValueError(
            'The rows to remove have neither n_id nor node_id. Pass their '
            'numbers, or a Data that holds one of the two.'
        )
    else:
        numbers = held.numbers(name, ids, _ID_KEY)
        new = np.flatnonzero(numbers < 0)
        numbers[new] = held.next_number(name) + np.arange(len(new))
    for given in numbers.tolist(), texts:
        if (repeats := pd.Index(given).dropna().duplicated()).any():
            raise ValueError(
                f'The rows name the node {given[repeats.argmax()]!r} twice. '
                f'Give each node one row.'
            )
    keys, shown = {KEY: number_keys(numbers)}, None
    if 'node_id' in store:
        keys[_ID_KEY], shown = ids, _as_list(store['node_id'])
    is_named = 'n_id' in store or 'node_id' in store
    store = {} if only_names else store
    return KeyedRows(size, store, keys, shown, numbers, is_named=is_named)


def _read_numbers(given: Any, size: int) -> np.ndarray:
    numbers = as_tensor(given).cpu().numpy()
    if (
        numbers.shape != (size,)
        or numbers.dtype.kind not in 'iu'
        or not 0 <= numbers.min() <= numbers.max() < _MAX_NUMBER
    ):
        raise ValueError(
            f'n_id must hold the numbers of {size} nodes, counted from 0, but '
            f'it is {numbers.tolist()!r:.60}. Leave it out to give the rows '
            f'the next free numbers.'
        )
    return numbers.astype(np.int64)


def _count(store: Mapping) -> int:
    given = Data(**store)
    has_size = any(
        x in store for x in (*FEATURES, 'num_nodes', 'node_id', 'y')
    )
    if has_size:
        return count_rows(given)
    return len(store['n_id']) if 'n_id' in store else 0


def _as_store(given: Any, name: str) -> dict[str, Any]:
    """The attributes of a ``Data`` or a store, or a bare value as ``name``."""
    if given is None:
        return {}
    if isinstance(given, pd.DataFrame) and name == 'x':
        return {'table': given.reset_index(drop=True)}
    if is_tensor_frame(given) and name == 'x':
        return {'tf': given}
    if isinstance(given, Data | Mapping):
        return dict(given.items())
    if name == 'n_id':
        return {name: given}
    if name == 'edge_index' and isinstance(given, np.ndarray | list):
        return {name: torch.as_tensor(given, device='cpu')}
    if np.ndim(given) == 2 and not isinstance(given, pd.DataFrame | list):
        return {name: given}
    expected = '[rows, features]' if name == 'x' else '[2, edges]'
    raise TypeError(
        f'Got a {type(given).__name__} of shape {list(np.shape(given))}, but '
        f'no reader made this graph, so expected a tensor of shape '
        f'{expected}, or a Data that holds one as {name}.'
    )


def _as_list(ids: Any) -> list[Any]:
    return ids.tolist() if hasattr(ids, 'tolist') else list(ids)


def _id_texts(store: Mapping, size: int) -> list[Any]:
    if 'node_id' not in store:
        return [None] * size
    ids = _as_list(store['node_id'])
    return [x if isinstance(x, str | None) else value_to_text(x) for x in ids]


def _settings(store: Any) -> dict[str, Any]:
    found = {name: store[name] for name in _SETTINGS if name in store}
    if 'known_at' in store and not np.ndim(store['known_at']):
        found['known_at'] = store['known_at']
    return found
