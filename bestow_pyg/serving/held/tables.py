"""All the held rows, and what a call changes in them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from types import MappingProxyType

import numpy as np

from bestow_pyg.data.growing import Forkable
from bestow_pyg.data.keyed import KEY, KeyLink, Layout
from bestow_pyg.serving.held.table import Edit, HeldTable, no_rows

Edits = dict[str, Edit]


class HeldTables(Forkable):
    """The tables, by node type or by the key of their relation."""

    def __init__(
        self, layouts: Mapping[str, Layout], tables: dict[str, HeldTable]
    ) -> None:
        self.layouts, self.tables = MappingProxyType(layouts), tables

    def numbers(
        self, table: str, keys: np.ndarray, name: str = KEY
    ) -> np.ndarray:
        held = self.tables[table]
        rows = held.find(keys, name)
        rows[rows >= 0] = held.numbers.values[rows[rows >= 0]]
        return rows

    def next_number(self, table: str) -> int:
        return self.tables[table].next_number

    def parents(self, table: str, link: str, rows: np.ndarray) -> np.ndarray:
        """The row that each of ``rows`` links to, or -1."""
        to = self.layouts[table].links[link]
        keys = self.tables[table].keys[link].values[rows]
        return self.tables[to.parent].find(keys, to.parent_key)

    def children(self, table: str, link: str, rows: np.ndarray) -> np.ndarray:
        """The rows of ``table`` whose ``link`` leads to any of ``rows``."""
        to = self.layouts[table].links[link]
        keys = self.tables[to.parent].keys[to.parent_key].values[rows]
        return self.tables[table].rows_with(keys, link)[1]

    def links(self) -> Iterator[tuple[str, str, KeyLink]]:
        for table, layout in self.layouts.items():
            for name, link in layout.links.items():
                yield table, name, link

    def plan_removal(self, keys: Mapping[str, np.ndarray]) -> Edits:
        """The rows with these keys, and any that cannot stay without them."""
        gone = dict.fromkeys(self.tables, no_rows())
        for table, each in keys.items():
            gone[table] = np.unique(self.tables[table].rows_with(each)[1])
        for parent, layout in self.layouts.items():
            if layout.needs_children:
                unused = self._unused(parent, gone)
                gone[parent] = np.union1d(gone[parent], unused)
        for table, name, link in self.links():
            if self.layouts[table].needs_parents:
                children = self.children(table, name, gone[link.parent])
                gone[table] = np.union1d(gone[table], children)
        return {x: Edit(removed=rows) for x, rows in gone.items() if len(rows)}

    def apply(self, edits: Edits, undo: ExitStack) -> dict[str, np.ndarray]:
        """Returns the rows at which each edit's cells are now held."""
        written = {
            table: self.tables[table].apply(edit, undo)
            for table, edit in edits.items()
        }
        for _, _, link in self.links():
            if link.parent_key != KEY and link.parent in written:
                self._check_unique(link, written[link.parent])
        return written

    def compacted(self) -> 'HeldTables':
        """A copy that holds nothing of removed rows or of old versions."""
        tables = {
            name: HeldTable(table.all_cells(), table.next_number)
            for name, table in self.tables.items()
        }
        return HeldTables(dict(self.layouts), tables)

    def _unused(self, parent: str, gone: dict[str, np.ndarray]) -> np.ndarray:
        """The rows of ``parent`` to which only the ``gone`` rows link."""
        links = [
            (table, name)
            for table, name, link in self.links()
            if link.parent == parent and not self.layouts[table].needs_parents
        ]
        rows = no_rows()
        for table, name in links:
            rows = np.union1d(rows, self.parents(table, name, gone[table]))
        rows = rows[rows >= 0]
        for table, name in links:
            left = np.setdiff1d(self.children(table, name, rows), gone[table])
            rows = np.setdiff1d(rows, self.parents(table, name, left))
        return rows

    def _check_unique(self, link: KeyLink, rows: np.ndarray) -> None:
        table, name = self.tables[link.parent], link.parent_key
        which, _ = table.rows_with(table.keys[name].values[rows], name)
        if (np.diff(which) == 0).any():
            raise ValueError(
                f'{link.parent}: a row repeats a value of '
                f'{name.partition(" ")[2]}, which links point to. Give each '
                f'row its own.'
            )
