import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import CorrectAndSmooth

from benchmarks.accuracy import tiny_graph
from benchmarks.peers import correct_smooth, gnn, trees
from benchmarks.peers.task import Task, score


def on_test(data, metric, prediction):
    test = data.test_mask.numpy()
    return score(metric, data.y.numpy()[test], prediction[test])


@pytest.mark.parametrize('metric', ['roc_auc', 'accuracy'])
def test_trees_learn_classes(metric, monkeypatch):
    monkeypatch.setattr(trees, 'MAX_ROUNDS', 20)
    data = tiny_graph(metric)
    prediction = trees.fit_predict(Task.from_data(data, metric))
    np.testing.assert_allclose(prediction.sum(1), 1, rtol=1e-5)
    assert on_test(data, metric, prediction) > 0.5


def test_sage_learns_from_any_dense_matrix():
    data = tiny_graph('accuracy')
    x = np.random.default_rng(0).normal(0, 0.1, (240, 300))
    x += np.eye(3)[data.y].repeat(100, axis=1)
    task = Task.from_data(data, 'accuracy', x=x)
    assert on_test(data, 'accuracy', gnn.fit_predict(task, 'sage', 10)) > 0.95


def test_neighbourhood_features_of_a_path_and_an_isolated_node():
    data = Data(
        table=pd.DataFrame({'a': [1.0, 2.0, 7.0, 5.0]}),
        y=torch.zeros(4),
        edge_index=torch.tensor([[0, 1], [1, 2]]),
        train_mask=torch.tensor([True, True, False, False]),
        val_mask=torch.tensor([False, False, True, False]),
    )
    x = trees.neighbourhood_features(Task.from_data(data, 'rmse'))
    middle = [2, 4, 2, np.log(3), np.log(2), 1, 7, -2]
    np.testing.assert_allclose(x.iloc[1], middle, rtol=1e-6)
    np.testing.assert_allclose(x.iloc[3], [5, 5, 5, 0, 0, 5, 5, 0])


def test_gaps_are_filled_and_marked_and_text_is_one_hot():
    data = tiny_graph('rmse', num_nodes=3)
    data.table = pd.DataFrame({'a': [1, None, 3], 'b': ['u', 'v', 'u']})
    x = Task.from_data(data, 'rmse').numbers()
    assert x.dtype == np.float32
    assert x.tolist() == [[1, 1, 0, 0], [2, 0, 1, 1], [3, 1, 0, 0]]


def test_the_search_includes_pygs_correct_and_smooth():
    data = tiny_graph('accuracy')
    task = Task.from_data(data, 'accuracy')
    edges = torch.tensor(np.stack(task.adjacency.nonzero())).long()
    guess, train = data.x.softmax(1), data.train_mask
    steps = correct_smooth.STEPS
    pyg = CorrectAndSmooth(steps, 0.8, steps, 0.5)
    # The unclamped steps, as its own `correct` rescales node by node.
    residual = torch.zeros_like(guess)
    residual[train] = torch.eye(3)[data.y[train]] - guess[train]
    correction = pyg.prop1(residual, edges, post_step=lambda y: y)
    expected = guess + 0.5 * correction
    expected[train] = torch.eye(3)[data.y[train]]
    expected = pyg.prop2(expected, edges, post_step=lambda y: y)
    candidates = correct_smooth._candidates(task, guess.numpy())
    assert any(np.allclose(each, expected, atol=1e-5) for each in candidates)


def test_correct_and_smooth_does_not_smooth_where_neighbours_differ():
    data = tiny_graph('rmse')
    data.y = data.x[:, 0]
    exact = data.y.numpy()[:, None]
    task = Task.from_data(data, 'rmse')
    answer = correct_smooth.correct_and_smooth(task, exact)
    np.testing.assert_array_equal(answer, exact)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = gnn.Dropout(0.3)(torch.ones(1001, 63))
    assert (out == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert out.unique().tolist() == pytest.approx([0, 1 / 0.7])
