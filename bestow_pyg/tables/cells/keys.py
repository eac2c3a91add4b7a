"""Keys, and the rows that foreign keys point to."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from bestow_pyg.data.time.parsing import Times, common_kind
from bestow_pyg.tables.cells.dates import looks_like_date
from bestow_pyg.tables.cells.ids import check_rounding, find_exactly, locate
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.plain import plain_integers
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import (
    TEXT,
    is_filled,
    is_gap,
    matches,
    to_text,
)
from bestow_pyg.tables.cells.times import read_time
from bestow_pyg.tables.notes import count, quote

_WHOLE = r'(?:0|-?[1-9]\d{0,17})(?:[.,]00?)?'
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Ids:
    """One column of a key or a foreign key.

    Attributes:
        codes: Each row's place in ``values``, or -1 for an empty cell.
        values: The distinct values: numbers, text, or dates in UTC.
        is_typed: Whether the source chose that type, which a text file cannot.
        times: Whether the dates had a zone.
    """

    codes: np.ndarray
    values: pd.Index
    is_typed: bool
    times: Times | None = None

    @property
    def kind(self) -> Literal['numbers', 'dates', 'text']:
        if self.times is not None:
            return 'dates'
        return 'numbers' if self.values.dtype.kind in 'iuf' else 'text'

    @property
    def is_unique(self) -> bool:
        return len(self.values) == len(self.codes)


def read_ids(parser: Parser, name: str, is_typed: bool) -> Ids:
    column = parser.sheet.cells[name]
    if (times := _as_dates(parser, name)) is not None:
        codes, ticks = pd.factorize(np.round(times.seconds * 1e6))
        values = pd.Index(ticks.astype(np.int64).astype('datetime64[us]'))
        return Ids(codes, values, is_typed, times)
    if not is_typed and (numbers := plain_integers(column)) is not None:
        column = column if column.dtype.kind == 'i' else pd.Series(numbers)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == 'i':
        array = column.to_numpy()
        # A key needs no hash table, which would take four times its memory.
        if _ascends(array) or (
            _are_distinct(array[:_SAMPLE_ROWS]) and _are_distinct(array)
        ):
            codes = np.arange(len(array), dtype=_code_type(column))
            return Ids(codes, pd.Index(array, copy=False), is_typed)
        if array.min() >= 0 and array.max() < len(array) // 2:
            return Ids(*_factorize_small(array, _code_type(column)), is_typed)
    codes, values = pd.factorize(column)
    codes = codes.astype(_code_type(column), copy=False)
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype)
    if values.dtype.kind in 'iuf':
        array = values.to_numpy(getattr(values.dtype, 'numpy_dtype', None))
        if array.dtype.kind == 'f' and not _is_rounded(array):
            array = array if (array % 1).any() else array.astype(np.int64)
        return Ids(codes, pd.Index(array), is_typed)
    cells = to_text(pd.Series(values))
    is_typed = is_typed and not infer_dtype(values).startswith('mixed')
    gaps = is_gap(cells)
    if not is_typed and matches(cells[~gaps], _WHOLE).all():
        digits = cells.str.replace(r'[.,]0+$', '', regex=True).mask(gaps)
        merged, values = pd.factorize(digits)
        values = pd.Index(pa.array(values.array).cast(pa.int64()).to_numpy())
    else:
        merged, values = pd.factorize(cells.where(is_filled(cells)))
    return Ids(
        np.append(merged, -1).astype(codes.dtype)[codes], values, is_typed
    )


def _ascends(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def _are_distinct(numbers: np.ndarray) -> bool:
    return _ascends(np.sort(numbers))


def _factorize_small(
    numbers: np.ndarray, code_type: type
) -> tuple[np.ndarray, pd.Index]:
    """As ``pd.factorize``, with an array in place of its hash table."""
    size = len(numbers)
    first: np.ndarray = np.full(int(numbers.max()) + 1, size, code_type)
    np.minimum.at(first, numbers, np.arange(size, dtype=code_type))
    values = numbers[np.sort(first[first < size])]
    first[values] = np.arange(len(values))
    return first.take(numbers), pd.Index(values)


def _code_type(column: pd.Series) -> type:
    return np.int32 if len(column) < 2**31 else np.int64


def check_key(
    sheet: Sheet, names: list[str], key: list[Ids], may_be_empty: bool = False
) -> None:
    """Raises unless ``key`` gives each row a value of its own."""
    check_digits(sheet, names, key)
    rows, called = sheet.cells.index, quote(','.join(names))
    advice = 'If that is not the key, name it with key=, or pass key=().'
    empty = is_empty(key)
    if empty.any() and not may_be_empty:
        raise ValueError(
            f'{sheet.name}, row {rows[empty][0]} has no value in its key '
            f'{called} ({count(empty.sum(), "such row")}). Fill it in or '
            f'delete the row. {advice}'
        )
    if any(ids.is_unique for ids in key):
        return
    codes = combine([ids.codes for ids in key])
    if (repeats := pd.Index(codes).duplicated() & ~empty).any():
        first = repeats.argmax()
        value = ', '.join(quote(sheet.cells[n].iloc[first]) for n in names)
        where = ', '.join(map(str, rows[codes == codes[first]][:10]))
        raise ValueError(
            f'{sheet.name} has the key {value} more than once in {called}: '
            f'rows {where} ({count(repeats.sum(), "repeated row")} in all). '
            f'Each key needs one row. {advice}'
        )


def check_digits(sheet: Sheet, names: list[str], key: list[Ids]) -> None:
    """Raises if ids have lost digits, as large floats have."""
    for name, ids in zip(names, key, strict=True):
        if ids.values.dtype.kind == 'f' and _is_rounded(ids.values.to_numpy()):
            raise ValueError(
                f'{sheet.name}: the ids in {quote(name)} are stored as '
                f'{ids.values.dtype}, which has lost the last digits of '
                f"{ids.values.max():.0f}. Load them again as text or 'Int64'."
            )
        if ids.kind == 'text':
            check_rounding(sheet, name)


def is_empty(key: list[Ids]) -> np.ndarray:
    return np.logical_or.reduce([ids.codes < 0 for ids in key])


def combine(columns: list[np.ndarray]) -> np.ndarray:
    """One code for each distinct row of codes, or -1 if it holds a -1."""
    combined = columns[0].astype(np.int64, copy=False)
    for codes in columns[1:]:
        pairs = combined * (int(codes.max(initial=0)) + 1) + codes
        empty = (combined < 0) | (codes < 0)
        combined = np.where(empty, -1, pd.factorize(pairs)[0])
    return combined


def find_rows(key: list[Ids], foreign: list[Ids]) -> np.ndarray:
    """For each row of ``foreign``, the row of ``key`` that it names, or -1."""
    size = len(key[0].codes)
    if len(key) == 1:
        rows = np.full(len(key[0].values) + 1, -1)
        rows[key[0].codes], rows[-1] = np.arange(size), -1
        return rows[np.append(match(key[0], foreign[0]), -1)][foreign[0].codes]
    codes = combine(
        [
            np.append(own.codes, np.append(match(own, to), -1)[to.codes])
            for own, to in zip(key, foreign, strict=True)
        ]
    )
    rows = np.full(codes.max(initial=0) + 2, -1)
    rows[codes[:size]] = np.arange(size)
    rows[-1] = -1
    return rows[codes[size:]]


def _can_match(key: Ids, foreign: Ids) -> bool:
    """Whether the two types could hold the same values."""
    if key.kind == foreign.kind or key.values.empty or foreign.values.empty:
        return True
    both_typed = key.is_typed and foreign.is_typed
    return not both_typed and 'dates' not in (key.kind, foreign.kind)


def match(key: Ids, foreign: Ids) -> np.ndarray:
    """Where each of ``foreign.values`` is in ``key.values``, or -1."""
    if key.values.empty or not _can_match(key, foreign):
        return np.full(len(foreign.values), -1)
    if key.times and foreign.times:
        common_kind([key.times, foreign.times])
    if key.kind == foreign.kind != 'text':
        return key.values.get_indexer(foreign.values)
    own, wanted = (to_text(pd.Series(ids.values)) for ids in (key, foreign))
    places = find_exactly(pd.Index(own), wanted)
    if matches(wanted[places < 0], r'[-+]?\d[\d.,eE+-]*').any():
        return locate(pd.Index(own, dtype=TEXT), wanted)[0]
    return places


def _is_rounded(floats: np.ndarray) -> bool:
    exact = 2 ** (np.finfo(floats.dtype).nmant + 1)
    return not (np.abs(floats) < exact).all()


def _as_dates(parser: Parser, name: str) -> Times | None:
    """The column as times, unless it holds codes that only resemble them."""
    column = parser.sheet.cells[name]
    if column.dtype.kind in 'Miufb':
        return read_time(parser, name) if column.dtype.kind == 'M' else None
    cells = to_text(column.head(1_000))
    filled, has_year = ~is_gap(cells), matches(cells, r'.*(?:1[89]|20)\d\d.*')
    if not (filled.any() and has_year[filled].all()):
        return None
    if not looks_like_date(cells)[filled].all():
        return None
    try:
        return read_time(parser, name)
    except ValueError:
        return None
