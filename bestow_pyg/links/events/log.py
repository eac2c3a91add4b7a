"""Dated links in order of source."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.features.pairs.places import Places, starts_of
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.utils.ranges import spans


@dataclass(frozen=True, eq=False)
class Log:
    """Events, in order of source, time and target.

    Attributes:
        first: Where each source's begin, and where the last one's end.
        values: Their numeric columns, by name.
    """

    first: np.ndarray
    target: np.ndarray
    time: np.ndarray
    values: Columns
    num_targets: int

    @classmethod
    def of(
        cls,
        ends: np.ndarray,
        time: np.ndarray,
        values: Columns,
        shape: tuple[int, int],
    ) -> 'Log':
        """An event with no time is left out."""
        order = np.lexsort([ends[1], time, ends[0]])
        order = order[np.isfinite(time[order])]
        return cls(
            starts_of(ends[0][order], shape[0]),
            ends[1][order].astype(np.int32),
            time[order],
            {name: cells[order] for name, cells in values.items()},
            shape[1],
        )

    @property
    def num_sources(self) -> int:
        return len(self.first) - 1

    @cached_property
    def source(self) -> np.ndarray:
        sources = np.arange(self.num_sources, dtype=np.int32)
        return np.repeat(sources, np.diff(self.first))

    @property
    def sequences(self) -> Places:
        return Places(self.first, self.target)

    def between(self, start: float, end: float) -> 'Log':
        """The events after ``start``, up to and with ``end``."""
        kept = np.flatnonzero((self.time > start) & (self.time <= end))
        if len(kept) == len(self.time):
            return self
        return self._take(self.num_sources, self.source[kept], kept)

    def of_sources(self, sources: np.ndarray, until: np.ndarray) -> 'Log':
        """Each of these sources' events up to its own time, as a new row."""
        starts = self.first[sources]
        rows, events = spans(starts, self.first[sources + 1] - starts)
        is_known = self.time[events] <= until[rows]
        return self._take(len(sources), rows[is_known], events[is_known])

    def _take(self, size: int, rows: np.ndarray, events: np.ndarray) -> 'Log':
        return Log(
            starts_of(rows, size),
            self.target[events],
            self.time[events],
            {name: cells[events] for name, cells in self.values.items()},
            self.num_targets,
        )

    def matrix(self, weights: np.ndarray | None = None) -> csr_array:
        """Sources by targets, with the summed weights of each pair."""
        weights = np.ones(len(self.time)) if weights is None else weights
        matrix = self.sequences.matrix(weights, self.num_targets)
        matrix.sum_duplicates()
        return matrix

    def is_new_visit(self) -> np.ndarray:
        is_new = np.diff(self.time, prepend=-np.inf) != 0
        is_new[self.first[:-1][np.diff(self.first) > 0]] = True
        return is_new
