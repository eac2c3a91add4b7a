"""Wrote the models in this folder, with what version 6 of the format added.

``main()`` ran here when that version was new, and must never run again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.learners import DeepGNN

FOLDER = Path(__file__).parent
FITTED, GROWN = 160, 166


def trainers():
    """A link, weights, many levels and the deep member; amounts; fading."""
    deep = DeepGNN(num_blocks=2, width=4, num_epochs=10)
    bare = {'affinity_signals': False, 'structural_columns': False}
    layers = ('linear',), (deep,)
    return {
        'long_tail': StackedEnsemble(
            layers, preset=Preset(select_all_layers=False, **bare)
        ),
        'amounts': StackedEnsemble(
            ['sparse_amounts'], preset='paper', num_layers=1
        ),
        'levels': StackedEnsemble(['linear'], preset='paper', num_layers=1),
        'stopped': StackedEnsemble(['linear'], preset=Preset(**bare)),
    }


def graph(name, size):
    rows = torch.arange(size)
    wave = (rows.double() ** 2).sin().float()
    if name == 'stopped':
        return shop(rows, wave)
    data = Data(edge_index=torch.stack([rows[2:], rows[:-2]]), num_nodes=size)
    data.train_mask, data.val_mask = (
        rows < 120,
        (rows >= 120) & (rows < FITTED),
    )
    if name == 'amounts':
        places = (rows[:, None] * 7 + torch.arange(6) * 11) % 40
        data.x = torch.zeros(size, 260).scatter_(
            1, places, wave.abs()[:, None].expand(-1, 6)
        )
        data.y = data.x.sum(1)
        return data
    normal = torch.special.ndtri((rows * 37 % 167 + 1) / 168)
    data.x, data.y = normal[:, None], (1.5 * normal + wave / 9).exp()
    if name == 'levels':
        codes = {f'kind{i}': ((rows + i) // 2).numpy() for i in range(5)}
        data.table = pd.DataFrame(codes).astype('category')
        data.y = (rows // 2).sin()
    data.sample_weight = 1.0 + rows % 3
    return data


def shop(rows, wave):
    """The visits stop before the last rows, and their lines have no time."""
    data, visits = HeteroData(), torch.arange(FITTED)
    data['row'].x, data['row'].y = wave[:, None], (rows / 9 + rows % 4).sin()
    data['row'].time = rows + 40.0 * (rows >= FITTED)
    data['row'].train_mask = rows < FITTED
    data['user'].num_nodes = 4
    data['visit'].x = (visits / 9 + visits % 4).sin()[:, None]
    data['visit'].time = visits.float()
    data['line'].x = torch.arange(2.0 * FITTED).cos()[:, None]
    lines = torch.arange(2 * FITTED)
    data['row', 'of', 'user'].edge_index = torch.stack([rows, rows % 4])
    data['visit', 'by', 'user'].edge_index = torch.stack([visits, visits % 4])
    data['line', 'in', 'visit'].edge_index = torch.stack([lines, lines // 2])
    return data


def answers(model, data):
    return model.predict(data).float()


def main():
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
