from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics

from bestow_pyg.data.targets.target import Target
from bestow_pyg.stacking.selection.metrics import Metric
from tests.toys import graph, plain

FOR_VALUES = {
    'rmse': metrics.root_mean_squared_error,
    'mae': metrics.mean_absolute_error,
    'r2': metrics.r2_score,
}
FOR_DECISIONS = {
    'accuracy': metrics.accuracy_score,
    'balanced_accuracy': metrics.balanced_accuracy_score,
    'f1_macro': partial(metrics.f1_score, average='macro'),
}


def imbalanced(size=480):
    """One node in eight is of class 3, and the others of class 5."""
    data = graph(size=size, num_classes=8)
    rare = torch.arange(size) % 8 == 0
    data.x[:, 0] = data.x[:, 1] * 0.1 + data.x[:, 2] + 1.2 * rare
    data.x, data.y = data.x[:, :1], 5 - 2 * rare
    return data


def scored(data, name, **options):
    model = plain(metric=name, **options).fit(data)
    test = data.test_mask
    return model, model.evaluate(data, test)[name], data.y[test], test


@pytest.mark.parametrize('name', FOR_VALUES)
def test_values_score_as_in_scikit_learn(name):
    model, score, y, test = scored(graph(), name)
    expected = FOR_VALUES[name](y, model.predict()[test])
    assert score == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize('name', FOR_DECISIONS)
@pytest.mark.parametrize('data', [imbalanced(), graph('multiclass')])
def test_decisions_score_as_in_scikit_learn(data, name):
    model, score, y, test = scored(data, name)
    assert score == pytest.approx(
        FOR_DECISIONS[name](y, model.predict()[test])
    )


@pytest.mark.parametrize(('given', 'positive'), [(None, 3), (5, 5)])
def test_two_classes_score_for_the_positive_one(given, positive):
    data = imbalanced()
    model, score, y, test = scored(data, 'f1', pos_label=given)
    decided = model.predict()[test]
    assert score == metrics.f1_score(y, decided, pos_label=positive)
    chances = model.predict_proba()[test].numpy()
    chance = chances[:, [3, 5].index(positive)]
    scores = model.set_params(metric='average_precision').evaluate(data, test)
    assert scores == pytest.approx(
        {
            'average_precision': metrics.average_precision_score(
                y == positive, chance
            ),
            'accuracy': metrics.accuracy_score(y, decided),
            'roc_auc': metrics.roc_auc_score(y == positive, chance),
            'log_loss': metrics.log_loss(y, chances),
        }
    )


def test_many_classes_rank_one_against_the_rest():
    data = graph('multiclass')
    model, score, y, test = scored(data, 'average_precision')
    chances = model.predict_proba()[test].numpy()
    scores = model.evaluate(data, test)
    assert score == pytest.approx(metrics.average_precision_score(y, chances))
    assert scores['log_loss'] == pytest.approx(metrics.log_loss(y, chances))
    assert scores['roc_auc'] == pytest.approx(
        metrics.roc_auc_score(y, chances, multi_class='ovr')
    )


@pytest.mark.parametrize('name', ['f1', 'balanced_accuracy'])
def test_the_threshold_is_the_best_on_the_validation_nodes(name):
    data = imbalanced()
    model, val = plain(metric=name).fit(data), data.val_mask
    score, truth = getattr(metrics, f'{name}_score'), data.y[val] == 3
    chance = model.predict_proba()[val, 0]
    best = max(score(truth, chance >= cut) for cut in chance[truth])
    assert score(truth, model.predict()[val] == 3) == pytest.approx(best)
    assert best > score(truth, chance > 0.5)


@pytest.mark.parametrize('name', ['accuracy', 'roc_auc', 'f1_macro'])
@pytest.mark.parametrize('positive', [0, 1])
def test_the_selections_shortcuts_agree_even_on_ties(name, positive):
    rng = np.random.default_rng(0)
    y, chance = rng.integers(2, size=200), rng.integers(7, size=200) / 6
    chances = np.column_stack([1 - chance, chance])
    metric = Metric.of(name, Target('binary', np.arange(2), None, positive))
    expected = metric(y, chances, metric.class_weights(y, chances))
    assert metric.tuned(y, chances) == pytest.approx(expected)


def error(y, prediction):
    return np.abs(y - prediction).mean()


def merit(y, prediction):
    return -error(y, prediction)


@pytest.mark.parametrize('task', ['regression', 'binary'])
def test_a_callable_may_be_a_loss_or_a_score(task):
    data, learners = graph(task), ['linear', 'label_propagation']
    lower, higher = (
        plain(learners, metric=metric).fit(data) for metric in (error, merit)
    )
    assert torch.equal(lower.predict(), higher.predict())
    assert lower.score_ == -higher.score_
    assert lower.leaderboard()['score'][1:].is_monotonic_increasing
    assert lower.evaluate(data, data.test_mask)['error'] > 0


def test_a_callable_that_cannot_take_probabilities_is_refused_at_once():
    with pytest.raises(ValueError, match=r'p > 0\.5'):
        plain(metric=metrics.matthews_corrcoef).fit(graph('binary'))
