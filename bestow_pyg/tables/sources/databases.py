"""Which tables a source holds."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from bestow_pyg.tables.notes import Notes, listing, quote
from bestow_pyg.tables.schema.roles import Roles
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.sources.credentials import URL, refuse_credentials
from bestow_pyg.tables.sources.parquet import (
    is_delta,
    parquet_parts,
    refuse_superseded,
)
from bestow_pyg.tables.sources.sql import alchemy, duck
from bestow_pyg.tables.sources.sql.urls import database_kind
from bestow_pyg.tables.sources.workbooks import WORKBOOK_SUFFIX, list_sheets
from bestow_pyg.utils.extras import is_instance

_WORKBOOK = re.compile(f'{WORKBOOK_SUFFIX}$', re.I)
_TABLE = re.compile(r'\.((csv|tsv|tab|txt)(\.(gz|bz2|xz))?|parquet|pq)$', re.I)
_PROSE = re.compile(r'(readme|licen[cs]e|changelog)\b.*\.txt$', re.I)


@dataclass(frozen=True)
class Entry:
    """A table as its source gives it; ``catalogue`` is a database's own."""

    table: Table
    catalogue: Roles = field(default_factory=Roles)
    is_from_sql: bool = False
    unread: Collection[str] = ()


def list_tables(
    source: Any,
    unread: Callable[[str, Mapping[str, Table]], Collection[str] | None],
    notes: Notes,
) -> dict[str, Entry]:
    """The wanted tables of ``source``. Files are not opened yet.

    Args:
        unread: From a table's name and the ``Table`` of each that has one, to
            its columns that are not needed, or ``None`` if it is unwanted.
    """
    unwanted: list[str] = []
    given: dict[str, Table] = {}

    def skips(name: str) -> Collection[str] | None:
        if (columns := unread(name, given)) is None:
            unwanted.append(name)
        return columns

    if _is_database(source):
        read = duck.read if duck.is_duckdb(source) else alchemy.read
        entries = {
            name: Entry(Table(frame), catalogue, is_from_sql=True)
            for name, frame, catalogue in read(source, skips, notes)
        }
    else:
        for name, item in _named_sources(source, notes).items():
            given[str(name)] = _as_table(item)
        entries = {
            name: Entry(table, unread=columns)
            for name, table in given.items()
            if (columns := skips(name)) is not None
        }
    if unwanted:
        notes.append(f'Tables that are not used: {listing(unwanted)}.')
    if not entries and not unwanted:
        raise ValueError(
            'The source holds no tables. Expected CSV, TSV, Parquet or Excel '
            'files in a folder, or tables in a database or a dict.'
        )
    return entries


def holds_tables(source: str) -> bool:
    """Whether ``source`` is a SQL database, or a folder of several tables."""
    if not (folder := Path(source).expanduser()).is_dir():
        return _is_database(source)
    if is_delta(folder) or any(map(is_delta, folder.iterdir())):
        return not is_delta(folder)
    try:
        schemas = map(pyarrow.parquet.read_schema, parquet_parts(folder))
        return len({frozenset(schema.names) for schema in schemas}) != 1
    except pa.ArrowException:
        # The reader of single tables names the damage.
        return False


def is_table_file(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
    return is_delta(path) or bool(_TABLE.search(path.name) and path.is_file())


def _is_database(source: Any) -> bool:
    if duck.is_duckdb(source) or (
        isinstance(source, str) and URL.match(source)
    ):
        return True
    if isinstance(source, str | os.PathLike):
        refuse_credentials(source, 'The source is no file or folder, and')
        return database_kind(source) is not None
    return any(is_instance(source, 'sqlalchemy', x) for x in ('Engine', 'URL'))


def _named_sources(source: Any, notes: Notes) -> Mapping[Any, Any]:
    if isinstance(source, Mapping):
        return source
    if hasattr(source, 'table_dict'):
        return source.table_dict
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f'tables must be a dict of Tables, frames or paths by name, a '
            f'folder, a workbook, a SQLite or DuckDB file, or a SQLAlchemy '
            f'URL or engine, but it is a {type(source).__name__}.'
        )
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f'There is no file or folder {str(path)!r}.')
    if is_delta(path):
        return {path.resolve().name: path}
    if path.is_dir():
        refuse_superseded(path)
        return _from_folder(path, notes)
    if _WORKBOOK.search(path.name):
        return list_sheets(path, notes)
    if not _TABLE.search(path.name):
        raise ValueError(
            f'{path.name} is not a SQLite or DuckDB database, a workbook, or '
            f'a CSV, TSV or Parquet file. If it is one table, pass '
            f"{{'NAME': path}}."
        )
    return {_TABLE.sub('', path.name): path}


def _as_table(item: Any) -> Table:
    """A RelBench table declares its key, links and time, or their absence."""
    if not hasattr(item, 'fkey_col_to_pkey_table'):
        return item if isinstance(item, Table) else Table(item)
    return Table(
        item.df,
        key=item.pkey_col or (),
        time=item.time_col or False,
        links=item.fkey_col_to_pkey_table,
    )


def _from_folder(folder: Path, notes: Notes) -> dict[str, Path | str]:
    found: dict[str, Path | str] = {}
    others = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(('.', '~$')):
            continue
        tables: Mapping[str, Path | str] = {_TABLE.sub('', path.name): path}
        if _WORKBOOK.search(path.name):
            tables = list_sheets(path, notes)
            if len(tables) == 1:
                tables = {path.stem: next(iter(tables.values()))}
        elif not _is_table(path):
            others.append(path.name)
            continue
        for name, source in tables.items():
            if name in found:
                raise ValueError(
                    f'{Path(found[name]).name} and {Path(source).name} would '
                    f'both be the table {quote(name)}. Move or rename one.'
                )
            found[name] = source
    if others:
        notes.append(f'Not read, as they are not tables: {listing(others)}.')
    return found


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return is_delta(path) or any(path.rglob('*.parquet'))
    return bool(_TABLE.search(path.name)) and not _PROSE.match(path.name)
