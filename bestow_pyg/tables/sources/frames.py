"""Frames of any library, as pandas frames of typed columns."""

import contextlib
import datetime
from collections.abc import Collection
from numbers import Number, Real
from typing import Any, Literal, TypeAlias

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_object_dtype

from bestow_pyg.data.time.spans import DAY
from bestow_pyg.tables.cells.text import TEXT

# Documents are JSON and lists of text; objects are such as a UUID.
ObjectKind: TypeAlias = Literal['vectors', 'documents', 'bytes', 'objects']

_NULLABLE = {
    pa.from_numpy_dtype(dtype.numpy_dtype): dtype
    for dtype in map(
        pd.api.types.pandas_dtype,
        [
            'boolean',
            *(f'{u}Int{n}' for u in ('', 'U') for n in (8, 16, 32, 64)),
        ],
    )
}
_DAYS = pd.ArrowDtype(pa.date32())
_TICKS_PER_SECOND = {'s': 1, 'ms': 10**3, 'us': 10**6, 'ns': 10**9}
# 1 January of the years 1 and 10,000, as days since 1970.
_FIRST_DAY, _END_DAY = -719_162, 2_932_897


def is_frame(source: Any) -> bool:
    """Whether :func:`as_pandas` takes it."""
    if isinstance(source, pd.DataFrame):
        return True
    frame = narwhals.from_native(source, pass_through=True)
    return isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) or (
        hasattr(source, '__arrow_c_stream__') and hasattr(source, 'columns')
    )


def as_pandas(source: Any) -> pd.DataFrame | None:
    """``source`` as a pandas frame, or ``None`` if it is no frame."""
    if isinstance(source, pd.DataFrame):
        return source
    frame = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        # Arrow has no integers of 128 bits.
        types = narwhals.Int128, narwhals.UInt128
        wide = [name for name, x in frame.schema.items() if x in types]
        if wide:
            text = narwhals.col(*wide).cast(narwhals.String)
            frame = frame.with_columns(text)
        return from_arrow(frame.to_arrow(), wide)
    if hasattr(source, '__arrow_c_stream__') and hasattr(source, 'columns'):
        return from_arrow(pa.table(source))
    return None


def with_native_types(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame, with Python objects of one type stored as that type."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if is_object_dtype(dtype) or dtype.kind == 'm':
            frame.isetitem(position, native_column(frame.iloc[:, position]))
    return frame


def object_kind(column: pd.Series) -> ObjectKind | None:
    """What a column holds, if not plain numbers, dates or text."""
    if column.dtype.kind != 'O' or isinstance(
        column.dtype, pd.StringDtype | pd.CategoricalDtype
    ):
        return None
    values = column.dropna().head(100).tolist()
    lists = [v for v in values if isinstance(v, list | np.ndarray)]
    if any(isinstance(value, dict) for value in values) or not all(
        item is None or isinstance(item, Real) for v in lists for item in v
    ):
        return 'documents'
    if lists:
        return 'vectors'
    if any(isinstance(value, bytes | memoryview) for value in values):
        return 'bytes'
    plain = str | Number | datetime.date
    return None if all(isinstance(v, plain) for v in values) else 'objects'


def native_column(column: pd.Series) -> pd.Series:
    kind = infer_dtype(column)
    try:
        if kind == 'string':
            return column.astype(TEXT)
        if kind == 'bytes':
            # SAS, HDF5 and Hive store text as bytes.
            first = b''.join(column.dropna().head(100)).decode()
            if ''.join(first.split()).isprintable():
                return column.str.decode('utf-8').astype(TEXT)
        if kind == 'time':
            clock = column.map(lambda t: f'{t:%H:%M:%S.%f}', 'ignore')
            return pd.to_timedelta(clock).dt.total_seconds()
        if kind in ('timedelta', 'timedelta64'):
            return pd.to_timedelta(column).dt.total_seconds()
        if kind == 'decimal' and (column.dropna() % 1 == 0).all():
            whole = [None if pd.isna(v) else int(v) for v in column]
            column, kind = pd.Series(whole, column.index, object), 'integer'
        if kind in ('decimal', 'floating', 'mixed-integer-float'):
            return column.astype('Float64').astype(float)
        if kind in ('integer', 'boolean') or (
            kind == 'date' and {*map(type, column.dropna())} == {datetime.date}
        ):
            values = pa.array(column.to_numpy(), from_pandas=True)
            return from_arrow(pa.table({'': values}))[''].set_axis(
                column.index
            )
        if kind == 'datetime':
            zoned = {value.tzinfo is not None for value in column.dropna()}
            if len(zoned) == 1:
                return pd.to_datetime(column, utc=zoned.pop())
    except (ArithmeticError, ValueError, TypeError):
        pass  # Values that do not fit the type stay as they came.
    return column


def from_arrow(table: pa.Table, digits: Collection[str] = ()) -> pd.DataFrame:
    """``digits`` are columns of text that hold integers of any size."""
    table = with_plain_types(table, digits)
    # Only a column with gaps needs a nullable type.
    gappy = {column.type for column in table.columns if column.null_count}
    dtypes = {kind: _NULLABLE[kind] for kind in gappy if kind in _NULLABLE}
    return table.to_pandas(types_mapper={**dtypes, pa.date32(): _DAYS}.get)


def with_empty_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Adds those of ``names`` that were not read, at a byte a row."""
    for place, name in enumerate(names):
        if name not in frame:
            codes = np.full(len(frame), -1, np.int8)
            frame.insert(place, name, pd.Categorical.from_codes(codes, []))
    return frame


def with_plain_types(
    table: pa.Table, digits: Collection[str] = ()
) -> pa.Table:
    """The table, in types and with values that pandas can work with."""
    for position, name in enumerate(table.column_names):
        given = column = table.column(position)
        kind = column.type
        if name in digits:
            with contextlib.suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        elif pa.types.is_timestamp(kind) or pa.types.is_date32(kind):
            column = _finite_dates(column)
        elif pa.types.is_interval(kind):
            seconds = [
                x and (30 * x.months + x.days) * DAY + x.nanoseconds / 1e9
                for x in column.to_pylist()
            ]
            column = pa.array(seconds, pa.float64())
        elif pa.types.is_string_view(kind):
            column = column.cast(pa.large_string())
        if column is not given:
            table = table.set_column(position, name, column)
    return table


def _finite_dates(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates outside the years 1 to 9999, such as 'infinity', become gaps."""
    is_day = pa.types.is_date32(column.type)
    ticks = column.cast(pa.int32() if is_day else pa.int64())
    per_day = 1 if is_day else DAY * _TICKS_PER_SECOND[column.type.unit]
    largest = 2**63 - 1
    first = max(_FIRST_DAY * per_day, 1 - largest)
    end = min(_END_DAY * per_day, largest)
    is_odd = pc.or_(pc.less(ticks, first), pc.greater_equal(ticks, end))
    if not pc.any(is_odd).as_py():
        return column
    return pc.if_else(is_odd, pa.scalar(None, column.type), column)
