"""Cells as text, in one form whatever kind of file they came from."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.cells import plain

TEXT = pd.StringDtype('pyarrow')
SHEET_ERRORS = (
    *('#n/a', '#div/0!', '#value!', '#ref!', '#name?', '#num!', '#null!'),
    *('#error!', '#nv', '#wert!'),
)
# Gaps among numbers and dates only: elsewhere NA may well be Namibia.
_GAPS = pa.array(
    [
        *(
            '',
            'na',
            'n/a',
            'n.a.',
            '<na>',
            'nan',
            'nat',
            'null',
            'none',
            r'\n',
        ),
        *('-', '--', '\u2013', '\u2014', '?', '.', *SHEET_ERRORS),
    ]
)

_ERRORS, _TRUTHS = pa.array(SHEET_ERRORS), pa.array(['true', 'false'])
_EMPTY = pa.scalar('', pa.large_string())


def to_text(column: pd.Series) -> pd.Series:
    """The column as trimmed strings, with ``''`` for a gap."""
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind in 'iu':
        text = pc.cast(pa.array(column.array), pa.large_string())
        text = pc.fill_null(text, _EMPTY) if text.null_count else text
        if plain.is_trimmed_ascii(text):
            return _as_cells(text, column)
        text = pc.utf8_trim_whitespace(text)
    else:
        try:
            codes, values = pd.factorize(column)
        except (TypeError, pa.ArrowNotImplementedError):
            codes, values = pd.factorize(column.map(value_to_text))
        # Iterating over the array keeps float32 0.1 from becoming 0.100...1.
        spelled = [*map(value_to_text, values.array), '']
        text = pa.array(spelled, pa.large_string()).take(codes % len(spelled))
    cells = _as_cells(text, column)
    if not (
        plain.has_only(text, 0, 127)
        or pc.all(pc.string_is_ascii(text), min_count=0).as_py()
    ):
        cells = cells.str.normalize('NFC').str.replace('\xa0', ' ')
        cells = cells.astype(TEXT)
    return cells


def _as_cells(text: pa.Array, like: pd.Series) -> pd.Series:
    cells = pd.arrays.ArrowStringArray(text)
    return pd.Series(cells, index=like.index, name=like.name, copy=False)


def take_cells(column: pd.Series, rows: np.ndarray) -> pd.Series:
    """``column.iloc[rows]``, for which Arrow would first join all chunks."""
    is_arrow = isinstance(column.array, pd.arrays.ArrowStringArray)
    if not is_arrow or len(column) < 2 * len(rows) + plain.MIN_ROWS:
        return column.iloc[rows]
    text = pa.array(column.array)
    chunks = getattr(text, 'chunks', [text])
    starts = np.cumsum([0, *map(len, chunks)])
    order = rows.argsort()
    parts = np.split(rows[order], rows[order].searchsorted(starts[1:-1]))
    found = pa.concat_arrays(
        [
            x.take(at - n)
            for x, at, n in zip(chunks, parts, starts, strict=False)
        ]
    )
    cells = pd.array(found.take(order.argsort()), column.dtype)
    return pd.Series(cells, column.index[rows], name=column.name)


def value_to_text(value: object) -> str:
    if pd.isna(value) is True:
        return ''
    if isinstance(value, float | np.floating | decimal.Decimal):
        whole = abs(float(value)) < 1e18 and value == int(value)
        return str(int(value) if whole else value)
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(' 00:00:00')
    return str(value).strip()


def to_category_text(column: pd.Series) -> pd.Series:
    """As :func:`to_text`, but ``1.0`` is ``1`` and ``TRUE`` is ``True``."""
    text = pa.array(to_text(column).array)
    text = pc.replace_substring_regex(text, r'^(-?\d+)[.,]00?$', r'\1')
    lower = pc.utf8_lower(text)
    text = pc.if_else(
        pc.is_in(lower, _TRUTHS), pc.utf8_capitalize(lower), text
    )
    return _as_cells(
        pc.if_else(pc.is_in(lower, _ERRORS), _EMPTY, text), column
    )


def typed_values(column: pd.Series, is_written: bool) -> list[object]:
    """The column's values in their own types.

    A text file has no types, so there whole numbers and truth values count.
    """
    if not is_written:
        return column.tolist()
    cells = to_text(column)
    if matches(cells, r'0|-?[1-9]\d{0,18}').all():
        return [*map(int, cells)]
    if matches(cells, 'True|False').all():
        return [cell == 'True' for cell in cells]
    return cells.tolist()


def matches(cells: pd.Series, pattern: str) -> np.ndarray:
    """Which cells match ``pattern`` from end to end."""
    found = pc.match_substring_regex(pa.array(cells.array), f'^(?:{pattern})$')
    return np.array(found, dtype=bool)


def matches_among(
    cells: pd.Series, pattern: str, may: np.ndarray
) -> np.ndarray:
    """As :func:`matches`, where only the cells under ``may`` can."""
    found = may.copy()
    found[may] = matches(cells[may], pattern)
    return found


def is_filled(cells: pd.Series) -> np.ndarray:
    lengths = pc.binary_length(pa.array(cells.array))
    return np.array(pc.greater(lengths, 0), dtype=bool)


def ends_in_digit(cells: pd.Series) -> np.ndarray:
    text = pa.array(cells.array).cast(pa.large_string())
    return plain.is_digit(plain.bytes_at(text, -1))


def is_gap(cells: pd.Series) -> np.ndarray:
    text = pa.array(cells.array)
    if len(text) < plain.MIN_ROWS:
        return np.array(pc.is_in(pc.utf8_lower(text), _GAPS), dtype=bool)
    gaps = ~ends_in_digit(cells)
    gaps[gaps] = pc.is_in(pc.utf8_lower(text.filter(gaps)), _GAPS)
    return gaps
