"""Opening a frame, a graph, or a file of any kind."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import scipy

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.tables.cells.sheets import (
    FileFormat,
    Sheet,
    check_memory,
    check_width,
    damaged,
    named_sheet,
)
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.sources import parquet
from bestow_pyg.tables.sources.credentials import refuse_credentials
from bestow_pyg.tables.sources.delimited import RaggedRows, decode, split_text
from bestow_pyg.tables.sources.frames import as_pandas, with_native_types
from bestow_pyg.tables.sources.graphs import formats
from bestow_pyg.tables.sources.graphs.networks import (
    GraphTables,
    from_matrix,
    from_networkx,
)
from bestow_pyg.tables.sources.long_text import read_in_blocks
from bestow_pyg.tables.sources.sql.urls import database_kind
from bestow_pyg.tables.sources.workbooks import WORKBOOK_SUFFIX, read_sheet
from bestow_pyg.utils.extras import is_instance

if TYPE_CHECKING:
    from networkx import Graph
    from scipy.sparse import sparray
    from torch import Tensor
else:
    # Few sources need these, which are slow to import.
    Graph = Tensor = sparray = Any

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Graph
EdgeSource: TypeAlias = Source | np.ndarray | Tensor | sparray
Opened: TypeAlias = Sheet | RaggedRows | GraphTables

_WORKBOOK = re.compile(f'(.*{WORKBOOK_SUFFIX})(?:#(.+))?', re.I | re.S)
_COMPRESSIONS: dict[str, tuple[str, Any]] = {
    '.gz': ('gzip', gzip.open),
    '.bz2': ('bzip2', bz2.open),
    '.xz': ('xz', lzma.open),
}


def as_sheet(opened: Opened) -> Sheet:
    """The source as a sheet. For a graph, that is its node table."""
    if isinstance(opened, RaggedRows):
        return opened.to_sheet()
    sheet = opened.nodes if isinstance(opened, GraphTables) else opened
    check_width(sheet.name, sheet.cells.shape[1])
    return sheet


def open_source(
    source: EdgeSource,
    role: str,
    notes: Notes,
    given: FileFormat,
    earlier: FileFormat,
    unread: Collection[str] = (),
    header: Sequence[str] = (),
) -> Opened:
    """Opens ``source``, with no assumption about its shape.

    Args:
        role: What messages call the table, such as ``'node'``.
        given: What the user says of its format.
        earlier: The format of an earlier file, which is tried first.
        unread: Columns whose cells are not needed. Parquet and a long
            text file leave them empty.
        header: The names by which a text file's header is found.
    """
    if not isinstance(source, str | os.PathLike):
        return _from_object(source, role, notes)
    workbook = _WORKBOOK.fullmatch(os.fspath(source))
    path = Path(workbook[1] if workbook else source).expanduser()
    if not path.exists():
        refuse_credentials(source, f'The source of the {role} table')
    if path.is_dir():
        return _from_frame(parquet.read_folder(path, unread), path.name)
    if database_kind(path):
        raise ValueError(
            f'{path.name} is a database, and not one table. Pass it as the '
            f'first argument of read_database.'
        )
    is_parquet = path.suffix.lower() in ('.parquet', '.pq')
    if is_parquet and path.is_file():
        return _from_frame(
            parquet.read_file(path, path.name, unread), path.name
        )
    name = path.name

    def split(text: str, notes: Notes) -> RaggedRows:
        return split_text(
            text, name, given.separator, notes, earlier.separator
        )

    if path.stat().st_size > SIZES.text_block_bytes and not workbook:
        told = Notes()
        with _opened(path) as file:
            rows = read_in_blocks(
                file, lambda top: split(top, told), unread, header
            )
        if rows:
            for note in told:
                notes.append(note)
            return rows
    content = _read_bytes(path)
    if workbook:
        return read_sheet(content, name, workbook[2], role, notes)
    if is_parquet or content[:4] == content[-4:] == b'PAR1':
        return _from_frame(parquet.read_file(content, name), name)
    if role == 'edge' and path.suffix.lower() in ('.npy', '.npz'):
        return _from_numpy_file(content, path)
    if network := formats.read_xml(content, name, notes):
        return network
    text = decode(content, name, given.encoding or earlier.encoding, notes)
    if network := formats.read_text(text, name, notes):
        return network
    return split(text, notes)


def _from_object(source: Any, role: str, notes: Notes) -> Sheet | GraphTables:
    name = f'The {role} table'
    if (frame := as_pandas(source)) is not None:
        return _from_frame(frame, name)
    if is_instance(source, 'networkx', 'Graph'):
        return from_networkx(source, 'The graph', notes)
    if role == 'edge' and scipy.sparse.issparse(source):
        return from_matrix(source, name)
    if role == 'edge' and is_instance(source, 'torch', 'Tensor'):
        source = source.detach().cpu().numpy()
    if role == 'edge' and isinstance(source, np.ndarray):
        return _from_array(source, name)
    came = 'missing' if source is None else f'a {type(source).__name__}'
    raise TypeError(
        f'{name} is {came}. Expected a pandas, Polars or Arrow frame, a '
        f'networkx graph, or the path of a file.'
    )


def _from_array(array: np.ndarray, name: str) -> Sheet | GraphTables:
    if array.ndim != 2:
        raise ValueError(
            f'{name} has the shape {array.shape}. Expected [2, edges], '
            f'[edges, 2] or [nodes, nodes].'
        )
    height, width = array.shape
    if height == width > 3:
        return from_matrix(array, name)
    return named_sheet(name, pd.DataFrame(array.T if height == 2 else array))


def _from_numpy_file(content: bytes, path: Path) -> Sheet | GraphTables:
    file, is_sparse = io.BytesIO(content), path.suffix.lower() == '.npz'
    try:
        if is_sparse:
            with zipfile.ZipFile(file) as archive:
                size = sum(part.file_size for part in archive.infolist())
            check_memory(path.name, size)
            file.seek(0)
        array = (scipy.sparse.load_npz if is_sparse else np.load)(file)
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        kind = 'sparse matrix' if is_sparse else 'array of numbers'
        raise damaged(path.name, kind, error) from error
    return (from_matrix if is_sparse else _from_array)(array, path.name)


def _read_bytes(path: Path) -> bytes:
    check_memory(path.name, path.stat().st_size)
    if path.suffix.lower() not in _COMPRESSIONS:
        return path.read_bytes()
    content = bytearray()
    with _opened(path) as file:
        while block := file.read(1 << 24):
            content += block
            check_memory(path.name, len(content))
    return bytes(content)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with path.open('rb') as raw:
        if path.suffix.lower() not in _COMPRESSIONS:
            yield raw
            return
        kind, unzip = _COMPRESSIONS[path.suffix.lower()]
        try:
            with unzip(raw) as file:
                yield file
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise damaged(path.name, f'{kind} file', error) from error


def _from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    index = frame.index
    if index.dtype.kind not in 'iu' or index.name is not None:
        frame = frame.reset_index(drop=index.name in list(frame.columns))
        index = None
    elif index.equals(pd.RangeIndex(len(index))) or not index.is_unique:
        index = None
    return named_sheet(name, with_native_types(frame), index)
