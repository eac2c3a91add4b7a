"""Which columns of a database need not be read."""

from collections.abc import Iterator, Mapping

from bestow_pyg.tables.cells.names import (
    match_column,
    match_table,
    normalize_name,
)
from bestow_pyg.tables.cells.vectors import widths_of
from bestow_pyg.tables.schema.options import Options
from bestow_pyg.tables.schema.roles import Roles
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.schema.table import Table


def unread_columns(
    name: str,
    given: Mapping[str, Table],
    options: Options,
    like: SourceSchema | None,
) -> list[str]:
    """Those of the table ``name`` that are dropped, or that ``like`` left out.

    A column stays if any table or argument has a use for one of its name.
    """
    said = [
        (table, Roles().updated(each))
        for table, each in (*given.items(), *options.overrides.items())
        if each is not None
    ]
    unused = [
        x
        for table, roles in said
        if match_table([name], table)
        for x in roles.drop
    ]
    if like is not None:
        saved = like.tables[str(match_column(like.tables, name))]
        # With no id, a row whose other cells are gaps would be skipped.
        if saved.roles.key or saved.roles.links:
            unused += saved.other_columns
    named = _named([roles for _, roles in said], options, like)
    needed = {
        normalize_name(spelling)
        for x in filter(None, named)
        for spelling in (x, str(x).partition('.')[2], *str(x).split(','))
    }
    return [x for x in unused if normalize_name(x) not in needed]


def _named(
    roles: list[Roles], options: Options, like: SourceSchema | None
) -> Iterator[object]:
    yield from (*options.target.columns, options.split, *options.ends)
    if like is not None:
        roles = [*roles, *(table.roles for table in like.tables.values())]
        yield from like.target.columns
        for table in like.tables.values():
            yield from (*table.columns, *widths_of(table.columns))
    if question := like.labels if like else options.labels:
        yield from (*question.by, question.value)
        yield from (x[0] for group in question.where for x in group)
    for each in roles:
        yield from (*(each.key or ()), each.time, each.known_at)
        for link in each.links or ():
            yield from (*link.columns, *link.parent_columns)
