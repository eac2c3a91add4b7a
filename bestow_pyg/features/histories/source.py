"""Which rows query a history, and which events it sums."""

from functools import singledispatch

import numpy as np

from bestow_pyg.data.graphs.steps import EncodedGraph, Links, Path, Step
from bestow_pyg.features.histories.scan import (
    Events,
    History,
    Queries,
    capped_queries,
    scan,
)
from bestow_pyg.features.paths.plan import HalfLives


class HistorySource:
    """Every row queries, and every event comes from the graph itself.

    A subclass may keep events elsewhere, and read only the rest from the
    graph. :func:`history_source` picks one by the class of the graph.
    """

    def query_rows(self, rows: np.ndarray) -> np.ndarray:
        """``rows``, with -1 for each whose history is not needed."""
        return rows

    def event_links(self, step: Step, links: Links) -> Links:
        """Those of a step's ``links`` that are read as events."""
        return links

    def event_rows(self, graph: EncodedGraph, rows: np.ndarray) -> np.ndarray:
        """Those of the predicted ``rows`` that are read as events."""
        return rows

    def row_groups(self, num_rows: int) -> np.ndarray:
        """Rows of one group share the history of "all earlier rows"."""
        return np.zeros(num_rows, np.int64)

    def all_events(
        self, graph: EncodedGraph, path: Path, events: Events, queries: Queries
    ) -> tuple[Events, Queries]:
        """``events`` with any that are kept elsewhere, and their queries."""
        return events, queries

    def sum_events(
        self,
        graph: EncodedGraph,
        path: Path,
        events: Events,
        queries: Queries,
        half_lives: HalfLives,
    ) -> History:
        """Each query's decayed sums of its owner's events so far."""
        if (pause := half_lives.longest_pause) == np.inf:
            return scan(events, queries, half_lives)
        latest = last_arrival(graph, path, events, queries.until)
        queries, staleness = capped_queries(queries, latest, pause)
        return scan(events, queries, half_lives)._replace(staleness=staleness)


@singledispatch
def history_source(graph: EncodedGraph) -> HistorySource:
    """The source of a graph's histories."""
    return HistorySource()


def last_arrival(
    graph: EncodedGraph, path: Path, events: Events, until: np.ndarray
) -> np.ndarray:
    """The events' latest arrival up to each time, or minus infinity."""
    times = np.append(-np.inf, np.sort(arrivals(graph, path, events)))
    return times[times.searchsorted(until, 'right') - 1]


def arrivals(graph: EncodedGraph, path: Path, events: Events) -> np.ndarray:
    """When each event and the node that it belongs to both exist."""
    if not path or path[0].pair:
        return events.times
    owner_type = next(step.near for step in path if not step.joins)
    begins = graph.typed.nodes[owner_type].times[events.owners]
    return np.maximum(events.times, begins)
