from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import SAGEConv

from benchmarks import typed, typed_graphs
from benchmarks.peers import boosting, hetero_gnn, typed_trees
from benchmarks.peers.typed_task import TypedTask
from tests import miniatures


@pytest.fixture
def small(monkeypatch, tmp_path):
    miniatures.shrink_presets(monkeypatch, learners=('linear',))
    monkeypatch.setattr(hetero_gnn, 'SEARCH', hetero_gnn.SEARCH[1:2])
    monkeypatch.setattr(hetero_gnn, 'MAX_EPOCHS', 80)
    monkeypatch.setattr(boosting, 'LEAVES', (4,))
    for name in ('twin_relations', 'friend_or_foe'):
        make = partial(getattr(typed_graphs, name), 300)
        monkeypatch.setitem(typed.TASKS, name, (make, ('accuracy',)))
    return lambda options: typed.main(f'{options} --out {tmp_path}'.split())


def films():
    """Four films with two yes/no targets, and two featureless actors."""
    part = torch.tensor([0, 1, 1, 2])
    data = HeteroData(actor={'num_nodes': 2})
    data['film'].update(
        {
            'x': torch.arange(1.0, 5)[:, None],
            'table': pd.DataFrame({'year': [1, 2, 3, 4]}),
            'y': torch.tensor([[1.0, 0], [1, 0], [0, 1], [1, 1]]),
            **{x: part == n for n, x in enumerate(typed_graphs.MASKS)},
        }
    )
    ends = torch.tensor([[0, 0, 1], [0, 3, 3]])
    data['actor', 'plays', 'film'].edge_index = ends
    return data


@pytest.mark.slow
def test_only_the_erased_graph_loses_the_edge_features(small):
    scores = small('--tasks friend_or_foe').set_index('method')['test']
    assert scores[['default', 'gnn', 'lightgbm']].min() > 0.8
    assert scores['erased'] < 0.65


def test_a_finished_run_is_repeated_only_when_asked(small, tmp_path):
    options = '--tasks twin_relations --methods lightgbm'
    for more, lines in ('', 2), ('', 2), ('--again', 3):
        table = small(f'{options} {more}')
        assert (tmp_path / 'typed.csv').read_text().count('\n') == lines
    assert len(table) == 1
    assert table['test'][0] > 0.9


def test_erasing_puts_the_predicted_nodes_first():
    erased = typed_graphs.erase_types(films())
    assert erased.edge_index.tolist() == [[4, 4, 5], [0, 3, 3]]
    assert erased.x.flatten().tolist() == [1, 2, 3, 4, 0, 0]
    assert erased.table['film.year'].fillna(0).tolist() == [1, 2, 3, 4, 0, 0]
    assert erased.test_mask.nonzero().tolist() == [[3]]


def test_peers_get_no_test_label_and_take_thresholds_from_validation():
    task = TypedTask.from_data(films(), 'f1_macro')
    assert task.y[3].tolist() == [0, 0]
    chances = np.array([[0.1, 0.9], [0.2, 0.7], [0.1, 0.8], [0.3, 0.75]])
    assert task.decide(chances).tolist() == [[0, 1], [1, 0], [0, 1], [1, 0]]


def test_the_fixed_convolution_is_pygs():
    task = TypedTask.from_data(films(), 'f1_macro')
    step = task.steps[-1]
    fixed = hetero_gnn.FixedSAGEConv(3, task.mean_over(step))
    plain = SAGEConv(3, 3)
    plain.load_state_dict(fixed.state_dict())
    x = torch.randn(2, 3, requires_grad=True), torch.randn(4, 3)
    outs = [conv(x, torch.from_numpy(step.ends)) for conv in (fixed, plain)]
    torch.testing.assert_close(*outs)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), x[0]) for out in outs)
    )


def test_no_label_mean_holds_the_nodes_own_label():
    task = TypedTask.from_data(typed_graphs.twin_relations(40), 'accuracy')
    to_itself = [np.eye(40)]
    assert np.isnan(typed_trees.label_means(task, to_itself)).all()


def test_labels_are_thinned_and_shuffled():
    make = partial(typed_graphs.twin_relations, 400)
    few = typed_graphs.keep_labels(make(), 5)['item']
    assert few.y[few.train_mask].bincount().tolist() == [5] * 4
    assert not (few.train_mask & (few.val_mask | few.test_mask)).any()
    shuffled = typed_graphs.shuffle_labels(make())['item'].y
    assert shuffled.bincount().tolist() == [100] * 4
    assert (shuffled == few.y).float().mean() < 0.35
