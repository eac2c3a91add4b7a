"""Links the rows of each series, where only their key says that they are one.

A table of sales by store, product and date needs no table of stores, and one
of orders needs none of customers or products.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from bestow_pyg.tables.cells.names import find_table, split_names
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import named_sheet
from bestow_pyg.tables.notes import TableNotes, listing
from bestow_pyg.tables.questions.events import distinct_ids
from bestow_pyg.tables.questions.parents import find_ancestors, find_inherited
from bestow_pyg.tables.questions.rows import free_name
from bestow_pyg.tables.schema.roles import ForeignKey, Roles
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.sources.databases import is_table_file
from bestow_pyg.tables.sources.frames import is_frame, with_native_types
from bestow_pyg.tables.survey.opened import OpenTable, Survey
from bestow_pyg.tables.survey.proposals.series import find_series_key
from bestow_pyg.utils.ranges import sample_evenly

_SAMPLE_SIZE = 2_000
# By chance, so many pairs would join a number to itself.
_EXPECTED_LOOPS = 5

# A table, and its columns that hold the values.
_Owner = tuple[OpenTable, list[str]]


def without_value_tables(like: SourceSchema) -> SourceSchema:
    """The schema of the tables that the source itself holds."""
    tables = {}
    for name, table in like.tables.items():
        links = table.roles.links and [
            x for x in table.roles.links if x.parent not in like.value_tables
        ]
        if name not in like.value_tables:
            roles = replace(table.roles, links=links)
            tables[name] = replace(table, roles=roles)
    return replace(like, tables=tables)


def with_lone_table_named(
    source: Any, ends: tuple[str, ...], like: SourceSchema | None
) -> Any:
    """One frame or file is the events, or the only table of ``like``."""
    names = [*like.tables] if like else ends[:1]
    is_lone = is_frame(source) or is_table_file(source)
    if len(names) == 1 and (is_lone or isinstance(source, Table)):
        return {names[0]: source}
    return source


def with_value_tables(
    found: Survey, like: SourceSchema | None, ends: tuple[str, ...] = ()
) -> Survey:
    """Links some columns to tables of their own values.

    They are the parts of the predicted rows' key, and the events' ``ends``.
    """
    tables, made = dict(found.tables), []
    for name, owners in _wanted_tables(found, like, ends):
        table, key = owners[0]
        name = name or free_name(f'{",".join(key)} values', tables)
        frame, *others = (
            distinct_ids(*owner)[0].set_axis(key, axis=1) for owner in owners
        )
        if others:
            frame = pd.concat([frame, *others]).drop_duplicates()
        tables[name] = OpenTable(
            name,
            Parser(
                named_sheet(name, with_native_types(frame)),
                TableNotes(name, table.notes),
            ),
            Roles(key, '', []),
            like.tables[name] if like else None,
            # Its ids must match as loosely as those that they came from.
            is_from_sql=not table.has_typed_ids,
        )
        for each, columns in owners:
            links = [*(each.roles.links or ()), ForeignKey(columns, name)]
            each.roles = replace(each.roles, links=links)
        made.append(name)
    return replace(found, tables=tables, value_tables=made)


def _wanted_tables(
    found: Survey, like: SourceSchema | None, ends: tuple[str, ...]
) -> Iterator[tuple[str | None, list[_Owner]]]:
    """Each one's name if it has one, and the columns to link to it."""
    tables = found.tables
    for name in like.value_tables if like else ():
        assert like is not None
        owners = [
            (tables[child], link.columns)
            for child, table in like.tables.items()
            for link in table.roles.links or ()
            if link.parent == name
        ]
        yield name, owners
    if like is None and found.predicted is not None:
        for key in _unlinked_keys(tables[found.predicted], found):
            yield None, [(tables[found.predicted], key)]
    sides: list[list[_Owner]] = []
    named = []
    for name, side in zip(ends[1:], ('source', 'target'), strict=False):
        events = find_table(tables, ends[0], 'The events are in')
        ancestors = find_ancestors(tables, events)
        names = split_names(tables[events].sheet, name, ',')
        parts = [find_inherited(ancestors, x, f'as the {side}') for x in names]
        own, key = parts[0][0].table, [column for _, column in parts]
        if key == own.roles.key or {*key} <= {*own.roles.link_columns}:
            continue
        named.append((own, key))
        sides.append(
            [
                (x, key)
                for x in tables.values()
                if x is own
                or ('links' in x.origins and _has_same_ids(x, own, key))
            ]
        )
    if len(named) == 2 and _name_the_same_nodes(*named):
        sides = [sides[0] + sides[1]]
    yield from ((None, owners) for owners in sides)


def _name_the_same_nodes(first: _Owner, second: _Owner) -> bool:
    """Whether the two ends are of one kind, as senders and receivers are.

    Users and items may share numbers too, but then some pairs have the same.
    """
    table, columns = first[0], [*first[1], *second[1]]
    if second[0] is not table or len(columns) != 2 or len({*columns}) != 2:
        return False
    pairs = distinct_ids(table, columns)[0]
    a, b = (pairs[name] for name in columns)
    if a.dtype != b.dtype:
        return False
    counts = a.value_counts(), b.value_counts()
    shared = (counts[0] * counts[1]).dropna()
    if 2 * len(shared) <= min(map(len, counts)):
        return False
    if pd.to_numeric(shared.index, errors='coerce').isna().any():
        return True
    return shared.sum() >= _EXPECTED_LOOPS * len(pairs) and not (a == b).any()


def _has_same_ids(table: OpenTable, own: OpenTable, key: list[str]) -> bool:
    free = {*table.columns} - {*table.roles.link_columns}
    return {*key} <= free and all(
        table.own_ids(x).dtype == own.own_ids(x).dtype for x in key
    )


def with_series_links(found: Survey, reserved: Collection[str]) -> Survey:
    """Gives ``link_by`` to a dated node table of amounts that has no edges."""
    table, spec = found.tables[str(found.predicted)], found.node_table
    assert spec is not None
    if table.saved or spec.has_edges or spec.link_types:
        return found
    if not (table.roles.time and _has_amounts(table, found)):
        return found
    if not (parts := find_series_key(table, table.roles.time, reserved)[:-1]):
        return found
    spec = replace(spec, link_by=_groupings(parts))
    table.link_types = spec.link_types
    table.notes.append(
        f'The rows are taken as series, one for each {listing(parts)}. To '
        f'group them in another way, pass link_by.'
    )
    return replace(found, node_table=spec)


def _groupings(parts: list[str]) -> list[list[str]]:
    """Each part of a key and, if no pair of them names a series, all."""
    return [[name] for name in parts] + [parts] * (len(parts) > 2)


def _unlinked_keys(table: OpenTable, found: Survey) -> list[list[str]]:
    roles = table.roles
    if roles.time not in (roles.key or ()):
        return []
    parts = [name for name in roles.key or () if name != roles.time]
    linked = [{*link.columns} for link in roles.links or ()]
    if {*parts} in linked or not _has_amounts(table, found):
        return []
    return [key for key in _groupings(parts) if {*key} not in linked]


def _has_amounts(table: OpenTable, found: Survey) -> bool:
    """Whether the one target is numbers, of more than two values."""
    target = found.target
    if len(target.names) != 1 or target.task not in (None, 'regression'):
        return False
    cells = table.sheet.cells[target.names[0]]
    cells = sample_evenly(cells, _SAMPLE_SIZE).astype(str)
    is_number = cells.str.fullmatch(r'\W*\d[\d\W]*', na=False)
    return cells[is_number].nunique() > 2
