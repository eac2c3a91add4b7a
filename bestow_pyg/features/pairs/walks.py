"""What walks in an undirected graph say of a pair of nodes.

With S = D^-1/2 A D^-1/2, entry (u, v) of S^(a + b) is the product of row u of
S^a and row v of S^b. Each row keeps only its largest entries, so the time and
the memory are linear in the edges.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bestow_pyg.data.graphs.graph import EdgeList, Graph
from bestow_pyg.features.pairs.products import (
    inverse,
    row_dots,
    scaled,
    strongest,
    strongest_product,
)
from bestow_pyg.features.structure import spectral_embedding
from bestow_pyg.utils.storable import storable

Columns = dict[str, np.ndarray]

# The most multiplications for one power of S, unless rows would be too short.
_WORK = 1e7
_WIDTHS = 16, 256
_LISTED_LENGTHS = 6
_DECAYS = 0.6, 0.95
_NORMS = 2, 12
_FLOOR = 1e-9


@storable('walk_settings')
@dataclass(frozen=True)
class WalkSettings:
    """How much of the powers of S is kept.

    Attributes:
        width: The entries of a row.
        depth: The highest power, which is half the longest walk.
        num_vectors: Eigenvectors, which say what short rows cannot.
    """

    width: int
    depth: int
    num_vectors: int

    @classmethod
    def of(cls, num_entries: int, quick: bool = False) -> 'WalkSettings':
        work = _WORK / 4 if quick else _WORK
        width = int(np.clip(work / max(num_entries, 1), *_WIDTHS))
        return cls(width, 8 if width >= 128 and not quick else 3, 16)

    def seconds(self, num_entries: int) -> float:
        """Roughly what the powers take on one core."""
        return 1e-8 * num_entries * self.width * self.depth

    def short(self) -> 'WalkSettings':
        """For a further view of a graph that has the long walks already."""
        return WalkSettings(min(self.width, 64), 2, 0)


@dataclass(frozen=True, eq=False)
class Walks:
    """The walks in a symmetric matrix.

    Attributes:
        is_bipartite: Whether only walks of odd length join a pair.
    """

    matrix: csr_array
    settings: WalkSettings
    is_bipartite: bool
    device: torch.device

    @cached_property
    def degree(self) -> np.ndarray:
        return self.matrix.sum(1)

    @cached_property
    def powers(self) -> list[csr_array]:
        """S whole, and then S^2 and so on in part."""
        scale, width = inverse(self.degree) ** 0.5, self.settings.width
        powers = [step := scaled(self.matrix, scale, scale)]
        power = strongest(step, width)
        for _ in range(1, self.settings.depth):
            powers.append(power := strongest_product(step, power, width))
        return powers

    def columns(self, pairs: np.ndarray) -> Columns:
        """For ``[2, P]`` pairs, which the matrix should not link."""
        nodes, places = np.unique(pairs, return_inverse=True)
        places = places.reshape(pairs.shape)
        own = self._entries(np.stack([nodes, nodes]), 0)
        between = self._entries(pairs, 1)
        of_nodes = {name: x[nodes] for name, x in self._of_nodes.items()}
        of_nodes |= {
            f'returns {name}': _log(own[name])
            for name in ('of 2', 'of 3', 'of 4', f'decayed by {_DECAYS[-1]}')
            if name in own
        }
        columns = {
            f'{side} {name}': values[end]
            for name, values in of_nodes.items()
            for side, end in zip(('source', 'target'), places, strict=True)
        }
        degrees = self.degree[pairs].astype(np.float64).prod(0)
        columns['degree product'] = np.log1p(degrees)
        for name, values in between.items():
            columns[f'walks {name}'] = _log(values)
            if name.startswith('decayed'):
                returns = own[name][places].prod(0)
                columns[f'walks {name}, by returns'] = _log(
                    values * inverse(returns) ** 0.5
                )
                columns[f'walks {name}, by degrees'] = _log(
                    values * inverse(degrees) ** 0.5
                )
        for side, ends in ('source', pairs[::-1]), ('target', pairs):
            for power, likes in self._likes.items():
                name = f'nodes like the {side} at the other end, {power}-norm'
                columns[name] = row_dots(self.matrix, likes, ends) ** (
                    1 / power
                )
        columns['same component'] = np.equal(*self._components[pairs])
        if self.settings.num_vectors:
            columns['eigenvector likeness'] = np.einsum(
                'ij,ij->i', *self._vectors[pairs]
            )
        if not self.is_bipartite:
            columns |= self.shared_neighbours(pairs)
        return columns

    def shared_neighbours(self, pairs: np.ndarray) -> Columns:
        pairs = self._larger_first(pairs)
        columns = {
            name: row_dots(self.matrix, matrix, pairs)
            for name, matrix in self._by_neighbour.items()
        }
        common, degrees = columns['common neighbours'], self.degree[pairs]
        return {name: np.log1p(x) for name, x in columns.items()} | {
            'Jaccard': common * inverse(degrees.sum(0) - common),
            'overlap': common * inverse(degrees[1]),
        }

    def _entries(self, pairs: np.ndarray, parity: int) -> Columns:
        """Of the powers of S; of a bipartite graph, those of that parity."""
        pairs, powers, entries = self._larger_first(pairs), self.powers, {}
        for length in range(2, 2 * len(powers) + 1):
            if self.is_bipartite and length % 2 != parity:
                continue
            low, high = powers[length // 2 - 1], powers[(length - 1) // 2]
            entries[length] = row_dots(low, high, pairs)
            if length == 3:
                # Cut rows give too little, so the larger is the nearer.
                other = row_dots(low, high, pairs[::-1])
                entries[length] = np.maximum(entries[length], other)
        listed = {
            f'of {n}': x for n, x in entries.items() if n <= _LISTED_LENGTHS
        }
        return listed | {
            f'decayed by {decay}': np.sum(
                [decay**n * x for n, x in entries.items()], 0
            )
            for decay in _DECAYS
        }

    def _larger_first(self, pairs: np.ndarray) -> np.ndarray:
        """So that a hub's row is read once, and not once a pair."""
        return np.where(np.less(*self.degree[pairs]), pairs[::-1], pairs)

    @cached_property
    def _by_neighbour(self) -> dict[str, csr_array]:
        degree = self.degree
        return {
            'common neighbours': self.matrix,
            'Adamic-Adar': scaled(self.matrix, 1, 1 / np.log(degree.clip(2))),
            'resource allocation': scaled(self.matrix, 1, inverse(degree)),
        }

    @cached_property
    def _likes(self) -> dict[int, csr_array]:
        """Powers of the cosines of S's rows. A high one finds the largest."""
        scale = inverse(self.powers[0].power(2).sum(1)) ** 0.5
        cosines = scaled(self.powers[1], scale, scale)
        return {
            power: csr_array(
                (cosines.data**power, cosines.indices, cosines.indptr),
                cosines.shape,
            )
            for power in _NORMS
        }

    @cached_property
    def _components(self) -> np.ndarray:
        # In a symmetric matrix they are the weak ones, with no transpose made.
        return connected_components(self.matrix, connection='strong')[1]

    @cached_property
    def _of_nodes(self) -> Columns:
        degree, components = np.log1p(self.degree), self._components
        return {
            'degree': degree,
            "neighbours' degree": self.matrix @ degree * inverse(self.degree),
            'component share': np.log(
                np.bincount(components)[components] / len(components)
            ),
        }

    @cached_property
    def _vectors(self) -> np.ndarray:
        ends = torch.from_numpy(np.stack(self.matrix.nonzero())).long()
        graph = Graph.of(
            EdgeList(ends, None), len(self.degree), False, self.device
        )
        width = self.settings.num_vectors
        return spectral_embedding(graph, 0, width).cpu().numpy()


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(values + _FLOOR)


def as_frame(columns: Columns) -> pd.DataFrame:
    """With numbers as float32, and categories as they are."""
    return pd.DataFrame(
        {
            name: x.astype(np.float32) if isinstance(x, np.ndarray) else x
            for name, x in columns.items()
        },
        copy=False,
    )
