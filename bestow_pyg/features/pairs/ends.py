"""The own columns of a pair's two ends, and how alike the ends are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.features.pairs.places import one_hot
from bestow_pyg.features.pairs.products import (
    inverse,
    row_dots,
    scaled,
    strongest,
    strongest_product,
)
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_COMPONENTS = 8
_MAX_NUMBERS = 48
_MAX_VECTOR_WIDTH = 128
_MAX_TAGS = 64
_CHUNK_PAIRS = 20_000
_CPU = torch.device('cpu')


@storable('end_schema')
@dataclass(frozen=True, eq=False)
class EndSchema:
    """The encoding of one node type's columns.

    Attributes:
        centres: By block, each column's mean.
        bases: By block, each number's inverse spread, or the principal axes
            of a vector as columns.
    """

    schema: Schema
    centres: dict[str, np.ndarray]
    bases: dict[str, np.ndarray]

    @classmethod
    def fit(cls, features: Features) -> 'EndSchema':
        schema, centres, bases = Schema.fit(features), {}, {}
        rows = sample_evenly(np.arange(features.num_nodes), 10_000)
        for block in schema.encode(features.take(rows), _CPU):
            if block.kind not in ('number', 'vector') or not block.width:
                continue
            values = block.values.double()
            centres[block.name] = values.nanmean(0).nan_to_num().numpy()
            x = np.nan_to_num(values.numpy() - centres[block.name])
            if block.kind == 'number' and block.width <= _MAX_NUMBERS:
                bases[block.name] = inverse(x.std(0))
                continue
            scale = inverse(x.std(0)) if block.kind == 'number' else np.ones(1)
            axes = np.linalg.eigh((x * scale).T @ (x * scale))[1][:, ::-1]
            bases[block.name] = scale[:, None] * axes[:, :_MAX_VECTOR_WIDTH]
        return cls(schema, centres, bases)

    def encode(self, features: Features) -> 'End':
        end = End({}, {}, {}, {}, {})
        for block in self.schema.encode(features, _CPU):
            name = block.name
            if block.kind == 'sparse':
                end.tags[name] = abs(block.values)
            elif block.kind == 'category':
                for place, codes in enumerate(block.values.numpy().T):
                    column = str(block.origin(place).column)
                    end.categories[column] = pd.Categorical.from_codes(
                        np.nan_to_num(codes, nan=-1).astype(int),
                        range(block.levels[place]),
                    )
                    # Two ends share a rare level least by chance.
                    levels = pd.factorize(features.table[column])[0]
                    end.tags[column] = one_hot(levels)
            elif name in self.bases:
                x = (block.values.numpy() - self.centres[name]).astype('f')
                if (basis := self.bases[name].astype('f')).ndim == 1:
                    end.numbers[name] = x = x * basis
                else:
                    end.vectors[name] = x = np.nan_to_num(x) @ basis
                    x = x[:, :_COMPONENTS]
                end.own.update({f'{name} {i}': c for i, c in enumerate(x.T)})
        return end


@dataclass(frozen=True, eq=False)
class End:
    """One node type's encoded columns. Each array has a row a node.

    Attributes:
        own: Single numbers, and the leading components of each vector.
        numbers: Blocks of standardised numbers.
        vectors: Centred blocks whose columns share a unit.
        tags: Terms, levels or linked nodes, in sparse rows of length 1.
    """

    own: Columns
    categories: dict[str, pd.Categorical]
    numbers: dict[str, np.ndarray]
    vectors: dict[str, np.ndarray]
    tags: dict[str, csr_array]

    def columns(self, nodes: np.ndarray, side: str) -> Columns:
        """Each name starts with ``side``. Categories are pandas' own."""
        return {f'{side} {k}': x[nodes] for k, x in self.own.items()} | {
            f'{side} level of {name}': codes[nodes]
            for name, codes in self.categories.items()
        }

    def likeness(self, pairs: np.ndarray) -> Columns:
        """Of ``[2, P]`` pairs whose ends are both of this type."""
        columns = {
            f'shared {name}': row_dots(tags, tags, pairs)
            for name, tags in self.tags.items()
        }
        for name, x in self.vectors.items():
            columns[f'cosine of {name}'] = _cosines(x, x, pairs)
            leading = x[:, :_COMPONENTS]
            columns[f'leading cosine of {name}'] = _cosines(
                leading, leading, pairs
            )
        for name, x in self.numbers.items():
            columns |= _differences(name, x, x, pairs)
        return columns

    def points(self) -> np.ndarray | None:
        """The numbers and vectors, in few enough dimensions for a k-d tree."""
        blocks = [*map(np.nan_to_num, self.numbers.values())]
        for x in self.vectors.values():
            x = x[:, :_COMPONENTS]
            blocks.append(x * inverse(x.std()))
        if not blocks or not (x := np.hstack(blocks)).any():
            return None
        x = x @ np.linalg.eigh(x.T @ x)[1][:, -_COMPONENTS:]
        # A tree cannot split equal points, and would search them all.
        return x + np.random.default_rng(0).normal(0, 1e-4, x.shape)


@dataclass(frozen=True, eq=False)
class Profiles:
    """The means of an end's columns over the nodes that each owner links to.

    Attributes:
        links: ``[owners, nodes of the end]``.
    """

    end: End
    links: csr_array

    @cached_property
    def tags(self) -> dict[str, csr_array]:
        return {
            name: strongest_product(
                self._mean, strongest(tags, _MAX_TAGS), 4 * _MAX_TAGS
            )
            for name, tags in self.end.tags.items()
        }

    def likeness(self, pairs: np.ndarray, side: str) -> Columns:
        """Of each pair's second node to those that its first links to."""
        end, columns = self.end, {}
        for name, tags in self.tags.items():
            columns[f'shared {name}'] = row_dots(tags, end.tags[name], pairs)
        for name, x in self._vectors.items():
            columns[f'cosine of {name}'] = _cosines(
                x, end.vectors[name], pairs
            )
        for name, x in self._numbers.items():
            columns |= _differences(name, x, end.numbers[name], pairs)
        return {f"{side}'s links: {k}": x for k, x in columns.items()}

    def smoothed_likeness(self, pairs: np.ndarray) -> Columns:
        """Of the pair's neighbourhoods, where the owners are the nodes."""
        return {
            f'cosine of {name}': _cosines(x, x, pairs)
            for name, x in self._smoothed.items()
        }

    @cached_property
    def _mean(self) -> csr_array:
        return scaled(self.links, inverse(self.links.sum(1)))

    @cached_property
    def _vectors(self) -> dict[str, np.ndarray]:
        return {name: self._mean @ x for name, x in self.end.vectors.items()}

    @cached_property
    def _numbers(self) -> dict[str, np.ndarray]:
        with np.errstate(invalid='ignore'):
            return {
                name: (self.links @ np.nan_to_num(x))
                / (self.links @ np.isfinite(x).astype('f'))
                for name, x in self.end.numbers.items()
            }

    @cached_property
    def _smoothed(self) -> dict[str, np.ndarray]:
        blocks, smoothed = self.end.vectors | self.end.numbers, {}
        for name, x in blocks.items():
            x = np.nan_to_num(x)
            for step in range(1, 5):
                x = (x + 2 * (self._mean @ x)) / 3
                if step in (1, 4):
                    smoothed[f'{name} after {step} steps'] = x
        return smoothed


def as_tags(links: csr_array) -> csr_array:
    """Rows of length 1, in which a column that few rows have counts more."""
    rarity = np.log1p(links.shape[0] * inverse(links.sum(0)))
    tags = scaled(links, 1, rarity)
    return scaled(tags, inverse(tags.power(2).sum(1)) ** 0.5)


def _cosines(
    first: np.ndarray, second: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    cosines = np.empty(pairs.shape[1], np.float32)
    for start in range(0, len(cosines), _CHUNK_PAIRS):
        chunk = slice(start, start + _CHUNK_PAIRS)
        a, b = first[pairs[0, chunk]], second[pairs[1, chunk]]
        lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        cosines[chunk] = np.einsum('ij,ij->i', a, b) * inverse(lengths)
    return cosines


def _differences(
    name: str, first: np.ndarray, second: np.ndarray, pairs: np.ndarray
) -> Columns:
    gaps = np.abs(first[pairs[0]] - second[pairs[1]])
    columns = {f'gap in {name} {i}': x for i, x in enumerate(gaps.T)}
    if gaps.shape[1] > 1:
        columns[f'distance in {name}'] = np.nansum(gaps**2, 1) ** 0.5
    return columns
