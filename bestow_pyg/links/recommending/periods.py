"""Past periods as labelled pairs: the latest validates, earlier ones train."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.data.time.parsing import Times
from bestow_pyg.data.time.spans import DAY, describe_span
from bestow_pyg.features.pairs.places import Places
from bestow_pyg.links.events.inputs import EventGraph
from bestow_pyg.links.recommending.catalogue import Catalogue
from bestow_pyg.links.recommending.pairs import Sources
from bestow_pyg.links.recommending.question import ListSizes
from bestow_pyg.links.recommending.screen import Candidates
from bestow_pyg.tables.labels.periods import Period, to_ticks
from bestow_pyg.utils.ranges import find_keys

_MONTH = 30.4375 * DAY
_MAX_PERIODS = 24
# The share of the time before the validation that the first training period
# has behind it, and that any other has, at the least.
_FIRST_HISTORY, _LEAST_HISTORY = 0.5, 0.25


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The links after ``start`` up to ``end``, asked about at ``start``.

    Attributes:
        truth: Sources by targets.
        sources: Those that have a link, or a sample, in random order.
    """

    start: float
    end: float
    truth: csr_array
    sources: np.ndarray

    @classmethod
    def of(
        cls,
        events: EventGraph,
        start: float,
        end: float,
        rng: np.random.Generator,
    ) -> 'Outcomes':
        truth = events.log.between(start, end).matrix()
        sources = np.flatnonzero(np.diff(truth.indptr))
        return cls(start, end, truth, rng.permutation(sources))

    @cached_property
    def num_true(self) -> np.ndarray:
        return np.diff(self.truth.indptr)[self.sources]

    def first(self, size: int) -> 'Outcomes':
        return replace(self, sources=self.sources[:size])

    def candidates(
        self, catalogue: Catalogue, sizes: ListSizes, repeats: bool
    ) -> Iterator[Candidates]:
        """A chunk of the sources at a time."""
        step = sizes.chunk_size(catalogue.events)
        for start in range(0, len(self.sources), step):
            nodes = self.sources[start : start + step]
            asked = Sources(catalogue, nodes, np.full(len(nodes), self.start))
            yield Candidates.of(asked, asked.candidates(sizes.each, repeats))

    def labels(self, found: Candidates) -> np.ndarray:
        width = self.truth.shape[1]
        links = Places.stored_in(self.truth[found.sources.nodes]).keys(width)
        return find_keys(found.pairs.keys(width), links) >= 0


def find_bounds(
    time: np.ndarray, horizon: Any, are_dates: bool, name: str
) -> tuple[float, list[float]]:
    """The horizon's length, and the periods' bounds, latest first."""
    first, last = time.min(), time.max()
    times = Times(
        time, 'date' if are_dates else 'number', f'the time of {name}'
    )
    period = Period.read(horizon, times, 'horizon')
    ticks = period.after(
        to_ticks(last, are_dates), -np.arange(_MAX_PERIODS + 2)
    )
    if are_dates:
        ticks = (ticks - ticks[0]) / np.timedelta64(1, 's') + last
        length = period.months * _MONTH or period.length / np.timedelta64(
            1, 's'
        )
    else:
        length = period.length
    bounds = [*map(float, ticks)]
    earlier = time[time <= bounds[1]]
    if not len(earlier) or earlier.max() == first:
        raise ValueError(
            f'The horizon {horizon!r} is longer than the data allows: {name} '
            f'spans {describe_span(last - first, are_dates)}, and a fit needs '
            f'events at two times before the last horizon. Use a shorter '
            f'horizon, or more history.'
        )
    history = (np.array(bounds) - first) / (bounds[1] - first)
    if history[2] < _LEAST_HISTORY:
        # With no room for a whole period, the ranker learns from a shorter.
        return length, [
            *bounds[:2],
            first + _FIRST_HISTORY * (earlier.max() - first),
        ]
    return length, bounds[: np.count_nonzero(history >= _LEAST_HISTORY)]
