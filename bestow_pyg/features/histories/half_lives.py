"""Fits half-lives to the gaps between the rows on a path."""

import numpy as np

from bestow_pyg.data.graphs.steps import EncodedGraph, Path
from bestow_pyg.data.graphs.typed import Store
from bestow_pyg.features.histories.history import Stream, events_by_owners
from bestow_pyg.features.histories.scan import (
    Events,
    by_owner_and_time,
)
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.features.paths.search import count_fan_outs

_NO_DECAY = 1e30


def fit_half_lives(
    graph: EncodedGraph, path: Path, stream: Stream
) -> HalfLives:
    """Geometrically spaced half-lives, in rows and in time.

    They run from about one row to a sixth of an owner's rows, and from a short
    gap between rows to a twelfth of the span of time. Labels of a long window
    move both ends up, since what predicts them changes slowly.
    """
    if count_fan_outs(path) > 1:
        second = [place for place, s in enumerate(path) if not s.joins][1]
        inner = fit_half_lives(graph, path[second:], stream)
        size = graph.links(path[second - 1]).num_far
        undated = Stream(np.empty((size, 0)), np.full(size, -np.inf))
        outer = fit_half_lives(graph, path[:second], undated)
        carried = inner.rows[len(inner.rows) // 2]
        dated = next(step.dated for step in path if not step.joins)
        pause = outer.longest_pause if dated else np.inf
        return HalfLives(outer.rows[::2], carried=carried, longest_pause=pause)
    parts = map(_spacing, events_by_owners(graph, path, stream))
    times, gaps, counts = map(np.concatenate, zip(*parts, strict=True))
    if not len(gaps):
        return HalfLives((_NO_DECAY,))
    size = np.median(counts.repeat(counts), overwrite_input=True)
    rows = np.geomspace(max(0.5, size / 20_000), np.clip(size / 6, 8, 1024), 3)
    # The floor keeps bursts of rows from making the shortest half-life tiny.
    span = np.ptp(times)
    shortest = max(np.quantile(gaps, 0.1, overwrite_input=True), span / 10_000)
    horizon = min(_horizon(graph.typed.rows), span / 12)
    shortest = max(shortest, horizon / 8)
    longest = max(span / 12, 4 * shortest, 8 * horizon)
    spans = np.geomspace(shortest, longest, 4)
    times.sort()
    pause = float(np.diff(times).max())
    return HalfLives(
        tuple(rows.tolist()),
        tuple(spans.tolist()),
        longest_pause=pause,
        start=float(times.min()),
    )


def _spacing(events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The dated events' times, the waits between an owner's, and its count."""
    dated = np.isfinite(events.times)
    owners, times = events.owners[dated], events.times[dated]
    order = by_owner_and_time(owners, times)
    gaps = np.diff(times[order])[np.diff(owners[order]) == 0]
    return times, gaps[gaps > 0], np.bincount(owners).astype(np.int32)


def has_long_window(rows: Store) -> bool:
    """Whether a label takes over a hundredth of the rows' span to be known."""
    times = rows.times[np.isfinite(rows.times)]
    return bool(len(times) and _horizon(rows) > np.ptp(times) / 100)


def _horizon(rows: Store) -> float:
    """How long a label typically takes to become known."""
    dated = np.isfinite(rows.times) & np.isfinite(rows.known_at)
    delays = rows.known_at[dated] - rows.times[dated]
    return float(np.median(delays)) if len(delays) else 0.0
