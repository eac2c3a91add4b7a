"""Finds the columns that hold times, from a sample of their cells."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestow_pyg.data.time.parsing import (
    Span,
    decode_dates,
    lies_within,
    to_seconds,
)
from bestow_pyg.tables.cells.dates import (
    find_order,
    looks_like_date,
    read_dates,
)
from bestow_pyg.tables.cells.text import is_gap, take_cells, to_text
from bestow_pyg.tables.survey.opened import OpenTable
from bestow_pyg.tables.survey.proposals import names
from bestow_pyg.utils.ranges import sample_evenly

_SAMPLE_SIZE = 500
_MIN_SHARE = 0.75
_MAX_EMPTY_SHARE = 0.1
# From 1985 to 2045.
_RECENT: Span = 4.7e8, 2.4e9
_MAX_DAY_COUNT = 1e5


@dataclass(frozen=True)
class Sample:
    """Some cells of a column, with NaN for a gap.

    Attributes:
        values: Seconds since 1970 if ``is_date``, and else the numbers.
        is_encoded: Whether it is dates that the source wrote as numbers.
    """

    name: str
    values: np.ndarray
    is_date: bool
    is_encoded: bool = False

    @property
    def can_date_rows(self) -> bool:
        """Whether it is full, and not named for a later change to its row."""
        is_full = np.isnan(self.values).mean() <= _MAX_EMPTY_SHARE
        return is_full and not names.is_later_date(self.name)

    @property
    def may_date_rows(self) -> bool:
        """Whether it could date its rows, though it may have many gaps."""
        is_filled = np.isnan(self.values).mean() < 0.5
        return is_filled and not names.is_later_date(self.name)

    def decoded(self) -> 'Sample':
        return Sample(self.name, decode_dates(self.values), True, True)


def sample_rows(rows: np.ndarray) -> np.ndarray:
    """A sample of ``rows``, evenly spaced."""
    return sample_evenly(rows, _SAMPLE_SIZE)


def sample_columns(
    table: OpenTable, columns: Iterable[str], rows: np.ndarray | None = None
) -> list[Sample]:
    """Those of ``columns`` that hold dates or numbers."""
    rows = sample_rows(np.arange(len(table))) if rows is None else rows
    found = (_sample(table, name, rows) for name in columns)
    return [x for x in found if x and not np.isnan(x.values).all()]


def free_names(table: OpenTable, reserved: Collection[str]) -> list[str]:
    """The columns that neither a role, a type nor a name rules out."""
    types = table.roles.column_types
    taken = {*reserved, *table.roles.known_upfront, *table.roles.link_columns}
    return [
        name
        for name in table.columns
        if name not in taken
        and types.get(name, 'date') == 'date'
        and not (names.is_birth(name) or names.is_id(name))
    ]


def holds_encoded_dates(sample: Sample, span: Span | None) -> bool:
    """Whether numbers are dates, by their name or by lying in ``span``."""
    if sample.is_date:
        return False
    seconds = decode_dates(sample.values)
    if (np.isnan(seconds) != np.isnan(sample.values)).mean() > 0.05:
        return False
    # Five digits are as often a price, a postcode or a duration.
    is_short = np.nanmedian(sample.values) < _MAX_DAY_COUNT
    is_named = names.is_time(sample.name)
    if span and lies_within(seconds, span):
        return is_named or not is_short or _varies(seconds, span)
    if is_short:
        is_named = names.is_day(sample.name)
    return is_named and lies_within(seconds, _RECENT)


def _varies(seconds: np.ndarray, span: Span) -> bool:
    return bool(np.nanstd(seconds) > (span[1] - span[0]) / 100)


def _sample(table: OpenTable, name: str, rows: np.ndarray) -> Sample | None:
    column = take_cells(table.sheet.cells[name], rows)
    if column.dtype.kind == 'M':
        dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return Sample(name, to_seconds(dates), True)
    if column.dtype.kind in 'iuf':
        values = column.to_numpy(float, na_value=np.nan)
    elif column.dtype.kind == 'O':
        cells = to_text(column)
        least = _MIN_SHARE * (~is_gap(cells)).sum()
        if looks_like_date(cells).sum() >= least:
            order = table.parser.given.date_order or find_order(cells)
            return Sample(name, to_seconds(read_dates(cells, order)), True)
        numbers = pd.to_numeric(cells.str.replace(',', '.'), errors='coerce')
        values = numbers.to_numpy(float, na_value=np.nan)
        if (~np.isnan(values)).sum() < least:
            return None
    else:
        return None
    sample = Sample(name, values, False)
    is_typed = table.roles.column_types.get(name) == 'date'
    return sample.decoded() if is_typed else sample
