"""A pair never sees its own edge, and the score is true of new links."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data, HeteroData

from tests.links.graphs import communities, draw, ensemble, shop


def without(edge_index, pair):
    is_own = (edge_index == pair).all(0) | (edge_index == pair.flip(0)).all(0)
    return edge_index[:, ~is_own]


@pytest.mark.parametrize('directed', [False, True])
def test_an_edge_scores_as_if_it_its_reverse_and_its_repeats_were_not_there(
    directed,
):
    data = communities(directed=directed)
    data.x = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    model, pair = ensemble().fit(data), data.edge_index[:, 7:8]
    rest = without(data.edge_index, pair)
    expected = model.score_pairs(pair, Data(data.x, rest))
    assert torch.equal(model.score_pairs(pair), expected)
    for own in [pair.flip(0)], [pair, pair, pair.flip(0)]:
        graph = Data(data.x, torch.cat([rest, *own], 1))
        assert torch.equal(model.score_pairs(pair, graph), expected)
    assert torch.equal(model.score_pairs(pair.flip(0)), expected) != directed


def test_a_reverse_relation_does_not_show_a_pair_its_edge():
    data = shop()
    model, pair = ensemble().fit(data), data['rates'].edge_index[:, :1]
    rest = data.clone()
    rest['rates'].edge_index = data['rates'].edge_index[:, 1:]
    rest['rev_rates'].edge_index = data['rev_rates'].edge_index[:, 1:]
    assert torch.equal(model.score_pairs(pair), model.score_pairs(pair, rest))


def random_graph(kind):
    edges = draw(np.full((300, 300), 0.04))
    # With these columns a tree can tell the nodes apart.
    x = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
    if kind == 'repeated':
        return Data(x, torch.cat([edges, edges, edges[:, ::2].flip(0)], 1))
    if kind == 'undirected':
        return Data(x, torch.cat([edges, edges.flip(0)], 1))
    data = HeteroData(a={'x': x}, b={'x': x})
    held = edges[:, torch.arange(edges.shape[1]) % 5 > 0]
    data['a', 'to', 'b'].edge_index = held
    # A split without rev_edge_types leaves the reverse relation whole.
    data['b', 'from', 'a'].edge_index = edges.flip(0)
    data['a', 'copy', 'b'].edge_index = held
    data['a', 'subset', 'b'].edge_index = held[:, ::2]
    return data


@pytest.mark.parametrize('kind', ['undirected', 'repeated', 'typed'])
def test_a_random_graph_scores_at_chance(kind):
    data = random_graph(kind)
    model = ensemble().fit(data, 'to' if kind == 'typed' else None)
    assert model.score_ == pytest.approx(0.5, abs=0.06)
    assert 0.01 < model.score_error_ < 0.04
    edges = (data['to'] if kind == 'typed' else data).edge_index[:, ::9]
    others = draw(np.full((300, 300), 0.01), seed=1)
    labels = [1] * edges.shape[1] + [0] * others.shape[1]
    scores = model.score_pairs(torch.cat([edges, others], 1))
    assert roc_auc_score(labels, scores) < 0.62


def test_the_score_is_that_of_fresh_links_against_its_negatives():
    data = communities(600, inside=0.12)
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    is_fresh = torch.from_numpy(
        np.random.default_rng(0).random(edges.shape[1]) < 0.15
    )
    model = ensemble().fit(Data(edge_index=edges[:, ~is_fresh], num_nodes=600))
    unlinked = 1 - np.eye(600)
    unlinked[tuple(data.edge_index)] = 0
    others = draw(0.005 * unlinked, seed=1)
    scores = model.score_pairs(torch.cat([edges[:, is_fresh], others], 1))
    fresh = roc_auc_score(np.arange(len(scores)) < int(is_fresh.sum()), scores)
    assert model.score_ == pytest.approx(fresh, abs=2.5 * model.score_error_)
    assert fresh > model.baselines_['Adamic-Adar'] + 0.05
    assert 'random unlinked pairs' in model.score_source_
