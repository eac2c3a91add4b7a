"""A Parquet file, a folder of its parts, or a Delta table."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path

import numpy as np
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
_BATCH_ROWS = 2**17
_LITTLE_AHEAD = {'batch_readahead': 1, 'fragment_readahead': 1}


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
            size, schema = file.metadata.num_rows, file.schema_arrow
            read = file.read, partial(file.iter_batches, _BATCH_ROWS)
            return _read_columns(name, size, schema, unread, *read)
    except (pa.ArrowException, OSError) as error:
        raise damaged(name, 'Parquet file', error) from error


def read_folder(folder: Path, unread: Collection[str] = ()) -> pd.DataFrame:
    if is_delta(folder):
        return _read_delta(folder, unread)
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
        read = dataset.to_table, partial(dataset.to_batches, **_LITTLE_AHEAD)
        size = dataset.count_rows()
        return _read_columns(folder.name, size, schema, unread, *read)
    except (pa.ArrowException, OSError) as error:
        raise damaged(folder.name, 'Parquet data set', error) from error


def _read_delta(folder: Path, unread: Collection[str]) -> pd.DataFrame:
    deltalake = import_extra('deltalake', 'delta')
    try:
        table = deltalake.DeltaTable(folder.resolve())

        def scan(columns: list[str] | None) -> pa.RecordBatchReader:
            found = table.scan(columns, session_config=_IN_ORDER)
            return pa.RecordBatchReader.from_stream(found)

        return _read_columns(
            folder.name,
            table.count(),
            scan(None).schema,
            unread,
            lambda columns: scan(columns).read_all(),
            scan,
        )
    except MemoryError:
        raise
    # The library meets a damaged table with errors of every type.
    except Exception as error:
        raise damaged(folder.name, 'Delta table', error) from error


def _read_columns(
    name: str,
    size: int,
    schema: pa.Schema,
    unread: Collection[str],
    read_all: Callable[..., pa.Table],
    read_batches: Callable[..., Iterable[pa.RecordBatch]],
) -> pd.DataFrame:
    index = (schema.pandas_metadata or {}).get('index_columns', [])
    kept = [x for x in schema.names if x not in unread or x in index]
    check_memory(name, size * len(kept or schema))
    columns = kept if 0 < len(kept) < len(schema) else None
    table = (
        _gathered(read_batches(columns=columns), size)
        if is_long(size)
        else None
    )
    frame = _to_pandas(read_all(columns=columns) if table is None else table)
    names = [x for x in schema.names if x not in index]
    return with_empty_columns(frame, names) if columns else frame


def _gathered(batches: Iterable[pa.RecordBatch], size: int) -> pa.Table | None:
    """Gives each column of numbers one buffer, which pandas need not copy.

    It gives ``None`` unless there are ``size`` rows, as the metadata says.
    """
    chunks: dict[int, list[pa.Array]] = defaultdict(list)
    whole: dict[int, np.ndarray] = {}
    done = 0
    for batch in filter(len, batches):
        if done + len(batch) > size:
            return None
        for place, cells in enumerate(batch.columns):
            if _is_number(cells.type) and not cells.null_count:
                width = cells.type.byte_width
                if place not in whole:
                    whole[place] = np.empty((size, width), np.uint8)
                part = whole[place][done : done + len(cells)]
                raw = cells.view(f'int{8 * width}').to_numpy()
                part[:] = raw.view(np.uint8).reshape(part.shape)
                cells = _over(part, cells.type)
            chunks[place].append(cells)
        done += len(batch)
    if done < size:
        return None
    for place, raw in whole.items():
        if not any(cells.null_count for cells in chunks[place]):
            chunks[place] = [_over(raw, chunks[place][0].type)]
    columns = [*map(pa.chunked_array, chunks.values())]
    return pa.Table.from_arrays(columns, schema=batch.schema)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp
    return any(test(kind) for test in tests)


def _over(raw: np.ndarray, kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(raw), [None, pa.py_buffer(raw)])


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
