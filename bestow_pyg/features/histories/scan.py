"""Decayed sums of events, in one pass over each owner's events.

An event is a row that enters the history of a node, its owner, at some time.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.sparse.cpu.simd import prefetch, prefetch_to_write
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.workspace import current, map_units

# A saved state ends with the count, and the first and the last time.
_TOTALS = 3
_AHEAD, _ONE = 8, (0,)


class Queries(NamedTuple):
    """The nodes whose history is read, and as of when. Node -1 has none.

    Attributes:
        cutoffs: If given, the events after these times are hidden too.
    """

    nodes: np.ndarray
    times: np.ndarray
    cutoffs: np.ndarray | None = None

    @property
    def until(self) -> np.ndarray:
        """The time of the last event that each query may see."""
        if self.cutoffs is None:
            return self.times
        return np.minimum(self.times, self.cutoffs)

    def take(self, places: np.ndarray) -> 'Queries':
        return Queries(
            self.nodes[places], self.times[places], self.until[places]
        )


class Events(NamedTuple):
    """Rows of ``values`` that enter their ``owners``' histories at ``times``.

    Attributes:
        sources: The edge or predicted row that each event comes from. It is
            ``None`` if the events were made for single queries.
        pairs: ``[2, owners]``, if each owner is a pair of parents.
        counts: If some events are means, how many each of their values is of.
    """

    owners: np.ndarray
    times: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    sources: np.ndarray | None = None
    pairs: np.ndarray | None = None
    counts: np.ndarray | None = None


class History(NamedTuple):
    """The sums of ``q`` queries at ``H`` half-lives: in rows, then in time.

    Attributes:
        sums: ``[q, H, F]``, the decayed sums of the values.
        weights: ``[q, H, F]``, the decayed counts of values that are not gaps.
        counts: ``[q, H]``, the decayed counts of all rows.
        totals: ``[q, 3]``: rows so far, and time since the last and the first.
        staleness: ``[q]``, for how long the table had been out of date.
    """

    sums: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    staleness: np.ndarray

    def means(self, shrinkage: float = 0.0) -> np.ndarray:
        """The means, as if there were ``shrinkage`` more rows of 0."""
        with np.errstate(invalid='ignore', divide='ignore'):
            return self.sums / (self.weights + np.float32(shrinkage))


class Checkpoints(NamedTuple):
    """Lets a scan start from a saved state, and save others.

    Attributes:
        resume: For each query, its owner's row of ``start``, or -1.
        save: For each query, the row of ``end`` for its state, or -1.
    """

    start: np.ndarray
    resume: np.ndarray
    end: np.ndarray
    save: np.ndarray


def state_size(half_lives: HalfLives, width: int) -> int:
    """How many numbers a checkpoint of one owner's scan holds."""
    lives = len(half_lives.rows) + len(half_lives.times)
    return 2 * lives * (width + 1) + _TOTALS


def scan(
    events: Events,
    queries: Queries,
    half_lives: HalfLives,
    checkpoints: Checkpoints | None = None,
) -> History:
    """Each query reads its owner's events up to its own time.

    Owners do not interact, so each worker of a cluster scans a part of them.
    """
    workers = current().workers
    if checkpoints or not workers or len(events.owners) < SIZES.sent_events:
        return _scan_here(events, queries, half_lives, checkpoints)
    count = workers.size

    def scan_part(part: int) -> tuple[np.ndarray, History]:
        own = np.flatnonzero(events.owners % count == part)
        asked = np.flatnonzero(queries.nodes % count == part)
        return asked, _scan_here(
            Events(
                events.owners[own],
                events.times[own],
                events.rows[own],
                events.values,
            ),
            queries.take(asked),
            half_lives,
        )

    parts = map_units(scan_part, range(count), 'reading histories')
    return joined(parts, len(queries.nodes))


def _scan_here(
    events: Events,
    queries: Queries,
    half_lives: HalfLives,
    checkpoints: Checkpoints | None = None,
) -> History:
    rates = np.zeros((len(half_lives.rows) + len(half_lives.times), 2))
    rates[: len(half_lives.rows), 0] = np.log(2) / np.array(half_lives.rows)
    rates[len(half_lives.rows) :, 1] = np.log(2) / np.array(half_lives.times)
    shape = len(queries.nodes), len(rates), events.values.shape[1]
    history = History(
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape[:2], np.float32),
        np.empty((shape[0], 3), np.float32),
        np.zeros(shape[0], np.float32),
    )
    none = np.empty((0, 0)), np.empty(0, np.int64)
    order = by_owner_and_time(events.owners, events.times)
    until = np.array(queries.until, np.float64)
    _scan(
        events.owners[order].astype(np.int64, copy=False),
        events.times[order],
        events.rows[order].astype(np.int64, copy=False),
        np.ascontiguousarray(events.values, np.float32),
        by_owner_and_time(queries.nodes, until),
        np.array(queries.nodes, np.int64),
        np.array(queries.times, np.float64),
        until,
        rates,
        np.zeros((2, shape[1], shape[2] + 1)),
        np.zeros((2, shape[2] + 1)),
        *history[:-1],
        *(checkpoints or none + none),
    )
    return history


def joined(parts: Iterable[tuple[np.ndarray, History]], size: int) -> History:
    """The histories of ``size`` queries, from those at some places each."""
    whole: list[np.ndarray] = []
    for asked, history in parts:
        whole = whole or [
            np.empty((size, *x.shape[1:]), x.dtype) for x in history
        ]
        for total, values in zip(whole, history, strict=True):
            total[asked] = values
    return History(*whole)


def capped_queries(
    queries: Queries, latest: np.ndarray, pause: float
) -> tuple[Queries, np.ndarray]:
    """Limits each query's time to ``pause`` after the table's ``latest`` row.

    A table with no recent rows is taken to be out of date, so its aggregates
    are held at their last values. One with no rows yet is not.

    Returns:
        The queries, and by how much each one's time was reduced.
    """
    times = np.minimum(queries.times, latest + pause)
    staleness, begun = np.zeros(len(times), np.float32), np.isfinite(times)
    staleness[begun] = queries.times[begun] - times[begun]
    return queries._replace(times=times), staleness


def by_owner_and_time(owners: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The order that ``np.lexsort`` gives, found several times faster."""
    in_order = (times[1:] >= times[:-1]).all()
    by_time = np.arange(len(times)) if in_order else np.argsort(times)
    keys = owners[by_time].astype(np.int64) * len(times) + np.arange(
        len(times)
    )
    keys.sort()
    return by_time[keys % max(len(times), 1)]


@kernel
def _scan(
    owners: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    asked_at: np.ndarray,
    until: np.ndarray,
    rates: np.ndarray,
    state: np.ndarray,
    tied: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    start: np.ndarray,
    resume: np.ndarray,
    end: np.ndarray,
    save: np.ndarray,
) -> None:
    """One pass over the events and the queries, both by owner and time.

    ``state`` holds the sums and the weights, and the count in a last column.
    ``tied`` holds the same for the events of one time.
    """
    width, event, owner = values.shape[1], 0, -2
    count, first, last = 0, np.nan, np.nan
    for turn, query in enumerate(order):
        # An owner's queries and events lie far apart in memory.
        later = order[min(turn + _AHEAD, len(order) - 1)]
        prefetch(nodes, (later,), _ONE)
        prefetch(until, (later,), _ONE)
        prefetch(asked_at, (later,), _ONE)
        prefetch_to_write(counts, (later, 0), _ONE)
        prefetch_to_write(totals, (later, 0), _ONE)
        for life in range(len(rates)):
            prefetch_to_write(sums, (later, life, 0), _ONE)
            prefetch_to_write(weights, (later, life, 0), _ONE)
        if event + _AHEAD < len(rows):
            prefetch(values, (rows[event + _AHEAD], 0), _ONE)
        if nodes[query] != owner:
            owner, count, first, last = nodes[query], 0, np.nan, np.nan
            for cell in range(state.size):
                state.flat[cell] = 0
            if len(resume) and resume[query] >= 0:
                saved = start[resume[query]]
                for cell in range(state.size):
                    state.flat[cell] = saved[cell]
                count, first, last = int(saved[-3]), saved[-2], saved[-1]
            while event < len(owners) and owners[event] < owner:
                event += 1
        while (
            event < len(owners)
            and owners[event] == owner
            and times[event] <= until[query]
        ):
            time, stop = times[event], event
            while (
                stop < len(owners)
                and owners[stop] == owner
                and times[stop] == time
            ):
                stop += 1
            _sum_rows(values, rows[event:stop], tied)
            _decay_and_add(
                state, rates, tied, time - last if last == last else 0.0
            )
            count, event = count + stop - event, stop
            if time > -np.inf:
                first, last = first if first == first else time, time
        if len(save) and save[query] >= 0:
            saved = end[save[query]]
            for cell in range(state.size):
                saved[cell] = state.flat[cell]
            saved[-3], saved[-2], saved[-1] = count, first, last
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
def _sum_rows(values: np.ndarray, rows: np.ndarray, tied: np.ndarray) -> None:
    sums, weights = tied[0], tied[1]
    for column in range(len(sums)):
        sums[column] = weights[column] = 0
    weights[-1] = len(rows)
    for row in rows:
        cells = values[row]
        for column in range(len(cells)):
            value = cells[column]
            sums[column] += value if value == value else 0
            weights[column] += value == value


@kernel
def _decay_and_add(
    state: np.ndarray, rates: np.ndarray, tied: np.ndarray, time: float
) -> None:
    for life in range(len(rates)):
        kept = np.exp(-rates[life, 0] * tied[1, -1] - rates[life, 1] * time)
        for part in range(2):
            old, new = state[part, life], tied[part]
            for column in range(len(new)):
                old[column] = kept * old[column] + new[column]
