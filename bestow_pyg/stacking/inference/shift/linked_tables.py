"""Whether the linked tables that a model reads are as they were at the fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.graphs.steps import EncodedGraph, Path, TableKey
from bestow_pyg.features.histories.cutoffs import cutoffs_of
from bestow_pyg.features.paths.plan import COUNTS, PathPlan
from bestow_pyg.stacking.inference.shift.columns import (
    ColumnProfile,
    Finding,
    describe_move,
    distance,
    least_shift,
    sample_rows,
)
from bestow_pyg.utils.storable import storable

_PERIODS = 8
_LEAST_VALUES = 10


@storable('table_profile')
@dataclass(frozen=True, eq=False)
class TableProfile:
    """What a linked table was like at the fit.

    Attributes:
        paths: The shortest that lead to it from the predicted rows.
        until: The latest time of the fit.
        drift: For each column that is read, how far a part of the table lay
            from the whole: one period, or the rows that the scored ones read.
            A seasonal or growing column is expected to move that far again.
        linked: The share of scored rows that are linked to a row of it.
    """

    table: TableKey
    paths: tuple[Path, ...]
    until: float
    whole: ColumnProfile
    drift: dict[str, float]
    linked: float
    num_scored: int

    def findings(
        self, graph: EncodedGraph, asked: Tensor
    ) -> Iterator[Finding]:
        name = graph.typed.label(self.table[0])
        times = _visible_from(graph, self.table)
        if not len(times):
            yield f'({name})', 'has no rows', 1.0
            return
        found: dict[str, Finding] = {}
        old = np.flatnonzero(times <= self.until)
        for finding in (
            *self._of_fitted_period(graph, old),
            *self._of_rows_read(graph, times, asked),
        ):
            found.setdefault(finding[0], finding)
        for column, text, size in found.values():
            if column in self.drift:
                yield f'{name}.{column}', text, size
        share = _linked_share(graph, self.paths, asked)
        if self.linked - share > least_shift(self.num_scored, len(asked)):
            text = f'{share:.0%} are linked to it, down from {self.linked:.0%}'
            yield f'({name})', text, self.linked - share

    def _of_fitted_period(
        self, graph: EncodedGraph, rows: np.ndarray
    ) -> Iterator[Finding]:
        if not len(rows):
            return
        now = _profile(graph, self.table, rows)
        yield from self.whole.changes(now)
        for column, before in self.whole.values.items():
            after = now.values[column]
            if ratio := _common_ratio(before, after):
                yield column, f'is {ratio:.4g} times what it was', 1.0

    def _of_rows_read(
        self, graph: EncodedGraph, times: np.ndarray, asked: Tensor
    ) -> Iterator[Finding]:
        """Of the rows since the fit or, without times, of those reached."""
        if not len(asked):
            return
        if np.isfinite(times).any():
            latest = graph.typed.rows.times[asked.numpy()].max()
            rows = np.flatnonzero((times > self.until) & (times <= latest))
        else:
            rows = _reached(graph, self.table, self.paths, asked)
        if len(rows):
            yield from self.of_later_rows(_profile(graph, self.table, rows))

    def of_later_rows(self, now: ColumnProfile) -> Iterator[Finding]:
        """How rows differ by more than the parts of the fitted table did."""
        least = least_shift(self.whole.size, now.size)
        for column, text, size in self.whole.changes(now):
            # The newest rows' later columns are empty until they are known.
            is_awaited = self.table[1] and text.startswith('is empty')
            if size > least + self.drift.get(column, 0) and not is_awaited:
                yield column, text, size
        for column, before in self.whole.values.items():
            if _is_far_outside(before, after := now.values[column]):
                size = distance(before, after)
                yield column, describe_move(before, after), size


def profile_tables(
    graph: EncodedGraph, plan: PathPlan, scored: Tensor
) -> tuple[TableProfile, ...]:
    """One for each table that ``plan`` reads, but the rows' own columns."""
    until, profiles = float(graph.typed.rows.times.max()), []
    for table, (paths, columns) in _tables_read(graph, plan).items():
        times = _visible_from(graph, table)
        if not len(rows := np.flatnonzero(times <= until)):
            continue
        if np.isfinite(times).any():
            ordered = rows[np.argsort(times[rows], kind='stable')]
            parts = np.array_split(ordered, _PERIODS)
        else:
            parts = [_reached(graph, table, paths, scored)]
        whole = _profile(graph, table, rows)
        drift = dict.fromkeys(sorted(columns & whole.gaps.keys()), 0.0)
        for part in filter(len, parts):
            moved = _drift(graph, table, whole, part, rows)
            drift = {name: max(drift[name], moved[name]) for name in drift}
        linked = _linked_share(graph, paths, scored)
        profiles.append(
            TableProfile(
                table, paths, until, whole, drift, linked, len(scored)
            )
        )
    return tuple(profiles)


def _tables_read(
    graph: EncodedGraph, plan: PathPlan
) -> dict[TableKey, tuple[tuple[Path, ...], set[str]]]:
    """By table, the shortest paths to it and the columns that are read."""
    reads: list[tuple[TableKey, Path, list[str | None]]] = []
    for each in plan.columns:
        columns = graph.columns(each.table)
        numbers = {number for _, number in each.columns} - {COUNTS}
        names = [columns[number].origin.column for number in numbers]
        reads.append((each.table, each.path, names))
    for bag in plan.bags:
        table = bag.path[-1].far, False
        blocks = graph.blocks(table) if bag.block else []
        texts = [x.origin(0).column for x in blocks if x.kind == 'text']
        reads.append((table, bag.path, texts))
    for path in plan.all_paths():
        for hop, step in enumerate(path, 1):
            if step.part:
                table = step.relation, False
                origin = graph.columns(table)[step.part.column].origin
                reads.append((table, path[:hop], [origin.column]))
    tables: dict[TableKey, tuple[tuple[Path, ...], set[str]]] = {}
    for table, path, names in reads:
        if table != (graph.typed.predicted, False):
            paths, known = tables.get(table, ((), set()))
            known |= {name for name in names if name and name != '(time)'}
            # A longer path reaches much the same rows from everywhere.
            hops = min(map(len, [*paths, path]))
            shortest = [x for x in (*paths, path) if len(x) == hops]
            tables[table] = tuple(dict.fromkeys(shortest)), known
    return tables


def _visible_from(graph: EncodedGraph, table: TableKey) -> np.ndarray:
    store = graph.typed.store(table[0])
    is_later = table[1] and graph.typed.is_dated
    return store.known_at if is_later else store.times


def _features(graph: EncodedGraph, table: TableKey) -> Features:
    store = graph.typed.store(table[0])
    return store.later if table[1] and store.later else store.features


def _profile(
    graph: EncodedGraph, table: TableKey, rows: np.ndarray
) -> ColumnProfile:
    blocks = graph.blocks(table) if table in graph.schemas else []
    features = _features(graph, table)
    return ColumnProfile.of_blocks(features, blocks, torch.from_numpy(rows))


def _drift(
    graph: EncodedGraph,
    table: TableKey,
    whole: ColumnProfile,
    part: np.ndarray,
    rows: np.ndarray,
) -> dict[str, float]:
    """By column, how far ``part`` of ``rows`` lies from them all."""
    own = _profile(graph, table, part)
    moved = {name: abs(own.gaps[name] - whole.gaps[name]) for name in own.gaps}
    for name, values in own.values.items():
        moved[name] = max(moved[name], distance(values, whole.values[name]))
    inside, outside = (
        _features(graph, table).table.iloc[sample_rows(torch.from_numpy(x))]
        for x in (part, rows[~np.isin(rows, part)])
    )
    for name in own.unknown if len(outside) else ():
        is_new = inside[name].notna() & ~inside[name].isin(outside[name])
        moved[name] = max(moved[name], float(is_new.mean()))
    return moved


def _reached(
    graph: EncodedGraph, table: TableKey, paths: tuple[Path, ...], rows: Tensor
) -> np.ndarray:
    """The rows of ``table`` to which ``paths`` lead from ``rows``."""
    reached = np.zeros(len(graph.typed.store(table[0])), bool)
    on_edges = table[0] in graph.typed.relations
    for path in paths:
        if any(step.pair for step in path):
            continue
        found = nodes = rows.numpy()
        for step in path:
            links = graph.links(step)
            taken = np.isin(links.near, nodes, kind='table')
            nodes = links.far[taken]
            found = links.edge[taken] if on_edges else nodes
        reached[found] = True
    return np.flatnonzero(reached)


def _linked_share(
    graph: EncodedGraph, paths: tuple[Path, ...], rows: Tensor
) -> float:
    """The share of ``rows`` from which some path leads all the way."""
    linked = np.zeros(len(graph.typed.rows), bool)
    for path in paths:
        if not path or any(step.pair for step in path):
            return 1.0
        first = np.full(graph.links(path[-1]).num_far, -np.inf)
        for step in reversed(path):
            links = graph.links(step)
            since, first = first[links.far], np.full(links.num_near, np.inf)
            if graph.typed.cutoffs and not step.joins:
                since = np.maximum(since, links.time)
            np.minimum.at(first, links.near, since)
        # A row that was scored at a lead saw only the links before its cutoff.
        cutoffs = cutoffs_of(graph.typed, path, (path[-1].far, False))
        is_seen = cutoffs is None or first <= cutoffs
        linked |= (first < np.inf) & is_seen
    return float(linked[rows.numpy()].mean()) if len(rows) else 1.0


def _common_ratio(before: np.ndarray, after: np.ndarray) -> float | None:
    """The factor, where the same values have come in another unit."""
    if len(before) != len(after) or len(np.unique(before)) < 2:
        return None
    ratios = after / before
    if np.allclose(ratios, ratios[0], rtol=1e-3, atol=0):
        return None if np.isclose(ratios[0], 1, 0.01) else float(ratios[0])
    return None


def _is_far_outside(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the median has left the fitted range, by ten times its width."""
    if len(after) < _LEAST_VALUES or len(np.unique(before)) < 2:
        return False
    margin = 10 * (before[-1] - before[0])
    return not before[0] - margin <= np.median(after) <= before[-1] + margin
