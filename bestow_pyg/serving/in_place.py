"""Writes a call's edits of the held rows into the growing graph."""

from contextlib import ExitStack

import numpy as np
import torch

from bestow_pyg.data.additions import Additions, NewEdges, NewRows
from bestow_pyg.data.growing import GrowingArray
from bestow_pyg.data.keyed import KEY, SOURCE, TARGET
from bestow_pyg.features.paths.search import count_fan_outs
from bestow_pyg.serving.growing.adding import Adder
from bestow_pyg.serving.growing.changes import Changes, NeedsRebuildError
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.serving.held.assembly import edge_store, node_store
from bestow_pyg.serving.held.cells import is_missing, take
from bestow_pyg.serving.held.labels import labels_of
from bestow_pyg.serving.held.table import LABEL, NUMBER, Edit, no_rows
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.serving.subgraphs.subgraph import union
from bestow_pyg.tables.links.new_rows import Linker


class InPlaceWriter:
    """Raises ``NeedsRebuildError`` for a change that it cannot write.

    Args:
        numbers: By table, each held row's number in ``growing``, or -1.
        commit: Whether the changes are to be kept.
    """

    def __init__(
        self,
        held: HeldTables,
        growing: GrowingGraph,
        numbers: dict[str, GrowingArray],
        linker: Linker | None,
        undo: ExitStack,
        commit: bool,
    ) -> None:
        self.held, self.growing, self.numbers = held, growing, numbers
        self.linker, self.undo, self.commit = linker, undo, commit
        self.adder, self.additions = Adder(growing, undo), Additions()
        # The held rows that become new nodes or edges, by table.
        self.arrived = dict.fromkeys(held.tables, no_rows())
        # Those that have another parent now, by table and link.
        self.relinked: dict[tuple[str, str], np.ndarray] = {}

    def write(self, edits: Edits) -> Changes:
        held, growing = self.held, self.growing
        if not growing.is_dated and any(
            len(x.removed) for x in edits.values()
        ):
            # The means and the cached predictions all hold some of such a row.
            raise NeedsRebuildError
        written = held.apply(edits, self.undo)
        for name, edit in edits.items():
            self.numbers[name].grow(len(held.tables[name]), self.undo)
            if held.layouts[name].edge_type:
                self._drop_edges(name, edit)
                self.arrived[name] = written[name]
            else:
                self._place_nodes(name, edit, written[name])
        for name, layout in held.layouts.items():
            if layout.edge_type:
                self._link_by_edges(name)
            else:
                self._link_by_keys(name)
        self.adder.add(self.additions)
        if self.linker and not growing.is_dated:
            self._drop_displaced_links(self.linker)
        if growing.predicted in self.additions.nodes:
            self._put_labels(edits[growing.predicted])
        changes = self.adder.changes
        if self.commit and changes.has_undated and _keeps_summaries(growing):
            raise NeedsRebuildError
        return changes

    def _place_nodes(self, name: str, edit: Edit, rows: np.ndarray) -> None:
        """A row with another time or other links is removed and added anew."""
        layout, numbers = self.held.layouts[name], self.numbers[name]
        keys = self.held.tables[name].keys.keys() - {KEY}
        if self.growing.is_dated:
            keys.add('time')
        else:
            keys -= layout.links.keys()
            self._unlink_changed_keys(name, edit, rows)
        has_moved = edit.changes(*keys, 'link_table')
        gone = np.append(edit.removed, edit.replaced[has_moved])
        if len(gone) and (self.linker or _is_fixed_parent(self.growing, name)):
            raise NeedsRebuildError
        self.adder.remove(name, numbers.values[gone])
        if edit.cells is None or not len(rows):
            return
        is_new = (edit.replaced < 0) | has_moved
        found = self.growing.tables[name].size + is_new.cumsum() - 1
        found[~is_new] = numbers.values[edit.replaced[~is_new]]
        numbers.put(rows, found, self.undo)
        self.arrived[name] = rows[is_new]
        store = node_store(layout, edit.cells)
        store['positions'] = edit.cells[NUMBER]
        self.additions.nodes[name] = NewRows(found, store, edit.changed)
        if self.linker and is_new.any():
            if self.commit and self.linker.would_displace(store, is_new):
                raise NeedsRebuildError
            columns = edit.cells['link_table']
            self.linker.link(self.additions, columns, is_new, self.undo)

    def _unlink_changed_keys(
        self, name: str, edit: Edit, rows: np.ndarray
    ) -> None:
        for title, link in self.held.layouts[name].links.items():
            key, is_changed = (
                '/'.join(link.edge_type or ()),
                edit.changes(title),
            )
            if key in self.growing.edges and is_changed.any():
                nodes = self.numbers[name].values[edit.replaced[is_changed]]
                edges = self.growing.edges[key].by_end[0].lookup(nodes)[1]
                self.adder.unlink(key, edges)
                self.relinked[name, title] = rows[is_changed]

    def _drop_edges(self, name: str, edit: Edit) -> None:
        """An edge that has lost an end is out of sight already."""
        gone = np.append(edit.removed, edit.replaced[edit.replaced >= 0])
        if name not in self.growing.edges or not len(gone):
            return
        if not self.growing.is_dated:
            numbers = self.numbers[name].values[gone]
            self.adder.unlink(name, numbers[numbers >= 0])
        elif len(gone := gone[self._ends(name, gone).min(0) >= 0]):
            if name in self.growing.undirected:
                raise NeedsRebuildError
            numbers = self.numbers[name].values[gone]
            self.adder.remove(name, numbers[numbers >= 0])

    def _drop_displaced_links(self, linker: Linker) -> None:
        """A new row takes the place of the farthest of a row's nearest."""
        for key, edges in self.growing.edges.items():
            added = self.adder.changes.added[key]
            rows = np.unique(edges.ends.values[added])
            rows = rows[linker.has_nearest(rows)]
            found = union([index.lookup(rows)[1] for index in edges.by_end])
            if len(found := found[edges.is_link.values[found]]):
                ends = edges.ends.values[found].T
                self.adder.unlink(key, found[linker.are_displaced(ends)])

    def _link_by_keys(self, name: str) -> None:
        """Links new rows to their parents, and new parents to their rows."""
        for title, link in self.held.layouts[name].links.items():
            if not len(rows := self._affected(name, title)):
                continue
            parents = self.held.parents(name, title, rows)
            ends = np.stack(
                [
                    self.numbers[name].values[rows[parents >= 0]],
                    self.numbers[link.parent].values[parents[parents >= 0]],
                ]
            )
            assert link.edge_type is not None
            store = {'edge_index': torch.from_numpy(ends)}
            self.additions.edges.append(NewEdges(link.edge_type, store))

    def _link_by_edges(self, name: str) -> None:
        """Adds the new edges, and those that waited for a new node."""
        layout, table = self.held.layouts[name], self.held.tables[name]
        if not len(rows := self._affected(name, SOURCE, TARGET)):
            return
        ends = self._ends(name, rows)
        rows, ends = rows[ends.min(0) >= 0], ends[:, ends.min(0) >= 0]
        for end, link in zip(ends, layout.links.values(), strict=True):
            end[:] = self.numbers[link.parent].values[end]
        if name in self.growing.edges:
            numbers = len(self.growing.edges[name].ends) + np.arange(len(rows))
            self.numbers[name].put(rows, numbers, self.undo)
        if len(rows) and layout.edge_type:
            store = edge_store(layout, table.take(rows), ends)
            self.additions.edges.append(NewEdges(layout.edge_type, store))

    def _affected(self, name: str, *titles: str) -> np.ndarray:
        """A table's new rows, and those whose links lead to a new node."""
        rows = self.arrived[name]
        for title in titles:
            if (name, title) in self.relinked:
                rows = np.union1d(rows, self.relinked[name, title])
            parent = self.held.layouts[name].links[title].parent
            if len(new := self.arrived[parent]):
                rows = np.union1d(rows, self.held.children(name, title, new))
        return rows

    def _ends(self, name: str, rows: np.ndarray) -> np.ndarray:
        return np.stack(
            [self.held.parents(name, end, rows) for end in (SOURCE, TARGET)]
        )

    def _put_labels(self, edit: Edit) -> None:
        growing = self.growing
        if edit.cells is None or LABEL not in edit.cells:
            return
        numbers = self.additions.nodes[growing.predicted].numbers
        is_new = np.isin(numbers, self.adder.changes.added[growing.predicted])
        places = np.flatnonzero(
            edit.changes(LABEL) | (is_new & ~is_missing(edit.cells[LABEL]))
        )
        if len(places):
            labels = labels_of(growing.model, take(edit.cells, places))
            self.adder.put_labels(numbers[places], *labels)


def _is_fixed_parent(growing: GrowingGraph, name: str) -> bool:
    """Whether other rows take their times, or their pairs, from these."""
    if (paths := growing.paths) is None:
        return False
    pairs = [
        growing.edges[key].types[1]
        for path in paths.all_paths()
        if path and path[0].pair
        for key in (path[0].relation, path[0].pair)
    ]
    return name in pairs or any(x.far == name for x in paths.dated_parents)


def _keeps_summaries(growing: GrowingGraph) -> bool:
    """Whether dated rows' predictions, or sums over two hops, are logged."""
    if not (growing.is_dated and growing.paths):
        return False
    paths = growing.paths.all_paths()
    return bool(growing.first_layer) or max(map(count_fan_outs, paths)) > 1
