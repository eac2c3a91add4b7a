"""The cells of a number column that would set the scale of all the others."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.odd_values import (
    find_marks,
    find_outliers,
    is_mark,
    spell,
)
from bestow_pyg.data.time.spans import DAY
from bestow_pyg.data.time.strays import usual_span
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import converted

_SAMPLE_ROWS = 2_000
_SUSPECT_SPANS = 4
# More than the outliers that a column may have.
_EXTREME = 23


@storable('odd_cells')
@dataclass(frozen=True)
class OddCells:
    """Marks such as -999 become gaps, and absurd values are clipped.

    An honest value loses little: a gap is flagged, and a clipped value is
    still the largest.

    Attributes:
        column: A name in the table, or a place in ``x``.
    """

    column: str | int
    marks: tuple[float, ...]
    low: float
    high: float

    @classmethod
    def of(cls, column: str | int, values: np.ndarray) -> 'OddCells | None':
        """``None`` for a column that has no such cells."""
        values = values[~np.isnan(values)].astype(np.float64)
        # A short mark, such as -1, bends no scale, and is often a real value.
        marks = [x for x in find_marks(values) if is_mark(x, short_too=False)]
        values = values[~np.isin(values, marks)]
        rows, is_absurd = find_outliers(values)
        if is_absurd:
            usual = np.delete(values, rows)
            return cls._around(column, usual.min(), usual.max(), marks)
        return cls(column, tuple(marks), -np.inf, np.inf) if marks else None

    @classmethod
    def of_days(cls, column: str, days: np.ndarray) -> 'OddCells | None':
        first, last = np.divide(usual_span(days * DAY, True), DAY)
        clipped = cls._around(column, first, last, [])
        is_odd = (days < clipped.low) | (days > clipped.high)
        return clipped if is_odd.any() else None

    @classmethod
    def _around(
        cls, column: str | int, low: float, high: float, marks: list[float]
    ) -> 'OddCells':
        span = high - low
        return cls(column, tuple(marks), float(low - span), float(high + span))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        is_gap = np.isin(values, np.array(self.marks, values.dtype))
        return np.where(is_gap, np.nan, values.clip(self.low, self.high))

    def describe(self) -> str:
        name = self.column
        done = [f'{spell(mark)} is read as a gap' for mark in self.marks]
        if self.high < np.inf:
            done.append('values far from all the others are clipped')
        name = repr(name) if isinstance(name, str) else f'x[{name}]'
        return f'In {name}, {" and ".join(done)}.'


def find_odd_columns(
    x: np.ndarray, names: list[str] | None = None
) -> list[OddCells]:
    """The columns of ``[N, F]`` numbers that hold marks or absurd values."""
    if not x.size:
        return []
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    sample = np.sort(sample_evenly(x, _SAMPLE_ROWS), axis=0)
    filled = (~np.isnan(sample)).sum(0)
    first, last = np.take_along_axis(
        sample, np.outer([0.15, 0.85], filled).astype(int), 0
    )
    is_wide = (high - low > _SUSPECT_SPANS * (last - first)) & (last > first)
    # A long column's range is wide by chance alone. An absurd value is also
    # far beyond the most extreme few, so most columns need no sorting.
    inner = np.stack(
        [np.minimum(_EXTREME, filled // 2), filled - 1 - _EXTREME]
    )
    first, last = np.take_along_axis(sample, inner.clip(0), 0)
    is_wide &= ~(high - low <= _SUSPECT_SPANS * (last - first))
    is_large = np.maximum(-low, high) > 99
    found = [
        OddCells.of(names[place] if names else int(place), x[:, place])
        for place in np.flatnonzero(is_wide | is_large)
    ]
    return [*filter(None, found)]


def with_odd_cells_mended(x: Tensor, odd: list[OddCells]) -> Tensor:
    if not odd:
        return x
    dtype = x.dtype if x.dtype == torch.float32 else torch.float64
    x = converted(x.detach(), dtype, copy=True)
    for each in odd:
        column = x[:, int(each.column)]
        column.copy_(torch.from_numpy(each(column.cpu().numpy())))
    return x
