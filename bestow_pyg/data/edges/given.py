"""Reads the labelled edges, and the graph around them, as they were given."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch import Tensor
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.batches import WHOLE_GRAPHS
from bestow_pyg.data.columns.features import FEATURES, Features
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.given_split import MASKS, find_masks, is_boolean
from bestow_pyg.data.graphs.graph import EdgeList
from bestow_pyg.data.graphs.plain import plain_graph
from bestow_pyg.data.graphs.stores import (
    EDGES,
    NODES,
    count_rows,
    label_sources,
    read_nodes,
    read_relation,
)
from bestow_pyg.data.graphs.typed import Relation, TypedGraph
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.labels import Labels
from bestow_pyg.data.time.times import TimeReader

EdgeType = tuple[str, str, str]
Level = Literal['node', 'edge']

# What a labelled edge may have of its own, by its name on a graph's edges.
_OWN = {
    'edge_label_index': 'edge_index',
    'edge_label_attr': 'edge_attr',
    'edge_label_table': 'edge_table',
    'edge_label_weight': 'edge_weight',
    'edge_label_time': 'edge_time',
    'edge_column_types': 'edge_column_types',
    'known_upfront': 'known_upfront',
}
_OF_EDGES = re.compile(r'edge_(label_)?|_edge(?=_)')


@dataclass(frozen=True, eq=False)
class GivenEdges:
    """A graph, and the edges of it that have labels or are asked about.

    Attributes:
        graph: Its times are still times, whichever stores have them.
        relation: The key of the relation that the labelled edges belong to.
        asked: Those edges, with what was given for them alone.
        dataset: Their labels, masks and weights, with a row for each.
        looks_split: Whether they are laid out as ``RandomLinkSplit`` does it.
    """

    graph: TypedGraph
    relation: str
    asked: Relation
    dataset: Dataset
    edge_type: EdgeType | None
    looks_split: bool

    @property
    def edges(self) -> Relation:
        return self.graph.relations[self.relation]


def is_edge_level(
    data: Any, level: Level | None, node_type: str | None, edge_type: Any
) -> bool:
    """By default, whether there are labels on edges and none on nodes."""
    if level not in (None, 'node', 'edge'):
        raise ValueError(
            f"Expected level to be 'node' or 'edge', but got {level!r}. "
            f'{WHOLE_GRAPHS if level == "graph" else ""}'.strip()
        )
    of_nodes = level == 'node' or node_type is not None
    of_edges = level == 'edge' or edge_type is not None
    if of_nodes and of_edges:
        raise ValueError(
            "node_type goes with level='node', and edge_type with "
            "level='edge'. Pass only those of one level."
        )
    if of_nodes or of_edges or isinstance(data, TemporalData):
        return not of_nodes
    if not isinstance(data, Data | HeteroData):
        return False
    return not any(map(label_sources, data.node_stores)) and any(
        'edge_label' in store or 'pos_edge_label' in store
        for store in data.edge_stores
    )


def read_given_edges(
    data: Any, edge_type: EdgeType | None, use_time: bool
) -> GivenEdges:
    """Without ``edge_label_index``, the labels follow ``edge_index``."""
    nodes: dict[str, Any]
    if isinstance(data, HeteroData):
        edge_type = key = _labelled_type(data, edge_type)
        nodes = dict(data.node_items())
        edges = {name: dict(x.items()) for name, x in data.edge_items()}
    elif edge_type is not None:
        raise ValueError(
            f'The labels are on the relation {edge_type}, so expected a '
            f'HeteroData, but got a {type(data).__name__}.'
        )
    else:
        key = NODES, EDGES, NODES
        node_store, edge_store = _split_store(data)
        nodes, edges = {NODES: node_store}, {key: edge_store}
    store = edges[key]
    if 'pos_edge_label_index' in store:
        raise ValueError(
            'data has pos_edge_label_index, but expected edge_label_index. '
            'Give RandomLinkSplit split_labels=False.'
        )

    def subject(name: str | EdgeType) -> str:
        listed = [name] if isinstance(name, str) else list(name)
        return f'data{listed}' if edge_type else 'data'

    times = TimeReader(getattr(data, 'time_is_date', False), use_time)
    stores = {
        name: read_nodes(each, count_rows(each), subject(name), times)
        for name, each in nodes.items()
    }

    def read(name: EdgeType, parts: Any, where: str) -> Relation:
        if missing := {name[0], name[2]} - set(stores):
            raise ValueError(
                f'{where} links to {missing.pop()!r}, which is no node type. '
                f'Set its num_nodes or its x.'
            )
        sizes = len(stores[name[0]]), len(stores[name[2]])
        return read_relation(name, parts, sizes, where, times)

    own = {new: store[old] for old, new in _OWN.items() if old in store}
    if 'edge_time' in own and 'known_at' in store:
        own['known_at'] = store.pop('known_at')
    relations = [read(name, x, subject(name)) for name, x in edges.items()]
    if 'edge_index' not in own:
        ends = relations[list(edges).index(key)].ends
        own['edge_index'] = as_tensor(ends)
    asked = read(key, own, f'{subject(key)}.edge_label_index')
    if not len(asked.store):
        raise ValueError(
            f'{subject(key)} has no edge to predict. Put them in '
            f'edge_label_index.'
        )
    graph = TypedGraph(
        stores,
        {each.key: each for each in relations},
        key[0],
        True,
        times.dates,
        time_kind=times.kind,
    )
    graphs = nodes[key[0]].get('batch')
    if graphs is not None:
        graphs = as_tensor(graphs)[asked.ends[0]]
    dataset = _as_dataset(store, asked, graph, graphs, subject(key))
    looks_split = _looks_split(store, asked, graph.relations[asked.key])
    return GivenEdges(graph, asked.key, asked, dataset, edge_type, looks_split)


def _labelled_type(data: HeteroData, given: Any) -> EdgeType:
    if given is not None:
        found = [x for x in data.edge_types if given in (x, list(x), x[1])]
        if len(found) != 1:
            raise ValueError(
                f'The relation to predict is {given!r}, but data has '
                f'{data.edge_types}. Name one of them in full.'
            )
        return found[0]
    for name in ('edge_label_index', 'pos_edge_label_index', 'edge_label'):
        found = [x for x, store in data.edge_items() if name in store]
        # ToUndirected copies the labels to the relation that it adds.
        found = [x for x in found if not x[1].startswith('rev_')] or found
        if found:
            break
    if len(found) != 1:
        raise ValueError(
            f'Expected edge_label on one relation, but of {data.edge_types} '
            f'it is on {found or "none"}. Set it, or pass edge_type.'
        )
    return found[0]


def _split_store(data: Any) -> tuple[Any, dict[str, Any]]:
    """What a ``Data`` or a ``TemporalData`` holds of nodes, and of edges."""
    if isinstance(data, TemporalData):
        names = {'t': 'edge_time', 'msg': 'edge_attr', 'y': 'edge_label'}
        parts = {names.get(k, k): v for k, v in data.to_dict().items()}
        size = len(parts['x']) if 'x' in parts else data.num_nodes
        data = Data(**parts | {'edge_index': data.edge_index})
        data.num_nodes = size
    if not isinstance(data, Data):
        raise TypeError(
            f'Expected a Data, a HeteroData or a TemporalData, but got '
            f'{type(data).__name__}.'
        )
    edges, nodes = dict(data.items()), Data(**dict(data.items()))
    if 'edge_label' not in edges and _is_by_edge(edges.get('y'), data):
        edges['edge_label'] = edges['y']
    nodes.y = nodes.known_at = nodes.known_later = None
    if not any(x in nodes for x in (*FEATURES, 'node_id', 'num_nodes')):
        indices = (
            edges.get(x, []) for x in ('edge_index', 'edge_label_index')
        )
        largest = (as_tensor(x).numpy().max(initial=0) for x in indices)
        nodes.num_nodes = 1 + int(max(largest))
    time = edges.pop('time', None)
    if time is not None and len(time) != count_rows(nodes):
        edges.setdefault('edge_time', time)
        nodes.time = None
    edges.pop('tf', None)
    return nodes.stores[0], edges


def _is_by_edge(values: Any, data: Data) -> bool:
    index = data.get('edge_label_index', data.get('edge_index'))
    if values is None or index is None:
        return False
    return np.shape(values)[:1] == index.shape[1:]


def _as_dataset(
    store: dict[str, Any],
    asked: Relation,
    graph: TypedGraph,
    graphs: Tensor | None,
    subject: str,
) -> Dataset:
    """``graphs`` has each edge's graph, if there is a batch of them."""
    size, y = len(asked.store), store.get('edge_label')
    if y is not None and np.shape(y)[:1] != (size,):
        raise ValueError(
            f'{subject}.edge_label has shape {list(np.shape(y))}, but there '
            f'are {size} edges to predict. Give each edge of edge_label_index '
            f'one label, with NaN where it is unknown.'
        )
    marked = {
        _OF_EDGES.sub('', name): values
        for name, values in store.items()
        if _OF_EDGES.search(name)
    }
    num_nodes = len(graph.nodes[asked.source])
    # A Data holds the masks of its nodes under the same names.
    plain = {
        name: mask.values
        for name, mask in find_masks(store, None).items()
        if (
            len(mask.values) != num_nodes or size == num_nodes
            if is_boolean(mask.values)
            else 'y' not in store or store['y'] is y
        )
    }
    masks = plain | {k: x.values for k, x in find_masks(marked, None).items()}
    ids = [
        ends if (ids := graph.nodes[name].ids) is None else ids[ends]
        for name, ends in zip(
            (asked.source, asked.target), asked.ends, strict=True
        )
    ]
    get = store.get
    labels = Labels(y, keep_types=True, unlabelled=get('unlabelled'))
    if get('y') is None or get('y') is y:
        labels = replace(
            labels,
            class_names=get('class_names'),
            task=get('task'),
            target_names=get('target_names'),
        )
    return Dataset(
        plain_graph(Features.empty(size), EdgeList.empty()),
        EdgeList.empty(),
        labels,
        dict.fromkeys(MASKS)
        | masks
        | {'fold_mask': get('fold_mask'), 'batch': graphs},
        KeyIds.of(pd.MultiIndex.from_arrays(ids, names=['source', 'target'])),
        None,
        size,
        None,
        sample_weight=get('sample_weight'),
        are_edges=True,
    )


def _looks_split(
    store: dict[str, Any], asked: Relation, edges: Relation
) -> bool:
    """Whether the labelled edges are a shuffled copy of the graph's own."""
    index, ends = store.get('edge_label_index'), asked.ends
    if not isinstance(index, Tensor) or index is store.get('edge_index'):
        return False
    if (np.diff(ends[0]) >= 0).all() or _is_sorted(edges.store.time):
        return False
    if ends.shape != edges.ends.shape and (ends[0] <= ends[1]).all():
        ends = np.hstack([ends, ends[::-1]])
    return np.array_equal(ends, edges.ends)


def _is_sorted(times: np.ndarray | None) -> bool:
    return times is not None and bool((times[1:] >= times[:-1]).all())
