"""What a row may know of the rows that a path reaches, at its own time.

This is the one place where a dated graph is read. Every value comes with the
time from which it is visible, and ``read_history`` and ``join`` pass on
nothing whose time is after the asking row's. Rows of one time enter together,
so their order does not matter.
"""

import warnings
from typing import NamedTuple

import numpy as np

from bestow_pyg.data.steps import EncodedGraph, Links, Path, Step
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.stacking.plan.paths import HalfLives


class Stream(NamedTuple):
    """``[n, F]`` float32 values at a path's far end, with NaN for a gap.

    Attributes:
        visible: From when each row of them may be seen.
        on_edges: Whether the rows are the last step's edges.
    """

    values: np.ndarray
    visible: np.ndarray
    on_edges: bool = False


class Queries(NamedTuple):
    """Nodes that ask, each at a time. The node -1 receives nothing."""

    nodes: np.ndarray
    times: np.ndarray


class Events(NamedTuple):
    """Rows of ``values`` that reach their ``holders`` at ``times``."""

    holders: np.ndarray
    times: np.ndarray
    rows: np.ndarray
    values: np.ndarray


class History(NamedTuple):
    """For each query and half-life, first those in rows and then in time.

    Attributes:
        sums: ``[q, H, F]``, of the decayed values.
        weights: ``[q, H, F]``, of their decayed weights.
        counts: ``[q, H]``, of all rows' weights, with or without gaps.
        totals: ``[q, 3]``: rows so far, and time since the last and the first.
    """

    sums: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    totals: np.ndarray

    def means(self, shrinkage: float = 0.0) -> np.ndarray:
        """As if there were ``shrinkage`` more rows, of 0."""
        with np.errstate(invalid='ignore', divide='ignore'):
            return self.sums / (self.weights + np.float32(shrinkage))


def join(
    graph: EncodedGraph, path: Path, stream: Stream, queries: Queries
) -> np.ndarray:
    """The far end's values along a path that never fans out."""
    ends, since = _follow(graph, path, queries.nodes, stream.on_edges)
    found = np.flatnonzero(ends >= 0)
    since = np.maximum(since[found], stream.visible[ends[found]])
    found = found[since <= queries.times[found]]
    values = np.full((len(ends), stream.values.shape[1]), np.nan, np.float32)
    values[found] = stream.values[ends[found]]
    return values


def read_history(
    graph: EncodedGraph,
    path: Path,
    stream: Stream,
    queries: Queries,
    half_lives: HalfLives,
) -> History:
    """Decayed sums of what ``path`` reaches, as of each query's time.

    Where it fans out twice, each row of the first hop carries the second's
    mean as of its own time, and the log of its count in one more column.
    """
    events, queries = find_events(
        graph, path, stream, queries, half_lives.carried
    )
    if half_lives.longest_pause < np.inf:
        queries = _stopped(
            graph, path, events, queries, half_lives.longest_pause
        )
    rates = np.zeros((len(half_lives.rows) + len(half_lives.times), 2))
    rates[: len(half_lives.rows), 0] = np.log(2) / np.array(half_lives.rows)
    rates[len(half_lives.rows) :, 1] = np.log(2) / np.array(half_lives.times)
    shape = len(queries.nodes), len(rates), events.values.shape[1]
    history = History(
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape[:2], np.float32),
        np.empty((shape[0], 3), np.float32),
    )
    order = by_holder_and_time(events.holders, events.times)
    _scan(
        events.holders[order].astype(np.int64, copy=False),
        events.times[order],
        events.rows[order].astype(np.int64, copy=False),
        np.ascontiguousarray(events.values, np.float32),
        by_holder_and_time(*queries),
        np.array(queries.nodes, np.int64),
        np.array(queries.times, np.float64),
        rates,
        np.zeros((2, shape[1], shape[2] + 1)),
        *history,
    )
    return history


def find_events(
    graph: EncodedGraph,
    path: Path,
    stream: Stream,
    queries: Queries,
    carried: float,
) -> tuple[Events, Queries]:
    """Moves queries along the leading joins, and the stream to meet them."""
    if not path or path[0].pair:
        return _among_rows(graph, path, stream, queries)
    hop = next(place for place, step in enumerate(path) if not step.joins)
    holders, since = _follow(graph, path[:hop], queries.nodes)
    queries = Queries(
        np.where(since <= queries.times, holders, -1), queries.times
    )
    links, rest = graph.links(path[hop]), path[hop + 1 :]
    if all(step.joins for step in rest):
        ends, since = _follow(graph, rest, links.far, stream.on_edges)
        if stream.on_edges and not rest:
            ends = links.edge
        kept = np.flatnonzero(ends >= 0)
        ends, since = ends[kept], np.maximum(since, links.time)[kept]
        times = np.maximum(since, stream.visible[ends])
        return Events(links.near[kept], times, ends, stream.values), queries
    holders, times, asking = (
        links.near,
        links.time,
        Queries(links.far, links.time),
    )
    if not path[hop].dated:
        # An undated link has no time of its own, so it asks at the query's.
        holders, times, asking = _expand(links, queries)
        queries = Queries(np.arange(len(queries.nodes)), queries.times)
    inner = read_history(graph, rest, stream, asking, HalfLives((carried,)))
    values = np.column_stack(
        [inner.means()[:, 0], np.log1p(inner.totals[:, 0])]
    )
    return Events(holders, times, np.arange(len(values)), values), queries


def by_holder_and_time(holders: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The order of ``np.lexsort``, which takes several times as long."""
    in_order = (times[1:] >= times[:-1]).all()
    by_time = np.arange(len(times)) if in_order else np.argsort(times)
    keys = holders[by_time].astype(np.int64) * len(times) + np.arange(
        len(times)
    )
    keys.sort()
    return by_time[keys % max(len(times), 1)]


def _stopped(
    graph: EncodedGraph,
    path: Path,
    events: Events,
    queries: Queries,
    pause: float,
) -> Queries:
    """No query is more than ``pause`` after the latest event before it."""
    times = events.times
    if path and not path[0].pair:
        # An event of a holder that does not exist yet is itself of the future.
        holder_type = next(step.near for step in path if not step.joins)
        times = np.maximum(
            times, graph.typed.nodes[holder_type].times[events.holders]
        )
    times = np.append(-np.inf, np.sort(times))
    latest = times[times.searchsorted(queries.times, 'right') - 1]
    return Queries(queries.nodes, np.minimum(queries.times, latest + pause))


def _follow(
    graph: EncodedGraph, joins: Path, nodes: np.ndarray, to_edge: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Where the joins lead, or -1, and from when all of them are visible."""
    since = np.full(len(nodes), -np.inf)
    for place, step in enumerate(joins, 1):
        links = graph.links(step)
        if (several := np.count_nonzero(links.degree > 1)) > 0:
            warnings.warn(
                f'At the fit a row of {step.near} had at most one link by '
                f'{step.name}, and now {several:,} have several. Only the '
                f'first of each is followed. Fit again to use them all.',
                stacklevel=1,
            )
        taken = links.first[nodes]
        ends = links.edge if to_edge and place == len(joins) else links.far
        nodes = np.append(ends, -1)[taken]
        since = np.maximum(since, np.append(links.time, -np.inf)[taken])
    return nodes, since


def _expand(
    links: Links, queries: Queries
) -> tuple[np.ndarray, np.ndarray, Queries]:
    """Each pair of a query and a link of its node."""
    counts = np.append(links.degree, 0)[queries.nodes]
    starts = np.append(links.degree.cumsum() - links.degree, 0)[queries.nodes]
    asker = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(asker)) + (starts - counts.cumsum() + counts)[asker]
    link = np.argsort(links.near, kind='stable')[places]
    return (
        asker,
        links.time[link],
        Queries(links.far[link], queries.times[asker]),
    )


def _among_rows(
    graph: EncodedGraph, path: Path, stream: Stream, queries: Queries
) -> tuple[Events, Queries]:
    """Among all predicted rows, or those with the same pair of parents."""
    rows = np.arange(len(stream.visible))
    holders = asked = np.zeros_like(rows)
    since = np.full(len(rows), -np.inf)
    if path:
        (first, since), (second, other) = (
            _follow(graph, (_to_parent(graph, key),), rows)
            for key in (path[0].relation, path[0].pair)
        )
        size = max(first.max(initial=0), second.max(initial=0)) + 1
        keys = np.stack([first * size + second, second * size + first])
        keys = np.unique(keys.ravel(), return_inverse=True)[1].reshape(2, -1)
        keys[:, (first < 0) | (second < 0)] = -1
        holders, asked = keys[0], keys[int(path[0].direction == 'against')]
        since = np.maximum(since, other)
    nodes = np.where(
        since[queries.nodes] <= queries.times, asked[queries.nodes], -1
    )
    kept = np.flatnonzero(holders >= 0)
    times = np.maximum(since, stream.visible)[kept]
    return Events(holders[kept], times, kept, stream.values), Queries(
        nodes, queries.times
    )


def _to_parent(graph: EncodedGraph, key: str | None) -> Step:
    relation = graph.relation(str(key))
    return Step(relation.key, relation.source, relation.target, 'along')


@kernel
def _scan(
    holders: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    asked_at: np.ndarray,
    rates: np.ndarray,
    state: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """One pass over the events and the queries, both by holder and time.

    ``state`` holds the sums and the weights, and the count in a last column.
    """
    width, event, holder = values.shape[1], 0, -2
    count, first, last = 0, np.nan, np.nan
    for query in order:
        if nodes[query] != holder:
            holder, count, first, last = nodes[query], 0, np.nan, np.nan
            _decay(state, rates, np.inf, np.inf)
            while event < len(holders) and holders[event] < holder:
                event += 1
        while (
            event < len(holders)
            and holders[event] == holder
            and times[event] <= asked_at[query]
        ):
            time, stop = times[event], event
            while (
                stop < len(holders)
                and holders[stop] == holder
                and times[stop] == time
            ):
                stop += 1
            _decay(
                state,
                rates,
                float(stop - event),
                time - last if last == last else 0.0,
            )
            for tied in range(event, stop):
                for life in range(len(rates)):
                    state[1, life, width] += 1
                    for column in range(width):
                        value = values[rows[tied], column]
                        if value == value:
                            state[0, life, column] += value
                            state[1, life, column] += 1
            count, event = count + stop - event, stop
            if time > -np.inf:
                first, last = first if first == first else time, time
        waited = asked_at[query] - last
        for life in range(len(rates)):
            kept = np.exp(-rates[life, 1] * waited) if last == last else 1.0
            counts[query, life] = kept * state[1, life, width]
            for column in range(width):
                sums[query, life, column] = kept * state[0, life, column]
                weights[query, life, column] = kept * state[1, life, column]
        totals[query, 0], totals[query, 1] = count, waited
        totals[query, 2] = asked_at[query] - first


@kernel
def _decay(
    state: np.ndarray, rates: np.ndarray, rows: float, time: float
) -> None:
    for life in range(len(rates)):
        kept = 0.0
        if rows < np.inf:
            kept = np.exp(-rates[life, 0] * rows - rates[life, 1] * time)
        for column in range(state.shape[2]):
            state[0, life, column] *= kept
            state[1, life, column] *= kept
