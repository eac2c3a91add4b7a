"""A database that SQLAlchemy opens."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import pandas as pd

from bestow_pyg.tables.notes import Notes, quote
from bestow_pyg.tables.sources.delimited import decode_cell
from bestow_pyg.tables.sources.sql import postgres
from bestow_pyg.tables.sources.sql.catalogue import (
    Address,
    ReadTable,
    Reference,
    SqlTable,
    Unread,
    UnreadableTableError,
    read_each,
    to_read,
)
from bestow_pyg.tables.sources.sql.postgres_copy import copy_rows
from bestow_pyg.tables.sources.sql.rows import ROWS_AT_ONCE, from_rows
from bestow_pyg.tables.sources.sql.sqlite_arrow import SqliteCopy
from bestow_pyg.tables.sources.sql.urls import (
    create_engine,
    parse_url,
    without_secrets,
)
from bestow_pyg.utils.extras import import_extra


def read(source: Any, unread: Unread, notes: Notes) -> list[ReadTable]:
    """Each wanted table and view of an engine, a URL or a SQLite file."""
    sa = import_extra('sqlalchemy', 'sql')
    is_engine = isinstance(source, sa.Engine)
    url = source.url if is_engine else parse_url(sa, source)
    failure: Exception
    try:
        engine = source if is_engine else create_engine(sa, url)
        with engine.connect() as connection, _snapshot(connection):
            database = _Database(sa, connection, url, notes)
            addresses = database.list_addresses()
            with database.copy:
                return read_each(addresses, database.read, unread, notes)
    except FileNotFoundError as error:
        failure = FileNotFoundError(without_secrets(error, url))
    except ImportError as error:
        failure = ImportError(
            f'The driver for {url.drivername} could not be imported '
            f'({without_secrets(error, url)}). Install it, or name one that '
            f'you have, as in postgresql+psycopg://.'
        )
    except MemoryError:
        raise
    except Exception as error:
        failure = ValueError(
            f'The {url.get_backend_name()} database could not be read: '
            f'{without_secrets(getattr(error, "orig", None) or error, url)}'
        )
    # Raised out here, it has no chained exception to show the password.
    raise failure


def _snapshot(connection: Any) -> contextlib.AbstractContextManager:
    """One transaction, so that rows written meanwhile leave no link loose."""
    if connection.dialect.name == 'postgresql':
        connection.execution_options(
            isolation_level='REPEATABLE READ', postgresql_readonly=True
        )
    # Python's driver for SQLite begins no transaction to read. A savepoint is
    # one, whatever the settings of the user's own engine.
    is_sqlite = connection.dialect.name == 'sqlite'
    return connection.begin_nested() if is_sqlite else contextlib.nullcontext()


class _Database:
    def __init__(
        self, sa: Any, connection: Any, url: Any, notes: Notes
    ) -> None:
        self.sa, self.connection = sa, connection
        self.url, self.notes = url, notes
        self.dialect = connection.dialect.name
        self.inspector = sa.inspect(connection)
        self.default = self.inspector.default_schema_name
        self.copy = SqliteCopy(connection.connection.driver_connection)
        self.family = postgres.Inheritance()
        if self.dialect == 'postgresql':
            self.family = postgres.Inheritance.of(connection, self.default)

    def list_addresses(self) -> list[Address]:
        inspector, is_postgres = self.inspector, self.dialect == 'postgresql'
        schemas = [self.default]
        # Elsewhere, as in MySQL, another schema is another database.
        if is_postgres and 'search_path' in str(self.url.query):
            query = self.sa.select(self.sa.func.current_schemas(False))
            schemas = self.connection.scalar(query)
        elif is_postgres or self.dialect == 'mssql':
            schemas = inspector.get_schema_names()
        addresses = []
        for schema in schemas:
            if str(schema).lower() in ('information_schema', 'sys'):
                continue
            found = inspector.get_table_names(schema)
            found += inspector.get_view_names(schema)
            if is_postgres:
                found += inspector.get_materialized_view_names(schema)
            if self.dialect == 'sqlite':
                # A search index keeps a copy of its rows in shadow tables.
                listed = self.connection.exec_driver_sql('PRAGMA table_list')
                rows = listed.all() if listed.returns_rows else []
                found = {*found} - {x[1] for x in rows if x[2] == 'shadow'}
            at = None if schema == self.default else schema
            addresses += [(at, name) for name in sorted(found)]
        return [at for at in addresses if self.family.holder(at) == at]

    def read(self, address: Address, unread: Collection[str]) -> SqlTable:
        """The table; if the driver refuses a cell, with that cell mended."""
        with contextlib.suppress(UnreadableTableError), self._attempt():
            return self._read(address, unread, is_lenient=False)
        with self._attempt(), self._lenient_text():
            table = self._read(address, unread, is_lenient=True)
        self.notes.append(
            f'{quote(address[1])} has cells that Python cannot hold. Dates '
            f"such as 'infinity' are read as gaps, and text that is not UTF-8 "
            f'as cp1252.'
        )
        return table

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        # In PostgreSQL an error ends the transaction, back to a savepoint.
        is_postgres = self.dialect == 'postgresql'
        guard = contextlib.nullcontext
        try:
            with (self.connection.begin_nested if is_postgres else guard)():
                yield
        except (
            self.sa.exc.SQLAlchemyError,
            sqlite3.Error,
            UnicodeError,
        ) as error:
            cause = getattr(error, 'orig', None) or error
            text = without_secrets(cause, self.url).partition('\n')[0]
            if self.connection.invalidated or 'database is locked' in text:
                raise
            raise UnreadableTableError(text) from None

    @contextlib.contextmanager
    def _lenient_text(self) -> Iterator[None]:
        driver = self.connection.connection.driver_connection
        if not hasattr(driver, 'text_factory'):
            yield
            return
        usual, driver.text_factory = driver.text_factory, decode_cell
        try:
            yield
        finally:
            driver.text_factory = usual

    def _read(
        self, address: Address, unread: Collection[str], is_lenient: bool
    ) -> SqlTable:
        schema, name = address
        types = {
            item['name']: item['type']
            for item in self.inspector.get_columns(name, schema)
        }
        references = []
        for foreign in self.inspector.get_foreign_keys(name, schema):
            at = foreign['referred_schema']
            at = None if at == self.default else at
            references.append(
                Reference(
                    foreign['constrained_columns'],
                    self.family.holder((at, foreign['referred_table'])),
                    foreign['referred_columns'],
                )
            )
        key = self.inspector.get_pk_constraint(name, schema)
        read = {x: types[x] for x in to_read(types, unread)}
        return SqlTable(
            self._read_rows(address, read, is_lenient),
            list(types),
            key['constrained_columns'],
            references,
            self._find_caseless(name, types),
        )

    def _read_rows(
        self, address: Address, types: dict[str, Any], is_lenient: bool
    ) -> pd.DataFrame:
        sa, (schema, name), names = self.sa, address, list(types)
        driver, own = (
            self.connection.dialect.driver,
            self.family.own_rows(address),
        )
        if driver == 'psycopg' and not is_lenient:
            with contextlib.suppress(UnreadableTableError), self._attempt():
                raw = self.connection.connection.driver_connection
                return copy_rows(raw, address, names, own)
        is_plain = driver == 'pysqlite' and not is_lenient
        if is_plain and (rows := self.copy.read(name, names)) is not None:
            return rows
        # The columns have no types, as SQLite's cells need not keep to them.
        table = sa.table(name, *map(sa.column, names), schema=schema)
        columns = list(table.columns)
        if is_lenient and self.dialect == 'postgresql':
            columns = [postgres.lenient(sa, x, types[x.name]) for x in columns]
        query = sa.select(*columns).select_from(table)
        if own:
            query = query.where(sa.text(own))
        if driver == 'pysqlite':
            # This driver streams already, and SQLAlchemy's rows cost as much
            # again as the driver's.
            with self.connection.execute(query) as result:
                fetch = partial(result.cursor.fetchmany, ROWS_AT_ONCE)
                return from_rows(iter(fetch, []), names)
        query = query.execution_options(yield_per=ROWS_AT_ONCE)
        with self.connection.execute(query) as result:
            return from_rows(result.partitions(), names)

    def _find_caseless(self, name: str, types: dict[str, Any]) -> set[str]:
        if self.dialect == 'sqlite':
            query = self.sa.text(
                'SELECT c.name FROM pragma_index_list(:name) i, '
                "pragma_index_xinfo(i.name) c WHERE upper(c.coll) = 'NOCASE' "
                'AND i."unique"'
            )
            found = self.connection.scalars(query, {'name': name})
            return set(found).intersection(types)
        if self.dialect == 'postgresql':
            return postgres.find_caseless(self.connection, types)
        # MySQL and SQL Server ignore case, unless a collation says otherwise.
        return {
            column
            for column, kind in types.items()
            if self.dialect in ('mysql', 'mariadb', 'mssql')
            and isinstance(kind, self.sa.String)
            and '_ci' in (kind.collation or '_ci').lower()
        }
