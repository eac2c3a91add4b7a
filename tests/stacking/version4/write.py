"""Wrote the models in this folder, with what version 4 of the format added.

``main()`` ran here when that version was new, and must never run again.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from bestow_pyg import StackedEnsemble
from bestow_pyg.learners import MLP, LightGBM
from tests.stacking.version1 import write as version1

FOLDER = Path(__file__).parent
FITTED, GROWN = version1.FITTED, version1.GROWN


def trainers():
    """Several targets, with learners that share them and one that does not."""
    trees = LightGBM(num_leaves=2, num_rounds=2)
    layers = [[trees, MLP(hidden=(4,), num_epochs=2)], ['linear']]
    return {
        'regression': StackedEnsemble(layers),
        'multilabel': StackedEnsemble(layers, metric='f1_macro'),
    }


def graph(name, size):
    nodes, edges = torch.arange(size), version1.graph('classes', size)
    y = (nodes[:, None] % 3 == torch.tensor([0, 1, 1])).float()
    x = y + (nodes[:, None] * torch.tensor([1, 2, 3])).sin()
    y[::5, 0] = torch.nan
    if name == 'regression':
        y = (y + x / 5) * torch.tensor([1, 1000, 0.001])
    masks = {'train_mask': nodes % 4 < 2, 'val_mask': nodes % 4 == 2}
    return Data(x, edges.edge_index, y=y, **masks)


def answers(model, data):
    """Intervals in units of each target's size, or probabilities."""
    if model.task_ == 'multilabel':
        return model.predict_proba(data) + model.predict(data)
    bounds = model.predict_interval(data, coverage=0.5)
    return bounds / data.y.nan_to_num().abs().mean(0)[:, None]


def main():
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
