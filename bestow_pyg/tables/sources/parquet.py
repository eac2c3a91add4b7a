"""A Parquet file, a folder of its parts, or a Delta table."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from bestow_pyg.data.sizes import is_long
from bestow_pyg.tables.cells.sheets import check_memory, damaged
from bestow_pyg.tables.sources.frames import (
    with_empty_columns,
    with_plain_types,
)
from bestow_pyg.utils.extras import import_extra

# As nanoseconds, Spark's timestamps would wrap around after the year 2262.
_INT96 = {'coerce_int96_timestamp_unit': 'us'}
# Several threads would give the rows in another order each time.
_IN_ORDER = {'datafusion.execution.target_partitions': 1}


def read_file(
    source: bytes | Path, name: str, unread: Collection[str] = ()
) -> pd.DataFrame:
    """The ``unread`` columns are there, but empty."""
    opened = (
        pa.BufferReader(source)
        if isinstance(source, bytes)
        else source.open('rb')
    )
    try:
        with opened:
            file = pyarrow.parquet.ParquetFile(opened, **_INT96)
            check_memory(
                name, file.metadata.num_rows * file.metadata.num_columns
            )
            return _read_columns(file.read, file.schema_arrow, unread)
    except (pa.ArrowException, OSError) as error:
        raise damaged(name, 'Parquet file', error) from error


def read_folder(folder: Path, unread: Collection[str] = ()) -> pd.DataFrame:
    if is_delta(folder):
        return _read_delta(folder)
    if not (parts := parquet_parts(folder)):
        raise ValueError(
            f'{folder.name} is a folder with no Parquet files. Name one file '
            f'in it, or pass a folder of several tables to read_database.'
        )
    for part in {Path(part).parent for part in parts}:
        refuse_superseded(part)
    return _read_parts(parts, folder, unread)


def is_delta(folder: Path) -> bool:
    return (folder / '_delta_log').is_dir()


def refuse_superseded(folder: Path) -> None:
    """Raises if a log decides which of the folder's files still count."""
    for root in folder.resolve(), *folder.resolve().parents:
        if is_delta(root):
            raise ValueError(
                f'The files in {folder.name} belong to a Delta table, and '
                f'some may be superseded. Name that table: {root}.'
            )
        is_iceberg = any(root.glob('metadata/*.metadata.json'))
        if is_iceberg or (root / '.hoodie').is_dir():
            raise ValueError(
                f'{root.name} is {"an Iceberg" if is_iceberg else "a Hudi"} '
                f'table, whose files may be superseded. Read it with its own '
                f'library, and pass the frame.'
            )


def parquet_parts(folder: Path) -> list[str]:
    """The files of a Parquet data set, with part 2 before part 10."""
    parts = [
        str(path)
        for path in folder.rglob('*')
        if path.is_file()
        and (
            path.suffix.lower() in ('.parquet', '.pq')
            or folder.suffix.lower() == '.parquet'
        )
        and not any(p[0] in '._' for p in path.relative_to(folder).parts)
    ]
    return sorted(
        parts, key=lambda p: re.sub(r'\d+', lambda n: n[0].zfill(20), p)
    )


def _read_parts(
    parts: list[str], folder: Path, unread: Collection[str]
) -> pd.DataFrame:
    options = {
        'format': pyarrow.dataset.ParquetFileFormat(**_INT96),
        'partitioning': 'hive',
        'partition_base_dir': str(folder),
    }
    try:
        dataset = pyarrow.dataset.dataset(parts, **options)
        schemas = [part.physical_schema for part in dataset.get_fragments()]
        if len({frozenset(schema.names) for schema in schemas}) > 1:
            raise ValueError(
                f'The Parquet files in {folder.name} have different columns, '
                f'so they are not parts of one table. Name one of them.'
            )
        schema = pa.unify_schemas(
            [dataset.schema, *schemas], promote_options='permissive'
        )
        dataset = pyarrow.dataset.dataset(parts, schema, **options)
        check_memory(folder.name, dataset.count_rows() * len(schema))
        return _read_columns(dataset.to_table, schema, unread)
    except (pa.ArrowException, OSError) as error:
        raise damaged(folder.name, 'Parquet data set', error) from error


def _read_delta(folder: Path) -> pd.DataFrame:
    deltalake = import_extra('deltalake', 'delta')
    try:
        table = deltalake.DeltaTable(folder.resolve())
        check_memory(folder.name, table.count() * len(table.schema().fields))
        return _to_pandas(pa.table(table.scan(session_config=_IN_ORDER)))
    except MemoryError:
        raise
    # The library meets a damaged table with errors of every type.
    except Exception as error:
        raise damaged(folder.name, 'Delta table', error) from error


def _read_columns(
    read: Callable[..., pa.Table], schema: pa.Schema, unread: Collection[str]
) -> pd.DataFrame:
    index = (schema.pandas_metadata or {}).get('index_columns', [])
    kept = [x for x in schema.names if x not in unread or x in index]
    if len(kept) in (0, len(schema)):
        return _to_pandas(read())
    names = [x for x in schema.names if x not in index]
    return with_empty_columns(_to_pandas(read(columns=kept)), names)


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    """It may empty ``table``."""
    # A long table's columns stay apart, so that each is freed on its own.
    apart = is_long(len(table))
    table = with_plain_types(table)
    frame = table.to_pandas(
        integer_object_nulls=True, split_blocks=apart, self_destruct=apart
    )
    if apart:
        pa.default_memory_pool().release_unused()
    return frame
