"""Frames, columns and sparse matrices as tuples of arrays and lists."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse


def to_plain(cells: dict[str, Any]) -> dict[str, Any]:
    """By name, as what the saved format holds."""
    return {name: _to_plain(values) for name, values in cells.items()}


def from_plain(plain: dict[str, Any]) -> dict[str, Any]:
    return {name: _from_plain(values) for name, values in plain.items()}


def _to_plain(values: Any) -> tuple[Any, ...]:
    if isinstance(values, pd.DataFrame):
        columns = {name: _to_plain(x) for name, x in values.items()}
        return 'frame', len(values), columns
    if scipy.sparse.issparse(values):
        parts = values.data, values.indices, values.indptr
        return 'sparse', parts, values.shape
    if isinstance(values, np.ndarray):
        is_key = values.dtype == np.uint64
        return ('keys', values.view(np.int64)) if is_key else ('array', values)
    if values.dtype.kind == 'M':
        dates = pd.DatetimeIndex(values)
        zone = None if dates.tz is None else str(dates.tz)
        return 'dates', dates.asi8, dates.unit, zone
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in 'biuf':
        return 'column', values.to_numpy()
    # Factorising also drops the categories that no row has any more.
    codes, distinct = pd.factorize(values)
    return 'coded', codes, distinct.tolist(), values.dtype.name


def _from_plain(plain: Any) -> Any:
    match plain:
        case 'frame', size, columns:
            return pd.DataFrame(from_plain(columns), range(size))
        case 'sparse', matrix, shape:
            return scipy.sparse.csr_array(matrix, shape)
        case 'keys', values:
            return values.view(np.uint64)
        case 'array', values:
            return values
        case 'dates', values, unit, zone:
            dates = pd.Series(values.view(f'M8[{unit}]'))
            if zone is None:
                return dates
            return dates.dt.tz_localize('UTC').dt.tz_convert(zone)
        case 'column', values:
            return pd.Series(values)
        case 'coded', codes, distinct, dtype:
            cells = pd.Series([*distinct, None], dtype=object).take(codes)
            return cells.reset_index(drop=True).astype(dtype)
    raise ValueError(f'{plain[0]} is no kind of attribute')
