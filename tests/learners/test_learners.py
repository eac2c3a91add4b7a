"""What every learner owes, whichever it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import ensemble, linear_model, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bestow_pyg import StackedEnsemble, learners
from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import TrainingSet, as_learner
from tests import toys
from tests.toys import NET, TREES, graph, plain, same

QUICK = {
    'lightgbm': TREES,
    'mlp': replace(NET, num_epochs=12),
    'linear': 'linear',
    'catboost': learners.CatBoost(learning_rate=0.4, depth=3, num_rounds=15),
    'random_forest': learners.RandomForest(num_trees=10),
    'extra_trees': learners.ExtraTrees(num_trees=10),
    'knn': learners.KNN(5),
    'label_propagation': 'label_propagation',
    'text': 'text',
    'sparse_linear': 'sparse_linear',
    'smoothed_ridge': learners.SmoothedRidge(num_rounds=1),
    'kernel_ridge': learners.SmoothedRidge(gamma=2.0),
    'term_forest': learners.TermForest(num_trees=10, num_terms=200),
}
WIDE = 'sparse_linear', 'smoothed_ridge', 'kernel_ridge', 'term_forest'


def telling_graph(task, name, seed=0):
    """Its features give the group away, and have categories and gaps."""
    data, rng = graph(task, size=180, seed=seed), np.random.default_rng(seed)
    group = torch.arange(180) % (2 if task == 'binary' else 3)
    data.y = group * 3.0 + 100 if task == 'regression' else group
    data.x = None
    if name == 'text':
        data.text = toys.texts(group, seed)
    elif name in WIDE:
        favoured = np.arange(300) % 3 == group[:, None].numpy()
        data.x = torch.tensor(rng.random((180, 300)) < 0.01 + 0.2 * favoured)
    else:
        data.table = pd.DataFrame(
            {
                'kind': np.where(group == 1, 'b', rng.choice(['a', 'c'], 180)),
                'size': 1e4 * ((group == 0).numpy() + rng.normal(0, 0.1, 180)),
            }
        ).mask(rng.random((180, 2)) < 0.02)
    return data


@pytest.mark.filterwarnings('ignore:90 known labels are new since the fit')
@pytest.mark.parametrize('task', ['regression', 'binary', 'multiclass'])
@pytest.mark.parametrize('name', QUICK)
def test_learns_and_is_saved_without_pickle(name, task, tmp_path):
    if name == 'catboost':
        pytest.importorskip('catboost')
    data, other = telling_graph(task, name), telling_graph(task, name, seed=1)
    model = plain([QUICK[name]]).fit(data)
    if task == 'regression':
        assert toys.rmse(model, other) < 0.7 * other.y.std()
    else:
        assert toys.accuracy(model, other) > 0.88
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path).set_params(device='cpu')
    assert loaded.predict_table(other).equals(model.predict_table(other))


@pytest.mark.parametrize(
    'estimator',
    [
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
        make_pipeline(StandardScaler(), svm.LinearSVC()),
        ensemble.HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5),
    ],
)
@pytest.mark.parametrize('task', ['binary', 'multiclass'])
def test_any_estimator_gives_probabilities(estimator, task):
    data = telling_graph(task, 'estimator')
    model = plain([estimator], num_folds=2).fit(data)
    same(model.predict_proba().sum(1), torch.ones(180))
    assert toys.accuracy(model, data) > 0.88


def test_a_classifier_is_refused_for_values():
    with pytest.raises(ValueError, match='needs a class'):
        plain([svm.SVC()]).fit(graph())


def test_an_unseeded_estimator_is_seeded():
    model = plain([ensemble.ExtraTreesRegressor(2)])
    first = model.fit(graph()).predict()
    assert torch.equal(model.fit(graph()).predict(), first)


def training_set_of(x, y, held_out=None, num_classes=0):
    if held_out is None:
        held_out = torch.zeros(len(x), 1, dtype=torch.bool)
    rows = Rows(
        [Block('x', 'number', x)], torch.arange(len(x), device=x.device)
    )
    return TrainingSet(rows, y, held_out.to(x.device), num_classes)


@pytest.mark.parametrize('name', list(QUICK)[:7])
def test_a_copy_does_not_learn_the_labels_it_holds_out(name):
    if name == 'catboost':
        pytest.importorskip('catboost')
    learner, data = as_learner(QUICK[name]), graph(size=60)
    if hasattr(learner, 'patience'):
        learner = replace(learner, patience=None)
    held_out = (torch.arange(60) < 20)[:, None]
    training_sets = [
        training_set_of(data.x, y, held_out)
        for y in (data.y, data.y + 50 * held_out[:, 0])
    ]
    first, second = (learner.fit(x).predict(x.rows) for x in training_sets)
    assert torch.equal(first, second)


def test_a_forest_kept_as_arrays_predicts_as_scikit_learn_does(monkeypatch):
    forests, fit = [], ensemble.RandomForestRegressor.fit

    def remembered(forest, *args):
        forests.append(forest)
        return fit(forest, *args)

    monkeypatch.setattr(ensemble.RandomForestRegressor, 'fit', remembered)
    data = graph('multiclass')
    training_set = training_set_of(data.x, data.y, num_classes=3)
    answers = (
        learners.RandomForest(15).fit(training_set).predict(training_set.rows)
    )
    same(answers[:, 0].double().numpy(), forests[0].predict(data.x.numpy()))


def test_the_term_forest_reads_the_neighbours_use_of_common_terms(monkeypatch):
    inputs, fit = [], learners.ExtraTrees.fit

    def remembered(forest, training_set):
        inputs.append(training_set.rows.blocks[0].values)
        return fit(forest, training_set)

    monkeypatch.setattr(learners.ExtraTrees, 'fit', remembered)
    data = telling_graph('multiclass', 'term_forest')
    data.x = 2.5 * data.x
    data.x[:90, 7] = data.x[:60, 250] = 0.5
    plain([learners.TermForest(1, num_terms=2)], num_folds=2).fit(data)
    links = torch.zeros(180, 180)
    links[tuple(data.edge_index)] = links[tuple(data.edge_index.flip(0))] = 1
    mean = links / links.sum(1, keepdim=True)
    one_hop = mean @ (data.x[:, [7, 250]] != 0).float()
    expected = torch.cat([one_hop, mean @ one_hop], dim=1)
    same(inputs[0], expected[data.train_mask])


def test_lightgbm_keeps_to_one_thread_on_macos(monkeypatch):
    data = graph()
    training_set = replace(training_set_of(data.x, data.y), threads=2)
    assert b'[num_threads: 2]' in TREES.fit(training_set).text
    monkeypatch.setattr('sys.platform', 'darwin')
    assert b'[num_threads: 1]' in TREES.fit(training_set).text


def test_label_propagation_neither_clamps_nor_forgets_lone_nodes():
    data = graph()
    data.y = torch.tensor([10.0, -5, 40]).repeat(80)
    data.edge_index = data.edge_index[:, (data.edge_index != 239).all(0)]
    data.train_mask[239] = data.val_mask[239] = False
    answers = plain(['label_propagation']).fit(data).predict()
    assert (answers - data.y)[:239].abs().median() < 1
    assert (answers[239] - data.y[data.train_mask].mean()).abs() < 0.05


@pytest.mark.parametrize('num_classes', [0, 2])
def test_the_mlp_learns_what_no_line_can(device, num_classes):
    x = torch.randn(600, 2, generator=torch.Generator().manual_seed(0))
    y = x.prod(1).sign() if not num_classes else (x.prod(1) > 0).long()
    held_out = torch.arange(600)[:, None] % 2 == torch.arange(2)
    training_set = training_set_of(
        x.to(device), y.to(device), held_out, num_classes
    )
    network = replace(NET, hidden=(32, 32), num_epochs=15)
    answers = network.fit(training_set).predict(training_set.rows)
    assert answers.device.type == device.type
    unseen = answers.cpu()[held_out][:, -1] - (0.5 if num_classes else 0)
    assert (unseen.sign() == x.prod(1).sign()).float().mean() > 0.9


def test_the_mlp_answers_many_rows_as_it_does_few():
    x = torch.randn(2500, 3, generator=torch.Generator().manual_seed(0))
    held_out = torch.arange(2500)[:, None] % 2 == torch.arange(2)
    training_set = training_set_of(x, x.argmax(1), held_out, 3)
    model = replace(NET, hidden=(16, 8), num_epochs=1).fit(training_set)
    few = model.predict(training_set.rows.at(slice(50)))
    torch.testing.assert_close(model.predict(training_set.rows)[:50], few)
