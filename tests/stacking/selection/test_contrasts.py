"""A calibration that reads how each candidate differs from the blend."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax

from bestow_pyg import StackedEnsemble
from bestow_pyg.stacking.selection.calibration import Calibration
from tests.toys import FULL, graph, same, trainer

CONTRASTED = replace(FULL, contrasts=True)


def test_it_finds_the_candidates_that_move_the_odds_either_way():
    rng = np.random.default_rng(0)
    answers = softmax(2 * rng.normal(size=(3, 20_000, 4)), axis=2).astype('f')
    blend, truth = answers.mean(0), np.array([1.0, 0, -1])
    odds = softmax(np.log(blend) + np.tensordot(truth, answers, 1), axis=1)
    y = (odds.cumsum(1) < rng.random((len(odds), 1))).sum(1).clip(max=3)
    found = Calibration.fit(y, blend, answers=answers)
    assert np.allclose(found.contrasts, truth, atol=0.15)
    contrasted = np.tensordot(found.contrasts.numpy(), answers, 1)
    calibrated = found.apply_(torch.tensor(blend), torch.tensor(contrasted))
    assert np.abs(calibrated.numpy() - odds).mean() < 0.01


def test_a_fit_answers_by_them_and_keeps_them(tmp_path):
    data = graph('multiclass', 900, num_classes=5)
    data.edge_index = data.edge_index[:, ::4]
    model = trainer(preset=CONTRASTED).fit(data)
    without = trainer().fit(data)
    assert (model.predict_proba() - without.predict_proba()).abs().max() > 0.01
    # The held-out answers come from the same formula, on four fifths.
    final = model.predict_proba()[model.held_out_.nodes].numpy()
    assert np.abs(final - model.held_out_.prediction).mean() < 0.02
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path).set_params(device='cpu')
    same(loaded.predict_proba(data), model.predict_proba())


def test_random_labels_still_score_at_chance():
    data = graph('multiclass', 1200, num_classes=4)
    data.y = torch.tensor(np.random.default_rng(1).integers(4, size=1200))
    assert trainer(preset=CONTRASTED).fit(data).score_ < 0.31
