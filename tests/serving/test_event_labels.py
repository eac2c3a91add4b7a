"""Labels that are made from events follow the events that are held."""

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import EventLabels, Predictor, Table, read_database
from tests.serving.test_predictor import TOP_LAYER
from tests.toys import trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning', 'ignore::bestow_pyg.ShiftWarning'
)
START = pd.Timestamp('2024-01-01')


def market():
    rng = np.random.default_rng(0)
    orders = pd.DataFrame(
        {'id': range(900), 'item': rng.integers(6, size=900)}
    )
    orders['buyer'] = [f'buyer{x:02}' for x in rng.integers(30, size=900)]
    orders['amount'] = rng.integers(1, 50, 900) + orders['buyer'].str[5:].map(
        int
    )
    orders['at'] = START + pd.to_timedelta(np.sort(rng.random(900)) * 300, 'D')
    return {
        'orders': orders,
        'items': pd.DataFrame({'id': range(6), 'kind': [*'aabbcc']}),
        'buyers': pd.DataFrame(
            {'id': sorted({*orders['buyer']}), 'age': range(30)}
        ),
    }


@pytest.mark.parametrize(
    'question',
    [
        {'how': 'sum', 'value': 'amount', 'horizon': '30D', 'steps': 2},
        {'horizon': '1M', 'where': [('items.kind', '==', 'a')]},
        {'how': 'count', 'horizon': '20D', 'where': [('item', 'in', [1, 2])]},
    ],
)
def test_changed_events_give_the_answers_on_the_final_tables(
    question, tmp_path
):
    tables = market()
    orders, items, buyers = tables.values()
    links = {'buyer': 'buyers', 'item': 'items'}
    data = read_database(
        tables | {'orders': Table(orders, key='id', time='at', links=links)},
        labels=EventLabels('orders', by='buyer', **question),
    )
    model, late = trainer(preset=TOP_LAYER).fit(data), orders[400:500:3]

    def read(**changed):
        return read_database(tables | changed, like=model.table_options_)

    predictor = Predictor(model, read(orders=orders.drop(late.index)))
    predictor.update({'orders': late})
    moved = orders[700:720].assign(
        amount=99, at=orders['at'] - pd.Timedelta('40D')
    )
    items = items.assign(kind=[*'abbacc'])
    predictor.update({'orders': moved, 'items': items})
    gone = orders[(orders['buyer'] == 'buyer07') | (orders['id'] % 40 == 9)]
    gone = gone[gone['id'].between(1, 898)]
    predictor.remove({'orders': gone[['id']], 'buyers': buyers[7:8]})
    predictor.save(tmp_path)
    assert b'buyer07' not in (tmp_path / 'manifest.json').read_bytes()

    orders = pd.concat([orders.drop(moved.index), moved]).drop(gone.index)
    final = read(orders=orders, items=items, buyers=buyers.drop(7))
    expected = model.predict_table(final).reset_index(drop=True)
    key = [x for x in ('buyer', 'as_of', 'step') if x in expected]
    for each in predictor, Predictor.load(tmp_path):
        pd.testing.assert_frame_equal(
            each.predict(expected[key]), expected, atol=2e-3, check_dtype=False
        )


def test_labels_wait_for_the_longest_delay_of_the_held_events():
    tables = market()
    orders = tables.pop('orders').drop(columns='item')
    orders['paid'] = orders['at'] + pd.Timedelta('1D')
    given = {'key': 'id', 'time': 'at', 'links': {'buyer': 'buyers'}}
    table = Table(orders, known_at='paid', known_later='amount', **given)
    data = read_database(
        {'orders': table, 'buyers': tables['buyers']},
        labels=EventLabels(
            'orders', by='buyer', horizon='20D', how='sum', value='amount'
        ),
        as_of='2024-10-20',
    )
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)
    first = model.predict_table().reset_index(drop=True)
    slow = orders.copy()
    slow.loc[100, 'paid'] += pd.Timedelta('45D')
    final = read_database(
        {'orders': slow, 'buyers': tables['buyers']},
        like=model.table_options_,
        as_of='2024-10-20',
    )
    second = model.predict_table(final).reset_index(drop=True)
    assert (first['prediction'] - second['prediction']).abs().max() > 1
    for rows, expected in (slow, second), (orders, first):
        predictor.update({'orders': rows[100:101]})
        found = predictor.predict(expected[['buyer', 'as_of']])
        np.testing.assert_allclose(
            found['prediction'], expected['prediction'], 1e-3
        )


def test_a_new_value_of_by_becomes_an_entity():
    orders = market()['orders'].drop(columns=['id', 'item'])
    question = EventLabels('orders', by='buyer', horizon='30D', how='count')
    data = read_database(orders, labels=question)
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)
    own = orders[19::20].assign(buyer='newcomer')
    predictor.update({'orders': own})
    final = read_database(pd.concat([orders, own]), like=model.table_options_)
    expected = model.predict_table(final).query('buyer == "newcomer"')
    for rows in expected[['buyer']], own[['buyer', 'at']]:
        with pytest.raises(ValueError, match='as_of is the time from which'):
            predictor.predict(rows)
    found = predictor.predict(expected[['buyer', 'as_of']])
    np.testing.assert_allclose(
        found['prediction'], expected['prediction'], 1e-3
    )


@pytest.mark.parametrize(
    'question',
    [
        {'how': 'sum', 'value': 'amount', 'horizon': '30D', 'steps': 2},
        {'how': 'mean', 'value': 'amount', 'horizon': '10D'},
        {'how': 'count', 'horizon': '1M', 'active_within': '12D'},
    ],
)
def test_new_entities_and_later_times_get_the_readers_rows(question, tmp_path):
    orders, _, buyers = market().values()
    orders = orders.drop(columns='item')
    orders['at'] = orders['at'].dt.floor('D')
    buyers['joined'] = START + pd.to_timedelta(buyers['age'] * 5, 'D')
    new = ['buyer20', 'buyer29']
    is_new, is_late = orders['buyer'].isin(new), orders['id'] >= 700
    old = buyers[~buyers['id'].isin(new)]
    links = {'buyer': 'buyers'}
    tables = {
        'orders': Table(
            orders[~is_new & ~is_late], key='id', time='at', links=links
        ),
        'buyers': Table(old, key='id', time='joined'),
    }
    labels = EventLabels('orders', by='buyer', **question)
    data = read_database(tables, labels=labels)
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)

    def check(predictor, orders, as_of=None, sent=None):
        final = read_database(
            {'orders': orders, 'buyers': buyers},
            like=model.table_options_,
            as_of=as_of,
        )
        expected = model.predict_table(final).reset_index(drop=True)
        key = [x for x in ('buyer', 'as_of', 'step') if x in expected]
        found = predictor.predict({'labels': expected[key]} | (sent or {}))
        pd.testing.assert_frame_equal(
            found, expected, atol=2e-3, check_dtype=False
        )
        return expected[key]

    now = orders['at'][~is_new & ~is_late].max()
    own = orders[is_new & ~is_late]
    sent = {'orders': own, 'buyers': buyers.drop(old.index)}
    check(predictor, orders[~is_late], now, sent)
    predictor.update({'orders': own[::2]})
    predictor.update({'buyers': sent['buyers']})
    predictor.update({'orders': own[1::2]})
    first = check(predictor, orders[~is_late], now)
    predictor.update({'orders': orders[is_late]})
    check(predictor, orders, now + pd.Timedelta('30D'))
    last = check(predictor, orders)
    predictor.save(tmp_path)
    predictor = Predictor.load(tmp_path)
    gone = orders[(orders['id'] < 110) | orders['id'].between(600, 640)]
    predictor.remove({'orders': gone[['id']]})
    check(predictor, orders.drop(gone.index))
    if 'active_within' not in question:
        check(predictor, orders.drop(gone.index), now + pd.Timedelta('150D'))
    with pytest.raises(ValueError, match='each as_of in a call of its own'):
        predictor.predict(pd.concat([first, last]))


def test_labels_that_read_a_dropped_column_stop_a_change():
    orders = market()['orders'].drop(columns='item')
    question = EventLabels(
        'orders', by='buyer', horizon='30D', how='sum', value='amount'
    )
    table = Table(orders, key='id', time='at', drop=['amount'])
    data = read_database({'orders': table}, labels=question)
    predictor = Predictor(trainer(preset=TOP_LAYER).fit(data), data)
    with pytest.raises(ValueError, match="read 'amount'"):
        predictor.remove({'orders': orders[['id']][500:501]})
