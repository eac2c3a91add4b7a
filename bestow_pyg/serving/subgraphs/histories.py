"""Histories on a subgraph, continued from the logs of the whole graph.

The subgraph supplies the events that are new or have changed, and a log has
the rest. Both go through the scan of the batch code, so the sums are those
that the whole graph would give.
"""

from contextlib import ExitStack

import numpy as np

from bestow_pyg.data.graphs.steps import EncodedGraph, Links, Path, Step
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.histories.scan import (
    Checkpoints,
    Events,
    History,
    Queries,
    by_owner_and_time,
    capped_queries,
    scan,
    state_size,
)
from bestow_pyg.features.histories.source import HistorySource, arrivals
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.serving.growing.event_log import EventLog, Tails
from bestow_pyg.serving.growing.period_means import with_means
from bestow_pyg.serving.subgraphs.subgraph import Subgraph
from bestow_pyg.utils.ranges import spans


class LoggedHistories(HistorySource):
    """The histories of one forward pass on ``subgraph``.

    Args:
        logs: One for each history, in the order in which a pass reads them.
            The first pass creates them.
        commit: Whether the subgraph's events are written to the logs.
    """

    def __init__(
        self,
        subgraph: Subgraph,
        logs: list[EventLog],
        undo: ExitStack,
        commit: bool,
    ) -> None:
        self._subgraph, self._logs = subgraph, logs
        self._undo, self._commit = undo, commit
        self._num_read = 0

    def query_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self._subgraph.computed[rows], rows, -1)

    def event_links(self, step: Step, links: Links) -> Links:
        changed = self._subgraph.changed[step.relation]
        return links.take(np.flatnonzero(changed[links.edge]))

    def event_rows(self, graph: EncodedGraph, rows: np.ndarray) -> np.ndarray:
        return rows[self._subgraph.changed[graph.typed.predicted][rows]]

    def row_groups(self, num_rows: int) -> np.ndarray:
        return self._subgraph.replica

    def sum_events(
        self,
        graph: EncodedGraph,
        path: Path,
        events: Events,
        queries: Queries,
        half_lives: HalfLives,
        readers: Queries | None = None,
    ) -> History:
        """``readers`` are those who will read the log, if not ``queries``."""
        log = self._next_log(events.values.shape[1], half_lives)
        owners, numbers = self._log_numbers(graph, path, events, log)
        log.reserve(
            numbers.max(initial=0) + 1, owners.max(initial=0) + 1, self._undo
        )
        staleness = np.zeros(len(queries.nodes), np.float32)
        if (pause := half_lives.longest_pause) < np.inf:
            self._log_arrivals(graph, path, events, numbers, log)
            latest = log.arrivals.latest(queries.times)
            queries, staleness = capped_queries(queries, latest, pause)
        if not self._subgraph.logs_all:
            is_read = np.zeros(len(owners) + 1, bool)
            is_read[(readers or queries).nodes] = True
            kept = np.flatnonzero(is_read[events.owners])
            events, numbers = _taken(events, kept), numbers[kept]
        new = _new_events(log, events, owners, numbers)
        history = self._resume_scan(log, owners, new, queries, half_lives)
        return history._replace(staleness=staleness)

    def all_events(
        self, graph: EncodedGraph, path: Path, events: Events, queries: Queries
    ) -> tuple[Events, Queries]:
        nobody = Queries(np.empty(0, np.int64), np.empty(0))
        self.sum_events(graph, path, events, nobody, HalfLives(()), queries)
        log = self._logs[self._num_read - 1]
        owners, numbers = self._log_numbers(graph, path, events, log)
        asked = queries.nodes >= 0
        last = queries.times[asked].max(initial=-np.inf)
        is_seen = np.minimum(events.times, log.times.values[numbers]) <= last
        new = _new_events(log, events, owners, numbers, is_seen)
        # Replicas of an owner that have no events of their own are read once.
        nodes = queries.nodes.copy()
        same = asked & ~np.isin(nodes, new.owners)
        _, first, places = np.unique(
            owners[nodes[same]], return_index=True, return_inverse=True
        )
        nodes[same] = nodes[same][first][places]
        read = np.unique(nodes[asked])
        read = read[owners[read] >= 0]
        distinct, places = np.unique(owners[read], return_inverse=True)
        since = np.full(len(owners), np.inf)
        np.minimum.at(since, nodes[asked], queries.until[asked])
        changed_at = np.minimum(new.times, log.times.values[new.rows])
        np.minimum.at(since, new.owners, changed_at)
        earliest = np.full(len(distinct), np.inf)
        np.minimum.at(earliest, places, since[read])
        tails, means = log.tails_after_means(distinct, earliest, last)
        events, _ = _merged(log, tails, read, places, new)
        pairs = zip(read.tolist(), places.tolist(), strict=True)
        events = with_means(
            events, {x: means[at] for x, at in pairs if at in means}
        )
        return events, queries._replace(nodes=nodes)

    def _next_log(self, width: int, half_lives: HalfLives) -> EventLog:
        if self._num_read == len(self._logs):
            self._logs.append(EventLog(width, state_size(half_lives, width)))
        self._num_read += 1
        return self._logs[self._num_read - 1]

    def _log_numbers(
        self, graph: EncodedGraph, path: Path, events: Events, log: EventLog
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log's numbers for the subgraph's owners, and for its events."""
        subgraph, sources = self._subgraph, events.sources
        assert sources is not None
        if path and not path[0].pair:
            step = next(step for step in path if not step.joins)
            numbers = subgraph.rows[step.relation][sources]
            if step.direction == 'both':
                starts = graph.relation(step.relation).ends[0, sources]
                numbers = 2 * numbers + (starts != events.owners)
            return subgraph.node_numbers(step.near), numbers
        numbers = subgraph.rows[graph.typed.predicted][sources]
        if events.pairs is None:
            num_replicas = subgraph.replica.max(initial=0) + 1
            return np.zeros(num_replicas, np.int64), numbers
        # The keys of swapped pairs are listed too, and may name no node.
        parents = [
            subgraph.node_numbers(graph.relation(str(key)).target)
            for key in (path[0].relation, path[0].pair)
        ]
        first, second = (
            np.append(rows, -1)[end.clip(-1, len(rows))]
            for rows, end in zip(parents, events.pairs, strict=True)
        )
        owners, real = np.full(len(first), -1), (first >= 0) & (second >= 0)
        keys, places = np.unique(
            (first << 32 | second)[real], return_inverse=True
        )
        owners[real] = log.pairs.add(keys.tolist(), self._undo)[places]
        return owners, numbers

    def _log_arrivals(
        self,
        graph: EncodedGraph,
        path: Path,
        events: Events,
        numbers: np.ndarray,
        log: EventLog,
    ) -> None:
        """Updates ``log.arrivals`` for the events that arrive otherwise."""
        old, new = log.arrived.values[numbers], arrivals(graph, path, events)
        if not (differs := old != new).all():
            numbers, old, new = numbers[differs], old[differs], new[differs]
        if self._commit:
            log.arrivals.remove(old[old < np.inf], self._undo)
            log.arrived.put(numbers, new, self._undo)
        new = np.sort(new[new < np.inf])
        log.arrivals.add(new, np.zeros(len(new), np.int8), self._undo)

    def _resume_scan(
        self,
        log: EventLog,
        owners: np.ndarray,
        new: Events,
        queries: Queries,
        half_lives: HalfLives,
    ) -> History:
        """Scans from the checkpoint before each owner's first query or change.

        Args:
            owners: The log's number for each of the subgraph's owners.
            new: The new and changed events, with their numbers in the log in
                place of their rows.
        """
        commit, wanted = self._commit, queries.nodes >= 0
        since = np.full(len(owners), np.inf)
        np.minimum.at(since, queries.nodes[wanted], queries.times[wanted])
        changed_at = np.minimum(new.times, log.times.values[new.rows])
        np.minimum.at(since, new.owners, changed_at)
        read = queries.nodes[wanted]
        read = np.unique(np.append(read, new.owners) if commit else read)
        read = read[owners[read] >= 0]
        distinct, places = np.unique(owners[read], return_inverse=True)
        earliest = np.full(len(distinct), np.inf)
        np.minimum.at(earliest, places, since[read])
        last_query = queries.times[wanted].max(initial=-np.inf)
        tails = log.tails(distinct, earliest, np.inf if commit else last_query)

        events, numbers = _merged(log, tails, read, places, new)
        anchors, resume = tails.anchors[places], np.full(len(owners) + 1, -1)
        resume[read] = np.where(
            anchors < 0, -1, log.checkpoints.values[anchors]
        )
        # A checkpoint is one more query, whose state the scan saves.
        marks = _checkpoint_places(events) if commit else numbers[:0]
        asked = Queries(
            np.append(queries.nodes, events.owners[marks]),
            np.append(queries.times, events.times[marks]),
        )
        states = np.empty((len(marks), log.states.values.shape[1]))
        save = np.append(np.full(len(wanted), -1), np.arange(len(marks)))
        checkpoints = Checkpoints(
            log.states.values, resume[asked.nodes], states, save
        )
        history = scan(events, asked, half_lives, checkpoints)
        if commit:
            counts = np.bincount(events.owners, minlength=len(owners))[read]
            log.means.forget(owners[new.owners], changed_at)
            self._undo.callback(log.means.clear)
            log.times.put(new.rows, new.times, self._undo)
            log.values.put(new.rows, new.values, self._undo)
            new_tails = Tails(anchors, counts, numbers)
            saved = numbers[marks], states
            log.relink(owners[read], tails, new_tails, saved, self._undo)
        return History(*(each[: len(wanted)] for each in history))


def _taken(events: Events, kept: np.ndarray) -> Events:
    owners, times, rows = (each[kept] for each in events[:3])
    return Events(owners, times, rows, events.values)


def _new_events(
    log: EventLog,
    events: Events,
    owners: np.ndarray,
    numbers: np.ndarray,
    among: np.ndarray | bool = True,
) -> Events:
    """The events that the log lacks, with their ``numbers`` as their rows."""
    is_new = _differs(log, events, numbers) | (owners[events.owners] < 0)
    is_new &= among
    return Events(
        events.owners[is_new],
        events.times[is_new],
        numbers[is_new],
        events.values[events.rows[is_new]],
    )


def _differs(log: EventLog, events: Events, numbers: np.ndarray) -> np.ndarray:
    """Whether each event's time or values differ from those in the log."""
    differs = log.times.values[numbers] != events.times
    same = np.flatnonzero(~differs & (events.times < np.inf))
    old, new = (
        log.values.values[numbers[same]],
        events.values[events.rows[same]],
    )
    differs[same] = ((old != new) & ((old == old) | (new == new))).any(1)
    return differs


def _merged(
    log: EventLog,
    tails: Tails,
    owners: np.ndarray,
    places: np.ndarray,
    new: Events,
) -> tuple[Events, np.ndarray]:
    """The owners' tails and the ``new`` events in order, and their numbers.

    Args:
        places: The position of each owner's tail in ``tails``.
        new: Has the events' numbers in the log in place of their rows.
    """
    starts = tails.counts.cumsum() - tails.counts
    which, found = spans(starts[places], tails.counts[places])
    owners, numbers = owners[which], tails.events[found]
    if (replaces := log.times.values[new.rows] < np.inf).any():
        replaced = new.owners[replaces].astype(np.int64) << 40
        kept = ~np.isin(owners << 40 | numbers, replaced | new.rows[replaces])
        owners, numbers = owners[kept], numbers[kept]
    owners = np.append(owners, new.owners)
    times = np.append(log.times.values[numbers], new.times)
    values = np.concatenate([log.values.values[numbers], new.values])
    order = by_owner_and_time(owners, times)
    order = order[times[order] < np.inf]
    events = Events(owners[order], times[order], order, values)
    return events, np.append(numbers, new.rows)[order]


def _checkpoint_places(events: Events) -> np.ndarray:
    """Evenly spaced events of each owner, each the last of its time."""
    owners, times = events.owners, events.times
    is_last = np.ones(len(owners), bool)
    is_last[:-1] = (owners[1:] != owners[:-1]) | (times[1:] != times[:-1])
    ends = np.flatnonzero(is_last)
    first = owners.searchsorted(owners[ends])
    before = np.append(0, ends[:-1] + 1)[: len(ends)] - first
    every = SIZES.events_a_checkpoint
    return ends[(ends + 1 - first) // every > before // every]
