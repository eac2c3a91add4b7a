"""Shuffles what rows read from other tables, and reuses what that leaves."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.graphs.steps import Path, TableKey
from bestow_pyg.features.paths.columns import (
    Summaries,
    as_blocks,
    path_blocks,
    summarise,
)
from bestow_pyg.features.paths.plan import PathColumns
from bestow_pyg.features.structure import PATH_COLUMNS
from bestow_pyg.stacking.inference.causes.linked_columns import LinkedColumns
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph


def with_shuffled(
    matched: MatchedGraph, table: TableKey, names: list[str], order: Tensor
) -> MatchedGraph:
    """The graph in which these columns of ``table`` are in ``order``."""
    typed, (key, later) = matched.dataset.typed, table
    store = typed.store(key)
    for name in names:
        if later and store.later:
            store = replace(store, later=store.later.shuffled(name, order))
        else:
            features = store.features.shuffled(name, order)
            store = replace(store, features=features)
    return matched.with_dataset(
        matched.dataset.with_typed(typed.with_store(key, store))
    )


class LinkedShuffles:
    """Shuffles of a graph that is read along paths.

    A column's summaries depend on no other column, so one pass over a table
    with all its columns shuffled gives those of each column's shuffle.
    """

    def __init__(self, matched: MatchedGraph) -> None:
        paths = matched.model.stack.plan.paths
        assert paths is not None
        self.columns = LinkedColumns(matched.graph, paths)
        self._matched, self._whole, self._paths = matched, matched.graph, paths
        self._passes: dict[tuple, tuple[Tensor, list[Block]]] = {}

    @cached_property
    def _blocks(self) -> list[Block]:
        whole, plans = self._whole, self._paths.columns
        return whole.memo(PATH_COLUMNS, lambda: path_blocks(whole, plans))

    def count(self, name: str, order: Tensor) -> MatchedGraph:
        """Each row takes the count or age ``name`` of its row in ``order``."""
        changed = self._matched.with_dataset(self._matched.dataset)
        found = self.columns.shuffled(name, order)
        self._set_columns(changed.graph, None, found, self._blocks)
        return changed

    def column(
        self,
        table: TableKey,
        name: str,
        turn: int,
        draw: Callable[[], Tensor],
    ) -> MatchedGraph:
        """The ``turn``-th shuffle of a column, in an order from ``draw``."""
        matched, names = self._matched, self._summarised_only(table)
        if name not in names:
            return self._recomputed(table, [name], draw(), keeps_parts=False)
        if (table, turn) not in self._passes:
            twin = self._recomputed(table, names, order := draw(), True)
            self._passes[table, turn] = (
                order,
                twin.graph.memo(PATH_COLUMNS, list),
            )
        order, others = self._passes[table, turn]
        blocks = [
            _mixed(own, other, name)
            for own, other in zip(self._blocks, others, strict=True)
        ]
        paths = self._paths.all_paths()
        if name in chain(*(_parts(path, table) for path in paths)):
            changed, other = (
                with_shuffled(matched, table, [name], order),
                table,
            )
        elif all(map(operator.is_, blocks, self._blocks)):
            return matched
        else:
            changed, other = matched.with_dataset(matched.dataset), None
        found = self._summaries(
            changed.graph, lambda plan: name in _parts(plan.path, table)
        )
        self._set_columns(changed.graph, other, found, blocks)
        return changed

    def _summarised_only(self, table: TableKey) -> list[str]:
        """The columns that no learner and no bag reads as they are."""
        (key, later), typed = table, self._whole.encoded.typed
        bags = [x.path[-1].far for x in self._paths.bags if x.block]
        is_read = (
            key in (typed.predicted, *bags) or table == self._whole.edge_table
        )
        return [] if later or is_read else [*typed.store(key).features.table]

    def _recomputed(
        self,
        table: TableKey,
        names: list[str],
        order: Tensor,
        keeps_parts: bool,
    ) -> MatchedGraph:
        """With ``keeps_parts``, paths pick their links as they did before."""

        def is_changed(plan: PathColumns) -> bool:
            picks = not keeps_parts and _parts(plan.path, table)
            return plan.table == table or bool(picks)

        changed = with_shuffled(self._matched, table, names, order)
        found = self._summaries(changed.graph, is_changed)
        self._set_columns(
            changed.graph, table, found, self._blocks, keeps_parts
        )
        return changed

    def _summaries(
        self, graph: Graph, is_changed: Callable[[PathColumns], bool]
    ) -> Iterator[Summaries | None]:
        for plan in self._paths.columns:
            yield summarise(graph, plan) if is_changed(plan) else None

    def _set_columns(
        self,
        graph: Graph,
        changed: TableKey | None,
        summaries: Iterator[Summaries | None],
        kept: list[Block],
        keeps_parts: bool = False,
    ) -> None:
        graph.encoded.reuse(self._whole.encoded, changed, keeps_parts)
        found = zip(self._paths.columns, summaries, strict=True)
        graph.memo(PATH_COLUMNS, lambda: as_blocks(graph, found, kept))


def _parts(path: Path, table: TableKey) -> set[str]:
    """The columns of ``table`` by which ``path`` picks its links."""
    return {
        x.part.name for x in path if x.part and (x.relation, False) == table
    }


def _mixed(own: Block, other: Block, column: str) -> Block:
    """``own``, with the summaries of ``column`` that ``other`` holds."""
    taken = torch.tensor([x.column == column for x in own.origins])
    if other.values is own.values or not taken.any():
        return own
    taken = taken.to(own.values.device)
    return replace(own, values=other.values.where(taken, own.values))
