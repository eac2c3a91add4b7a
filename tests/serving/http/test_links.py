from types import SimpleNamespace

import pandas as pd
import pytest

from bestow_pyg import LinkEnsemble, Predictor, read_tables
from bestow_pyg.datasets import generate_shop
from bestow_pyg.serving.http.state import State
from tests.serving.http.servers import records, running


def trainer():
    return LinkEnsemble(preset='fast', top=3, device='cpu', verbose=False)


def test_recommendations_follow_updates_and_outlast_a_restart(tmp_path):
    tables = generate_shop(60)
    del tables['tickets']
    ends = {'source': 'customer_id', 'target': 'product_id'}
    model = trainer().fit(tables, events='orders', horizon='60D', **ends)
    model.save(tmp_path / 'run')
    order = tables['orders'].tail(1)
    order = order.assign(
        order_id=10**5, product_id=order['product_id'] % 5 + 1
    )
    asked = order[['customer_id']]
    predictor = Predictor(model, tables)
    before = predictor.predict(asked)
    predictor.update(order)
    after = predictor.predict(asked)
    assert not after.equals(before)

    def check(client, expected):
        found = client.ok('predict', {'rows': records(asked)})['predictions']
        pd.testing.assert_frame_equal(
            pd.DataFrame(found), expected, check_dtype=False
        )

    case, folder = SimpleNamespace(model=model, data=tables), tmp_path / 's'
    with running(case, folder) as client:
        check(client, before)
        client.ok('update', {'rows': records(order)})
        check(client, after)
        assert 'customer_id' in str(
            client.ok('openapi.json')['paths']['/predict']
        )
        assert client.send('check')[0] == 404
        for cell in [1], 10**6, None:
            body = {'rows': [{'customer_id': cell}]}
            assert client.send('predict', body)[0] == 422
    case.model = LinkEnsemble.load(tmp_path / 'run')
    with running(case, folder) as client:
        check(client, after)
        client.ok('remove', {'rows': [{'order_id': 10**5}]})
        check(client, before)


def test_pairs_of_a_node_table_are_scored(town, tmp_path):
    data = read_tables(town.tables[0], town.tables[1])
    case = SimpleNamespace(model=trainer().fit(data), data=data)
    pairs = pd.DataFrame({'source': 'H00001', 'target': ['H00002', 'H00003']})
    expected = Predictor(case.model, data).predict(pairs)['score'].tolist()
    with running(case, tmp_path) as client:
        found = client.ok('predict', {'rows': records(pairs)})['predictions']
        assert [x['score'] for x in found] == pytest.approx(expected)
        client.ok('update', {'edges': records(pairs)})
    with pytest.raises(ValueError, match='another model'):
        State(town.model, pytest.fail, tmp_path)
