"""Wrote the models in this folder, with what version 3 of the format added.

``main()`` ran here when that version was new, and must never run again.
"""

import json
from pathlib import Path

import numpy as np

from bestow_pyg import StackedEnsemble
from tests.stacking.version1.write import FITTED, GROWN, answers
from tests.stacking.version2_more.write import OwnLearner, graph

FOLDER = Path(__file__).parent


def trainers():
    """Keyed closed forms, and one of our models inside a user's pickle."""
    return {'pickles': StackedEnsemble([OwnLearner()], num_layers=1)}


def main():
    expected = {}
    for name, model in trainers().items():
        model.set_params(num_folds=2).fit(graph(name, FITTED))
        assert not model.failures_
        model.save(FOLDER / name)
        grown = answers(model, graph(name, GROWN)).double().numpy()
        expected[name] = np.round(grown, 5).tolist()
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
