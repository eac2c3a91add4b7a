"""A Predictor of a model of links."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, TemporalData

from bestow_pyg import Predictor, read_tables
from bestow_pyg.serving import served_links
from bestow_pyg.serving.held.assembly import assemble
from tests.links import graphs
from tests.links.recommending.shops import dates, fit, quick, shop

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning'
)


def same(found, expected):
    pd.testing.assert_frame_equal(
        found, expected, check_dtype=False, atol=1e-5
    )


@pytest.fixture(scope='module')
def tables():
    return shop(1500)


def test_recommendations_are_those_on_the_final_tables(tables, tmp_path):
    orders, customers = tables['orders'], tables['customers']
    model = fit(first := tables | {'orders': orders[:-200]})
    predictor, asked = Predictor(model, first), ['c7', 'new', 'c3']
    before = predictor.predict(['c7', 'c3'])
    same(before, model.recommend(sources=['c7', 'c3']))

    own = orders[-5:].assign(customer_id='new')
    new = pd.DataFrame({'customer_id': ['new'], 'region': ['r1']})
    predictor.update(own)
    with pytest.raises(ValueError, match=r"\['new'\] are not held"):
        predictor.predict(asked)
    for part in orders[-100:], orders[-200:-50]:
        predictor.update({'orders': part, 'customers': new})
    is_gone = orders['customer_id'] == 'c123'
    predictor.remove(
        {'orders': orders[is_gone], 'customers': customers[123:124]}
    )
    predictor.save(tmp_path)
    assert b'c123' not in (tmp_path / 'manifest.json').read_bytes()

    final = tables | {
        'orders': pd.concat([orders[~is_gone], own]),
        'customers': pd.concat([customers.drop(123), new]),
    }
    expected = model.recommend(final, sources=asked)
    assert not expected['score'][:10].equals(before['score'][:10])
    for each in predictor, Predictor.load(tmp_path):
        same(each.predict(pd.DataFrame({'customer_id': asked})), expected)
    pairs = pd.DataFrame({'source': ['c7', 'c7'], 'target': ['1007', '1100']})
    for time in None, dates(np.array([60, 80])):
        rows = pairs if time is None else pairs.assign(time=time)
        scores = model.score_pairs([[7, 7], [7, 100]], final, time)
        np.testing.assert_allclose(
            predictor.predict(rows)['score'], scores, atol=1e-5
        )
    own = model.fitted_.ends.schema.tables['orders'].roles.time
    same(
        predictor.predict(pairs.assign(**{own: time})), predictor.predict(rows)
    )
    with pytest.raises(ValueError, match='a model of links'):
        predictor.check()


def test_many_changes_cost_one_reading_of_the_graph(tables, monkeypatch):
    orders, readings = tables['orders'], []
    model = fit(first := tables | {'orders': orders[:-10]})
    predictor = Predictor(model, first)
    monkeypatch.setattr(
        served_links, 'assemble', lambda *x: readings.append(1) or assemble(*x)
    )
    for row in range(-10, 0):
        predictor.update(orders.iloc[[row]])
    predictor.remove(orders[:1])
    assert not readings
    for source in 'c7', 'c3':
        predictor.predict([source])
    assert len(readings) == 1


def test_a_lone_table_of_events_brings_and_takes_its_ends(tables, tmp_path):
    orders = tables['orders']
    predictor = Predictor(model := fit(orders), orders)
    own = orders[-5:].assign(customer_id='visitor')
    predictor.update(own)
    expected = model.recommend(pd.concat([orders, own]), sources=['visitor'])
    same(predictor.predict(['visitor']), expected)
    predictor.remove(own)
    predictor.save(tmp_path)
    assert b'visitor' not in (tmp_path / 'manifest.json').read_bytes()
    same(predictor.predict(['c1']), model.recommend(sources=['c1']))


def test_nodes_keep_their_numbers_and_come_with_their_edges():
    data = graphs.communities()
    predictor = Predictor(model := quick().fit(data), data)
    edges = torch.tensor([[200, 200, 1, 11], [1, 11, 200, 200]])
    predictor.update(None, edges)
    predictor.remove([0])
    final = Data(
        edge_index=torch.cat([data.edge_index, edges], 1), num_nodes=201
    )
    final = final.subgraph(torch.arange(1, 201))
    pairs = torch.tensor([[200, 200], [21, 22]])
    scores = predictor.predict(pairs)['score']
    np.testing.assert_allclose(
        scores, model.score_pairs(pairs - 1, final), atol=1e-5
    )
    assert scores[0] > scores[1]
    expected = model.recommend(final, sources=[199])
    expected[['source', 'target']] += 1
    same(predictor.predict([200]), expected)


def test_an_edge_table_is_changed_by_ids():
    ends = graphs.communities().edge_index.T.numpy()
    edges = pd.DataFrame(ends, columns=['a', 'b']).map('n{}'.format)
    nodes = pd.DataFrame({'id': [f'n{x}' for x in range(200)]})
    data = read_tables(nodes, edges)
    predictor = Predictor(model := quick().fit(data), data)
    new = pd.DataFrame({'a': ['n200', 'n1'], 'b': ['n1', 'n200']})
    predictor.update(None, new)
    predictor.remove(None, edges[:30])
    nodes.loc[200] = 'n200'
    final = read_tables(nodes, pd.concat([edges[30:], new]))
    asked = ['n200', 'n0']
    same(predictor.predict(asked), model.recommend(final, sources=asked))


def test_temporal_data_is_continued():
    rng = np.random.default_rng(0)
    sources = torch.tensor(rng.integers(100, size=3000))
    targets = (
        100 + sources % 10 + 10 * torch.tensor(rng.integers(5, size=3000))
    )
    events = TemporalData(src=sources, dst=targets, t=torch.arange(3000))
    model = quick().fit(events[:2800], horizon=400)
    predictor = Predictor(model, events[:2800])
    predictor.update(events[2900:])
    predictor.update(events[2800:2950])
    same(predictor.predict([3, 4]), model.recommend(events, sources=[3, 4]))
