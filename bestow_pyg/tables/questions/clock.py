"""When a question is asked, and until when its events are recorded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bestow_pyg.data.time.parsing import Times, common_kind
from bestow_pyg.data.time.spans import spell_time
from bestow_pyg.data.time.strays import usual_span
from bestow_pyg.tables.labels.periods import Period, zone_of
from bestow_pyg.tables.notes import option
from bestow_pyg.tables.survey.as_of import read_as_of
from bestow_pyg.tables.survey.opened import OpenTable

# Events may well fall silent for so many of their longest pauses, and a
# window may lack this share of its length.
_PAUSES = 2
_MISSING_SHARE = 0.05


@dataclass(frozen=True)
class QuestionClock:
    """Times in seconds, or in the source's own numbers.

    Attributes:
        known: Until when the source shows what happened.
        recorded: Until when no event in the table means that there was none.
        zone: That of the events' times, if they have one.
        slack: How long after the last row the source may still be complete.
    """

    as_of: float
    known: float
    recorded: float
    zone: Any
    slack: float
    is_looking_back: bool = False

    def looking_back(
        self, as_of: float | None, is_exact: bool
    ) -> 'QuestionClock':
        """The clock of an earlier question, whose outcomes are now known."""
        if as_of is None:
            raise ValueError(
                'This model was saved by an earlier release, which did not '
                'record when its question was asked. Fit it again.'
            )
        known = self.known + self.slack * (not is_exact)
        return replace(self, as_of=as_of, known=known, is_looking_back=True)


def set_clock(
    tables: Mapping[str, OpenTable],
    dated: OpenTable,
    entities: Iterable[str],
    horizon: Any,
    given: Any,
) -> QuestionClock:
    """By default a question is asked at the end of the whole database.

    Args:
        dated: The table that has the events' times.
        entities: The tables that ``by`` links to.
        given: The user's ``as_of``.
    """
    times = {x: tables[x].read_time() for x in tables if tables[x].roles.time}
    common_kind(times.values())
    own = times[dated.name]
    if own.kind is None:
        raise ValueError(f'{own.subject} is empty. Each event needs its time.')
    zone = zone_of(dated.sheet.cells[dated.roles.time], own)
    spans = {x: _span(tables[x], times[x]) for x in times if times[x].kind}
    first, last = spans[dated.name]
    pause, part = _longest_pause(own, first, last), _small_part(own, horizon)
    quiet = max(_PAUSES * pause, part)
    # A calendar or a price list runs ahead, while what entities do cannot.
    sources = {*entities, dated.name}
    end = max(
        spans[name][1]
        for name in spans
        if spans[name][1] <= last + quiet
        or any(x.parent in sources for x in tables[name].roles.links or ())
    )

    def spell(time: float) -> str:
        return spell_time(time, own.is_date)

    if given is None:
        as_of, recorded = end, last + quiet
        advice = (
            f'If it is out of date, update it or pass '
            f'{option("as_of", repr(spell(last)))}. If there were no such '
            f'events, pass as_of={spell(end)!r}.'
        )
    else:
        as_of, recorded = read_as_of(given, dated), end + quiet
        advice = 'Update the tables, or leave as_of out.'
        if as_of <= first:
            raise ValueError(
                f'as_of is {spell(as_of)}, which leaves nothing to learn '
                f'from: {dated.name} runs from {spell(first)} to '
                f'{spell(last)}. Pass a later time.'
            )
    if as_of > recorded:
        dated.notes.warn(
            f'{dated.name} ends at {spell(last)}, long before the question '
            f'is asked at {spell(as_of)}. No labels are made for the time '
            f'between. {advice}'
        )
    # Where every day has events, a whole day without any is a missing day.
    return QuestionClock(as_of, as_of, recorded, zone, min(0.9 * pause, part))


def quiet_time(times: Times, horizon: Any) -> float:
    """How long after the last of these events no event still means none."""
    pause = _longest_pause(times, -np.inf, np.inf)
    return max(_PAUSES * pause, _small_part(times, horizon))


def _span(table: OpenTable, times: Times) -> tuple[float, float]:
    if table.roles.time in table.roles.known_upfront:
        return np.nanmin(times.seconds), np.nanmax(times.seconds)
    return usual_span(times.seconds, times.is_date)


def _longest_pause(times: Times, first: float, last: float) -> float:
    seconds = times.seconds[(times.seconds >= first) & (times.seconds <= last)]
    return float(np.diff(np.sort(seconds)).max(initial=0))


def _small_part(times: Times, horizon: Any) -> float:
    length = Period.read(horizon, times, 'horizon').least
    unit = np.timedelta64(1, 's') if times.is_date else 1
    return _MISSING_SHARE * float(length / unit)
