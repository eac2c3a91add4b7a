"""Lists the paths that start at the predicted type."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, pairwise

import numpy as np
import pandas as pd

from bestow_pyg.data.graphs.steps import EdgeRange, EncodedGraph, Path, Step
from bestow_pyg.data.graphs.typed import Relation, TypedGraph

MAX_PATHS = 96
_MAX_FAN_OUTS = 2
_MAX_LENGTH = 4
_MAX_PAIRS = 6
_MAX_RANGES = 48
_MAX_LEVELS = 16


def find_steps(graph: EncodedGraph, directed: bool) -> list[Step]:
    """The steps along each relation. Two that are reverses count as one."""
    typed, steps = graph.typed, []
    for relation in _distinct_relations(typed):
        key, source, target = relation.key, relation.source, relation.target
        ways = [
            Step(key, source, target, 'along'),
            Step(key, target, source, 'against'),
        ]
        ways = [_with_properties(graph, step) for step in ways]
        if source == target:
            # A foreign key, a hidden link and a dated event have a direction.
            keyed = typed.is_hetero or relation.name != 'edges'
            one_way = keyed and (ways[0].joins or typed.is_dated)
            if not (directed or one_way) or _is_reverse(relation, relation):
                ways = [
                    _with_properties(graph, Step(key, source, target, 'both'))
                ]
        steps += ways
    return steps


def list_paths(steps: list[Step], start: str) -> list[Path]:
    """The shortest paths, with at most two hops that fan out."""
    found: list[Path] = []
    frontier: list[Path] = [()]
    for _ in range(_MAX_LENGTH):
        longer = [
            (*path, step)
            for path in frontier
            for step in steps
            if step.near == (path[-1].far if path else start)
            and _may_follow(path, step)
        ]
        frontier = sorted(longer, key=count_fan_outs)[: 4 * MAX_PATHS]
        found += frontier
    return sorted(found, key=lambda path: (count_fan_outs(path), len(path)))


def count_fan_outs(path: Path) -> int:
    return sum(not step.joins for step in path)


def pair_paths(steps: list[Step], start: str) -> list[Path]:
    """Paths to the rows with the same two parents, or with them swapped."""
    joins = [
        s
        for s in steps
        if s.near == start and s.joins and s.direction == 'along'
    ]
    paths: list[Path] = []
    for first, second in islice(combinations(joins, 2), _MAX_PAIRS):
        same = Step(
            first.relation,
            start,
            start,
            'along',
            False,
            True,
            pair=second.relation,
        )
        paths.append((same,))
        if first.far == second.far:
            paths.append((replace(same, direction='against'),))
    return paths


def split_by_edge_features(graph: EncodedGraph, path: Path) -> list[Path]:
    """A copy of the path for each range of each column of its edges."""
    paths = []
    for relation in dict.fromkeys(step.relation for step in path):
        for part in islice(_edge_ranges(graph, relation), _MAX_RANGES):
            paths.append(
                tuple(
                    replace(step, part=part)
                    if step.relation == relation
                    else step
                    for step in path
                )
            )
    return paths


def _edge_ranges(graph: EncodedGraph, relation: str) -> Iterator[EdgeRange]:
    columns = [
        (place, column)
        for place, column in enumerate(graph.columns((relation, False)))
        if column.kind in ('number', 'component', 'category')
    ]
    num_bins = 4 if len(columns) <= 4 else 2
    for place, column in columns:
        values = column.values().numpy()
        values = values[~np.isnan(values)]
        levels = np.unique(values)
        if len(levels) < 2:
            continue
        if column.kind == 'category' or len(levels) <= num_bins:
            bounds = [levels[0] - 1, *levels[:_MAX_LEVELS]]
            if column.kind == 'category' and graph.is_id(
                (relation, False), column
            ):
                continue
        else:
            shares = np.arange(1, num_bins) / num_bins
            cuts = np.unique(np.quantile(values, shares, method='lower'))
            bounds = [-np.inf, *cuts[cuts < levels[-1]], np.inf]
        for low, high in pairwise(bounds):
            yield EdgeRange(
                place, str(column.origin.column), float(low), float(high)
            )


def _may_follow(path: Path, step: Step) -> bool:
    if count_fan_outs((*path, step)) > _MAX_FAN_OUTS:
        return False
    # A join that undoes the last step only leads back to the same node.
    return not (path and step.joins and step.undoes(path[-1]))


def _with_properties(graph: EncodedGraph, step: Step) -> Step:
    """The step, with ``joins`` and ``dated`` found from its links."""
    links = graph.links(step)
    joins = not links.num_with_several
    # A link to a child has the child's time. A link to a shared node may have
    # been made after that node, so it is dated only by a time of its own.
    dated = np.isfinite(links.time).any() and (
        graph.relation(step.relation).store.time is not None
        or np.bincount(links.far).max() <= 1
    )
    return replace(step, joins=joins, dated=bool(dated))


def _distinct_relations(typed: TypedGraph) -> list[Relation]:
    kept: list[Relation] = []
    # Of two that mirror each other, the one with more columns stays.
    for relation in sorted(
        typed.relations.values(), key=_count_columns, reverse=True
    ):
        if len(relation.store) and not any(
            _is_reverse(relation, r) for r in kept
        ):
            kept.append(relation)
    return [r for r in typed.relations.values() if r in kept]


def _count_columns(relation: Relation) -> int:
    parts = relation.store.features, relation.store.later
    return sum(len(part.names()) for part in parts if part)


def _is_reverse(first: Relation, second: Relation) -> bool:
    types = first.source, first.target
    if types != (second.target, second.source) or len(first.store) != len(
        second.store
    ):
        return False
    # The sum of the edges' hashes does not depend on their order.
    sums = [
        pd.util.hash_pandas_object(
            pd.DataFrame({'a': ends[0], 'b': ends[1], 't': time}), index=False
        )
        .to_numpy()
        .sum()
        for ends, time in (
            (first.ends, first.store.times),
            (second.ends[::-1], second.store.times),
        )
    ]
    return bool(sums[0] == sums[1])
