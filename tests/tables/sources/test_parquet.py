import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from bestow_pyg import EventLabels, Table, read_database, read_tables
from bestow_pyg.datasets import generate_shop
from bestow_pyg.tables.sources.databases import holds_tables

DATES = [datetime.datetime(year, 12, 31) for year in (9999, 1500, 2020)]


@pytest.fixture
def deltalake():
    return pytest.importorskip('deltalake')


@pytest.mark.parametrize('name', ['', 'part-0.parquet'])
def test_spark_s_timestamps(tmp_path, name):
    pq.write_table(
        pa.table({'id': [1, 2, 3], 'until': DATES}),
        tmp_path / 'part-0.parquet',
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert read_tables(tmp_path / name).table['until'].tolist() == DATES


# Only one of the library's two readers takes deletion vectors.
@pytest.mark.parametrize('vectors', ['false', 'true'])
def test_a_delta_table_is_its_latest_version(deltalake, tmp_path, vectors):
    rows = pd.DataFrame(
        {'id': range(200), 'size': 1.5, 'shop': ['a', 'b'] * 100}
    )
    settings = {'delta.enableDeletionVectors': vectors}
    deltalake.write_deltalake(
        tmp_path, rows, partition_by=['shop'], configuration=settings
    )
    deltalake.write_deltalake(
        tmp_path, rows.assign(size=2.5), mode='overwrite'
    )
    deltalake.DeltaTable(tmp_path).delete('id = 7')
    data = read_tables(tmp_path)
    assert sorted(map(int, data.node_id)) == [n for n in range(200) if n != 7]
    assert set(data.table['size']) == {2.5}
    shops = ['ab'[int(n) % 2] for n in data.node_id]
    assert data.table['shop'].tolist() == shops
    assert read_tables(tmp_path).node_id == data.node_id
    assert read_database(tmp_path)[tmp_path.name].num_nodes == 199
    assert not holds_tables(str(tmp_path))
    for read in read_tables, read_database:
        with pytest.raises(ValueError, match='belong to a Delta table'):
            read(tmp_path / 'shop=a')


@pytest.mark.filterwarnings('ignore:.*dangling link')
def test_a_folder_of_delta_tables(deltalake, frames, check_shop, tmp_path):
    for name, frame in [*frames.items()] * 2:
        deltalake.write_deltalake(tmp_path / name, frame, mode='overwrite')
    assert holds_tables(str(tmp_path))
    check_shop(read_database(tmp_path, target='churned'))


def test_a_damaged_delta_table(deltalake, tmp_path):
    deltalake.write_deltalake(tmp_path, pd.DataFrame({'id': [1]}))
    next(tmp_path.glob('*.parquet')).unlink()
    with pytest.raises(ValueError, match='not a readable Delta table'):
        read_tables(tmp_path)


@pytest.mark.parametrize('log', ['metadata/v1.metadata.json', '.hoodie/a'])
def test_other_tables_with_a_log_are_refused(tmp_path, log):
    for folder in 'data', log:
        (tmp_path / folder).mkdir(parents=True)
    pd.DataFrame({'id': [1]}).to_parquet(tmp_path / 'data' / 'a.parquet')
    with pytest.raises(ValueError, match='may be superseded'):
        read_tables(tmp_path)


def test_text_that_is_stored_as_bytes(tmp_path):
    towns = pa.array(['Köln'.encode(), None, b'Bad Ems'])
    pq.write_table(pa.table({'id': [1, 2, 3], 'town': towns}), tmp_path / 'a')
    read = read_tables(tmp_path / 'a').table['town']
    assert read.dropna().tolist() == ['Köln', 'Bad Ems']


def test_a_folder_with_no_table(tmp_path):
    with pytest.raises(ValueError, match='no Parquet files'):
        read_tables(tmp_path)


@pytest.mark.parametrize('first', [5, 2**100])
def test_lazy_frames_and_wide_integers(first):
    pl = pytest.importorskip('polars')
    ids = pl.Series([first, first + 1, first + 2], dtype=pl.Int128)
    sizes = pl.Series([3, None, 2**70], dtype=pl.Int128)
    nodes = pl.LazyFrame({'id': ids, 'size': sizes})
    data = read_tables(nodes, pl.LazyFrame({'a': ids[:1], 'b': ids[2:]}))
    assert [*map(int, data.node_id)] == ids.to_list()
    assert data.table['size'].fillna(0).tolist() == [3, 0, 2**70]
    assert data.edge_index.tolist() == [[0], [2]]


@pytest.mark.parametrize('path', ['orders.parquet', 'orders/0.parquet'])
def test_a_dropped_column_is_read_only_if_it_is_named(tmp_path, path):
    orders = generate_shop(30)['orders'].assign(note='long text')
    (tmp_path / path).parent.mkdir(exist_ok=True)
    orders.set_index('order_id').to_parquet(tmp_path / path)
    asked = {
        'labels': EventLabels(
            'orders',
            by='customer_id',
            horizon='90D',
            how='sum',
            value='Amount',
        ),
        'schema': {'orders': Table(drop=['note', 'amount'])},
    }
    expected = read_database({'orders': orders}, **asked)
    # Reading these bytes would fail.
    group = pq.read_metadata(tmp_path / path).row_group(0)
    note = group.column(len(orders.columns) - 2)
    assert note.path_in_schema == 'note'
    with (tmp_path / path).open('r+b') as file:
        file.seek(note.dictionary_page_offset)
        file.write(b'\xff' * note.total_compressed_size)
    data = read_database(tmp_path, **asked)
    torch.testing.assert_close(
        data.collect('y'), expected.collect('y'), equal_nan=True
    )
    pd.testing.assert_frame_equal(
        data['orders'].table, expected['orders'].table
    )
