"""What every SQL database shares: its tables' names, keys and links."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeAlias

import pandas as pd
from pandas.api.types import infer_dtype

from bestow_pyg.tables.notes import Notes, quote
from bestow_pyg.tables.schema.roles import ForeignKey, Roles
from bestow_pyg.tables.sources.frames import with_empty_columns

# A table's schema, which is None for the default one, and its name.
Address: TypeAlias = tuple[str | None, str]
ReadTable: TypeAlias = tuple[str, pd.DataFrame, Roles]
# For a table's name, the columns that need not be read; None for no table.
Unread: TypeAlias = Callable[[str], Collection[str] | None]


class UnreadableTableError(Exception):
    """One table or view failed, and the others can still be read."""


@dataclass(frozen=True)
class Reference:
    """A foreign key, as the catalogue has it."""

    columns: list[str]
    parent: Address
    parent_columns: list[str]


@dataclass(frozen=True)
class SqlTable:
    """A table's rows, and what the catalogue says of it.

    Attributes:
        columns: All of them, also those that ``rows`` lacks.
        caseless: Those that compare equal in any letter case.
    """

    rows: pd.DataFrame
    columns: list[str]
    key: list[str]
    references: list[Reference]
    caseless: set[str] = field(default_factory=set)


def read_each(
    addresses: Sequence[Address],
    read: Callable[[Address, Collection[str]], SqlTable],
    unread: Unread,
    notes: Notes,
) -> list[ReadTable]:
    """The wanted tables. One that cannot be read is named and skipped."""
    uses = Counter(name for _, name in addresses)
    names, tables = {}, {}
    for schema, own in addresses:
        name = f'{schema}.{own}' if schema and uses[own] > 1 else own
        if (skipped := unread(name)) is None:
            continue
        try:
            tables[name] = read((schema, own), skipped)
            names[schema, own] = name
        except UnreadableTableError as error:
            notes.warn(
                f'The table {quote(name)} is not used, as it could not be '
                f'read: {error}. Mend it, or leave it out in the schema.'
            )
    links = {name: _links(name, tables[name], names, notes) for name in tables}
    for address, name in names.items():
        table = tables[name]
        skipped = {*table.columns} - {*table.rows}
        if skipped and (needed := skipped & _key_columns(name, table, links)):
            tables[name] = table = read(address, skipped - needed)
        with_empty_columns(table.rows, table.columns)
    pairs = list(_caseless_pairs(tables, links))
    # A key that changes may itself be what another column points to.
    for _ in pairs:
        if not sum(_respell(*pair) for pair in pairs):
            break
    return [
        (name, x.rows, Roles(key=x.key or None, links=links[name] or None))
        for name, x in tables.items()
    ]


def _links(
    name: str, table: SqlTable, names: dict[Address, str], notes: Notes
) -> list[ForeignKey]:
    links = []
    for reference in table.references:
        at, parent = reference.parent
        # SQLite and DuckDB keep the letter case in which it was typed.
        found = names.get((at, parent)) or next(
            (
                known
                for (where, own), known in names.items()
                if at in (where, None) and own.lower() == parent.lower()
            ),
            None,
        )
        columns = reference.columns
        if found:
            links.append(ForeignKey(columns, found, reference.parent_columns))
        else:
            notes.append(
                f'{name}: {quote(",".join(columns))} is no link, as the table '
                f'{quote(parent)} is not read.'
            )
    return sorted(links, key=lambda x: table.columns.index(x.columns[0]))


def _key_columns(
    name: str, table: SqlTable, links: dict[str, list[ForeignKey]]
) -> set[str]:
    """Those of its key, of its links, and those that links point to."""
    found = {*table.key, *(x for link in links[name] for x in link.columns)}
    for link in chain(*links.values()):
        if link.parent == name:
            found.update(link.parent_columns)
    return {x for x in table.columns if x.lower() in map(str.lower, found)}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def to_read(columns: Iterable[str], unread: Collection[str]) -> list[str]:
    """A query needs a column, so all are read where none is wanted."""
    return [x for x in columns if x not in unread] or list(columns)


def _caseless_pairs(
    tables: dict[str, SqlTable], links: dict[str, list[ForeignKey]]
) -> Iterator[tuple[pd.DataFrame, str, pd.DataFrame, str]]:
    """Each column that may point to a caseless key, and that key."""
    for name, table in tables.items():
        undeclared = table.caseless - {*([] if table.key[1:] else table.key)}
        for link in links[name]:
            parent = tables[link.parent]
            held = link.parent_columns or parent.key
            for column, key in zip(link.columns, held, strict=False):
                undeclared.discard(column)
                if key in parent.caseless:
                    yield table.rows, column, parent.rows, key
        # A view declares no foreign key.
        for parent in tables.values():
            if len(parent.key) == 1 and parent.key[0] in parent.caseless:
                for column in undeclared:
                    yield table.rows, column, parent.rows, parent.key[0]


def _respell(
    rows: pd.DataFrame, column: str, parent: pd.DataFrame, key: str
) -> bool:
    """Spells ``column`` as ``key`` does. Returns whether a cell changed."""
    cells, keys = rows[column], parent[key].dropna()
    if not infer_dtype(cells) == infer_dtype(keys) == 'string':
        return False
    spellings = keys.set_axis(keys.str.lower())
    spellings = spellings[~spellings.index.duplicated(keep=False)]
    found = cells[~cells.isin(keys)].str.lower().map(spellings).dropna()
    if len(found):
        rows.loc[found.index, column] = found
    return len(found) > 0
