"""How much each column and each neighbour moved a row's prediction.

The row's neighbourhood is laid out many times side by side. From one copy to
the next, one more cause is made typical, and the change in the answer is that
cause's. This is done in two orders, and the two are averaged. So the
contributions add up, and any two causes that interact share the effect.
"""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.stacking.features.structure import graph_columns
from bestow_pyg.stacking.inference.local import causes
from bestow_pyg.stacking.inference.local.causes import Neighbour
from bestow_pyg.stacking.inference.local.changes import Changes
from bestow_pyg.stacking.inference.local.dated_selection import since
from bestow_pyg.stacking.inference.local.held import HeldGraph
from bestow_pyg.stacking.inference.local.part import Part, remember_all
from bestow_pyg.stacking.inference.local.selection import (
    Selection,
    around,
)
from bestow_pyg.stacking.inference.local.typical import (
    typical_row,
    with_typical,
)
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph

COLUMNS = ['id', 'kind', 'cause', 'value', 'contribution']
_MAX_CELLS = 400_000


def explain(matched: MatchedGraph, mask: Tensor, top: int) -> pd.DataFrame:
    explainer, lines = _Explainer(matched), []
    for row in nodes_of(mask).tolist():
        lines += explainer.lines(row, top)
    table = pd.DataFrame(lines, columns=[*COLUMNS, 'target'], dtype=object)
    table = table.astype({'contribution': float})
    table['id'] = table['id'].infer_objects()
    return table if matched.model.target.num_targets > 1 else table[COLUMNS]


class _Explainer:
    def __init__(self, matched: MatchedGraph) -> None:
        self.held = held = HeldGraph(matched)
        self.dataset, whole = matched.dataset, held.whole
        # With time, a part gives the whole graph's answer. Without, nearly.
        self.answers = None if held.timed else matched.predict().values
        problem = remember_all(held) if held.timed else whole
        linked = []
        if held.paths and held.paths.columns:
            linked = graph_columns(problem, held.plan)
        linked = [x for x in linked if x.is_dense and x.origin(0).table]
        self.typical_own = [*map(typical_row, whole.features)]
        self.typical_linked = {x.name: typical_row(x) for x in linked}
        self.typical_tables = {
            (key, later): [
                *map(typical_row, whole.graph.encoded.blocks((key, later)))
            ]
            for key in held.typed.nodes
            for later in held.tables[key].blocks
        }
        self.own_names = causes.name_own_columns(whole.features)
        self.linked_names = {
            x.name: [*map(causes.name_linked_column, x.origins)]
            for x in linked
        }
        self.own, self.linked = (
            list(
                dict.fromkeys(
                    filter(None, (x for names in each for x in names))
                )
            )
            for each in (self.own_names, self.linked_names.values())
        )

    def lines(self, row: int, top: int) -> list[tuple[Any, ...]]:
        held, dataset = self.held, self.dataset
        nodes = causes.find_neighbours(held, row)
        named = causes.most_unusual(held, nodes)
        cells = causes.cells_of(held, dataset, row)
        described = [
            ('column', x, cells.get(x)) for x in self.own + self.linked
        ]
        described += [
            (
                'neighbour',
                causes.name_node(dataset, nodes[place]),
                causes.known_label(held, dataset, nodes[place], row),
            )
            for place in named
        ]
        # The last cause is all else: the other neighbours, and the position.
        cause_of = np.full(len(nodes), len(described))
        cause_of[named] = np.arange(len(described))[
            len(described) - len(named) :
        ]
        orders = self._orders(len(described) + 1)
        steps = np.arange(len(described) + 2)[:, None]
        ignored = np.concatenate([order.argsort() < steps for order in orders])
        values, weights = (
            self._answers(row, nodes, cause_of, ignored),
            held.blend.class_weights,
        )
        final = (
            values[:1] if self.answers is None else self.answers[row : row + 1]
        )
        name, lines = dataset.ids[row] if dataset.ids else row, []
        target = held.model.target
        totals, columns = (target.columns(x, weights) for x in (final, values))
        for subject, column in target.explained_columns(
            final[0], weights
        ).items():
            walks = np.asarray(columns[column], float).reshape(2, -1)
            sizes = np.mean(
                [
                    -np.diff(x)[order.argsort()]
                    for x, order in zip(walks, orders, strict=True)
                ],
                axis=0,
            )[:-1]
            chosen = np.argsort(-np.abs(sizes), kind='stable')[:top]
            chosen, base = chosen[sizes[chosen] != 0], walks[0, -1]
            rest = float(totals[column][0]) - base - sizes[chosen].sum()
            lines += [
                (name, 'base', column, None, base, subject),
                *((name, *described[x], sizes[x], subject) for x in chosen),
                (name, 'rest', None, None, rest, subject),
            ]
        return lines

    def _orders(self, count: int) -> list[np.ndarray]:
        """Own columns go first, so that they are judged in their setting."""
        own, others = np.split(np.arange(count), [len(self.own)])
        return [np.arange(count), np.append(own[::-1], others[::-1])]

    def _answers(
        self,
        row: int,
        nodes: list[Neighbour],
        cause_of: np.ndarray,
        ignored: np.ndarray,
    ) -> Tensor:
        """One for each row of ``ignored``, a mask over the causes."""
        selection = self._select(row, nodes)
        size = sum(map(len, selection.rows.values()))
        runs = np.array_split(
            ignored, min(len(ignored) * size // _MAX_CELLS + 1, len(ignored))
        )
        answers = []
        for run in runs:
            with ExitStack() as undo:
                copies = _repeated(
                    self.held, selection, nodes, run[:, cause_of]
                )
                answers.append(
                    self._predict(Part(self.held, copies, undo), run)
                )
        return torch.cat(answers)

    def _select(self, row: int, nodes: list[Neighbour]) -> Selection:
        held, rows = self.held, np.array([row])
        if held.timed:
            changes = Changes()
            for name in {x.node_type for x in nodes if not x.is_linked}:
                changes.revised[name] = np.array(
                    [
                        x.number
                        for x in nodes
                        if x.node_type == name and not x.is_linked
                    ]
                )
            return since(held, rows, changes, -np.inf)
        selection = around(held, rows, SIZES.explained_edges)
        with ExitStack() as undo:
            everyone = replace(
                selection, asking=np.ones_like(selection.asking)
            )
            Part(held, everyone, undo, keeps=True).learn()
            undo.pop_all()
        return selection

    def _predict(self, part: Part, ignored: np.ndarray) -> Tensor:
        held, selection = self.held, part.selection
        rows = np.flatnonzero(selection.asking)

        def cells(
            names: list[str | None], among: list[str], first: int
        ) -> np.ndarray:
            columns = [first + among.index(x) if x else -1 for x in names]
            return ignored[:, columns] & np.array([*map(bool, names)])

        for key, typical in self.typical_tables.items():
            part.blocks[key] = _ignoring(
                part.blocks[key], typical, selection.stand_ins[key[0]]
            )
        own = _ignoring(
            part.features,
            self.typical_own,
            selection.stand_ins[held.predicted],
        )
        part.features = [
            with_typical(block, typical, rows, cells(names, self.own, 0))
            for block, typical, names in zip(
                own, self.typical_own, self.own_names, strict=True
            )
        ]
        if (embedding := part.problem.embedding) is not None:
            embedding[torch.from_numpy(rows[ignored[:, -1]])] = 0
        for block in (
            graph_columns(part.problem, held.plan) if self.linked else ()
        ):
            if names := self.linked_names.get(block.name):
                off = cells(names, self.linked, len(self.own))
                with_typical(block, self.typical_linked[block.name], rows, off)
        return part.predict(rows).values


def _ignoring(
    blocks: list[Block], typical: list[Tensor | None], stand_ins: np.ndarray
) -> list[Block]:
    rows = np.flatnonzero(stand_ins)
    cells = np.ones((len(rows), 1), bool)
    return [
        with_typical(*each, rows, cells)
        for each in zip(blocks, typical, strict=True)
    ]


def _repeated(
    held: HeldGraph,
    selection: Selection,
    nodes: list[Neighbour],
    ignored: np.ndarray,
) -> Selection:
    """A copy for each row of ``ignored``, a mask over ``nodes``."""
    count, rows = len(ignored), dict(selection.rows)
    stand_ins, cut_off = (
        {
            name: np.zeros((count, len(rows[name])), bool)
            for name in held.typed.nodes
        }
        for _ in range(2)
    )
    for node, mask in zip(nodes, ignored.T, strict=True):
        places = np.flatnonzero(rows[node.node_type] == node.number)
        stand_ins[node.node_type][:, places] = mask[:, None]
        cut_off[node.node_type][:, places] = mask[:, None] & node.is_linked
    kept = {name: np.ones_like(mask) for name, mask in stand_ins.items()}
    ends, copies = {}, np.arange(count)[:, None]
    for key, edges in held.edges.items():
        sides = list(zip(edges.types, selection.ends[key], strict=True))
        kept[key] = ~np.any([cut_off[name][:, end] for name, end in sides], 0)
        for name, end in sides:
            if name == held.predicted:
                kept[key] |= selection.asking[end]
        ends[key] = np.stack(
            [
                (end + copies * len(rows[name]))[kept[key]]
                for name, end in sides
            ]
        )

    def tiled(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            key: np.tile(x, (count, 1))[kept[key]] for key, x in values.items()
        }

    return Selection(
        tiled(rows),
        ends,
        np.tile(selection.asking, count),
        tiled(selection.changed),
        {name: mask.ravel() for name, mask in stand_ins.items()},
        np.arange(count).repeat(len(selection.asking)),
    )
