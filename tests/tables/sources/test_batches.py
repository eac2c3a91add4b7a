"""Long files, which are read in batches and without their unused columns."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from bestow_pyg import Table, read_database
from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources import files, parquet

ROWS = 3000


def events():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            'id': rng.permutation(ROWS),
            'user_id': rng.integers(0, 50, ROWS),
            'amount': rng.random(ROWS).round(2),
            'note': rng.choice(['a', 'b, "c"', 'd\ne', 'é'], ROWS),
        }
    )


def cells(path, unread=()):
    notes = Notes()
    opened = files.open_source(
        path, 'node', notes, FileFormat(), FileFormat(), unread
    )
    return files.as_sheet(opened).cells, notes


def with_line(line):
    def write(text):
        middle = text.index(',a\n', len(text) // 2) + 3
        return (text[:middle] + line + text[middle:]).encode()

    return write


@pytest.mark.parametrize(
    ('write', 'is_regular'),
    [
        (str.encode, True),
        (lambda x: x.replace('\n', '\r\n').encode('utf-8-sig'), True),
        (lambda x: f'Orders\n\n{x}\n\n'.replace(',', ';').encode(), True),
        (lambda x: x.rstrip().encode(), True),
        (lambda x: x.encode('cp1252'), False),
        (lambda x: x.encode('utf-16'), False),
        (with_line('\n'), False),
        (with_line('# a comment\n'), False),
        (with_line('1, 2,3,4\n'), False),
    ],
)
def test_blocks_give_the_cells_of_the_whole(
    tmp_path, sizes, monkeypatch, write, is_regular
):
    (path := tmp_path / 'a.csv').write_bytes(
        write(events().to_csv(index=False))
    )
    expected, said = cells(path)
    if is_regular:
        monkeypatch.setattr(files, '_read_bytes', None)
    for size in 5000, 5003, 7777:
        sizes(text_block_bytes=size)
        found, notes = cells(path)
        pd.testing.assert_frame_equal(found, expected)
        assert notes == said


def test_an_empty_line_at_the_end_of_a_block_is_counted(tmp_path, sizes):
    lines = ['1,22\n'] * 1000
    (path := tmp_path / 'a.csv').write_text(''.join([*lines, '\n', *lines]))
    expected, _ = cells(path)
    sizes(text_block_bytes=5000)
    pd.testing.assert_frame_equal(cells(path)[0], expected)


def test_a_compressed_file_is_read_in_blocks(tmp_path, sizes, monkeypatch):
    sizes(text_block_bytes=5000)
    monkeypatch.setattr(files, '_read_bytes', None)
    content = gzip.compress(events().to_csv(index=False).encode())
    (path := tmp_path / 'a.csv.gz').write_bytes(content)
    assert cells(path)[0][3].tolist()[1:] == events()['note'].tolist()
    path.write_bytes(content[:-500])
    with pytest.raises(ValueError, match='not a readable gzip file'):
        cells(path)


def test_a_repeated_header_outlives_an_unread_column(tmp_path, sizes):
    sizes(text_block_bytes=5000)
    path, text = tmp_path / 'a.csv', events().to_csv(index=False)
    path.write_bytes(with_line('id,user_id,amount,note\n')(text))
    assert (cells(path, ['note'])[0][3] == '').mean() > 0.6
    table = Table(path, key='id', links={}, time=False, drop='note')
    store = read_database({'a': table})['a']
    assert store.table['amount'].tolist() == events()['amount'].tolist()


def test_the_total_of_an_unread_column_is_skipped(tmp_path, sizes):
    sizes(text_block_bytes=5000)
    path, frame = tmp_path / 'a.csv', events()
    total = f'Total,,{frame["amount"].sum()},\n'
    path.write_text(frame.to_csv(index=False) + total)
    table = Table(path, key='id', links={}, time=False, drop='amount')
    assert read_database({'a': table})['a'].num_nodes == ROWS


@pytest.mark.parametrize('kind', ['file', 'parts', 'delta'])
def test_batches_give_the_frame_of_the_whole(
    tmp_path, sizes, monkeypatch, kind
):
    rows = np.arange(ROWS)
    frame = events().assign(
        gaps=pd.array(np.where(rows == 2500, None, rows), 'Int64'),
        small=rows.astype('float32'),
        at=pd.to_datetime(rows, unit='D', utc=True).as_unit('us'),
        flag=rows % 2 == 0,
    )
    path = tmp_path / 'a.parquet'
    if kind == 'file':
        frame.set_index('id').to_parquet(path, row_group_size=700)
    elif kind == 'parts':
        frame = frame.assign(part=rows // 1000).set_index('id')
        pq.write_to_dataset(pa.table(frame), path, ['part'])
    else:
        pytest.importorskip('deltalake').write_deltalake(path, pa.table(frame))
    expected = [cells(path, unread)[0] for unread in ([], ['note'])]
    assert expected[1]['note'].isna().all()
    sizes(long_rows=100)
    monkeypatch.setattr(parquet, '_BATCH_ROWS', 400)
    monkeypatch.setattr(pq.ParquetFile, 'read', None)
    for unread, each in zip(([], ['note']), expected, strict=True):
        pd.testing.assert_frame_equal(cells(path, unread)[0], each)


def test_a_later_source_is_read_without_what_the_first_dropped(
    tmp_path, monkeypatch
):
    users = pd.DataFrame({'user_id': range(50), 'y': np.arange(50) % 2})
    users.to_parquet(tmp_path / 'users.parquet')
    frame = events().assign(vector=[*np.eye(3)[np.arange(ROWS) % 3]])
    frame.to_parquet(tmp_path / 'events.parquet')
    schema = {'Events': Table(drop='note')}
    asked, read = [], pq.ParquetFile.read

    def recorded(file, columns=None):
        asked.append(columns)
        return read(file, columns)

    monkeypatch.setattr(pq.ParquetFile, 'read', recorded)
    first = read_database(tmp_path, target='y', schema=schema)
    later = read_database(tmp_path, like=first.table_options)
    assert asked == [['id', 'user_id', 'amount', 'vector'], None] * 2
    assert later['events'].table.equals(first['events'].table)
    assert torch.equal(later['users'].y, first['users'].y)
