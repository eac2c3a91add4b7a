"""Wrote the models in this folder, with what version 2 of the format added.

Run as ``python -m tests.stacking.version2.write``, and never again.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from bestow_pyg import Preset, StackedEnsemble, learners
from tests.stacking.version1 import write as version1
from tests.stacking.version1.write import answers

FOLDER = Path(__file__).parent
FITTED, GROWN = 120, 126


def graph(name, size):
    if name == 'terms':
        return version1.graph('classes', size)
    data, nodes = version1.graph(name, size), torch.arange(size)
    data.val_mask = (nodes >= 30) & (nodes < FITTED)
    data.text = None
    if name == 'classes':
        data.val_mask &= (data.y == 0) | (nodes < 45)
    return data


def trainers():
    """Only the top layer is chosen from, so both stackers get a weight."""
    attention = learners.LabelAttention((3,), num_epochs=2, num_closest=4)
    top = replace(Preset.named('paper'), calibration=True)
    layers = [['linear'], [attention, learners.Kriging(3)]]
    return {
        'values': StackedEnsemble(layers, preset=top),
        'classes': StackedEnsemble(['linear'], preset=top, num_layers=1),
        'terms': StackedEnsemble(
            [learners.TermForest(2)], preset=top, num_layers=1
        ),
    }


if __name__ == '__main__':
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
