"""A Predictor on several tables, with and without time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

from bestow_pyg import (
    Predictor,
    Table,
    make_labels,
    read_database,
    read_tables,
)
from bestow_pyg.datasets import generate_shop
from bestow_pyg.serving.subgraphs.local_pass import LocalPass
from tests.serving.test_predictor import TOP_LAYER, numbers
from tests.stacking.timeline.test_time import read, shop
from tests.toys import graph, texts, trainer

START = 48


def between(tables, start, stop):
    return {
        name: x[x['at'].between(start, stop - 1)] for name, x in tables.items()
    }


def check(table, expected, atol=1e-4):
    expected = expected.set_index('id').loc[table['id']].reset_index()
    np.testing.assert_allclose(numbers(table), numbers(expected), atol=atol)


@pytest.fixture(autouse=True)
def frequent_checkpoints(sizes):
    sizes(events_a_checkpoint=2)


@pytest.fixture(scope='module')
def tables():
    return shop(0, 300)


@pytest.fixture(scope='module')
def model(tables):
    return trainer(preset=TOP_LAYER).fit(read(tables, 40))


@pytest.fixture(scope='module')
def expected(model, tables):
    return model.predict_table(read(tables))


@pytest.fixture
def predictor(model, tables):
    return Predictor(model, read(between(tables, 0, START)))


def test_a_replay_gives_the_whole_graphs_answers(
    predictor, model, tables, expected
):
    paths = model.fitted_.stack.plan.paths.all_paths()
    assert any(sum(not step.joins for step in path) == 2 for path in paths)
    for start in range(START, 60, 3):
        batch = between(tables, start, start + 3)
        check(predictor.predict(batch), expected)
        predictor.update(batch)


def test_labels_may_follow_their_rows(predictor, tables, expected):
    batch = between(tables, START, 56)
    late = batch['rows'][['id', 'y', 'outcome', 'known']]
    predictor.update(
        batch | {'rows': batch['rows'].drop(columns=late.columns[1:])}
    )
    last = between(tables, 56, 60)
    with pytest.raises(AssertionError):
        check(predictor.predict(last), expected)
    with pytest.raises(ValueError, match='no known_at'):
        predictor.update(late[['id', 'y']])
    predictor.update(late)
    check(predictor.predict(last), expected)


def test_rows_may_come_in_any_order(model, tables, expected):
    rng = np.random.default_rng(0)
    turns = {name: rng.integers(4, size=len(x)) for name, x in tables.items()}
    turns['lines'] = turns['events'][tables['lines']['event']]
    parts = [
        {name: x[turns[name] == turn] for name, x in tables.items()}
        for turn in range(4)
    ]
    predictor = Predictor(model, read(parts[0]))
    for name, rows in parts[1].items():
        predictor.update({name: rows})
    predictor.update(parts[2])
    check(predictor.predict(parts[3]), expected)
    predictor.update(parts[3])
    check(predictor.predict(tables['rows'][['id']]), expected)


def test_nothing_later_reaches_a_row(predictor, tables):
    row = between(tables, START, START + 1)['rows']
    before = predictor.predict(row)
    future = between(tables, START + 1, 60)
    predictor.update(future | {'rows': future['rows'].assign(y=1e3)})
    check(predictor.predict(row.assign(y=-1e3, outcome=-1e3)), before)


def test_a_rejected_update_leaves_no_table_changed(
    predictor, tables, expected
):
    batch = between(tables, START, 54)
    rows = batch['rows']
    for message, wrong in {
        'before the': rows.assign(known=0.0),
        'more than once': rows.assign(id=7000),
        "lacks 'peer'": rows.drop(columns='peer'),
        'no known_at': rows.drop(columns='known'),
    }.items():
        with pytest.raises(ValueError, match=message):
            predictor.update({'events': batch['events'], 'rows': wrong})
    check(predictor.predict(batch), expected)


def test_a_failure_at_the_end_undoes_the_histories(
    predictor, tables, expected, monkeypatch
):
    batch, update_caches = between(tables, START, 54), LocalPass.update_caches
    with monkeypatch.context() as patch:
        patch.setattr(
            LocalPass, 'update_caches', lambda x: (update_caches(x), 1 / 0)
        )
        with pytest.raises(ZeroDivisionError):
            predictor.update({'rows': batch['rows'].assign(y=99.0)})
    check(predictor.predict(batch), expected)


@pytest.mark.parametrize(
    'links', [{'link_by': ['user', 'rare']}, {'link_nearest': ['x']}]
)
def test_a_dated_table_keeps_its_links(tables, links):
    rows = tables['rows'].sort_values('at').drop(columns='outcome')
    rows = rows.assign(
        rare=rows['id'] // 2, at=pd.to_datetime(rows['at'], unit='D')
    )
    options = {
        'target': 'y',
        'time': 'at',
        'known_at': '1D',
        'drop': ['known', 'rare'],
    }
    early = rows['at'] < '1970-02-18'
    old = read_tables(rows[early], **options, **links)
    model = trainer(preset=TOP_LAYER).fit(old)
    expected = model.predict_table(
        read_tables(rows, like=model.table_options_)
    )
    predictor = Predictor(model, old)
    for _, batch in rows[~early].groupby(rows['at'].dt.day_of_year // 4):
        check(predictor.predict(batch), expected)
        predictor.update(batch)


@pytest.mark.parametrize('edge_times', [False, True])
def test_dated_tensors_continue_exactly(edge_times):
    data = graph()
    data.time, data.known_at = torch.arange(240) // 2, 3
    data.train_mask, data.val_mask, data.test_mask = data.time < 80, None, None
    last = data.edge_index.max(0)[0]
    if edge_times:
        data.edge_time, data.edge_attr = data.time[last], (last % 5.0)[:, None]
    model = trainer(preset=TOP_LAYER).fit(
        old := data.subgraph(torch.arange(200))
    )
    predictor = Predictor(model, old)
    for start in 200, 220:
        rows, edges = (
            slice(start, start + 20),
            (last >= start) & (last < start + 20),
        )
        new = Data(
            data.x[rows],
            data.edge_index[:, edges],
            y=data.y[rows],
            time=data.time[rows],
        )
        for name in ('edge_time', 'edge_attr') * edge_times:
            new[name] = data[name][edges]
        so_far = data.subgraph(torch.arange(start + 20))
        check(predictor.predict(new), model.predict_table(so_far))
        predictor.update(new)


def library(size=240):
    rng = np.random.default_rng(0)
    books = pd.DataFrame({'id': range(size), 'pages': rng.normal(size=size)})
    books['writer'] = [f'w{x}' for x in rng.integers(20, size=size)]
    writers = pd.DataFrame(
        {'id': range(20), 'code': [f'w{x}' for x in range(20)]}
    )
    writers['age'] = rng.normal(size=20)
    loans = pd.DataFrame(
        {'id': range(900), 'book': rng.integers(size, size=900)}
    )
    loans['days'] = rng.normal(size=900)
    books['sales'] = books['writer'].str[1:].astype(int) % 3 + books['pages']
    books['sales'] += (
        loans.groupby('book')['days'].sum().reindex(books['id'], fill_value=0)
    )
    return books, writers, loans


def read_library(books, writers, loans, **options):
    tables = {
        'books': Table(books, key='id', links={'writer': ('writers', 'code')}),
        'writers': Table(writers, key='id'),
        'loans': Table(loans, key='id', links={'book': 'books'}),
    }
    return read_database(tables, **options or {'target': 'sales'})


# A second layer reads the first one's answers for the writer's other books.
# Those are looked up, so they do not feel the new book. Sales vary by 2.3.
@pytest.mark.parametrize(('num_layers', 'tolerance'), [(1, 1e-4), (2, 0.3)])
def test_a_database_without_time_answers_from_the_rows_paths(
    num_layers, tolerance
):
    books, writers, loans = library()
    is_old = loans['book'] < 238
    old = read_library(books[:238], writers, loans[is_old])
    preset = replace(TOP_LAYER, closed_form_candidates=False)
    model = trainer(preset=preset, num_layers=num_layers).fit(old)
    books.loc[238:, 'sales'] = np.nan
    later = read_library(books, writers, loans, like=model.table_options_)
    predictor, new = (
        Predictor(model, old),
        {'Books': books[238:], 'loans': loans[~is_old]},
    )
    table = predictor.predict(new)
    assert table['id'].tolist() == [238, 239]
    expected = model.predict_table(later)
    check(Predictor(model, later).predict(books[238:][['id']]), expected)
    check(table, expected, tolerance)
    predictor.update(new)
    check(predictor.predict(books[238:]), expected, tolerance)
    with pytest.warns(UserWarning, match='1 dangling link'):
        predictor.predict(books[:1].assign(id=999, writer='nobody'))
    with pytest.raises(ValueError, match='repeats a value of code'):
        predictor.update({'writers': writers[:1].assign(id=99)})
    with pytest.raises(ValueError, match='no such table'):
        predictor.update({'films': books})


def test_hetero_tensors_take_the_next_numbers():
    def papers(size):
        data, rows = HeteroData(), torch.arange(size)
        data['paper'].x, data['paper'].y = (
            rows[:, None].float().sin(),
            rows % 12 % 3,
        )
        data['paper'].train_mask, data['venue'].num_nodes = rows < 150, 12
        data['paper', 'in', 'venue'].edge_index = torch.stack(
            [rows, rows % 12]
        )
        return data

    model, later = trainer().fit(papers(200)), papers(203)
    edges = {('paper', 'in', 'venue'): later['in'].edge_index[:, 200:]}
    table = Predictor(model, papers(200)).predict(
        later['paper'].x[200:], edges
    )
    assert table['prediction'].tolist() == [2, 0, 1]
    np.testing.assert_allclose(
        numbers(table), numbers(model.predict_table(later))[200:], atol=0.02
    )


def test_labels_from_events_are_known_by_entity_and_time():
    tables = generate_shop(40)
    labels = make_labels(
        tables['orders'], by='customer_id', time='ordered_at', horizon='30D'
    )
    whole = read_database(
        tables | {'labels': labels}, table='labels', target='label'
    )
    model = trainer(preset=TOP_LAYER).fit(whole)
    is_late = labels['ordered_at'] >= labels['ordered_at'].unique()[-2]
    open_labels = labels.assign(label=labels['label'].mask(is_late))
    predictor = Predictor(
        model,
        read_database(
            tables | {'labels': open_labels}, like=model.table_options_
        ),
    )
    predictor.update(labels[is_late], keep_duplicates=True)
    assert len(
        predictor._served.held.tables['labels'].all_cells()['key']
    ) == len(labels)
    table = predictor.predict(labels[is_late][['customer_id', 'ordered_at']])
    assert table['id'].tolist() == np.flatnonzero(is_late).tolist()
    check(table, model.predict_table(whole))
    with pytest.raises(ValueError, match='columns of orders'):
        predictor.update(tables['orders'][:1])


def test_corrections_to_what_is_known_later_are_exact(model, tables):
    rows = tables['rows'].assign(known=tables['rows']['known'] + 5)
    late = rows[rows['at'].between(40, 50)]
    first = tables['rows'].assign(
        known=lambda x: x['known'].mask(x['at'] == 45)
    )
    first['y'] = first['y'].mask(first['at'] == 45)
    predictor = Predictor(model, read(tables | {'rows': first}))
    predictor.update(late[['id', 'known', 'y']])
    changed = pd.concat([tables['rows'].drop(late.index), late]).sort_index()
    check(
        predictor.predict(rows[['id']]),
        model.predict_table(read(tables | {'rows': changed})),
    )


def test_a_later_number_leaves_a_later_text_as_it_was(tables):
    rows = tables['rows'].assign(remark=texts(tables['rows']['user'] % 3))
    options = {
        'time': 'at',
        'known_at': 'known',
        'link_by': ['user'],
        'column_types': {'remark': 'text'},
    }
    data = read_tables(
        rows, target='y', known_later=['outcome', 'remark'], **options
    )
    predictor = Predictor(model := trainer(preset=TOP_LAYER).fit(data), data)
    predictor.update(rows[['id', 'outcome']])
    check(predictor.predict(rows[['id']]), model.predict_table(data))


def test_a_dated_edges_reverse_counts_once_whenever_it_comes():
    data = graph()
    data.time, data.train_mask = torch.arange(240), torch.arange(240) < 200
    data.val_mask = data.test_mask = None
    edges = data.edge_index = data.edge_index.unique(dim=1)
    model = trainer(preset=TOP_LAYER).fit(data)
    predictor = Predictor(model, data.edge_subgraph(edges[0] < edges[1]))
    predictor.update(None, edges[:, edges[0] > edges[1]])
    check(
        predictor.predict(Data(n_id=torch.arange(200, 240), num_nodes=40)),
        model.predict_table(data),
    )
