"""Writes a command's files, and replaces earlier ones only if asked to."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from bestow_pyg.utils.files import check_writable, is_stream, replacing
from bestow_pyg.utils.warn import warn

if TYPE_CHECKING:
    import pandas as pd

MODEL, PREDICTIONS, REPORT = 'model', 'predictions.csv', 'report.html'
RECOMMENDATIONS = 'recommendations.csv'

_PARQUET = '.parquet', '.pq'
_CHUNK_CELLS = 2**22
_FORMULA = re.compile(r'\s*[-=+@]|[\t\r]')
# A sign alone, a number or a phone number: none can call a function.
_HARMLESS = re.compile(
    r'[-+]|[-+](\d+([.,]\d+)*|\.\d+)([eE][-+]?\d+)?|\+\d[\d ()/.-]{6,}', re.A
)


def check_run_folder(
    folder: Path,
    overwrite: bool,
    extra: Iterable[str] = (),
    source: str | None = None,
) -> None:
    """Raises, before any work, if the run could not be written."""
    if (
        source
        and folder.is_dir()
        and folder.resolve() == Path(source).resolve()
    ):
        raise ValueError(
            f'{folder} is the source, where {PREDICTIONS} would be read as a '
            f'table. Choose another --out.'
        )
    tables = _in_both_formats(PREDICTIONS)
    for name in (MODEL, *tables, REPORT, *_in_both_formats(*extra)):
        if (folder / name).exists() and not overwrite:
            raise FileExistsError(
                f'{folder} already holds {name}. Choose another --out, or '
                f'pass --overwrite to replace the earlier run.'
            )
    check_writable(folder)
    for name in *tables, REPORT:
        check_file(folder / name, overwrite, [source])

    from bestow_pyg.serialization import check_destination

    check_destination(folder / MODEL)


def table_name(name: str, parquet: bool) -> str:
    return name.replace('.csv', '.parquet') if parquet else name


def _in_both_formats(*names: str) -> list[str]:
    return [*dict.fromkeys([*names, *(table_name(x, True) for x in names)])]


def holds_links(run: Path) -> bool:
    """Whether a run, or a model's folder, is of recommendations."""
    from bestow_pyg.serialization import saved_parts

    return any('links' in saved_parts(x) for x in (run / MODEL, run))


def check_table_file(
    path: Path, overwrite: bool, inputs: Iterable[str | None]
) -> None:
    """Raises, before any work, if :func:`write_table` would."""
    if path.suffix.lower() not in ('.csv', '.txt', '', *_PARQUET):
        raise ValueError(
            f'--out must name a CSV or Parquet file, such as {PREDICTIONS}, '
            f'but it is {path}.'
        )
    check_file(path, overwrite, inputs)


def check_file(
    path: Path, overwrite: bool, inputs: Iterable[str | None]
) -> None:
    if path.is_dir():
        raise ValueError(
            f'{path} is a folder, but a file is to be written there. Choose '
            f'another --out.'
        )
    if path.resolve() in [Path(x).resolve() for x in filter(None, inputs)]:
        raise ValueError(f'{path} is an input. Choose another --out.')
    if path.exists() and not overwrite:
        raise FileExistsError(
            f'{path} already exists. Choose another --out, or pass '
            f'--overwrite to replace it.'
        )
    if not is_stream(path):
        check_writable(path.resolve().parent)


@contextmanager
def replacing_model(folder: Path) -> Iterator[None]:
    """Sets an earlier run's predictions and report aside meanwhile.

    So no crash leaves them beside a model that they do not describe. They
    come back if the model cannot be written.
    """
    names = [PREDICTIONS, REPORT, *[RECOMMENDATIONS] * holds_links(folder)]
    paths = [(folder / name).resolve() for name in _in_both_formats(*names)]
    aside = {path: path.with_name(f'{path.name}.replaced') for path in paths}
    moved = []
    try:
        for path in filter(Path.is_file, paths):
            path.replace(aside[path])
            moved.append(path)
        yield
    except OSError:
        for path in moved:
            aside[path].replace(path)
        raise
    for path in aside.values():
        path.unlink(missing_ok=True)


def write_table(table: 'pd.DataFrame', path: Path) -> None:
    """Writes Parquet, or a CSV in which a spreadsheet finds no formula."""
    is_parquet = path.suffix.lower() in _PARQUET
    with replacing(path) as draft, draft.open('wb') as file:
        changed = (_write_parquet if is_parquet else _write_csv)(table, file)
    if changed:
        warn(
            f'In {path}, {changed:,} cells have an apostrophe in front, since '
            f'a spreadsheet would run them as formulas. To get them as they '
            f'are, use bestow fit with --parquet, or bestow predict with '
            f'--out predictions.parquet.'
        )


def _chunks(table: 'pd.DataFrame') -> Iterator['pd.DataFrame']:
    size = _CHUNK_CELLS // table.shape[1] + 1
    for start in range(0, max(len(table), 1), size):
        yield table.iloc[start : start + size]


def _write_csv(table: 'pd.DataFrame', file: BinaryIO) -> int:
    """Returns how many cells it escaped."""
    header: list[str] | bool = [*map(_escape, table)]
    texts = [cells for _, cells in table.items() if cells.dtype.kind in 'OU']
    # Excel reads other letters correctly only after a byte-order mark.
    if not all(str(text).isascii() for text in chain(table, *texts)):
        file.write(codecs.BOM_UTF8)
    changed = 0
    for chunk in _chunks(table):
        words = chunk.select_dtypes(exclude='number').map(str, 'ignore')
        escaped = words.map(_escape, 'ignore')
        changed += int(((words != escaped) & words.notna()).sum().sum())
        text = chunk.assign(**dict(escaped.items())).to_csv(
            index=False, header=header, lineterminator='\r\n'
        )
        file.write(text.encode())
        header = False
    return changed


def _write_parquet(table: 'pd.DataFrame', file: BinaryIO) -> int:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pandas.api.types import infer_dtype

    # A column of Parquet has one type.
    mixed = {
        name: cells.map(str, 'ignore')
        for name, cells in table.items()
        if infer_dtype(cells).startswith('mixed')
    }
    table = table.assign(**mixed)
    schema = pa.Schema.from_pandas(table, preserve_index=False)
    with pq.ParquetWriter(file, schema) as writer:
        for chunk in _chunks(table):
            writer.write_table(
                pa.Table.from_pandas(chunk, schema, preserve_index=False)
            )
    return 0


def _escape(text: str) -> str:
    is_formula = _FORMULA.match(text) and not _HARMLESS.fullmatch(text)
    return f"'{text}" if is_formula else text
