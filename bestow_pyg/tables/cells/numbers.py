"""Numbers as spreadsheets show them."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.cells.plain import are_words, has_only, plain_numbers
from bestow_pyg.tables.cells.text import (
    is_filled,
    is_gap,
    matches,
    matches_among,
    to_text,
)

_BARE = r'(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)?'
_CURRENCY = '[$€£¥₹₩₽₺]'
_UNIT = f'{_CURRENCY}|%| [a-z°][A-Za-z/23]*| [A-Z]+'


@dataclass(frozen=True)
class ParsedNumbers:
    """A column's values with a decimal point, and with a decimal comma.

    A cell that is no number under that mark is NaN.
    """

    by_mark: dict[str, np.ndarray]
    unit: str

    @property
    def is_number(self) -> np.ndarray:
        return ~np.isnan(self.by_mark['.']) | ~np.isnan(self.by_mark[','])

    @property
    def is_ambiguous(self) -> np.ndarray:
        """Where the two marks give two numbers, as in 1,234."""
        point, comma = self.by_mark['.'], self.by_mark[',']
        return (point < comma) | (point > comma)

    @property
    def mark(self) -> str | None:
        """The mark that reads more of the cells, if one does."""
        point, comma = (np.isnan(self.by_mark[mark]).sum() for mark in '.,')
        return None if point == comma else '.' if point < comma else ','


def read_numbers(column: pd.Series) -> ParsedNumbers:
    cells, unit = to_text(column), ''
    if column.dtype != object and (bare := _read_bare(cells)):
        return bare
    if are_words(cells):
        gaps = {mark: np.full(len(cells), np.nan) for mark in '.,'}
        return ParsedNumbers(gaps, unit)
    if not matches(cells, r'-?[\d.,]*').all():
        cells, unit = _plain(cells.mask(is_gap(cells), ''))
    by_mark = {'.': _parse(cells, '.', ','), ',': _parse(cells, ',', '.')}
    for values in by_mark.values():
        if unit == '%':
            values[matches(to_text(column), '.*[%\uff05].*')] /= 100
        if column.dtype == object:
            # A workbook's true numbers need no mark, whatever its text has.
            stored = np.array([_is_stored(value) for value in column], bool)
            values[stored] = column[stored].to_numpy(float)
    return ParsedNumbers(by_mark, unit)


def _read_bare(cells: pd.Series) -> ParsedNumbers | None:
    """A fast path for numbers that have no units or grouping marks."""
    text = pa.array(cells.array)
    if (point := plain_numbers(cells)) is not None:
        point = point.copy()
    elif all(matches(x, _BARE).all() for x in (cells.iloc[:100], cells)):
        filled, point = is_filled(cells), np.full(len(cells), np.nan)
        point[filled] = text.filter(filled).cast(pa.float64())
    else:
        return None
    if has_only(text, *b'09'):
        return ParsedNumbers({'.': point, ',': point}, unit='')
    places = np.asarray(pc.find_substring(text, '.'))
    comma = np.where(places < 0, point, np.nan)
    has_three = (places > 0) & (
        np.asarray(pc.binary_length(text)) == places + 4
    )
    grouped = matches_among(cells, r'-?[1-9]\d{0,2}\.\d{3}', has_three)
    comma[grouped] = np.round(point[grouped] * 1000)
    return ParsedNumbers({'.': point, ',': comma}, unit='')


def _is_stored(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _plain(cells: pd.Series) -> tuple[pd.Series, str]:
    """The cells with a leading minus, and without their usual unit."""
    if not matches(cells, '[ -~]*').all():
        cells = cells.str.normalize('NFKC').str.replace('\u2212', '-')
    cells = cells.str.replace(r'^\((.*\d.*)\)$', r'-\1', regex=True)
    cells = cells.str.replace(r'^(.*\d)-$', r'-\1', regex=True)
    number = r"[\d.,' ]*\d"
    with_unit = matches(cells, f'-?{_CURRENCY} ?-?{number}') | matches(
        cells, f'[-+]?{number} ?(?:{_UNIT})'
    )
    units = cells[with_unit].str.replace(
        r"^[-+\d.,' ]+|([^\w/])[-\d.,' ]+$", r'\1', regex=True
    )
    if units.empty:
        return cells, ''
    unit = units.mode().iloc[0]
    with_unit[with_unit] = units == unit
    bare = cells.str.replace(unit, '').str.replace('- ', '-').str.strip()
    return cells.mask(with_unit, bare), unit


def _parse(cells: pd.Series, mark: str, other: str) -> np.ndarray:
    group = f"[{other} '\u2019]"
    whole = (
        rf'\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+'
        # Lakhs and crores: 12,34,567.
        + (r'|[1-9]\d?(?:,\d\d)+,\d{3}' if mark == '.' else '')
    )
    valid = matches(
        cells,
        rf'[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)'
        r'(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?|INF|∞)',
    )
    digits = cells[valid].str.replace(group, '', regex=True)
    digits = digits.str.replace(mark, '.').str.replace('∞', 'inf')
    values = np.full(len(cells), np.nan)
    values[valid] = pa.array(digits).cast(pa.float64())
    return values
