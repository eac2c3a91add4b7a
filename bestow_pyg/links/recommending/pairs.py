"""Some sources' candidates, and the columns of their pairs.

The cost is that of these sources' own events, plus a constant for each.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.features.pairs.products import (
    inverse,
    row_dots,
    scaled,
    strongest,
    strongest_product,
)
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.links.recommending.catalogue import Catalogue
from bestow_pyg.links.recommending.history import OwnHistory, divide, fade
from bestow_pyg.links.recommending.products import products_at
from bestow_pyg.utils.ranges import distinct, find_keys, spans

_SEEDS, _SECOND_SEEDS = 50, 20
_PROFILE, _SEED_TAGS = 100, 12
_NEWEST = 3
# By the name of the targets' neighbours, the half-lives of a source's own
# targets that lead to them, in visits.
_WALKS = {
    'follows': (0.5,),
    'near': (0.5, 3),
    'shared': (2, 50),
    'links': (50,),
}
_COUNTS = 'count, 4 horizons', 'count, 1 horizons'
# The names of some of a pair's scores.
POPULAR, OWN, NEW = 'popularity', f'own {_COUNTS[0]}', 'new with its tags'
COMMON_NEIGHBOURS = 'shared, 50 visits'


class Sources:
    """Some sources, each at its own time, before a catalogue no later.

    Args:
        nodes: Their positions. One may come several times.
    """

    def __init__(
        self, catalogue: Catalogue, nodes: np.ndarray, now: np.ndarray
    ) -> None:
        self.catalogue, self.nodes = catalogue, nodes
        events, horizon = catalogue.events, catalogue.horizon
        self.exists = events.sources.starts[nodes] <= now
        self.own = OwnHistory(events.log.of_sources(nodes, now), now, horizon)
        self.others = {
            name: OwnHistory(log.of_sources(nodes, now), now, horizon)
            for name, log in events.others.items()
        }
        self.width = events.log.num_targets
        self._seeds: dict[float, csr_array] = {}

    def seeds(self, half_life: float) -> csr_array:
        """Each source's latest targets, whose weights add up to 1."""
        if half_life not in self._seeds:
            own = self.own
            weights = fade(own.visits_ago, half_life)
            weights *= (weights > 0.01) * own.by_pair['count'] ** 0.25
            self._seeds[half_life] = _as_seeds(own.matrix(weights), _SEEDS)
        return self._seeds[half_life]

    @cached_property
    def segments(self) -> csr_array:
        """The sources' own tags."""
        tags = self.catalogue.source_tags.matrix[self.nodes]
        return _as_seeds(tags, _SEEDS)

    @cached_property
    def profiles(self) -> dict[str, csr_array]:
        """Weights of the targets' tags, by where they come from."""
        catalogue, tags = self.catalogue, self.catalogue.tags
        products = {
            'all': (self.seeds(50), tags.matrix),
            'latest': (self.seeds(0.5), tags.matrix),
        }
        if catalogue.source_tags:
            products['segment'] = self.segments, catalogue.tags_by_segment
        return {
            name: strongest_product(left, right, _PROFILE)
            for name, (left, right) in products.items()
            if tags
        }

    @cached_property
    def walks(self) -> dict[str, tuple[csr_array, csr_array]]:
        """By name, two matrices whose product scores the sources' targets."""
        catalogue, near = self.catalogue, self.catalogue.neighbours['near']
        walks = {
            f'{name}, {half_life} visits': (self.seeds(half_life), table)
            for name, table in catalogue.neighbours.items()
            for half_life in _WALKS[name]
        }
        reached = strongest_product(self.seeds(2), near, _SECOND_SEEDS)
        walks['two steps'] = _as_seeds(reached, _SECOND_SEEDS), near
        for name, other in self.others.items():
            seeds = other.matrix(other.by_pair[_COUNTS[1]])
            walks[f'near {name}'] = _as_seeds(seeds, _SECOND_SEEDS), near
        if catalogue.source_tags:
            walks['segment'] = self.segments, catalogue.by_segment
        if profiles := self.profiles:
            tags = profiles['all'] + profiles['latest']
            if 'segment' in profiles:
                tags = tags + 0.2 * profiles['segment']
            tags = strongest(tags, _SEED_TAGS)
            walks['popular with its tags'] = tags, catalogue.popular_by_tag
            walks[NEW] = tags, catalogue.new_by_tag
        return walks

    def candidates(self, each: int, repeats: bool, least: int = 0) -> Places:
        """The best ``each`` by every score, and a few of the newest.

        Args:
            least: A source with fewer gets targets that do not exist yet.
        """
        catalogue, size, width = self.catalogue, len(self.nodes), self.width
        # A source's own come in through its history, and would crowd a walk.
        known, barred = self._barred(False), self._barred(repeats)
        found = [
            strongest_product(*x, each, known) for x in self.walks.values()
        ]
        found += [
            strongest(history.matrix(history.by_pair[name]), 3 * each)
            for history in [*self.others.values(), *[self.own] * repeats]
            for name in _COUNTS
        ]
        keys = [Places.stored_in(matrix).keys(width) for matrix in found]
        keys.append(
            np.arange(size)[:, None] * width + catalogue.newest[:_NEWEST]
        )
        bars, lost = (
            Places.stored_in(barred).keys(width),
            np.diff(barred.indptr),
        )
        most = (least + lost).clip(0, width) if least else 0
        counts = np.maximum(
            (each + lost).clip(0, catalogue.num_existing), most
        )
        rows, places = spans(np.zeros(size, int), counts)
        popular = rows * width + catalogue.by_popularity[places]
        is_free = find_keys(popular, bars) < 0
        rows, popular = rows[is_free], popular[is_free]
        is_first = np.arange(len(rows)) - rows.searchsorted(rows) < each
        merged = distinct(np.concatenate([*keys, popular[is_first]], None))
        merged = merged[find_keys(merged, bars) < 0]
        return Places.of(merged // width, merged % width, size)

    def _barred(self, repeats: bool) -> csr_array:
        own, size = self.own, len(self.nodes)
        barred = own.matrix(np.full(len(own.pairs.columns), not repeats))
        if not self.catalogue.events.has_loops:
            itself = Places.of(np.arange(size), self.nodes, size)
            barred = barred + itself.matrix(np.ones(size), self.width)
        barred.eliminate_zeros()
        return barred

    def scores(self, pairs: Places) -> Columns:
        """The columns that are cheap, and rise with a link's chance."""
        scores = {
            name: products_at(left, right, pairs)
            for name, (left, right) in self.walks.items()
        }
        scores[POPULAR] = self.catalogue.popularity[pairs.columns]
        histories = {f'other, {name}:': x for name, x in self.others.items()}
        for name, history in ({'own': self.own} | histories).items():
            places = history.find(pairs)
            scores |= {
                f'{name} {x}': history.column(x, places) for x in _COUNTS
            }
        return scores

    def columns(self, pairs: Places) -> Columns:
        """The rest of a pair's columns."""
        catalogue, own = self.catalogue, self.own
        rows, targets = pairs.rows, pairs.columns
        columns = {
            f'target: {name}': cells[targets]
            for name, cells in catalogue.columns.items()
        }
        by_source = dict(own.by_source)
        for name, cells in catalogue.events.sources.numbers.items():
            cells = np.where(self.exists, cells[self.nodes], np.nan)
            by_source[f'own {name}'] = cells
        places = own.find(pairs)
        columns |= {f'own {x}': own.column(x, places) for x in own.by_pair}
        for name, other in self.others.items():
            since = other.column('since last', other.find(pairs))
            columns[f'other, {name}: since last'] = since
            by_source[f'since last of {name}'] = other.by_source['since last']
        for name, cells in by_source.items():
            columns[f'source: {name}'] = cells.astype(np.float32)[rows]
        return columns | self._likeness(pairs)

    def _likeness(self, pairs: Places) -> Columns:
        catalogue, tags = self.catalogue, self.catalogue.tags
        rows, targets = pairs.rows, pairs.columns
        ends, seeds = np.stack([rows, targets]), self.seeds(50)
        columns = {
            f'tags, {name}': row_dots(profile, tags.matrix, ends)
            for name, profile in self.profiles.items()
        }
        for name, own in tags.by_column.items():
            if len(tags.by_column) > 1:
                dots = row_dots(self.profiles['all'], own, ends)
                columns[f'tags of {name}'] = dots
        seeded = Places.stored_in(seeds)
        for name, cells in catalogue.columns.items():
            if name.startswith(('own ', 'mean ', 'sources')):
                held = cells[seeds.indices]
                weights = seeds.data * np.isfinite(held)
                sums = seeded.reduce(np.add, weights * np.nan_to_num(held))
                usual = divide(sums, seeded.reduce(np.add, weights))
                columns[f'above usual: {name}'] = cells[targets] - usual[rows]
        factors = catalogue.factors[targets]
        lengths = np.sqrt(np.einsum('ij,ij->i', factors, factors))
        for half_life in 2, 50:
            taste = self.seeds(half_life) @ catalogue.factors
            taste *= inverse(np.linalg.norm(taste, axis=1, keepdims=True))
            dots = np.einsum('ij,ij->i', taste[rows], factors)
            columns[f'factors, {half_life} visits'] = dots
            columns[f'cosine, {half_life} visits'] = divide(dots, lengths)
        return columns


def _as_seeds(weights: csr_array, k: int) -> csr_array:
    """Each row's ``k`` largest, scaled to add up to 1."""
    weights.eliminate_zeros()
    weights = strongest(weights, k)
    return scaled(weights, inverse(weights.sum(1)))
