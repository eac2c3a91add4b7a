"""The sources' or the targets' own columns, as numbers and as shared tags.

Nothing here is fitted. Bins and weights come from the nodes that exist at the
time asked about, so a new category or word needs no new fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import HashingVectorizer

from bestow_pyg.data.columns.features import Features, densify, sparsify
from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.time.parsing import read_date_cells
from bestow_pyg.features.pairs.places import one_hot
from bestow_pyg.features.pairs.products import inverse, scaled, strongest
from bestow_pyg.features.pairs.walks import Columns

_MAX_COLUMNS_APART = 10
_MAX_TAGS = 32
_BINS = 4, 16
_NARROW = 8
_CODES, _BITS = 8, 6


@dataclass(frozen=True, eq=False)
class Tags:
    """What nodes have in common.

    Attributes:
        matrix: Nodes by tags. Rare tags weigh more, and rows have length 1.
        by_column: The same entries, apart by the column that they come from.
    """

    matrix: csr_array
    by_column: dict[str, csr_array]

    def __bool__(self) -> bool:
        return bool(self.by_column)


@dataclass(frozen=True, eq=False)
class Side:
    """The nodes at one end of the links.

    Attributes:
        starts: From when each node, and its columns, are known.
        types: Those of the columns of ``features.table``.
        related: By relation, the nodes of another type that each one has.
    """

    starts: np.ndarray
    features: Features
    types: dict[str, ColumnType]
    related: dict[str, csr_array]

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def numbers(self) -> Columns:
        table, x = self.features.table, self.features.x
        numbers = {}
        for name, kind in self.types.items():
            if kind == 'number':
                numbers[name] = as_numbers(table[name])
            elif kind == 'date':
                seconds = read_date_cells(table[name])
                empty = np.full(len(self), np.nan)
                numbers[name] = empty if seconds is None else seconds
        if x is not None and x.shape[1] <= _NARROW:
            columns = densify(x).cpu().numpy().T
            numbers |= {f'x[{i}]': cells for i, cells in enumerate(columns)}
        return {name: x.astype(np.float32) for name, x in numbers.items()}

    @cached_property
    def _fixed_tags(self) -> dict[str, csr_array]:
        """Those that depend on no other node."""
        features, tags = self.features, dict(self.related)
        for name, kind in self.types.items():
            if kind == 'category':
                cells = features.table[name].astype('string')
                tags[name] = one_hot(pd.factorize(cells, sort=True)[0])
            elif kind == 'text':
                tags[name] = _words(features.table[name])
        if features.text is not None:
            tags['text'] = _words(features.text)
        return tags

    def tags(self, exists: np.ndarray) -> Tags:
        """Of the nodes that exist. The others have none."""
        blocks = self._fixed_tags | dict(self._binned(exists))
        if not blocks:
            return Tags(csr_array((len(self), 0)), {})
        widths = [block.shape[1] for block in blocks.values()]
        groups = np.repeat(np.arange(len(widths)), widths)
        matrix = csr_array(hstack([*blocks.values()], 'csr', np.float32))
        matrix.data = np.repeat(exists, np.diff(matrix.indptr)).astype('f')
        counts = np.bincount(matrix.indices, matrix.data, matrix.shape[1])
        shared = np.flatnonzero((counts > 1) & (counts < exists.sum()))
        matrix = matrix[:, shared]
        matrix.data *= np.log1p(exists.sum() / counts[shared])[matrix.indices]
        matrix.eliminate_zeros()
        matrix = strongest(matrix, _MAX_TAGS)
        matrix = scaled(matrix, inverse(matrix.power(2).sum(1)) ** 0.5)
        by_column = {}
        for place, name in enumerate([*blocks][:_MAX_COLUMNS_APART]):
            by_column[name] = scaled(matrix, 1, groups[shared] == place).copy()
            by_column[name].eliminate_zeros()
        return Tags(matrix, by_column)

    def _binned(self, exists: np.ndarray) -> Iterator[tuple[str, csr_array]]:
        for name, cells in self.numbers.items():
            known = cells[exists & np.isfinite(cells)]
            blocks = []
            for count in _BINS:
                shares = np.arange(1, count) / count
                edges = np.quantile(known, shares) if len(known) else shares
                bins = edges.searchsorted(cells)
                blocks.append(one_hot(np.where(np.isnan(cells), -1, bins)))
            yield name, hstack(blocks, 'csr')
        if (x := self.features.x) is not None and x.shape[1] > _NARROW:
            yield 'x', _tags_of_x(self.features, exists)


def as_numbers(column: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(column, 'coerce').to_numpy('f', na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _words(texts: pd.Series) -> csr_array:
    hasher = HashingVectorizer(n_features=2**18, binary=True, norm=None)
    return csr_array(hasher.transform(texts.astype('string').fillna('')))


def _tags_of_x(features: Features, exists: np.ndarray) -> csr_array:
    """The non-zero columns of a bag. Else signs that near vectors share."""
    assert features.x is not None
    rows = np.flatnonzero(exists)[:1000]
    sample = densify(features.take(rows).x).cpu().numpy()
    if (sample != 0).sum() <= sample.size / 2:
        bag = sparsify(features.x).copy()
        bag.data = np.nan_to_num(bag.data)
        bag.eliminate_zeros()
        return bag
    sample = np.nan_to_num(sample)
    shape = sample.shape[1], _CODES * _BITS
    planes = np.random.default_rng(0).standard_normal(shape, np.float32)
    planes *= inverse(sample.std(0))[:, None]
    x = np.nan_to_num(densify(features.x).cpu().numpy())
    signs = (x @ planes > sample.mean(0) @ planes).reshape(-1, _CODES, _BITS)
    codes = signs @ 2 ** np.arange(_BITS)
    return hstack([one_hot(each) for each in codes.T], 'csr')
