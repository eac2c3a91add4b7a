"""The real graphs that benchmarks and tests read.

They are looked for in ``$BESTOW_DATA``, else in ``../shared/data``.
"""

import json
import os
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
from torch_geometric.data import Data

import bestow_pyg

CHECKOUT = Path(__file__).resolve().parents[1]
ROOT = Path(os.environ.get('BESTOW_DATA', CHECKOUT.parent / 'shared/data'))
TABULAR = ('county', 'avazu', 'house', 'twitch', 'tolokers', 'minesweeper')
FEW_LABELS = ('cora', 'citeseer', 'amazon', 'chameleon')
MANY_LABELS = ('amazon_computers', 'coauthor_cs', 'chameleon_filtered')


def describe(name: str) -> dict:
    """The graph's task, metric, target and credit."""
    return json.loads((ROOT / name / 'meta.json').read_text())


def count_splits(name: str) -> int:
    if (path := ROOT / name / 'graph.npz').exists():
        mask = np.load(path)['train_mask']
        return mask.size // len(mask)
    return 5 if (ROOT / name / 'splits.csv').exists() else 1


def load(name: str, split: int = 0) -> Data:
    folder = ROOT / name
    if (folder / 'graph.npz').exists():
        return _load_arrays(folder / 'graph.npz', split)
    return bestow_pyg.read_tables(
        folder / 'nodes.csv',
        folder / 'edges.csv',
        target=describe(name)['target'],
        splits=folder / 'splits.csv',
        split=f'split{split}',
    )


def _load_arrays(path: Path, split: int) -> Data:
    arrays = np.load(path)
    x = scipy.sparse.csr_array(
        (arrays['x_data'], arrays['x_indices'], arrays['x_indptr']),
        shape=arrays['x_shape'],
    )
    masks = ('train_mask', 'val_mask', 'test_mask')
    return Data(
        x=torch.from_numpy(x.toarray()).float(),
        y=torch.from_numpy(arrays['y']).long(),
        edge_index=torch.from_numpy(arrays['edge_index']).long(),
        **{
            name: torch.tensor(arrays[name].reshape(x.shape[0], -1)[:, split])
            for name in masks
        },
    )
