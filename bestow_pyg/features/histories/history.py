"""What a row may know, at its own time, of the rows that a path reaches.

This is the one place where a dated graph is read. Every value comes with the
time from which it is visible, and ``read_history`` and ``join`` return nothing
whose time is after the query's. Rows of one time enter a history together, so
their order does not matter.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bestow_pyg.data.graphs.steps import EncodedGraph, Links, Path, Step
from bestow_pyg.data.sizes import SIZES, is_long
from bestow_pyg.features.histories.scan import (
    Events,
    History,
    Queries,
    capped_queries,
    joined,
    scan,
)
from bestow_pyg.features.histories.source import (
    HistorySource,
    history_source,
    last_arrival,
)
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.utils.ranges import spans

_PARTS = 8


class Stream(NamedTuple):
    """The values at a path's far end.

    Attributes:
        values: ``[n, F]`` float32, with NaN for a gap.
        visible: The time from which each row may be seen.
        on_edges: Whether the rows are the last step's edges, and not nodes.
    """

    values: np.ndarray
    visible: np.ndarray
    on_edges: bool = False


def row_queries(
    graph: EncodedGraph,
    rows: np.ndarray | None = None,
    cutoffs: np.ndarray | None = None,
) -> Queries:
    """A query for each predicted row, or each of ``rows``, at its time."""
    store = graph.typed.rows
    rows = np.arange(len(store)) if rows is None else rows
    return Queries(
        history_source(graph).query_rows(rows),
        store.times[rows],
        None if cutoffs is None else cutoffs[rows],
    )


def join(
    graph: EncodedGraph, path: Path, stream: Stream, queries: Queries
) -> np.ndarray:
    """The far end's values along a path that never fans out."""
    ends, since = _follow(graph, path, queries.nodes, stream.on_edges)
    found = np.flatnonzero(ends >= 0)
    found = found[since[found] <= queries.times[found]]
    found = found[stream.visible[ends[found]] <= queries.until[found]]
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

    If the path fans out twice, each event of the first hop holds the second
    hop's mean as of the event's time, and the log of its count in one more
    column.
    """
    if _has_long_log(graph, path):
        return _read_in_parts(graph, path, stream, queries, half_lives)
    events, queries = find_events(
        graph, path, stream, queries, half_lives.carried
    )
    if events.sources is None:
        return scan(events, queries, half_lives)
    source = history_source(graph)
    return source.sum_events(graph, path, events, queries, half_lives)


def list_events(
    graph: EncodedGraph, path: Path, stream: Stream, queries: Queries
) -> tuple[Events, Queries]:
    """Every event of the queries' owners, along a path that fans out once.

    The caller reads only those up to each query's ``until``. The stream's
    first column is a period, whose earlier events may come as their mean.
    """
    events, queries = find_events(graph, path, stream, queries, np.inf)
    return history_source(graph).all_events(graph, path, events, queries)


def find_events(
    graph: EncodedGraph,
    path: Path,
    stream: Stream,
    queries: Queries,
    carried: float,
) -> tuple[Events, Queries]:
    """The events of the first hop that fans out, and their owners' queries.

    Args:
        carried: The half-life, in rows, of a second hop's summaries.
    """
    if not path or path[0].pair:
        return _among_rows(graph, path, stream, queries)
    hop = _first_fan_out(path)
    queries = _ask_owners(graph, path[:hop], queries)
    links, rest = graph.links(path[hop]), path[hop + 1 :]
    if is_read_per_query(path[hop:]):
        owners, times, inner = _expand(links, queries)
        values = _second_hop_summaries(graph, rest, stream, inner, carried)
        events = Events(owners, times, np.arange(len(values)), values)
        return events, Queries(np.arange(len(queries.nodes)), queries.times)
    links = history_source(graph).event_links(path[hop], links)
    return _events_of(graph, links, rest, stream, carried), queries


def events_by_owners(
    graph: EncodedGraph, path: Path, stream: Stream
) -> Iterator[Events]:
    """All events of a path that fans out once, each owner's in one part."""
    if not _has_long_log(graph, path):
        nobody = Queries(np.empty(0, np.int64), np.empty(0))
        yield find_events(graph, path, stream, nobody, np.inf)[0]
        return
    hop = _first_fan_out(path)
    links = graph.links(path[hop])
    for part, _ in _by_owners(links, np.arange(links.num_near)):
        yield _events_of(graph, part, path[hop + 1 :], stream, np.inf)


def _has_long_log(graph: EncodedGraph, path: Path) -> bool:
    """Whether the path has many events, and all are in the graph."""
    if not path or path[0].pair:
        return False
    hop = _first_fan_out(path)
    return (
        is_long(len(graph.links(path[hop])))
        and not is_read_per_query(path[hop:])
        and type(history_source(graph)) is HistorySource
    )


def _read_in_parts(
    graph: EncodedGraph,
    path: Path,
    stream: Stream,
    queries: Queries,
    half_lives: HalfLives,
) -> History:
    """Holds the events of some owners at a time, and only of those asked."""
    hop = _first_fan_out(path)
    queries = _ask_owners(graph, path[:hop], queries)
    links, rest = graph.links(path[hop]), path[hop + 1 :]
    staleness = np.zeros(len(queries.nodes), np.float32)
    if (pause := half_lives.longest_pause) < np.inf:
        latest = _latest_event(graph, path, stream, queries.until)
        queries, staleness = capped_queries(queries, latest, pause)
    histories = (
        (
            asked,
            scan(
                _events_of(graph, part, rest, stream, half_lives.carried),
                queries.take(asked),
                half_lives,
            ),
        )
        for part, asked in _by_owners(links, queries.nodes)
    )
    return joined(histories, len(queries.nodes))._replace(staleness=staleness)


def _by_owners(
    links: Links, owners: np.ndarray
) -> Iterator[tuple[Links, np.ndarray]]:
    """The links of ``owners`` in parts, each with its places in ``owners``."""
    counts = np.zeros(links.num_near + 1, np.int64)
    counts[owners] = np.append(links.degree, 0)[owners]
    parts = (counts.cumsum() // _part_size(links)).astype(np.int8)
    asked = parts[owners]
    parts[counts == 0] = -1
    of_links = parts[links.near]
    for part in np.unique(np.append(asked, 0)):
        own = np.flatnonzero(of_links == part)
        yield links.take(own), np.flatnonzero(asked == part)


def _part_size(links: Links) -> int:
    return max(len(links) // _PARTS + 1, SIZES.long_rows)


def _latest_event(
    graph: EncodedGraph, path: Path, stream: Stream, times: np.ndarray
) -> np.ndarray:
    """When the last event of any owner arrived, as of each of ``times``."""
    hop = _first_fan_out(path)
    links, rest = graph.links(path[hop]), path[hop + 1 :]
    if not all(step.joins for step in rest):
        # Such an event has its link's time, whatever lies beyond.
        rest, stream = (
            (),
            Stream(stream.values, np.broadcast_to(-np.inf, links.num_far)),
        )
    times, places = np.unique(times, return_inverse=True)
    latest, size = np.full(len(times), -np.inf), _part_size(links) // 4 + 1
    for start in range(0, len(links), size):
        part = links.take(slice(start, start + size))
        events = _events_of(graph, part, rest, stream, np.inf)
        latest = np.maximum(latest, last_arrival(graph, path, events, times))
    return latest[places]


def _first_fan_out(path: Path) -> int:
    return next(place for place, step in enumerate(path) if not step.joins)


def _ask_owners(graph: EncodedGraph, joins: Path, queries: Queries) -> Queries:
    owners, since = _follow(graph, joins, queries.nodes)
    return queries._replace(nodes=np.where(since <= queries.times, owners, -1))


def _events_of(
    graph: EncodedGraph,
    links: Links,
    rest: Path,
    stream: Stream,
    carried: float,
) -> Events:
    """An event for each of ``links``, with what ``rest`` leads to from it."""
    if all(step.joins for step in rest):
        ends, since = _follow(graph, rest, links.far, stream.on_edges)
        if stream.on_edges and not rest:
            ends = links.edge
        kept = slice(None) if (ends >= 0).all() else ends >= 0
        ends, since = ends[kept], np.maximum(since, links.time)[kept]
        times = np.maximum(since, stream.visible[ends])
        owners, sources = links.near[kept], links.edge[kept]
        return Events(owners, times, ends, stream.values, sources)
    inner = Queries(links.far, links.time)
    values = _second_hop_summaries(graph, rest, stream, inner, carried)
    rows = np.arange(len(values))
    return Events(links.near, links.time, rows, values, links.edge)


def is_read_per_query(path: Path) -> bool:
    """Whether the second hop is read as of each query's time.

    That is so if the first hop is undated, and so has no time of its own.
    """
    first, rest = path[0], path[1:]
    return not (first.joins or first.dated or all(x.joins for x in rest))


def _second_hop_summaries(
    graph: EncodedGraph,
    path: Path,
    stream: Stream,
    queries: Queries,
    half_life: float,
) -> np.ndarray:
    inner = read_history(graph, path, stream, queries, HalfLives((half_life,)))
    return np.column_stack([inner.means()[:, 0], np.log1p(inner.totals[:, 0])])


def _follow(
    graph: EncodedGraph, joins: Path, nodes: np.ndarray, to_edge: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The node that the joins lead to, or -1, and when all are visible."""
    since = np.full(len(nodes), -np.inf)
    for place, step in enumerate(joins, 1):
        links = graph.links(step)
        if several := links.num_with_several:
            warnings.warn(
                f'At the fit a row of {step.near} had at most one link by '
                f'{step.name}, and now {several:,} have several. Only the '
                f'first of each is followed. Fit again to use them all.',
                stacklevel=1,
            )
        taken = links.first[nodes]
        ends = links.edge if to_edge and place == len(joins) else links.far
        nodes, found = np.full(len(nodes), -1), taken >= 0
        taken = taken[found]
        nodes[found] = ends[taken]
        since[found] = np.maximum(since[found], links.time_at(taken))
    return nodes, since


def _expand(
    links: Links, queries: Queries
) -> tuple[np.ndarray, np.ndarray, Queries]:
    """Pairs each query with each link of its node, to read the next hop."""
    counts = np.append(links.degree, 0)[queries.nodes]
    starts = np.append(links.degree.cumsum() - links.degree, 0)[queries.nodes]
    query, places = spans(starts, counts)
    link = np.argsort(links.near, kind='stable')[places]
    cutoffs = None if queries.cutoffs is None else queries.cutoffs[query]
    inner = Queries(links.far[link], queries.times[query], cutoffs)
    return query, links.time[link], inner


def _among_rows(
    graph: EncodedGraph, path: Path, stream: Stream, queries: Queries
) -> tuple[Events, Queries]:
    """Events from all predicted rows, or from those with the same parents."""
    rows = np.arange(len(stream.visible))
    source = history_source(graph)
    owners = asked = source.row_groups(len(rows))
    since, pairs = np.full(len(rows), -np.inf), None
    if path:
        (first, since), (second, other) = (
            _follow(graph, (_to_parent(graph, key),), rows)
            for key in (path[0].relation, path[0].pair)
        )
        size = max(first.max(initial=0), second.max(initial=0)) + 1
        keys = np.stack([first * size + second, second * size + first])
        distinct, keys = np.unique(keys.ravel(), return_inverse=True)
        keys, pairs = keys.reshape(2, -1), np.stack(np.divmod(distinct, size))
        keys[:, (first < 0) | (second < 0)] = -1
        owners, asked = keys[0], keys[int(path[0].direction == 'against')]
        since = np.maximum(since, other)
    seen = (queries.nodes >= 0) & (since[queries.nodes] <= queries.times)
    queries = queries._replace(nodes=np.where(seen, asked[queries.nodes], -1))
    kept = source.event_rows(graph, np.flatnonzero(owners >= 0))
    times = np.maximum(since, stream.visible)[kept]
    events = Events(owners[kept], times, kept, stream.values, kept, pairs)
    return events, queries


def _to_parent(graph: EncodedGraph, key: str | None) -> Step:
    relation = graph.relation(str(key))
    return Step(relation.key, relation.source, relation.target, 'along')
