import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from bestow_pyg.data.targets.target import Target
from bestow_pyg.stacking.selection.calibration import Calibration
from bestow_pyg.stacking.selection.greedy import select
from bestow_pyg.stacking.selection.metrics import Metric

VALUES = Target('regression', np.empty(0))


def choose(answers, y, name='rmse'):
    answers = np.array(answers, np.float32)[..., None]
    return select(answers, y.astype(np.float32), Metric.of(name, VALUES), 0)


def test_errors_that_cancel_share_the_weight():
    y, noise, other = np.random.default_rng(0).normal(size=(3, 400))
    selection = choose([y + noise, y - noise, y + 3 * other], y)
    assert selection.weights == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_the_metric_decides():
    y = np.random.default_rng(0).normal(size=400)
    answers = [y + 0.5, y + 10 * (np.arange(400) % 50 == 0)]
    assert choose(answers, y, 'rmse').weights[0] > 0.8
    assert choose(answers, y, 'mae').weights[1] > 0.8


def test_the_score_is_not_flattered_by_the_choice():
    rng = np.random.default_rng(0)
    y, answers = rng.normal(size=30), rng.normal(size=(200, 30))
    selection = choose(answers, y)
    flattered = np.sqrt(np.mean((selection.weights @ answers - y) ** 2))
    assert flattered < 0.85 * y.std()
    assert selection.score > 0.95 * y.std()


CLASSES = Target('multiclass', np.arange(3))


def flattened_chances(size, prior):
    """True chances and labels, and those flattened, with no prior in them."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(size, 3))
    true = softmax(logits + np.log(prior), axis=1)
    y = rng.multinomial(1, true).argmax(1)
    return y, true, softmax(logits / 2, axis=1).astype(np.float32)


def test_calibration_recovers_the_sharpness_and_the_prior():
    y, true, flat = flattened_chances(4000, [0.7, 0.2, 0.1])
    metric = Metric.of('log_loss', CLASSES)
    selection = select(flat[None], y, metric, 0, calibrates=True)
    assert selection.calibration.sharpness == pytest.approx(2, abs=0.1)
    assert np.abs(selection.held_out - true).mean() < 0.02
    assert selection.score == pytest.approx(metric(y, true), abs=0.005)


def test_true_chances_are_left_alone():
    y, true, _ = flattened_chances(4000, [0.7, 0.2, 0.1])
    assert Calibration.fit(y, true) is None


def test_a_node_is_calibrated_without_its_own_label():
    y, _, flat = flattened_chances(200, [0.7, 0.2, 0.1])
    metric = Metric.of('accuracy', CLASSES)
    before = select(flat[None], y, metric, 0, calibrates=True).held_out
    y[0] = (y[0] + 1) % 3
    after = select(flat[None], y, metric, 0, calibrates=True).held_out
    changed = (before != after).any(1)
    assert not changed[0] and changed.sum() == 160


def test_calibration_does_not_suppress_a_class_that_it_never_saw():
    y, _, flat = flattened_chances(2000, [1 / 3] * 3)
    calibration = Calibration.fit(y[y != 1], flat[y != 1])
    after = calibration.apply_(torch.tensor(flat))
    assert calibration.sharpness > 1.5
    assert np.array_equal(after.argmax(1), flat.argmax(1))


def test_calibration_leaves_the_score_of_a_ranking_alone():
    y, _, flat = flattened_chances(150, [0.1, 0.8, 0.1])
    y, chance = (y == 0).astype(int), flat[:, 0]
    metric = Metric.of('roc_auc', Target('binary', np.arange(2), positive=1))
    answers = np.c_[1 - chance, chance][None]
    selection = select(answers, y, metric, 0, calibrates=True)
    assert selection.calibration
    assert selection.score == pytest.approx(roc_auc_score(y, chance))


def test_a_nearly_constant_answer_does_not_dilute_a_ranking():
    rng = np.random.default_rng(0)
    chance = np.where(rng.random(400) < 0.5, 0.9, 0.1)
    y = (rng.random(400) < chance).astype(int)
    yes = np.array([chance, 0.5 + rng.normal(0, 0.01, 400)], np.float32)
    metric = Metric.of('roc_auc', Target('binary', np.arange(2)))
    selection = select(np.stack([1 - yes, yes], 2), y, metric, 0)
    assert selection.weights.tolist() == [1, 0]
    assert selection.score == pytest.approx(roc_auc_score(y, chance))


def test_many_rows_of_many_classes_are_scored_by_their_own_weights():
    rng, classes = np.random.default_rng(0), np.arange(172)
    metric = Metric.of('accuracy', Target('multiclass', classes))
    chances, weights = rng.random((2, 7000, 172), np.float32)
    y = (chances * weights).argmax(1)
    y[:700] = (y[:700] + 1) % 172
    assert metric(y, chances, weights) == pytest.approx(0.9)
