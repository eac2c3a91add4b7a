"""New rows for a graph that came from ``read_database``."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import HeteroData

from bestow_pyg.data.graphs.stores import count_rows
from bestow_pyg.data.ids import KeyIds, as_whole
from bestow_pyg.data.keyed import (
    KEY,
    ROW_KEY,
    SOURCE,
    TARGET,
    HeldKeys,
    KeyedRows,
    KeyLink,
    Layout,
    keyed_edges,
    number_keys,
)
from bestow_pyg.tables.assembly.keys import keys_in, keys_in_graph
from bestow_pyg.tables.assembly.typed import node_type
from bestow_pyg.tables.cells.names import find_table
from bestow_pyg.tables.new_rows.rows import open_rows, read_rows
from bestow_pyg.tables.notes import Notes, TableNotes, listing
from bestow_pyg.tables.schema.roles import ForeignKey
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.survey.opened import OpenTable


class DatabaseRowReader:
    """Gives rows with their keys and their foreign keys.

    Args:
        main: The table of rows that come with no table's name.
    """

    def __init__(self, schema: SourceSchema, main: str | None) -> None:
        self._schema, self._main = schema, main
        # The tables that the reader made of other tables' values.
        self._made = [*schema.value_tables, *filter(None, [schema.entities])]

    def split(self, data: HeteroData) -> dict[str, tuple[Layout, KeyedRows]]:
        keys = {
            name: {ROW_KEY: number_keys(np.arange(count_rows(store)))}
            for name, store in data.node_items()
        }
        layouts = dict.fromkeys(keys, Layout())
        edge_layouts = {
            x: Layout.of_edges(x, ROW_KEY) for x in data.edge_types
        }
        for name in self._schema.tables:
            if (own := node_type(name)) in keys:
                keys[own] |= {
                    title: keys_in_graph(data[own], columns, self._key(name))
                    for title, columns in self._keys_of(name).items()
                }
                layouts[own] = self._node_layout(name, data)
            elif (layout := self._edge_layout(name)).edge_type in edge_layouts:
                edge_layouts[layout.edge_type] = layout
        for own, layout in layouts.items():
            for title, link in layout.links.items():
                del edge_layouts[link.edge_type]
                rows, found = data[link.edge_type].edge_index.cpu().numpy()
                keys[own][title] = _unlinked_keys(data[own], title)
                keys[own][title][rows] = keys[link.parent][link.parent_key][
                    found
                ]
        tables = {
            '/'.join(key): (layout, keyed_edges(layout, data[key], keys))
            for key, layout in edge_layouts.items()
        }
        # Only edges that were added by hand name rows by their places.
        by_place = {
            link.parent
            for layout in edge_layouts.values()
            for link in layout.links.values()
            if link.parent_key == ROW_KEY
        }
        for own in keys.keys() - by_place:
            del keys[own][ROW_KEY]
        return {
            own: (
                layout,
                KeyedRows(count_rows(data[own]), data[own], keys[own]),
            )
            for own, layout in layouts.items()
        } | tables

    def read(
        self, rows: Any, edges: Any, held: HeldKeys, only_names: bool
    ) -> dict[str, KeyedRows]:
        if edges is not None:
            raise ValueError(
                "A database's links are in its tables, so expected no edges. "
                'Pass rows as a dict from table names to their rows.'
            )
        notes = Notes()
        if not isinstance(rows, Mapping):
            rows = {} if rows is None else {None: rows}
        opened = [self._open(name, x, notes) for name, x in rows.items()]
        opened = [*filter(len, opened)]
        if not only_names:
            opened += [*self._new_values(opened, held, notes)]
        found = [self._read_table(x, held, only_names) for x in opened]
        if len(dict(found)) < len(found):
            raise ValueError(
                f'The rows name one table twice, among {[*rows]}. Give each '
                f'table one frame.'
            )
        return dict(found)

    def _node_layout(self, name: str, data: HeteroData) -> Layout:
        schema = self._schema
        links = {
            f'link {link.name}': KeyLink(*self._parent(link), edge_type)
            for link in self._links(name)
            if (
                edge_type := (
                    node_type(name),
                    link.name,
                    node_type(link.parent),
                )
            )
            in data.edge_types
        }
        return Layout(
            links,
            needs_parents=schema.makes_labels and name == schema.predicted,
            needs_children=name in self._made,
        )

    def _edge_layout(self, name: str) -> Layout:
        ends = [KeyLink(*self._parent(link)) for link in self._links(name)]
        if len(ends) != 2:
            return Layout()
        edge_type = ends[0].parent, name, ends[1].parent
        return Layout({SOURCE: ends[0], TARGET: ends[1]}, edge_type)

    def _links(self, name: str) -> list[ForeignKey]:
        return self._schema.tables[name].roles.links or []

    def _parent(self, link: ForeignKey) -> tuple[str, str]:
        """Its node type, and the name of the keys that the link holds."""
        columns = tuple(link.parent_columns)
        is_key = columns in ((), self._key(link.parent))
        title = KEY if is_key else f'{KEY} {", ".join(columns)}'
        return node_type(link.parent), title

    def _key(self, name: str) -> tuple[str, ...]:
        return tuple(self._schema.tables[name].roles.key or ())

    def _keys_of(self, name: str) -> dict[str, tuple[str, ...]]:
        """Its key, and any other columns that links point to."""
        found = {
            self._parent(link)[1]: tuple(link.parent_columns)
            for table in self._schema.tables
            for link in self._links(table)
            if link.parent == name
        }
        found[KEY] = self._key(name)
        return {title: columns for title, columns in found.items() if columns}

    def _open(self, called: Any, source: Any, notes: Notes) -> OpenTable:
        """With no name, it is the predicted table."""
        schema = self._schema
        name = find_table(schema.tables, called or self._main, 'The rows name')
        table = open_rows(name, source, schema, TableNotes(name, notes))
        if called is None:
            self._check_is_predicted(table)
        return table

    def _new_values(
        self, opened: list[OpenTable], held: HeldKeys, notes: Notes
    ) -> Iterator[OpenTable]:
        """The rows that the tables of values need, for any new values."""
        for name in {*self._made} - {table.name for table in opened}:
            key, parts = self._key(name), []
            owners = [
                (table, tuple(link.columns))
                for table in opened
                for link in self._links(table.name)
                if link.parent == name and {*link.columns} <= {*table.columns}
            ]
            for table, columns in owners:
                keys = keys_in(table, columns)
                is_new = (keys > 0) & (held.numbers(node_type(name), keys) < 0)
                if is_new.any():
                    ids = (table.own_ids(x)[is_new] for x in columns)
                    cells = dict(zip(key, ids, strict=True))
                    parts.append(pd.DataFrame(cells).set_axis(keys[is_new]))
            if parts:
                rows = pd.concat(parts)
                rows = rows[~rows.index.duplicated()].reset_index(drop=True)
                yield self._open(name, rows, notes)

    def _check_is_predicted(self, table: OpenTable) -> None:
        schema, fits = self._schema, {}
        for name, saved in schema.tables.items():
            names = {*schema.known_columns(name), *saved.other_columns}
            fits[name] = len(names.intersection(table.columns))
        best = max(fits, key=fits.__getitem__)
        if fits[best] > fits[table.name]:
            raise ValueError(
                f'Rows with no table name belong to {table.name}, but these '
                f'have the columns of {best}. Pass {{{best!r}: rows}}. '
                f'{self._how_named(table.name)}'.strip()
            )

    def _how_named(self, name: str) -> str:
        schema, key = self._schema, self._key(name)
        if schema.makes_labels and name == schema.predicted:
            return (
                f'A row to predict has {listing(key)}, where as_of is the '
                f'time from which the horizon counts.'
            )
        return f'A row of {name} is named by {listing(key)}.' if key else ''

    def _read_table(
        self, table: OpenTable, held: HeldKeys, only_names: bool
    ) -> tuple[str, KeyedRows]:
        name, own = table.name, node_type(table.name)
        if lacking := [x for x in self._key(name) if x not in table.columns]:
            raise ValueError(
                f'The rows of {name} lack {listing(lacking)}, and have '
                f'{listing(table.columns)}. {self._how_named(name)}'
            )
        shown, links = table.read_key(), self._links(name)
        titles = [f'link {link.name}' for link in links]
        if is_edges := own not in held.layouts:
            own = '/'.join(self._edge_layout(name).edge_type or ())
            titles = [SOURCE, TARGET]
        named = self._keys_of(name) | {
            title: tuple(link.columns)
            for title, link in zip(titles, links, strict=True)
        }
        keys = {
            title: keys_in(table, columns)
            for title, columns in named.items()
            if {*columns} <= {*table.columns}
        }
        if only_names and KEY in keys:
            return own, KeyedRows(len(table), {}, keys)
        any_new = KEY not in keys or -1 in held.numbers(own, keys[KEY])
        contents, store = read_rows(table, self._schema, any_new, only_names)
        if is_edges:
            store |= contents.edge_store(np.zeros((2, len(table)), np.int64))
        else:
            store |= contents.node_store()
        ids: Any = None
        if shown is not None:
            store['node_id'] = shown
            is_joint = isinstance(shown, pd.MultiIndex)
            ids = KeyIds.of(shown) if is_joint else list(as_whole(shown))
        return own, KeyedRows(len(table), store, keys, ids)


def _unlinked_keys(store: Any, title: str) -> np.ndarray:
    """The keys that a link holds where the reader found no parent."""
    if title in (kept := store.get('unlinked_table', ())):
        return kept[title].to_numpy(copy=True)
    return np.zeros(count_rows(store), np.uint64)
