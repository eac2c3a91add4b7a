"""Times on a graph, as float64 on one scale."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from torch import Tensor

from bestow_pyg.data.sizes import is_long
from bestow_pyg.data.time.parsing import (
    TimeKind,
    Times,
    common_kind,
    read_delay,
)

_ADVICE = 'To fit without time, pass use_time=False.'
_DATES = 'date', 'datetime', 'datetime64', 'string'


@dataclass
class TimeReader:
    """Reads all the times of one graph, which must be of one kind.

    Attributes:
        dates: Whether they count seconds since 1970.
        enabled: If not, no store has a time.
    """

    dates: bool
    enabled: bool
    _read: list[Times] = field(default_factory=list)

    def read(
        self, store: Any, name: str, size: int, subject: str
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """A store's times, with minus infinity for a gap, and its known_at."""
        time, known_at = store.get(name), store.get('known_at')
        if not self.enabled or (time is None and known_at is None):
            return None, None
        if time is None:
            raise ValueError(
                f'{subject} has known_at but no {name}. A label is known some '
                f'while after its row, so give the rows a time. {_ADVICE}'
            )
        time = self.seconds(time, size, f'{subject}.{name}')
        if known_at is not None and not np.ndim(known_at):
            known_at = time + self._delay(known_at, time, f'{subject}.{name}')
        elif known_at is not None:
            known_at = self.seconds(known_at, size, f'{subject}.known_at')
        if known_at is not None and (early := known_at < time).any():
            raise ValueError(
                f'In {subject}, {early.sum()} labels are known before their '
                f"row's time, such as row {early.argmax()}'s. Expected "
                f'known_at to be at or after {name}: correct one of them.'
            )
        gaps = np.isnan(time)
        return np.where(gaps, -np.inf, time) if gaps.any() else time, known_at

    @property
    def kind(self) -> TimeKind | None:
        """That of all the times read so far."""
        return common_kind(self._read)

    def check_zones(self, held: TimeKind | None) -> None:
        """Raises if only these times, or only the ``held``, have a zone."""
        if held in ('zoned', 'naive') and self.kind != 'number':
            graphs = Times(np.empty(0), held, "the graph's time")
            common_kind([graphs, *self._read])

    def _delay(self, given: Any, time: np.ndarray, subject: str) -> float:
        times = Times(time, 'date' if self.dates else 'number', subject)
        return read_delay(given, times, 'known_at')

    def seconds(self, given: Any, size: int, subject: str) -> np.ndarray:
        if isinstance(given, Tensor):
            given = given.detach().cpu().double().numpy()
        if np.shape(given) not in ((size,), (size, 1)):
            raise ValueError(
                f'{subject} has shape {list(np.shape(given))}, but must hold '
                f'one time for each of {size} rows. {_ADVICE}'
            )
        cells = given[:, 0] if np.ndim(given) == 2 else given
        column = pd.Series(cells, copy=False)
        if infer_dtype(column) in _DATES:
            times, self.dates = _read_dates(column, subject), True
        else:
            times = Times.of_numbers(column, subject)
            if is_long(size) and getattr(cells, 'dtype', None) == np.float64:
                times = replace(times, seconds=np.ascontiguousarray(cells))
            if self.dates and all(x.kind == 'date' for x in self._read):
                # A reader has turned these dates into seconds already.
                times = replace(times, kind='date')
        self._read.append(times)
        common_kind(self._read)
        return times.seconds


def _read_dates(column: pd.Series, subject: str) -> Times:
    try:
        dates = pd.to_datetime(column, format='ISO8601', utc=True)
    except ValueError as error:
        raise ValueError(
            f'{subject} must hold numbers or dates, but: {error}. {_ADVICE}'
        ) from error
    return Times.of_dates(column, dates.dt.tz_localize(None), subject)
