"""Reading the node and edge stores of a ``HeteroData`` or a ``Data``."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.columns.features import FEATURES, Features
from bestow_pyg.data.columns.tensor_frame import is_tensor_frame
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.reader_schema import schema_of
from bestow_pyg.data.sizes import is_long
from bestow_pyg.data.time.implied_times import with_mirrors_dated
from bestow_pyg.data.time.times import TimeReader
from bestow_pyg.sparse.edges import check_values, is_edge_list, read_edges
from bestow_pyg.utils.warn import warn

NODES, EDGES = 'nodes', 'edges'
# The node type that labels on edges are read as.
LABELLED_EDGES = 'labelled edges'
EDGE_FEATURES = 'edge_attr', 'edge_type', 'edge_table', 'edge_tf'


def find_predicted_type(data: HeteroData, node_type: str | None) -> str:
    types = data.node_types
    labelled = [name for name in types if 'y' in data[name]] or [
        name for name in types if label_sources(data[name])
    ]
    if node_type is None and len(labelled) != 1:
        raise ValueError(
            f'Expected y on one node type, but of {types} it is on '
            f'{labelled or "none"}. Set y, or pass node_type.'
            + ' To predict links, use LinkEnsemble.'
            * (not labelled)
        )
    if (node_type := node_type or labelled[0]) not in types:
        raise ValueError(
            f'The node type to predict is {node_type!r}, but data has only '
            f'{types}.'
        )
    if not count_rows(data[node_type]):
        raise ValueError(
            f'The node type to predict, {node_type!r}, has no rows. Add some, '
            f'or predict another.'
        )
    return node_type


def find_labels(store: Any, size: int) -> Any:
    """``y``, or else the labels in ``train_y`` and its kin, or in ``tf``."""
    sources = label_sources(store)
    if sources in ([], ['y']):
        return getattr(store, 'y', None)
    if sources == ['tf']:
        return store['tf'].y
    y = np.full((size, *np.shape(store['train_y'])[1:]), pd.NA)
    for name in sources:
        nodes = as_tensor(store[name.replace('_y', '_idx')]).numpy()
        y[nodes] = as_tensor(store[name]).numpy()
    return y


def label_sources(store: Any) -> list[str]:
    """The attributes that hold a store's labels, if it has any."""
    if 'y' in store:
        return ['y']
    beside_indices = [
        f'{part}_y'
        for part in ('train', 'val', 'valid', 'test')
        if f'{part}_y' in store and f'{part}_idx' in store
    ]
    if 'train_y' in beside_indices:
        return beside_indices
    in_frame = 'tf' in store and getattr(store['tf'], 'y', None) is not None
    return ['tf'] if in_frame else []


def count_rows(store: Any) -> int:
    for name in (*FEATURES, 'node_id', 'y'):
        if name in store and 'num_nodes' not in store:
            return store[name].shape[0] if name == 'x' else len(store[name])
    return store.num_nodes or 0


def read_hetero(
    data: HeteroData, predicted: str, use_time: bool
) -> TypedGraph:
    """Times are features, and no more, unless the predicted rows have one."""
    graph = read_hetero_stores(data, predicted, use_time)
    return with_times_settled(graph, graph.is_dated)


def read_hetero_stores(
    data: HeteroData, predicted: str, use_time: bool
) -> TypedGraph:
    """Each store keeps its times as they were given."""
    times = TimeReader(getattr(data, 'time_is_date', False), use_time)
    nodes = {
        name: read_nodes(store, count_rows(store), f'data[{name!r}]', times)
        for name, store in data.node_items()
    }
    relations = {}
    for (source, name, target), store in data.edge_items():
        subject = f'data[{source!r}, {name!r}, {target!r}]'
        if missing := {source, target} - set(nodes):
            raise ValueError(
                f'{subject} links to {missing.pop()!r}, which is no node '
                f'type. Set its num_nodes or its x.'
            )
        sizes = len(nodes[source]), len(nodes[target])
        edge_type = source, name, target
        relation = read_relation(edge_type, store, sizes, subject, times)
        relations[relation.key] = relation
    return TypedGraph(
        nodes, relations, predicted, True, times.dates, time_kind=times.kind
    )


def read_relation(
    edge_type: tuple[str, str, str],
    store: Any,
    sizes: tuple[int, int],
    subject: str,
    times: TimeReader,
) -> Relation:
    """``sizes`` are those of the node types at its two ends."""
    ends, weight = read_ends(store, sizes, subject)
    edges = read_edge_store(store, ends.shape[1], subject, times)
    return Relation(*edge_type, ends, edges, weight)


def read_homogeneous(data: Data, size: int, use_time: bool) -> TypedGraph:
    """A ``Data`` as one node type, and one relation beside any hubs'."""
    graph = read_homogeneous_stores(data, size, use_time)
    return with_times_settled(graph, graph.is_dated)


def read_homogeneous_stores(
    data: Data, size: int, use_time: bool
) -> TypedGraph:
    """The nodes and the edges keep their times as they were given."""
    store, edge_store = split_homogeneous(data, size)
    ends, weight = read_ends(edge_store, (size, size), 'data')
    times = TimeReader(store.get('time_is_date', False), use_time)
    nodes = read_nodes(store, size, 'data', times)
    schema = schema_of(data)
    if schema and schema.numbers_rows:
        # The reader numbered the rows, so these ids are only their order.
        nodes = replace(nodes, ids=None)
    edge_store = _readable(edge_store, ends.shape[1])
    edges = read_edge_store(edge_store, ends.shape[1], 'data', times)
    relation = Relation(NODES, EDGES, NODES, ends, edges, weight)
    relations = [relation]
    if nodes.time is not None and 'hidden_type' in store:
        hidden_type = as_tensor(store['hidden_type']).numpy()
        keys = schema.link_by if schema else []
        nodes, relations = _split_links(nodes, relation, hidden_type, keys)
    by_key = {each.key: each for each in relations}
    return TypedGraph(
        {NODES: nodes}, by_key, NODES, False, times.dates, time_kind=times.kind
    )


def split_homogeneous(
    data: Data, size: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes of a ``Data``'s ``size`` nodes, and of its edges."""
    nodes = dict(data.items())
    others = 'adj_t', 'unlinked_edges'
    names = [x for x in nodes if x.startswith('edge_') or x in others]
    edges = {name: nodes.pop(name) for name in names}
    time = nodes.get('time')
    if time is not None and np.shape(time)[:1] != (size,):
        count = read_ends(edges, (size, size), 'data')[0].shape[1]
        if np.shape(time)[:1] == (count,):
            edges.setdefault('edge_time', nodes.pop('time'))
    return nodes, edges | {'known_upfront': nodes.get('known_upfront')}


def read_nodes(
    store: Any, size: int, subject: str, times: TimeReader
) -> Store:
    parts = [store.get(name) for name in (*FEATURES, 'node_id')]
    for part in parts:
        if part is not None and _length(part) != size:
            raise ValueError(
                f'{subject} has {size} nodes, but a part of it has '
                f'{_length(part)} rows. Give each part one row a node.'
            )
    x, table, text, tf, ids = parts
    with _naming(f'{subject}.'):
        features = Features.read(
            size, x, table, text, store.get('column_types'), tf
        )
    if ids is not None and not isinstance(ids, pd.Index):
        ids = pd.Index(ids.tolist() if hasattr(ids, 'tolist') else ids)
    return _dated(Store(features, ids), store, 'time', subject, times)


def read_edge_store(
    store: Any, size: int, subject: str, times: TimeReader
) -> Store:
    parts = {}
    for name in EDGE_FEATURES:
        own = store.get('tf') if name == 'edge_tf' else None
        if (part := store.get(name, own)) is None:
            continue
        shape = [len(part)] if is_tensor_frame(part) else list(np.shape(part))
        if shape[:1] == [size] and len(shape) <= 2:
            parts[name] = part
        else:
            warn(
                f'{subject}.{name} is not used: it has shape {shape}, and '
                f'there are {size} edges. Give it one row an edge.'
            )
    table, types = parts.get('edge_table'), store.get('edge_column_types')
    with _naming(f'{subject}.edge_'):
        features = Features.read(
            size,
            parts.get('edge_attr'),
            table,
            None,
            types,
            parts.get('edge_tf'),
        )
    if 'edge_type' in parts:
        codes = _read_edge_type(parts['edge_type'], subject)
        features = replace(
            features, table=features.table.assign(edge_type=codes)
        )
    name = 'edge_time' if 'edge_time' in store else 'time'
    return _dated(Store(features), store, name, subject, times)


def _read_edge_type(given: Any, subject: str) -> pd.Categorical:
    if isinstance(given, Tensor):
        given = given.detach().cpu().numpy()
    table = pd.DataFrame(given)
    if table.shape[1] > 1:
        raise ValueError(
            f'{subject}.edge_type has {table.shape[1]} columns, but must hold '
            f'one number or name an edge. Put wider features in edge_attr.'
        )
    return pd.Categorical(table.to_numpy().ravel())


def _readable(store: dict[str, Any], size: int) -> dict[str, Any]:
    """A ``Data`` may hold anything under these names, so none stops a fit."""
    kept, untimed = dict(store), TimeReader(False, False)
    for name in filter(store.__contains__, EDGE_FEATURES):
        try:
            with warnings.catch_warnings(action='ignore'):
                read_edge_store({name: store[name]}, size, 'data', untimed)
        except (TypeError, ValueError) as error:
            del kept[name]
            warn(f'data.{name} is not used: {error}')
    return kept


def _dated(
    read: Store, store: Any, name: str, subject: str, times: TimeReader
) -> Store:
    """Adds the times, and sets the columns that are known later apart."""
    features, names = read.features, _names(store, 'known_later')
    if missing := [each for each in names if each not in features.table]:
        raise ValueError(
            f'{subject}.known_later names {missing}, but its table has the '
            f'columns {list(features.table)}.'
        )
    later = None
    if names:
        later = replace(
            features, x=None, text=None, table=features.table[names]
        )
        features = replace(features, table=features.table.drop(columns=names))
    time, known_at = times.read(store, name, len(read), subject)
    upfront = frozenset(_names(store, 'known_upfront'))
    is_timeless = bool(store.get('timeless'))
    return Store(
        features, read.ids, time, later, known_at, upfront, is_timeless
    )


def _names(store: Any, attribute: str) -> list[str]:
    names = store.get(attribute) or []
    return [names] if isinstance(names, str) else [*map(str, names)]


def read_ends(
    store: Any, sizes: tuple[int, int], subject: str
) -> tuple[np.ndarray, np.ndarray | None]:
    adj, weight = store.get('edge_index'), store.get('edge_weight')
    if adj is None and (adj := store.get('adj_t')) is None:
        return np.empty((2, 0), np.int64), None
    if 'edge_index' not in store and sizes[0] != sizes[1]:
        from torch_geometric.utils import to_edge_index

        adj, weight = to_edge_index(adj)
        adj = adj.flip(0)
    edges = read_edges(adj, weight, sizes[0])
    if type(adj) is Tensor and is_edge_list(adj) and is_long(adj.size(1)):
        ends = adj.cpu().long().contiguous().numpy()
    else:
        ends = torch.stack([edges.source, edges.target]).cpu().long().numpy()
    for end, size in zip(ends, sizes, strict=True):
        if len(end) and not 0 <= end.min() <= end.max() < size:
            raise ValueError(
                f'The edges of {subject} name nodes {end.min()} to '
                f'{end.max()}, but that end has {size} nodes, numbered from 0.'
            )
    check_values(edges, max(sizes))
    weight = edges.weight
    return ends, None if weight is None else as_tensor(weight).float().numpy()


def _split_links(
    nodes: Store, edges: Relation, hidden_type: np.ndarray, keys: list[Any]
) -> tuple[Store, list[Relation]]:
    """Gives each ``link_by`` column its own relation, from row to hub.

    A hub begins with its second row, and so that of a single row never does.
    Otherwise the first row would learn whether another will come.
    """
    source_type, target_type = hidden_type[edges.ends]
    relations = [
        edges.take(np.flatnonzero((source_type < 0) & (target_type < 0)))
    ]
    time = np.where(hidden_type < 0, nodes.times, np.inf)
    for number, key in enumerate(keys):
        ends = edges.ends[:, target_type == number]
        ends = ends[:, pd.Index(ends[1]).duplicated(keep=False)]
        dates = pd.Series(time[ends[0]], ends[1])
        first_two = dates.sort_values().groupby(level=0).head(2)
        begins = first_two.groupby(level=0).max()
        time[begins.index] = begins.to_numpy()
        bare = Store(Features.empty(ends.shape[1]))
        relations.append(Relation(NODES, link_name(key), NODES, ends, bare))
    return replace(nodes, time=time), relations


def link_name(key: list[str]) -> str:
    """The name of a ``link_by`` key's relation."""
    return ','.join(key)


def with_times_settled(graph: TypedGraph, is_dated: bool) -> TypedGraph:
    """Where the predicted rows have no time, other times become columns."""
    stores = graph.stores()
    dated = any(store.time is not None for store in stores.values())
    graph = replace(graph, has_times=dated)
    if is_dated:
        return _with_weights_as_columns(with_mirrors_dated(graph))
    for key, store in stores.items():
        if store.time is not None:
            time = np.where(np.isfinite(store.time), store.time, np.nan)
            store = _with_column(store, '(time)', time)
            graph = graph.with_store(key, replace(store, time=None))
    return graph


def _with_weights_as_columns(graph: TypedGraph) -> TypedGraph:
    """A history weighs its rows by their age alone."""
    for key, relation in graph.relations.items():
        if relation.weight is not None:
            store = _with_column(relation.store, '(weight)', relation.weight)
            graph = graph.with_store(key, store)
    return graph


def _with_column(store: Store, name: str, values: np.ndarray) -> Store:
    table = store.features.table.assign(**{name: values})
    return replace(store, features=replace(store.features, table=table))


@contextmanager
def _naming(prefix: str) -> Iterator[None]:
    """Makes an error about ``data.x`` and its like name the right store."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error).replace('data.', prefix)
        raise type(error)(message.replace('edge_x', 'edge_attr')) from None


def _length(part: Any) -> int:
    return part.shape[0] if hasattr(part, 'shape') else len(part)
