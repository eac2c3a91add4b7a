"""Leaves out the columns and links that only the labelled rows have.

The search starts at the predicted table and moves outwards. In each table it
compares the rows that labelled rows reach with those that rows to predict do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.typed import Relation, TypedGraph
from bestow_pyg.data.splits.asked import are_surely_asked, possible_rows
from bestow_pyg.data.splits.labelled import LabelledRows
from bestow_pyg.data.splits.unfilled_cells import (
    TEXT,
    WHOLE_X,
    SampledCells,
    cells_of,
    name_column,
    sample_rows,
    unfilled_columns,
)

_MAX_HOPS = 4
_MAX_NAMED = 10
_EARLIEST = np.finfo(float).min


@dataclass(frozen=True, eq=False)
class _Reached:
    """Which predicted rows reach the rows of one table.

    Attributes:
        times: ``[3, n]``: the latest time of a labelled row, of a row to
            predict and of a row without a label that reaches each. It is minus
            infinity where there is none, and 0 for rows that have no time.
        y: ``[n, T]``, NaN unless a row belongs to one training row alone.
    """

    times: np.ndarray
    y: np.ndarray

    def sample(self) -> list[np.ndarray]:
        """Some rows of each of the three kinds."""
        return [sample_rows(np.flatnonzero(x)) for x in self.times > -np.inf]

    def joined(self, other: '_Reached | None') -> '_Reached':
        if other is None:
            return self
        y = np.where(np.isnan(self.y), other.y, self.y)
        return _Reached(np.maximum(self.times, other.times), y)


def without_unfilled(
    dataset: Dataset, rows: LabelledRows, asked: Tensor
) -> tuple[Dataset, tuple[str, ...]]:
    """The graph without what the ``asked`` rows lack, and a note on that."""
    labelled = rows.train | rows.val
    present = dataset.labels.present(rows.target.allows_minus_one)
    kinds = [labelled, asked, possible_rows(dataset, labelled) & ~present]
    if not (asked.any() or dataset.typed.is_hetero):
        return dataset, ()
    times = dataset.typed.rows.times.clip(_EARLIEST) if dataset.is_dated else 0
    y = rows.labels.reshape(len(labelled), -1).float().numpy()
    start = _Reached(
        np.where(torch.stack(kinds).numpy(), times, -np.inf),
        np.where(rows.train.numpy()[:, None], y, np.nan),
    )
    search = _Search(
        dataset.typed,
        rows.target.num_classes > 0,
        asked_for=are_surely_asked(dataset),
    )
    search.run(start)
    if not search.names:
        return dataset, ()
    return dataset.with_typed(search.graph), (_describe(search.names),)


class _Search:
    """Removes from ``graph`` what it finds, and keeps the ``names``.

    Args:
        asked_for: Whether every row to predict is surely one. Otherwise a row
            with no cell at all is taken to be there only for its links.
    """

    def __init__(
        self, graph: TypedGraph, are_classes: bool, asked_for: bool
    ) -> None:
        self.graph = graph
        self.names: list[str] = []
        self._are_classes, self._asked_for = are_classes, asked_for

    def run(self, start: _Reached) -> None:
        frontier = {self.graph.predicted: start}
        visited: set[str] = set()
        for _ in range(_MAX_HOPS):
            visited |= frontier.keys()
            further: dict[str, _Reached] = {}
            for name, reached in frontier.items():
                self._check_columns(name, reached)
                for far, found in self._check_links(name, reached):
                    if far not in visited:
                        further[far] = found.joined(further.get(far))
            frontier = further

    def _check_columns(self, key: str, reached: _Reached) -> None:
        store, is_own = self.graph.store(key), key == self.graph.predicted
        if not store.features.names():
            return
        samples = reached.sample()
        cells = [cells_of(store.features, rows) for rows in samples]
        if is_own and not self._asked_for and cells[0].shape[1] > 1:
            cells[1:] = [each.dropna(how='all') for each in cells[1:]]
        if not (found := self._unfilled(key, reached, samples, cells)):
            return
        features = _without(store.features, found)
        self.graph = self.graph.with_store(
            key, replace(store, features=features)
        )
        prefix = f'{self.graph.label(key)}.' * (
            self.graph.is_hetero or not is_own
        )
        self.names += [prefix + name_column(column) for column in found]

    def _check_links(
        self, name: str, reached: _Reached
    ) -> Iterator[tuple[str, _Reached]]:
        """Yields the tables that the remaining links of ``name`` lead to."""
        if self.graph.is_plain:
            return
        ways = [*self.graph.relations_of(name)]
        if self.graph.is_hetero and ways:
            self._drop_unfilled_links(name, reached, ways)
        for relation, far, ends in ways:
            if relation.key not in self.graph.relations:
                continue
            visible = _visible(self.graph, relation, far, ends, reached.times)
            if relation.store.features.names():
                edges = np.stack([ends[0], np.arange(ends.shape[1])])
                found = _carry(reached, edges, visible, ends.shape[1])
                # An edge that is listed both ways belongs to two rows.
                found.y[:] = np.nan
                self._check_columns(relation.key, found)
            if far not in (name, self.graph.predicted):
                size = len(self.graph.nodes[far])
                yield far, _carry(reached, ends, visible, size)

    def _drop_unfilled_links(
        self,
        name: str,
        reached: _Reached,
        ways: list[tuple[Relation, str, np.ndarray]],
    ) -> None:
        graph, latest = self.graph, reached.times.max(0, keepdims=True)
        samples = reached.sample()
        linked: dict[str, np.ndarray] = {}
        for relation, far, ends in ways:
            column = linked.setdefault(
                relation.key, np.full(latest.shape[1], np.nan, np.float32)
            )
            (visible,) = _visible(graph, relation, far, ends, latest)
            column[ends[0, visible]] = 1
        cells = [
            pd.DataFrame({key: x[rows] for key, x in linked.items()})
            for rows in samples
        ]
        dropped = set(self._unfilled(name, reached, samples, cells, False))
        kept = {far for each, far, _ in ways if each.key not in dropped}
        for relation, far, ends in ways:
            if relation.key not in dropped & self.graph.relations.keys():
                continue
            keys, label = {relation.key}, f'the links {relation.name}'
            is_owned = np.bincount(ends[1]).max() == 1
            if is_owned and far not in (*kept, name, graph.predicted):
                # Its rows would come back to their owners by another path.
                keys = {x.key for x, _, _ in graph.relations_of(far)}
                label = f'the table {far}'
            left = {
                key: each
                for key, each in self.graph.relations.items()
                if key not in keys
            }
            self.graph = replace(self.graph, relations=left)
            self.names.append(label)

    def _unfilled(
        self,
        key: str,
        reached: _Reached,
        samples: list[np.ndarray],
        cells: list[pd.DataFrame],
        may_be_copies: bool = True,
    ) -> list:
        graph, is_own = self.graph, key == self.graph.predicted
        labelled, asked, unlabelled = cells
        order = np.arange(len(labelled))
        num_periods = 1
        if is_own and graph.is_dated:
            order = reached.times[0, samples[0]].argsort(kind='stable')
            sizes = (reached.times[:2] > -np.inf).sum(1)
            num_periods = sizes[0] // max(sizes[1], 1)
        sampled = SampledCells(
            labelled.iloc[order],
            reached.y[samples[0][order]],
            self._are_classes,
            asked,
            unlabelled,
            num_periods,
        )
        return unfilled_columns(sampled, may_be_copies and not is_own)


def _visible(
    graph: TypedGraph,
    relation: Relation,
    far: str,
    ends: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """``[k, E]``: the links that exist by each of their near end's times."""
    if not graph.is_dated:
        return (times > -np.inf)[:, ends[0]]
    since = graph.nodes[far].times[ends[1]]
    np.maximum(since, relation.store.times, out=since)
    since.clip(_EARLIEST, out=since)
    return np.stack([since <= each[ends[0]] for each in times])


def _carry(
    reached: _Reached, ends: np.ndarray, visible: np.ndarray, size: int
) -> _Reached:
    """How the ``size`` rows at the far ends are reached."""
    times = np.full((3, size), -np.inf)
    for far_times, near_times, kept in zip(
        times, reached.times, visible, strict=True
    ):
        np.maximum.at(far_times, ends[1, kept], near_times[ends[0, kept]])
    y = np.full((size, reached.y.shape[1]), np.nan, np.float32)
    if np.bincount(ends[1]).max(initial=0) == 1:
        y[ends[1]] = reached.y[ends[0]]
    return _Reached(times, y)


def _without(features: Features, keys: list) -> Features:
    features = features.without([x for x in keys if x not in (TEXT, WHOLE_X)])
    return replace(
        features,
        x=None if WHOLE_X in keys else features.x,
        text=None if TEXT in keys else features.text,
    )


def _describe(names: list[str]) -> str:
    names = [*dict.fromkeys(names)]
    more = f' and {len(names) - _MAX_NAMED} more' * (len(names) > _MAX_NAMED)
    return (
        f'Not used, as only the labelled rows have them: '
        f'{", ".join(names[:_MAX_NAMED])}{more}. If the rows that you will '
        f'predict do have them, pass preset=Preset(imitate_use=False).'
    )
