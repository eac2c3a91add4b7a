"""Encodes rows and edges, and writes them into a growing graph."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from bestow_pyg.data.additions import Additions, NewEdges, NewRows
from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph, hash_ids
from bestow_pyg.features.encoding import with_own_time
from bestow_pyg.serving.growing.changes import Changes, NeedsRebuildError
from bestow_pyg.serving.growing.containers import GrowingBlock
from bestow_pyg.serving.growing.graph import GrowingGraph, sides
from bestow_pyg.serving.growing.new_stores import read_additions, read_links
from bestow_pyg.utils.warn import warn

_CPU = torch.device('cpu')
_WAYS: tuple[Literal['along', 'against'], ...] = 'along', 'against'


class Adder:
    """Writes one call's changes into ``growing``.

    Args:
        undo: Gets the reversal of each write.
    """

    def __init__(self, growing: GrowingGraph, undo: ExitStack) -> None:
        self.growing, self.undo, self.changes = growing, undo, Changes()
        self._sizes = {
            key: table.size for key, table in growing.tables.items()
        }

    def add(self, additions: Additions) -> None:
        """An existing row comes with all its cells, and keeps its time."""
        growing = self.growing
        graph = read_additions(growing, additions)
        for name, rows in additions.nodes.items():
            self._put_rows(name, rows, graph.nodes[name], graph)
        if hubs := additions.hubs:
            bare = Store(Features.empty(len(hubs.numbers)))
            self._put_rows(growing.predicted, hubs, bare, graph, True)
        if additions.hub_times:
            begins = additions.hub_times
            growing.rows.put_times(
                np.array([*begins]), np.array([*begins.values()]), self.undo
            )
        # The given edges come first, so that their numbers are foreseeable.
        for each in sorted(additions.edges, key=lambda x: x.kind == 'link'):
            key = '/'.join(each.edge_type)
            if each.kind == 'link':
                self._add_edges(read_links(growing, additions, each), each)
            elif key in growing.edges:
                self._add_edges(graph.relations[key], each)
            elif growing.model.table_options is None:
                self._warn_of_unused_reverse(graph.relations[key], graph)
        for step in growing.paths.dated_parents if growing.paths else ():
            self._inherit_times(step)
        self._note_linked_times()

    def put_labels(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        known: np.ndarray,
        held_out: np.ndarray,
    ) -> None:
        growing, undo = self.growing, self.undo
        if (known_at := growing.rows.known_at) is None:
            growing.held_out.put(rows, held_out, undo)
        elif (growing.known.values[rows] & ~known).any():
            raise NeedsRebuildError
        else:
            times = known_at.values[rows[known]]
            self.changes.earliest_label = times.min(initial=np.inf)
        growing.labels.put(rows, labels, undo)
        growing.known.put(rows, known, undo)
        self.changes.revise(growing.predicted, rows)

    def remove(self, key: str, rows: np.ndarray) -> None:
        """Dates rows or edges at infinity, so that no row sees them again."""
        table = self.growing.tables[key]
        if not len(rows):
            return
        if table.time is None or table.known_at is None:
            raise NeedsRebuildError
        self.changes.note_times(table.times(rows))
        self.changes.revise(key, rows)
        # A table is as recent as its last event whose owner is there.
        for step in self.growing.steps_from(key):
            edges = self.growing.follow(step, rows).edges
            self.changes.revise(step.relation, edges)
        table.time.put(rows, np.inf, self.undo)
        table.known_at.put(rows, np.inf, self.undo)

    def unlink(self, key: str, numbers: np.ndarray) -> None:
        """Takes out edges of an undated graph, that others will replace."""
        edges = self.growing.edges[key]
        for side, index in enumerate(edges.by_end if len(numbers) else ()):
            index.drop(edges.ends.values[numbers, side], numbers, self.undo)
        self.changes.dropped[key] = np.append(
            self.changes.dropped[key], numbers
        )

    def _put_rows(
        self,
        name: str,
        rows: NewRows,
        store: Store,
        graph: TypedGraph,
        are_hubs: bool = False,
    ) -> None:
        growing, undo, numbers = self.growing, self.undo, rows.numbers
        table = growing.tables[name]
        is_new = numbers >= self._sizes[name]
        new, places = numbers[is_new], np.flatnonzero(is_new)
        self.changes.added[name] = np.append(self.changes.added[name], new)
        undo.callback(setattr, table, 'size', table.size)
        table.size += len(new)
        if table.time is not None:
            self._put_times(name, numbers, is_new, store)
        if table.id_hashes is not None:
            if store.ids is not None:
                table.id_hashes.put(new, hash_ids(store.ids[places]), undo)
            table.id_hashes.grow(table.size, undo)
        if table.positions is not None:
            table.positions.put(numbers, rows.store['positions'], undo)
        for later, kept in table.blocks.items():
            blocks = self._encode(name, later, store, are_hubs or later)
            _put_blocks(kept, numbers, blocks, undo)
        if name == growing.predicted:
            self._put_own_features(numbers, is_new, store, graph, are_hubs)
        if rows.changed:
            self._note_changed_cells(name, rows, store)

    def _put_own_features(
        self,
        numbers: np.ndarray,
        is_new: np.ndarray,
        store: Store,
        graph: TypedGraph,
        are_hubs: bool,
    ) -> None:
        """Writes the predicted rows' features and, with time, their folds."""
        growing, undo, features = self.growing, self.undo, store.features
        if are_hubs:
            features = growing.model.schema.with_gaps(features)
        times = growing.rows.times(numbers) if growing.is_dated else None
        own = growing.model.schema.encode(features, _CPU)
        if growing.paths and times is not None and growing.typed.dates:
            own = with_own_time(own, times, growing.paths, _CPU)
        own = growing.plan.with_learned_blocks(own, growing.resources)
        _put_blocks(growing.features, numbers, own, undo)
        for each in (
            growing.labels,
            growing.known,
            growing.held_out,
            growing.embedding,
            *growing.first_layer.values(),
        ):
            if each is not None:
                each.grow(growing.rows.size, undo)
        if (folds := growing.model.time_folds) and times is not None:
            rows = replace(store, time=times, features=features)
            held_out = folds.held_out(
                replace(graph, nodes={growing.predicted: rows}, relations={})
            )
            growing.held_out.put(
                numbers[is_new], held_out.numpy()[is_new], undo
            )
            times = times[is_new]
            self.changes.note_times(times[times > -np.inf])

    def _put_times(
        self, key: str, numbers: np.ndarray, is_new: np.ndarray, store: Store
    ) -> None:
        """Writes ``time`` and ``known_at``. Only the latter may change."""
        table = self.growing.tables[key]
        assert table.known_at is not None
        table.put_times(numbers[is_new], store.times[is_new], self.undo)
        if store.time is not None and not is_new.all():
            old, now = numbers[~is_new], store.known_at[~is_new]
            before = table.known_at.values[old]
            corrected = (before != now) & (
                (before < np.inf) | (True in table.blocks)
            )
            self.changes.revise(key, old[before != now])
            self.changes.note_times(np.minimum(before, now)[corrected])
            table.known_at.put(old, now, self.undo)
        table.known_at.put(numbers[is_new], store.known_at[is_new], self.undo)

    def _note_changed_cells(
        self, key: str, rows: NewRows, store: Store
    ) -> None:
        table = self.growing.tables[key]
        upfront = rows.numbers[_differ(rows.changed, store.features)]
        self.changes.revise(key, upfront)
        self.changes.rewritten[key] = upfront
        if key == self.growing.predicted or False in table.blocks:
            self.changes.note_times(table.times(upfront))
        if store.later is not None and table.known_at is not None:
            later = rows.numbers[_differ(rows.changed, store.later)]
            self.changes.revise(key, later)
            self.changes.note_times(table.known_at.values[later])

    def _encode(
        self, key: str, later: bool, store: Store, may_lack: bool
    ) -> list[Block]:
        """``may_lack`` fills the columns that were not sent with gaps."""
        encoded = self.growing.whole.graph.encoded
        features = store.later if later else store.features
        features = features or Features.empty(len(store))
        if may_lack:
            features = encoded.schemas[key, later].schema.with_gaps(features)
        return encoded.encode((key, later), features)

    def _add_edges(self, relation: Relation, given: NewEdges) -> None:
        growing, undo, key = self.growing, self.undo, relation.key
        edges, table = growing.edges[key], growing.tables[key]
        if growing.is_dated and key in growing.undirected:
            relation = self._without_reverses(relation)
        if not len(store := relation.store):
            return
        numbers = edges.ends.append(relation.ends.T, undo)
        edges.is_link.put(numbers, given.kind == 'link', undo)
        for index, end in zip(edges.by_end, relation.ends, strict=True):
            index.add(end, numbers, undo)
        if edges.weight is not None:
            weight = relation.weight
            edges.weight.put(numbers, 1 if weight is None else weight, undo)
        if table.time is not None:
            self._put_times(key, numbers, np.ones(len(store), bool), store)
        for later, kept in table.blocks.items():
            may_lack = given.kind == 'link' or later
            blocks = self._encode(key, later, store, may_lack)
            _put_blocks(kept, numbers, blocks, undo)
        self.changes.added[key] = np.append(self.changes.added[key], numbers)

    def _without_reverses(self, relation: Relation) -> Relation:
        """An undirected relation's logs have each edge's reverse already."""
        growing, (sources, targets) = self.growing, relation.ends
        is_repeat, is_reverse = exists = np.zeros((2, len(sources)), bool)
        for found, way in zip(exists, _WAYS, strict=True):
            step = Step(relation.key, relation.source, relation.target, way)
            reached = growing.follow(step, sources)
            times = growing.tables[relation.key].times(reached.edges)
            matches = reached.far == targets[reached.starts]
            matches &= times == relation.store.times[reached.starts]
            found[reached.starts[matches]] = True
        return relation.take(np.flatnonzero(~is_reverse | is_repeat))

    def _warn_of_unused_reverse(
        self, relation: Relation, graph: TypedGraph
    ) -> None:
        for key, edges in self.growing.edges.items():
            mirrored = edges.types == (relation.target, relation.source)
            if mirrored and key not in graph.relations:
                warn(
                    f'The new edges of {relation.key} are not used, as the '
                    f'model does not read it. If {key} is its reverse, pass '
                    f'them there too.'
                )

    def _inherit_times(self, step: Step) -> None:
        """Makes new rows no earlier than the parents that ``step`` joins."""
        growing, rows = self.growing, self.changes.added[step.near]
        added = self.changes.added[step.relation]
        ends = growing.edges[step.relation].ends.values[added]
        if (ends[:, sides(step)[0]] < self._sizes[step.near]).any():
            raise NeedsRebuildError
        found = growing.follow(step, rows)
        times = growing.tables[step.near].times(rows)
        np.maximum.at(
            times, found.starts, growing.tables[step.far].times(found.far)
        )
        growing.tables[step.near].put_times(rows, times, self.undo)

    def _note_linked_times(self) -> None:
        """Notes when each new edge becomes visible to an existing node."""
        growing = self.growing
        for key, edges in growing.edges.items() if growing.is_dated else ():
            numbers = self.changes.added[key]
            ends = edges.ends.values[numbers].T
            own = growing.tables[key].times(numbers)
            for near, far in (0, 1), (1, 0):
                times = growing.tables[edges.types[far]].times(ends[far])
                begins = growing.tables[edges.types[near]].times(ends[near])
                is_old = ends[near] < self._sizes[edges.types[near]]
                times = np.maximum(np.maximum(own, times), begins)[is_old]
                if (key, near) not in growing.ways_read:
                    times = times[times > -np.inf]
                self.changes.note_times(times)


def _put_blocks(
    kept: list[GrowingBlock],
    rows: np.ndarray,
    blocks: list[Block],
    undo: ExitStack,
) -> None:
    for stored, block in zip(kept, blocks, strict=True):
        stored.put(rows, block, undo)


def _differ(changed: Mapping[str, np.ndarray], read: Features) -> np.ndarray:
    """Which rows differ in any of the features that ``read`` has."""
    names = [f'.{name}' for name in read.table]
    names += ['time'] * ('(time)' in read.table)
    names += ['x'] * (read.x is not None) + ['text'] * (read.text is not None)
    masks = [changed[name] for name in names if name in changed]
    return np.any([np.zeros(read.num_nodes, bool), *masks], axis=0)
