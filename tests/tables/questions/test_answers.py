"""Answers are named by the entity and the time, and see nothing later."""

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import (
    EventLabels,
    Predictor,
    StackedEnsemble,
    Table,
    read_database,
)
from tests.tables.questions.shop import START, make_shop

SHOP = make_shop(customers=30, size=900)
SHOP['orders']['ordered_at'] = SHOP['orders']['ordered_at'].dt.tz_localize(
    'CET'
)
SHOP['customers']['signed_up'] = SHOP['customers']['signed_up'].dt.tz_localize(
    'CET'
)
NOW = pd.Timestamp('2024-04-02', tz='CET')
KEY = ['customer_id', 'as_of', 'step']
QUESTION = EventLabels(
    'orders', by='customer_id', horizon='7D', how='count', steps=2
)


def fit(data):
    return StackedEnsemble(
        preset='fast', learners=['linear'], random_state=0, verbose=False
    ).fit(data)


@pytest.fixture(scope='module')
def fitted():
    data = read_database(SHOP, labels=QUESTION, as_of='2024-04-02')
    return fit(data), data


def test_the_table_has_a_row_for_each_entity_and_step(fitted, tmp_path):
    model, data = fitted
    table = model.predict_table()
    assert [*table][:4] == [*KEY, 'prediction']
    assert sorted(table[KEY].itertuples(index=False)) == [
        (who, NOW, step) for who in range(100, 130) for step in (1, 2)
    ]
    assert (
        table['prediction'].tolist()
        == model.predict()[table.index.tolist()].tolist()
    )
    model.save(tmp_path / 'model')
    loaded = StackedEnsemble.load(tmp_path / 'model')
    pd.testing.assert_frame_equal(loaded.predict_table(), table)
    pd.testing.assert_frame_equal(loaded.predict_table(data), table, atol=1e-4)


def test_nothing_after_as_of_changes_an_answer(fitted):
    orders = SHOP['orders']
    other = orders.assign(
        amount=orders['amount'].where(orders['ordered_at'] <= NOW, 99)
    )
    other = other[(other['ordered_at'] <= NOW) | other['gift']]
    data = read_database(SHOP | {'orders': other}, labels=QUESTION, as_of=NOW)
    pd.testing.assert_frame_equal(
        fit(data).predict_table(), fitted[0].predict_table()
    )


def test_a_predictor_answers_by_the_same_names(fitted):
    model, data = fitted
    predictor, table = Predictor(model, data), model.predict_table().tail(3)
    pd.testing.assert_frame_equal(
        predictor.predict(table[KEY]), table.reset_index(drop=True), atol=1e-4
    )
    orders = SHOP['orders']
    soon = NOW + pd.Timedelta('3D')
    predictor.update(
        {'orders': orders[orders['ordered_at'].between(NOW, soon, 'right')]}
    )
    rows = table[KEY].assign(as_of=soon)
    later = predictor.predict(rows)
    assert later[KEY].to_numpy().tolist() == rows.to_numpy().tolist()
    assert (later['prediction'] != table['prediction'].to_numpy()).all()
    with pytest.raises(ValueError, match="lack 'step'"):
        predictor.predict(rows.drop(columns='step'))


def weekly_sales():
    weeks = pd.date_range(START, periods=30, freq='7D')
    sales = pd.MultiIndex.from_product(
        [[1, 2, 3], ['tea', 'fish'], weeks], names=['store', 'dept', 'date']
    ).to_frame(index=False)
    sales.insert(0, 'staff', np.random.default_rng(0).integers(1, 9, 180))
    sold = sales['store'] * 10.5 + sales['staff']
    return sales.assign(sold=sold.where(sales['date'] < weeks[-2]))


def test_a_key_of_several_columns_is_proposed_and_names_the_answers():
    sales = weekly_sales()
    data = read_database({'sales': sales}, target='sold')
    key = ['store', 'dept', 'date']
    assert data.table_options.tables['sales'].roles.key == key
    assert [*data['sales'].table] == ['staff', 'store', 'dept']
    table = fit(data).predict_table()
    assert [*table][:4] == [*key, 'prediction']
    assert table[key].to_numpy().tolist() == sales[key].to_numpy().tolist()


@pytest.mark.parametrize(
    'source',
    [
        Table(weekly_sales(), key=()),
        pd.concat([weekly_sales(), weekly_sales()[5:6]]),
        # No customer happens to have ordered twice at one time.
        SHOP['orders'][:60].rename(columns={'amount': 'sold'}).iloc[:, 1:],
    ],
)
def test_no_key_is_proposed_by_chance_or_against_the_user(source):
    data = read_database({'sales': source}, target='sold')
    assert data.table_options.tables['sales'].roles.key == []


def test_each_step_has_its_own_day_of_the_week():
    rng, days = np.random.default_rng(0), pd.date_range(START, periods=70)
    week = rng.uniform(5, 50, (6, 7))
    sales = pd.DataFrame(
        {
            'shop': np.repeat(list('abcdef'), 70),
            'day': np.tile(days, 6),
            'sold': np.tile(week, 10).ravel() + rng.normal(0, 0.3, 420),
        }
    )
    question = EventLabels(
        'sales', by='shop', horizon='1D', how='sum', value='sold', steps=4
    )
    data = read_database(sales, labels=question)
    model = fit(data)
    table = model.predict_table()
    np.testing.assert_allclose(
        table['prediction'], week[:, :4].ravel(), atol=3
    )
    served = Predictor(model, data).predict(table[['shop', 'as_of', 'step']])
    np.testing.assert_allclose(served['prediction'], table['prediction'], 1e-3)

    # Later steps of an earlier time cover a row's own day, and stay unseen.
    rows, before = data['labels'], model.predict(data)
    rows.y[rows.known_at > days[50].timestamp()] += 100
    earlier = rows.time <= days[50].timestamp()
    after = model.predict(data, known_mask=rows.train_mask)
    assert after[earlier].allclose(before[earlier], atol=1e-3)
    assert not after.allclose(before, atol=1)
