import numpy as np
import pytest

from bestow_pyg.data.target import Target
from bestow_pyg.stacking.metrics import Metric
from bestow_pyg.stacking.selection import select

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
