"""A PostgreSQL table through COPY, with no Python object for a plain cell."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bestow_pyg.tables.sources.sql.catalogue import (
    Address,
    UnreadableTableError,
)
from bestow_pyg.tables.sources.sql.rows import Part, as_part, from_parts

_BLOCK_BYTES = 1 << 22
_TYPES = {
    **dict.fromkeys(['int2', 'int4', 'int8'], pa.int64()),
    **dict.fromkeys(['float4', 'float8'], pa.float64()),
    **dict.fromkeys(['text', 'varchar', 'bpchar'], pa.large_string()),
    'bool': pa.bool_(),
    'date': pa.date32(),
    'timestamp': pa.timestamp('us'),
    'timestamptz': pa.timestamp('us', 'UTC'),
}


def copy_rows(
    connection: Any, address: Address, names: list[str], condition: str
) -> pd.DataFrame:
    """The rows, by a connection of psycopg, within its transaction.

    Raises:
        UnreadableTableError: On any odd cell, such as an infinite date.
    """
    import psycopg
    from psycopg.sql import Identifier

    if connection.info.encoding != 'utf-8' or not names:
        raise UnreadableTableError
    columns = ', '.join(Identifier(x).as_string(connection) for x in names)
    table = Identifier(*filter(None, address)).as_string(connection)
    query = f'SELECT {columns} FROM {table} WHERE {condition or "true"}'
    parts: list[list[Part]] = [[] for _ in names]
    try:
        with connection.cursor() as cursor:
            # Workers would give the rows in another order each time.
            cursor.execute('SET LOCAL max_parallel_workers_per_gather = 0')
            cursor.execute(f'{query} LIMIT 0')
            oids = [column.type_code for column in cursor.description]
            with cursor.copy(f'COPY ({query}) TO STDOUT CSV') as copy:
                for block in _blocks(copy):
                    found = _parse(block, oids, connection)
                    for own, part in zip(parts, found, strict=True):
                        own.append(part)
    except (psycopg.Error, ValueError, NotImplementedError):
        raise UnreadableTableError from None
    return from_parts(parts, names)


def _blocks(copy: Any) -> Iterator[bytearray]:
    """Whole rows, below a line that keeps a first cell's byte-order mark."""
    server, block = copy.connection.pgconn, bytearray(b'\n')
    while True:
        # psycopg's own loop is far slower, so it is only used to wait.
        size, row = server.get_copy_data(1)
        if size < 0:
            results = list(iter(server.get_result, None))
            if any(result.error_message for result in results):
                raise UnreadableTableError
            break
        if not size and not (row := copy.read()):
            break
        block += row
        if len(block) > _BLOCK_BYTES:
            yield block
            block = bytearray(b'\n')
    if len(block) > 1:
        yield block


def _parse(block: bytearray, oids: list[int], connection: Any) -> list[Part]:
    names = {info.oid: info.name for info in connection.adapters.types}
    kinds = [names.get(oid, '') for oid in oids]
    types = {
        str(x): _TYPES.get(kind, pa.binary()) for x, kind in enumerate(kinds)
    }
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            column_names=list(types), skip_rows=1, block_size=len(block) + 1
        ),
        pyarrow.csv.ParseOptions(
            newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[''],
            true_values=['t'],
            false_values=['f'],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [
        _as_part(cells.combine_chunks(), kind, oid, connection)
        for cells, kind, oid in zip(table.columns, kinds, oids, strict=True)
    ]


def _as_part(cells: pa.Array, kind: str, oid: int, connection: Any) -> Part:
    from psycopg.adapt import Transformer
    from psycopg.pq import Format

    if cells.null_count == len(cells):
        return pa.nulls(len(cells))
    if kind in _TYPES:
        return cells
    if kind == 'numeric':
        text = pc.replace_substring_regex(
            cells.cast(pa.string()), r'\.0+$', ''
        )
        has_fractions = pc.any(pc.match_substring(text, '.')).as_py()
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64() if has_fractions else pa.int64())
    load = Transformer(connection).get_loader(oid, Format.TEXT).load
    return as_part([None if x is None else load(x) for x in cells.to_pylist()])
