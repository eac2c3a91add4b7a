"""From a file to its cells, before any of them has a meaning."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet

from bestow_pyg.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from bestow_pyg.data.tables.cells import TEXT, spell_value
from bestow_pyg.data.tables.notes import Notes, listing, option, quote
from bestow_pyg.extras import import_extra

Source = str | os.PathLike[str] | pd.DataFrame

COMMENT_MARKS = ('#', '%')
# In order of preference: commas also turn up inside numbers and sentences.
_SEPARATORS = ('\t', ';', '|', ',', ' ')
_WORKBOOK = re.compile(r'(.*\.(?:xls[xmb]?|ods))(?:#(.+))?', re.I | re.S)
_MEMORY_PER_FILE_BYTE = 10
_CELLS_PER_CHUNK = 500_000


@dataclass(frozen=True)
class Sheet:
    """A table's cells, indexed by the row numbers that its author sees."""

    name: str
    cells: pd.DataFrame
    has_names: bool = False
    separator: str | None = None


def load(
    source: Source,
    role: str,
    notes: Notes,
    encoding: str | None = None,
    separator: str | None = None,
) -> Sheet:
    """Opens the table that holds the ``role``: node, edge or split."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f'the {role} table')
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
    text = _decode(content, path.name, encoding, notes)
    return _from_text(text, path.name, separator, notes)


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


def _check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f'{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. '
            f'Remove some, or pass them as a sparse data.x.'
        )


def _damaged(name: str, kind: str, error: Exception) -> ValueError:
    return ValueError(
        f'{name} is not a readable {kind} ({error}). Export it again.'
    )


def _from_frame(frame: pd.DataFrame, name: str) -> Sheet:
    _check_width(name, frame.shape[1])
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


def _decode(
    content: bytes, name: str, encoding: str | None, notes: Notes
) -> str:
    found = charset_normalizer.from_bytes(
        content,
        cp_isolation=[encoding] if encoding else ['utf8', 'utf16', 'cp1252'],
        threshold=10,
        preemptive_behaviour=False,
    ).best()
    if found is None or '\0' in str(found):
        raise ValueError(
            f'{name} is not text in {encoding or "UTF-8, UTF-16 or cp1252"}. '
            f'Expected CSV, TSV, .parquet, .xlsx or .gz. If it is text, pass '
            f'{option("encoding")}.'
        )
    if found.encoding == 'cp1252' and not encoding:
        notes.append(
            f'{name} is read as Western European text (cp1252). If letters '
            f'look wrong, pass {option("encoding")}.'
        )
    return str(found)


def _from_text(
    text: str, name: str, separator: str | None, notes: Notes
) -> Sheet:
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        separator, text = separator or hint[1], text[hint.end() :]
    # The csv module keeps this limit for the whole process.
    previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        separator = separator or _find_separator(text)
        chunks = list(_chunks(text, name, separator))
    finally:
        csv.field_size_limit(previous_limit)
    if separator != ',':
        word = {'\t': 'tabs', ';': 'semicolons', ' ': 'spaces'}.get(separator)
        notes.append(f'{name} is separated by {word or quote(separator)}.')
    cells = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()
    cells.index += 1
    return Sheet(name, cells.astype(TEXT), separator=separator)


def _rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    if separator == ' ':
        text = text.replace('\t', ' ')
    return csv.reader(
        io.StringIO(text, newline=''),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
    )


def _find_separator(text: str) -> str:
    """The separator that cuts the most rows to one width.

    ``csv.Sniffer`` is misled by title rows and by decimal commas.
    """
    sample = text[: MAX_CELL_LENGTH - 1]

    def agreement(separator: str) -> float:
        widths = Counter(
            len(row)
            for row in islice(_rows(sample, separator, strict=False), 200)
            if any(map(str.strip, row))
            and not row[0].startswith(COMMENT_MARKS)
        )
        rows = max((n for width, n in widths.items() if width > 1), default=0)
        share = rows / max(widths.total(), 1)
        return share - 0.25 if separator == ' ' else share

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) > (0.5 if best == ' ' else 0) else ','


def _chunks(text: str, name: str, separator: str) -> Iterator[pd.DataFrame]:
    """Rows in blocks, so that few cells are Python objects at one time."""
    cells: list[str] = []
    widths: list[int] = []
    done = 0
    try:
        for row in _rows(text, separator, strict=True):
            cells += row
            widths.append(len(row))
            if len(cells) > _CELLS_PER_CHUNK:
                yield _rectangle(cells, widths, name)
                cells, widths, done = [], [], done + len(widths)
    except csv.Error as error:
        cause = (
            f'a cell of over {MAX_CELL_LENGTH:,} characters, the limit. '
            f'Shorten it, or close its quote'
            if 'field limit' in str(error)
            else 'a quote that does not end with its cell. Write a quote '
            'inside a cell twice, and put the whole cell in quotes'
        )
        number = done + len(widths) + 1
        raise ValueError(f'{name}, row {number} has {cause}.') from error
    if widths:
        yield _rectangle(cells, widths, name)


def _rectangle(cells: list[str], widths: list[int], name: str) -> pd.DataFrame:
    """Rows of ``widths`` cells each, with NA past the end of a short one."""
    _check_width(name, max(widths))
    flat, ends = pd.array(cells, TEXT), np.cumsum(widths)
    starts = ends - widths
    columns = {
        place: flat.take(
            np.where(starts + place < ends, starts + place, -1),
            allow_fill=True,
        )
        for place in range(max(widths))
    }
    return pd.DataFrame(columns, index=range(len(widths)))


def first_rows(sheet: Sheet, limit: int = 100) -> dict[int, list[str]]:
    """The top rows that hold anything, as text, by row number."""
    top = sheet.cells.head(limit)
    rows = ([*map(spell_value, row)] for row in top.to_numpy(object))
    return {n: row for n, row in zip(top.index, rows, strict=True) if any(row)}
