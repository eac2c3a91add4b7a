"""A node's own features, gathered from wherever ``Data`` holds them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.columns.kinds import (
    COLUMN_TYPES,
    ColumnType,
    infer_column_type,
)
from bestow_pyg.data.columns.tensor_frame import read_tensor_frame
from bestow_pyg.data.columns.tfidf import MAX_COMPONENTS
from bestow_pyg.data.limits import MAX_COLUMNS
from bestow_pyg.data.long_rows import take_table
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.utils.workspace import row_chunks

FEATURES = 'x', 'table', 'text', 'tf'

_NARROW = 32


@dataclass(frozen=True, eq=False)
class Features:
    """The nodes' own features: checked, but not yet encoded.

    Attributes:
        x_columns: The columns of ``x`` that a fit reads, or ``None`` for all.
        text_rank: The most SVD components that summarise the text.
    """

    num_nodes: int
    x: Tensor | scipy.sparse.csr_array | None
    table: pd.DataFrame
    text: pd.Series | None
    given_types: dict[str, ColumnType]
    x_columns: tuple[int, ...] | None = None
    text_rank: int = MAX_COMPONENTS

    @classmethod
    def of(cls, data: Data) -> 'Features':
        names = 'x', 'table', 'text', 'column_types', 'tf'
        parts = [getattr(data, name, None) for name in names]
        return cls.read(count_nodes(data), *parts)

    @classmethod
    def read(
        cls,
        size: int,
        x: Any,
        table: Any,
        text: Any,
        types: Any,
        tf: Any = None,
    ) -> 'Features':
        """Reads ``size`` nodes' or edges' features. Any part may be None."""
        features = cls(
            size,
            None if x is None else _read_x(x),
            _read_table(table, size),
            None if text is None else _read_text(text),
            _read_types(types or {}),
        )
        return features if tf is None else features._with_tensor_frame(tf)

    def _with_tensor_frame(self, tf: Any) -> 'Features':
        """Its columns join the table, and its embeddings join ``x``."""
        frame, x = read_tensor_frame(tf), self.x
        if shared := [name for name in frame.table if name in self.table]:
            raise ValueError(
                f'data.tf and data.table both have the columns {shared}. '
                f'Keep each in one of the two.'
            )
        if frame.embeddings:
            own = [] if x is None else [densify(x).cpu()]
            x = _read_x(torch.cat([*own, *frame.embeddings], dim=1))
        tables = [self.table.reset_index(drop=True), frame.table]
        table = _read_table(pd.concat(tables, axis=1), self.num_nodes)
        types = frame.types | self.given_types
        return replace(self, x=x, table=table, given_types=types)

    @classmethod
    def empty(cls, size: int) -> 'Features':
        """The features of ``size`` rows that have no columns."""
        return cls(size, None, _no_columns(size), None, {})

    def take(self, rows: np.ndarray) -> 'Features':
        x = self.x
        if x is not None:
            x = x[torch.from_numpy(rows) if isinstance(x, Tensor) else rows]
        text = None if self.text is None else self.text.iloc[rows]
        table = take_table(self.table, rows)
        return replace(self, num_nodes=len(rows), x=x, table=table, text=text)

    def without(self, keys: list) -> 'Features':
        """Less the columns of these names, or numbers in x. None is text."""
        names = [key for key in keys if isinstance(key, str)]
        features = replace(self, table=self.table.drop(columns=names))
        if None in keys:
            features = replace(features, text=None)
        if numbers := {key for key in keys if isinstance(key, int)}:
            assert self.x is not None
            read = self.x_columns or range(self.x.shape[1])
            kept = tuple(column for column in read if column not in numbers)
            features = replace(
                features, x=self.x if kept else None, x_columns=kept or None
            )
        return features

    def column_types(self) -> dict[str, ColumnType]:
        return {
            name: self.given_types.get(name) or infer_column_type(column)
            for name, column in self.table.items()
        }

    def has_text(self) -> bool:
        return self.text is not None or 'text' in self.column_types().values()

    def row_hashes(self) -> np.ndarray:
        """A hash of each row's cells."""
        columns = dict(self.table.reset_index(drop=True).items())
        if self.text is not None:
            columns[' text'] = self.text.reset_index(drop=True)
        if isinstance(self.x, Tensor):
            leading = self.x[:, :_NARROW].double().cpu().numpy()
            columns |= {f' x{i}': column for i, column in enumerate(leading.T)}
        elif self.x is not None:
            columns[' x'] = self.x @ np.arange(1.0, self.x.shape[1] + 1)
        if not columns:
            return np.zeros(self.num_nodes, np.uint64)
        hashes = pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)
        return hashes.to_numpy(copy=True)

    def x_is_sparse(self) -> bool:
        """Whether ``x`` is wide and mostly zeros, however it is stored."""
        if self.x is None or self.x.shape[1] <= MAX_COMPONENTS:
            return False
        if isinstance(self.x, Tensor):
            sample = self.x[:: self.num_nodes // 10_000 + 1]
            if self.x.sum().isnan():
                return False
            return bool(sample.count_nonzero() < sample.numel() / 2)
        return True

    def x_is_like_words(self) -> bool:
        """Whether ``x`` is binary, or its rows have one sum or one length."""
        assert self.x is not None
        x = sparsify(self.x[:: self.num_nodes // 2000 + 1])
        x = x[np.diff(x.indptr) > 0]
        return any(
            not len(sizes) or np.allclose(sizes, sizes[0], rtol=1e-3, atol=0)
            for sizes in (x.data, x.sum(1), x.power(2).sum(1))
        )

    def names(self) -> list[str]:
        """The user's columns."""
        names = list(self.table.columns)
        if self.x is not None:
            names += name_x_columns(self.x.shape[1])
        return names + ['text'] * (self.text is not None)

    def shuffled(self, name: str, order: Tensor) -> 'Features':
        """A copy in which the column ``name`` is permuted by ``order``."""
        rows = order.numpy()
        if name in self.table:
            table = self.table.copy(deep=False)
            table[name] = table[name].iloc[rows].set_axis(table.index)
            return replace(self, table=table)
        if name == 'text' and self.text is not None:
            return replace(self, text=self.text.iloc[rows])
        assert self.x is not None
        if name == 'x':
            dense = isinstance(self.x, Tensor)
            return replace(self, x=self.x[order if dense else rows])
        x, column = densify(self.x).clone(), int(name[2:-1])
        x[:, column] = x[order, column]
        return replace(self, x=x)


def count_nodes(data: Data) -> int:
    """Checks that ``data`` is one graph whose parts agree on its size."""
    if not isinstance(data, Data):
        raise TypeError(
            f'Expected one torch_geometric Data or HeteroData, but got '
            f'{type(data).__name__}. Pass one, a list or a data set of '
            f'them, or read tables with read_tables.'
        )
    if isinstance(getattr(data, 'text', None), str):
        raise TypeError('data.text is one string. Pass a list, one a node.')
    parts = {
        f'data.{name}': part.shape[0]
        if scipy.sparse.issparse(part)
        else len(part)
        for name in (*FEATURES, 'node_id', 'y')
        if (part := getattr(data, name, None)) is not None
    }
    if 'num_nodes' in data:
        parts['data.num_nodes'] = data.num_nodes
    if len(set(parts.values())) > 1:
        raise ValueError(
            f'The parts of data disagree on the number of nodes: {parts}. '
            f'Give each one row a node, with NaN for an unknown label. '
            f'(Data.subgraph does not slice a DataFrame.)'
        )
    if not (num_nodes := next(iter(parts.values()), None) or data.num_nodes):
        raise ValueError('data has no nodes. Set data.x or data.num_nodes.')
    return num_nodes


def name_x_columns(width: int) -> list[str]:
    """A name for each column of ``x``, or one for all of a wide one."""
    return ['x'] if width > _NARROW else [f'x[{i}]' for i in range(width)]


def densify(x: Tensor | scipy.sparse.csr_array) -> Tensor:
    return x if isinstance(x, Tensor) else torch.from_numpy(x.toarray())


def sparsify(x: Tensor | scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    if not isinstance(x, Tensor):
        return x
    # SciPy takes ten times as long to find a dense matrix's entries.
    dense = x.float().cpu().numpy()
    rows, columns = np.divmod(np.flatnonzero(dense != 0), x.shape[1])
    entries = np.nan_to_num(dense[rows, columns])
    index = scipy.sparse.get_index_dtype(maxval=max(x.shape))
    places = rows.astype(index), columns.astype(index)
    matrix = scipy.sparse.csr_array((entries, places), shape=dense.shape)
    matrix.eliminate_zeros()
    return matrix


def _read_x(given: object) -> Tensor | scipy.sparse.csr_array:
    if isinstance(given, Tensor) and given.layout != torch.strided:
        entries = given.detach().cpu().to_sparse_coo().coalesce()
        given = scipy.sparse.coo_array(
            (entries.values().float().numpy(), entries.indices().numpy()),
            shape=entries.shape,
        )
    if scipy.sparse.issparse(given):
        matrix = scipy.sparse.csr_array(given, dtype=np.float32, copy=True)
        matrix.eliminate_zeros()
        if not np.isfinite(matrix.data).all():
            raise ValueError(
                'A sparse data.x holds NaN or infinity. Replace those '
                'entries, or pass a dense tensor, where NaN is a gap.'
            )
        return matrix
    if not isinstance(given, Tensor | np.ndarray):
        raise TypeError(
            f'data.x is a {type(given).__name__}, but must be a tensor. '
            f'Put a DataFrame in data.table, and strings in data.text.'
        )
    x = given.detach() if isinstance(given, Tensor) else _from_numpy(given)
    if x.dim() > 2:
        raise ValueError(
            f'data.x has shape {list(x.shape)}, but must be [nodes, '
            f'features]. Pass data.x.flatten(1).'
        )
    x = x[:, None] if x.dim() == 1 else x
    if x.is_floating_point() and any(
        x[rows].float().isinf().any() for rows in row_chunks(*x.shape)
    ):
        raise ValueError(
            'data.x holds infinity, or a number too large for float32. Use '
            'NaN to mark a gap.'
        )
    return x


def _from_numpy(x: np.ndarray) -> Tensor:
    """A copy, unless the array is memory-mapped."""
    if not (isinstance(x, np.memmap) and x.flags.c_contiguous):
        return as_tensor(x)
    # Torch warns of a read-only array, but nothing here writes to features.
    with warnings.catch_warnings(action='ignore'):
        return torch.from_numpy(x)


def _read_types(given: dict) -> dict[str, ColumnType]:
    for name, kind in given.items():
        if kind not in COLUMN_TYPES:
            raise ValueError(
                f'data.column_types gives {name!r} the type {kind!r}. '
                f'Expected one of {COLUMN_TYPES}.'
            )
    return {str(name): kind for name, kind in given.items()}


def _read_text(given: Iterable[object]) -> pd.Series:
    """Strings, with an empty one for each gap."""
    text = pd.Series(list(given), dtype=object).fillna('')
    for node, value in enumerate(text):
        if not isinstance(value, str):
            raise TypeError(
                f'data.text holds {value!r:.40} for node {node}, but must '
                f'hold a string or None. Decode bytes, and join lists.'
            )
    # Half of a surrogate pair, as in a cut emoji, cannot be stored or hashed.
    return text.map(lambda value: value.encode(errors='replace').decode())


def _no_columns(size: int) -> pd.DataFrame:
    return _empty_frame(size).copy(deep=False)


@lru_cache(64)
def _empty_frame(size: int) -> pd.DataFrame:
    """Building one takes several times as long as copying it."""
    return pd.DataFrame(np.empty((size, 0)))


def _read_table(table: Any, num_nodes: int) -> pd.DataFrame:
    if table is None:
        return _no_columns(num_nodes)
    if not isinstance(table, pd.DataFrame):
        library = type(table).__module__.partition('.')[0]
        raise TypeError(
            f'data.table is a {library}.{type(table).__name__}, but must be a '
            f'pandas DataFrame with one row a node.'
        )
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f'data.table has {table.shape[1]} columns, and the limit is '
            f'{MAX_COLUMNS}. Put wide numeric features in data.x.'
        )
    given = table.columns.tolist()
    names = [str(name) for name in given]
    if len({*names}) < len(names):
        repeated = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise ValueError(
            f'data.table has two columns named {repeated!r}. Rename or drop '
            f'one.'
        )
    if names == given:
        return table.copy(deep=False)
    return table.set_axis(names, axis=1)
