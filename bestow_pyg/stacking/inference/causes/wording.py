"""Puts counts of linked rows in words, such as "last order 41 days ago"."""

import math
import re
from dataclasses import replace

import numpy as np

from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.time.spans import DAY, describe_span
from bestow_pyg.features.paths.columns import summarise
from bestow_pyg.features.paths.plan import COUNTS, HalfLives, PathColumns
from bestow_pyg.stacking.inference.causes.names import Counted

_ROUND_DAYS = 1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650
_ROUND_SPANS = 1, 60, 600, 3600, 21_600, *(DAY * x for x in _ROUND_DAYS)
# The log of a larger count, in float32, does not give the count back exactly.
_MAX_EXACT = 100_000
_COUNT = 'count', COUNTS


class CountWords:
    """Words for the ``counted`` rows of a row.

    Args:
        half_lives: Those of their history, if they are dated.
    """

    def __init__(
        self, counted: Counted, half_lives: HalfLives | None, dates: bool
    ) -> None:
        self._counted, self._dates, self._window = counted, dates, math.inf
        if half_lives and half_lives.times:
            # Three quarters of a decayed count lie within two half-lives.
            # The longest may span all the data, and so is not recent.
            self._window = _rounded(2 * half_lives.times[-2], self._dates)
        self._plan = PathColumns(
            counted.path,
            (counted.path[-1].far, False),
            (_COUNT,),
            half_lives
            and replace(half_lives, rows=(), times=(), longest_pause=math.inf),
        )

    def title(self, measure: str) -> str:
        """What is measured, such as "time since the last order"."""
        if measure == 'count':
            return f'number of {self._many}{self._so_far}'
        if measure == 'recent count':
            return f'{self._many} {self._lately}'
        return f'{measure} {self._one}'

    def describe(
        self, measure: str, graph: Graph, row: np.ndarray
    ) -> str | None:
        """``None`` where no single number would be true."""
        links = (graph.encoded.links(x) for x in self._counted.path)
        is_dated = self._plan.half_lives is not None
        if not is_dated and any(x.weight is not None for x in links):
            return None
        found = self._read(graph, row)
        count = round(found[_COUNT])
        if measure == 'count' or not count:
            return f'{self._number(count)}{self._so_far}'
        if measure == 'recent count':
            before = self._read(graph, row, np.array([self._window]))[_COUNT]
            return f'{self._number(count - round(before))} {self._lately}'
        if math.isnan(age := found[measure, COUNTS]):
            return None
        which = measure.split()[-1]
        return f'{which} {self._one} {describe_span(age, self._dates)} ago'

    def _read(
        self, graph: Graph, row: np.ndarray, lags: np.ndarray | None = None
    ) -> dict[tuple[str, int], float]:
        found = summarise(graph, self._plan, rows=row, lags=lags)
        return {key: float(x.double().expm1()) for key, x in found.items()}

    @property
    def _link(self) -> str:
        return f' by {self._counted.link}' if self._counted.link else ''

    @property
    def _one(self) -> str:
        return singular(self._counted.table) + self._link

    @property
    def _many(self) -> str:
        table = self._counted.table
        is_plural = table.lower().endswith('s')
        return (table if is_plural else f'{table} rows') + self._link

    @property
    def _so_far(self) -> str:
        return ' so far' if self._plan.half_lives else ''

    @property
    def _lately(self) -> str:
        span = describe_span(self._window, self._dates).removeprefix('1 ')
        return f'in the last {span}'

    def _number(self, count: int) -> str:
        if count < 2:
            return f'1 {self._one}' if count else f'no {self._many}'
        return f'{"about " * (count > _MAX_EXACT)}{count:,} {self._many}'


def singular(table: str) -> str:
    """One row of a table: "order" of ``orders``, "log row" of ``log``."""
    for ending, replacement in (
        (r'(?<=..[^aeiou])ies$', 'y'),
        (r'(?<=ss|ch|sh|.x)es$', ''),
        (r'(?<![sui])s$', ''),
    ):
        if (one := re.sub(ending, replacement, table)) != table:
            return one
    return f'{table} row'


def _rounded(span: float, dates: bool) -> float:
    if not dates:
        return float(f'{span:.1g}')
    return min(_ROUND_SPANS, key=lambda each: abs(math.log(each / span)))
