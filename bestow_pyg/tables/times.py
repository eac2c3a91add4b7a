"""When a row happened, and when its label became known."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bestow_pyg.tables.cells import matches, spell
from bestow_pyg.tables.dates import looks_like_date
from bestow_pyg.tables.headers import match_column
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.parsing import Parser

Delay: TypeAlias = str | float | datetime.timedelta | np.timedelta64
# A 'day' is stored as a calendar date, such as SQL's DATE, and has no zone.
TimeKind: TypeAlias = Literal['number', 'naive', 'zoned', 'day']

_ZONED = r'.*\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)'
_NUMBER = re.compile(r'[-+]?\d+(\.\d*)?([eE][-+]?\d+)?')
_EPOCH = np.datetime64(0, 's')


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

    @property
    def is_date(self) -> bool:
        return self.kind not in (None, 'number')


def read_time(parser: Parser, name: str) -> Times:
    """The column ``name`` as times. A cell that is no time is an error."""
    column = parser.sheet.cells[name]
    subject = f'{quote(name)} in {parser.sheet.name}'
    kind: TimeKind
    if _holds_dates(column):
        dates = parser.parse(name, 'date', strict=True).to_numpy()
        seconds = (dates - _EPOCH) / np.timedelta64(1, 's')
        kind = _date_kind(parser, name, ~np.isnan(seconds))
    else:
        seconds, kind = _read_numbers(parser, name), 'number'
    return Times(seconds, None if np.isnan(seconds).all() else kind, subject)


def read_known_at(
    parser: Parser, known_at: Delay, time: Times | None
) -> Times:
    """When each row's label is known: a column, or a delay after ``time``."""
    sheet = parser.sheet
    if time is None:
        raise ValueError(
            f'{sheet.name} has known_at={quote(known_at)} but no time. A '
            f'label is known some while after its row, so name the column '
            f"that holds the row's own time: {option('time')}."
        )
    name = known_at_column(sheet.cells, known_at)
    if name is None:
        if isinstance(known_at, str) and not re.search(r'\d', known_at):
            raise ValueError(
                f'{sheet.name} has no column {quote(known_at)} for known_at, '
                f"nor is that a delay such as '30D'. Its columns are "
                f'{listing(sheet.cells)}.'
            )
        delay = read_delay(known_at, time, 'known_at')
        return Times(time.seconds + delay, time.kind, time.subject)
    known = read_time(parser, name)
    check_alike([time, known])
    if (early := known.seconds < time.seconds).any():
        row = sheet.cells.index[early][0]
        raise ValueError(
            f'{sheet.name}, row {row}: {quote(name)} is '
            f'{quote(sheet.cells.at[row, name])}, which is before the '
            f"row's own time, {time.subject} ({count(early.sum(), 'such row')}"
            f'). A label cannot be known before its row exists. Mend the '
            f'cells, or swap time and known_at.'
        )
    return known


def is_column_name(known_at: object) -> bool:
    """Whether a saved ``known_at`` is one, and not a delay."""
    return isinstance(known_at, str) and not re.match(r'[\d.]', known_at)


def known_at_column(names: Iterable[str], known_at: object) -> str | None:
    """The column that ``known_at`` names; ``None`` if it is a delay."""
    return match_column(names, known_at) if isinstance(known_at, str) else None


def read_delay(delay: Delay, time: Times, argument: str) -> float:
    """A length of time in the units of ``time``: seconds, if it is dates."""
    is_number = isinstance(delay, Real) and not isinstance(
        delay, np.timedelta64
    )
    if is_number or (isinstance(delay, str) and _NUMBER.fullmatch(delay)):
        if time.is_date:
            raise ValueError(
                f'{argument} is {delay}, with no unit, but {time.subject} '
                f"holds dates. Add a unit, as in '{delay}D' or '{delay}h'."
            )
        length = float(delay)  # type: ignore[arg-type]
    else:
        length = _duration(delay, argument)
        if time.kind == 'number':
            raise ValueError(
                f'{argument} is {quote(delay)}, but {time.subject} holds '
                f'numbers and not dates. Give it as a number in the same '
                f'unit.'
            )
    if not 0 <= length < np.inf:
        raise ValueError(
            f'{argument} is {quote(delay)}, but must be a length of time '
            f'that is not negative. A label cannot be known before its '
            f"row's own time."
        )
    return length


def check_alike(times: Iterable[Times], notes: Notes | None = None) -> bool:
    """Whether the times are dates. Raises unless they can be compared."""
    by_kind = {item.kind: item.subject for item in times if item.kind}
    numbers = by_kind.pop('number', None)
    if numbers and by_kind:
        raise ValueError(
            f'{next(iter(by_kind.values()))} holds dates, but {numbers} '
            f'holds numbers, so their order is unknown. Make all the times '
            f'dates, or all numbers in one unit.'
        )
    if 'zoned' in by_kind and 'naive' in by_kind:
        raise ValueError(
            f'{by_kind["zoned"]} has a time zone, but {by_kind["naive"]} has '
            f'none, so their order is unknown. Give all the times a zone '
            f'(.dt.tz_localize in pandas), or none of them.'
        )
    if 'zoned' in by_kind and 'day' in by_kind and notes is not None:
        notes.warn(
            f'{by_kind["day"]} holds days, while {by_kind["zoned"]} has a '
            f'time zone. Each day is read as its midnight in UTC.'
        )
    return bool(by_kind)


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in 'Miuf':
        return column.dtype.kind == 'M'
    return bool(looks_like_date(spell(column.dropna().head(1_000))).any())


def _read_numbers(parser: Parser, name: str) -> np.ndarray:
    column = parser.sheet.cells[name]
    if parser.infer(name) != 'number':
        cells = spell(column.dropna())
        if (words := ~matches(cells, r'\d*')).any():
            raise ValueError(
                f'{parser.sheet.name}, row {cells.index[words][0]}: the time '
                f'{quote(name)} is {quote(cells[words].iloc[0])}. Expected '
                f'dates, such as 2024-01-31 09:30, or numbers.'
            )
    return parser.parse(name, 'number', strict=True).to_numpy(copy=True)


def _date_kind(parser: Parser, name: str, filled: np.ndarray) -> TimeKind:
    column = parser.sheet.cells[name]
    if infer_dtype(column) == 'date' or str(column.dtype).startswith('date3'):
        return 'day'
    if column.dtype.kind == 'M':
        return 'naive' if column.dt.tz is None else 'zoned'
    cells = spell(column[filled])
    zoned = matches(cells, _ZONED)
    if zoned.any() and not zoned.all():
        one, other = cells.index[zoned][0], cells.index[~zoned][0]
        raise ValueError(
            f'{parser.sheet.name}: {quote(name)} has a time zone in row {one} '
            f'({quote(cells[one])}) but none in row {other} '
            f'({quote(cells[other])}), so their order is unknown. Give all '
            f'the times a zone, or none of them.'
        )
    return 'zoned' if zoned.any() else 'naive'


def _duration(delay: Delay, argument: str) -> float:
    spelled = delay
    if isinstance(delay, str):
        spelled = re.sub(r'(?i)(?<=[\d ])d\b', 'D', delay)
        spelled = re.sub(r'(?i)(?<=[\d ])w(eeks?)?\b', 'W', spelled)
        spelled = re.sub(r'(?<=[\d ])H\b', 'h', spelled)
    try:
        return pd.Timedelta(spelled) / pd.Timedelta(seconds=1)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f'{argument} is {quote(delay)}. Expected a length of time such '
            f"as '30D', '12h' or '15min'. Months and years vary in length, "
            f'so give them in days.'
        ) from None
