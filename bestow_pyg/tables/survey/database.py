"""Opens a database's tables, and settles each one's key, links and time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bestow_pyg.tables.cells.names import (
    find_column,
    find_table,
    match_column,
    match_table,
)
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.labels.splits import read_split_column
from bestow_pyg.tables.notes import (
    Notes,
    TableNotes,
    count,
    listing,
    option,
    print_proposal,
    quote,
)
from bestow_pyg.tables.schema.later import align, later_target
from bestow_pyg.tables.schema.options import Options
from bestow_pyg.tables.schema.roles import Roles
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.sources.databases import Entry, list_tables
from bestow_pyg.tables.survey.inputs import check_roles, choose_database_inputs
from bestow_pyg.tables.survey.opened import (
    CATALOGUE,
    PROPOSED,
    OpenTable,
    Survey,
    header_names,
    open_named,
)
from bestow_pyg.tables.survey.proposals.keys import propose_keys
from bestow_pyg.tables.survey.proposals.links import propose_links
from bestow_pyg.tables.survey.proposals.series import propose_series_key
from bestow_pyg.tables.survey.proposals.times import (
    adopt_known_at,
    propose_times,
)
from bestow_pyg.tables.survey.settled_links import settle_links
from bestow_pyg.tables.survey.unread import unread_columns


def survey_database(
    source: Any, options: Options, like: SourceSchema | None, notes: Notes
) -> Survey:
    tables = open_tables(source, options, like, notes)
    found = _find_target(tables, options, like)
    decide_roles(found)
    for name, table in () if options.ends else tables.items():
        # Only the answers gain from such a key, which later rows must keep.
        if found.predicted in (None, name) and not found.is_relation(table):
            propose_series_key(table, _reserved(table, found))
    return found


def open_tables(
    source: Any, options: Options, like: SourceSchema | None, notes: Notes
) -> dict[str, OpenTable]:
    """The tables, with the roles from the user, catalogue or ``like``."""
    entries = _list_entries(source, options, like, notes)
    said = {
        find_table(entries, name, 'The schema has'): table
        for name, table in options.overrides.items()
        if table is not None
    }
    roles = {
        name: (like.tables[name].roles if like else entry.catalogue)
        .updated(entry.table)
        .updated(said.get(name, Table()))
        for name, entry in entries.items()
    }
    return {
        name: _open(
            name,
            entry,
            said.get(name, Table()),
            roles[name],
            options,
            like,
            notes,
        )
        for name, entry in entries.items()
    }


def decide_roles(found: Survey) -> None:
    """Proposes the roles that are still open, and checks every link."""
    tables = found.tables
    for table in tables.values():
        if table.saved is None:
            adopt_known_at(table, _reserved(table, found))
    reserved = {name: _reserved(tables[name], found) for name in tables}
    propose_times(found, reserved)
    propose_keys(tables, reserved)
    propose_links(tables, reserved)
    settle_links(tables, reserved, found.predicted)


def with_inputs(found: Survey) -> Survey:
    """Checks the roles and the keys, and chooses the columns to learn from."""
    for table in found.tables.values():
        _announce(table)
    ids = {}
    for name, table in found.tables.items():
        check_roles(table, found)
        if (key := table.read_key()) is not None:
            ids[name] = key
        table.inputs = choose_database_inputs(table, found)
    return replace(found, ids=ids)


def _announce(table: OpenTable) -> None:
    """Notes the table's roles, and prints them if any is a proposal."""
    roles = table.roles
    links = [f'{quote(x.name)} -> {x.parent}' for x in roles.links or ()]
    parts = {
        'key': roles.key and f'key {quote(",".join(roles.key))}',
        'time': roles.time and f'time {quote(roles.time)}',
        'links': links and f'links {", ".join(links)}',
    }
    origins = {name: table.origins.get(name) for name in parts if parts[name]}
    told = [
        f'{parts[name]} ({origin})' if origin else str(parts[name])
        for name, origin in origins.items()
    ]
    rows = f'{table.name}: {count(len(table), "row")}'
    table.notes.append(line := '; '.join([rows, *told]) + '.')
    if PROPOSED in origins.values():
        print_proposal(line)


def _list_entries(
    source: Any, options: Options, like: SourceSchema | None, notes: Notes
) -> dict[str, Entry]:
    unused = [
        name for name, table in options.overrides.items() if table is None
    ]
    seen = []

    def unread(name: str, given: Mapping[str, Table]) -> list[str] | None:
        seen.append(name)
        if like is not None:
            is_wanted = match_column(like.tables, name) is not None
        else:
            is_wanted = not any(match_table([name], x) for x in unused)
        return (
            unread_columns(name, given, options, like) if is_wanted else None
        )

    entries = list_tables(source, unread, notes)
    if like is None:
        for name in unused:
            find_table(seen, name, 'The schema leaves out')
        return entries
    found = {name: match_column(entries, name) for name in like.tables}
    if missing := [name for name in found if found[name] is None]:
        raise ValueError(
            f'The source lacks the tables {listing(missing)}, which the model '
            f'was fitted on. It has {listing(seen)}. Add what is missing; a '
            f'table may have no rows.'
        )
    return {name: entries[str(found[name])] for name in found}


def _open(
    name: str,
    entry: Entry,
    said: Table,
    roles: Roles,
    options: Options,
    like: SourceSchema | None,
    notes: Notes,
) -> OpenTable:
    saved, given = like.tables[name] if like else None, entry.table
    notes = TableNotes(name, notes)
    formats = options.file_format, saved.file_format if saved else FileFormat()
    header = header_names(roles, like, name, options.target)
    sheet = open_named(
        name, given.source, header, notes, *formats, entry.unread
    )
    if like is not None:
        sheet = align(sheet, like, name, roles, options.target, notes)
    origins = {
        item: CATALOGUE
        for item in ('key', 'links')
        if getattr(roles, item)
        and getattr(roles, item) is getattr(entry.catalogue, item)
    }
    return OpenTable(
        name,
        Parser(sheet, notes, *formats),
        roles.resolved(sheet),
        saved,
        is_from_sql=entry.is_from_sql,
        features=given.features if said.features is None else said.features,
        is_declared=given.key is not None or given.links is not None,
        origins=origins,
    )


def _find_target(
    tables: dict[str, OpenTable], options: Options, like: SourceSchema | None
) -> Survey:
    target = options.target
    name = options.table or (like.predicted if like else None)
    if name is not None:
        name = find_table(tables, name, 'table= names')
    elif column := next(iter(target.names), options.split):
        name = _table_that_has(tables, column)
    else:
        return Survey(tables)
    sheet = tables[name].sheet
    if like is not None:
        target = later_target(sheet, target, like.target)
    target = target.resolved(sheet)
    if sheet.cells.empty:
        raise ValueError(
            f'{sheet.name} is the table to predict, but it has no rows. '
            f'Expected one row for each thing to learn from or to predict.'
        )
    if options.split is None:
        return Survey(tables, name, target)
    split = find_column(sheet, options.split, 'for the split')
    return Survey(tables, name, target, split, read_split_column(sheet, split))


def _table_that_has(tables: dict[str, OpenTable], column: str) -> str:
    holders = [x for x in tables if match_column(tables[x].columns, column)]
    if not holders:
        raise ValueError(
            f'None of the tables {listing(tables)} has a column '
            f'{quote(column)}.'
        )
    if len(holders) > 1:
        raise ValueError(
            f'The tables {listing(holders)} each have {quote(column)}. Say '
            f'which is to be predicted, with {option("table")}.'
        )
    return holders[0]


def _reserved(table: OpenTable, found: Survey) -> set[str]:
    """The columns that cannot be proposed as a key, a link or a time."""
    roles = table.roles
    taken = {*roles.drop, *roles.known_later, *roles.known_at_columns}
    return taken.union(table.nested_columns, found.label_columns(table))
