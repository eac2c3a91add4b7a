"""Names the attributes of a user's graph that a fit does not read."""

import re
from typing import Any

import numpy as np
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.columns.features import FEATURES
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.given_split import MASKS
from bestow_pyg.data.graphs.stores import EDGE_FEATURES, label_sources
from bestow_pyg.utils.warn import warn

_TIMES = 'time', 'known_at', 'known_later'
_OF_NODES = *FEATURES, *_TIMES, 'node_id'
_OF_EDGES = (
    *EDGE_FEATURES,
    *_TIMES,
    *('edge_index', 'adj_t', 'edge_weight', 'edge_time'),
)
_OF_PAIRS = [
    f'{sign}edge_label{part}'
    for sign in ('', 'pos_', 'neg_')
    for part in ('', '_index', '_time')
]
_OF_ROWS = (
    *MASKS,
    *('fold_mask', 'hidden_mask', 'hidden_type', 'sample_weight'),
    *('class_names', 'target_names', 'fold_groups', 'unlabelled'),
)
# What PyG's loaders and the readers add, which nobody means as an input.
_BOOKKEEPING = (
    *('batch', 'ptr', 'n_id', 'e_id', 'input_id'),
    *('notes', 'link_table', 'id_table', 'unlinked_table', 'unlinked_edges'),
)
_OF_LABELLED = re.compile(
    r'edge_label|_(mask|idx)$|^sample_weight|^unlabelled'
)
_EDGES = re.compile(r'adj(acency)?(_matrix)?|edges|edge_?(list|idx)', re.I)


def describe_unread(data: object, dataset: Dataset | None) -> list[str]:
    """A note that names every array that is passed over, if there is one.

    It raises if one is plainly the graph's only edges, and warns of those that
    look like its only weights or features. A fit of links has no ``dataset``.
    """
    if not isinstance(data, Data | HeteroData):
        return []
    unread, are_edges = [], dataset is not None and dataset.are_edges
    stores = _stores(data, dataset) if dataset else _stores_for_links(data)
    for subject, store, read in stores:
        lengths = {
            key: length
            for key, value in store.items()
            if key not in (*read, *_BOOKKEEPING)
            and not (are_edges and _OF_LABELLED.search(key))
            and (length := _length(value, store)) is not None
        }
        if 'edge_index' in read:
            _refuse_lost_edges(subject, store, lengths)
        _warn_of_weights(subject, store, lengths)
        if 'x' in read:
            _warn_of_features(subject, store, lengths)
        unread += [f'{subject}.{key}' for key in lengths]
    if not unread:
        return []
    return [
        f'Not read: {", ".join(unread)}. Features belong in x, table, text or '
        f'tf, and those of edges in edge_attr or edge_table.'
    ]


def _stores(
    data: Data | HeteroData, dataset: Dataset
) -> list[tuple[str, Any, tuple[str, ...]]]:
    """Each store, with what the user calls it and the keys that are read."""
    masks = [name.partition('[')[0] for name in dataset.mask_sources.values()]
    if isinstance(data, Data):
        read = *_OF_NODES, *_OF_EDGES, *_OF_ROWS, *masks
        if not dataset.are_edges or 'edge_label' not in data:
            read += (*label_sources(data),)
        return [('data', data.stores[0], read)]
    stores = [('data', data.stores[0], tuple(masks))]
    for name, store in data.node_items():
        read = _OF_NODES
        if name == dataset.typed.predicted:
            read += (*_OF_ROWS, *masks, *label_sources(store))
        stores.append((f'data[{name!r}]', store, read))
    for edge_type, store in data.edge_items():
        stores.append((f'data{list(edge_type)}', store, (*_OF_EDGES, 'tf')))
    return stores


def _stores_for_links(
    data: Data | HeteroData,
) -> list[tuple[str, Any, tuple[str, ...]]]:
    of_edges = *_OF_EDGES, *_OF_PAIRS, 'tf'
    if isinstance(data, Data):
        read = *_OF_NODES, *of_edges, 'hidden_mask', 'hidden_type'
        return [('data', data.stores[0], read)]
    return [
        *((f'data[{k!r}]', x, _OF_NODES) for k, x in data.node_items()),
        *((f'data{list(k)}', x, of_edges) for k, x in data.edge_items()),
    ]


def _length(value: Any, store: Any) -> int | None:
    """The rows of an array or a table, or of a list of nodes or edges."""
    if isinstance(value, list | tuple):
        return len(value) if len(value) in _sizes(store) else None
    if hasattr(value, 'shape'):
        return value.shape[0] if np.ndim(value) else None
    return getattr(value, 'num_rows', None)


def _sizes(store: Any) -> tuple[int | None, int | None]:
    """The store's nodes and edges, where it shows how many it has."""
    by_node = [store[key] for key in ('y', *FEATURES) if key in store]
    nodes = store.get('num_nodes')
    if by_node:
        first = by_node[0]
        nodes = first.shape[0] if hasattr(first, 'shape') else len(first)
    return nodes, store.num_edges if 'edge_index' in store else None


def _refuse_lost_edges(
    subject: str, store: Any, unread: dict[str, int]
) -> None:
    if 'edge_index' in store or 'adj_t' in store:
        return
    for key in filter(_EDGES.fullmatch, unread):
        raise ValueError(
            f'{subject}.{key} is not read, so the graph has no edges. Put '
            f'them in edge_index or adj_t, or delete it to fit without edges.'
        )


def _warn_of_weights(subject: str, store: Any, unread: dict[str, int]) -> None:
    if 'edge_weight' in store:
        return
    for key, length in unread.items():
        if 'weight' in key.lower() and length == _sizes(store)[1]:
            warn(
                f'{subject}.{key} is not used. To weight the edges, set '
                f'{subject}.edge_weight = {subject}.{key}.'
            )


def _warn_of_features(
    subject: str, store: Any, unread: dict[str, int]
) -> None:
    if any(key in store for key in FEATURES):
        return
    if columns := [
        f'{subject}.{key}'
        for key, length in unread.items()
        if length == _sizes(store)[0]
        and key != 'y'
        and not key.endswith(('_mask', '_names'))
        and not key.startswith(('edge_', 'adj', 'weight'))
    ]:
        warn(
            f'The nodes have no features, as {", ".join(columns)} is not '
            f'used. Put features in {subject}.x or {subject}.table, or pass a '
            f'networkx graph to read_tables.'
        )
