"""Opening a DataFrame, or a file of any kind, as a sheet."""

import gzip
import io
import os
import re
import zlib
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet

from bestow_pyg.extras import import_extra
from bestow_pyg.tables.delimited import decode, split_text
from bestow_pyg.tables.notes import Notes, listing, quote
from bestow_pyg.tables.sheets import Sheet, check_width

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_WORKBOOK = re.compile(r'(.*\.(?:xls[xmb]?|ods))(?:#(.+))?', re.I | re.S)
_MEMORY_PER_FILE_BYTE = 10


def load(
    source: Source,
    role: str,
    notes: Notes,
    encoding: str | None = None,
    separator: str | None = None,
) -> Sheet:
    """Opens the table that holds the ``role``: node, edge or split."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f'The {role} table')
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f'The {role} table must be a path or a DataFrame, but it is a '
            f'{type(source).__name__}.'
        )
    workbook = _WORKBOOK.fullmatch(os.fspath(source))
    path = Path(workbook[1] if workbook else source).expanduser()
    content = _read_bytes(path)
    if workbook:
        return _from_workbook(content, path.name, workbook[2], role, notes)
    if path.suffix.lower() in ('.parquet', '.pq') or (
        content[:4] == content[-4:] == b'PAR1'
    ):
        return _from_parquet(content, path.name)
    text = decode(content, path.name, encoding, notes)
    return split_text(text, path.name, separator, notes)


def _read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    _check_memory(path.name, size)
    if path.suffix.lower() != '.gz':
        return path.read_bytes()
    content = bytearray()
    try:
        with gzip.open(path) as file:
            while block := file.read(1 << 24):
                content += block
                _check_memory(path.name, len(content))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _damaged(path.name, 'gzip file', error) from error
    return bytes(content)


def _check_memory(name: str, size: int) -> None:
    needed = size * _MEMORY_PER_FILE_BYTE
    free = psutil.virtual_memory().available
    if needed > free:
        raise MemoryError(
            f'Reading {name} needs about {needed / 2**30:.1f} GiB or more, '
            f'but {free / 2**30:.1f} GiB is free. Use fewer rows or columns, '
            f'or build a Data object from arrays.'
        )


def _damaged(name: str, kind: str, error: Exception) -> ValueError:
    return ValueError(
        f'{name} is not a readable {kind} ({error}). Export it again.'
    )


def _from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    check_width(name, frame.shape[1])
    index = frame.index
    holds_ids = index.dtype.kind not in 'iu' or index.name is not None
    frame = frame.reset_index(
        drop=not holds_ids or index.name in list(frame.columns)
    )
    frame.index += 1
    return Sheet(name, frame, has_names=True)


def _from_parquet(content: bytes, name: str) -> Sheet:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        _check_memory(name, file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(name, 'Parquet file', error) from error
    return _from_frame(frame, name)


def _from_workbook(
    content: bytes, name: str, wanted: str | None, role: str, notes: Notes
) -> Sheet:
    calamine = import_extra('python_calamine', 'excel')
    try:
        book = calamine.load_workbook(io.BytesIO(content))
        titles = [
            sheet.name
            for sheet in book.sheets_metadata
            if wanted or sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        rows = {
            title: book.get_sheet_by_name(title).to_python(False)
            for title in titles
        }
    except calamine.CalamineError as error:
        raise _damaged(name, 'workbook', error) from error
    if wanted:
        chosen = [title for title in rows if title.lower() == wanted.lower()]
    else:
        tables = [t for t, r in rows.items() if len(r) > 1 and len(r[0]) > 1]
        named = [title for title in tables if role in title.lower()]
        chosen = named or tables or titles[:1]
    if len(chosen) != 1:
        raise ValueError(
            f'{name} has the sheets {listing(titles)}. Say which is the '
            f'{role} table by adding it to the path, as in {name}#SHEET.'
        )
    if len(titles) > 1:
        notes.append(f'{name}: the {role}s are on sheet {quote(chosen[0])}.')
    cells = pd.DataFrame(rows[chosen[0]], dtype=object)
    cells.index += 1
    return Sheet(name, cells)
