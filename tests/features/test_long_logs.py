"""A long table is shared and read in parts, and gives the same answers."""

import numpy as np
import pandas as pd
import pytest
import torch

from bestow_pyg import EventLabels, StackedEnsemble, read_database
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.steps import EncodedGraph, Step
from bestow_pyg.data.graphs.typed import TypedGraph
from bestow_pyg.data.sizes import override_sizes
from bestow_pyg.datasets import generate_shop
from bestow_pyg.features.histories.half_lives import fit_half_lives
from bestow_pyg.features.histories.history import read_history, row_queries
from bestow_pyg.features.paths.columns import table_stream
from bestow_pyg.utils.workspace import current

pytestmark = pytest.mark.filterwarnings('ignore:.*dangling')
QUESTION = EventLabels('orders', by='customer_id', horizon='60D')
BUYER, PRODUCT = 'orders/customer_id/customers', 'orders/product_id/products'
ORDERS = Step(BUYER, 'customers', 'orders', 'against', dated=True)
TO_PRODUCT = Step(PRODUCT, 'orders', 'products', 'along', joins=True)
SALES = Step(PRODUCT, 'products', 'orders', 'against', dated=True)


@pytest.fixture(params=['in order', 'shuffled'])
def folder(request, tmp_path):
    for name, frame in generate_shop(80).items():
        if request.param == 'shuffled':
            frame = frame.sample(frac=1, random_state=0)
            if name == 'orders':
                frame.loc[::7, 'product_id'] = 999
        frame.to_parquet(tmp_path / f'{name}.parquet', index=False)
    return tmp_path


def histories(folder):
    data = read_database(folder, labels=QUESTION)
    whole = Dataset.of(data, None, use_time=True).typed
    (own,) = (
        x for x in whole.relations.values() if x.source == whole.predicted
    )
    start = Step(own.key, own.source, own.target, 'along', joins=True)
    for typed in whole, whole.until(np.median(whole.rows.times))[0]:
        graph = EncodedGraph(typed)
        queries = row_queries(graph)
        # Some ask long after the last order, and some for nobody.
        queries.nodes[::5], late = -1, np.arange(len(queries.nodes)) % 3 == 0
        queries = queries._replace(times=queries.times + 1e8 * late)
        for rest in (), (TO_PRODUCT,), (TO_PRODUCT, SALES):
            path = start, ORDERS, *rest
            stream = table_stream(graph, (path[-1].far, False), [0])
            lives = fit_half_lives(graph, path, stream)
            yield lives, read_history(graph, path, stream, queries, lives)


def test_histories_in_parts_are_those_of_one_scan(folder):
    expected = list(histories(folder))
    with override_sizes(long_rows=50):
        found = list(histories(folder))
    assert any(history.staleness.any() for _, history in expected)
    for (lives, history), (usual, whole) in zip(found, expected, strict=True):
        assert lives == usual
        for part, values in zip(history, whole, strict=True):
            np.testing.assert_allclose(part, values, rtol=1e-6)


def test_the_past_of_a_log_in_order_takes_no_memory():
    with override_sizes(long_rows=50):
        data = read_database(generate_shop(80), labels=QUESTION)
        whole = Dataset.of(data, None, use_time=True).typed
        past, _ = whole.until(np.median(whole.nodes['orders'].time))
    orders, given = past.nodes['orders'], data['orders']
    assert isinstance(given.node_id, pd.RangeIndex)
    assert len(orders) == (given.num_nodes + 1) // 2
    assert np.shares_memory(orders.time, given.time)
    assert np.shares_memory(
        orders.features.table['amount'], given.table['amount']
    )
    edges = data[tuple(BUYER.split('/'))].edge_index
    assert np.shares_memory(past.relations[BUYER].ends, edges)


def test_a_fit_gives_the_same_answers_and_leaves_the_data(folder):
    def fit():
        data = read_database(folder, labels=QUESTION)
        before = data.clone()
        model = StackedEnsemble(['linear'], num_layers=1, verbose=False)
        answers = model.fit(data).predict_proba()
        for name in 'time', 'edge_index':
            torch.testing.assert_close(
                data.collect(name), before.collect(name)
            )
        return answers

    expected = fit()
    with override_sizes(long_rows=50):
        torch.testing.assert_close(fit(), expected)


def test_the_past_of_a_shuffled_log_goes_to_files(monkeypatch, tmp_path):
    shop = generate_shop(80)
    shop['orders'] = shop['orders'].sample(frac=1, random_state=0)
    data, mapped = read_database(shop, labels=QUESTION), []
    until, rows = TypedGraph.until, data[data.table_options.predicted]
    rows.train_mask &= rows.time < rows.time[rows.train_mask].max()

    def recorded(graph, cutoff):
        past, rows = until(graph, cutoff)
        orders, ends = past.nodes['orders'], past.relations[BUYER].ends
        amounts = orders.features.table['amount'].to_numpy()
        for x in orders.time, orders.ids.to_numpy(), amounts, ends:
            mapped.append(current().folder.locate(x.ctypes.data) is not None)
        return past, rows

    model = StackedEnsemble(['linear'], num_layers=1, verbose=False)
    with override_sizes(long_rows=50):
        expected = model.fit(data).predict_proba()
        monkeypatch.setattr(TypedGraph, 'until', recorded)
        model.set_params(memory_limit='10kB', work_dir=tmp_path).fit(data)
    assert mapped and all(mapped)
    assert torch.equal(model.predict_proba(), expected)
