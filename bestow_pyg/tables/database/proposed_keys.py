"""Each table's key, proposed from names and values."""

from collections.abc import Collection, Mapping

from bestow_pyg.tables.database import names
from bestow_pyg.tables.database.keys import Ids
from bestow_pyg.tables.database.opened import PROPOSED, OpenTable
from bestow_pyg.tables.headers import fold

_SAMPLE_SIZE = 2_000


def propose_keys(
    tables: Mapping[str, OpenTable], reserved: Mapping[str, Collection[str]]
) -> None:
    """Decides each undecided key, from the columns not ``reserved``."""
    folded = {name: [*map(fold, tables[name].columns)] for name in tables}
    for name, table in tables.items():
        if table.layout.key is not None:
            continue
        others = {other: folded[other] for other in tables if other != name}
        shared = {column for columns in others.values() for column in columns}
        taken = {*reserved[name], *table.layout.link_columns}
        free = [column for column in table.columns if column not in taken]
        key = _named_key(table, free, shared)
        key = key or _unique_column(table, free, shared, others)
        table.decide(PROPOSED, key=[key] if key else [])


def _named_key(
    table: OpenTable, free: list[str], shared: Collection[str]
) -> str | None:
    """A column named as this table's id. Its repeats are then errors."""
    by_name = {fold(column): column for column in free}
    own = names.key_names(table.name)
    is_parent = any(name in shared and names.may_be_id(name) for name in own)
    for name in ('id', 'uuid', *own):
        column = by_name.get(name)
        if column is None or _is_measured(ids := table.ids(column)):
            continue
        if not names.may_be_id(column):
            if ids.is_unique and (name in shared or column == free[0]):
                return column
        elif is_parent or len(ids.values) >= _fewest_distinct(len(table)):
            return column
    return None


def _unique_column(
    table: OpenTable,
    free: list[str],
    shared: Collection[str],
    others: Mapping[str, list[str]],
) -> str | None:
    """A column of distinct codes that is first, or that others also have."""
    foreign = {name for other in others for name in names.key_names(other)}
    firsts = {name for columns in others.values() for name in columns[:1]}
    for column in free:
        is_first = column == table.sheet.cells.columns[0]
        is_shared = fold(column) in shared
        is_source = is_shared and fold(column) not in firsts
        top = table.sheet.cells[column].head(_SAMPLE_SIZE)
        if (
            not (is_first or is_source)
            or not foreign.isdisjoint(names.endings(column))
            or names.is_edge_end(column)
            or top.nunique() < _fewest_distinct(len(top))
        ):
            continue
        ids = table.ids(column)
        if ids.kind == 'dates' or _is_measured(ids):
            continue
        is_code = ids.kind == 'text' and not any(
            ' ' in value for value in ids.values[:_SAMPLE_SIZE]
        )
        is_named = not names.is_generic(column)
        if not ids.is_unique:
            # Other tables look their codes up here, so a repeat is a fault.
            is_id = is_code or names.is_id(column)
            is_key = is_first and is_source and is_named and is_id
            if is_key and len(ids.values) >= _fewest_distinct(len(table)):
                return column
        elif (is_code and (is_first or is_named)) or (
            is_first and (is_shared or names.is_id(column))
        ):
            return column
    return None


def _fewest_distinct(rows: int) -> float:
    """With fewer distinct values than this, a column was never a key."""
    return min(0.9 * rows, rows - 1) if rows > 2 else rows


def _is_measured(ids: Ids) -> bool:
    return ids.values.dtype.kind == 'f' and len(ids.values) > 0
