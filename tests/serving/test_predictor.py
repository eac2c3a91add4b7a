"""A Predictor on graphs without time."""

import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data

from bestow_pyg import Predictor, read_tables
from bestow_pyg.learners import Kriging, LabelAttention
from tests import toys
from tests.toys import FULL, TREES, graph, plain, trainer

OLD = 230
TOP_LAYER = replace(FULL, select_all_layers=False)


def numbers(table):
    return table.drop(columns='id').select_dtypes('float').to_numpy()


def first(data, size):
    return data.subgraph(torch.arange(size))


def arriving(data, start, stop):
    """The rows from ``start``, and their edges among the first ``stop``."""
    last = data.edge_index.max(0)[0]
    edges = data.edge_index[:, (last >= start) & (last < stop)]
    return data.x[start:stop], edges


def whole(model, data, start):
    return numbers(model.predict_table(data))[start:]


@pytest.fixture(scope='module')
def data():
    data = graph()
    data.train_mask[OLD:] = data.val_mask[OLD:] = False
    return data


@pytest.fixture(scope='module')
def model(data):
    return trainer(['linear', TREES], preset=TOP_LAYER).fit(first(data, OLD))


@pytest.fixture
def predictor(model, data):
    return Predictor(model, first(data, OLD))


def test_a_new_row_gets_nearly_the_whole_graphs_answer(predictor, model, data):
    table = predictor.predict(*arriving(data, OLD, OLD + 1))
    assert list(table) == list(model.predict_table()) and table['id'][0] == OLD
    expected = whole(model, first(data, OLD + 1), OLD)
    np.testing.assert_allclose(numbers(table), expected, atol=0.05)
    alone = predictor.predict(data.x[OLD : OLD + 1])
    assert abs(numbers(alone) - expected).max() > 0.2


@pytest.mark.parametrize(
    ('task', 'options'),
    [
        ('regression', {'learners': [['linear'], [Kriging(2)]]}),
        ('binary', {'learners': [['linear'], [LabelAttention(num_epochs=2)]]}),
        ('multiclass', {'directed': True}),
        (
            'multiclass',
            {'learners': ['linear', 'label_propagation'], 'preset': 'paper'},
        ),
        ('several', {}),
    ],
)
def test_an_existing_row_gets_the_whole_graphs_answer(task, options):
    data = (
        toys.several('regression', gaps=0.2)
        if task == 'several'
        else graph(task)
    )
    data.edge_weight = 1 + data.edge_index.sum(0) % 3.0
    model = trainer(**{'preset': TOP_LAYER, 'num_folds': 3} | options).fit(
        data
    )
    rows = torch.arange(0, 240, 20)
    table = Predictor(model, data).predict(Data(data.x[rows], n_id=rows))
    expected = numbers(model.predict_table())[rows]
    np.testing.assert_allclose(numbers(table), expected, rtol=2e-3, atol=2e-3)


def test_the_memory_of_a_call_does_not_grow_with_the_graph_or_a_hub(
    model, sizes
):
    sizes(local_edges=300)
    peaks = []
    for size in 1200, 12_000:
        large = graph(size=size)
        spokes = torch.stack([torch.zeros(size), torch.arange(size)]).long()
        large.edge_index = torch.cat([large.edge_index, spokes], 1)
        predictor = Predictor(model, large)
        tracemalloc.start()
        try:
            predictor.predict(Data(n_id=torch.tensor([7]), num_nodes=1))
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_small_neighbourhood_costs_little_accuracy(model, sizes):
    large, rows = graph(size=1500, seed=1), torch.arange(0, 1500, 100)
    sizes(local_edges=150)
    predictor = Predictor(model, large)
    local = [
        predictor.predict(Data(n_id=row[None], num_nodes=1)) for row in rows
    ]
    apart = (
        pd.concat(local)['prediction'].to_numpy()
        - model.predict(large)[rows].numpy()
    )
    assert 0 < np.abs(apart).mean() < 0.05 * large.y.std()


def test_predict_keeps_nothing_and_update_keeps_all(predictor, model, data):
    x, edges = arriving(data, OLD, 235)
    before = predictor.predict(x, edges)
    assert predictor.predict(x, edges).equals(before)
    predictor.update(Data(x, edges, y=data.y[OLD:235] + 4))
    later = data.clone()
    later.y[OLD:235] += 4
    later.train_mask[OLD:235] = True
    table = predictor.predict(*arriving(data, 235, 240))
    np.testing.assert_allclose(
        numbers(table), whole(model, later, 235), atol=0.15
    )


def test_a_label_moves_its_neighbours_and_never_its_own_row(predictor, data):
    row = int(data.test_mask.nonzero()[0])
    own, edges = Data(n_id=torch.tensor([row]), num_nodes=1), [[row], [OLD]]
    before = predictor.predict(data.x[:1], edges)['prediction'][0]
    answers = []
    for label in 50.0, -50.0:
        predictor.update(Data(n_id=own.n_id, y=torch.tensor([label])))
        after = predictor.predict(data.x[:1], edges)['prediction'][0]
        assert (after - before) * label > 1
        answers.append(numbers(predictor.predict(own)))
    np.testing.assert_allclose(*answers, atol=1e-5)


@pytest.mark.parametrize(
    ('rows', 'edges', 'message'),
    [
        (torch.ones(2, 4), None, '3 columns in data.x'),
        (torch.ones(2, 3), [[0], [-1]], 'numbered from 0'),
        (torch.ones(3), None, r'\[rows, features\]'),
        (Data(n_id=torch.tensor([OLD])), None, '3 columns in data.x'),
        (Data(torch.ones(1, 3), n_id=torch.tensor([-1])), None, 'n_id must'),
        (Data(torch.ones(1, 3), y=['many']), None, 'number'),
        (
            Data(torch.ones(1, 3), y=torch.ones(1)),
            Data(
                edge_index=torch.tensor([[0], [OLD]]),
                edge_weight=torch.full([1], 2.0),
            ),
            'only the new ones have weights',
        ),
    ],
)
def test_a_rejected_update_changes_nothing(
    predictor, data, rows, edges, message
):
    new = arriving(data, OLD, 240)
    before = predictor.predict(*new)
    with pytest.raises((ValueError, TypeError), match=message):
        predictor.update(rows, edges)
    assert predictor.predict(*new).equals(before)


def test_threads_see_an_update_whole_or_not_at_all(predictor, data):
    def ask():
        return predictor.predict(Data(n_id=torch.tensor([0]), num_nodes=1))[
            'prediction'
        ][0]

    answers, before = [], ask()
    threads = [
        threading.Thread(
            target=lambda: answers.extend(ask() for _ in range(4))
        )
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    edges = torch.stack([torch.zeros(5), torch.arange(OLD, OLD + 5)]).long()
    predictor.update(Data(data.x[:5], edges, y=torch.full([5], 40.0)))
    for thread in threads:
        thread.join()
    assert (
        len(answers) == 12
        and {*answers} <= {before, ask()}
        and before != ask()
    )


def test_an_unfitted_model_is_refused(data):
    with pytest.raises(NotFittedError):
        Predictor(plain(), data)


def town(size=200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        rng.random((size, 3)), columns=['east', 'north', 'area']
    )
    rows.insert(0, 'id', [f'h{row}' for row in range(size)])
    rows['agent'] = [f'a{x}' for x in rng.integers(90, size=size)]
    rows['price'] = 5 * np.sin(6 * rows['east']) + rows['area']
    return rows


def test_rows_and_edges_are_read_as_the_fits_were(tmp_path):
    rows = town()
    edges = pd.DataFrame(
        {'from': rows['id'], 'to': np.roll(rows['id'], 1), 'weight': 2.0}
    )[1:]
    old = read_tables(rows[:198], edges[:197], target='price', drop=['agent'])
    model = trainer(preset=TOP_LAYER).fit(old)
    predictor = Predictor(model, old)
    new = rows[198:].drop(columns='price')
    new.rename(columns=str.upper).to_csv(
        tmp_path / 'new.csv', sep=';', decimal=',', index=False
    )
    table = predictor.predict(tmp_path / 'new.csv', edges[197:])
    later = read_tables(
        pd.concat([rows[:198], new]), edges, like=model.table_options_
    )
    assert table['id'].tolist() == ['h198', 'h199']
    assert table.equals(predictor.predict(new, edges[197:]))
    np.testing.assert_allclose(
        numbers(table), whole(model, later, 198), atol=0.25
    )
    with pytest.raises(ValueError, match="lacks 'area'"):
        predictor.predict(new.drop(columns='area'))
    predictor.update(new, edges[197:])
    predictor.update(pd.DataFrame({'id': ['h198'], 'price': [90.0]}))
    later.y[198], later.train_mask[198] = 90, True
    np.testing.assert_allclose(
        numbers(predictor.predict(new[1:])),
        whole(model, later, 199),
        atol=0.25,
    )
    assert abs(whole(model, later, 199) - numbers(table)[1]).max() > 0.4


@pytest.mark.parametrize(
    'links', [{'link_by': ['agent']}, {'link_nearest': ['east', 'north']}]
)
def test_new_rows_get_the_links_that_the_reader_would_make(links):
    rows, options = (
        town(),
        {'target': 'price', 'drop': ['east', 'agent'], **links},
    )
    old = read_tables(rows[:196], **options)
    preset = replace(TOP_LAYER, closed_form_candidates=False)
    model = trainer(preset=preset, num_layers=1).fit(old)
    predictor = Predictor(model, old)
    rows.loc[196:, 'price'] = np.nan
    for row in range(196, 200):
        later = read_tables(rows[: row + 1], like=model.table_options_)
        new = rows.loc[[row]].drop(columns='price')
        np.testing.assert_allclose(
            numbers(predictor.predict(new)),
            whole(model, later, row),
            atol=0.02,
        )
        predictor.update(new)


@pytest.mark.parametrize(
    'change',
    [{'note': 'other words'}, {'kind': 'unseen'}, {'area': np.nan}],
)
def test_a_held_row_with_other_values_is_answered_by_those(change):
    rows = town().assign(
        note=toys.texts(np.arange(200) % 2), kind=['a', 'b'] * 100
    )
    rows['price'] += 3 * (np.arange(200) % 2)
    options = {'column_types': {'note': 'text'}, 'drop': ['agent']}
    data = read_tables(rows, target='price', **options)
    predictor = Predictor(model := plain().fit(data), data)
    held, other = rows[['id']][3:5], rows[3:5].assign(**change)
    before = predictor.predict(held)
    changed = pd.concat([rows[:3], other, rows[5:]])
    later = read_tables(changed, like=model.table_options_)
    expected = numbers(model.predict_table(later))[3:5]
    assert abs(numbers(before) - expected).max() > 0.01
    np.testing.assert_allclose(
        numbers(predictor.predict(other)), expected, atol=1e-4
    )
    assert predictor.predict(held).equals(before)
    predictor.update(other)
    np.testing.assert_allclose(
        numbers(predictor.predict(held)), expected, atol=1e-4
    )
    with pytest.warns(UserWarning, match='Nothing in the chosen blend'):
        predictor.update(held.assign(price=1.0))
    with pytest.warns(UserWarning, match="'cost' is not used"):
        predictor.update(held.assign(cost=1.0))


def test_a_fresh_frame_is_not_taken_for_the_first_rows():
    rows = town().drop(columns=['id', 'agent'])
    data = read_tables(rows, target='price', id_column='index')
    predictor = Predictor(model := plain().fit(data), data)
    with pytest.raises(ValueError, match='merely numbered'):
        predictor.update(rows[7:8].reset_index(drop=True))
    for named in rows[7:8].set_axis([500]), rows[7:8].assign(index=500):
        table = predictor.predict(named)
        assert table['id'][0] == '500'
        assert table['prediction'][0] == pytest.approx(
            model.predict()[7], abs=0.5
        )


def test_a_frames_dates_are_read_in_the_fits_order(tmp_path):
    days = pd.date_range('2023', periods=200)
    rows = pd.DataFrame(
        {
            'id': range(200),
            'sold': days.strftime('%d/%m/%Y'),
            'y': np.arange(200.0),
        }
    )
    rows.to_csv(tmp_path / 'rows.csv', index=False)
    with pytest.warns(UserWarning, match='gives the target away'):
        data = read_tables(tmp_path / 'rows.csv', target='y')
    new = pd.DataFrame({'id': [999], 'sold': ['03/05/2023']})
    answer = Predictor(plain().fit(data), data).predict(new)['prediction'][0]
    assert answer == pytest.approx(122, abs=8)


def test_masked_labels_and_repeated_edges_change_nothing(model, data):
    old = first(data, OLD)
    old.edge_weight = torch.ones(old.num_edges)
    masked, bare = Predictor(model, old), Predictor(model, old)
    x, edges = arriving(data, OLD, 235)
    bare.update(x, edges)
    masked.update(
        Data(x, edges, y=torch.full([5], -999.0), train_mask=x[:, 0] > 99)
    )
    masked.update(Data(x, edges, n_id=torch.arange(OLD, 235)))
    last = arriving(data, 235, 240)
    assert masked.predict(*last).equals(bare.predict(*last))
