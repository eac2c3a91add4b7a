"""Some rows' attributes, as a dict of arrays, sparse matrices and frames."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.keyed import KEY

Cells = dict[str, Any]
_MIX = np.uint64(0x9E3779B97F4A7C15)


def size_of(cells: Cells) -> int:
    return len(cells[KEY])


def take(cells: Cells, rows: np.ndarray) -> Cells:
    """The rows at these positions. All of them, in order, are not copied."""
    if len(rows) == size_of(cells) and (rows == np.arange(len(rows))).all():
        return dict(cells)
    return {name: _take(values, rows) for name, values in cells.items()}


def join(parts: list[Cells]) -> Cells:
    """One part's rows after another's, with gaps for what a part lacks."""
    if len(parts) == 1:
        return dict(parts[0])
    first = {name: x for part in parts[::-1] for name, x in part.items()}
    return {
        name: _join(
            [
                part[name] if name in part else _gaps(like, size_of(part))
                for part in parts
            ]
        )
        for name, like in first.items()
    }


def choose(old: Any, new: Any, is_new: np.ndarray) -> Any:
    """Each row from one of two versions of an attribute or a column."""
    if is_new.all():
        return new
    size = len(is_new)
    return _take(_join([old, new]), np.arange(size) + size * is_new)


def features_of(cells: Cells) -> Features:
    """Held rows' features, with those that are known later."""
    empty, x = Features.empty(size_of(cells)), cells.get('x')
    return replace(
        empty,
        x=torch.from_numpy(x) if isinstance(x, np.ndarray) else x,
        table=cells.get('table', empty.table),
        text=cells.get('text'),
    )


def is_missing(values: Any) -> np.ndarray:
    """Which rows of an attribute or a column are empty."""
    if scipy.sparse.issparse(values):
        return np.zeros(values.shape[0], bool)
    if getattr(values, 'dtype', None) == np.uint64:
        return np.asarray(values == 0)
    gaps: Any = np.asarray(pd.isna(values))
    return gaps.all(1) if gaps.ndim == 2 else gaps


def hash_cells(parts: Iterable[Any], size: int) -> np.ndarray:
    """A key for each row, from its values and not from their types."""
    keys = np.ones(size, np.uint64)
    for values in parts:
        keys = (keys ^ keys >> np.uint64(29)) * _MIX + _hashes(values)
    return keys


def _take(values: Any, rows: np.ndarray) -> Any:
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.take(rows).reset_index(drop=True)
    return values[rows]


def _join(parts: list[Any]) -> Any:
    filled = [part for part in parts if part.shape[0]] or parts[:1]
    if isinstance(parts[0], pd.DataFrame):
        names = dict.fromkeys(name for part in parts for name in part)
        joined = pd.concat(filled, ignore_index=True)
        return joined.reindex(columns=[*names])
    if isinstance(parts[0], pd.Series):
        return pd.concat(filled, ignore_index=True)
    if any(map(scipy.sparse.issparse, filled)):
        matrices = [scipy.sparse.csr_array(x, dtype='f4') for x in filled]
        return scipy.sparse.vstack(matrices, format='csr')
    return np.concatenate(filled)


def _gaps(like: Any, size: int) -> Any:
    if isinstance(like, pd.DataFrame):
        # Whole numbers that are ids must not become floats.
        return pd.DataFrame(None, range(size), like.columns, dtype=object)
    if isinstance(like, pd.Series):
        return pd.Series([''] * size, dtype=object)
    shape = size, *like.shape[1:]
    if scipy.sparse.issparse(like):
        return scipy.sparse.csr_array(shape, dtype=like.dtype)
    return np.full(shape, np.nan if like.dtype.kind == 'f' else 0, like.dtype)


def _hashes(values: Any) -> np.ndarray:
    if isinstance(values, pd.DataFrame):
        return hash_cells((values[x] for x in sorted(values)), len(values))
    if values.ndim == 2:
        matrix = scipy.sparse.csr_array(values.astype(np.float64))
        each = hash_cells([matrix.indices, matrix.data], matrix.nnz)
        sums = np.append(np.uint64(0), pd.util.hash_array(each).cumsum())
        return np.diff(sums[matrix.indptr])
    gaps = is_missing(values)
    if values.dtype == np.uint64:
        cells = np.asarray(values)
    elif values.dtype.kind == 'M':
        cells = pd.DatetimeIndex(values).as_unit('us').asi8
    elif values.dtype.kind in 'biuf':
        # Adding 0 turns -0.0 into 0.0.
        cells = pd.array(values).to_numpy(float, na_value=0) + 0.0
    else:
        cells = np.asarray(pd.Series(values).astype(str), object)
        cells = np.where(gaps, '', cells)
    hashes = pd.util.hash_array(cells, categorize=len(cells) > 100)
    return np.where(gaps, _MIX, hashes)
