"""How much each column and each neighbour moved a row's prediction.

The row's subgraph is replicated many times. From one replica to the next, one
more cause is replaced with its typical value, and the change in the prediction
is that cause's contribution. This is done in two orders, which are averaged.
So the contributions add up, and two causes that interact share their effect.
"""

from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.histories.source import HistorySource
from bestow_pyg.serving.growing.changes import Changes
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.serving.reasons import causes
from bestow_pyg.serving.reasons.causes import Neighbour
from bestow_pyg.serving.reasons.copies import replicate
from bestow_pyg.serving.reasons.lookup import Lookup
from bestow_pyg.serving.reasons.typical import (
    typical_row,
    with_typical,
)
from bestow_pyg.serving.subgraphs.dated import (
    along_paths,
    dated_subgraph,
)
from bestow_pyg.serving.subgraphs.encoded import EncodedSubgraph
from bestow_pyg.serving.subgraphs.local_pass import (
    LocalPass,
)
from bestow_pyg.serving.subgraphs.subgraph import (
    Subgraph,
    sample_subgraph,
)
from bestow_pyg.stacking.inference.causes.linked_columns import LinkedColumns
from bestow_pyg.stacking.inference.causes.names import (
    EARLIER_OUTCOMES,
    stands_for_entity,
)

DEGREE = '(degree)'
_MAX_CELLS = 400_000


class Typical:
    """The causes that all rows share, and what stands in for each.

    They are a row's own columns and its linked ones.

    Attributes:
        base: The prediction for the median row, with every cause removed.
    """

    def __init__(self, growing: GrowingGraph, lookup: Lookup) -> None:
        whole = growing.whole
        self.own_rows = [*map(typical_row, whole.features)]
        self.tables = {
            (key, later): [
                *map(typical_row, whole.graph.encoded.blocks((key, later)))
            ]
            for key in growing.typed.nodes
            for later in growing.tables[key].blocks
        }
        self.own_names = causes.name_own_columns(whole.features)
        names = (name for each in self.own_names for name in each if name)
        self.own = list(dict.fromkeys(names))
        self.linked = LinkedColumns(whole.graph, growing.paths)
        self.has_entity = stands_for_entity(growing.typed, growing.paths)
        outcomes = [EARLIER_OUTCOMES] * self.has_entity
        linked = dict.fromkeys(self.linked.names + outcomes)
        self.columns = [*self.own, *linked]

        median = causes.median_row(growing, lookup)
        nodes = causes.find_neighbours(growing, median)
        self.degree = len(nodes)
        ignored = np.ones((1, len(self.columns) + 1), bool)
        self.base = Explainer(growing, lookup, self, Changes()).answers(
            median, nodes, np.full(len(nodes), -1), ignored
        )


class Explainer:
    """Explains rows of ``growing``, whose logs may still lack ``changes``."""

    def __init__(
        self,
        growing: GrowingGraph,
        lookup: Lookup,
        typical: Typical,
        changes: Changes,
    ) -> None:
        self.growing, self.lookup = growing, lookup
        self.typical, self.changes = typical, changes
        self._stale: set[str] = set()

    def lines(
        self, row: int, final: Tensor | None, top: int, describe: bool
    ) -> list[tuple[Any, ...]]:
        """``final`` is the prediction, if a subgraph does not give it."""
        target = self.growing.model.target
        described, orders, values = self._remove_in_turn(row)
        if describe:
            words = self._count_words(row)
            for place, cause in enumerate(self.typical.columns):
                if cause in words:
                    described[place] = *described[place][:3], words[cause]
        final = values[:1] if final is None else final
        weights, lines = self.growing.blend.class_weights, []
        answers = target.columns(
            torch.cat([final, self.typical.base, values]), weights
        )
        for subject, column in target.explained_columns(
            final[0], weights
        ).items():
            total, base, *steps = np.asarray(answers[column], float)
            curves = np.reshape(steps, (len(orders), -1))
            sizes = np.mean(
                [
                    -np.diff(curve)[order.argsort()]
                    for curve, order in zip(curves, orders, strict=True)
                ],
                axis=0,
            )
            # With every cause removed, rows differ only in their links.
            is_usual = (
                self.growing.is_dated
                or described[-1][2] == self.typical.degree
            )
            sizes[-1] = 0 if is_usual else curves[0, -1] - base
            chosen = np.argsort(-np.abs(sizes), kind='stable')[:top]
            chosen = chosen[
                np.abs(sizes[chosen]) > 1e-6 * np.abs(curves).max()
            ]
            rest = total - base - sizes[chosen].sum()
            lines += [
                ('base', column, None, None, base, subject),
                *((*described[x], sizes[x], subject) for x in chosen),
                ('rest', None, None, None, rest, subject),
            ]
        return lines

    def _remove_in_turn(
        self, row: int
    ) -> tuple[list[tuple], list[np.ndarray], Tensor]:
        """The causes, their orders, and the predictions after each removal.

        The last cause stands for all that remains: the other neighbours, and
        the row's position in the graph.
        """
        growing, lookup, typical = self.growing, self.lookup, self.typical
        nodes = causes.find_neighbours(growing, row)
        named = causes.most_unusual(growing, nodes)
        cells = causes.cells_of(growing, lookup, row)
        described: list[tuple] = [
            ('column', x, cells.get(x), None) for x in typical.columns
        ]
        cause_of = np.full(len(nodes), -1)
        if typical.has_entity:
            # A row's own entity is no neighbour, and nor are its other rows.
            cause = typical.columns.index(EARLIER_OUTCOMES)
            for place, node in enumerate(nodes):
                if node.is_linked or node.node_type == growing.predicted:
                    cause_of[place] = cause
            seen = causes.describe_outcomes(growing, row)
            described[cause] = 'column', EARLIER_OUTCOMES, None, seen
        for place in named[cause_of[named] < 0]:
            cause_of[place], node = len(described), nodes[place]
            label = causes.known_label(growing, node, row)
            name = causes.name_node(growing, lookup, node)
            words = causes.describe_node(growing, name, node, row)
            described.append(('neighbour', name, label, words))
        cause_of[cause_of < 0] = len(described)
        described.append(('column', DEGREE, len(nodes), None))

        # Own columns are removed first, while the neighbours are still there.
        # A dated row's parents go after the columns that are joined from them.
        stages = np.ones(len(described), int)
        stages[: len(typical.own)], stages[-1] = 0, 2
        if growing.is_dated:
            stages[cause_of[[node.is_linked for node in nodes]]] = 2
        places = np.arange(len(described))
        orders = [np.lexsort([way * places, stages]) for way in (1, -1)]
        steps = np.arange(len(described) + 1)[:, None]
        ignored = np.concatenate([order.argsort() < steps for order in orders])
        return described, orders, self.answers(row, nodes, cause_of, ignored)

    def _count_words(self, row: int) -> dict[str, str | None]:
        """Counts the row's linked rows, in a subgraph that has them all."""
        linked, growing = self.typical.linked, self.growing
        if not (paths := linked.counted_paths):
            return {}
        subgraph = along_paths(growing, np.array([row]), paths)
        graph = LocalPass(growing, subgraph, ExitStack()).problem.graph
        cast(EncodedSubgraph, graph.encoded).histories = HistorySource()
        words = linked.describe(graph, np.flatnonzero(subgraph.computed))
        return words | dict.fromkeys(self._stale & {*words})

    def answers(
        self,
        row: int,
        nodes: list[Neighbour],
        cause_of: np.ndarray,
        ignored: np.ndarray,
    ) -> Tensor:
        """One prediction for each row of ``ignored``, a mask over causes."""
        subgraph = subgraph_of(self.growing, row, nodes, self.changes)
        size = sum(map(len, subgraph.rows.values()))
        runs = np.array_split(
            ignored, min(len(ignored) * size // _MAX_CELLS + 1, len(ignored))
        )
        answers = []
        for run in runs:
            with ExitStack() as undo:
                copies = replicate(
                    self.growing, subgraph, nodes, run[:, cause_of]
                )
                answers.append(
                    self._predict(LocalPass(self.growing, copies, undo), run)
                )
        return torch.cat(answers)

    def _predict(self, local: LocalPass, ignored: np.ndarray) -> Tensor:
        growing, subgraph, typical = self.growing, local.subgraph, self.typical
        rows = np.flatnonzero(subgraph.computed)

        def cells(names: list[str | None]) -> np.ndarray:
            columns = [typical.own.index(x) if x else -1 for x in names]
            return ignored[:, columns] & np.array([*map(bool, names)])

        for key, usual in typical.tables.items():
            local.blocks[key] = _masked_blocks(
                local.blocks[key], usual, subgraph.masked[key[0]]
            )
        own = _masked_blocks(
            local.features,
            typical.own_rows,
            subgraph.masked[growing.predicted],
        )
        local.features = [
            with_typical(block, usual, rows, cells(names))
            for block, usual, names in zip(
                own, typical.own_rows, typical.own_names, strict=True
            )
        ]
        if (embedding := local.problem.embedding) is not None:
            embedding[torch.from_numpy(rows[ignored[:, -1]])] = 0
        if names := typical.linked.names:
            linked = ignored[:, len(typical.own) :][:, : len(names)]
            self._stale = typical.linked.replace_in(
                local.problem.graph, rows, linked
            )
        return local.predict(rows).values


def subgraph_of(
    growing: GrowingGraph, row: int, nodes: list[Neighbour], changes: Changes
) -> Subgraph:
    """The subgraph of ``row``, with the events of ``nodes`` in it."""
    rows = np.array([row])
    if not growing.is_dated:
        return sample_subgraph(growing, rows, SIZES.explained_edges)
    changes = replace(changes, revised=copy(changes.revised))
    for node in nodes:
        if not node.is_linked:
            changes.revise(node.node_type, np.array([node.number]))
    (until,) = growing.rows.times(rows)
    subgraph = dated_subgraph(growing, rows, changes, until)
    return replace(subgraph, computed=subgraph.rows[growing.predicted] == row)


def _masked_blocks(
    blocks: list[Block], typical: list[Tensor | None], masked: np.ndarray
) -> list[Block]:
    rows = np.flatnonzero(masked)
    cells = np.ones((len(rows), 1), bool)
    return [
        with_typical(*each, rows, cells)
        for each in zip(blocks, typical, strict=True)
    ]
