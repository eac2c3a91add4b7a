"""A long SQLite table through ADBC, with no Python object for a cell."""

import contextlib
import sqlite3
import tempfile
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.sources.sql.catalogue import quoted
from bestow_pyg.tables.sources.sql.rows import Part, from_parts

MIN_CELLS = 100_000
# Copying this many bytes takes about as long as reading one cell in Python.
_BYTES_PER_CELL = 150
_BATCH_ROWS = 65_536
_LITERALS = {type(None): '0', int: '0', float: '0.0', str: "''"}
_OVERFLOW = 'abs(-9223372036854775807 - 1)'
_LAST_EXACT_FLOAT = 2**53


class SqliteCopy(contextlib.ExitStack):
    """Reads a temporary copy of what a connection's transaction sees.

    ADBC has a SQLite library of its own. On the user's file it would see
    another transaction, and two libraries in one process undo each other's
    locks.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self._source = connection
        self._copy: Any = None

    def read(self, table: str, names: list[str]) -> pd.DataFrame | None:
        """The rows, unless they are few or a value might have changed."""
        if not find_spec('adbc_driver_sqlite') or not self._pays(table, names):
            return None
        from adbc_driver_manager import Error

        try:
            # With its table named, no column can be taken for a string.
            columns = [f'{quoted(table)}.{quoted(name)}' for name in names]
            parts = self._read_parts(quoted(table), columns)
        except (Error, sqlite3.Error, OSError, ValueError, pa.ArrowException):
            return None
        return from_parts(parts, names)

    def _pays(self, table: str, names: list[str]) -> bool:
        """A view never does, as each look at it may compute all of it."""
        query = 'SELECT 1 FROM sqlite_master WHERE name = ? AND rootpage'
        if not self._source.execute(query, [table]).fetchall():
            return False
        (size,) = self._source.execute(
            'SELECT page_count * page_size '
            'FROM pragma_page_count, pragma_page_size'
        ).fetchone()
        cells = max(MIN_CELLS, 0 if self._copy else size // _BYTES_PER_CELL)
        query = f'SELECT 1 FROM {quoted(table)} LIMIT 1 OFFSET ?'
        found = self._source.execute(query, [cells // len(names)])
        return bool(found.fetchall())

    def _open(self) -> Any:
        from adbc_driver_manager import AdbcConnection
        from adbc_driver_sqlite import connect

        path = Path(self.enter_context(tempfile.TemporaryDirectory()), 'copy')
        with contextlib.closing(sqlite3.connect(path)) as target:
            target.execute('PRAGMA synchronous = OFF')
            target.execute('PRAGMA journal_mode = OFF')
            self._source.backup(target, progress=_refuse_to_wait)
        database = self.enter_context(connect(f'{path.as_uri()}?immutable=1'))
        return self.enter_context(AdbcConnection(database))

    def _read_parts(self, table: str, columns: list[str]) -> list[list[Part]]:
        literals = [self._literal(table, column) for column in columns]
        is_text = [literal == _LITERALS[str] for literal in literals]
        # The driver fails on a cell that is not of its first rows' type, but
        # turns anything into text. So the query fails on a number, which sorts
        # before all text, and on bytes, which sort after it.
        is_other = ' OR '.join(
            f"+{x} COLLATE BINARY < '' OR +{x} COLLATE BINARY >= x''"
            for x in compress(columns, is_text)
        )
        rows = self._query(
            f'SELECT {", ".join(literals)} UNION ALL '
            f'SELECT {", ".join(columns)} FROM {table} '
            f'WHERE CASE WHEN {is_other or 0} THEN {_OVERFLOW} ELSE 1 END'
        )[1:]
        if [kind == pa.string() for kind in rows.schema.types] != is_text:
            raise ValueError
        return [_exact_parts(column) for column in rows.columns]

    def _literal(self, table: str, column: str) -> str:
        """A value of the type of the column's first."""
        given, stored = self._source.execute(
            f'SELECT {column}, +{column} FROM {table} '
            f'WHERE {column} IS NOT NULL LIMIT 1'
        ).fetchone() or (None, None)
        # They differ where the user's engine has a converter.
        if type(given) not in _LITERALS or given != stored:
            raise ValueError
        return _LITERALS[type(given)]

    def _query(self, query: str) -> pa.Table:
        from adbc_driver_manager import AdbcStatement

        self._copy = self._copy or self._open()
        with AdbcStatement(self._copy) as statement:
            statement.set_options(
                **{'adbc.sqlite.query.batch_rows': str(_BATCH_ROWS)}
            )
            statement.set_sql_query(query)
            stream, _ = statement.execute_query()
            return pa.RecordBatchReader.from_stream(stream).read_all()


def _refuse_to_wait(status: int, *_: int) -> None:
    """A connection with a change of its own would wait for itself."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError


def _exact_parts(column: pa.ChunkedArray) -> list[Part]:
    if column.null_count == len(column):
        return [pa.nulls(len(column))]
    if column.type == pa.string():
        column.validate(full=True)
        return column.cast(pa.large_string()).chunks
    # Among floats, the driver turns whole numbers into floats.
    if column.type == pa.int64() or (
        column.type == pa.float64()
        and pc.max(pc.abs(column)).as_py() < _LAST_EXACT_FLOAT
    ):
        return column.chunks
    raise ValueError
