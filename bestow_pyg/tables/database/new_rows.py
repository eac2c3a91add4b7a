"""Reading a few more rows as a database's tables were read."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from bestow_pyg.data.additions import Additions, NewEdges, NewRows
from bestow_pyg.data.growing import RowNumbers
from bestow_pyg.tables.database.contents import read_matrix
from bestow_pyg.tables.database.graph import node_type
from bestow_pyg.tables.database.held_keys import (
    held_keys,
    held_names_by_links,
    keys_in,
    names_of_rows,
    own_keys,
)
from bestow_pyg.tables.database.layout import Link, find_table
from bestow_pyg.tables.database.opened import (
    OpenTable,
    TableNotes,
    open_sheet,
)
from bestow_pyg.tables.database.relations import MANY_DANGLING
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.database.table import Table
from bestow_pyg.tables.headers import find_column, match_column
from bestow_pyg.tables.later_rows import later_parser, read_later_rows
from bestow_pyg.tables.notes import Notes, count, listing, quote
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.timing import read_declared_time

Key = tuple[str, tuple[str, ...]]


class DatabaseReader:
    """Reads additions to a graph that came from ``read_database``."""

    def __init__(
        self, data: HeteroData, table_options: dict[str, Any]
    ) -> None:
        self._saved = saved = Saved.from_dict(table_options)
        self._numbers: dict[Key, RowNumbers] = {}
        for name in saved.tables:
            if node_type(name) in data.node_types:
                for columns in self._keys_of(name):
                    keys = held_keys(
                        data[node_type(name)], columns, self._key(name)
                    )
                    self._numbers[name, columns] = RowNumbers(keys)
        names = held_names_by_links(data, saved)
        self._is_named_by_links = names is not None
        if names is not None:
            self._numbers[str(saved.table), ()] = RowNumbers(names)

    def read(self, rows: Any, edges: Any, undo: ExitStack) -> Additions:
        if edges is not None:
            raise ValueError(
                "A database's links are in its tables, so expected no edges. "
                'Pass rows as a dict from table names to their new rows.'
            )
        additions, notes, tables = Additions(), Notes(), {}
        if not isinstance(rows, Mapping):
            rows = {} if rows is None else {None: rows}
        opened = [self._open(name, x, notes) for name, x in rows.items()]
        # Rows that are named by their parents come after those.
        for table in sorted(opened, key=lambda x: x.name == self._saved.table):
            if len(table):
                read = self._read_table(table, additions, undo)
                tables[table.name] = table, *read
        # Links come last, as they may lead to any of the new rows.
        for name, (table, numbers, store) in tables.items():
            links = [
                link
                for link in table.layout.links or ()
                if all(match_column(table.columns, x) for x in link.columns)
            ]
            parents = [self._follow(table, link) for link in links]
            if numbers is None:
                additions.edges.append(_as_edges(name, links, parents, store))
                continue
            for link, found in zip(links, parents, strict=True):
                ends = np.stack([numbers, found])[:, found >= 0]
                edge_type = node_type(name), link.name, node_type(link.parent)
                store = {'edge_index': torch.from_numpy(ends)}
                additions.edges.append(
                    NewEdges(edge_type, store, 'foreign key')
                )
        return additions

    def _key(self, name: str) -> tuple[str, ...]:
        return tuple(self._saved.tables[name].layout.key or ())

    def _keys_of(self, name: str) -> list[tuple[str, ...]]:
        """Its key, then any other columns that links point to."""
        others = (
            tuple(link.parent_columns)
            for table in self._saved.tables.values()
            for link in table.layout.links or ()
            if link.parent == name and link.parent_columns
        )
        return list(dict.fromkeys([self._key(name), *others]))

    def _open(self, called: Any, source: Any, notes: Notes) -> OpenTable:
        """With no name, it is the predicted table."""
        name = find_table(
            self._saved.tables, called or self._saved.table, 'The rows name'
        )
        saved, notes = self._saved.tables[name], TableNotes(name, notes)
        given = source if isinstance(source, Table) else Table(source)
        anchors = [*saved.needed, *saved.optional, *saved.layout.column_types]
        sheet, is_typed = open_sheet(
            name, given.source, anchors, notes, Options(), saved.habits
        )
        if called is None:
            self._check_is_predicted(list(sheet.cells))
        parser = later_parser(sheet, saved.habits, notes)
        return OpenTable(
            name, parser, saved.layout, not is_typed, features=given.features
        )

    def _check_is_predicted(self, columns: list[str]) -> None:
        fits = {
            name: len(
                {*x.needed, *x.optional, *x.layout.column_types, *x.unused}
                & {*columns}
            )
            for name, x in self._saved.tables.items()
        }
        best, predicted = (
            max(fits, key=fits.__getitem__),
            str(self._saved.table),
        )
        if fits[best] > fits[predicted]:
            raise ValueError(
                f'Rows with no table name belong to {predicted}, but these '
                f'have the columns of {best}. Pass {{{best!r}: rows}}.'
            )

    def _read_table(
        self, table: OpenTable, additions: Additions, undo: ExitStack
    ) -> tuple[np.ndarray | None, dict[str, Any]]:
        """The rows' numbers, unless they are edges, and their attributes."""
        name, saved = table.name, self._saved
        numbers, shown, any_new = None, None, True
        if known := self._numbers.get((name, self._key(name))):
            size, ids, shown = known.size, *own_keys(table)
            if name == saved.table and self._is_named_by_links:
                ids = self._names_by_links(table)
            numbers = known.add(ids, undo)
            any_new = bool((is_new := numbers >= size).any())
            for columns in self._keys_of(name)[1:] if any_new else ():
                others = np.array(keys_in(table, columns), object)[is_new]
                self._add_unique(name, columns, others.tolist(), undo)
        store, _ = read_later_rows(
            table.sheet,
            self._options(name),
            any_new,
            table.parser.notes,
            saved.tables[name].needed,
        )
        if 'class_names' in store:
            new = store.class_names[len(saved.class_values) :]
            store.class_names = [*saved.class_values, *new]
        if any_new or table.features is not None:
            store.x = read_matrix(table, saved.tables[name])
        if numbers is not None:
            store.node_id = shown
            additions.nodes[node_type(name)] = NewRows(
                numbers, store.to_dict()
            )
            if name == saved.table:
                additions.ids = (
                    numbers.tolist() if shown is None else list(shown)
                )
        return numbers, store.to_dict()

    def _names_by_links(self, table: OpenTable) -> list[Any]:
        layout = table.layout
        time = find_column(table.sheet, layout.time, 'for the time')
        declared = layout.column_types.get(str(layout.time))
        names = names_of_rows(
            [self._follow(table, link) for link in layout.links or ()],
            read_declared_time(table.parser, time, declared).seconds,
        )
        if len({*filter(None, names)}) < len([*filter(None, names)]):
            raise ValueError(
                f'{table.name} has two rows with the same links and time. '
                f'Give each one row.'
            )
        return names

    def _add_unique(
        self, name: str, columns: tuple[str, ...], keys: list, undo: ExitStack
    ) -> None:
        known, filled = self._numbers[name, columns], [*filter(None, keys)]
        if (known.find(filled) >= 0).any() or len({*filled}) < len(filled):
            raise ValueError(
                f'{name}: a new row repeats a value of {listing(columns)}, '
                f'which links point to. Give each row its own.'
            )
        known.add(keys, undo)

    def _options(self, name: str) -> Options:
        saved, table = self._saved, self._saved.tables[name]
        return replace(
            table.habits,
            target=saved.targets if name == saved.table else None,
            task=saved.task,
            class_names=saved.class_names,
            unlabelled=saved.unlabelled,
            keep_types=True,
            column_types=table.layout.column_types,
            categories=table.categories,
            drop=table.unused,
            time=table.layout.time or None,
            time_is_date=saved.time_kind != 'number',
            known_at=table.layout.known_at,
            known_later=table.layout.known_later,
        )

    def _follow(self, table: OpenTable, link: Link) -> np.ndarray:
        """The parent's row for each row, or -1."""
        columns = tuple(link.parent_columns) or self._key(link.parent)
        keys = keys_in(table, tuple(link.columns))
        found = self._numbers[link.parent, columns].find(keys)
        dangling = [
            x for x, row in zip(keys, found, strict=True) if x and row < 0
        ]
        if len(dangling) > MANY_DANGLING * len(keys):
            links = count(len(dangling), 'dangling link')
            table.parser.notes.warn(
                f'{table.name}: {quote(link.name)} has {links}, to rows that '
                f'{link.parent} lacks ({listing(dangling[:3])}). They are '
                f'read as missing links. Send a parent before its children, '
                f'or with them.'
            )
        return found


def _as_edges(
    name: str, links: list[Link], parents: list[np.ndarray], own: dict
) -> NewEdges:
    rows = np.flatnonzero((parents[0] >= 0) & (parents[1] >= 0))
    store = {
        'edge_index': torch.from_numpy(np.stack(parents)[:, rows]),
        'edge_table': own['table'].iloc[rows].reset_index(drop=True),
        'edge_column_types': own['column_types'],
        'known_later': own.get('known_later'),
    }
    names = {'x': 'edge_attr', 'time': 'edge_time', 'known_at': 'known_at'}
    for attribute in filter(own.__contains__, names):
        store[names[attribute]] = own[attribute].to_dense()[rows]
    source, target = (node_type(link.parent) for link in links)
    return NewEdges((source, name, target), store, 'table')
