"""A ``Data`` whose tables follow its nodes and edges."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data

# PyG takes any list for the nodes' or edges' own if it is just as long.
_SET_ASIDE = ('node_id', 'notes', 'class_names', 'target_names', 'known_later')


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
        kept = {key: data.pop(key) for key in _SET_ASIDE if key in data}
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
