"""Joined and summarised columns of the tables that the paths reach."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import GRAPH, LABELS, Block, Kind, Origin
from bestow_pyg.data.columns.table_schema import Column, chunks
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.graphs.steps import (
    LABEL_TABLE,
    EncodedGraph,
    TableKey,
    name_steps,
)
from bestow_pyg.data.time.calendar import age_in_days, is_date
from bestow_pyg.features.histories.cutoffs import cutoffs_of
from bestow_pyg.features.histories.fading import faded
from bestow_pyg.features.histories.history import (
    Stream,
    join,
    read_history,
    row_queries,
)
from bestow_pyg.features.histories.scan import Queries
from bestow_pyg.features.paths.plan import (
    COUNTS,
    HalfLives,
    PathColumns,
)
from bestow_pyg.features.paths.search import count_fan_outs
from bestow_pyg.features.paths.walks import PathWalk
from bestow_pyg.utils.workspace import by_rows, row_chunks

Summaries = dict[tuple[str, int], Tensor]

# In a history's summaries: for how long its table has been out of date.
STALENESS = 'staleness', COUNTS


def path_blocks(
    graph: Graph, plans: Iterable[PathColumns], labels: Stream | None = None
) -> list[Block]:
    """The plans' columns. ``labels`` are for those that read the labels."""
    found = ((plan, summarise(graph, plan, labels)) for plan in plans)
    return as_blocks(graph, found)


def as_blocks(
    graph: Graph,
    found: Iterable[tuple[PathColumns, Summaries | None]],
    earlier: Iterable[Block] = (),
) -> list[Block]:
    """A plan with no summaries keeps its ``earlier`` blocks."""
    blocks, kept = [], {block.name: block.values for block in earlier}
    for number, (plan, summaries) in enumerate(found):
        describe = partial(_describe, graph.encoded, plan)
        needs = LABELS if plan.table == LABEL_TABLE else GRAPH
        for kind, keys, levels, origins in graph.encoded.memo(plan, describe):
            name = f'{plan.table[0]} {number}: {kind}'
            values = (
                kept[name]
                if summaries is None
                else _side_by_side([summaries[key] for key in keys])
            ).to(graph.device)
            blocks.append(Block(name, kind, values, needs, levels, origins))
    return blocks


def _side_by_side(columns: list[Tensor]) -> Tensor:
    size = len(columns[0]), len(columns)
    if len(row_chunks(*size)) < 2:
        return torch.stack(columns, 1)
    return by_rows(
        lambda rows: torch.stack([x[rows] for x in columns], 1), *size
    )


def _describe(
    graph: EncodedGraph, plan: PathColumns
) -> list[tuple[Kind, list, tuple[int, ...], tuple[Origin, ...]]]:
    """The kind, summaries, levels and origins of each of a plan's blocks."""
    levels = {
        key: column.code
        for key in plan.columns
        if (column := _column(graph, plan, key[1]))
        and column.kind == 'category'
    }
    numbers = [key for key in plan.columns if key not in levels]
    kinds: dict[Kind, list] = {'number': numbers, 'category': [*levels]}
    return [
        (
            kind,
            keys,
            tuple(levels[key] for key in keys if key in levels),
            tuple(summary_origin(graph, plan, *key) for key in keys),
        )
        for kind, keys in kinds.items()
        if keys
    ]


def summarise(
    graph: Graph,
    plan: PathColumns,
    labels: Stream | None = None,
    rows: np.ndarray | None = None,
    lags: np.ndarray | None = None,
) -> Summaries:
    """At least the plan's columns, at ``rows`` or at all predicted rows.

    Args:
        lags: How long before its own time each row's history is read.
    """
    encoded, typed = graph.encoded, graph.encoded.typed
    inputs = sorted({column for _, column in plan.columns} - {COUNTS})
    if labels is None:
        stream = table_stream(encoded, plan.table, inputs, plan.skips_empty)
    else:
        stream = labels._replace(values=labels.values[:, inputs])
    cutoffs = cutoffs_of(typed, plan.path, plan.table)
    queries = row_queries(encoded, rows, cutoffs)
    if lags is not None:
        queries = queries._replace(times=queries.times - lags)
    if plan.half_lives:
        found = _histories(encoded, plan, stream, queries, inputs)
    elif count_fan_outs(plan.path):
        found = _aggregates(graph, plan, stream, inputs)
        if rows is not None:
            found = {key: values.cpu()[rows] for key, values in found.items()}
    else:
        values = torch.from_numpy(join(encoded, plan.path, stream, queries))
        found = _by_column('value', values, inputs)
    for key in found if typed.is_dated and typed.dates else ():
        if (column := _column(encoded, plan, key[1])) and is_date(
            column.origin
        ):
            found[key] = age_in_days(found[key], queries.times)
    if plan.fading and (staleness := found[STALENESS]).any():
        for key, fading in zip(plan.columns, plan.fading, strict=True):
            found[key] = faded(found[key], staleness, fading)
    return found


def table_stream(
    graph: EncodedGraph,
    table: TableKey,
    inputs: list[int],
    skips_empty: bool = False,
) -> Stream:
    store, columns = graph.typed.store(table[0]), graph.columns(table)
    values = np.empty((len(store), len(inputs)), np.float32)
    for rows in chunks(len(store) if inputs else 0):
        cells = [columns[column].at(rows) for column in inputs]
        values[rows] = np.array(cells, np.float32).T
    visible = store.known_at if table[1] else store.times
    if skips_empty:
        empty = torch.stack([each.source.isnan() for each in columns]).all(0)
        visible = np.where(empty.numpy(), np.inf, visible)
    return Stream(values, visible, table[0] in graph.typed.relations)


def _aggregates(
    graph: Graph, plan: PathColumns, stream: Stream, inputs: list[int]
) -> Summaries:
    walk = PathWalk(graph, plan.path, stream.on_edges)
    values = torch.from_numpy(stream.values).to(graph.device)
    found: Summaries = {}
    for summary in dict.fromkeys(summary for summary, _ in plan.columns):
        if summary == 'count':
            count = walk.sum(values.new_ones(len(values), 1))
            found[summary, COUNTS] = count[:, 0].log1p()
            continue
        chosen = [column for each, column in plan.columns if each == summary]
        part = values[:, [inputs.index(column) for column in chosen]]
        found |= _by_column(summary, getattr(walk, summary)(part), chosen)
    return found


def _histories(
    graph: EncodedGraph,
    plan: PathColumns,
    stream: Stream,
    queries: Queries,
    inputs: list[int],
) -> Summaries:
    assert plan.half_lives is not None
    rows, times = _half_lives_in_use(
        plan.half_lives, {key for key, _ in plan.columns}
    )
    half_lives = replace(
        plan.half_lives, rows=(*rows.values(),), times=(*times.values(),)
    )
    history = read_history(graph, plan.path, stream, queries, half_lives)
    # A second hop's last column is its count.
    inputs = inputs + [COUNTS] * (count_fan_outs(plan.path) > 1)
    of_labels = plan.table == LABEL_TABLE
    means = torch.from_numpy(history.means(of_labels * half_lives.shrinkage))
    found: Summaries = {STALENESS: torch.from_numpy(history.staleness)}
    read_at = queries.times - np.nan_to_num(history.staleness, posinf=0)
    for place, life in enumerate(rows):
        found |= _by_column(f'mean {life}', means[:, place], inputs)
    for place, life in enumerate(times, len(rows)):
        share = half_lives.recorded(times[life], read_at)
        if of_labels:
            found |= _by_column(f'recent mean {life}', means[:, place], inputs)
        else:
            sums = torch.from_numpy(history.sums[:, place] / share[:, None])
            found |= _by_column(f'sum {life}', sums, inputs)
        counts = torch.from_numpy(history.counts[:, place] / share)
        found[f'count {life}', COUNTS] = counts.log1p()
    totals = torch.from_numpy(history.totals).log1p().T
    keys = 'count', 'time since the last', 'time since the first'
    return found | {
        (key, COUNTS): x for key, x in zip(keys, totals, strict=True)
    }


def _half_lives_in_use(
    half_lives: HalfLives, summaries: set[str]
) -> tuple[dict[int, float], dict[int, float]]:
    """The half-lives in rows and in time that are needed, by number."""
    rows, times = enumerate(half_lives.rows), enumerate(half_lives.times)
    return (
        {life: x for life, x in rows if f'mean {life}' in summaries},
        {
            life: x
            for life, x in times
            if summaries
            & {f'sum {life}', f'count {life}', f'recent mean {life}'}
        },
    )


def _by_column(summary: str, values: Tensor, inputs: list[int]) -> Summaries:
    return {
        (summary, column): x
        for column, x in zip(inputs, values.T, strict=True)
    }


def _column(
    graph: EncodedGraph, plan: PathColumns, place: int
) -> Column | None:
    if place == COUNTS or plan.table == LABEL_TABLE:
        return None
    return graph.columns(plan.table)[place]


def summary_origin(
    graph: EncodedGraph, plan: PathColumns, summary: str, place: int
) -> Origin:
    column = _column(graph, plan, place)
    origin = column.origin if column else Origin()
    origin = replace(origin, table=graph.typed.label(plan.table[0]))
    return origin.through(name_steps(plan.path), summary)
