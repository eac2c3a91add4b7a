"""Nothing dated after a pair's time reaches it."""

import numpy as np
import pandas as pd
import pytest
import torch

from bestow_pyg import Table
from tests.links.recommending.shops import dates, fit, shop, with_rows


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
