"""What a source's own events say of a pair."""

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.links.events.log import Log
from bestow_pyg.utils.ranges import find_keys, stable_order

# In horizons.
HALF_LIVES = 1, 4, 16
# In visits. A visit is all of a source's events that have one time.
_VISITS = 4, 20


class OwnHistory:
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
        order = stable_order(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        bounds = np.append(starts, len(order))
        first, last = order[starts], order[bounds[1:] - 1]
        self._keys = keys[first]
        self.pairs = Places.of(log.source[first], log.target[first], len(now))
        self.visits_ago = ago[last]

        def by_source(
            values: np.ndarray, how: np.ufunc = np.add
        ) -> np.ndarray:
            return log.sequences.reduce(how, values)

        def by_pair(values: np.ndarray) -> np.ndarray:
            return Places(bounds, order).reduce(np.add, values[order])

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

    def find(self, pairs: Places) -> np.ndarray:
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
