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


def test_a_new_value_of_by_becomes_an_entity():
    orders = market()['orders'].drop(columns=['id', 'item'])
    question = EventLabels('orders', by='buyer', horizon='30D', how='count')
    data = read_database(orders, labels=question)
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)
    own = orders[-20:].assign(buyer='newcomer')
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
