import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg import LinkEnsemble
from bestow_pyg.features.pairs.contacts import Contacts
from bestow_pyg.features.pairs.dated import OwnedEvents
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.links.graph import LinkGraph

BUYS = 'user', 'buys', 'item'


def fit(data, *args, metric=None, **arguments):
    model = LinkEnsemble('fast', metric, 3, learners=['linear'], verbose=False)
    return model.fit(data, *args, **arguments)


def messages(size=1500, share=0.8, num_nodes=60):
    """That ``share`` goes to one of the next two nodes. Three share a time."""
    torch.manual_seed(0)
    src, dst = torch.randint(num_nodes, (2, size))
    friends = (src + torch.randint(1, 3, [size])) % num_nodes
    dst = torch.where(torch.rand(size) < share, friends, dst)
    time = torch.arange(size) // 3
    return TemporalData(src, dst, time, torch.randn(size, 6))


def shop():
    log, data = messages(), HeteroData()
    data['user'].x, data['item'].x = torch.randn(60, 2), torch.randn(60, 2)
    data['item'].node_id = [f'item {i}' for i in range(60)]
    data[BUYS].edge_index, data[BUYS].time = log.edge_index, log.t
    data[BUYS].edge_attr = log.msg[:, :1]
    views = data['user', 'views', 'item']
    views.edge_index, views.time = torch.randint(60, (2, 500)), log.t[::3]
    return data


@pytest.fixture(scope='module')
def model():
    return fit(messages())


def test_columns_equal_a_loop_over_earlier_events():
    log = messages(300, 0.3, 12)
    ends, times = log.edge_index.numpy(), log.t.double().numpy()
    ends, times = ends[:, ends[0] != ends[1]], times[ends[0] != ends[1]]
    values = np.arange(len(times), dtype='f')[:, None]
    history = OwnedEvents.of(ends[0], times).history(
        ends[1], times, HalfLives((1e30,), (10.0,)), values
    )
    columns = Contacts.of(ends, times, 12).columns(ends, times, False)
    for query in range(0, len(times), 7):
        (source, target), now = ends[:, query], times[query]
        own = (times < now) & (ends[0] == target)
        assert history.counts[query, 1] == pytest.approx(
            (0.5 ** ((now - times[own]) / 10)).sum(), rel=1e-4
        )
        assert history.sums[query, 0, 0] == values[own].sum()
        matrix = np.zeros((12, 12))
        matrix[tuple(ends[:, times < now])] = 1
        matrix = np.maximum(matrix, matrix.T)
        common = matrix[source] * matrix[target]
        for name, weights in [
            ('common neighbours', 1),
            ('Adamic-Adar', 1 / np.log(matrix.sum(1).clip(2))),
        ]:
            found = np.expm1(columns[name][query])
            assert found == pytest.approx((common * weights).sum(), rel=1e-4)


def test_score_and_baselines(model):
    assert model.metric_ == 'average_precision' and model.score_ > 0.85
    assert 'latest period' in model.score_source_
    assert 'one random target' in model.score_source_
    assert {'linked before', 'popular', 'common neighbours'} < {
        *model.baselines_
    }
    assert (
        model.baselines_['popular'] < 0.65 < model.baselines_['linked lately']
    )


@pytest.mark.parametrize('num_nodes', [60, 3000])
def test_a_random_log_is_at_chance(num_nodes):
    assert fit(messages(3000, 0, num_nodes), metric='roc_auc').score_ < 0.56


@pytest.mark.parametrize('seed', range(3))
def test_the_future_and_the_order_of_ties_change_nothing(model, seed):
    log, now = messages(), 100 + 150 * seed
    torch.manual_seed(seed)
    pairs = torch.cat(
        [log.edge_index[:, log.t == now], torch.randint(60, (2, 40))], 1
    )
    time = torch.cat([torch.full([23], now), torch.randint(now, [20])])
    other, is_late = log.clone(), log.t >= now
    other.dst[is_late], other.msg[is_late] = 0, 50.0
    other.t[is_late] += torch.randint(3, [int(is_late.sum())])
    other = other[torch.randperm(len(log))]
    expected = model.score_pairs(pairs, log, time)
    for data in other, log[~is_late]:
        found = model.score_pairs(pairs, data, time)
        assert torch.allclose(found, expected, atol=1e-5)
    assert not torch.allclose(
        model.score_pairs(pairs, log, time + 1), expected, atol=1e-3
    )


def test_no_column_of_a_typed_graph_reads_the_future():
    data = shop()
    data['item'].time = torch.zeros(60)
    data['item'].time[0] = data[BUYS].time[data[BUYS].edge_index[1] == 0].min()
    question, other = fit(data, BUYS).fitted_.question, data.clone()
    for store in other.edge_stores:
        store.edge_index[1, store.time >= 200] = 1
    other[BUYS].edge_attr[other[BUYS].time >= 200] = 9
    pairs = torch.cartesian_prod(torch.arange(60), torch.arange(3)).T.numpy()
    tables = [
        question.on(LinkGraph.of(x, BUYS), None).columns(
            pairs, np.full(180, time)
        )
        for x, time in [(data, 200.0), (other, 200.0), (data, 0.0)]
    ]
    pd.testing.assert_frame_equal(*tables[:2])
    assert tables[0].filter(like='pair in views').notna().any(axis=None)
    assert tables[2].filter(like='target x').isna().all(axis=None)


def test_earlier_messages_are_read():
    """A source goes back to its last target only if that message was good."""
    generator, last, rows = np.random.default_rng(0), {}, []
    for time, source in enumerate(generator.integers(40, size=2000)):
        target, quality = last.get(source, (0, -1))
        target = target if quality > 0 else generator.integers(40, 400)
        last[source] = target, generator.choice([-1, 1])
        rows.append((source, target, time, last[source][1]))
    src, dst, time, quality = torch.tensor(rows).T
    log = TemporalData(src, dst, time, quality[:, None].float())
    model = LinkEnsemble('fast', verbose=False).fit(log)
    pairs = torch.tensor([(source, x[0]) for source, x in last.items()]).T
    is_good = torch.tensor([x[1] > 0 for x in last.values()])
    assert roc_auc_score(is_good, model.score_pairs(pairs)) > 0.85
    assert model.recommend(sources=[0, 1])['target'].min() >= 40


def test_recommendations(model, tmp_path):
    table = model.recommend()
    assert table.groupby('source').size().eq(3).all() and len(table) == 180
    best = table[table['rank'] == 1]
    assert ((best['target'] - best['source']) % 60).isin([1, 2]).mean() > 0.9
    pairs = torch.tensor(best[['source', 'target']].to_numpy().T)
    assert model.score_pairs(pairs).tolist() == pytest.approx(
        best['score'], abs=1e-5
    )
    log, new = messages(), model.recommend(repeats=False)
    seen = {*zip(log.src.tolist(), log.dst.tolist(), strict=True)}
    assert len(new) == 180
    assert seen.isdisjoint(zip(new['source'], new['target'], strict=True))
    model.save(tmp_path / 'model')
    loaded = LinkEnsemble.load(tmp_path / 'model')
    pd.testing.assert_frame_equal(loaded.recommend(log), table)


def test_a_metric_of_lists_ranks_all_targets():
    model = fit(shop(), BUYS, metric='hits@2')
    assert 'all other targets' in model.score_source_
    # Four in five go to one of two friends.
    assert 0.7 < model.score_ < 0.88
    assert model.recommend(sources=[5])['target'][0] in ('item 6', 'item 7')


def test_events_of_a_database():
    log = messages()
    when = pd.Timestamp('2024-01-01') + pd.to_timedelta(log.t.numpy(), 'h')
    tables = {
        'people': pd.DataFrame({'person_id': range(60)}),
        'items': pd.DataFrame({'item_id': range(60)}),
        'orders': pd.DataFrame(
            {'person_id': log.src, 'item_id': log.dst, 'time': when}
        ),
    }
    model = fit(tables, events='orders', source='person_id', target='item_id')
    pairs = torch.tensor([[5, 5], [6, 30]])
    late, early = (
        model.score_pairs(pairs, time=x) for x in ('2024-01-20', '2023-01-01')
    )
    assert late[0] > 0.8 > 0.5 > late[1] and early[0] == early[1]


def test_labelled_pairs_are_scored_at_their_own_times():
    log = messages(3000, 0)
    data = Data(edge_index=log.edge_index, edge_time=log.t, num_nodes=60)
    friends = messages()
    model = fit(TemporalData(friends.src, friends.dst, friends.t))
    data.edge_label_index = torch.cat(
        [torch.randint(60, (2, 500)), log.edge_index[:, :500]], 1
    )
    data.edge_label, data.edge_label_time = (
        torch.arange(1000) >= 500,
        log.t[:500].repeat(2),
    )
    assert model.evaluate(data)['roc_auc'] < 0.56


def test_too_few_times():
    log = messages()
    log.t = torch.zeros_like(log.t)
    with pytest.raises(ValueError, match='or pass use_time=False'):
        fit(log)


def test_the_parts_of_a_log_are_refused_with_what_to_pass():
    with pytest.raises(TypeError, match=r'data\[: len\(train\)'):
        fit(messages().train_val_test_split())


def test_a_later_log_needs_its_messages():
    log = messages()
    log.msg = torch.randn(len(log), 8)
    with pytest.raises(ValueError, match='8 columns of msg'):
        fit(log).recommend(messages())
