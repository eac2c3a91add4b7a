"""Keeps the rows of an ``EventLabels`` those that the reader would make."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.data.keyed import KEY, RowReader
from bestow_pyg.data.time.parsing import Times
from bestow_pyg.data.time.strays import find_strays
from bestow_pyg.serving.held.cells import (
    Cells,
    hash_cells,
    is_missing,
    join,
    size_of,
    take,
)
from bestow_pyg.serving.held.events import HeldEvents
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.table import LABEL, NUMBER, Edit, no_rows
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.tables.labels.periods import Period, to_ticks
from bestow_pyg.tables.notes import listing
from bestow_pyg.tables.questions.clock import QuestionClock, quiet_time
from bestow_pyg.tables.questions.rows import Cutoffs, as_cells
from bestow_pyg.tables.survey.proposals.names import is_start

# The first event of a held entity is looked for among so many at first.
_EARLIEST = 64


class Relabeller:
    """Adds, recomputes and withdraws the rows of labels.

    Their cutoffs are counted back from ``now``, the time that is asked about.
    """

    def __init__(
        self, intake: Intake, reader: RowReader, held: HeldTables
    ) -> None:
        schema = intake.options
        assert schema is not None and schema.labels is not None
        self._intake, self._reader, self._schema = intake, reader, schema
        self._question = question = schema.labels
        self._events = events = HeldEvents(intake)
        self._title = f'link {events.link.name}'
        self._to = intake.layouts[intake.predicted].links[self._title]
        table = held.tables[intake.predicted]
        first = table.take(table.all_rows()[:1])
        moments = first['node_id'][len(question.by)]
        self._zone = zone = getattr(moments.dtype, 'tz', None)
        kind = intake.time_kind or ('date' if intake.dates else 'number')
        self._times = times = Times(first['time'], kind, 'as_of')
        self._period = Period.read(question.horizon, times, 'horizon', zone)
        self._recent = None
        if (recent := question.active_within) is not None:
            self._recent = Period.read(recent, times, 'active_within', zone)

    def __call__(
        self,
        held: HeldTables,
        edits: Edits,
        now: float,
        asked: np.ndarray | None = None,
    ) -> Edits:
        """``edits``, with those of the labels that follow from them.

        Args:
            asked: The keys of rows that must stay.
        """
        if self._events.tables.isdisjoint(edits):
            return edits
        return self._with_labels(held, edits, now, now, asked)

    def moved(self, held: HeldTables, old: float, now: float) -> Edits:
        """The edits after which the cutoffs are those of another time."""
        return self._with_labels(held, {}, old, now, None)

    def time_for(
        self, held: HeldTables, now: float, asked: np.ndarray
    ) -> float:
        """``now`` if its cutoffs have the ``asked`` times, or their last."""
        asked = np.unique(asked[~np.isnan(asked)])
        if (asked == now).all():
            return now
        for time in now, float(asked[-1]):
            cutoffs = self._cutoffs(held, time)
            origins = cutoffs.bounds[cutoffs.origins]
            if len(asked) == 1 and time != now:
                return time
            if np.isin(self._ticks(asked), origins).all():
                return time
        raise ValueError(
            f'These rows have {len(asked)} values of as_of that need '
            f'different earlier labels, since those are counted back from '
            f'as_of. Send each as_of in a call of its own.'
        )

    def is_recorded(self, held: HeldTables, time: float) -> bool:
        return time <= self._span(held, time)[1]

    def _with_labels(
        self,
        held: HeldTables,
        edits: Edits,
        old: float,
        now: float,
        asked: np.ndarray | None,
    ) -> Edits:
        events, to, predicted = self._events, self._to, self._intake.predicted
        after = held.fork()
        written = after.apply(edits, ExitStack())
        gone = {
            name: np.append(edit.removed, edit.replaced[edit.replaced >= 0])
            for name, edit in edits.items()
        }
        both = events.events_of(held, gone), events.events_of(after, written)
        keys, times = map(np.concatenate, zip(*both, strict=True))
        was, cutoffs = self._cutoffs(held, old), self._cutoffs(after, now)
        earlier = was.bounds[was.origins]
        parents = after.tables[to.parent]
        own_keys = parents.keys[to.parent_key].values
        waits = [x.known_at[-1] - x.bounds[-1] for x in (was, cutoffs)]
        is_redated = waits[0] != waits[1]
        origins = cutoffs.bounds[cutoffs.origins]
        if not is_redated and np.array_equal(earlier, origins):
            sent = own_keys[written.get(to.parent, no_rows())]
            touched = np.union1d(keys, sent)
        else:
            touched = np.unique(own_keys[parents.all_rows()])
        touched = touched[parents.find(touched, to.parent_key) >= 0]
        if not len(touched):
            return edits

        table, own = after.tables[predicted], edits.get(predicted, Edit())
        places = table.rows_with(touched, self._title)[1]
        rows = table.take(places)
        rows.setdefault(LABEL, np.full(len(places), np.nan, np.float32))
        whose, when, step = self._wanted(after, touched, cutoffs)
        wanted = _names(touched[whose], cutoffs.bounds[when], step)
        ticks = self._ticks(rows['time'])
        names = _names(rows[self._title], ticks, self._steps(rows))
        is_wanted, is_known = np.isin(names, wanted), ~is_missing(rows[LABEL])
        is_sent = np.isin(places, written.get(predicted, no_rows()))
        # A row at any other time is the user's own.
        is_free = np.isin(ticks, earlier) & ~is_sent
        if asked is not None:
            is_free &= ~np.isin(rows[KEY], asked)
        is_unwanted = is_free & ~is_wanted
        is_stale = is_wanted & ~is_known & (ticks < self._ticks(now))
        if len(keys) and len(known := np.flatnonzero(is_known & ~is_sent)):
            ones = np.ones(len(keys))
            counts = events.summarise(
                take(rows, known), cutoffs.bounds, keys, times, ones
            )
            is_stale[known] = counts > 0
        is_stale |= is_redated & is_wanted & is_known & ~is_sent
        is_stale &= ~is_unwanted
        parts = [take(rows, np.flatnonzero(is_stale))]
        # A row that was sent to be predicted need not have had its known_at.
        found = pd.Index(wanted).get_indexer(names[is_stale])
        due = _seconds(cutoffs.known_at)[when + step]
        known_at = parts[0]['known_at'].copy()
        fill = (is_redated | np.isnan(known_at)) & (found >= 0)
        known_at[fill] = due[found[fill]]
        parts[0]['known_at'] = known_at
        if (new := ~np.isin(wanted, names)).any():
            pick = touched[whose[new]], when[new], step[new]
            parts.append(self._new_rows(after, cutoffs, *pick))
        rows = join(parts)
        is_past = self._ticks(rows['time']) < self._ticks(now)
        is_past[: is_stale.sum()] = True
        if is_past.any():
            past = take(rows, np.flatnonzero(is_past))
            labels = events.labels(after, past, cutoffs.bounds)
            rows[LABEL] = rows[LABEL].copy()
            rows[LABEL][is_past] = labels
        # The mean of no events is neither a label nor a row to predict.
        is_empty = is_past & is_missing(rows[LABEL])
        is_empty[: is_stale.sum()] &= is_free[is_stale]
        is_unwanted[is_stale] = is_empty[: is_stale.sum()]
        rows = take(rows, np.flatnonzero(~is_empty))
        if own.cells:
            others = np.flatnonzero(~np.isin(own.cells[KEY], rows[KEY]))
            rows = join([take(own.cells, others), rows])
        edit = held.tables[predicted].plan(rows, np.ones(size_of(rows), bool))
        if not len(edit):
            edit = Edit()
        edit = replace(
            edit, removed=np.union1d(own.removed, places[is_unwanted])
        )
        return edits | {predicted: edit} if len(edit) else edits

    def _wanted(
        self, held: HeldTables, keys: np.ndarray, cutoffs: Cutoffs
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The place in ``keys``, the bound and the step of each row."""
        events, to, steps = self._events, self._to, self._question.steps
        whose, times = events.keys_and_times(
            held, events.of_entities(held, keys)
        )
        whose = keys.searchsorted(whose)[~np.isnan(times)]
        times = times[~np.isnan(times)]
        first = np.full(len(keys), np.inf)
        np.minimum.at(first, whose, times)
        entities, starts = events.entities, np.full(len(keys), -np.inf)
        if entities.name == self._schema.entities:
            starts = first
        elif column := entities.roles.time:
            table = held.tables[to.parent]
            own = table.take(table.find(keys, to.parent_key)).get('time')
            if own is not None:
                starts = np.where(np.isnan(own), -np.inf, own)
            if not is_start(column, entities.name, ()):
                starts = np.fmin(starts, first)
        bounds = _seconds(cutoffs.bounds)
        starts = self._ticks(starts.clip(bounds[0] - 1, bounds[-1]))
        whose, when = cutoffs.pairs(
            starts, whose, self._ticks(times), self._recent
        )
        step = np.tile(np.arange(1, steps + 1), len(whose))
        return whose.repeat(steps), when.repeat(steps), step

    def _new_rows(
        self,
        held: HeldTables,
        cutoffs: Cutoffs,
        keys: np.ndarray,
        when: np.ndarray,
        step: np.ndarray,
    ) -> Cells:
        """Rows without labels, read as if they had been sent."""
        events, to, name = self._events, self._to, self._intake.predicted
        link, by = events.link, len(self._question.by)
        found = held.tables[to.parent].find(keys, to.parent_key)
        parents = events.frame(held, events.entities, found)
        columns = [*(link.parent_columns or events.entities.roles.key or ())]
        if not {*columns} <= {*parents}:
            raise ValueError(
                f'That needs new rows of {name}, but {listing(columns)} of '
                f'{link.parent}, which names them, is not held. Read the new '
                f'tables with like=, and build a new Predictor on them.'
            )
        frame = parents[columns].set_axis(link.columns, axis=1)
        roles = self._schema.tables[str(self._schema.predicted)].roles
        time, steps = roles.time, (roles.key or [])[by + 1 :]
        bounds = as_cells(cutoffs.bounds, self._times, self._zone)
        frame[time] = bounds.array[when]
        frame = frame.assign(**dict.fromkeys(steps, step))
        sent = self._reader.read(frame, None, held, False)
        cells = self._intake.read(sent)[name]
        cells['known_at'] = _seconds(cutoffs.known_at)[when + step]
        cells[NUMBER] = held.next_number(name) + np.arange(len(keys))
        return self._intake.completed(name, cells)

    def _cutoffs(self, held: HeldTables, now: float) -> Cutoffs:
        first, recorded = self._span(held, now)
        past = self._period.bounds(*self._ticks([min(first, now), now]))
        clock = QuestionClock(now, now, recorded, self._zone, 0)
        steps, delay = self._question.steps, self._events.delay(held)
        return Cutoffs.of(self._period, past, steps, delay, clock)

    def _span(self, held: HeldTables, now: float) -> tuple[float, float]:
        """The first event's time, and until when events are recorded."""
        events, to = self._events, self._to
        times = self._usual_times(held, events.dated)
        if not len(rows := np.flatnonzero(~np.isnan(times))):
            return now, now
        order = np.argpartition(times[rows], min(_EARLIEST, len(rows)) - 1)
        first = now
        for part in np.split(rows[order], [_EARLIEST]):
            keys, own = events.events_of(held, {events.dated: part})
            is_held = held.tables[to.parent].find(keys, to.parent_key) >= 0
            if is_held.any():
                first = own[is_held].min()
                break
        if now <= (last := times[rows].max()):
            return first, now
        seen = replace(self._times, seconds=times[rows])
        quiet, end = quiet_time(seen, self._question.horizon), last
        sources = {to.parent, events.dated}
        for name in held.tables.keys() - {self._intake.predicted}:
            own = np.nanmax(self._usual_times(held, name), initial=last)
            parents = {x.parent for x in held.layouts[name].links.values()}
            if own <= last + quiet or parents & sources:
                end = max(end, own)
        return first, min(end + quiet, now)

    def _usual_times(self, held: HeldTables, name: str) -> np.ndarray:
        times = held.tables[name].times()
        if not np.isnan(times).all():
            times[find_strays(times, self._intake.dates)] = np.nan
        return times

    def _steps(self, rows: Cells) -> np.ndarray:
        if self._question.steps == 1:
            return np.ones(size_of(rows), int)
        return rows['node_id'][len(self._question.by) + 1].to_numpy(int)

    def _ticks(self, seconds: object) -> np.ndarray:
        return to_ticks(np.asarray(seconds, float), self._intake.dates)


def _seconds(ticks: np.ndarray) -> np.ndarray:
    if ticks.dtype.kind != 'M':
        return ticks.astype(float)
    return ticks.astype('M8[us]').astype(np.int64) / 1e6


def _names(
    keys: np.ndarray, ticks: np.ndarray, step: np.ndarray
) -> np.ndarray:
    return hash_cells([keys, ticks, step], len(keys))
