"""A table gives the same cells by every way into the reader."""

import datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import Table, read_database, read_tables
from bestow_pyg.data.keyed import KEY, SOURCE, TARGET
from bestow_pyg.tables import TableWarning
from bestow_pyg.tables.reader import row_reader
from tests.tables.storing import stored
from tests.toys import plain

SIZE, OLD = 30, 24
EPOCH = pd.Timestamp('2024-01-01')


def random_table(seed):
    """The cells as a user holds them, and what each column should read as."""
    rng = np.random.default_rng(seed)
    is_european = rng.random() < 0.5
    amounts = rng.integers(-(10**6), 10**6, SIZE) / 100
    days = EPOCH + pd.to_timedelta(rng.integers(0, 400, SIZE), 'D')
    # The first row shows the order of day and month, and the last cannot.
    days = days.delete([0, -1]).insert(0, EPOCH + pd.Timedelta('24D'))
    days = days.append(pd.DatetimeIndex(['2024-02-03']))
    small, flags = rng.integers(1, 4, SIZE), rng.random(SIZE) < 0.5
    marks = str.maketrans('.,', ',.') if is_european else {}
    day = '%d/%m/%Y' if is_european else '%m/%d/%Y'
    words = np.array(['red', 'Köln', 'NA', 'a, "b"'])[
        rng.integers(4, size=SIZE)
    ]
    forms = {
        'plain': (amounts, amounts),
        'grouped': ([f'{x:,.2f}'.translate(marks) for x in amounts], amounts),
        'money': ([f'€{x:.2f}'.translate(marks) for x in amounts], amounts),
        'exact': ([Decimal(f'{x:.2f}') for x in amounts], amounts),
        'share': ([f'{x}%' for x in small], small / 100),
        'stamp': (days, days),
        'day': (days.date, days),
        'written': (days.strftime(day), days),
        'word': (words, words),
        'flag': (flags, flags.astype(str)),
        'code': ([f'00{x}' for x in small], [f'00{x}' for x in small]),
        'shop_id': (small, small.astype(str)),
    }
    if is_european:
        del forms['plain'], forms['exact']
    cells, expected = {}, {}
    for name in rng.choice(list(forms), 7, replace=False).tolist():
        empty = (rng.random(SIZE) < 0.2) & (np.arange(SIZE) > 0)
        given, parsed = map(pd.Series, forms[name])
        cells[name] = given.astype(object).mask(empty, None)
        expected[name] = parsed.mask(empty)
    labels = np.array(['no', 'yes'])[np.arange(SIZE) % 2]
    frame = pd.DataFrame(cells).assign(at=days.strftime(day), y=labels)
    frame.insert(0, 'id', [f'r{row}' for row in range(SIZE)])
    seconds = (days - pd.Timestamp(0)).total_seconds()
    return frame, pd.DataFrame(expected), seconds.to_numpy(), is_european


def cells_of(table):
    table = table.astype(object)
    return table.where(table.notna(), None).to_dict('list')


def read_new(data, rows):
    """The one table of ``rows``, none of which is held, and those of data."""
    schema = stored(data.table_options)
    reader = row_reader(schema, schema.predicted)
    tables = reader.split(data)
    held = SimpleNamespace(
        layouts={name: layout for name, (layout, _) in tables.items()},
        numbers=lambda table, keys, name=KEY: np.full(len(keys), -1),
    )
    (added,) = reader.read(rows, None, held, False).values()
    return added, tables


def new_rows(data, rows):
    return read_new(data, rows)[0].store


@pytest.mark.parametrize('seed', range(12))
def test_whole_later_in_a_database_and_as_new_rows(seed, tmp_path):
    frame, expected, seconds, is_european = random_table(seed)
    rng = np.random.default_rng(seed)

    def in_a_file(rows):
        path = tmp_path / f'{rng.integers(10**9)}.csv'
        frame[rows].to_csv(path, index=False, sep=';' if is_european else ',')
        return path

    def source(rows):
        return frame[rows] if rng.random() < 0.5 else in_a_file(rows)

    def as_database(rows):
        table = Table(rows, key='id', time='at')
        return read_database({'a': table}, target='y')

    whole, old, new = slice(None), slice(OLD), slice(OLD, None)
    last = slice(-1, None)
    table = read_tables(in_a_file(old), target='y', time='at')
    database = as_database(in_a_file(old))
    later = {'a': source(last)}
    reads = [
        (whole, read_tables(source(whole), target='y', time='at')),
        (whole, as_database(source(whole))['a']),
        (last, read_tables(source(last), like=stored(table.table_options))),
        (last, read_database(later, like=stored(database.table_options))['a']),
        (new, new_rows(table, source(new))),
        (last, new_rows(database, source(last))),
    ]
    for rows, store in reads:
        assert cells_of(store['table']) == cells_of(expected[rows])
        assert store['column_types'] == table.column_types
        assert store['time'].tolist() == seconds[rows].tolist()
        assert list(store['node_id']) == frame['id'][rows].tolist()
        labels = [store['class_names'][place] for place in store['y']]
        assert labels == frame['y'][rows].tolist()


def both_readers(frame, time):
    yield read_tables(frame, time=time)
    table = Table(frame, key='id', time=time)
    yield read_database({'a': table}, table='a')


def test_a_time_with_no_zone_is_refused_where_the_fits_had_one():
    times = pd.date_range('2024', periods=3)
    naive = pd.DataFrame({'id': [1, 2, 3], 'at': times})
    zoned = naive.assign(at=times.tz_localize('Asia/Tokyo'))
    table, database = both_readers(zoned, 'at')
    for read in (
        lambda: read_tables(naive, like=table.table_options),
        lambda: read_database({'a': naive}, like=database.table_options),
        lambda: new_rows(table, naive.assign(id=[4, 5, 6])),
        lambda: new_rows(database, naive.assign(id=[4, 5, 6])),
    ):
        with pytest.raises(ValueError, match='has a time zone, but'):
            read()


def test_durations_are_seconds_and_documents_are_left_out():
    frame = pd.DataFrame({'id': [1, 2], 'at': [1, 2], 'json': [{'a': 1}, {}]})
    frame['wait'] = pd.to_timedelta([1, 2], 'min')
    frame['opens'] = [datetime.time(0, 1), datetime.time(1)]
    with pytest.warns(TableWarning, match="'json' holds documents"):
        table, database = both_readers(frame, 'at')
    for store in table, database['a']:
        assert cells_of(store.table) == {
            'wait': [60, 120],
            'opens': [60, 3600],
        }


def test_a_schema_of_the_other_kind_is_named():
    frame = pd.DataFrame({'id': [1, 2], 'at': [1, 2]})
    table, database = both_readers(frame, 'at')
    with pytest.raises(ValueError, match='use read_database'):
        read_tables(frame, like=database.table_options)
    with pytest.raises(ValueError, match='use read_tables'):
        read_database({'a': frame}, like=table.table_options)
    with pytest.raises(TypeError, match='but it is a dict'):
        read_tables(frame, like={'target': 'y'})


def test_new_rows_of_a_relation_alone_keep_their_kind_of_time():
    users = pd.DataFrame({'id': [1, 2], 'at': EPOCH})
    pays = pd.DataFrame({'a': [2], 'b': [1], 'at': EPOCH})
    links = {'a': 'users', 'b': 'users'}
    tables = {
        'users': Table(users, key='id', time='at'),
        'pays': Table(pays, key=(), time='at', links=links),
    }
    data = read_database(tables, table='users')
    edges, held = read_new(data, {'pays': pays})
    first, second = held['users'][1].keys[KEY]
    assert [*edges.keys[SOURCE], *edges.keys[TARGET]] == [second, first]
    assert edges.store['edge_time'].tolist() == [EPOCH.timestamp()]
    assert edges.store['time_is_date']


def test_a_later_node_table_keeps_the_fits_spellings_and_classes():
    nodes = pd.DataFrame({'id': ['a', 'b'], 'y': [0, 1]})
    edges = pd.DataFrame({'from': ['a'], 'to': ['b'], 'kind': ['gift']})
    like = read_tables(
        nodes, edges, target='y', edge_features='kind', keep_types=True
    ).table_options
    later = read_tables(
        nodes.astype({'y': float}), edges.assign(kind='GIFT'), like=like
    )
    assert later.edge_table['kind'].tolist() == ['gift']
    assert [*map(repr, later.class_names)] == ['0', '1']


@pytest.mark.parametrize('kind', ['number', 'category'])
def test_a_model_reads_ids_in_its_own_type_without_like(kind):
    """Whether such a column is a category depends on its repeats."""
    frame = pd.DataFrame({'id': range(60), 'shop_id': np.arange(60) % 4})
    frame['y'] = 2.0 * frame['shop_id'] + np.sin(frame['id'])
    data = read_tables(frame, target='y', column_types={'shop_id': kind})
    model = plain().fit(data)
    for size in 4, 8:
        rows = frame[['id', 'shop_id']][:size].assign(id=range(70, 70 + size))
        expected = model.predict(read_tables(rows, like=model.table_options_))
        assert model.predict(read_tables(rows)).equal(expected)
