"""Joins a list or a data set of graphs into one."""

import warnings
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import Dataset
from torch_geometric.data import Batch, Data, HeteroData

# A batch would make a list of each of these, with an item for each graph.
_TABLES = 'table', 'edge_table', 'edge_label_table'
_LISTS = 'text', 'node_id'
_SETTINGS = (
    'class_names',
    'target_names',
    'task',
    'unlabelled',
    'keep_types',
    'column_types',
    'edge_column_types',
    'known_later',
    'time_is_date',
)
_OF_ONE_SOURCE = 'table_options', 'notes'

WHOLE_GRAPHS = 'Labels on whole graphs are not supported.'


def as_one_graph(data: Any) -> Any:
    """A ``Batch`` of several graphs, in their order. Anything else stays."""
    if not isinstance(data, list | tuple | Dataset):
        return data
    # A data set of the user's own need not end its indices with IndexError.
    is_indexed = hasattr(data, '__len__') and not hasattr(data, '__iter__')
    graphs = [data[i] for i in range(len(data))] if is_indexed else list(data)
    _check_alike(graphs)
    if len(graphs) == 1:
        return graphs[0]
    apart = [*_TABLES, *_LISTS, *_SETTINGS, *_OF_ONE_SOURCE]
    batch = Batch.from_data_list(graphs, exclude_keys=apart)
    for store in graphs[0].stores:
        joined, *parts = (_same_store(x, store) for x in (batch, *graphs))
        for name in store.keys():  # noqa: SIM118
            values = [part[name] for part in parts]
            if name in _TABLES:
                joined[name] = pd.concat(values, ignore_index=True)
            elif name in _SETTINGS:
                joined[name] = _shared(name, values)
            elif name in _LISTS or _is_array(name, values):
                joined[name] = _chained(name, values)
    return batch


def _check_alike(graphs: list[Any]) -> None:
    kinds = {type(graph).__name__ for graph in graphs}
    if not graphs or not any(
        all(isinstance(graph, kind) for graph in graphs)
        for kind in (Data, HeteroData)
    ):
        raise TypeError(
            f'Expected graphs that are all Data or all HeteroData, but got '
            f'{", ".join(sorted(kinds)) or "none"}.'
        )
    first = _attributes(graphs[0])
    for number, graph in enumerate(graphs):
        if differing := first ^ _attributes(graph):
            raise ValueError(
                f'Only one of graph 0 and graph {number} has '
                f'{", ".join(sorted(differing))}. Give every graph the same '
                f'attributes, with NaN in y for an unknown label.'
            )
        _check_labels(graph, f'Graph {number}', in_list=True)


def check_not_graph_level(data: Any) -> None:
    """Raises if a graph, or each graph of a batch, has a single label."""
    if isinstance(data, Data | HeteroData):
        _check_labels(data, 'data', in_list=False)


def _check_labels(graph: Data | HeteroData, name: str, in_list: bool) -> None:
    if (y := graph.stores[0].get('y')) is None:
        return
    size = len(y) if np.ndim(y) else 1
    is_plain = isinstance(graph, Data)
    if is_plain and not in_list and size != getattr(graph, 'num_graphs', 1):
        return
    if not is_plain and any('y' in store for store in graph.node_stores):
        return
    with warnings.catch_warnings(action='ignore'):
        # PyG warns where it has to guess the number of nodes.
        num_nodes = graph.num_nodes
    if num_nodes and (size != num_nodes or not is_plain):
        raise ValueError(
            f'{name} has {num_nodes} nodes and {size} labels. {WHOLE_GRAPHS} '
            f'Put one label a node in y, or one an edge in edge_label.'
        )


def _attributes(graph: Data | HeteroData) -> set[str]:
    return {
        f'{store._key}.{name}' if store._key else name
        for store in graph.stores
        for name in store.keys()  # noqa: SIM118
    }


def _same_store(graph: Data | HeteroData, store: Any) -> Any:
    return graph[store._key] if store._key else graph.stores[0]


def _is_array(name: str, values: list[Any]) -> bool:
    """Whether it has an item a node but is no tensor, as text labels do."""
    of_nodes = name in ('x', 'y', 'time', 'known_at', 'sample_weight')
    return (of_nodes or name.endswith('_mask')) and isinstance(
        values[0], list | np.ndarray | pd.Series
    )


def _chained(name: str, values: list[Any]) -> Any:
    if name not in _LISTS:
        return np.concatenate(values)
    items = [
        *chain(*(x.tolist() if hasattr(x, 'tolist') else x for x in values))
    ]
    # Ids that each graph counts anew identify no node.
    is_repeated = name == 'node_id' and len(set(items)) < len(items)
    return None if is_repeated else items


def _shared(name: str, values: list[Any]) -> Any:
    for number, value in enumerate(values):
        if not np.array_equal(value, values[0]):
            raise ValueError(
                f'Graph 0 has {name} = {values[0]!r}, but graph {number} has '
                f'{value!r}. Give them the same, for example by reading each '
                f'with like=graphs[0].table_options.'
            )
    return values[0]
