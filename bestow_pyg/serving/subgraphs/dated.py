"""The subgraph that a few dated rows need. The event logs have the rest."""

from collections.abc import Iterable

import numpy as np

from bestow_pyg.data.graphs.steps import Path, Step
from bestow_pyg.features.histories.history import is_read_per_query
from bestow_pyg.features.paths.plan import PathPlan
from bestow_pyg.features.paths.search import count_fan_outs
from bestow_pyg.serving.growing.changes import Changes
from bestow_pyg.serving.growing.graph import GrowingGraph, backwards
from bestow_pyg.serving.subgraphs.subgraph import (
    Numbers,
    Subgraph,
    SubgraphBuilder,
    union,
)


def dated_subgraph(
    growing: GrowingGraph, rows: np.ndarray, changes: Changes, until: float
) -> Subgraph:
    """``rows``, and the rows whose events ``changes`` may have altered.

    Existing rows from the earliest change up to ``until`` are recomputed.
    """
    assert growing.paths is not None
    builder, paths = SubgraphBuilder(growing), growing.paths.all_paths()
    linked = [path for path in paths if not _is_among_rows(path)]
    # A row reads earlier rows' predictions, and never those of its own time.
    before = np.nextafter(until, -np.inf)
    recomputed = _between(growing, growing.predicted, changes.earliest, before)
    recomputed = union([recomputed, changes.rewritten[growing.predicted]])
    computed = union([rows, changes.added[growing.predicted], recomputed])
    stale = _stale(growing, growing.paths, changes, until)
    stale[growing.predicted] = union([stale[growing.predicted], recomputed])
    changed = {
        key: union([changes.added[key], changes.revised[key], stale[key]])
        for key in growing.tables
    }

    # A row that gains a parent may join the history of a pair of parents.
    pairs = {
        Step(key, *growing.edges[key].types, 'along', joins=True)
        for path in paths
        if path and path[0].pair
        for key in (path[0].relation, path[0].pair)
    }
    children = [_ends(growing, step, changed, near=True) for step in pairs]
    changed[growing.predicted] = union([changed[growing.predicted], *children])
    for key, numbers in changed.items():
        builder.take(key, numbers)

    tails = {x[i:] for x in linked for i in range(_first_hop(x), len(x))}
    _walk_back(builder, tails, changed)
    changed |= {key: builder.taken(key) for key in growing.edges}

    # The changed events and the computed rows need their joined rows too.
    _join(builder, linked, computed)
    for step in pairs:
        builder.walk(step, union([computed, changed[growing.predicted]]))
    for step in {tail[0] for tail in tails if tail[1:] and not tail[0].joins}:
        far = np.unique(_ends(growing, step, changed, near=False))
        _join(builder, [x[1:] for x in tails if x[0] == step], far)
    return builder.build(computed, changed)


def along_paths(
    growing: GrowingGraph, rows: np.ndarray, paths: Iterable[Path]
) -> Subgraph:
    """``rows``, with every edge that ``paths`` take from them."""
    builder = SubgraphBuilder(growing)
    for path in paths:
        nodes = rows
        for step in path:
            if not step.pair:
                nodes = union([builder.walk(step, nodes)])
                continue
            ups = [
                Step(key, *growing.edges[key].types, 'along')
                for key in (step.relation, step.pair)
            ]
            # The pair may also be read with its two parents swapped.
            parents = [builder.walk(x, nodes) for x in ups]
            parents = parents[: 1 + (ups[0].far == ups[1].far)]
            nodes = builder.walk(backwards(ups[0]), union(parents))
            builder.walk(ups[1], nodes)
    return builder.build(rows, {})


def rows_read_by(growing: GrowingGraph, rows: np.ndarray) -> np.ndarray:
    """``rows``, and those whose first-layer predictions they may read."""
    assert growing.paths is not None
    paths = [path for path, _ in growing.paths.prediction_histories]
    if () in paths:
        return np.arange(growing.rows.size)
    return along_paths(growing, union([rows]), paths).rows[growing.predicted]


def _stale(
    growing: GrowingGraph, plan: PathPlan, changes: Changes, until: float
) -> Numbers:
    """The rows and edges whose events may be out of date after ``changes``.

    On a path that fans out twice, an event of the first hop holds a summary of
    the second, which any earlier change may alter.
    """
    start, carrying = changes.earliest, _carrying_steps(plan.all_paths())
    of_labels = [x.path for x in plan.label_histories]
    if _carrying_steps(of_labels + [x for x, _ in plan.prediction_histories]):
        start = min(start, changes.earliest_label)
    keys = {key for step in carrying for key in (step.relation, step.far)}
    return {
        key: _between(growing, key, start if key in keys else np.inf, until)
        for key in growing.tables
    }


def _between(
    growing: GrowingGraph, key: str, start: float, end: float
) -> np.ndarray:
    """A table's rows from ``start`` to ``end``.

    A hidden node with only one row has the time infinity, and is left out.
    """
    table, end = growing.tables[key], min(end, float(np.finfo(float).max))
    if table.time is None or start > end:
        return union([])
    # The index still lists a removed row under the time that it had.
    rows = table.by_time.between(start, end)
    return rows[table.times(rows) < np.inf]


def _walk_back(
    builder: SubgraphBuilder, tails: set[Path], changed: Numbers
) -> None:
    """Takes the joins that lead from each change back to a history."""
    touched: dict[Path, np.ndarray] = {}
    walked: dict[Step, np.ndarray] = {}
    for tail in sorted(tails, key=len):
        step, rest = tail[0], tail[1:]
        if step not in walked:
            near = builder.walk(backwards(step), changed[step.far])
            new = _ends(builder.growing, step, changed, near=True)
            walked[step] = np.append(near, new)
        touched[tail] = walked[step]
        if rest and rest[0].joins:
            near = builder.walk(backwards(step), np.unique(touched[rest]))
            touched[tail] = np.append(walked[step], near)


def _join(
    builder: SubgraphBuilder, paths: Iterable[Path], nodes: np.ndarray
) -> None:
    """Takes the edges of each path, up to the first hop that has a log."""
    reached: dict[Path, np.ndarray] = {(): nodes}
    for path in paths:
        for place, step in enumerate(path):
            if not (step.joins or is_read_per_query(path[place:])):
                break
            if path[: place + 1] not in reached:
                far = builder.walk(step, reached[path[:place]])
                reached[path[: place + 1]] = np.unique(far)


def _is_among_rows(path: Path) -> bool:
    """Whether a history is of all rows, or of rows with the same parents."""
    return not path or path[0].pair is not None


def _first_hop(path: Path) -> int:
    """The position of the first step that fans out."""
    return next(
        (i for i, step in enumerate(path) if not step.joins), len(path)
    )


def _carrying_steps(paths: list[Path]) -> list[Step]:
    """The first hops whose events hold a summary of a second hop."""
    tails = [x[_first_hop(x) :] for x in paths if count_fan_outs(x) > 1]
    return [tail[0] for tail in tails if not is_read_per_query(tail)]


def _ends(
    growing: GrowingGraph, step: Step, edges: Numbers, near: bool
) -> np.ndarray:
    """The near or the far nodes of those ``edges`` that ``step`` can take."""
    ends = growing.edges[step.relation].ends.values[edges[step.relation]]
    if step.direction == 'both':
        return ends.ravel()
    return ends[:, int((step.direction == 'along') != near)]
