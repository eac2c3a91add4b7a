"""``LinkEnsemble`` with a horizon, as a user calls it."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData, TemporalData

from bestow_pyg import EventLabels, LinkEnsemble, read_database
from tests.links.recommending.shops import (
    ENDS,
    dates,
    fit,
    quick,
    shop,
    with_rows,
)


@pytest.fixture(scope='module')
def tables():
    return shop()


@pytest.fixture(scope='module')
def model(tables):
    return fit(tables, metric='recall@10')


def pairs_of(frame):
    return {*frame.iloc[:, :2].itertuples(index=False, name=None)}


def test_each_source_gets_its_top_in_the_users_ids(model, tables):
    found = model.recommend()
    assert [*found] == ['source', 'target', 'rank', 'score']
    assert [*found['source']] == [
        *tables['customers']['customer_id'].repeat(10)
    ]
    assert [*found['rank']] == [*range(1, 11)] * 300
    assert (found.groupby('source')['score'].diff().dropna() <= 0).all()
    kinds = found['source'].str[1:].astype(int) % 10
    assert (found['target'] % 10 == kinds).mean() > 0.9


def test_a_source_gets_the_same_alone_and_by_score_pairs(model):
    every, own = model.recommend(), model.recommend(sources=['c7'])
    pd.testing.assert_frame_equal(own, every[70:80].reset_index(drop=True))
    pairs = [[7] * 10, [*own['target'] - 1000]]
    np.testing.assert_allclose(
        model.score_pairs(pairs), own['score'], rtol=1e-5
    )


def test_the_score_is_that_of_the_next_period(model, tables):
    cut = dates(np.array([80]))[0]
    earlier = fit(read_database(tables, as_of=cut), metric='recall@10')
    orders = tables['orders']
    true = (
        orders[orders['ordered_at'] > cut]
        .groupby('customer_id')['product_id']
        .agg(set)
    )
    lists = earlier.recommend().groupby('source')['target'].agg(set)
    recall = np.mean(
        [len(x & lists[name]) / len(x) for name, x in true.items()]
    )
    assert model.score_ == pytest.approx(recall, abs=0.05)
    assert model.score_ > model.baselines_['own history'] + 0.05
    assert {*model.baselines_} == {
        'popular',
        'own history',
        'common neighbours',
    }
    assert model.score_ < model.candidate_recall_ < 1
    assert 0.5 < model.coverage_ <= 1


def test_the_popular_baseline_counts_every_true_link(model, tables):
    orders = tables['orders']
    age = (orders['ordered_at'].max() - orders['ordered_at']) / pd.Timedelta(
        '20D'
    )
    past = age >= 1
    shares = [
        (0.5 ** (age[past] / x)).groupby(orders['product_id']).sum()
        for x in (1, 4, 16)
    ]
    popular = sum(
        x * y / y.sum() for x, y in zip((0.5, 0.3, 0.2), shares, strict=True)
    )
    hits = orders[~past].drop_duplicates(['customer_id', 'product_id'])
    hits = (
        hits['product_id']
        .isin(popular.nlargest(10).index)
        .groupby(hits['customer_id'])
    )
    assert model.baselines_['popular'] == pytest.approx(hits.mean().mean())
    assert f'all {len(hits)} sources' in model.score_source_


def test_new_sources_get_what_their_like_buy_or_the_popular(model, tables):
    later = with_rows(
        tables, 'customers', customer_id=['new', 'bare'], region=['r3', None]
    )
    found = model.recommend(later, ['new', 'bare']).groupby('source')['target']
    assert (found.get_group('new') % 10 == 3).mean() >= 0.8
    assert found.get_group('bare').nunique() == 10


def test_a_new_target_reaches_those_who_like_its_kind(model, tables):
    launch = dates(np.array([100.5]))
    later = with_rows(
        tables, 'products', product_id=[5], kind=['k4'], created_at=launch
    )
    model.top = 25
    try:
        found = model.recommend(later).query('target == 5')
    finally:
        model.top = 10
    likes = found['source'].str[1:].astype(int) % 10 == 4
    assert likes.sum() >= 25
    assert found['rank'][likes].mean() < found['rank'][~likes].to_numpy().min(
        initial=25
    )


def test_a_quiet_model_prints_no_proposals(tables, capsys):
    fit(tables).recommend(tables)
    assert capsys.readouterr().err == ''
    read_database(tables)
    assert '(proposed)' in capsys.readouterr().err


def test_repeats_follow_the_data(model, tables):
    had = pairs_of(tables['orders'])
    assert had & pairs_of(model.recommend())
    fresh = model.recommend(repeats=False)
    assert len(fresh) == 3000
    assert not had & pairs_of(fresh)
    once = tables['orders'].drop_duplicates(['customer_id', 'product_id'])
    never = fit(tables | {'orders': once})
    assert not had & pairs_of(never.recommend())
    assert had & pairs_of(never.recommend(repeats=True))
    assert 'own history' not in never.baselines_


def test_a_saved_model_answers_alike_on_files(model, tables, tmp_path):
    model.save(tmp_path / 'model')
    (tmp_path / 'shop').mkdir()
    for name, frame in tables.items():
        frame.to_csv(tmp_path / 'shop' / f'{name}.csv', index=False)
    loaded = LinkEnsemble.load(tmp_path / 'model')
    found = loaded.recommend(tmp_path / 'shop')
    pd.testing.assert_frame_equal(found, model.recommend(), check_dtype=False)
    pd.testing.assert_frame_equal(loaded.recommend(), model.recommend())
    assert loaded.coverage_ == model.coverage_


def test_a_question_about_events_adds_no_input(model, tables):
    labels = EventLabels('orders', by='customer_id', horizon='20D')
    found = model.recommend(read_database(tables, labels=labels))
    pd.testing.assert_frame_equal(found, model.recommend())


def test_an_orders_lines_take_its_customer_and_time(model, tables):
    orders = tables['orders'].rename_axis('order_id').reset_index()
    lines = orders[['order_id', 'product_id']]
    split = tables | {
        'orders': orders.drop(columns='product_id'),
        'lines': lines,
    }
    other = quick(metric='recall@10')
    other.fit(split, horizon='20D', **ENDS | {'events': 'lines'})
    pd.testing.assert_frame_equal(other.recommend(), model.recommend())
    assert not any('Not used' in note for note in other.notes_)


@pytest.mark.parametrize('is_read', [False, True])
def test_a_lone_table_lends_its_columns_to_the_ends(tables, is_read):
    flat = tables['orders'].merge(tables['products'][['product_id', 'kind']])
    model = fit(read_database({'orders': flat}) if is_read else flat)
    assert model.fitted_.question.inputs.targets.repeated == {
        'kind': 'category'
    }
    later = with_rows(
        {'orders': flat},
        'orders',
        customer_id=['new'],
        product_id=[1002],
        ordered_at=dates(np.array([100])),
        kind=['k2'],
    )
    found = model.recommend(later['orders'], ['new'])
    assert (found['target'].astype(int) % 10 == 2).mean() >= 0.8


def test_views_lead_to_orders():
    tables = shop(taste=0)
    orders = tables['orders']
    views = orders.rename(columns={'ordered_at': 'viewed_at'})[::2]
    views['viewed_at'] -= pd.Timedelta('20D')
    model = fit({'orders': orders, 'views': views}, metric='recall@10')
    assert model.score_ > 0.4


def test_dated_edges_and_temporal_data_need_no_tables(tables):
    orders = tables['orders']
    source = torch.tensor(orders['customer_id'].str[1:].astype(int).to_numpy())
    target = torch.tensor(orders['product_id'].to_numpy() - 1000)
    days = torch.tensor(orders['ordered_at'].dt.day_of_year.to_numpy())
    data = HeteroData()
    data['user'].num_nodes = 300
    data['item'].x = torch.eye(10).repeat(20, 1) + 0.1 * torch.rand(200, 10)
    data['user', 'buys', 'item'].update(
        {'edge_index': torch.stack([source, target]), 'time': days}
    )
    stream = TemporalData(src=source, dst=target + 300, t=days)
    for graph in data, stream:
        found = quick().fit(graph, horizon=20).recommend(sources=range(300))
        assert (found['target'] % 10 == found['source'] % 10).mean() > 0.8
    assert found['target'].min() >= 300


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        ({'horizon': '200D'}, 'longer than the data'),
        ({'horizon': 20}, 'horizon'),
        ({'top': 201}, 'only 200 targets'),
        ({'use_time': False}, 'horizon needs them'),
        ({'events': 'sales'}, 'sales'),
        ({'target': 'article'}, 'article'),
        ({'target': 'customer_id'}, 'both'),
    ],
)
def test_bad_arguments_are_named(tables, change, message):
    own = {x: change[x] for x in change if x in ('top', 'use_time')}
    call = (
        ENDS | {'horizon': '20D'} | {x: change[x] for x in {*change} - {*own}}
    )
    with pytest.raises(ValueError, match=message):
        quick(**own).fit(tables, **call)


def test_an_unknown_source_is_named(model):
    with pytest.raises(ValueError, match=r"unknown ids \['nobody'\]"):
        model.recommend(sources=['c1', 'nobody'])


def test_users_of_a_temporal_data_are_no_targets():
    generator = torch.Generator().manual_seed(0)
    users = torch.randint(200, [3000], generator=generator)
    items = 200 + users % 5 * 4 + torch.randint(4, [3000], generator=generator)
    log = TemporalData(users, items, torch.arange(3000))
    model = quick().fit(log, horizon=300)
    found = model.recommend()
    assert {*found['source']} == {*range(200)}
    assert found['target'].min() >= 200
    assert model.coverage_ == 1
