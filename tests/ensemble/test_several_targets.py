"""Several targets in one fit, through the public class."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from bestow_pyg import StackedEnsemble
from bestow_pyg.learners import (
    GNN,
    KNN,
    ExtraTrees,
    Kriging,
    LabelAttention,
    SmoothedRidge,
)
from tests.toys import NET, TREES, Spy, plain, same, several, trainer

ATTENTION = LabelAttention(hidden=(8,), num_epochs=2, num_closest=4)
TASKS = 'regression', 'multilabel'


@pytest.fixture(scope='module', params=TASKS)
def fitted(request):
    data = several(request.param, gaps=0.2)
    stackers = ['linear', ATTENTION, 'label_propagation']
    if request.param == 'regression':
        stackers.append(Kriging(2))
    model = trainer([['linear', TREES], stackers]).fit(data)
    assert not model.failures_
    return model, data


def answers(model, *data, **options):
    is_values = model.task_ == 'regression'
    predict = model.predict if is_values else model.predict_proba
    return predict(*data, **options)


def by_target(score, data, prediction):
    y, prediction = data.y[data.test_mask], prediction[data.test_mask]
    return [
        score(y[rows, t], prediction[rows, t])
        for t, rows in enumerate(~y.isnan().T)
    ]


def test_scores_are_means_over_the_cells_that_exist(fitted):
    model, data = fitted
    scores = model.evaluate(data, data.test_mask)
    values, decided = answers(model), model.predict()
    if model.task_ == 'regression':
        expected = {
            'r2': by_target(metrics.r2_score, data, values),
            'rmse': by_target(metrics.root_mean_squared_error, data, values),
            'mae': by_target(metrics.mean_absolute_error, data, values),
        }
    else:
        cells = data.test_mask[:, None] & ~data.y.isnan()
        expected = {
            'roc_auc': by_target(metrics.roc_auc_score, data, values),
            'log_loss': by_target(metrics.log_loss, data, values),
            'accuracy': by_target(metrics.accuracy_score, data, decided),
            'f1_macro': by_target(metrics.f1_score, data, decided),
            'f1_micro': metrics.f1_score(data.y[cells], decided[cells]),
        }
    means = {name: np.mean(each) for name, each in expected.items()}
    assert scores == pytest.approx(means, rel=1e-4)
    assert min(expected[model.metric_]) > 0.8


def test_the_table_names_each_target(fitted):
    model, data = fitted
    table, names = model.predict_table(), data.target_names
    expected = {'': model.predict()}
    if model.task_ == 'regression':
        bounds = model.predict_interval()
        expected |= {'lower_': bounds[..., 0], 'upper_': bounds[..., 1]}
        inside = (bounds[..., 0] <= data.y) & (data.y <= bounds[..., 1])
        shares = by_target(lambda y, x: x.float().mean(), data, inside)
        assert min(shares) > 0.75
    else:
        expected['probability_'] = model.predict_proba()
    assert model.target_names_ == names
    assert table.shape == (240, 1 + 3 * len(expected))
    for prefix, values in expected.items():
        columns = table[[prefix + name for name in names]]
        assert np.array_equal(columns, values)


def test_a_node_receives_no_cell_of_its_own_label(fitted):
    model, data = fitted
    node, changed = int(data.train_mask.nonzero()[0]), data.clone()
    changed.y[node] = 1 - changed.y[node].nan_to_num()
    before = answers(model)
    after = answers(model, changed, known_mask=data.train_mask)
    fold = model.fitted_.nodes.held_out
    fold = fold[:, fold[node]][:, 0]
    same(after[fold], before[fold])
    assert not torch.allclose(after[~fold], before[~fold], 1e-4, 1e-4)


@pytest.mark.parametrize('task', TASKS)
def test_a_stacker_trains_on_no_cell_of_a_nodes_own_label(task):
    def inputs(data):
        spy = Spy()
        trainer([['linear', replace(TREES, patience=None)], [spy]]).fit(data)
        return torch.tensor(spy.training_sets[0].rows.matrix())

    data = several(task)
    first, second = data.train_mask.nonzero()[:2, 0].tolist()
    data.val_mask[second], data.train_mask[second] = True, False
    changed = data.clone()
    # A swap keeps each target's mean and scale, which all labels decide.
    changed.y[[first, second]] = data.y[[second, first]]
    before, after = inputs(data), inputs(changed)
    assert not torch.equal(data.y[first], changed.y[first])
    same(after[0], before[0])
    assert not torch.allclose(after, before, atol=1e-2)


def test_a_loaded_model_answers_new_rows_and_matches_names(fitted, tmp_path):
    model, _ = fitted
    model.save(tmp_path)
    loaded, later = StackedEnsemble.load(tmp_path), several(model.task_, 270)
    assert loaded.predict_table(later).equals(model.predict_table(later))
    turned = later.clone()
    turned.y, turned.target_names = later.y.flip(1), later.target_names[::-1]
    assert torch.equal(answers(loaded, turned), answers(model, later))
    turned.target_names = ['a', 'b', 'c']
    with pytest.raises(ValueError, match="the model's are"):
        loaded.predict(turned)


def test_importance_finds_the_graph(fitted):
    model, data = fitted
    table = model.feature_importance(
        data, data.test_mask, columns=[], num_repeats=1
    )
    assert table['importance'].item() > 0.05


def make_gcn(width, outputs):
    return GCN(width, 8, 1, outputs)


@pytest.mark.parametrize('gaps', [0, 0.3])
@pytest.mark.parametrize('task', TASKS)
def test_every_learner_learns_each_target_beside_a_constant(task, gaps):
    data = several(task, gaps=gaps)
    data.y[:, 2] = 0
    data.x = torch.cat([data.x, torch.zeros(240, 300)], dim=1)
    learners = [
        replace(NET, num_epochs=8),
        TREES,
        ExtraTrees(10),
        KNN(),
        SmoothedRidge(gamma=1.0, num_rounds=1),
        GNN(make_gcn, num_epochs=20, learning_rate=0.05),
        Ridge() if task == 'regression' else LogisticRegression(),
        'linear',
        'label_propagation',
    ]
    model = plain(learners, num_folds=2).fit(data)
    assert not model.failures_
    least = 0.1 if task == 'regression' else 0.65
    assert model.leaderboard()['score'].min() > least
    assert not model.predict()[:, 2].any()


@pytest.mark.parametrize('learner', ['linear', 'label_propagation', TREES])
def test_a_target_with_gaps_is_fitted_on_its_own_cells(learner):
    data = several('regression', gaps=0.3)
    folds = torch.arange(240)[:, None] % 3 == torch.arange(3)
    data.x, data.fold_mask = data.x.sign(), folds & data.train_mask[:, None]
    together = plain([learner]).fit(data).predict()[:, 0]
    data.y = data.y[:, 0]
    for name in 'train_mask', 'val_mask':
        data[name] &= ~data.y.isnan()
    data.fold_mask &= data.train_mask[:, None]
    alone = plain([learner]).fit(data).predict()
    assert (together - alone)[data.test_mask].abs().max() < 0.1


def test_a_targets_unit_changes_no_answer():
    data, scale = several('regression'), torch.tensor([1e6, 1, 1e-6])
    expected = trainer().fit(data).predict()
    data.y = data.y.double() * scale + torch.tensor([0, 1e9, 0])
    found = (trainer().fit(data).predict() - torch.tensor([0, 1e9, 0])) / scale
    assert ((found - expected).abs() / expected.std(0)).max() < 0.01


def test_one_targets_labels_inform_anothers():
    data = several('regression')
    data.x = torch.zeros(240, 1)
    data.y[:, 1] = data.y[:, 0]
    truth = data.y[data.test_mask, 1]
    data.y[data.train_mask.nonzero()[9:, 0], 1] = torch.nan
    together = trainer().fit(data).predict()[data.test_mask, 1]
    data.y = data.y[:, 1]
    data.train_mask &= ~data.y.isnan()
    alone = trainer().fit(data).predict()[data.test_mask]
    errors = [(each - truth).square().mean() for each in (together, alone)]
    assert errors[0] < errors[1]


def test_checkpoints_hold_a_bag_for_each_target(tmp_path, monkeypatch):
    data, options = several('multilabel'), {'checkpoint_dir': tmp_path}
    first = plain([TREES], time_limit=600, **options).fit(data)
    monkeypatch.delattr(type(TREES), 'fit')
    again = plain([TREES], time_limit=600, **options).fit(data)
    assert torch.equal(again.predict_proba(), first.predict_proba())


def test_a_frame_of_booleans_with_gaps_needs_no_masks():
    data = several('multilabel', gaps=0.3)
    labelled = int((~data.y.isnan()).any(1).sum())
    data.y = pd.DataFrame(data.y, columns=[*'xyz']).astype('boolean')
    del data.target_names, data.train_mask, data.val_mask, data.test_mask
    model = plain().fit(data)
    assert (model.task_, model.target_names_) == ('multilabel', [*'xyz'])
    assert model.fitted_.nodes.known.sum() == labelled < 240


def test_one_hot_labels_need_a_task():
    data = several('multilabel')
    data.y = torch.eye(3)[torch.arange(240) % 3]
    with pytest.raises(ValueError, match='argmax'):
        plain().fit(data)
    assert plain(task='multilabel').fit(data).task_ == 'multilabel'


@pytest.mark.parametrize(
    ('change', 'options', 'message'),
    [
        (lambda y: y.long() * 2 - 1, {}, 'amounts or classes'),
        (lambda y: y * 2, {'task': 'multilabel'}, 'must be 0 or 1'),
        (lambda y: y / 0, {'task': 'regression'}, 'a finite number'),
        (lambda y: y * torch.tensor([1, torch.nan, 1]), {}, "'mid' has no"),
        (lambda y: y[:, :2], {}, 'a name of its own'),
        (lambda y: y[:, 0], {'task': 'multilabel'}, 'one label a node'),
        (lambda y: y[:, :, None], {}, 'Reshape'),
        (lambda y: y, {'task': 'multiclass'}, 'argmax'),
        (lambda y: y, {'pos_label': 0}, 'always 1'),
        (lambda y: y, {'metric': 'rmse'}, 'f1_micro'),
    ],
)
def test_bad_labels_are_refused(change, options, message):
    data = several('multilabel')
    data.y = change(data.y)
    with pytest.raises(ValueError, match=message):
        plain(**options).fit(data)


def test_many_targets_get_a_wide_embedding_and_a_stacker_on_it(tmp_path):
    nodes = torch.arange(1500)
    pairs = torch.cat([(nodes + 20 * k) % 1500 for k in (1, 7, 19, 30)])
    data = Data(
        edge_index=torch.stack([nodes.repeat(4), pairs]),
        y=nodes[:, None] % 20 // 2 == torch.arange(20) // 2,
        train_mask=nodes < 1200,
        num_nodes=1500,
    )
    model = trainer(num_folds=2).fit(data)
    scores = model.leaderboard().set_index('candidate')['score']
    assert scores['linear on the embedding (hop 1)'] > 0.99
    model.save(tmp_path)
    data.train_mask = nodes < 1000
    loaded = StackedEnsemble.load(tmp_path)
    decided = loaded.predict(data, known_mask=data.train_mask)
    assert torch.equal(decided[1200:], data.y[1200:].long())


def test_a_target_with_few_held_out_cells_has_no_finite_interval():
    data = several('regression')
    data.y[data.val_mask.nonzero()[3:, 0], 1] = torch.nan
    finite = plain().fit(data).predict_interval().isfinite()
    assert finite[:, [0, 2]].all()
    assert not finite[:, 1].any()


@pytest.mark.parametrize('task', TASKS)
def test_a_target_with_one_cell_does_not_break_the_fit(task):
    data = several(task)
    lone = int(data.train_mask.nonzero()[0])
    data.y[:, 1] = torch.nan
    data.y[lone, 1] = 1
    stackers = [NET, ATTENTION, TREES] + [Kriging(2)] * (task == 'regression')
    model = trainer([['linear', TREES], stackers]).fit(data)
    assert not model.failures_
    assert model.score_ > 0.9
    assert answers(model).isfinite().all()
