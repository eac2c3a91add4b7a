"""Graphs whose frames follow their nodes and edges into a subgraph."""

import copy
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

# PyG takes any list for the nodes' or edges' own if it is just as long.
_LISTS = (
    *('notes', 'class_names', 'target_names'),
    *('known_later', 'known_upfront'),
)
_BY_ROW = (
    'table',
    'link_table',
    'id_table',
    'unlinked_table',
    'edge_table',
    'node_id',
)


class TableData(Data):
    """What :func:`read_tables` returns.

    PyG selects rows of tensors and lists only, and would leave ``table`` and
    ``edge_table`` as they were.
    """

    def subgraph(self, subset: Tensor) -> Self:
        return self._with_tables(Data.subgraph, subset)

    def edge_subgraph(self, subset: Tensor) -> Self:
        return self._with_tables(Data.edge_subgraph, subset)

    def sort(self, sort_by_row: bool = True) -> Self:
        return self._with_tables(Data.sort, sort_by_row)

    def _with_tables(self, select: Callable[..., Self], argument: Any) -> Self:
        """Lets PyG select row numbers, and then takes those rows."""
        data = self.__copy__()
        kept = {
            key: data.pop(key) for key in ('node_id', *_LISTS) if key in data
        }
        device = data.edge_index.device
        data.node_rows = torch.arange(self.num_nodes, device=device)
        data.edge_rows = torch.arange(self.num_edges, device=device)
        data = select(data, argument)
        nodes, edges = (
            data.pop(key).cpu().numpy() for key in ('node_rows', 'edge_rows')
        )
        if 'node_id' in kept:
            kept['node_id'] = [kept['node_id'][row] for row in nodes]
        tables = {'table': nodes, 'link_table': nodes, 'edge_table': edges}
        for key, rows in tables.items():
            if key in data:
                data[key] = data[key].iloc[rows].reset_index(drop=True)
        return data.update(kept)


class DatabaseData(HeteroData):
    """What :func:`read_database` returns.

    PyG selects rows of tensors only, and would leave frames as they were.
    """

    def subgraph(self, subset_dict: dict[Any, Tensor]) -> Self:
        return self._with_tables(HeteroData.subgraph, subset_dict)

    def edge_subgraph(self, subset_dict: dict[Any, Tensor]) -> Self:
        return self._with_tables(HeteroData.edge_subgraph, subset_dict)

    def _with_tables(self, select: Callable[..., Self], subsets: Any) -> Self:
        """Lets PyG select row numbers, and then takes those rows."""
        data, kept = copy.copy(self), {}
        for name, store in [*data.node_items(), *data.edge_items()]:
            keys = [key for key in _BY_ROW + _LISTS if key in store]
            kept[name] = {key: store.pop(key) for key in keys}
            tensors = (v for v in store.values() if isinstance(v, Tensor))
            device = next((tensor.device for tensor in tensors), None)
            if isinstance(name, str):
                store.node_rows = torch.arange(store.num_nodes, device=device)
            else:
                store.edge_rows = torch.arange(store.num_edges, device=device)
        data = select(data, subsets)
        for name, values in kept.items():
            store = data[name]
            rows = store.pop(
                'node_rows' if isinstance(name, str) else 'edge_rows'
            )
            for key, value in values.items():
                if key in _BY_ROW:
                    value = value.take(rows.cpu().numpy())
                if key.endswith('table'):
                    value = value.reset_index(drop=True)
                store[key] = value
        return data
