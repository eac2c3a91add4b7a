"""Opens a source's tables, and settles each one's key, links and time."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bestow_pyg.tables.database.layout import (
    find_columns,
    find_table,
    match_table,
)
from bestow_pyg.tables.database.opened import (
    CATALOGUE,
    PROPOSED,
    OpenTable,
    TableNotes,
    make_parser,
    open_sheet,
)
from bestow_pyg.tables.database.proposed_keys import propose_keys
from bestow_pyg.tables.database.proposed_links import propose_links
from bestow_pyg.tables.database.proposed_times import (
    adopt_known_at,
    propose_times,
)
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.database.settled_links import settle_links
from bestow_pyg.tables.database.sources import Entry, list_tables
from bestow_pyg.tables.database.table import Table
from bestow_pyg.tables.headers import find_column, match_column
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.options import Options


@dataclass(frozen=True)
class Request:
    """The arguments of ``read_database``, beside the source.

    ``options`` holds those that ``read_tables`` also has.
    """

    options: Options = field(default_factory=Options)
    table: str | None = None
    split: str | None = None
    schema: Mapping[str, Table | None] = field(default_factory=dict)
    like: Saved | None = None


@dataclass(frozen=True)
class Survey:
    """The tables, and the one to predict with its target and split columns."""

    tables: dict[str, OpenTable]
    predicted: str | None
    targets: list[str]
    split: str | None
    sample_weight: str | None = None

    @property
    def label_columns(self) -> list[str]:
        """The targets, and the columns that say how to use them."""
        return [*self.targets, *filter(None, [self.split, self.sample_weight])]


def survey(source: Any, request: Request, notes: Notes) -> Survey:
    entries = _list_entries(source, request, notes)
    said = {
        find_table(entries, name, 'The schema has'): table
        for name, table in request.schema.items()
        if table is not None
    }
    tables = {
        name: _open(name, entry, said.get(name), request, notes)
        for name, entry in entries.items()
    }
    found = _find_targets(tables, request)

    if request.like is None:
        for table in tables.values():
            adopt_known_at(table, _reserved(table, found))
    reserved = {name: _reserved(tables[name], found) for name in tables}
    declared = [
        name
        for name, entry in entries.items()
        if (entry.table.key is not None or entry.table.links is not None)
        and 'known_at' not in tables[name].origins
    ]
    propose_times(tables, reserved, declared)
    propose_keys(tables, reserved)
    propose_links(tables, reserved)
    settle_links(tables, reserved, found.predicted)
    return found


def announce(table: OpenTable, notes: Notes) -> None:
    """Notes the table's layout, and prints it if any of it is a proposal."""
    layout = table.layout
    links = [f'{quote(x.name)} -> {x.parent}' for x in layout.links or ()]
    parts = {
        'key': layout.key and f'key {quote(",".join(layout.key))}',
        'time': layout.time and f'time {quote(layout.time)}',
        'links': links and f'links {", ".join(links)}',
    }
    origins = {name: table.origins.get(name) for name in parts if parts[name]}
    told = [
        f'{parts[name]} ({origin})' if origin else str(parts[name])
        for name, origin in origins.items()
    ]
    rows = f'{table.name}: {count(len(table), "row")}'
    notes.append('; '.join([rows, *told]) + '.')
    if PROPOSED in origins.values():
        print(notes[-1], file=sys.stderr)


def _list_entries(
    source: Any, request: Request, notes: Notes
) -> dict[str, Entry]:
    unused = [name for name, table in request.schema.items() if table is None]
    like, seen = request.like, []

    def is_wanted(name: str) -> bool:
        seen.append(name)
        if like is not None:
            return match_column(like.tables, name) is not None
        return not any(match_table([name], other) for other in unused)

    entries = list_tables(source, is_wanted, notes)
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
    name: str, entry: Entry, said: Table | None, request: Request, notes: Notes
) -> OpenTable:
    saved = request.like.tables[name] if request.like else None
    said = said or Table()
    base = saved.layout if saved else entry.catalogue
    layout = base.updated(entry.table).updated(said)
    targets = request.options.targets or (
        request.like.targets if request.like else []
    )
    anchors = [*(layout.key or ()), *layout.link_columns, *targets]
    notes = TableNotes(name, notes)
    anchors += [*layout.column_types, *filter(None, [layout.time]), 'id']
    earlier = saved.habits if saved else Options()
    sheet, is_typed = open_sheet(
        name, entry.table.source, anchors, notes, request.options, earlier
    )
    if saved is not None:
        sheet = saved.align(sheet, notes)
    parser = make_parser(sheet, notes, request.options, earlier)
    features = entry.table.features if said.features is None else said.features
    origins = {
        item: CATALOGUE
        for item in ('key', 'links')
        if getattr(layout, item)
        and getattr(layout, item) is getattr(entry.catalogue, item)
    }
    return OpenTable(
        name,
        parser,
        layout.resolved(sheet),
        is_written=not is_typed,
        is_from_sql=entry.is_from_sql,
        features=features,
        origins=origins,
    )


def _find_targets(tables: dict[str, OpenTable], request: Request) -> Survey:
    like, targets = request.like, request.options.targets
    name = request.table or (like.table if like else None)
    if name is not None:
        name = find_table(tables, name, 'table= names')
    elif wanted := (targets[0] if targets else request.split):
        holders = [
            n for n in tables if match_column(tables[n].columns, wanted)
        ]
        if not holders:
            raise ValueError(
                f'None of the tables {listing(tables)} has a column '
                f'{quote(wanted)}.'
            )
        if len(holders) > 1:
            raise ValueError(
                f'The tables {listing(holders)} each have {quote(wanted)}. '
                f'Say which is to be predicted, with {option("table")}.'
            )
        name = holders[0]
    else:
        return Survey(tables, None, [], None)
    sheet = tables[name].sheet
    if like and not targets:
        present = [match_column(sheet.cells, item) for item in like.targets]
        targets = like.targets if any(present) else []
    targets = find_columns(sheet, targets, 'to predict')
    if sheet.cells.empty:
        raise ValueError(
            f'{sheet.name} is the table to predict, but it has no rows. '
            f'Expected one row for each thing to learn from or to predict.'
        )
    split = request.split and find_column(
        sheet, request.split, 'for the split'
    )
    if weight := request.options.sample_weight:
        weight = find_column(sheet, weight, 'for the weights')
    elif like and like.sample_weight:
        weight = match_column(sheet.cells, like.sample_weight)
    return Survey(tables, name, targets, split, weight)


def _reserved(table: OpenTable, found: Survey) -> set[str]:
    """The columns that cannot be proposed as a key, a link or a time."""
    layout = table.layout
    taken = {*layout.drop, *layout.known_later, str(layout.known_at)}
    taken.update(table.nested_columns)
    if table.name == found.predicted:
        taken.update(found.label_columns)
    return taken
