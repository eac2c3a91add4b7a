"""Short walks between a pair's ends, along the edges before its time.

Each walk starts from an end's latest contacts, so a hub costs no more than any
other node.
"""

from dataclasses import dataclass

import numpy as np

from bestow_pyg.features.pairs.dated import OwnedEvents
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.sparse.jit import kernel

_NEIGHBOURS, _RECENT, _THREE_STEPS = 64, 16, 8
_RANK_DECAY = 0.8
_CHUNK_PAIRS = 20_000


@dataclass(frozen=True, eq=False)
class Contacts:
    """Dated edges with no direction, among nodes numbered up to ``size``.

    Attributes:
        events: By node, whose ``partners`` are those of its rows.
        firsts: The same of only each pair's first event, with ``neighbours``.
        rowptr: With ``col``, the pairs as a sorted sparse matrix.
        since: For each entry of that, the time of its first event.
    """

    events: OwnedEvents
    partners: np.ndarray
    firsts: OwnedEvents
    neighbours: np.ndarray
    rowptr: np.ndarray
    col: np.ndarray
    since: np.ndarray

    @classmethod
    def of(cls, ends: np.ndarray, times: np.ndarray, size: int) -> 'Contacts':
        """``times`` must be in order."""
        nodes, partners = ends.T.ravel(), ends[::-1].T.ravel()
        times = times.repeat(2)
        keys, first = np.unique(nodes * size + partners, return_index=True)
        in_time = np.sort(first)
        return cls(
            OwnedEvents.of(nodes, times),
            np.append(partners, -1).astype(np.int32),
            OwnedEvents.of(nodes[in_time], times[in_time]),
            np.append(partners[in_time], -1).astype(np.int32),
            keys.searchsorted(np.arange(size + 1) * size),
            partners[first].astype(np.int32),
            times[first],
        )

    def recent(
        self, nodes: np.ndarray, times: np.ndarray, k: int
    ) -> np.ndarray:
        """``[Q, k]``, the partners in each node's latest events, or -1."""
        return self.partners[self.events.latest(nodes, times, k)]

    def newest(
        self, nodes: np.ndarray, times: np.ndarray, k: int
    ) -> np.ndarray:
        """``[Q, k]``, each node's newest distinct neighbours, or -1."""
        return self.neighbours[self.firsts.latest(nodes, times, k)]

    def degree(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.firsts.before(nodes, times)[1]

    def are_linked(
        self, nodes: np.ndarray, others: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """``[Q, a, b]``, of ``[Q, a]`` nodes and ``[Q, b]`` others."""
        found = np.zeros((*nodes.shape, others.shape[1]), bool)
        nodes, others = (
            np.ascontiguousarray(x, np.int32) for x in (nodes, others)
        )
        times = np.ascontiguousarray(times, 'd')
        pairs = self.rowptr, self.col, self.since
        places = np.empty(others.shape[1], np.int64)
        _find_links(*pairs, nodes, others, times, places, found)
        return found

    def columns(
        self, pairs: np.ndarray, times: np.ndarray, is_bipartite: bool
    ) -> Columns:
        parts = []
        for start in range(0, max(len(times), 1), _CHUNK_PAIRS):
            chunk = slice(start, start + _CHUNK_PAIRS)
            asked = pairs[:, chunk], times[chunk]
            parts.append(self._odd_walks(*asked))
            if not is_bipartite:
                parts[-1] |= self._common_neighbours(*asked)
        return {
            x: np.concatenate([part[x] for part in parts]) for x in parts[0]
        }

    def _odd_walks(self, pairs: np.ndarray, times: np.ndarray) -> Columns:
        columns = {
            f'{side} degree': np.log1p(self.degree(end, times))
            for side, end in zip(('source', 'target'), pairs, strict=True)
        }
        decay = _RANK_DECAY ** np.arange(_THREE_STEPS, dtype='f')
        for name, pick in ('newest', self.newest), ('recent', self.recent):
            first, second = (pick(end, times, _THREE_STEPS) for end in pairs)
            # A walk that returns to an end would only repeat the pair's own.
            first[first == pairs[1, :, None]] = -1
            second[second == pairs[0, :, None]] = -1
            a, b = (
                self._weights(x, times) ** 0.5 * decay for x in (first, second)
            )
            linked = self.are_linked(first, second, times)
            columns[f'walks of 3 among the {name}'] = np.log1p(
                linked.sum((1, 2))
            )
            columns[f'weighted walks of 3 among the {name}'] = np.log(
                1e-5 + ((linked * b[:, None]).sum(2) * a).sum(1)
            )
        return columns

    def _common_neighbours(
        self, pairs: np.ndarray, times: np.ndarray
    ) -> Columns:
        degrees = np.stack([self.degree(end, times) for end in pairs])
        small, large = np.where(np.greater(*degrees), pairs[::-1], pairs)
        middle = self.newest(small, times, _NEIGHBOURS)
        linked = self.are_linked(large[:, None], middle, times)[:, 0]
        shares = self._weights(np.where(linked, middle, -1), times)
        scale = (degrees.min(0) / _NEIGHBOURS).clip(1)
        common = linked.sum(1) * scale
        rarity = 1 / np.log((1 / np.where(linked, shares, 0.5)).clip(2))
        columns = {
            'common neighbours': np.log1p(common),
            'Adamic-Adar': np.log1p((linked * rarity).sum(1) * scale),
            'resource allocation': np.log(1e-4 + shares.sum(1) * scale),
            'Jaccard': common / (degrees.sum(0) - common).clip(1),
        }
        decay = _RANK_DECAY ** np.arange(_RECENT, dtype='f')
        recent = [self.recent(end, times, _RECENT) for end in pairs]
        for side, own, other in zip(
            ('source', 'target'), recent, pairs[::-1], strict=True
        ):
            linked = self.are_linked(other[:, None], own, times)[:, 0]
            columns[f"{side}'s recent partners in common"] = linked @ decay
            columns[f"share of {side}'s recent events"] = (
                own == other[:, None]
            ) @ decay
        same = (recent[0][:, :, None] == recent[1][:, None]) & (
            recent[1][:, None] >= 0
        )
        columns['recent partners of both'] = np.log1p(same @ decay @ decay)
        return columns

    def _weights(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The inverse degrees of ``[Q, k]`` nodes, and 0 for node -1."""
        weights, found = np.zeros(nodes.shape, 'f'), (nodes >= 0).nonzero()
        weights[found] = 1 / self.degree(nodes[found], times[found[0]]).clip(1)
        return weights


@kernel
def _find_links(
    rowptr: np.ndarray,
    col: np.ndarray,
    since: np.ndarray,
    nodes: np.ndarray,
    others: np.ndarray,
    times: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
) -> None:
    for query in range(len(times)):
        for a in range(nodes.shape[1]):
            node = nodes[query, a]
            if node < 0 or rowptr[node] == rowptr[node + 1]:
                continue
            # The binary searches advance together, and take no branch.
            places[:], size = rowptr[node], rowptr[node + 1] - rowptr[node]
            while size > 1:
                half = size // 2
                for b in range(len(places)):
                    is_past = col[places[b] + half] <= others[query, b]
                    places[b] += half * is_past
                size -= half
            for b, place in enumerate(places):
                found[query, a, b] = (col[place] == others[query, b]) & (
                    since[place] < times[query]
                )
