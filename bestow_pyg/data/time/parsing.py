"""Times and lengths of time as seconds, for graphs and for tables alike."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from bestow_pyg.data.time.spans import DAY
from bestow_pyg.utils.text_shapes import each_shape

Delay: TypeAlias = str | float | datetime.timedelta | np.timedelta64
# A 'day' is a calendar date, such as SQL's DATE. Of a 'date' it is not known
# whether it had a zone. Both can be compared with naive and with zoned times.
TimeKind: TypeAlias = Literal['number', 'naive', 'zoned', 'day', 'date']
Span: TypeAlias = tuple[float, float]

_ZONE = r'\d,?[ T]\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)[\s\pZ]*$'
_EPOCH = np.datetime64(0, 's')
# A spreadsheet's number for 1 January 1970.
_SERIAL_EPOCH = 25_569
# Unix times, from 1973 on: the least number, and the units in a second.
_UNIX_UNITS = (1e8, 1), (1e11, 1e3), (1e14, 1e6), (1e17, 1e9)
# Digits run together: the range of the numbers, and their format.
_DIGIT_FORMATS = (1.9e7, 2.2e7, '%Y%m%d'), (1.9e13, 2.2e13, '%Y%m%d%H%M%S')
_MOST_SPECIFIC_FIRST: tuple[TimeKind, ...] = (
    'number',
    'zoned',
    'naive',
    'day',
    'date',
)


@dataclass(frozen=True)
class Times:
    """A column of times.

    Attributes:
        seconds: Seconds since 1970 UTC, or the numbers as given; NaN for an
            empty cell.
        kind: How they were written; ``None`` if every cell is empty.
        subject: What a message calls the column.
    """

    seconds: np.ndarray
    kind: TimeKind | None
    subject: str

    @classmethod
    def of_numbers(cls, numbers: pd.Series, subject: str) -> 'Times':
        values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
        kind: TimeKind | None = None if np.isnan(values).all() else 'number'
        return cls(values, kind, subject)

    @classmethod
    def of_dates(
        cls, cells: pd.Series, dates: pd.Series, subject: str
    ) -> 'Times':
        """``dates`` are the parsed ``cells``, in UTC and without a zone."""
        seconds = to_seconds(dates)
        filled = ~np.isnan(seconds)
        kind = (
            _date_kind(cells if filled.all() else cells[filled], subject)
            if filled.any()
            else None
        )
        return cls(seconds, kind, subject)

    @property
    def is_date(self) -> bool:
        return self.kind not in (None, 'number')


def to_seconds(dates: pd.Series) -> np.ndarray:
    """Dates without a zone as seconds since 1970, with NaN for a gap."""
    return (dates.to_numpy() - _EPOCH) / np.timedelta64(1, 's')


def read_date_cells(column: pd.Series) -> np.ndarray | None:
    """A column of dates, or of ISO text, as seconds; ``None`` for others."""
    cells = column.dropna()
    if infer_dtype(cells) == 'string':
        if not cells.head(20).str.match(r'\d{4}-\d\d').all():
            return None
    elif infer_dtype(cells) not in ('date', 'datetime', 'datetime64'):
        return None
    dates = pd.to_datetime(column, errors='coerce', utc=True, format='ISO8601')
    return to_seconds(dates.dt.tz_localize(None))


def decode_dates(numbers: np.ndarray) -> np.ndarray:
    """Dates that are written as numbers, as seconds; NaN for other numbers.

    A number's size tells which it is: a spreadsheet's count of days, digits
    such as 20240131, or a Unix time in seconds down to nanoseconds.
    """
    seconds = np.full(len(numbers), np.nan)
    rows = (numbers >= 1e4) & (numbers < 6e4)
    seconds[rows] = ((numbers[rows] - _SERIAL_EPOCH) * DAY).round()
    for least, units in _UNIX_UNITS:
        rows = (numbers >= least) & (numbers < 40 * least)
        seconds[rows] = numbers[rows] / units
    for least, most, form in _DIGIT_FORMATS:
        if (rows := (numbers >= least) & (numbers < most)).any():
            digits = pd.Series(numbers[rows].astype(np.int64)).astype(str)
            dates = pd.to_datetime(digits, format=form, errors='coerce')
            seconds[rows] = to_seconds(dates)
    return seconds


def span_of(columns: Iterable[np.ndarray]) -> Span | None:
    """The range of these times, widened by its own length at each end."""
    times = np.concatenate([np.empty(0), *columns])
    if not len(times := times[np.isfinite(times)]):
        return None
    first, last = np.quantile(times, [0.01, 0.99])
    return 2 * first - last, 2 * last - first


def lies_within(times: np.ndarray, span: Span) -> bool:
    """Whether nine tenths of the filled cells do."""
    times = times[~np.isnan(times)]
    inside = (times >= span[0]) & (times <= span[1])
    return bool(len(times) and inside.mean() >= 0.9)


def comes_last(past: np.ndarray, future: np.ndarray) -> bool:
    """Whether nearly all times in ``future`` follow those in ``past``."""
    if np.isnan(past).all() or not len(future):
        return False
    first, last = np.nanquantile(past, [0, 0.99], method='lower')
    is_later = (future >= last).mean() >= 0.9 and (future > last).any()
    return bool(first < last and is_later)


def common_kind(times: Iterable[Times]) -> TimeKind | None:
    """The kind of all the times. Raises unless they can be put in order."""
    by_kind = {item.kind: item.subject for item in times if item.kind}
    dates = [subject for kind, subject in by_kind.items() if kind != 'number']
    if dates and 'number' in by_kind:
        raise ValueError(
            f'{dates[0]} holds dates, but {by_kind["number"]} holds numbers, '
            f'so their order is unknown. Make all the times dates, or all '
            f'numbers in one unit.'
        )
    if 'zoned' in by_kind and 'naive' in by_kind:
        raise ValueError(
            f'{by_kind["zoned"]} has a time zone, but {by_kind["naive"]} has '
            f'none, so their order is unknown. Give all the times a zone '
            f'(.dt.tz_localize in pandas), or none of them.'
        )
    return next((x for x in _MOST_SPECIFIC_FIRST if x in by_kind), None)


def read_delay(delay: Any, time: Times, argument: str) -> float:
    """A length of time in the units of ``time``: seconds, if it is dates."""
    shown = f'{argument} is {str(delay)!r:.60}'
    length = _as_number(delay)
    if length is None:
        length = _as_seconds(delay, shown)
        if time.kind == 'number':
            raise ValueError(
                f'{shown}, but {time.subject} holds numbers and not dates. '
                f'Give it as a number in the same unit.'
            )
    elif length and time.is_date:
        raise ValueError(
            f'{shown}, with no unit, but {time.subject} holds dates. Add a '
            f"unit, as in '{length:g}D' or '{length:g}h'."
        )
    if not 0 <= length < np.inf:
        raise ValueError(
            f'{shown}, but must be a length of time that is not negative. A '
            f"label cannot be known before its row's own time."
        )
    return length


def _as_number(delay: Any) -> float | None:
    try:
        return None if isinstance(delay, np.timedelta64) else float(delay)
    except (TypeError, ValueError):
        return None


def _as_seconds(delay: Any, shown: str) -> float:
    if isinstance(delay, str):
        # pandas takes each of these units in one letter case only.
        delay = re.sub(r'(?i)(?<=[\d ])d\b', 'D', delay)
        delay = re.sub(r'(?i)(?<=[\d ])w(eeks?)?\b', 'W', delay)
        delay = re.sub(r'(?<=[\d ])H\b', 'h', delay)
    try:
        return pd.Timedelta(delay) / pd.Timedelta(seconds=1)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f"{shown}. Expected a length of time such as '30D', '12h' or "
            f"'15min'. Months and years vary in length, so give them in days."
        ) from None


def _has_zone(text: pa.Array) -> np.ndarray:
    return np.array(pc.match_substring_regex(text, _ZONE), bool)


def _date_kind(cells: pd.Series, subject: str) -> TimeKind:
    """The offsets may differ, as they do between summer and winter."""
    if infer_dtype(cells) == 'date' or str(cells.dtype).startswith('date3'):
        return 'day'
    if cells.dtype.kind == 'M':
        return 'naive' if cells.dt.tz is None else 'zoned'
    if pd.to_numeric(cells.head(1), errors='coerce').notna().all():
        return 'date'
    text = cells.astype('string[pyarrow]')
    zoned = _has_zone(each_shape(pa.array(text.array)))
    if zoned.any() and not zoned.all():
        zoned = _has_zone(pa.array(text.array))
        one, other = text.index[zoned][0], text.index[~zoned][0]
        raise ValueError(
            f'{subject} has a time zone in row {one} '
            f'({text[zoned].iloc[0]!r}) but none in row {other} '
            f'({text[~zoned].iloc[0]!r}), so their order is unknown. Give all '
            f'the times a zone, or none of them.'
        )
    return 'zoned' if zoned.any() else 'naive'
