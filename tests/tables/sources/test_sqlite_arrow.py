"""ADBC gives the cells that Python's own driver does, or steps aside."""

import sqlite3
import tempfile
from contextlib import closing

import pandas as pd
import pytest

from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources.sql import alchemy, sqlite_arrow
from bestow_pyg.tables.sources.sql.sqlite_arrow import SqliteCopy

sa = pytest.importorskip('sqlalchemy')
pytest.importorskip('adbc_driver_sqlite')

ROWS = 300
CELLS = [None, 7, 2**63 - 1, 0.1 + 0.2, float('inf'), '7', '', 'é\0x', b'7']


@pytest.fixture(autouse=True)
def short_is_long(monkeypatch):
    monkeypatch.setattr(sqlite_arrow, 'MIN_CELLS', 10)
    monkeypatch.setattr(sqlite_arrow, '_BATCH_ROWS', 100)


def table(cells, kind='', path=':memory:', first='', **options):
    connection = sqlite3.connect(path, **options)
    connection.executescript(f'{first}; CREATE TABLE "a ""t" ("c;" {kind})')
    connection.executemany('INSERT INTO "a ""t" VALUES (?)', zip(cells))
    connection.commit()
    return connection


def read(connection):
    with SqliteCopy(connection) as copy:
        rows = copy.read('a "t', ['c;'])
    if rows is None:
        return None
    return [None if pd.isna(x) else x for x in rows['c;'].tolist()]


@pytest.mark.parametrize('kind', ['', 'NUMERIC', 'TEXT COLLATE RTRIM'])
@pytest.mark.parametrize('place', [0, 50, ROWS])
@pytest.mark.parametrize('usual', CELLS, ids=repr)
def test_no_value_changes_in_a_column_of_mixed_types(usual, place, kind):
    for odd in CELLS:
        cells = [usual] * ROWS
        cells.insert(place, odd)
        with closing(table(cells, kind)) as connection:
            stored = [
                x for (x,) in connection.execute('SELECT * FROM "a ""t"')
            ]
            assert read(connection) in (None, stored)


@pytest.mark.parametrize('encoding', ['UTF-8', 'UTF-16'])
@pytest.mark.parametrize('cell', [2**63 - 1, 0.1 + 0.2, 'é\0x', None])
def test_a_column_that_starts_empty_is_read(cell, encoding):
    cells = [None] * ROWS + [cell]
    first = f'PRAGMA encoding = "{encoding}"'
    with closing(table(cells, first=first)) as connection:
        assert read(connection) == cells


def test_text_that_is_not_utf8_is_left_to_the_driver():
    with closing(table(['a'] * ROWS)) as connection:
        connection.execute('INSERT INTO "a ""t" SELECT CAST(x\'e9\' AS TEXT)')
        connection.commit()
        assert read(connection) is None


def test_a_converter_is_left_to_the_driver(monkeypatch):
    monkeypatch.setitem(sqlite3.converters, 'CENTS', lambda x: int(x) / 100)
    converts = {'detect_types': sqlite3.PARSE_DECLTYPES}
    with closing(table([250] * ROWS, 'CENTS', **converts)) as connection:
        assert read(connection) is None


def test_an_uncommitted_change_is_not_waited_for():
    with closing(table([1] * ROWS)) as connection:
        connection.execute('DELETE FROM "a ""t" WHERE rowid = 1')
        assert read(connection) in (None, [1] * (ROWS - 1))


def test_the_copy_is_of_the_snapshot_and_is_removed(tmp_path, monkeypatch):
    (scratch := tmp_path / 'scratch').mkdir()
    monkeypatch.setattr(tempfile, 'tempdir', str(scratch))
    path, open_copy = tmp_path / 'a.db', SqliteCopy._open
    writer = table(range(ROWS), '', path, 'PRAGMA journal_mode = WAL')

    def write_and_open(self):
        with writer:
            writer.execute('DELETE FROM "a ""t"')
        return open_copy(self)

    monkeypatch.setattr(SqliteCopy, '_open', write_and_open)
    with closing(writer):
        ((_, rows, _),) = alchemy.read(path, lambda _: [], Notes())
        assert not writer.execute('SELECT * FROM "a ""t"').fetchall()
    assert rows['c;'].tolist() == [*range(ROWS)]
    assert not any(scratch.iterdir())
