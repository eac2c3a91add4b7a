"""Wrote the models in this folder, with what version 5 of the format added.

``main()`` ran here when that version was new, and must never run again.
"""

import json
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData

from bestow_pyg import Preset, StackedEnsemble
from tests.stacking.version1.write import FITTED, GROWN

FOLDER = Path(__file__).parent


def trainers():
    """Paths, bags and edge features; and histories with their folds."""
    preset = Preset(learners=('linear',), affinity_signals=False)
    return {
        name: StackedEnsemble(preset=preset) for name in ('typed', 'dated')
    }


def graph(name, size):
    data, rows = HeteroData(), torch.arange(size)
    group, shops = rows % 6, torch.arange(6)
    data['order'].x = (rows[:, None] ** 2).sin() + group[:, None] % 2
    data['order'].node_id = [UUID(int=row) for row in range(size)]
    data['order'].y = (group % 2 + (rows % 7 == 0)) % 2
    data['order'].class_names = [False, True]
    data['order'].train_mask = rows < 32
    data['shop'].table = pd.DataFrame({'kind': list('ababab'), 'size': shops})
    data['shop'].node_id = list('uvwxyz')
    data['order', 'at', 'shop'].edge_index = torch.stack([rows, group])
    if name == 'dated':
        data['order'].time = pd.date_range('2024', periods=size, freq='30h')
        data['order'].known_at = '2D'
        data['order'].val_mask = (rows >= 32) & (rows < FITTED)
    else:
        data['order', 'at', 'shop'].edge_attr = (rows % 4 > 1).float()
    return data


def answers(model, data):
    return model.predict_proba(data)


def main():
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
