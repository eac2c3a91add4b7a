"""The held rows, with the growing graph that is made of them."""

from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any

import numpy as np

from bestow_pyg.data.growing import Forkable, GrowingArray
from bestow_pyg.data.problem import Revisable
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Resources
from bestow_pyg.serving.growing.changes import Changes, NeedsRebuildError
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.serving.held.cells import is_missing
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.matching import Hubs, match_held
from bestow_pyg.serving.held.table import LABEL, Edit
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.serving.in_place import InPlaceWriter
from bestow_pyg.serving.subgraphs.dated import dated_subgraph
from bestow_pyg.serving.subgraphs.local_pass import (
    LocalPass,
    cache_first_layer,
)
from bestow_pyg.serving.subgraphs.subgraph import (
    Subgraph,
    rows_with_new_edges,
    sample_subgraph,
    union,
)
from bestow_pyg.tables.links.new_rows import Linker

# An existing row's first-layer predictions are recomputed if this share of its
# edges is new. An update is stricter, because its results are kept.
_NEW_SHARE_TO_PREDICT = 1 / 8
_NEW_SHARE_TO_UPDATE = 1 / 64
# A large update reads so many times a row's edges, and once more for so many.
_UPDATE_SHARES, _ROWS_A_SHARE = 8, 40
# So are those of this many neighbours of a row whose cells have changed.
_MAX_READERS = 64
# The graph is built afresh when its rows, labels or all its tables have had
# changes for this share of their size. In a dated graph, nothing that is
# frozen reaches an answer, and a rebuild only frees what has been removed.
_GROWTH, _DATED_GROWTH = 0.1, 1.0


class ServedGraph(Forkable):
    """Building one costs about as much as ``model.predict``.

    Attributes:
        numbers: By table, each held row's number in ``growing``, or -1.
        is_fresh: Whether nothing has changed since it was built.
    """

    def __init__(
        self,
        intake: Intake,
        held: HeldTables,
        hubs: Hubs,
        resources: Resources,
    ) -> None:
        self.intake, self.held = intake, held.compacted()
        graph = match_held(intake, self.held, hubs, resources)
        self.growing = growing = GrowingGraph(graph.matched)
        self.numbers = {
            name: GrowingArray(x, -1) for name, x in graph.numbers.items()
        }
        self._hubs = tuple(graph.hubs.items())
        schema, self.linker = intake.model.table_options, None
        if schema and schema.node_table and schema.node_table.link_types:
            self.linker = Linker(graph.data, schema.node_table)
            for name in growing.edges.keys() & self.numbers.keys():
                # The reader's links follow the given edges.
                given = int((graph.numbers[name] >= 0).sum())
                growing.edges[name].is_link.values[given:] = True
        total = sum(map(len, self.held.tables.values()))
        self._sizes = np.array(
            [growing.rows.size, growing.known.values.sum(), total]
        )
        self._changed = np.zeros_like(self._sizes)
        cache_first_layer(growing)
        # One prediction now caches the whole graph's means and scales.
        rows = np.array([growing.rows.size - 1])
        self.fork().local_pass(rows, Changes()).predict(np.array([0]))

    @property
    def hubs(self) -> Hubs:
        return dict(self._hubs)

    @property
    def is_fresh(self) -> bool:
        return not self._changed.any()

    def rebuilt(self, edits: Edits) -> 'ServedGraph':
        """A new graph with ``edits``. This one does not change."""
        held = self.held.fork()
        held.apply(edits, ExitStack())
        return ServedGraph(
            self.intake, held, self.hubs, self.growing.resources
        )

    def tried(self, edits: Edits) -> tuple['ServedGraph', Changes]:
        """A graph with ``edits``, to predict on. This one does not change."""
        twin = self.fork()
        try:
            return twin, twin._write(edits, ExitStack(), commit=False)
        except NeedsRebuildError:
            return self.rebuilt(edits), Changes()

    def commit(self, edits: Edits) -> None:
        """Keeps ``edits``. If it raises, nothing has changed."""
        growing = self.growing
        changed = self._changed + self._count(edits)
        growth = _DATED_GROWTH if growing.is_dated else _GROWTH
        if (changed > growth * self._sizes).any():
            raise NeedsRebuildError
        with ExitStack() as undo:
            changes = self._write(edits, undo, commit=True)
            if subgraph := self._outdated(changes):
                LocalPass(growing, subgraph, undo, commit=True).update_caches()
            revised = self._revised(changes)
            for name in edits:
                self.held.tables[name].merge_chunks()
            self._changed = changed
            growing.whole.graph.keep(revised)
            undo.pop_all()

    def local_pass(self, rows: np.ndarray, changes: Changes) -> LocalPass:
        """For these predicted rows. Call it on a fork."""
        growing = self.growing
        if growing.is_dated:
            subgraph = dated_subgraph(
                growing, rows, changes, growing.rows.times(rows).max()
            )
        else:
            budget = SIZES.local_edges * len(rows)
            moved = rows_with_new_edges(
                growing, changes, _NEW_SHARE_TO_PREDICT
            )
            rows = union([rows, changes.added[growing.predicted], moved])
            subgraph = sample_subgraph(growing, rows, budget)
        return LocalPass(growing, subgraph, ExitStack())

    def _write(self, edits: Edits, undo: ExitStack, commit: bool) -> Changes:
        if not edits:
            return Changes()
        return InPlaceWriter(
            self.held, self.growing, self.numbers, self.linker, undo, commit
        ).write(edits)

    def _outdated(self, changes: Changes) -> Subgraph | None:
        """The subgraph whose cached values ``changes`` make out of date."""
        growing, rows = self.growing, changes.added[self.growing.predicted]
        if growing.is_dated:
            return dated_subgraph(growing, rows, changes, np.inf)
        moved = rows_with_new_edges(growing, changes, _NEW_SHARE_TO_UPDATE)
        readers = [
            growing.follow(step, nodes, _MAX_READERS).far
            for name, nodes in changes.rewritten.items()
            for step in growing.steps_from(name)
            if step.far == growing.predicted
        ]
        rewritten = changes.rewritten[growing.predicted]
        rows = union([rows, rewritten, moved, *readers])
        # The first layer reads about two hops, so many rows get fewer each.
        shares = min(len(rows) / 4, _UPDATE_SHARES + len(rows) / _ROWS_A_SHARE)
        budget = int(SIZES.local_edges * shares)
        return sample_subgraph(growing, rows, budget) if len(rows) else None

    def _count(self, edits: Edits) -> list[int]:
        """The changed rows to predict, labels, and rows of any table."""
        own = edits.get(self.growing.predicted, Edit())
        return [len(own), count_labels(own), sum(map(len, edits.values()))]

    def _revised(self, changes: Changes) -> dict[Hashable, Any]:
        """What was solved for all labels, such as by kriging, with the new."""
        growing = self.growing
        kept: dict[Hashable, Any] = growing.whole.graph.kept(Revisable)
        rows = union([changes.revised[growing.predicted]])
        if not (kept and len(rows)):
            return {}
        subgraph = sample_subgraph(
            growing, rows, SIZES.local_edges * len(rows)
        )
        local = LocalPass(growing, subgraph, ExitStack())
        nodes = local.problem.nodes[local.numbers.searchsorted(rows)]
        kept = {
            key: x.revised(local.problem, nodes) for key, x in kept.items()
        }
        if None in kept.values():
            raise NeedsRebuildError
        return kept


def count_labels(edit: Edit) -> int:
    """How many labels are new, other or withdrawn."""
    if edit.cells is None or LABEL not in edit.cells:
        return 0
    is_new = (edit.replaced < 0) & ~is_missing(edit.cells[LABEL])
    return int((edit.changes(LABEL) | is_new).sum())
