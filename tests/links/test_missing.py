"""Missing links, in each form that a graph comes in."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric import metrics, seed_everything
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

from bestow_pyg import read_database, read_tables
from tests.links.graphs import communities, draw, ensemble, shop


def split(data, **options):
    with torch.random.fork_rng([]):
        seed_everything(0)
        return RandomLinkSplit(**options)(data)


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'is_undirected': True, 'add_negative_train_samples': False},
        {'is_undirected': True, 'split_labels': True},
        {'is_undirected': True, 'disjoint_train_ratio': 0.4},
    ],
)
def test_random_link_split(options):
    train, _, test = split(communities(), **options)
    model = ensemble().fit(train)
    if options.get('split_labels'):
        true, false = test.pos_edge_label_index, test.neg_edge_label_index
    else:
        true, false = (
            test.edge_label_index[:, test.edge_label == x] for x in (1, 0)
        )
    scores = model.score_pairs(torch.cat([true, false], 1), test)
    score = roc_auc_score(np.arange(len(scores)) < true.shape[1], scores)
    assert score > 0.8
    assert model.evaluate(test)['roc_auc'] == pytest.approx(score)
    if options:
        links = communities().num_edges // 2
        count = links - int(0.1 * links) - int(0.2 * links)
        assert f'from {count} undirected' in model.notes_[0]


def test_three_splits_validate_on_the_second_and_never_read_the_third():
    train, val, test = split(
        shop(),
        edge_types=('user', 'rates', 'item'),
        rev_edge_types=('item', 'rev_rates', 'user'),
        disjoint_train_ratio=0.3,
    )
    model = ensemble().fit((train, val, test))
    count = int(val['rates'].edge_label.sum())
    assert model.score_source_ == (
        f'{count} validation links, against {count} given pairs'
    )
    assert model.evaluate(val)['roc_auc'] == pytest.approx(model.score_)
    pairs = test['rates'].edge_label_index
    scores = model.score_pairs(pairs)
    assert torch.equal(ensemble().fit((train, val)).score_pairs(pairs), scores)
    assert torch.allclose(model.score_pairs(pairs, test), scores, atol=0.02)
    assert roc_auc_score(test['rates'].edge_label, scores) > 0.85


def test_lists_are_scored_as_pyg_scores_the_recommendations():
    train, val, test = split(
        shop(),
        edge_types=('user', 'rates', 'item'),
        rev_edge_types=('item', 'rev_rates', 'user'),
        neg_sampling_ratio=0,
    )
    model = ensemble(metric='ndcg@10').fit((train, val, test))
    targets = model.recommend(val)['target'].to_numpy().reshape(150, 10)
    expected = metrics.LinkPredNDCG(10)
    expected.update(
        torch.tensor(targets - 1000), val['rates'].edge_label_index
    )
    expected = float(expected.compute())
    assert model.evaluate(val)['ndcg@10'] == pytest.approx(expected, abs=2e-3)
    assert model.score_ == pytest.approx(expected, abs=0.02)
    assert model.score_ > 2 * model.baselines_['preferential attachment']


GROUPS = np.arange(600) % 10
WORDS = [letter * 5 for letter in 'abcdefghij']
CAUSES = {
    'numbers': {'x': torch.tensor(GROUPS).float()[:, None]},
    'vectors': {'x': torch.eye(10, 200)[GROUPS] + 0.01},
    'category': {'table': pd.DataFrame({'club': np.array(WORDS)[GROUPS]})},
    'text': {'text': [f'{WORDS[g]} {i}' for i, g in enumerate(GROUPS)]},
}


@pytest.mark.parametrize('cause', [None, *CAUSES])
def test_columns_tell_what_a_sparse_graph_cannot(cause):
    chances = np.where(GROUPS[:, None] == GROUPS, 0.014, 0)
    data = Data(edge_index=draw(chances), num_nodes=600)
    data.update(CAUSES.get(cause, {}))
    assert (ensemble().fit(data).score_ > 0.88) == bool(cause)


@pytest.mark.parametrize('has_context', [False, True])
def test_other_relations_are_context(has_context):
    data = shop(inside=0.07)
    if has_context:
        data['genre'].num_nodes = 6
        for name, size in ('user', 150), ('item', 90):
            nodes = torch.arange(size)
            data[name, 'in', 'genre'].edge_index = torch.stack(
                [nodes, nodes % 6]
            )
    pairs = torch.cartesian_prod(torch.arange(60), torch.arange(30)).T
    scores = ensemble().fit(data, 'rates').score_pairs(pairs)
    is_near = pairs[0] % 6 == pairs[1] % 6
    assert (roc_auc_score(is_near, scores) > 0.9) == has_context


def test_weights_in_any_unit_give_further_columns():
    data = communities(directed=True)
    weight = torch.arange(data.num_edges) % 3 + 1.0
    data.edge_weight = weight * 1e30
    dense = torch.zeros(200, 200).index_put((*data.edge_index,), weight / 2)
    dense = dense.maximum(dense.T)
    pairs = (dense == 0).triu(1).nonzero().T
    _, reader = ensemble().fit(data)._read(None)
    found = reader.columns(pairs.numpy(), None)['weighted: common neighbours']
    np.testing.assert_allclose(found, (dense @ dense).log1p()[*pairs], 1e-5)


def test_what_is_not_read_is_named():
    data = communities()
    data.edge_index = torch.cat([data.edge_index, torch.zeros(2, 3).long()], 1)
    data.y, data.edge_attr = torch.zeros(200), torch.ones(data.num_edges, 2)
    notes = ' '.join(ensemble().fit(data).notes_)
    assert 'Not read: data.y.' in notes
    assert 'edge_attr of edges; 3 edges from a node to itself' in notes


def test_direction_is_kept_unless_it_is_turned_off():
    is_early = np.arange(200) % 2 == 0
    edges = draw(0.1 * np.outer(is_early, ~is_early))
    data, pairs = Data(edge_index=edges, num_nodes=200), [[0, 1], [1, 0]]
    along, against = ensemble().fit(data).score_pairs(pairs)
    assert along > 10 * against
    along, against = ensemble(directed=False).fit(data).score_pairs(pairs)
    assert along == against


def test_tables_are_answered_in_their_own_ids_and_without_hidden_nodes():
    ids = np.array([f'n{i}' for i in range(200)])
    ends = ids[communities().edge_index.numpy()]
    nodes = pd.DataFrame({'id': ids, 'club': np.array(WORDS)[GROUPS[:200]]})
    edges = pd.DataFrame({'source': ends[0], 'target': ends[1]})
    model = ensemble().fit(read_tables(nodes, edges, link_by=['club']))
    found = model.recommend()
    assert [*found['source'].unique()] == [*ids]
    assert found['target'].isin(ids).all()
    assert found.merge(edges).empty
    assert (found['source'].str[-1] == found['target'].str[-1]).mean() > 0.9
    with pytest.raises(ValueError, match='link_nearest added edges'):
        placed = nodes.assign(a=np.arange(200) / 7, b=np.arange(200) % 9)
        ensemble().fit(read_tables(placed, edges, link_nearest=['a', 'b']))


def test_a_database_s_table_of_pairs_is_the_relation():
    user, item = shop()['rates'].edge_index.numpy()
    data = read_database(
        {
            'users': pd.DataFrame({'user_id': np.arange(150) + 500}),
            'items': pd.DataFrame({'item_id': [f'i{j}' for j in range(90)]}),
            'ratings': pd.DataFrame(
                {
                    'user_id': user + 500,
                    'item_id': [f'i{j}' for j in item],
                    'stars': user % 5,
                }
            ),
        }
    )
    model = ensemble(top=3).fit(data)
    found = model.recommend(sources=['507', 502])
    assert found['source'].tolist() == [507] * 3 + [502] * 3
    items = found['target'].str[1:].astype(int)
    assert (items % 6 == (found['source'] - 500) % 6).all()
    assert 'Not read: stars of ratings.' in model.notes_


def test_users_and_items_of_one_type_are_at_chance_when_links_are_random():
    links = draw(np.full((200, 200), 0.07)) + torch.tensor([[0], [200]])
    model = ensemble(top=2).fit(Data(edge_index=links, num_nodes=400))
    assert abs(model.score_ - 0.5) < 3 * model.score_error_ < 0.1
    assert 'of a source and a target' in model.score_source_
    table = model.recommend()
    assert {*table['source']} == {*range(200)}
    assert table['target'].min() >= 200


def test_a_link_that_is_never_returned_is_not_recommended_in_reverse():
    links = communities().edge_index
    links = links[:, (links[0] < links[1]) ^ (links.sum(0) % 3 == 0)]
    model = ensemble().fit(Data(edge_index=links, num_nodes=200))
    table = model.recommend()
    reverses = {*map(tuple, links.flip(0).T.tolist())}
    assert len(table) == 2000
    assert not reverses & {*zip(table['source'], table['target'], strict=True)}


@pytest.mark.parametrize('width', [2, 100])
def test_a_node_with_no_edge_gets_the_targets_that_are_like_it(width):
    generator = torch.Generator().manual_seed(0)
    groups = torch.arange(600) % 50
    x = torch.randn(50, width, generator=generator)[groups]
    x += 0.01 * torch.randn(600, width, generator=generator)
    chances = 0.5 * (groups[:550, None] == groups[:550]).numpy()
    model = ensemble(top=3).fit(Data(x, draw(np.triu(chances, 1))))
    table = model.recommend(sources=range(550, 600))
    assert (table['source'] % 50 == table['target'] % 50).mean() > 0.85
