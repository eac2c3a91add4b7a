"""A DuckDB database, read through its own package."""

import contextlib
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa

from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources.frames import from_arrow
from bestow_pyg.tables.sources.sql.catalogue import (
    Address,
    ReadTable,
    Reference,
    SqlTable,
    Unread,
    UnreadableTableError,
    quoted,
    read_each,
    to_read,
)
from bestow_pyg.tables.sources.sql.urls import database_kind
from bestow_pyg.utils.extras import import_extra, is_instance

_URL = re.compile(r'duckdb://(?:/([^?]*))?.*', re.S)
_TABLES = """
SELECT nullif(table_schema, current_schema()), table_name
FROM information_schema.tables WHERE table_catalog = current_database()
ORDER BY 1 NULLS FIRST, 2
"""
_CONSTRAINTS = """
SELECT constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints() WHERE database_name = current_database()
AND schema_name = coalesce(?, current_schema()) AND table_name = ?
AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
"""
# Arrow would get these rounded, or as bytes.
_AS_TEXT = 'HUGEINT', 'UHUGEINT', 'BIGNUM', 'VARINT', 'BIT'


def is_duckdb(source: Any) -> bool:
    """Whether ``source`` is a DuckDB connection, URL or file."""
    if is_instance(source, 'duckdb', 'DuckDBPyConnection'):
        return True
    if isinstance(source, str) and _URL.match(source):
        return True
    if not isinstance(source, str | os.PathLike):
        return getattr(source, 'drivername', None) == 'duckdb'
    return database_kind(source) == 'duckdb'


def read(source: Any, unread: Unread, notes: Notes) -> list[ReadTable]:
    duckdb = import_extra('duckdb', 'duckdb')

    def read_one(address: Address, skipped: Collection[str]) -> SqlTable:
        try:
            return _read_table(connection, address, skipped)
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            raise UnreadableTableError(str(error).splitlines()[0]) from None

    with _connect(duckdb, source) as connection:
        addresses = connection.execute(_TABLES).fetchall()
        return read_each(addresses, read_one, unread, notes)


def _connect(duckdb: Any, source: Any) -> contextlib.AbstractContextManager:
    """A file that is open to read has no writer, so it cannot change."""
    if isinstance(source, duckdb.DuckDBPyConnection):
        return contextlib.nullcontext(source)
    if isinstance(source, str) and (url := _URL.match(source)):
        source = url[1]
    path = Path(getattr(source, 'database', source) or '').expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f'There is no DuckDB file {str(path)!r}. A URL is duckdb:/// and '
            f'then the path.'
        )
    try:
        return duckdb.connect(str(path.resolve()), read_only=True)
    except duckdb.Error as error:
        raise ValueError(
            f'{path.name} could not be opened: {error}. If it is open '
            f'elsewhere, close it there, or pass that connection.'
        ) from error


def _read_table(
    connection: Any, address: Address, unread: Collection[str]
) -> SqlTable:
    schema, name = address
    path = '.'.join(quoted(part) for part in address if part)
    relation = connection.sql(f'FROM {path}')
    wide = [
        name
        for name, kind in zip(relation.columns, relation.types, strict=True)
        if str(kind) in _AS_TEXT
    ]
    columns = [
        f'{quoted(x)}{"::VARCHAR" if x in wide else ""} AS {quoted(x)}'
        for x in to_read(relation.columns, unread)
    ]
    rows = from_arrow(pa.table(relation.select(', '.join(columns))), wide)
    key, references = [], []
    constraints = connection.execute(_CONSTRAINTS, [schema, name]).fetchall()
    for own, parent, held in constraints:
        if parent is None:
            key = own
        else:
            # A foreign key stays within its schema.
            references.append(Reference(own, (schema, parent), held))
    return SqlTable(rows, relation.columns, key, references)
