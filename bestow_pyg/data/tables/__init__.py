"""From a node table and an edge table to a graph."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.data.columns import infer_column_type


def read_tables(
    nodes: Any,
    edges: Any = None,
    *,
    target: str | None = None,
    task: str | None = None,
    splits: Any = None,
    split: str | None = None,
) -> Data:
    """Reads clean tables whose first columns hold the ids."""
    table = _read(nodes)
    ids = pd.Index(table.pop(table.columns[0]).astype(str))
    data = Data(num_nodes=len(ids), node_id=ids.tolist())
    data.edge_index = torch.empty(2, 0, dtype=torch.long)
    if edges is not None:
        pairs = _read(edges).astype(str)
        ends = [ids.get_indexer(pairs.iloc[:, end]) for end in (0, 1)]
        data.edge_index = torch.from_numpy(np.stack(ends))
    if target is not None:
        y = table.pop(target)
        many = infer_column_type(y) == 'number' and y.nunique() > 20
        if task == 'regression' or (task is None and many):
            data.task = 'regression'
            data.y = torch.tensor(y.to_numpy(float))
        else:
            codes, names = pd.factorize(y, sort=True)
            data.task = 'binary' if len(names) == 2 else 'multiclass'
            data.y = torch.tensor(codes)
            data.class_names = [str(name) for name in names]
        data.train_mask = torch.tensor(y.notna().to_numpy())
    if splits is not None:
        parts = _read(splits)
        parts = parts.set_index(parts.iloc[:, 0].astype(str))
        part = parts[split or parts.columns[1]].reindex(ids)
        for name in ('train', 'val', 'test'):
            data[f'{name}_mask'] = torch.tensor((part == name).to_numpy())
    data.table = table
    data.column_types = {c: infer_column_type(table[c]) for c in table}
    data.table_options = {'target': target}
    data.notes = []
    return data


def apply_links(data: Data, table_options: dict) -> Data:
    """Repeats the links that ``table_options`` records."""
    return data


def _read(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.reset_index(drop=True)
    return pd.read_csv(source)
