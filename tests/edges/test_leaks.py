"""No edge sees its own label, its own presence, or anything later."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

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


def _duplicated():
    pairs = random_pairs()
    y = torch.randint(2, (pairs.size(1),))
    return Data(
        edge_index=pairs.repeat(1, 3), edge_label=y.repeat(3), num_nodes=120
    )


def _with_copies():
    data = undirected(informative=False)
    noise = torch.randn(data.num_edges // 2, 1).repeat(2, 1)
    data.edge_attr = torch.cat([torch.eye(2)[data.edge_label], noise], 1)
    data.edge_weight, data.edge_type = (
        data.edge_label + 1.0,
        5 - data.edge_label,
    )
    return data


@pytest.mark.parametrize(
    'make', [lambda: undirected(informative=False), _duplicated, _with_copies]
)
@pytest.mark.parametrize('directed', [False, True])
def test_shuffled_labels_are_at_chance(make, directed):
    data = with_masks(make())
    model = trainer(directed=directed).fit(data)
    assert model.score_ < 0.5 + 3 * model.score_error_
    for mask in data.train_mask, data.test_mask:
        assert model.evaluate(data, mask)['roc_auc'] < 0.6


def test_test_labels_and_their_copies_change_nothing():
    data = _with_copies()
    test = torch.rand(data.num_edges // 2).lt(0.3).repeat(2)
    data.train_mask = ~test
    other = data.clone()
    other.edge_label[test] ^= 1
    other.edge_attr[:, :2] = torch.eye(2)[other.edge_label]
    other.edge_weight, other.edge_type = (
        other.edge_label + 1.0,
        5 - other.edge_label,
    )
    model = trainer().fit(data)
    assert torch.equal(
        model.predict_proba(), trainer().fit(other).predict_proba()
    )
    assert torch.equal(model.predict_proba(data), model.predict_proba(other))
    assert any('edge_attr[0], edge_attr[1].' in note for note in model.notes_)


def test_a_reverse_with_its_own_label_is_an_input():
    pairs = random_pairs()
    y = torch.randn(pairs.size(1)).repeat(2) + 0.3 * torch.randn(pairs.numel())
    edge_index = torch.cat([pairs, pairs.flip(0)], 1)
    data = with_masks(Data(edge_index=edge_index, edge_label=y, num_nodes=120))
    model = trainer().fit(data)
    assert not torch.equal(*model.predict().chunk(2))
    assert model.evaluate(data)['r2'] > 0.25


def test_values_in_a_reverse_relation_are_not_read():
    data = ratings()
    y = data[RATES].edge_label = torch.randn(1200)
    data[RATES].edge_attr = data[REVERSE].edge_attr = y.exp()[:, None]
    with_masks(data[RATES])
    model = trainer().fit(data)
    assert model.evaluate(data)['r2'] < 0.05
    assert any('edge_attr[0], rev_rates' in note for note in model.notes_)


def test_a_split_edge_does_not_read_cells_that_later_ones_lack():
    data = undirected(informative=False)
    noise = torch.randn(data.num_edges // 2).repeat(2)
    data.edge_attr = (data.edge_label + 0.1 * noise)[:, None]
    train, _, test = RandomLinkSplit(is_undirected=True, neg_sampling_ratio=0)(
        data
    )
    model = trainer().fit(train)
    assert max(model.score_, model.evaluate(test)['roc_auc']) < 0.65


@pytest.mark.parametrize('is_undirected', [True, False])
def test_links_of_a_random_graph_are_at_chance(is_undirected):
    pairs = random_pairs(300, 1500)
    data = Data(edge_index=torch.cat([pairs, pairs.flip(0)], 1), num_nodes=300)
    train, _, test = RandomLinkSplit(is_undirected=is_undirected)(data)
    model = trainer().fit(train)
    assert max(model.score_, model.evaluate(test)['roc_auc']) < 0.6


def test_an_asked_pair_does_not_see_its_edge():
    data = ratings()
    del data[RATES].edge_label, data[REVERSE].edge_label
    # Only the first users are active, so degrees tell links from non-links.
    ends = data[RATES].edge_index
    data[RATES].edge_index = ends[:, (ends[0] < 30) | (torch.rand(1200) < 0.2)]
    data[REVERSE].edge_index = data[RATES].edge_index.flip(0)
    train, _, test = RandomLinkSplit(edge_types=RATES, rev_edge_types=REVERSE)(
        data
    )
    model = trainer().fit(train)
    assert model.evaluate(test)['roc_auc'] > 0.65
    shown, store = test.clone(), test[RATES]
    links = store.edge_label_index[:, store.edge_label > 0]
    shown[RATES].edge_index = torch.cat([store.edge_index, links], 1)
    shown[REVERSE].edge_index = shown[RATES].edge_index.flip(0)
    assert torch.equal(model.predict_proba(test), model.predict_proba(shown))


def test_nothing_of_the_same_time_or_later_is_seen():
    data = events()
    model = trainer().fit(data[:600])
    other = data.clone()
    other.y[700:] ^= 1
    other.dst[702:], other.msg[702:] = other.src[702:].flip(0), 9.0
    before, after = model.predict_proba(data), model.predict_proba(other)
    assert torch.allclose(before[:702], after[:702], atol=1e-6)
    assert not torch.allclose(before[702:], after[702:], atol=0.01)


def test_a_dated_pair_does_not_see_its_edge():
    log = events()
    false = torch.randint(30, (2, 900))
    data = Data(edge_index=log.edge_index, edge_time=log.t, num_nodes=30)
    data.edge_label_index = torch.cat([log.edge_index, false], 1)
    data.edge_label_time = log.t.repeat(2)
    data.edge_label = (torch.arange(1800) < 900).long()
    assert trainer().fit(data).score_ < 0.6
