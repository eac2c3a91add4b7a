"""From a sheet's cells to typed columns."""

import copy
import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from bestow_pyg.data.columns.kinds import ColumnType, infer_column_type
from bestow_pyg.data.columns.spellings import TRUTH_VALUES
from bestow_pyg.data.limits import MAX_CELL_LENGTH
from bestow_pyg.tables.cells import dates, plain
from bestow_pyg.tables.cells.numbers import ParsedNumbers, read_numbers
from bestow_pyg.tables.cells.sheets import FileFormat, Sheet
from bestow_pyg.tables.cells.text import (
    TEXT,
    is_filled,
    is_gap,
    matches,
    matches_among,
    take_cells,
    to_category_text,
    to_text,
)
from bestow_pyg.tables.notes import Notes, count, option, quote, type_option
from bestow_pyg.utils.ranges import distinct

# With this share of numbers or dates in a column, the rest are mistakes.
_MIN_SHARE = 0.75
_FEW_VALUES = 20
_SAMPLE_SIZE = 20_000
_RANGE = (
    r'(?i:(?:[<>]=?|[≤≥]|over|under|up to|(?:more|less|fewer) than) ?[\d.,]+'
    r'|[\d.,]+ ?(?:\+|(?:or|and) (?:more|less|fewer|over|under|up)|plus)'
    r'|[\d.,]+ ?(?:-|to) ?[\d.,]+)'
)
_EMPTY_DTYPES = {
    'number': float,
    'date': 'datetime64[us]',
    'text': TEXT,
    'category': pd.CategoricalDtype(pd.Index([], dtype=TEXT)),
}
_DATE_NAME = re.compile(
    r'(?i:(?<![a-z])(date|datum|fecha|timestamp|day|dob|created|updated)'
    r'(?![a-z])|birth(date|day)|datum$|[_ ](at|on)$|^(at|when)$)|[a-z]Date'
)


class Parser:
    """Infers the types of a sheet's columns, and parses them.

    Where a value has two readings, the first of these settles it: the
    ``given`` format, the rest of its column, the sheet's other columns, and
    the format of an ``earlier`` table.
    """

    def __init__(
        self,
        sheet: Sheet,
        notes: Notes,
        given: FileFormat | None = None,
        earlier: FileFormat | None = None,
    ) -> None:
        self.sheet, self.notes = sheet, notes
        self.given = given or FileFormat()
        self._earlier = (earlier or FileFormat()).expected_of(sheet)
        self._sibling: Parser | None = None
        self._marks: dict[str, str] = {}
        self._orders: set[str] = set()
        # From inferring a column's type until that column is parsed.
        self._inferred: dict[str, ParsedNumbers] = {}

    def on(self, sheet: Sheet) -> 'Parser':
        """A parser of this file's edited cells, which shares its format."""
        parser = copy.copy(self)
        parser.sheet, parser._inferred = sheet, {}
        return parser

    def follow(self, sibling: 'Parser') -> None:
        """Falls back on the format of a file with the same separator."""
        if sibling.sheet.separator == self.sheet.separator:
            self._sibling = sibling

    @property
    def _usual(self) -> FileFormat:
        if self._sibling is None:
            return self._earlier
        return self._sibling.file_format.or_else(self._earlier)

    @property
    def file_format(self) -> FileFormat:
        """The sheet's format, as far as the columns parsed so far show it."""
        found = FileFormat(None, _only(set(self._marks)), _only(self._orders))
        found = found.or_else(self.given).or_else(self._usual)
        return replace(found, separator=self.sheet.separator)

    def infer(self, name: str) -> ColumnType:
        column = self.sheet.cells[name]
        if len(column) > _SAMPLE_SIZE and column.dtype.kind not in 'iufbM':
            generator = np.random.default_rng(0)
            rows = distinct(generator.integers(0, len(column), _SAMPLE_SIZE))
            kind = self._on_rows(name, rows)._infer(name)
            # One odd cell elsewhere could show that numbers are really codes.
            if kind in ('category', 'text'):
                return kind
        return self._infer(name)

    def _on_rows(self, name: str, rows: np.ndarray) -> 'Parser':
        cells = take_cells(self.sheet.cells[name], rows).to_frame()
        return self.on(replace(self.sheet, cells=cells))

    def _infer(self, name: str) -> ColumnType:
        column = self.sheet.cells[name]
        if not _is_written(column):
            return infer_column_type(column)
        cells = to_text(column)
        filled = ~is_gap(cells)
        cells = cells if filled.all() else cells[filled]
        if cells.empty:
            return 'number'
        if plain.plain_dates(cells) is not None:
            return 'date'
        # Leading zeros mark a code, such as a postcode.
        if _is_padded(cells) and not matches(cells, r'-?\d+[.,]\d+').any():
            return infer_column_type(cells)
        kind: ColumnType = 'number'
        self._inferred = {name: read_numbers(column)}
        fits = self._inferred[name].is_number[filled]
        if not fits.all():
            dated = dates.looks_like_date(cells)
            if dated.sum() > fits.sum():
                kind, fits = 'date', dated
        if fits.all():
            self._remark_on_serials(name, cells)
        elif kind == 'number' and _are_ranges(cells, fits):
            return 'category'
        if fits.all() or _are_mistakes(cells, fits):
            return kind
        if fits.mean() >= 0.5:
            self.notes.warn(
                f'{self._cell(name, cells.index[~fits][0])}, so the column is '
                f'not read as {kind}s. To read such cells as gaps, pass '
                f'{type_option(name, kind)}.'
            )
        return infer_column_type(cells)

    def _remark_on_serials(self, name: str, cells: pd.Series) -> None:
        is_named = bool(_DATE_NAME.search(name)) and dates.are_serials(cells)
        if is_named or dates.are_recent_serials(cells):
            (self.notes.warn if is_named else self.notes.append)(
                f'{self._cell(name, cells.index[0])}, which is read as a '
                f"number but looks like a spreadsheet's count of days. Pass "
                f"{type_option(name, 'date')}, or the type 'number'."
            )

    def parse(self, name: str, kind: ColumnType, strict: bool) -> pd.Series:
        """The column as ``kind``. Unless ``strict``, bad cells become NaN."""
        column = self.sheet.cells[name]
        if column.empty:
            return pd.Series([], column.index, _EMPTY_DTYPES[kind], name)
        if kind == 'number':
            return self._numbers(name, strict)
        if kind == 'date':
            return self._dates(name, strict)
        if kind == 'text' or len(column) <= _SAMPLE_SIZE:
            return self._strings(name, kind)
        # Each distinct category of a long column is read once.
        codes, values = pd.factorize(column, use_na_sentinel=False)
        first = np.empty(len(values), dtype=np.int64)
        first[codes[::-1]] = np.arange(len(codes))[::-1]
        parsed = self._on_rows(name, first)._strings(name, kind)
        return pd.Series(parsed.array[codes], index=column.index, name=name)

    def _strings(self, name: str, kind: ColumnType) -> pd.Series:
        column = self.sheet.cells[name]
        cells = to_text(column) if kind == 'text' else to_category_text(column)
        lengths = cells.str.len()
        if lengths.max() > MAX_CELL_LENGTH:
            raise ValueError(
                f'{self._cell(name, lengths.idxmax())}, which is over the '
                f'limit of {MAX_CELL_LENGTH:,} characters. Shorten it.'
            )
        if kind == 'text':
            return cells.where(is_filled(cells))
        if self.sheet.separator == ';':
            cells = cells.str.replace(
                r'^(-?\d+),(\d\d?)$', r'\1.\2', regex=True
            )
        return cells.where(is_filled(cells)).astype('category')

    def _numbers(self, name: str, strict: bool) -> pd.Series:
        column = self.sheet.cells[name]
        if column.dtype.kind in 'iufb':
            values = column.to_numpy(float, na_value=np.nan)
        else:
            numbers = self._inferred.pop(name, None) or read_numbers(column)
            values = numbers.by_mark[self._decimal_mark(name, numbers)]
            if not strict and np.isnan(values).all():
                values = _as_flags(column, otherwise=values)
            self._check_invalid(name, 'number', np.isnan(values), strict)
            if numbers.unit:
                how = 'as hundredths' if numbers.unit == '%' else 'without it'
                self.notes.append(
                    f'{quote(name)} has the unit {quote(numbers.unit)}, and '
                    f'is read {how}.'
                )
        if (infinite := np.isinf(values)).any():
            self.notes.warn(
                f'{self._cell(name, column.index[infinite][0])}. '
                f'Read as gaps: {count(infinite.sum(), "infinite value")}.'
            )
            values = np.where(infinite, np.nan, values)
        return pd.Series(values, index=column.index, name=name)

    def _decimal_mark(self, name: str, numbers: ParsedNumbers) -> str:
        mark = self.given.decimal or numbers.mark
        if mark is None and numbers.is_ambiguous.any():
            mark = self._sheet_mark or self._usual.decimal
            mark = mark or self._assume_point(name, numbers)
        if mark is None:
            return '.'
        if mark not in self._marks:
            self._marks[mark] = name
            if len(self._marks) > 1:
                self.notes.warn(
                    f'{self.sheet.name}: {quote(self._marks["."])} is read '
                    f'with a decimal point, but {quote(self._marks[","])} '
                    f'with a decimal comma. If one holds codes, pass '
                    f'{type_option("NAME", "category")}.'
                )
            elif mark == ',':
                self.notes.append(f'{self.sheet.name} has decimal commas.')
        return mark

    def _assume_point(self, name: str, numbers: ParsedNumbers) -> str:
        cells = to_text(self.sheet.cells[name])[numbers.is_ambiguous]
        if self.sheet.separator == ';' or matches(cells, '.*,.*').any():
            raise ValueError(
                f'{self._cell(name, cells.index[0])}, and nothing shows '
                f'whether that mark separates thousands or decimals. Name '
                f'the decimal mark: {option("decimal", ". or --decimal ,")}.'
            )
        self.notes.append(
            f'{self._cell(name, cells.index[0])}, read with a decimal point. '
            f'If it separates thousands, pass {option("decimal", ",")}.'
        )
        return '.'

    @cached_property
    def _sheet_mark(self) -> str | None:
        marks = set()
        for column in self._written_columns():
            numbers = read_numbers(column)
            if (
                numbers.is_number | is_gap(to_text(column))
            ).mean() >= _MIN_SHARE:
                marks.add(numbers.mark)
        return _only(marks)

    def _dates(self, name: str, strict: bool) -> pd.Series:
        column = self.sheet.cells[name]
        if column.dtype.kind == 'M':
            return pd.to_datetime(column, utc=True).dt.tz_localize(None)
        if dates.are_encoded(column):
            values = dates.read_encoded(column)
            self._check_invalid(name, 'date', values.isna().to_numpy(), strict)
            return values
        cells, order = to_text(column), None
        if (found := plain.plain_dates(cells)) is not None:
            return pd.Series(found, column.index, name=name)
        if (unordered := dates.needs_order(cells)).any():
            order = self.given.date_order or dates.find_order(cells)
            order = order or self._sheet_order or self._usual.date_order
            if order is None:
                raise ValueError(
                    f'{self._cell(name, cells.index[unordered][0])}, and '
                    f'nothing shows whether the day or the month comes first. '
                    f'Pass {option("date_order", "dmy or --date-order mdy")}.'
                )
            self._orders.add(order)
            first = 'day' if order == 'dmy' else 'month'
            self.notes.append(f'{quote(name)} has the {first} first.')
        values = dates.read_dates(cells, order)
        self._check_invalid(name, 'date', values.isna().to_numpy(), strict)
        return values

    @cached_property
    def _sheet_order(self) -> str | None:
        columns = self._written_columns()
        return _only({dates.find_order(to_text(column)) for column in columns})

    def _written_columns(self) -> list[pd.Series]:
        return [c for _, c in self.sheet.cells.items() if _is_written(c)]

    def _check_invalid(
        self, name: str, kind: str, unread: np.ndarray, strict: bool
    ) -> None:
        if not unread.any():
            return
        cells = to_text(self.sheet.cells[name][unread])
        invalid = cells.index[~is_gap(cells)]
        if invalid.empty:
            return
        problem = f'{self._cell(name, invalid[0])}, which is not a {kind}'
        total = count(len(invalid), 'such cell')
        if unread.all() or cells[invalid].nunique() > (~unread).sum():
            raise ValueError(
                f'{problem}, nor are most of its cells. Expected {kind}s: '
                f'mend the column, or pass {type_option(name, "category")}.'
            )
        if strict:
            raise ValueError(
                f'{problem} like the others ({total}). Mend or empty it. To '
                f'read such cells as gaps, pass {type_option(name, kind)}; if '
                f"the column holds codes, pass the type 'category'."
            )
        self.notes.warn(f'{problem}. Read as gaps: {total}.')

    def _cell(self, name: str, row: int) -> str:
        value = quote(self.sheet.cells.at[row, name])
        return f'{self.sheet.name}, row {row}: {quote(name)} is {value}'


def _is_padded(cells: pd.Series) -> bool:
    text = pa.array(cells.array)
    may = plain.is_digit(plain.bytes_at(text, 1))
    may &= plain.bytes_at(text, 0) == ord('0')
    return bool(matches_among(cells, r'0\d+', may).any())


def _as_flags(column: pd.Series, otherwise: np.ndarray) -> np.ndarray:
    """Words for yes and no as 1 and 0, if the column has no others."""
    cells = to_text(column).str.lower()
    flags = cells.map(TRUTH_VALUES).to_numpy(float, na_value=np.nan)
    return flags if (is_gap(cells) | ~np.isnan(flags)).all() else otherwise


def _are_ranges(cells: pd.Series, fits: np.ndarray) -> bool:
    """Whether the column counts in a few steps, such as 1, 2, 3-4 and 5+."""
    is_few = cells.nunique() <= _FEW_VALUES
    return is_few and bool(matches(cells[~fits], _RANGE).all())


def _are_mistakes(cells: pd.Series, fits: np.ndarray) -> bool:
    """Whether the cells that do not fit are typos or mean "missing", and are
    not categories as in 1, 2, 3+.
    """
    if cells[fits].nunique() > _FEW_VALUES and cells[~fits].nunique() <= 3:
        return True
    few = cells.nunique() <= min(_FEW_VALUES, len(cells) / 2)
    return bool(fits.mean() >= _MIN_SHARE and not few)


def _is_written(column: pd.Series) -> bool:
    """Whether the column holds text that may stand for something else."""
    if column.dtype == object and infer_dtype(column).startswith('mixed'):
        return all(map(pd.api.types.is_scalar, column))
    return infer_dtype(column) == 'string'


def _only(choices: set) -> str | None:
    choices = choices - {None}
    return choices.pop() if len(choices) == 1 else None
