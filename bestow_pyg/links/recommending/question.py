"""The fitted question, and its candidates and columns on a graph."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.learners.base import Resources
from bestow_pyg.links.events.inputs import EventGraph, Inputs
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.recommending.catalogue import Catalogue
from bestow_pyg.links.recommending.pairs import Sources
from bestow_pyg.links.recommending.screen import Candidates, Screen, Screened
from bestow_pyg.utils.storable import storable

_CHUNK_PAIRS, _CHUNK_EVENTS = 100_000, 1_000_000
# Pairs with times of their own share so many catalogues a horizon.
_CATALOGUES = 2


@storable('list_sizes')
@dataclass(frozen=True)
class ListSizes:
    """How many targets a source has at each step.

    Attributes:
        each: The candidates from each of the cheap scores.
        shortlist: Those of them that the ranker reads.
    """

    each: int
    shortlist: int

    def holding(self, top: int) -> 'ListSizes':
        return ListSizes(max(self.each, top), max(self.shortlist, 2 * top))

    def chunk_size(self, events: EventGraph) -> int:
        """How many sources to describe at once."""
        each = len(events.log.time) / max(events.log.num_sources, 1)
        return int(
            1 + min(_CHUNK_PAIRS / self.shortlist, _CHUNK_EVENTS / each)
        )


@storable('next_links')
@dataclass(frozen=True, eq=False)
class NextLinks:
    """What each source links to within a horizon.

    Attributes:
        horizon: Its length, in the units of the times.
        end: The time of the fit's last event.
        repeats: Whether the data repeats pairs.
    """

    inputs: Inputs
    horizon: float
    end: float
    repeats: bool
    sizes: ListSizes
    screen: Screen

    def on(self, graph: LinkGraph, resources: Resources) -> 'Recommender':
        return Recommender(self, self.inputs.read(graph))


class Recommender:
    """A fitted question on some events. Only ``catalogue`` costs them all."""

    def __init__(self, question: NextLinks, events: EventGraph) -> None:
        self.question, self.events = question, events
        self.chunk_size = question.sizes.chunk_size(events)

    @cached_property
    def catalogue(self) -> Catalogue:
        """At the end of the data."""
        events, horizon = self.events, self.question.horizon
        now = events.log.time.max()
        logs = [log.time for log in events.others.values()]
        # Rows that were added since the last event count too.
        times = np.concatenate([[now], events.targets.starts, *logs])
        now = float(times[times <= now + horizon].max())
        starts = events.sources.starts.clip(None, now)
        sources = replace(events.sources, starts=starts)
        return Catalogue(replace(events, sources=sources), now, horizon)

    def candidates(
        self, sources: np.ndarray, top: int, repeats: bool | None
    ) -> tuple[np.ndarray, pd.DataFrame]:
        repeats = self.question.repeats if repeats is None else bool(repeats)
        sizes, catalogue = self.question.sizes.holding(top), self.catalogue
        asked = Sources(
            catalogue, sources, np.full(len(sources), catalogue.now)
        )
        screened = self._screened(asked, sizes, repeats, top)
        kept = screened.shortlist(sizes.shortlist)
        pairs = np.stack([sources[kept.pairs.rows], kept.pairs.columns])
        return pairs, screened.columns(kept)

    def columns(
        self, pairs: np.ndarray, time: np.ndarray | None
    ) -> pd.DataFrame:
        """A source's own events count up to its time. Others' may be older."""
        question, parts = self.question, []
        if time is None:
            now = np.full(pairs.shape[1], self.catalogue.now)
            return self._columns(self.catalogue, pairs, now)
        now, step = np.nextafter(time, -np.inf), question.horizon / _CATALOGUES
        moments = question.end + step * np.floor((now - question.end) / step)
        moments = np.where(moments > now, moments - step, moments)
        for moment in np.unique(moments):
            catalogue = Catalogue(self.events, moment, question.horizon)
            rows = np.flatnonzero(moments == moment)
            columns = self._columns(catalogue, pairs[:, rows], now[rows])
            parts.append(columns.set_axis(rows))
        return pd.concat(parts).sort_index()

    def _columns(
        self, catalogue: Catalogue, pairs: np.ndarray, now: np.ndarray
    ) -> pd.DataFrame:
        question, parts = self.question, []
        order = np.lexsort([now, pairs[0]])
        (nodes, targets), now = pairs[:, order], now[order]
        is_first = np.append(True, (np.diff(nodes) != 0) | (np.diff(now) != 0))
        rows = is_first.cumsum() - 1
        for start in range(0, rows[-1] + 1, self.chunk_size):
            own = slice(*rows.searchsorted([start, start + self.chunk_size]))
            first = is_first[own]
            asked = Sources(catalogue, nodes[own][first], now[own][first])
            screened = self._screened(asked, question.sizes, question.repeats)
            wanted = Places.of(rows[own] - start, targets[own], first.sum())
            columns = screened.columns(Candidates.of(asked, wanted))
            parts.append(columns.set_axis(order[own]))
        return pd.concat(parts).sort_index()

    def _screened(
        self, asked: Sources, sizes: ListSizes, repeats: bool, least: int = 0
    ) -> Screened:
        pairs = asked.candidates(sizes.each, repeats, least)
        return Screened(Candidates.of(asked, pairs), self.question.screen)
