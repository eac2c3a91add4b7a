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


def test_a_fit_answers_by_them_and_keeps_them(tmp_path, monkeypatch):
    data, fits, fit = graph('multiclass', 900, 0, 5), [], Calibration.fit

    def recorded(y, blend, weights, answers):
        fits.append((fit(y, blend, weights, answers), blend.copy(), answers))
        return fits[-1][0]

    monkeypatch.setattr(Calibration, 'fit', recorded)
    data.edge_index = data.edge_index[:, ::4]
    model = trainer(preset=CONTRASTED).fit(data)
    # The sixth is on all validation nodes, after one for each part of them.
    found, blend, answers = fits[5]
    logs = np.log(blend + 1e-3)
    logs -= logs.mean(1, keepdims=True)
    logits = found.sharpness * logs + logs @ found.mixing.numpy()
    pull = np.tensordot(found.contrasts.numpy(), answers - blend, 1)
    expected = softmax(logits + found.shift.numpy() + pull, axis=1)
    assert np.abs(pull).max() > 0.1
    same(model.predict_proba()[data.val_mask], torch.tensor(expected).float())
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path).set_params(device='cpu')
    same(loaded.predict_proba(data), model.predict_proba())


def test_random_labels_still_score_at_chance():
    data = graph('multiclass', 1200, num_classes=4)
    data.y = torch.tensor(np.random.default_rng(1).integers(4, size=1200))
    assert trainer(preset=CONTRASTED).fit(data).score_ < 0.31
