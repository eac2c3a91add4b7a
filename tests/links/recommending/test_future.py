"""Nothing dated after a pair's time reaches it."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from bestow_pyg import Table
from tests.links.recommending.shops import dates, fit, quick, shop, with_rows


@pytest.fixture(scope='module')
def tables():
    tables, rng = shop(), np.random.default_rng(0)
    orders = tables['orders'].assign(amount=lambda x: rng.random(len(x)))
    views = orders.sample(frac=0.5, random_state=0).drop(columns='amount')
    views['product_id'] = rng.permutation(views['product_id'])
    products = tables['products'].assign(
        price=rng.random(200),
        title=[
            f'a fine thing of kind w{x % 7} for use at home {x}'
            for x in range(200)
        ],
    )
    return tables | {'orders': orders, 'views': views, 'products': products}


def test_a_changed_future_changes_no_column(tables):
    model, rng, cut = (
        fit(tables),
        np.random.default_rng(1),
        dates(np.array([63]))[0],
    )
    changed = dict(tables)
    for name, time, columns in (
        ('orders', 'ordered_at', ['customer_id', 'product_id', 'amount']),
        ('views', 'ordered_at', ['customer_id', 'product_id']),
        ('products', 'created_at', ['kind', 'price', 'title']),
    ):
        changed[name] = frame = tables[name].copy()
        for column in columns:
            late = frame[time] >= cut
            frame.loc[late, column] = rng.permutation(frame.loc[late, column])
    # A product that was viewed or bought before its launch exists by then.
    changed = with_rows(
        changed,
        'products',
        product_id=[7],
        kind=['k1'],
        created_at=[cut],
        price=[9.0],
        title=['new'],
    )
    pairs = np.stack([np.arange(3000) % 300, rng.integers(0, 200, 3000)])

    def columns(source, time):
        graph, reader = model._read(source)
        return reader.columns(pairs, graph.read_time(time, 3000))

    pd.testing.assert_frame_equal(columns(changed, cut), columns(tables, cut))
    later = cut + pd.Timedelta('20D')
    assert not torch.equal(
        *(model.score_pairs(pairs, x, later) for x in (changed, tables))
    )


def test_an_event_does_not_see_itself(tables):
    model, orders = fit(tables), tables['orders']
    row = orders.iloc[3000]
    pair = [[int(row['customer_id'][1:])], [row['product_id'] - 1000]]
    without = tables | {'orders': orders.drop(index=3000)}
    scores = [
        model.score_pairs(pair, x, row['ordered_at'])
        for x in (tables, without)
    ]
    assert torch.equal(*scores)


def random_orders(size, num_targets):
    rng = np.random.default_rng(2)
    return pd.DataFrame(
        {
            'customer_id': rng.integers(0, 1000, size),
            'product_id': rng.integers(0, num_targets, size),
            'ordered_at': dates(np.sort(rng.uniform(0, 100, size))),
        }
    )


def test_random_events_score_at_chance():
    model = fit(random_orders(8000, 200), metric='recall@10')
    assert model.score_ == pytest.approx(10 / 200, abs=3 * model.score_error_)


def test_a_list_of_the_targets_with_events_does_not_give_them_away():
    orders = random_orders(6000, 3000)
    products = orders[['product_id']].drop_duplicates()
    products['kind'] = np.random.default_rng(0).choice([*'abc'], len(products))
    model = fit({'orders': orders, 'products': products}, metric='recall@10')
    assert model.score_ < 10 / 3000 + 3 * model.score_error_


def test_totals_as_of_the_dump_are_hidden_unless_declared():
    orders = random_orders(4000, 400)
    by_product = orders.groupby('product_id')['ordered_at']
    products = by_product.agg(sales='size', last_sold='max').reset_index()
    tables = {'orders': orders, 'products': Table(products)}
    model = fit(tables)
    assert not model.fitted_.question.inputs.targets.columns
    assert any('Hidden' in x and 'products' in x for x in model.notes_)
    tables['products'] = Table(
        products.drop(columns='last_sold'), known_upfront=['sales']
    )
    assert [*fit(tables).fitted_.question.inputs.targets.columns] == ['sales']


def with_flags():
    """A third of the products and of the customers stop, each on some day."""
    rng, orders = np.random.default_rng(0), random_orders(12_000, 300)
    tables = {}
    for name, size in ('customer', 1000), ('product', 300):
        stops = rng.random(size) < 1 / 3
        end = dates(np.where(stops, rng.uniform(50, 95, size), 200))
        orders = orders[orders['ordered_at'] < end[orders[f'{name}_id']]]
        tables[f'{name}s'] = pd.DataFrame(
            {
                f'{name}_id': np.arange(size),
                'status': np.where(stops, 'gone', 'active'),
                'colour': rng.choice([*'abc'], size),
            }
        )
    products, customers = tables['products'], tables['customers']
    products['reason'] = [
        f'r{x % 9}' if status == 'gone' else None
        for x, status in enumerate(products['status'])
    ]
    last = orders.groupby('customer_id')['product_id'].last()
    customers['last_colour'] = last.map(products['colour'])
    return tables | {'orders': orders}


@pytest.mark.parametrize('horizon', ['20D', None])
def test_what_was_set_from_the_latest_events_is_hidden(horizon):
    tables = with_flags()
    inputs = fit(tables, horizon).fitted_.question.inputs
    assert [*inputs.sources.columns] == [*inputs.targets.columns] == ['colour']
    tables['products'] = Table(tables['products'], known_upfront=['status'])
    inputs = fit(tables, horizon).fitted_.question.inputs
    assert 'status' in inputs.targets.columns


def test_a_flag_of_nodes_that_pause_every_week_is_read():
    orders = random_orders(12_000, 300)
    is_firm = orders['customer_id'] < 400
    day = (orders['ordered_at'] - dates(np.zeros(1))[0]).dt.days
    customers = pd.DataFrame({'customer_id': np.arange(1000)})
    customers['is_firm'] = customers['customer_id'] < 400
    orders = orders[~(is_firm & (day % 7 < 2))]
    model = fit({'orders': orders, 'customers': customers})
    assert [*model.fitted_.question.inputs.sources.columns] == ['is_firm']


@pytest.mark.parametrize('horizon', [20, None])
def test_a_hidden_column_of_x_changes_no_score(horizon):
    tables, data = with_flags(), HeteroData()
    orders = tables['orders']
    is_gone = torch.tensor(tables['products']['status'].eq('gone').tolist())
    data['user'].num_nodes = 1000
    data['item'].x = torch.stack([torch.arange(300.0) % 7, is_gone], 1)
    buys = data['user', 'buys', 'item']
    buys.edge_index = torch.tensor(orders.iloc[:, :2].to_numpy().T)
    buys.edge_time = torch.linspace(0, 100, len(orders))
    model, pairs = quick().fit(data, horizon=horizon), buys.edge_index[:, :200]
    data['item'].x = data['item'].x * torch.tensor([1, 0])
    assert torch.equal(
        model.score_pairs(pairs), model.score_pairs(pairs, data)
    )
