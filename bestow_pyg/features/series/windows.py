"""Means over windows of periods, of the events that each query may see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bestow_pyg.features.histories.scan import (
    Events,
    Queries,
    by_owner_and_time,
)
from bestow_pyg.sparse.jit import kernel


class Window(NamedTuple):
    """Earlier periods, counted back from an anchor.

    Attributes:
        length: The window has so many periods in a row.
        shift: It ends so many periods before the anchor.
        season: The anchor is a whole number of these before the query's
            period, and as late as the owner's events reach. So with 1 it is
            the period of the latest event.
        repeats: The window comes so many times, ``stride`` periods apart.
        column: Of the events' values.
    """

    length: int = 1
    shift: int = 0
    season: int = 1
    repeats: int = 1
    stride: int = 0
    column: int = 1


def window_means(
    events: Events,
    queries: Queries,
    periods: np.ndarray,
    windows: Sequence[Window],
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's mean of its periods' means, with NaN if it is empty.

    Args:
        events: The first column of their values is their period.
        periods: Each query's. It reads only earlier ones.

    Returns:
        The ``[q, W]`` means, and ``[q, 3]``: the periods since the owner's
        latest and first events, and how many periods have any.
    """
    found = events.values[events.rows, 0]
    kept = np.flatnonzero((events.times < np.inf) & ~np.isnan(found))
    kept = kept[by_owner_and_time(events.owners[kept], events.times[kept])]
    first = found[kept].min(initial=0)
    size = int(found[kept].max(initial=0) - first) + 2
    nodes = np.where(np.isnan(periods), -1, queries.nodes).astype(np.int64)
    until = np.array(queries.until, np.float64)
    order = by_owner_and_time(nodes, until)
    means = np.full((len(nodes), len(windows) + 3), np.nan, np.float32)
    values = np.ascontiguousarray(events.values[events.rows[kept]], np.float32)
    counts = values[:0] if events.counts is None else events.counts[kept]
    _scan(
        events.owners[kept].astype(np.int64),
        events.times[kept],
        (found[kept] - first).astype(np.int64),
        values,
        counts,
        order[nodes[order] >= 0],
        nodes,
        until,
        np.nan_to_num(periods - first).astype(np.int64),
        np.array(windows, np.int64),
        np.zeros((size, events.values.shape[1], 4)),
        means,
    )
    return means[:, :-3], means[:, -3:]


@kernel
def _scan(
    owners: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    until: np.ndarray,
    periods: np.ndarray,
    windows: np.ndarray,
    state: np.ndarray,
    means: np.ndarray,
) -> None:
    """One pass over the events and the queries, both by owner and time.

    For each period and column, ``state`` holds the sum and the count of its
    events so far, then the sum and the count of all earlier periods' means.
    """
    width, event, owner, low, high = values.shape[1], 0, -1, len(state), -1
    for query in order:
        if nodes[query] != owner:
            for place in range(low, high + 2):
                for column in range(width):
                    for part in range(4):
                        state[place, column, part] = 0
            owner, low, high = nodes[query], len(state), -1
            while event < len(owners) and owners[event] < owner:
                event += 1
        changed = high + 1 if high >= 0 else len(state)
        while (
            event < len(owners)
            and owners[event] == owner
            and times[event] <= until[query]
        ):
            place = places[event]
            for column in range(width):
                if values[event, column] == values[event, column]:
                    size = float(counts[event, column]) if len(counts) else 1.0
                    state[place, column, 0] += size * values[event, column]
                    state[place, column, 1] += size
            low, high = min(low, place), max(high, place)
            changed, event = min(changed, place), event + 1
        for place in range(changed, high + 1):
            for column in range(width):
                count = state[place, column, 1]
                mean = state[place, column, 0] / max(count, 1.0)
                state[place + 1, column, 2] = state[place, column, 2] + mean
                state[place + 1, column, 3] = state[place, column, 3] + (
                    count > 0
                )
        period = periods[query]
        latest = min(high, period - 1)
        while latest >= low and state[latest, 0, 1] == 0:
            latest -= 1
        if latest < low:
            continue
        for window in range(len(windows)):
            season, column = windows[window, 2], windows[window, 5]
            anchor = period + (latest - period) // season * season
            total = count = 0.0
            for repeat in range(windows[window, 3]):
                end = anchor - windows[window, 1] - repeat * windows[window, 4]
                start = max(end - windows[window, 0] + 1, low)
                stop = min(end, latest) + 1
                if start < stop:
                    total += state[stop, column, 2] - state[start, column, 2]
                    count += state[stop, column, 3] - state[start, column, 3]
            means[query, window] = total / count
        means[query, -3], means[query, -2] = period - latest, period - low
        means[query, -1] = state[latest + 1, 0, 3]
