"""Finds the columns of an end that were set from its latest events.

A flag such as ``discontinued`` tells every past period who has events after
it, and ``last_category`` which. No such thing is known in use.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import densify, name_x_columns
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.time.visibility.past_rows import Finding
from bestow_pyg.utils.ranges import sample_evenly

_MAX_LEVELS = 4
_MIN_NODES, _MIN_EVENTS = 10, 20
_NUM_BLOCKS = 10, 30, 100
# Of a level's usual share of the events, that under which it has stopped.
_QUIET = 0.2
_NEARLY_ALL = 0.95
_MAX_COMPARED = 2000


def find_late_cells(
    graph: TypedGraph, links: list[Relation]
) -> Iterator[Finding]:
    """The rows of ``graph`` are the events, in order of time.

    Args:
        links: From the events to their sources, and to their targets.
    """
    for own, far in links, links[::-1]:
        store, nodes = graph.nodes[own.target], own.ends[1]
        if store.is_timeless:
            continue
        is_seen = np.zeros(len(store), bool)
        for link in links:
            if link.target == own.target:
                is_seen[link.ends[1]] = True
        changes = _changes(graph, nodes, far)
        for name, cells in _columns(store).items():
            codes = pd.factorize(cells)[0]
            # Of a column of many values, such as a reason, a gap is the flag.
            levels = codes if codes.max() < _MAX_LEVELS else codes.clip(-1, 0)
            flags = [levels == level for level in np.unique(levels)]
            if any(_stops(x, nodes) or _shows(x, is_seen) for x in flags):
                yield Finding(own.target, name, 'it shows who has events')
            elif any(_is_last(cells, *each) for each in changes):
                yield Finding(own.target, name, 'it repeats the last event')


def _columns(store: Store) -> dict[str, pd.Series]:
    columns, x = dict(store.features.table.items()), store.features.x
    if (
        x is not None
        and len(names := name_x_columns(x.shape[1])) == x.shape[1]
    ):
        values = map(pd.Series, densify(x).cpu().numpy().T)
        columns |= zip(names, values, strict=True)
    return {k: cells for k, cells in columns.items() if k not in store.upfront}


def _stops(is_flagged: np.ndarray, nodes: np.ndarray) -> bool:
    """Whether these nodes' events die out at the end, as they never did."""
    is_own = is_flagged[nodes]
    if len(np.unique(nodes[is_own])) < _MIN_NODES:
        return False
    for count in _NUM_BLOCKS:
        if is_own.sum() < _MIN_EVENTS * count:
            break
        blocks = np.array_split(is_own, count)
        shares = np.array([x.mean() for x in blocks]) / is_own.mean()
        first, last = np.flatnonzero(shares > _NEARLY_ALL)[[0, -1]]
        # A pause between busy times is a night, a weekend or a season.
        if shares[-1] < _QUIET <= shares[first : last + 1].min():
            return True
    return False


def _shows(is_flagged: np.ndarray, is_seen: np.ndarray) -> bool:
    """Whether just the flagged nodes have no event."""
    sizes = is_flagged.sum(), (~is_flagged).sum()
    return bool(
        min(sizes) >= _MIN_NODES
        and not is_seen[is_flagged].any()
        and is_seen[~is_flagged].mean() >= _NEARLY_ALL
    )


def _changes(
    graph: TypedGraph, nodes: np.ndarray, far: Relation
) -> list[tuple[np.ndarray, np.ndarray]]:
    """By column of the events and of their other end, where it has changed.

    Each is the nodes whose last event has another cell than their first, and
    that last cell.
    """
    owners, first = np.unique(nodes, return_index=True)
    last = len(nodes) - 1 - np.unique(nodes[::-1], return_index=True)[1]
    kept = sample_evenly(np.flatnonzero(first < last), _MAX_COMPARED)
    events, changes = np.stack([first[kept], last[kept]]), []
    other = graph.nodes[far.target]
    columns = [(x, events) for _, x in graph.rows.features.table.items()]
    cells = [x for _, x in other.features.table.items()]
    cells += [] if other.ids is None else [other.ids.to_flat_index()]
    columns += [(x, far.ends[1][events]) for x in cells]
    for column, rows in columns:
        before, after = (_as_objects(column.take(x)) for x in rows)
        is_new = (before != after) & pd.notna(after)
        if is_new.sum() >= _MIN_EVENTS:
            changes.append((owners[kept][is_new], after[is_new]))
    return changes


def _is_last(cells: pd.Series, nodes: np.ndarray, last: np.ndarray) -> bool:
    return bool((_as_objects(cells.take(nodes)) == last).mean() >= _NEARLY_ALL)


def _as_objects(cells: pd.Series | pd.Index) -> np.ndarray:
    return cells.astype(object).to_numpy(na_value=None)
