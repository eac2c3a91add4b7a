"""Wrote this folder's model of many classes and wide features.

``main()`` ran here while version 9 was new. Once that version is released, it
must never run again.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.learners import ClassMLP

FOLDER = Path(__file__).parent
NAMES = ('classes',)
SIZE, CLASSES = 400, 4


def graph():
    # Unlike NumPy's newer generators, this one never changes its numbers.
    random, y = np.random.RandomState(0), np.arange(SIZE) % CLASSES
    x = random.randn(SIZE, 260)
    x[:, :CLASSES] += 2 * np.eye(CLASSES)[y]
    sources = np.arange(SIZE)
    targets = (sources + CLASSES * random.randint(1, 20, SIZE)) % SIZE
    return Data(
        torch.from_numpy(x).float(),
        torch.from_numpy(np.stack([sources, targets])),
        y=torch.from_numpy(y),
        train_mask=torch.arange(SIZE) < 120,
        val_mask=torch.arange(SIZE) >= 140,
    )


def answers(name):
    model = StackedEnsemble.load(FOLDER / name)
    return model.predict_proba(graph())[120:126].flatten().log() / 10


def main():
    preset = Preset(
        learners=(('linear',), (ClassMLP(hidden=(4, 4), num_epochs=3),)),
        num_folds=2,
        smoothed_features=False,
        structural_columns=False,
        contrasts=True,
    )
    model = StackedEnsemble(preset=preset, verbose=False)
    model.fit(graph()).save(FOLDER / 'classes')
    expected = [round(x, 5) for x in answers('classes').tolist()]
    (FOLDER / 'expected.json').write_text(json.dumps({'classes': expected}))
