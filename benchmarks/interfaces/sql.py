"""Reading a generated shop from SQLite, PostgreSQL and DuckDB."""

import contextlib
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pyarrow as pa

from benchmarks.interfaces import postgres
from benchmarks.interfaces.files import SHOP_CUSTOMERS, find_parents
from benchmarks.interfaces.timing import Case
from bestow_pyg import read_database
from bestow_pyg.datasets import generate_shop


def _with_connectorx(url: str, query: str) -> pa.Table:
    return import_module('connectorx').read_sql(
        url, query, return_type='arrow'
    )


def _with_adbc(driver: str, address: str, query: str) -> pa.Table:
    connect = import_module(f'{driver}.dbapi').connect
    with connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def _with_pandas(url: str, query: str) -> pa.Table:
    sa = import_module('sqlalchemy')
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    return pa.table(pd.read_sql(query, engine))


def _case(
    name: str,
    shop: dict[str, pd.DataFrame],
    source: object,
    readers: dict[str, Callable[[str], pa.Table]],
) -> Case:
    """``readers`` run a query, and are named by the module that they need."""

    def read_all(read: Callable[[str], pa.Table]) -> dict[str, pa.Table]:
        return {table: read(f'SELECT * FROM {table}') for table in shop}

    installed = [x for x in readers if x != 'pandas' and find_spec(x)]
    return Case(
        f'read_database, {name}',
        f'{len(shop["orders"]):,} orders',
        partial(read_database, source),
        {
            peer: partial(find_parents, partial(read_all, readers[peer]))
            for peer in installed or ['pandas']
        },
    )


def _readers(url: str, driver: str, address: str) -> dict[str, Callable]:
    return {
        'connectorx': partial(_with_connectorx, url),
        driver: partial(_with_adbc, driver, address),
        'pandas': partial(_with_pandas, url),
    }


def sqlite(size: float, folder: Path) -> Iterator[Case]:
    shop, path = (
        generate_shop(round(SHOP_CUSTOMERS * size)),
        folder / 'shop.db',
    )
    with contextlib.closing(sqlite3.connect(path)) as connection:
        for name, frame in shop.items():
            frame.to_sql(name, connection, index=False)
    readers = _readers(f'sqlite:///{path}', 'adbc_driver_sqlite', str(path))
    yield _case('SQLite', shop, path, readers)


def postgresql(size: float, folder: Path) -> Iterator[Case]:
    if (programs := postgres.find_programs()) is None:
        return
    sa, password = import_module('sqlalchemy'), secrets.token_hex()
    shop = generate_shop(round(SHOP_CUSTOMERS * size))
    with postgres.new_server(programs, password) as port:
        url = f'postgresql://{postgres.OWNER}:{password}@127.0.0.1:{port}/postgres'
        with sa.create_engine(
            url, poolclass=sa.NullPool
        ).begin() as connection:
            cursor = connection.connection.cursor()
            for name, frame in shop.items():
                frame.head(0).to_sql(name, connection, index=False)
                with cursor.copy(f'COPY {name} FROM STDIN CSV') as copy:
                    copy.write(frame.to_csv(header=False, index=False))
        readers = _readers(url, 'adbc_driver_postgresql', url)
        yield _case('PostgreSQL', shop, url, readers)


def duckdb(size: float, folder: Path) -> Iterator[Case]:
    connect, path = import_module('duckdb').connect, folder / 'shop.duckdb'
    shop = generate_shop(round(SHOP_CUSTOMERS * size))
    with connect(path) as connection:
        for name, frame in shop.items():
            connection.from_df(frame).create(name)

    def read(query: str) -> pa.Table:
        with connect(path, read_only=True) as connection:
            return pa.table(connection.sql(query))

    yield _case('DuckDB', shop, path, {'duckdb': read})


STEPS = {step.__name__: step for step in (sqlite, postgresql, duckdb)}
