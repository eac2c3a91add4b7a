"""The held events of an ``EventLabels``, and the labels that they give."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bestow_pyg.data.keyed import SOURCE, TARGET
from bestow_pyg.data.time.parsing import Times
from bestow_pyg.data.time.strays import find_strays
from bestow_pyg.serving.held.cells import Cells, size_of
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.labels import read_labels
from bestow_pyg.serving.held.table import no_rows
from bestow_pyg.serving.held.tables import HeldTables
from bestow_pyg.tables.assembly.typed import node_type
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import named_sheet
from bestow_pyg.tables.labels.horizons import read_values
from bestow_pyg.tables.labels.periods import Period, to_ticks
from bestow_pyg.tables.labels.windows import summarise
from bestow_pyg.tables.notes import UnsaidNotes, listing
from bestow_pyg.tables.questions.events import find_clock
from bestow_pyg.tables.questions.filters import meet_where
from bestow_pyg.tables.questions.parents import (
    Ancestor,
    find_ancestors,
    find_inherited,
)
from bestow_pyg.tables.schema.roles import ForeignKey
from bestow_pyg.tables.survey.opened import OpenTable


@dataclass(frozen=True, eq=False)
class _Filled(Ancestor):
    """An ancestor whose table has only the rows of some events."""

    places: np.ndarray | None = None

    def per_event(self, cells: np.ndarray, missing: object) -> np.ndarray:
        return np.append(cells, np.array(missing, cells.dtype))[self.places]


class HeldEvents:
    """Follows the links from a question's events to their times and entities.

    Attributes:
        link: The one that says whose event it is.
        entities: The table that it leads to.
    """

    def __init__(self, intake: Intake) -> None:
        schema = intake.options
        assert schema is not None and schema.labels is not None
        self._intake, self._question = intake, (question := schema.labels)
        tables = {
            name: OpenTable(
                name,
                _parser(
                    name, pd.DataFrame(columns=schema.known_columns(name))
                ),
                spec.roles,
                spec,
            )
            for name, spec in schema.tables.items()
        }
        self._ancestors = ancestors = find_ancestors(tables, question.events)
        self._clock = find_clock(ancestors)
        by = [find_inherited(ancestors, x, '') for x in question.by]
        self._owner, columns = by[0][0], {column for _, column in by}
        self.link = next(
            link
            for link in self._owner.table.roles.links or ()
            if {*link.columns} == columns
        )
        self.entities = tables[self.link.parent]
        self._used, self._lacking = {self._clock, self._owner}, []
        self._late: set[Ancestor] = set()
        names = [x[0] for group in question.where for x in group]
        for name in filter(None, [*names, question.value]):
            try:
                ancestor, column = find_inherited(ancestors, name, '')
            except ValueError:
                self._lacking.append(name)
                continue
            self._used.add(ancestor)
            if ancestor.table.roles.is_known_later(column):
                self._late.add(ancestor)
            if column not in self._held_columns(ancestor.table):
                self._lacking.append(name)
        for each in reversed(ancestors):
            if each in self._used and each.child:
                self._used.add(each.child)

    @property
    def tables(self) -> set[str]:
        """The held tables that the labels follow from."""
        used = [self.entities, *(x.table for x in self._used)]
        return {*map(self._name, used)}

    @property
    def dated(self) -> str:
        """The held table that has the events' times."""
        return self._name(self._clock.table)

    def delay(self, held: HeldTables) -> float:
        """The longest that a cell of a label comes after its event."""
        longest = 0.0
        for owner in self._late:
            table = held.tables[self._name(owner.table)]
            events = self._descend(held, owner, table.all_rows())
            cells = table.take(self._ascend(held, owner, events))
            if (known := cells.get('known_at')) is not None:
                waits = known - self.keys_and_times(held, events)[1]
                waits[find_strays(known, self._intake.dates)] = np.nan
                longest = float(np.nanmax(waits, initial=longest))
        return longest

    def of_entities(self, held: HeldTables, keys: np.ndarray) -> np.ndarray:
        owner = self._owner
        table = held.tables[self._name(owner.table)]
        found = table.rows_with(keys, self._title(owner.table, self.link))[1]
        return self._descend(held, owner, found)

    def labels(
        self, held: HeldTables, rows: Cells, bounds: np.ndarray
    ) -> np.ndarray:
        question = self._question
        events = self.of_entities(
            held, np.unique(rows[f'link {self.link.name}'])
        )
        filled: dict[Ancestor | None, Ancestor] = {}
        for each in filter(self._used.__contains__, self._ancestors):
            parents = self._ascend(held, each, events)
            distinct = np.unique(parents[parents >= 0])
            frame = self.frame(held, each.table, distinct)
            filled[each] = _Filled(
                replace(each.table, parser=_parser(each.table.name, frame)),
                filled.get(each.child),
                each.link,
                np.where(parents < 0, -1, distinct.searchsorted(parents)),
            )
        ancestors, values = [*filled.values()], np.ones(len(events))
        if len(events) and not self._lacking:
            if question.value is not None:
                source, name = find_inherited(ancestors, question.value, '')
                values = read_values(source.table, name)
                values = source.per_event(values, np.nan)
            values = np.where(meet_where(ancestors, question), values, np.nan)
        how = 'any' if question.is_yes_or_no else question.how
        whose = self.keys_and_times(held, events)
        if (
            self._lacking
            and self.summarise(rows, bounds, *whose, values).any()
        ):
            raise ValueError(
                f'That needs labels to be made from {question.events}, but '
                f'they read {listing(self._lacking)}, which the model does '
                f'not keep. Read the new tables with like=, and build a new '
                f'Predictor on them; or fit again without dropping it.'
            )
        labels = self.summarise(rows, bounds, *whose, values, how)
        labels = 1 - labels if question.how == 'none' else labels
        intake = self._intake
        given = labels.astype(int) if question.is_yes_or_no else labels
        table = held.tables[intake.predicted]
        return read_labels(intake.model, {'y': given}, table)

    def summarise(
        self,
        rows: Cells,
        bounds: np.ndarray,
        keys: np.ndarray,
        times: np.ndarray,
        values: np.ndarray,
        how: str = 'count',
    ) -> np.ndarray:
        """These events' ``values``, in the window of each row of labels."""
        dates, question = self._intake.dates, self._question
        moments = rows['node_id'][len(question.by)]
        clock = Times(rows['time'], 'date' if dates else 'number', 'as_of')
        zone = getattr(moments.dtype, 'tz', None)
        period = Period.read(question.horizon, clock, 'horizon', zone)
        step = np.ones(size_of(rows), int)
        if question.steps > 1:
            step = rows['node_id'][len(question.by) + 1].to_numpy(int)
        start = to_ticks(rows['time'], dates)
        # A month after a month's last day need not be the next of the bounds.
        at = pd.Index(bounds).get_indexer(start)
        is_bound = (at >= 0) & (at + step < len(bounds))
        start, end = (
            np.where(
                is_bound, bounds[(at + x) * is_bound], period.after(start, x)
            )
            for x in (step - 1, step)
        )
        own = rows[f'link {self.link.name}']
        entities = pd.Index(np.unique(own))
        whose = entities.get_indexer(keys)
        counted = (whose >= 0) & ~np.isnan(times) & ~np.isnan(values)
        return summarise(
            whose[counted],
            to_ticks(times[counted], dates),
            values[counted],
            entities.get_indexer(own),
            start,
            np.minimum(end, to_ticks(rows['known_at'], dates)),
            how,
        )

    def events_of(
        self, held: HeldTables, rows: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The entities and the times of the events that read ``rows``."""
        events = [no_rows()] + [
            self._descend(held, each, rows[self._name(each.table)])
            for each in self._used
            if self._name(each.table) in rows
        ]
        return self.keys_and_times(held, np.unique(np.concatenate(events)))

    def keys_and_times(
        self, held: HeldTables, events: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        keys, times = np.zeros(len(events), 'u8'), np.full(len(events), np.nan)
        owner, clock = self._owner.table, self._clock.table
        rows = self._ascend(held, self._owner, events)
        own = held.tables[self._name(owner)].keys[
            self._title(owner, self.link)
        ]
        keys[rows >= 0] = own.values[rows[rows >= 0]]
        rows = self._ascend(held, self._clock, events)
        cells = held.tables[self._name(clock)].take(rows[rows >= 0])
        times[rows >= 0] = cells.get('time', np.nan)
        return keys, times

    def _descend(
        self, held: HeldTables, ancestor: Ancestor, rows: np.ndarray
    ) -> np.ndarray:
        """The events that lead to these rows of ``ancestor``."""
        if (child := ancestor.child) is None or ancestor.link is None:
            return rows
        title = self._title(child.table, ancestor.link)
        children = held.children(self._name(child.table), title, rows)
        return self._descend(held, child, children)

    def _ascend(
        self, held: HeldTables, ancestor: Ancestor, events: np.ndarray
    ) -> np.ndarray:
        """Each event's row of ``ancestor``, or -1."""
        if (child := ancestor.child) is None or ancestor.link is None:
            return events
        rows = self._ascend(held, child, events).copy()
        title = self._title(child.table, ancestor.link)
        rows[rows >= 0] = held.parents(
            self._name(child.table), title, rows[rows >= 0]
        )
        return rows

    def frame(
        self, held: HeldTables, table: OpenTable, rows: np.ndarray
    ) -> pd.DataFrame:
        cells = held.tables[self._name(table)].take(rows)
        frame = cells.get('table', pd.DataFrame(index=range(len(rows))))
        ids = enumerate(table.roles.key or ())
        frame = frame.assign(**{x: cells['node_id'][at] for at, x in ids})
        for link in filter(_holds_key, table.roles.links or ()):
            found = held.parents(
                self._name(table), self._title(table, link), rows
            )
            parents = held.tables[node_type(link.parent)].take(
                found[found >= 0]
            )
            named = parents['node_id'].set_axis(np.flatnonzero(found >= 0))
            for at, column in enumerate(link.columns):
                if column not in frame:
                    frame[column] = named[at].convert_dtypes()
        return frame

    def _held_columns(self, table: OpenTable) -> list[str]:
        columns = table.saved.columns if table.saved else ()
        links = filter(_holds_key, table.roles.links or ())
        linked = [column for link in links for column in link.columns]
        return [*columns, *(table.roles.key or ()), *linked]

    def _name(self, table: OpenTable) -> str:
        if (name := node_type(table.name)) in self._intake.layouts:
            return name
        source, target = (node_type(x.parent) for x in table.roles.links or ())
        return f'{source}/{table.name}/{target}'

    def _title(self, table: OpenTable, link: ForeignKey) -> str:
        if node_type(table.name) in self._intake.layouts:
            return f'link {link.name}'
        return (SOURCE, TARGET)[(table.roles.links or []).index(link)]


def _holds_key(link: ForeignKey) -> bool:
    return not link.parent_columns


def _parser(name: str, frame: pd.DataFrame) -> Parser:
    return Parser(named_sheet(name, frame), UnsaidNotes())
