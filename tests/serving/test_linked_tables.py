"""What a Predictor forgets and notices of the rows of other tables."""

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import (
    Predictor,
    ShiftWarning,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.tables import TableWarning
from tests.serving.test_predictor import town
from tests.serving.test_service import saved_bytes
from tests.toys import plain, trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning', 'error::bestow_pyg.ShiftWarning'
)
FITTED = 300


@pytest.fixture(scope='module', params=['at', False], ids=['dated', 'undated'])
def shop(request):
    """A model of the first customers, their tables, and all the tables."""
    rng, time = np.random.default_rng(0), request.param
    stores = pd.DataFrame({'id': [f'store{x}x' for x in range(5)]})
    stores['size'] = [3, 1, 4, 1, 5]
    customers = pd.DataFrame({'id': range(900), 'at': np.arange(900) + 1})
    store = rng.integers(5, size=900)
    customers['store'] = stores['id'].to_numpy()[store]
    orders = pd.DataFrame({'id': range(2700), 'amount': rng.random(2700)})
    orders['customer'] = orders['at'] = orders['id'] // 3
    customers['y'] = orders.groupby('customer')['amount'].sum() + store**2
    if not time:
        del customers['at'], orders['at']

    def dated(rows, **links):
        return Table(rows, key='id', time=time, links=links)

    tables = {
        'customers': dated(customers[:FITTED], store='stores'),
        'orders': dated(orders[: 3 * FITTED], customer='customers'),
        'stores': Table(stores, key='id'),
    }
    data = read_database(tables, target='y')
    return trainer().fit(data), data, customers.drop(columns='y'), orders


def test_a_removed_parents_id_is_not_saved_as_a_category(shop, tmp_path):
    model, data, customers, _ = shop
    predictor, asked = Predictor(model, data), customers[FITTED - 40 : FITTED]
    assert 'store' in model.fitted_.schema.levels
    before = predictor.predict(asked)['prediction']
    predictor.remove({'stores': pd.DataFrame({'id': ['store4x']})})
    after = predictor.predict(asked[['id']])['prediction']
    found = saved_bytes(predictor, tmp_path)
    assert b'store4x' not in found and b'store3x' in found
    loaded = Predictor.load(tmp_path)
    again = loaded.predict(asked[['id']])['prediction']
    np.testing.assert_allclose(again, after, atol=1e-4)
    loaded.update({'stores': pd.DataFrame({'id': ['store4x'], 'size': [5]})})
    for rows in asked[['id']], asked:
        again = loaded.predict(rows)['prediction']
        np.testing.assert_allclose(again, before, atol=0.05)


@pytest.mark.parametrize('call', ['update', 'predict'])
def test_orders_in_another_unit_raise_a_shift_warning(shop, call, tmp_path):
    model, data, customers, orders = shop
    predictor = Predictor(model, data)

    def answer(start, unit):
        rows = customers[start : start + 150]
        own = orders[orders['customer'].isin(rows['id'])]
        sent = {'orders': own.assign(amount=own['amount'] * unit)}
        if call == 'update':
            predictor.update(sent)
            predictor.save(tmp_path)
            Predictor.load(tmp_path).predict(rows)
        else:
            predictor.predict(sent | {'customers': rows})

    answer(FITTED, 1)
    with pytest.warns(ShiftWarning, match='orders.amount: has moved'):
        answer(FITTED + 150, 100)


def test_a_removal_names_what_is_not_held(shop):
    predictor = Predictor(*shop[:2])
    with pytest.warns(TableWarning, match=r'orders: 1 row not .*\[1\]'):
        predictor.remove({'orders': pd.DataFrame({'id': [5, 99999, 6]})})


def test_a_learner_that_keeps_its_rows_refuses_a_removal():
    data = read_tables(rows := town(), target='price')
    predictor = Predictor(plain(['knn']).fit(data), data)
    with pytest.raises(ValueError, match="'knn' learner"):
        predictor.remove(rows[['id']][:1])
