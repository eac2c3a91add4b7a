"""The distinct links of the relation to predict, and the other relations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bestow_pyg.data.graphs.typed import Relation
from bestow_pyg.features.pairs.products import shifted
from bestow_pyg.links.graph import LinkGraph, is_listed_once
from bestow_pyg.links.question import has_repeats
from bestow_pyg.utils.ranges import distinct, find_keys

# Of one relation's pairs, the share in another at which it is a copy of them.
_COPY_SHARE = 0.9
_BOTH_WAYS_SHARE = 0.95
_SAMPLING_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class KnownLinks:
    """Edges, grouped so that all those of two nodes are hidden together.

    Attributes:
        ends: ``[2, E]``, with no loops among nodes of one type.
        weight: Each edge's, or 1.
        shape: The numbers of sources and of targets.
        is_bipartite: If not, a link joins two nodes in either direction.
    """

    ends: np.ndarray
    weight: np.ndarray
    shape: tuple[int, int]
    is_bipartite: bool

    @classmethod
    def of(cls, graph: LinkGraph) -> 'KnownLinks':
        ends, weight = graph.relation.ends, graph.relation.weight
        if weight is None:
            weight = np.ones(ends.shape[1], np.float32)
        kept = (weight > 0) & (graph.is_bipartite | (ends[0] != ends[1]))
        shape = len(graph.sources), len(graph.targets)
        return cls(ends[:, kept], weight[kept], shape, graph.is_bipartite)

    def keys_of(self, pairs: np.ndarray) -> np.ndarray:
        """One number for a pair, which its reverse shares."""
        if not self.is_bipartite:
            pairs = np.stack([pairs.min(0), pairs.max(0)])
        return _keys(pairs, self.shape)

    @cached_property
    def keys(self) -> np.ndarray:
        """Of the links, in order."""
        return distinct(self.keys_of(self.ends))

    @cached_property
    def pairs(self) -> np.ndarray:
        """The distinct edges."""
        keys = distinct(_keys(self.ends, self.shape))
        return np.stack(np.divmod(keys, self.shape[1]))

    def holds(self, pairs: np.ndarray) -> np.ndarray:
        return find_keys(self.keys_of(pairs), self.keys) >= 0

    def without(self, keys: np.ndarray) -> 'KnownLinks':
        kept = find_keys(self.keys_of(self.ends), np.sort(keys)) < 0
        return replace(self, ends=self.ends[:, kept], weight=self.weight[kept])

    def crowding(self, keys: np.ndarray) -> float:
        """Of the other links at these links' ends, the share among them."""
        offset = self.shape[0] * self.is_bipartite
        some, every = (
            shifted(np.stack(np.divmod(x, self.shape[1])), 0, offset)
            for x in (keys, self.keys)
        )
        counts, degrees = (np.bincount(x.ravel()) for x in (some, every))
        shares = (counts[some] - 1) / degrees[some]
        return max(shares.mean(1).max(), len(keys) / len(self.keys))

    @property
    def repeats(self) -> bool:
        """Whether many edges are there more than once."""
        return has_repeats(self.pairs.shape[1], len(self.weight))

    @property
    def is_weighted(self) -> bool:
        return self.repeats or len(distinct(self.weight)) > 1

    @property
    def returned_share(self) -> float:
        """Of the distinct edges, those whose reverse is there too."""
        count = self.pairs.shape[1]
        return 2 * (count - len(self.keys)) / max(count, 1)

    @property
    def is_both_ways(self) -> bool:
        return self.returned_share > _BOTH_WAYS_SHARE

    @property
    def looks_undirected(self) -> bool:
        """Whether each pair is listed both ways, or once in a fixed order."""
        return self.is_both_ways or is_listed_once(self.pairs)

    def sample_unlinked(
        self,
        count: int,
        generator: np.random.Generator,
        among: list[np.ndarray] | None = None,
    ) -> np.ndarray:
        """``count`` uniform pairs, or fewer if nearly all are linked.

        Args:
            among: The sources and the targets to draw from; by default all.
        """
        among = among or [*map(np.arange, self.shape)]
        found = np.empty((2, 0), np.int64)
        for _ in range(_SAMPLING_ROUNDS):
            if found.shape[1] >= count:
                break
            places = generator.integers(
                [*map(len, among)], size=(count + 10, 2)
            )
            pairs = np.stack([*map(np.take, among, places.T)])
            is_loop = (pairs[0] == pairs[1]) & (not self.is_bipartite)
            found = np.hstack(
                [found, pairs[:, ~(is_loop | self.holds(pairs))]]
            )
        return found[:, :count]


def find_context(graph: LinkGraph) -> tuple[list[str], list[str]]:
    """The other relations that may be read, and those that copy the links.

    A relation that only reverses one that is read is in neither list.
    """
    own, others = graph.relation, dict(graph.typed.relations)
    del others[graph.key]
    read: dict[str, Relation] = {}
    copies = []
    for key in sorted(others, key=lambda x: others[x].name.startswith('rev_')):
        other = others[key]
        if any(_reverses(other, x, _COPY_SHARE) for x in read.values()):
            continue
        if (
            _reverses(other, own, 0)
            or _share_in(other, own, False) >= _COPY_SHARE
            or _share_in(other, own, True) >= _COPY_SHARE
        ):
            copies.append(key)
        elif other.ends.size:
            read[key] = other
    return [*read], copies


def _reverses(other: Relation, own: Relation, least: float) -> bool:
    """Whether ``other`` has the reverse of ``own``'s edges, and perhaps more.

    It has more where a split held edges out of only one of the two.
    """
    if (other.source, other.target) != (own.target, own.source):
        return False
    return other.name == f'rev_{own.name}' or (
        _share_in(own, other, True) >= _COPY_SHARE
        and _share_in(other, own, True) >= least
    )


def _share_in(part: Relation, whole: Relation, flipped: bool) -> float:
    step = -1 if flipped else 1
    types = (part.source, part.target)[::step]
    if types != (whole.source, whole.target) or not part.ends.size:
        return 0.0
    shape = 0, 1 + max(part.ends.max(), whole.ends.max(initial=0))
    keys = distinct(_keys(whole.ends, shape))
    places = find_keys(_keys(part.ends[::step], shape), keys)
    return float((places >= 0).mean())


def _keys(pairs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return pairs[0].astype(np.int64) * shape[1] + pairs[1]
