"""The possible causes of a row's prediction, under the user's own names."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.features import Features, densify, name_x_columns
from bestow_pyg.data.columns.spellings import spell_plainly
from bestow_pyg.data.graphs.steps import Path
from bestow_pyg.data.time.spans import describe_span
from bestow_pyg.features.paths.search import count_fan_outs
from bestow_pyg.serving.growing.graph import GrowingGraph, backwards
from bestow_pyg.serving.reasons.lookup import Lookup

MAX_NEIGHBOURS = 48
_LATEST_LINKED, _LATEST_SIBLINGS = 12, 3


class Neighbour(NamedTuple):
    """A node, by its type and number.

    Attributes:
        is_linked: Whether it loses its other edges when it is masked. A row of
            a history keeps them, so that it still counts as an event.
    """

    node_type: str
    number: int
    is_linked: bool = True


def name_own_columns(blocks: list[Block]) -> list[list[str | None]]:
    """The cause of each column of each block. All texts are one cause."""
    texts = [str(x.origin(0).column) for x in blocks if x.kind == 'text']
    joined = ', '.join(texts) or None
    return [
        [
            joined if x.column in (None, *texts) else x.column
            for x in block.origins
        ]
        for block in blocks
    ]


def median_row(growing: GrowingGraph, lookup: Lookup) -> int:
    """The row with the median time or, if undated, the median degree."""
    rows = lookup.real_rows()
    sizes = growing.rows.times(rows)
    if not growing.is_dated:
        sizes = growing.degree(growing.steps_from(growing.predicted), rows)
    return int(rows[np.argsort(sizes, kind='stable')[len(rows) // 2]])


def find_neighbours(growing: GrowingGraph, row: int) -> list[Neighbour]:
    """A row's linked nodes and, if dated, each history's latest rows."""
    rows = np.array([row])
    found: dict[tuple[str, int], bool] = {}
    if not growing.is_dated:
        for step in growing.steps_from(growing.predicted):
            far = growing.follow(step, rows).far.tolist()
            found |= {(step.far, number): True for number in far}
    for path in (
        growing.paths.all_paths() if growing.paths and growing.is_dated else ()
    ):
        if path and not path[0].pair:
            for node, is_linked in _earlier_rows(growing, path, row):
                found.setdefault(node, is_linked)
    found.pop((growing.predicted, row), None)
    return [Neighbour(*node, is_linked) for node, is_linked in found.items()]


def _earlier_rows(
    growing: GrowingGraph, path: Path, row: int
) -> list[tuple[tuple[str, int], bool]]:
    """A path's first parent, and its latest rows as of ``row``'s time."""
    nodes, found = np.array([row]), []
    (now,) = growing.rows.times(nodes)
    for place, step in enumerate(path):
        reached, table = growing.follow(step, nodes), growing.tables[step.far]
        own = growing.tables[step.relation].times(reached.edges)
        times = np.maximum(own, table.times(reached.far))
        nodes, times = reached.far[times <= now], times[times <= now]
        if step.joins:
            found += [((step.far, int(x)), True) for x in nodes if not place]
            continue
        most = _LATEST_SIBLINGS if place else _LATEST_LINKED
        latest = nodes[np.lexsort([nodes, times])[-most:]]
        if step.far == growing.predicted and table.known_at is not None:
            known_at = table.known_at.values[nodes]
            known = np.flatnonzero(
                (known_at <= now) & growing.known.values[nodes]
            )
            order = known[np.lexsort([nodes[known], known_at[known]])]
            latest = np.append(latest, nodes[order[-most:]])
        return found + [((step.far, int(x)), False) for x in latest]
    return found


def most_unusual(growing: GrowingGraph, nodes: list[Neighbour]) -> np.ndarray:
    """The positions of the nodes whose columns or labels stand out most."""
    if len(nodes) <= MAX_NEIGHBOURS:
        return np.arange(len(nodes))
    table = pd.DataFrame(nodes)
    scores = np.full(len(nodes), np.inf)
    for name, group in table.groupby('node_type'):
        numbers, kept = group['number'].to_numpy(), growing.tables[name].blocks
        own = (
            growing.features
            if name == growing.predicted
            else kept.get(False, [])
        )
        blocks = [each.take(numbers) for each in own]
        columns = [x.values.numpy() for x in blocks if x.kind == 'number']
        if name == growing.predicted:
            labels = growing.labels.values[numbers].reshape(len(numbers), -1)
            columns.append(
                np.where(growing.known.values[numbers, None], labels, np.nan)
            )
        if len(numbers) > 2:
            x = pd.DataFrame(
                np.hstack([np.zeros((len(numbers), 1)), *columns])
            )
            apart = (x - x.median()).abs() / x.std()
            scores[group.index] = apart.max(axis=1).fillna(0)
    return np.sort(np.argsort(-scores, kind='stable')[:MAX_NEIGHBOURS])


def name_node(growing: GrowingGraph, lookup: Lookup, node: Neighbour) -> Any:
    """A node's id, after its table's name unless that is the predicted one."""
    name = lookup.id_of(node.node_type, node.number)
    if node.node_type == growing.predicted:
        # A hidden node's id is its column and value, after a space.
        return name.strip() if isinstance(name, str) else name
    parts = name if isinstance(name, tuple) else (name,)
    return f'{node.node_type} {", ".join(map(spell_plainly, parts))}'


def describe_node(
    growing: GrowingGraph, name: Any, node: Neighbour, row: int
) -> str | None:
    """An earlier row of a history, with its age."""
    (then,) = growing.tables[node.node_type].times(np.array([node.number]))
    if node.is_linked or not np.isfinite(then):
        return None
    (now,) = growing.rows.times(np.array([row]))
    if isinstance(name, tuple):
        name = f'({", ".join(map(spell_plainly, name))})'
    if now == then:
        return f'{name}, at the same time'
    return f'{name}, {describe_span(now - then, growing.typed.dates)} ago'


def describe_outcomes(growing: GrowingGraph, row: int) -> str:
    """The latest labels that the row saw, of rows with the same parents."""
    table, rows = growing.rows, np.array([row])
    assert table.known_at is not None
    own = np.arange(table.size)
    for step in growing.steps_from(growing.predicted):
        if step.direction == 'along' and step.far != growing.predicted:
            parents = growing.follow(step, rows).far
            siblings = growing.follow(backwards(step), parents).far
            own = own[np.isin(own, siblings)]
    own = own[growing.known.values[own]]
    own = own[table.known_at.values[own] <= table.times(rows)]
    # With several steps, the rows of one window share their known_at.
    _, places = np.unique(-table.known_at.values[own], return_index=True)
    labels = growing.labels.values[own[places[:_LATEST_SIBLINGS]]]
    cells = [
        f'{x:,.2f}'.removesuffix('.00') if isinstance(x, float) else str(x)
        for x in map(growing.model.target.as_cell, labels)
    ]
    if not cells:
        return 'no earlier outcome'
    return f'earlier outcomes, latest first: {"; ".join(cells)}'


def known_label(growing: GrowingGraph, node: Neighbour, row: int) -> Any:
    """The neighbour's label, if the row may have seen it."""
    number, known_at = node.number, growing.rows.known_at
    if node.node_type != growing.predicted or not growing.known.values[number]:
        return None
    if known_at and known_at.values[number] > growing.rows.times(
        np.array([row])
    ):
        return None
    return growing.model.target.as_cell(growing.labels.values[number])


def cells_of(
    growing: GrowingGraph, lookup: Lookup, row: int
) -> dict[str, Any]:
    """The row's own cells and those of its joined rows, by cause."""
    cells, ambiguous = (
        _cells(lookup.features_of(growing.predicted, row)),
        set(),
    )
    for plan in growing.paths.columns if growing.paths else ():
        (key, later), nodes = plan.table, np.array([row])
        if (
            later
            or count_fan_outs(plan.path)
            or key not in growing.typed.nodes
        ):
            continue
        for step in plan.path:
            nodes = growing.follow(step, nodes).far[:1]
        if len(nodes) and growing.tables[key].times(
            nodes
        ) <= growing.rows.times(np.array([row])):
            for name, value in _cells(
                lookup.features_of(key, nodes[0])
            ).items():
                if cells.setdefault(f'{key}.{name}', value) is not value:
                    ambiguous.add(f'{key}.{name}')
    return {name: cells[name] for name in cells if name not in ambiguous}


def _cells(one: Features) -> dict[str, Any]:
    cells = {name: column.tolist()[0] for name, column in one.table.items()}
    if one.text is not None:
        cells['text'] = one.text.iloc[0]
    if one.x is not None:
        values = densify(one.x)[0].tolist()
        if len(names := name_x_columns(len(values))) == len(values):
            cells |= dict(zip(names, values, strict=True))
    return cells
