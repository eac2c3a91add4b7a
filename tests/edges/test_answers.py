import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import RandomLinkSplit

from bestow_pyg import Predictor, StackedEnsemble
from tests.edges.graphs import (
    RATES,
    REVERSE,
    events,
    random_pairs,
    ratings,
    trainer,
    undirected,
    with_masks,
)


@pytest.fixture(scope='module')
def rated():
    split = RandomLinkSplit(
        neg_sampling_ratio=0, edge_types=RATES, rev_edge_types=REVERSE
    )
    parts = split(ratings())
    model = StackedEnsemble(preset='fast', num_layers=1, verbose=False)
    return model.fit(parts[0]), *parts


def test_answers_follow_the_edges():
    data = with_masks(undirected())
    model = trainer().fit(data)
    chances, test = model.predict_proba()[:, 1], data.test_mask
    assert torch.equal(*chances.chunk(2))
    assert torch.equal(model.predict_proba(mask=test)[:, 1], chances[test])
    table = model.predict_table(data)[test.numpy()]
    assert model.predict_table(data, test).equals(table)
    score = model.evaluate(data)['roc_auc']
    assert score == pytest.approx(
        roc_auc_score(data.edge_label[test], chances[test]), abs=1e-3
    )
    assert score > 0.95
    table = model.predict_table()
    assert table[['source', 'target']].T.values.tolist() == (
        data.edge_index.tolist()
    )
    assert len(model.transform()) == data.num_edges
    held_out = model.held_out_
    assert (data.edge_label[held_out.nodes].numpy() == held_out.y).all()

    order = torch.randperm(data.num_edges)[:50]
    asked = Data(data.x, data.edge_index)
    asked.edge_label_index = data.edge_index[:, order]
    found = model.predict_proba(asked)[:, 1]
    assert (found - chances[order]).abs().mean() < 0.05


def test_split_outputs_use_the_fitted_labels(rated):
    model, _, val, test = rated
    for part in val, test:
        errors = model.predict(part) - part[RATES].edge_label
        rmse = float(errors.square().mean().sqrt())
        assert model.evaluate(part)['rmse'] == pytest.approx(rmse, abs=1e-4)
        assert rmse < 0.5
    low, high = model.predict_interval(test).T
    y = test[RATES].edge_label
    assert 0.8 < ((low <= y) & (y <= high)).float().mean() < 0.98


def test_saving_and_refitting(rated, tmp_path):
    model, train, val, test = rated
    model.save(tmp_path / 'model')
    loaded = StackedEnsemble.load(tmp_path / 'model')
    pd.testing.assert_frame_equal(
        loaded.predict_table(test), model.predict_table(test)
    )
    assert torch.allclose(loaded.predict(train), model.predict(), atol=1e-4)
    loaded.refit(val)
    assert len(loaded.predict()) == len(val[RATES].edge_label)
    assert loaded.evaluate(test)['rmse'] < 0.5


def test_other_nodes_do_not_get_the_fitted_labels(rated):
    other = rated[3].clone()
    torch.manual_seed(1)
    users = torch.randperm(60)
    for name in 'edge_index', 'edge_label_index':
        ends = other[RATES][name][:, :200]
        other[RATES][name] = torch.stack([users[ends[0]], ends[1]])
    del other[RATES].edge_label
    assert rated[0].predict(other).std() < 0.3 * rated[0].predict().std()


def test_classes_that_a_split_has_shifted():
    split = RandomLinkSplit(
        is_undirected=True, add_negative_train_samples=False
    )
    train, _, test = split(undirected())
    model = trainer().fit(train)
    with pytest.warns(UserWarning, match='raises each class by one'):
        scores, found = model.evaluate(test), model.predict(test)
    real = test.edge_label > 0
    right = (found[real] == test.edge_label[real] - 1).float().mean()
    assert scores['accuracy'] == pytest.approx(float(right)) and right > 0.8


def test_own_columns_and_text_labels(tmp_path):
    pairs = random_pairs()
    amount = torch.randn(pairs.size(1))
    noisy = amount + 0.2 * torch.randn_like(amount)
    data = Data(edge_index=pairs, num_nodes=120)
    data.edge_table = pd.DataFrame({'amount': amount, 'note': 'a'})
    data.edge_label = ['high' if x > 0 else 'low' for x in noisy]
    trainer().fit(data).save(tmp_path / 'model')
    model = StackedEnsemble.load(tmp_path / 'model')
    assert model.score_ > 0.95

    data.edge_label_index, data.edge_label = pairs[:, :2].flip(0), None
    with pytest.raises(ValueError, match=r'its own amount.*edge_label_table'):
        model.predict(data)
    data.edge_label_table = pd.DataFrame({'amount': [-2.0, 2.0], 'note': 'a'})
    assert model.predict_table(data)['prediction'].tolist() == ['low', 'high']


def test_weights_and_masks_cover_the_labelled_edges():
    data = undirected()
    data.y, data.train_mask = torch.zeros(120), torch.ones(120, dtype=bool)
    weights = torch.rand(data.num_edges // 2).lt(0.5).float().repeat(2)
    data.edge_label[weights == 0] ^= 1
    model = trainer().fit(data, level='edge', sample_weight=weights)
    assert any('Not read: data.y.' in note for note in model.notes_)
    assert model.evaluate(data, weights > 0)['roc_auc'] > 0.95
    assert model.evaluate(data, weights == 0)['roc_auc'] < 0.05
    with pytest.raises(ValueError, match=f'{data.num_edges} labelled edges'):
        model.evaluate(data, data.train_mask)


def test_whole_graphs_validate_a_list_of_graphs():
    def chain():
        x, nodes = torch.randint(3, [12, 1]).float(), torch.arange(12)
        edge_index = torch.stack([nodes[:-1], nodes[1:]])
        # The first target follows the ends, and the second is the graph's own.
        y = torch.cat([x[:-1] + x[1:], torch.randn(1).expand(11, 1)], 1)
        return Data(x, edge_index, edge_label=y + 0.1 * torch.randn(11, 2))

    torch.manual_seed(0)
    model = trainer().fit([chain() for _ in range(40)])
    assert any('graphs' in note for note in model.notes_)
    assert model.score_source_ == 'training edges set aside'
    assert model.score_ < 0.6
    others = [chain() for _ in range(40)]
    errors = model.predict(others) - Batch.from_data_list(others).edge_label
    assert errors[:, 0].std() < 0.2


def test_later_events_read_the_fitted_ones():
    train, _, test = events().train_val_test_split()
    model = trainer().fit(train)
    assert model.score_source_ == 'the latest period'
    del test.y
    chances = model.predict_proba(test)[:, 1]
    assert roc_auc_score(events().y[-len(test) :], chances) > 0.8
    assert len(trainer().backtest(train, 2)) == 2


def test_the_reasons_of_an_edge_add_up_to_its_answer(rated):
    model, *_, test = rated
    mask = torch.arange(len(test[RATES].edge_label)) % 40 == 3
    table = model.predict_table(test, mask)
    reasons = model.explain(test, mask)
    sums = reasons.groupby(['source', 'target'], sort=False)['contribution']
    assert [*sums.groups] == [
        *zip(table['source'], table['target'], strict=True)
    ]
    assert [*sums.sum()] == pytest.approx([*table['prediction']], abs=1e-4)
    assert model.score_without_graph_ is None


def test_what_is_refused(rated):
    model, train, *_ = rated
    with pytest.raises(ValueError, match='Predictor is for labels on nodes'):
        Predictor(model, train)
    with pytest.raises(ValueError, match='expected a HeteroData'):
        model.predict(undirected())
    data = undirected()
    data.edge_label_index = data.edge_index[:, :5]
    with pytest.raises(ValueError, match='there are 5 edges to predict'):
        trainer().fit(data)
    data.edge_label_index = data.edge_index + 1
    with pytest.raises(ValueError, match='edge_label_index name nodes 1 to'):
        trainer().fit(data)
    data.edge_label_index, data.edge_label = None, torch.ones(data.num_edges)
    with pytest.raises(ValueError, match='use LinkEnsemble'):
        trainer().fit(data)


def test_labels_on_whole_graphs_are_refused():
    graph = Data(torch.randn(3, 1), torch.tensor([[0], [1]]), y=torch.ones(1))
    message = 'whole graphs are not supported'
    for data in graph, [graph] * 4, Batch.from_data_list([graph] * 4):
        with pytest.raises(ValueError, match=message):
            trainer().fit(data)
    with pytest.raises(ValueError, match=message):
        trainer().fit(undirected(), level='graph')
