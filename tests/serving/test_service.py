"""What a Predictor in service forgets, saves, notices and lets run at once."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg import (
    Predictor,
    ShiftWarning,
    StackedEnsemble,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.learners import Kriging, LabelAttention
from bestow_pyg.serving.served import ServedGraph
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.utils.warn import collected_warnings
from tests.serving.test_predictor import TOP_LAYER, numbers, town
from tests.toys import graph, plain, texts, trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning', 'error::bestow_pyg.ShiftWarning'
)


def saved_bytes(predictor, folder):
    predictor.save(folder)
    return b''.join(file.read_bytes() for file in folder.iterdir())


@pytest.fixture
def builds(monkeypatch):
    """Gains an item whenever a predictor's graph is built."""
    found, build = [], ServedGraph.__init__
    monkeypatch.setattr(
        ServedGraph, '__init__', lambda *x: (found.append(1), build(*x))[1]
    )
    return found


def customers_and_orders():
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({'id': [f'customer{x:03}' for x in range(150)]})
    orders = pd.DataFrame({'id': [f'order{x:03}' for x in range(600)]})
    orders['customer'] = rng.choice(customers['id'], 600)
    orders['amount'], orders['at'] = (
        rng.random(600),
        rng.integers(50, size=600),
    )
    customers['at'] = 50 + np.arange(150)
    totals = orders.groupby('customer')['amount'].sum()
    customers['y'] = customers['id'].map(totals).fillna(0)
    return customers, orders


@pytest.fixture(scope='module', params=['at', False], ids=['dated', 'undated'])
def shop(request):
    customers, orders = customers_and_orders()
    if not (time := request.param):
        del customers['at'], orders['at']
    tables = {
        'customers': Table(customers, key='id', time=time),
        'orders': Table(
            orders, key='id', time=time, links={'customer': 'customers'}
        ),
    }
    model = trainer().fit(read_database(tables, target='y'))
    return model, customers, orders


@pytest.mark.parametrize('orders_come', ['with the data', 'in an update'])
def test_orders_count_once_their_customer_comes(shop, orders_come, tmp_path):
    model, customers, orders = shop
    new = customers[-1:].drop(columns='y')
    own = orders['customer'] == new['id'].item()
    first = orders if orders_come == 'with the data' else orders[~own]
    tables = {'customers': customers[:-1], 'orders': first}
    predictor = Predictor(
        model, read_database(tables, like=model.table_options_)
    )
    predictor.update({'orders': orders[own]})
    predictor.save(tmp_path)
    for each in predictor, Predictor.load(tmp_path):
        answer = each.predict(new)['prediction'].item()
        assert answer == pytest.approx(orders['amount'][own].sum(), abs=0.3)
        assert answer > 1


def test_a_removed_customer_leaves_no_id_and_may_come_back(shop, tmp_path):
    model, customers, orders = shop
    tables = {'customers': customers, 'orders': orders}
    predictor = Predictor(
        model, read_database(tables, like=model.table_options_)
    )
    before = predictor.predict(customers[7:8])
    own = {'orders': orders[orders['customer'] == 'customer007']}
    predictor.remove(own | {'customers': customers[7:8][['id']]})
    found = saved_bytes(predictor, tmp_path)
    assert b'customer007' not in found and b'customer008' in found
    again = Predictor.load(tmp_path).predict(
        own | {'customers': customers[7:8]}
    )
    assert again['prediction'][0] == pytest.approx(
        before['prediction'][0], abs=0.2
    )


@pytest.mark.parametrize('is_dated', [False, True])
@pytest.mark.parametrize('was_fitted', [False, True])
def test_a_removed_row_leaves_no_trace(is_dated, was_fitted, tmp_path):
    rows = town().assign(note=texts(np.arange(200) % 2), at=range(200))
    rows['contact'] = [f'tel{x % 40}' for x in range(200)]
    secret = {
        'id': 'secret-id',
        'note': 'a secret note',
        'contact': 'secret-contact',
        'agent': 'secret-agent',
        'area': 0.123456789012,
        'price': 4.32109876,
    }
    rows.loc[50, [*secret]] = [*secret.values()]
    options = {
        'target': 'price',
        'link_by': ['agent'],
        'link_nearest': ['east', 'north'],
        'column_types': {'note': 'text', 'contact': 'category'},
        **({'time': 'at'} if is_dated else {'drop': ['at']}),
    }
    learners = [['linear'], ['linear']]
    if not is_dated:
        learners[1] += [Kriging(2), LabelAttention(num_epochs=2)]
    data = read_tables(rows if was_fitted else rows.drop(50), **options)
    with warnings.catch_warnings(action='ignore'):
        model = trainer(learners, preset=TOP_LAYER).fit(data)
    predictor = Predictor(model, data, known_mask=data.train_mask)
    predictor.update(rows[50:51])
    predictor.predict(rows[50:51])
    traces = [b'secret', np.float64(secret['area']).tobytes()]
    traces.append(np.float32(secret['price']).tobytes())
    assert all(x in saved_bytes(predictor, tmp_path) for x in traces[:2])
    asked = rows[['id']][51:99]
    before = predictor.predict(asked)

    predictor.remove(rows[['id']][50:51])
    found = saved_bytes(predictor, tmp_path)
    assert [x for x in traces if x in found] == []
    without = read_tables(rows.drop(50), like=model.table_options_)
    other = Predictor(model, without, known_mask=without.train_mask)
    after = numbers(predictor.predict(asked))
    np.testing.assert_allclose(after, numbers(other.predict(asked)), atol=1e-4)
    assert np.nanmax(abs(after - numbers(before))) > 1e-3
    # A category that comes back is still the one that the model knows.
    back = [x.predict(rows[50:51]) for x in (other, Predictor.load(tmp_path))]
    np.testing.assert_allclose(*map(numbers, back), atol=1e-4)


def test_a_loaded_predictor_goes_on_as_the_saved_one(tmp_path):
    data = graph()
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)
    predictor.update(Data(data.x[:2], y=data.y[:2]), [[0, 1], [240, 241]])
    predictor.remove([3, 241])
    predictor.update(None, [[7], [242]])
    predictor.predict(data.x[:20])
    predictor.save(tmp_path / 'state')
    assert b'pickle' not in (tmp_path / 'state/manifest.json').read_bytes()
    tables = []
    for each in predictor, Predictor.load(tmp_path / 'state'):
        each.update(Data(data.x[5:6], y=data.y[5:6]))
        tables.append(each.predict(data.x[:1], [[242], [243]]))
        with pytest.raises(ValueError, match='name node 3 '):
            each.predict(data.x[:1], [[3], [243]])
    pd.testing.assert_frame_equal(*tables)
    assert tables[0]['id'].item() == 243
    model.save(tmp_path / 'model')
    with pytest.raises(ValueError, match='no Predictor'):
        Predictor.load(tmp_path / 'model')
    with pytest.raises(ValueError, match=r'Predictor\.load'):
        StackedEnsemble.load(tmp_path / 'state')


def test_nodes_known_by_position_keep_it_when_another_is_removed():
    data, rows = HeteroData(), torch.arange(200)
    data['paper'].x, data['paper'].y = (
        rows[:, None].float().sin(),
        rows % 12 % 3,
    )
    data['venue'].num_nodes = 12
    data['paper', 'in', 'venue'].edge_index = torch.stack([rows, rows % 12])
    predictor = Predictor(trainer().fit(data), data)
    predictor.remove({'venue': [0]})
    edges = {('paper', 'in', 'venue'): [[200, 201, 202], [1, 2, 9]]}
    table = predictor.predict(torch.zeros(3, 1), edges)
    assert table['prediction'].tolist() == [1, 2, 0]


def test_rows_without_ids_are_named_by_all_their_cells():
    customers, orders = customers_and_orders()
    orders = orders.drop(columns='id')
    tables = {
        'customers': Table(customers, key='id', time='at'),
        'orders': Table(
            orders, key=(), time='at', links={'customer': 'customers'}
        ),
    }
    data = read_database(tables, target='y')
    predictor = Predictor(model := trainer().fit(data), data)

    def total():
        return predictor.predict(customers[-1:])['prediction'].item()

    before, new = (
        total(),
        orders[:1].assign(customer='customer149', amount=0.9),
    )
    for sent, keep, count, dropped in (
        *((1, False, 1, 0), (1, False, 1, 1)),
        *((2, False, 2, 1), (1, True, 3, 0)),
    ):
        with collected_warnings() as said:
            rows = {'orders': pd.concat([new] * sent)}
            predictor.update(rows, keep_duplicates=keep)
        assert ['orders: 1 row not added' in x for x in said] == [1] * dropped
        tables = {
            'customers': customers,
            'orders': pd.concat([orders, *[new] * count]),
        }
        expected = model.predict(
            read_database(tables, like=data.table_options)
        )
        assert total() == pytest.approx(expected[-1].item(), abs=1e-4)
        assert total() > before + 0.3 * count
    with pytest.raises(ValueError, match=r"all its cells.*lack 'amount'"):
        predictor.remove({'orders': new.drop(columns='amount')})
    predictor.remove({'orders': new})
    assert total() == pytest.approx(before, abs=1e-4)


def test_recent_dated_rows_change_in_place(shop, builds):
    model, customers, orders = shop
    tables = {'customers': customers, 'orders': orders}
    predictor = Predictor(
        model, read_database(tables, like=model.table_options_)
    )
    predictor.update({'orders': orders[:3].assign(amount=2.0)})
    predictor.update({'orders': orders[:3].assign(customer='customer001')})
    assert len(builds) == 1
    for _ in range(2):
        predictor.remove({'orders': orders[:3]})
    assert len(builds) == 2 - model.fitted_.is_dated


def test_a_graph_that_grows_is_built_afresh_at_an_amortised_cost(builds):
    data = graph(size=720)
    old = data.subgraph(torch.arange(240))
    model = trainer(preset=TOP_LAYER).fit(old)
    predictor = Predictor(model, old)
    data.x[240:] += 3
    data.train_mask[240:], data.val_mask[240:] = False, False
    last = data.edge_index.max(0)[0]
    for start in range(240, 720, 12):
        edges = data.edge_index[:, (last >= start) & (last < start + 12)]
        predictor.update(data.x[start : start + 12], edges)
    assert 5 < len(builds) < 25
    asked = Data(n_id=torch.arange(700, 720))
    with warnings.catch_warnings(action='ignore'):
        expected = numbers(model.predict_table(data))[700:, 0]
    found = predictor.predict(asked)['prediction']
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.05 * data.y.std()


@pytest.mark.parametrize(
    ('node', 'share'), [('unlabelled', 0.01), ('labelled', 0.01), ('new', 0.4)]
)
def test_a_label_reaches_kriging_and_not_its_own_row(
    node, share, builds, tmp_path
):
    data = graph(size=600)
    predictor = Predictor(plain([Kriging(2)]).fit(data), data)
    rows, edges = data.test_mask.nonzero().flatten(), None
    own = rows[:1] if node == 'unlabelled' else data.train_mask.nonzero()[0]
    sent = Data(data.x[own], n_id=own, y=data.y[own] + 8)
    if node == 'new':
        sent.n_id, edges = torch.tensor([600]), [[600] * 3, rows[1:4].tolist()]

    def ask(nodes=rows[1:]):
        return predictor.predict(Data(n_id=nodes))['prediction']

    before = ask()
    predictor.update(sent, edges)
    after, of_itself = ask(), ask(sent.n_id)
    predictor.update(Data(n_id=sent.n_id, y=sent.y - 50))
    np.testing.assert_allclose(ask(sent.n_id), of_itself, atol=1e-3)
    predictor.update(sent)
    assert len(builds) == 1
    # Saving solves afresh, on the whole graph.
    predictor.save(tmp_path)
    exact = ask()
    assert abs(after - exact).mean() < share * abs(before - exact).mean()


def test_rows_in_another_unit_raise_a_shift_warning(tmp_path):
    rows = town(1500).drop(columns='agent')
    data = read_tables(rows[:600], target='price')
    predictor = Predictor(model := plain().fit(data), data)
    assert predictor.check().empty
    new = rows[600:].drop(columns='price')
    for start in range(0, 600, 20):
        predictor.predict(new[start : start + 20])
    for _ in range(30):
        predictor.predict(new[:10].assign(area=9.0))
    assert predictor.check().empty
    shifted = new[600:].assign(area=new['area'] * 10.76)
    with pytest.warns(ShiftWarning, match='area: has moved') as caught:
        for start in range(0, 300, 20):
            predictor.predict(shifted[start : start + 20])
    assert len(caught) == 1
    window = pd.concat([new[410:600], new[:10].assign(area=9.0), shifted])
    later = read_tables(
        pd.concat([rows[:600], window]), like=data.table_options
    )
    predictor.save(tmp_path)
    for each in predictor, Predictor.load(tmp_path):
        pd.testing.assert_frame_equal(each.check(), model.check(later))
        assert each.check()['subject'].tolist() == ['area']


def test_check_sees_tensors_that_come_without_their_edges():
    data = graph(size=600)
    predictor = Predictor(trainer(preset=TOP_LAYER).fit(data), data)
    for x in graph(size=200, seed=1).x.split(50):
        predictor.predict(x)
    assert '(labelled neighbours)' in predictor.check()['subject'].tolist()


def test_a_column_that_follows_the_hour_is_no_shift():
    rng, at = np.random.default_rng(0), np.arange(4800)
    rows = pd.DataFrame({'id': at, 'at': at, 'size': 1 + rng.random(4800)})
    rows['heat'] = 5 + np.sin(at / 200) + rng.normal(0, 0.1, 4800)
    rows['y'] = rows['heat'] + rows['size']
    data = read_tables(rows[:4000], target='y', time='at')
    predictor = Predictor(trainer().fit(data), data)
    for start in range(4000, 4500, 100):
        predictor.predict(rows[start : start + 100])
    with pytest.warns(ShiftWarning, match='heat: has moved'):
        predictor.predict(rows[4500:].assign(heat=rows['heat'] * 1.8 + 32))


@pytest.mark.parametrize('is_dated', [False, True])
def test_predictions_do_not_wait_for_each_other(is_dated, monkeypatch):
    rows = town().assign(at=range(200))
    options = {'time': 'at'} if is_dated else {'drop': ['at']}
    links = {'link_by': ['agent'], 'link_nearest': ['east', 'north']}
    data = read_tables(rows[:196], target='price', **links, **options)
    with warnings.catch_warnings(action='ignore'):
        model = trainer(preset=TOP_LAYER).fit(data)
    predictor, new = (
        Predictor(model, data),
        [rows[x:][:1] for x in range(196, 200)],
    )
    alone = [*map(predictor.predict, new)]
    barrier, run = threading.Barrier(4, timeout=60), Stack.run

    def run_together(*arguments):
        barrier.wait()
        return run(*arguments)

    monkeypatch.setattr(Stack, 'run', run_together)
    with ThreadPoolExecutor(4) as pool:
        together = [*pool.map(predictor.predict, new)]
    assert all(map(pd.DataFrame.equals, alone, together))
