"""A driver's rows of Python objects, as a frame of typed columns."""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from bestow_pyg.tables.cells.text import TEXT
from bestow_pyg.tables.sources.frames import from_arrow, native_column

# More would leave the processor's cache, and keep the garbage collector busy.
ROWS_AT_ONCE = 2_000
Part: TypeAlias = pa.Array | pd.Series

_PLAIN_TYPES = pa.int64(), pa.float64(), pa.string(), pa.null()


def from_rows(
    batches: Iterable[Sequence[Sequence]], names: list[str]
) -> pd.DataFrame:
    parts: list[list[Part]] = [[] for _ in names]
    for rows in batches:
        cells = [*chain.from_iterable(rows)]
        for place, own in enumerate(parts):
            own.append(as_part(cells[place :: len(names)]))
    return from_parts(parts, names)


def as_part(cells: list) -> Part:
    """Some objects of a column, stored as their type if they share one."""
    first = next((cell for cell in cells if cell is not None), 0)
    if type(first) in (int, float, str):
        with contextlib.suppress(ArithmeticError, ValueError, TypeError):
            if (part := pa.array(cells)).type in _PLAIN_TYPES:
                return (
                    part.cast(pa.large_string())
                    if type(first) is str
                    else part
                )
    column = pd.Series(np.fromiter(cells, object), dtype=object)
    # Whether bytes are text is decided for the whole column.
    return column if type(first) is bytes else native_column(column)


def from_parts(parts: list[list[Part]], names: list[str]) -> pd.DataFrame:
    """``parts`` holds each column's, and is emptied to free them."""
    if not any(parts):
        return pd.DataFrame(columns=names)
    columns = {name: _join(parts.pop(0)) for name in names}
    return pd.DataFrame(columns, copy=False)


def _join(parts: list[Part]) -> pd.Series:
    kinds = {getattr(x, 'type', None) for x in parts} - {pa.null()}
    if len(kinds) == 1 and (kind := kinds.pop()):
        is_number = kind in (pa.int64(), pa.float64())
        if is_number and not any(x.null_count for x in parts):
            return pd.Series(np.concatenate(parts), copy=False)
        return _as_series(pa.concat_arrays([x.cast(kind) for x in parts]))
    return pd.concat(map(_as_series, parts), ignore_index=True)


def _as_series(part: Part) -> pd.Series:
    if isinstance(part, pd.Series):
        return part
    if part.type == pa.large_string():
        return pd.Series(pd.array(part, TEXT))
    return from_arrow(pa.table({'': part}))['']
