"""A row for each entity, time and step, with its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.time.parsing import Times
from bestow_pyg.data.time.spans import spell_time
from bestow_pyg.tables.cells.text import value_to_text
from bestow_pyg.tables.labels.periods import (
    Period,
    check_size,
    check_span,
    in_zone,
    started_by,
    to_ticks,
    warn_of_one_window,
)
from bestow_pyg.tables.labels.windows import summarise
from bestow_pyg.tables.notes import Notes, listing, option, quote
from bestow_pyg.tables.questions.clock import QuestionClock
from bestow_pyg.tables.questions.events import Entities, QuestionEvents
from bestow_pyg.tables.schema.event_labels import EventLabels


@dataclass(frozen=True)
class Cutoffs:
    """The times that a question's windows lie between, as ticks.

    Attributes:
        known_at: When the window that ends at each is known.
        origins: The places of those that have rows; the last is to predict.
    """

    bounds: np.ndarray
    known_at: np.ndarray
    is_known: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(
        cls,
        period: Period,
        past: np.ndarray,
        steps: int,
        delay: float,
        clock: QuestionClock,
    ) -> 'Cutoffs':
        is_date = past.dtype.kind == 'M'
        later = period.after(past[-1], np.arange(1, steps + 1))
        bounds = np.append(past, later)
        known_at = bounds + _as_length(delay, is_date)
        is_known = known_at <= to_ticks(np.float64(clock.known), is_date)
        is_known &= bounds <= to_ticks(np.float64(clock.recorded), is_date)
        origins = np.flatnonzero(is_known[steps : len(past) - 1 + steps])
        origins = np.append(origins, len(past) - 1)
        return cls(bounds, known_at, is_known, origins)

    def pairs(
        self,
        starts: np.ndarray,
        whose_events: np.ndarray,
        ticks: np.ndarray,
        recent: Period | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each entity and bound that have rows, as two places.

        Args:
            starts: The tick from which each entity exists.
            recent: The question's ``active_within``.
        """
        bounds = self.bounds
        whose, when = started_by(starts, bounds[self.origins])
        when = self.origins[when]
        if recent is None:
            return whose, when
        since = recent.after(bounds, -1)[when]
        counts = summarise(
            whose_events, ticks, ticks, whose, since, bounds[when], 'count'
        )
        return whose[counts > 0], when[counts > 0]


def make_rows(
    question: EventLabels,
    entities: Entities,
    events: QuestionEvents,
    clock: QuestionClock,
    notes: Notes,
) -> pd.DataFrame:
    """The ``by`` columns, the time, any step, the label and its known_at.

    A past time has rows only if all its steps have passed, so that the
    latest rows, which validate, look as far ahead as those to predict.
    """
    times, steps = events.times, question.steps
    is_date = times.is_date
    usable = (entities.of_events >= 0) & ~np.isnan(times.seconds)
    whose_events = entities.of_events[usable]
    ticks = to_ticks(times.seconds[usable], is_date)
    now = to_ticks(np.float64(clock.as_of), is_date)

    if clock.is_looking_back and ticks.min() > now:
        raise ValueError(
            f'{question.events} begins after the question was asked. Expected '
            f'the earlier events too, which say whom it was about.'
        )
    period = Period.read(question.horizon, times, 'horizon', clock.zone)
    check_span(period, ticks.min(), now, question.horizon, times)
    past = period.bounds(ticks.min(), now)
    warn_of_one_window(past, notes)
    check_size(steps)
    cutoffs = Cutoffs.of(period, past, steps, events.delay, clock)
    bounds, known_at = cutoffs.bounds, cutoffs.known_at
    is_known, origins = cutoffs.is_known, cutoffs.origins
    if clock.is_looking_back and not is_known[len(past)]:
        raise ValueError(_describe_wait(known_at[len(past)], times, clock))
    if len(origins) == 1:
        raise ValueError(_describe_short_history(question, events))

    recent = None
    if question.active_within is not None:
        recent = Period.read(
            question.active_within, times, 'active_within', clock.zone
        )
    # An entity that never exists starts after the last bound.
    starts = np.clip(entities.starts, times.seconds[usable].min() - 1, None)
    starts = to_ticks(np.fmin(starts, clock.as_of + 1), is_date)
    whose, when = cutoffs.pairs(starts, whose_events, ticks, recent)
    is_asked = when == origins[-1]
    if is_asked.all() or not is_asked.any():
        raise ValueError(_describe_nobody(question, is_asked, times, clock))

    check_size(len(whose) * steps)
    step = np.tile(np.arange(1, steps + 1), len(whose))
    whose, when, is_asked = (x.repeat(steps) for x in (whose, when, is_asked))
    values = events.values[usable]
    counted = ~np.isnan(values)
    label = summarise(
        whose_events[counted],
        ticks[counted],
        values[counted],
        whose,
        bounds[when + step - 1],
        bounds[when + step],
        'any' if question.is_yes_or_no else question.how,
    )
    if question.how == 'none':
        label = 1 - label
    label[~is_known[when + step]] = np.nan

    frame = entities.ids.take(whose).reset_index(drop=True)
    own = {
        'as_of': as_cells(bounds, times, clock.zone).array[when],
        'step': step if steps > 1 else None,
        question.target_name: pd.Series(
            label, dtype='Int64' if question.is_yes_or_no else float
        ),
        'known_at': as_cells(known_at, times, clock.zone).array[when + step],
    }
    for name, column in own.items():
        if column is not None:
            frame[free_name(name, frame)] = column
    # The mean of no events is neither a label nor a row to predict.
    return frame[is_asked | ~np.isnan(label)]


def free_name(name: str, taken: Any) -> str:
    while name in taken:
        name += '_'
    return name


def _as_length(seconds: float, is_date: bool) -> Any:
    return np.timedelta64(round(seconds * 1e6), 'us') if is_date else seconds


def as_cells(ticks: np.ndarray, times: Times, zone: Any) -> pd.Series:
    """The ticks as the same kind of time that the events have."""
    moments = in_zone(ticks, zone)
    if times.kind == 'day' and (moments == moments.dt.normalize()).all():
        return moments.dt.date
    return moments


def _describe_wait(due: Any, times: Times, clock: QuestionClock) -> str:
    due = value_to_text(as_cells(np.array([due]), times, clock.zone)[0])
    return (
        f'The outcomes are not in: the first are known at {due}, and the '
        f'events end before that. Give a later source. If this one is '
        f'complete until then, pass {option("as_of", repr(due))}.'
    )


def _describe_short_history(
    question: EventLabels, events: QuestionEvents
) -> str:
    needs = f'{question.steps} steps of ' * (question.steps > 1)
    late = ', and the delay until they are known,' * bool(events.delay)
    return (
        f'The events of {question.events} span too little for {needs}the '
        f'horizon {quote(question.horizon)}{late} to have passed even once. '
        f'Use a shorter horizon, fewer steps, or more history.'
    )


def _describe_nobody(
    question: EventLabels,
    is_asked: np.ndarray,
    times: Times,
    clock: QuestionClock,
) -> str:
    now = spell_time(clock.as_of, times.is_date)
    when = f'early enough before {now}' if is_asked.any() else f'at {now}'
    if question.active_within is not None:
        return (
            f'No {listing(question.by)} has an event within '
            f'{quote(question.active_within)} {when}, so there is nobody to '
            f'ask about. Lengthen {option("active_within", "LENGTH")}.'
        )
    return (
        f'No {listing(question.by)} exists {when}, by the time column of the '
        f'table that it links to. If that column does not say when a row '
        f'began, name another, or give that table time=False.'
    )
