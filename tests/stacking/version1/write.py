"""Wrote the models in this folder, which every later release must open.

Run as ``python -m tests.stacking.version1.write``. If a release cannot open
them, give it a migration and a new format version; do not write them again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg import StackedEnsemble, learners

FOLDER = Path(__file__).parent
FITTED, GROWN = 48, 54


def graph(name, size):
    """By arithmetic, since no random stream is the same for good."""
    nodes = np.arange(size)
    group, noise = nodes % 3, np.sin(nodes**2)
    pairs = [(nodes[step:], nodes[:-step]) for step in (3, 9, 20)]
    data = Data(
        edge_index=torch.tensor(np.concatenate(pairs, axis=1)),
        node_id=[f'n{node}' for node in nodes],
        train_mask=torch.tensor(nodes < 30),
        table=pd.DataFrame(
            {
                'size': np.where(nodes % 11, np.exp(group + noise), np.nan),
                'kind': np.where(group + noise > 1, 'a', 'b'),
            }
        ),
    )
    if name == 'values':
        days = pd.to_timedelta(nodes * 7 % 50, unit='D')
        data.table['day'] = pd.Timestamp('2024') + days
        data.y = torch.tensor(1e6 + 2 * group + noise + np.cos(nodes * 5))
        data.val_mask = torch.tensor((nodes >= 30) & (nodes < FITTED))
    elif name == 'classes':
        data.y, data.class_names = torch.tensor(group), ['x', 'y', 'z']
        data.text = [
            f'topic{g} word{node % 4}' + ' and so on' * 2
            for node, g in enumerate(group)
        ]
    else:
        data.y = torch.tensor(nodes == 4)
    return data


def answers(model, data):
    if model.task_ == 'regression':
        return model.predict_interval(data) - 1e6
    return model.predict_proba(data)


def trainers():
    """With so few labels, classes get a fixed blend of every learner."""
    trees = learners.LightGBM(0.5, num_leaves=3, num_rounds=3)
    small = {'hidden_channels': 2, 'num_epochs': 3}
    every = [
        trees,
        learners.MLP(hidden=(3,), num_epochs=3),
        learners.RandomForest(2),
        learners.ExtraTrees(2),
        learners.KNN(3),
        learners.SmoothedRidge(num_rounds=1),
        learners.SmoothedRidge(gamma=2.0),
        learners.LGCN(**small),
        learners.LGAT(**small),
        learners.LGIN(**small),
        'label_propagation',
        'text',
    ]
    flat = {'preset': 'paper', 'num_layers': 1}
    rare = learners.CatBoost(depth=2, num_rounds=2)
    return {
        'values': StackedEnsemble(['linear', trees]),
        'classes': StackedEnsemble(every, **flat),
        'catboost': StackedEnsemble([rare], **flat),
    }


if __name__ == '__main__':
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN))
        expected[name] = grown.double().round(decimals=5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
