"""What earlier events say of a node, or of a pair, at some time.

Every query sees only the events that are strictly before its time.
"""

from dataclasses import dataclass

import numpy as np

from bestow_pyg.features.histories.scan import (
    Events,
    History,
    Queries,
    by_owner_and_time,
    scan,
)
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.ranges import find_keys, spans, stable_order

_NUM_HALF_LIVES = 5
_MEAN_ROWS = 4.0


def fit_pair_half_lives(sources: np.ndarray, times: np.ndarray) -> HalfLives:
    """From a short gap between a source's events to a part of the span."""
    order = by_owner_and_time(sources, times)
    gaps = np.diff(times[order])[np.diff(sources[order]) == 0]
    span = np.ptp(times)
    gap = np.quantile(gaps[gaps > 0], 0.4) if (gaps > 0).any() else span
    shortest = np.clip(gap, span / 1e6, span / 100)
    lives = np.geomspace(shortest, span / 6, _NUM_HALF_LIVES)
    return HalfLives((_MEAN_ROWS,), tuple(lives.tolist()))


@dataclass(frozen=True, eq=False)
class OwnedEvents:
    """Events in order of owner and time. An owner is a node's or pair's key.

    Attributes:
        keys: The distinct owners, in order.
        starts: Where each one's events begin, and where the last one's end.
        rows: Each event's place among those that were given.
    """

    keys: np.ndarray
    starts: np.ndarray
    times: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, times: np.ndarray) -> 'OwnedEvents':
        """``times`` must be in order."""
        rows = stable_order(owners)
        owners = owners[rows]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        return cls(
            owners[starts], np.append(starts, len(rows)), times[rows], rows
        )

    def before(
        self, owners: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each owner's events before its time end, and their count."""
        places = find_keys(owners, self.keys)
        first, last = self.starts[places], self.starts[places + (places >= 0)]
        last[places < 0] = first[places < 0]
        _search(self.times, first, last, np.ascontiguousarray(times, 'd'))
        return last, last - first

    def latest(
        self, owners: np.ndarray, times: np.ndarray, k: int
    ) -> np.ndarray:
        """``[Q, k]`` rows, the latest first, with -1 where there are fewer."""
        ends, counts = self.before(owners, times)
        is_there = np.arange(k) < counts[:, None]
        rows = np.full(is_there.shape, -1)
        rows[is_there] = self.rows[
            (ends[:, None] - 1 - np.arange(k))[is_there]
        ]
        return rows

    def history(
        self,
        owners: np.ndarray,
        times: np.ndarray,
        half_lives: HalfLives,
        values: np.ndarray,
    ) -> History:
        """It scans each asked owner's events once, and no other's."""
        places = find_keys(owners, self.keys)
        asked = np.unique(places[places >= 0])
        first = self.starts[asked]
        which, events = spans(first, self.starts[asked + 1] - first)
        rows = self.rows[events] * bool(values.size)
        values = values if values.size else np.empty((1, 0), 'f')
        return scan(
            Events(asked[which], self.times[events], rows, values),
            Queries(places, times, np.nextafter(times, -np.inf)),
            half_lives,
        )


def history_columns(history: History, name: str, unit: float) -> Columns:
    """Logs of the counts and of the waits, and the means of the values.

    Args:
        unit: A short time, so that the waits' logs have no unit.
    """
    count, since_last, since_first = np.log1p(
        history.totals / [1, unit, unit]
    ).T
    # Counts decay to almost nothing, and their size still tells how long ago.
    recent = np.log(history.counts[:, 1:] + np.float32(1e-3)).T
    return {
        f'{name}: count': count,
        f'{name}: time since the last': since_last,
        f'{name}: time since the first': since_first,
        **{f'{name}: count {i}': x for i, x in enumerate(recent)},
        **{
            f'{name}: mean {i}': x
            for i, x in enumerate(history.means()[:, 0].T)
        },
    }


@kernel
def _search(
    times: np.ndarray, first: np.ndarray, last: np.ndarray, asked: np.ndarray
) -> None:
    """Moves each ``last`` back to the first event that is not earlier."""
    for query in range(len(asked)):
        low, high = first[query], last[query]
        while low < high:
            middle = (low + high) // 2
            if times[middle] < asked[query]:
                low = middle + 1
            else:
                high = middle
        last[query] = low
