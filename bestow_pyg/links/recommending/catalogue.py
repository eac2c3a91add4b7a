"""What the events up to one time say of the targets.

It holds nothing that is fitted, and little that one more event changes, so it
can serve many sources and stay in use while their own events grow.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.features.pairs.products import (
    inverse,
    scaled,
    strongest,
    strongest_product,
)
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.links.events.inputs import EventGraph
from bestow_pyg.links.events.log import Log
from bestow_pyg.links.events.sides import Tags
from bestow_pyg.links.recommending.history import HALF_LIVES, divide, fade
from bestow_pyg.links.recommending.products import strongest_in_windows
from bestow_pyg.utils.ranges import stable_order

# A target's neighbours are counted around so many of its latest events.
_MAX_EVENTS = 1_000
_NEIGHBOURS = 64
_LISTED = 200
_MAX_RECENT = 1_000_000
_FEW_EVENTS = 2
_SHRINKAGE = 5
_RANK, _MAX_FACTORED = 48, 2_000_000
_AFTER = 0.5 ** np.arange(3)
_NEAR = 0.75 ** np.arange(8)
# By name: the weights of the events before and after one of a target's, and
# the power of popularity that a neighbour's count is divided by.
_WINDOWS = {
    'follows': (0 * _AFTER, _AFTER, 0.0),
    'near': (_NEAR, _NEAR, 0.3),
    'shared': (np.ones(25), np.ones(25), 0.5),
}


class Catalogue:
    """The targets at ``now``.

    Args:
        seen_only: Whether a target exists only once it has an event.

    Attributes:
        columns: By name, a number for each target.
        neighbours: By name, each target's strongest few others.
    """

    def __init__(
        self,
        events: EventGraph,
        now: float,
        horizon: float,
        seen_only: bool = False,
    ) -> None:
        self.events, self.now, self.horizon = events, now, horizon
        log = events.log.between(-np.inf, now)
        self.counts = np.bincount(log.target, minlength=log.num_targets)
        self.exists = self.counts > 0
        if not seen_only:
            self.exists |= events.targets.starts <= now
        if events.has_two_roles:
            self.exists &= np.diff(log.first) == 0
        elif not events.is_bipartite:
            self.exists |= np.diff(log.first) > 0
        self.num_existing = int(self.exists.sum())
        self.tags = events.targets.tags(self.exists)
        self.source_tags = events.sources.tags(events.sources.starts <= now)
        pairs = log.matrix()
        shares = {x: self._shares(log, x) for x in (0.25, *HALF_LIVES)}
        self.popularity = 0.5 * shares[1] + 0.3 * shares[4] + 0.2 * shares[16]
        self.columns = self._describe(log, pairs, shares)
        by_time = np.argsort(log.time, kind='stable').astype(np.int32)
        self.neighbours = self._find_neighbours(log, by_time)
        self.factors = _factorize(pairs)
        self.by_segment, self.tags_by_segment = self._segments(log, by_time)

    @cached_property
    def by_popularity(self) -> np.ndarray:
        """All the targets, with those that do not exist last."""
        return np.lexsort([-self.popularity, ~self.exists])

    @cached_property
    def newness(self) -> np.ndarray:
        """Above 0 for a target that is new or has few events, by its start."""
        starts = self.events.targets.starts
        is_new = (self.counts <= _FEW_EVENTS) | (
            starts > self.now - self.horizon
        )
        new = np.flatnonzero(is_new & self.exists)
        new = new[np.lexsort([-self.counts[new], starts[new]])]
        newness = np.zeros(len(starts), np.float32)
        newness[new] = np.linspace(1, 2, len(new))
        return newness

    @cached_property
    def newest(self) -> np.ndarray:
        """The targets that are new, with the newest first."""
        order = np.argsort(-self.newness, kind='stable')
        return order[: np.count_nonzero(self.newness)]

    @cached_property
    def popular_by_tag(self) -> csr_array:
        return self._by_tag(self.popularity**0.25, self.popularity)

    @cached_property
    def new_by_tag(self) -> csr_array:
        return self._by_tag(self.newness**0.1, self.newness)

    def _by_tag(self, weights: np.ndarray, order: np.ndarray) -> csr_array:
        """Each tag's first few targets by ``order``."""
        tagged = self.tags.matrix.T.tocsr()
        listed = tagged.copy()
        listed.data = order[tagged.indices].astype(np.float32)
        listed = strongest(listed, _LISTED).sign()
        return scaled(tagged * listed, 1, weights)

    def _shares(self, log: Log, half_life: float) -> np.ndarray:
        """Each target's share of the events, which fade with their age."""
        age = (log.time.max(initial=-np.inf) - log.time) / self.horizon
        sums = np.bincount(log.target, fade(age, half_life), log.num_targets)
        return (sums / max(sums.sum(), 1e-30)).astype(np.float32)

    def _describe(
        self, log: Log, pairs: csr_array, shares: dict[float, np.ndarray]
    ) -> Columns:
        size, targets = log.num_targets, self.events.targets
        first, last = np.full((2, size), np.nan)
        np.fmin.at(first, log.target, log.time)
        np.fmax.at(last, log.target, log.time)
        sources = np.bincount(pairs.indices, minlength=size)
        returned = np.bincount(pairs.indices, pairs.data > 1, size)
        starts = np.where(np.isfinite(targets.starts), targets.starts, np.nan)
        columns = {f'share, {x} horizons': shares[x] for x in shares} | {
            'trend': divide(shares[0.25], shares[4]),
            'sources': sources,
            'events a source': divide(self.counts, sources),
            'share who return': returned / (sources + _SHRINKAGE),
            'since first': (self.now - first) / self.horizon,
            'since last': (self.now - last) / self.horizon,
            'since start': (self.now - starts) / self.horizon,
        }
        for name, cells in log.values.items():
            own = log.target[np.isfinite(cells)]
            sums = np.bincount(own, cells[np.isfinite(cells)], size)
            columns[f'mean {name}'] = divide(
                sums, np.bincount(own, None, size)
            )
        for name, other in self.events.others.items():
            past = other.between(-np.inf, self.now)
            columns[f'share of {name}'] = self._shares(past, 1)
        if self.tags:
            columns['share of its like'] = _mean_of_peers(self.tags, shares[1])
        columns |= {f'own {x}': cells for x, cells in targets.numbers.items()}
        return {
            name: np.where(self.exists, cells, np.nan).astype(np.float32)
            for name, cells in columns.items()
        }

    def _find_neighbours(
        self, log: Log, by_time: np.ndarray
    ) -> dict[str, csr_array]:
        counts = self.counts
        events = by_time[stable_order(log.target[by_time])]
        later = np.repeat(counts.cumsum(), counts) - np.arange(len(events))
        events, used = (
            events[later <= _MAX_EVENTS],
            counts.clip(0, _MAX_EVENTS),
        )
        entries = Places(np.append(0, used.cumsum()), events)
        found = {}
        for name, (before, after, power) in _WINDOWS.items():
            own = counts**power / (used + _SHRINKAGE)
            found[name] = strongest_in_windows(
                entries.matrix(np.repeat(own, used), len(log.time)),
                log.source,
                log.sequences,
                np.concatenate([before[::-1], [0], after]),
                (counts + _SHRINKAGE) ** -power,
                _NEIGHBOURS,
            )
        if not self.events.is_bipartite:
            links = log.matrix(fade((self.now - log.time) / self.horizon, 16))
            links = csr_array(links + links.T).sqrt()
            links = scaled(links, inverse(links.sum(1)) ** 0.5, self.exists)
            found['links'] = strongest(links, _NEIGHBOURS)
        return found

    def _segments(
        self, log: Log, by_time: np.ndarray
    ) -> tuple[csr_array, csr_array]:
        """By the sources' tags, the shares of their best targets and tags."""
        most = _MAX_RECENT if self.source_tags else 0
        since = (
            log.time[by_time[-most - 1]] if most < len(by_time) else -np.inf
        )
        recent = log.between(since, self.now)
        weights = recent.matrix(
            fade((self.now - recent.time) / self.horizon, 4)
        )
        weights = strongest(weights.sqrt(), _NEIGHBOURS)
        members = self.source_tags.matrix.T.tocsr()
        members = scaled(members, 1 / (members @ weights.sum(1) + _SHRINKAGE))
        tags = strongest_product(weights, self.tags.matrix, 16)
        return (
            strongest_product(members, weights, _LISTED),
            strongest_product(members, tags, _LISTED),
        )


def _mean_of_peers(tags: Tags, values: np.ndarray) -> np.ndarray:
    """Over a target's tags, the mean of the other targets that have each."""
    matrix = tags.matrix
    own = np.repeat(values, np.diff(matrix.indptr))
    counts = np.bincount(matrix.indices)[matrix.indices]
    sums = np.bincount(matrix.indices, own)[matrix.indices]
    means = matrix.copy()
    means.data = matrix.data**2 * (sums - own) / (counts - 1).clip(1)
    return means.sum(1)


def _factorize(pairs: csr_array) -> np.ndarray:
    """The targets' leading singular vectors, with both degrees divided out."""
    factors = np.zeros((pairs.shape[1], _RANK), np.float32)
    rows = np.flatnonzero(np.diff(pairs.indptr) > 1)
    matrix = pairs[rows[:: 1 + pairs.nnz // _MAX_FACTORED]]
    degrees = np.bincount(matrix.indices, minlength=pairs.shape[1])
    seen = np.flatnonzero(degrees > 1)
    matrix = matrix[:, seen]
    if rank := min(_RANK, min(matrix.shape) // 4):
        sizes = np.diff(matrix.indptr)
        scale = np.repeat(sizes, sizes) * (degrees[seen] + 20)[matrix.indices]
        matrix.data = scale.astype(np.float32) ** -0.5
        _, strengths, vectors = randomized_svd(
            matrix, rank, n_iter=2, random_state=0
        )
        factors[seen, :rank] = vectors.T * strengths
    return factors
