"""Dated links in order of source, and what a source's own say of a pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.links.recommending.products import Pairs, find_keys, starts_of
from bestow_pyg.utils.ranges import spans

Columns = dict[str, np.ndarray]
# In horizons.
HALF_LIVES = 1, 4, 16
# In visits. A visit is all of a source's events that have one time.
_VISITS = 4, 20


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
    def sequences(self) -> Pairs:
        return Pairs(self.first, self.target)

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


class History:
    """Some sources' own events, by distinct pair.

    Args:
        log: With a row for each source that is asked about.
        now: Each row's time.
    """

    def __init__(self, log: Log, now: np.ndarray, horizon: float) -> None:
        self.log = log
        age = ((now[log.source] - log.time) / horizon).astype(np.float32)
        is_new = log.is_new_visit()
        visit = is_new.cumsum()
        ago = (visit[log.first[1:][log.source] - 1] - visit).astype(np.float32)
        keys = log.sequences.keys(log.num_targets)
        order = np.argsort(keys, kind='stable')
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        bounds = np.append(starts, len(order))
        first, last = order[starts], order[bounds[1:] - 1]
        self._keys = keys[first]
        self.pairs = Pairs.of(log.source[first], log.target[first], len(now))
        self.visits_ago = ago[last]

        def by_source(
            values: np.ndarray, how: np.ufunc = np.add
        ) -> np.ndarray:
            return log.sequences.reduce(how, values)

        def by_pair(values: np.ndarray) -> np.ndarray:
            return Pairs(bounds, order).reduce(np.add, values[order])

        count, visits = np.diff(bounds), by_source(is_new.astype(np.float32))
        span = age[first] - age[last]
        gap = np.where(span > 0, span / (count - 1).clip(1), np.nan)
        self.by_pair = {
            'count': count,
            'since last': age[last],
            'since first': age[first],
            'visits since last': ago[last],
            'share of visits since first': count / (1 + ago[first]),
            'mean gap': gap,
            'gaps since last': age[last] / gap,
        }
        sizes = np.diff(log.first)
        self.by_source = {
            'count': sizes,
            'visits': visits,
            'distinct share': np.diff(self.pairs.first) / sizes.clip(1),
            'since first': by_source(age, np.maximum),
            'since last': np.where(sizes, by_source(age, np.minimum), np.nan),
        }
        fading = {f'{x} horizons': fade(age, x) for x in HALF_LIVES}
        fading |= {f'{x} visits': fade(ago, x) for x in _VISITS}
        for name, weights in fading.items():
            total = by_source(weights * is_new)
            self.by_pair[f'count, {name}'] = counts = by_pair(weights)
            if name.endswith('visits'):
                counts /= total[self.pairs.rows]
            else:
                self.by_source[f'visits, {name}'] = total
        for name, cells in log.values.items():
            is_filled = np.isfinite(cells)
            self.by_pair[f'last {name}'] = cells[last]
            self.by_source[f'mean {name}'] = divide(
                by_source(np.where(is_filled, cells, 0)),
                by_source(is_filled.astype(np.float32)),
            )

    def matrix(self, by_pair: np.ndarray) -> csr_array:
        return self.pairs.matrix(by_pair, self.log.num_targets)

    def find(self, pairs: Pairs) -> np.ndarray:
        """Each pair's place among those that have events, or -1."""
        return find_keys(pairs.keys(self.log.num_targets), self._keys)

    def column(self, name: str, places: np.ndarray) -> np.ndarray:
        empty = 0 if name.startswith('count') else np.nan
        return np.append(self.by_pair[name], empty).astype(np.float32)[places]


def fade(age: np.ndarray, half_life: float) -> np.ndarray:
    """Weights that halve with age, and never reach 0."""
    return np.exp2(-(age / half_life).clip(0, 50).astype(np.float32))


def divide(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """With NaN where there is nothing to divide by."""
    return sums / np.where(counts > 0, counts, np.nan)
