"""The latest rows that a Predictor has answered, and whether they shifted."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.keyed import KEY
from bestow_pyg.learners.base import Resources
from bestow_pyg.serialization.plain import from_plain, to_plain
from bestow_pyg.serving.held.cells import (
    Cells,
    features_of,
    join,
    size_of,
    take,
)
from bestow_pyg.serving.held.forgetting import without_missing_parents
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.matching import Hubs, match_held
from bestow_pyg.serving.held.table import LABEL, NUMBER
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.stacking.inference.shift.columns import ColumnProfile, Finding
from bestow_pyg.stacking.inference.shift.profile import as_table

_ROWS = 500
# Of each other table, as many rows are kept of those that came with them.
_LINKED_ROWS = 10_000
# The columns are compared again after this many rows.
_ROWS_BETWEEN_LOOKS = 100
_PERIODS = 24
# A column, and the verb of a finding about it.
_Move = tuple[str, str]
_Moves = dict[_Move, np.ndarray]
_NOT_KEPT = LABEL, NUMBER, 'held_out', 'embedding'


class Window:
    """Each row counts once, however often it was asked for. It is thread-safe.

    Args:
        saved: From :meth:`to_plain`.
    """

    def __init__(
        self, intake: Intake, held: HeldTables, saved: Any = None
    ) -> None:
        if saved is None:
            saved = {}, 0, {}, {x: held.next_number(x) for x in held.tables}
        # Rows from the numbers in `_starts` on have come by an update.
        tables, self._num_unseen, warned, self._starts = saved
        self._intake, self._lock = intake, threading.Lock()
        self._parts = {name: [from_plain(x)] for name, x in tables.items()}
        # By subject, how many more rows may pass before it is named again.
        self._warned: dict[str, int] = dict(warned)
        self._usual: dict[str, _Moves] = {}
        profile = None if intake.is_of_links else intake.model.profile
        self._linked = {
            name: each
            for each in (profile.tables if profile else ())
            for name, is_later in [each.table]
            if each.drift and name in held.tables and not is_later
        }

    def add(
        self, tables: dict[str, Cells], held: HeldTables
    ) -> pd.DataFrame | None:
        """Now and then, returns the shifts in the columns."""
        predicted = self._intake.predicted
        with self._lock:
            for name, cells in tables.items():
                kept = {k: v for k, v in cells.items() if k not in _NOT_KEPT}
                self._parts.setdefault(name, []).append(kept)
            self._num_unseen += size_of(tables[predicted])
            if (count := self._num_unseen) < _ROWS_BETWEEN_LOOKS:
                return None
            found = self._findings(held)
            warned = {
                x: n - count for x, n in self._warned.items() if n > count
            }
            is_new = not {*found['subject']} <= warned.keys()
            if is_new:
                warned = dict.fromkeys(found['subject'], _ROWS)
            self._num_unseen, self._warned = 0, warned
        return found if is_new else None

    def forget(
        self, keys: dict[str, np.ndarray], gone: dict[str, Cells]
    ) -> None:
        """Drops the rows with these keys, or the cells of ``gone``."""
        intake = self._intake
        with self._lock:
            tables = self._tables()
            dropped = {name: [each] for name, each in keys.items()}
            for name, cells in gone.items():
                dropped.setdefault(name, []).append(cells[KEY])
                # A row that had no id when it was asked for is named so.
                dropped[name].append(intake.content_keys(name, cells))
            for name, cells in tables.items():
                layout, is_gone = (
                    intake.layouts[name],
                    np.zeros(size_of(cells), bool),
                )
                named = {KEY: name}
                if layout.needs_parents:
                    named |= {x: y.parent for x, y in layout.links.items()}
                for title, table in named.items():
                    for each in dropped.get(table, ()):
                        is_gone |= np.isin(cells[title], each)
                self._parts[name] = [take(cells, np.flatnonzero(~is_gone))]

    def check(
        self, held: HeldTables, hubs: Hubs, resources: Resources
    ) -> pd.DataFrame:
        """``model.check`` on the ``held`` rows and these, which are asked for.

        It writes to ``held``, which must be a fork.
        """
        intake, predicted = self._intake, self._intake.predicted
        with self._lock:
            tables = self._tables()
        if predicted not in tables or not size_of(tables[predicted]):
            return as_table([])
        edits: Edits = {
            name: held.tables[name].plan(cells, np.ones(size_of(cells), bool))
            for name, cells in tables.items()
        }
        for name, edit in edits.items():
            held.tables[name].apply(edit, ExitStack())
        held = held.compacted()
        matched = match_held(intake, held, hubs, resources).matched
        asked = torch.zeros_like(matched.rows.known)
        asked[held.tables[predicted].match(tables[predicted][KEY])] = True
        return replace(
            matched, rows=replace(matched.rows, asked=asked)
        ).check()

    def to_plain(self, held: HeldTables) -> Any:
        with self._lock:
            tables = without_missing_parents(self._tables(), held)
            tables = {name: to_plain(x) for name, x in tables.items()}
            return tables, self._num_unseen, dict(self._warned), self._starts

    def _tables(self) -> dict[str, Cells]:
        for name, parts in self._parts.items():
            cells = join(parts)
            is_last = ~pd.Index(cells[KEY]).duplicated(keep='last')
            most = _ROWS if name == self._intake.predicted else _LINKED_ROWS
            parts[:] = [take(cells, np.flatnonzero(is_last)[-most:])]
        return {name: parts[0] for name, parts in self._parts.items()}

    def _findings(self, held: HeldTables) -> pd.DataFrame:
        """Of the answered rows, and of the linked tables' latest rows."""
        intake, tables = self._intake, self._tables()
        found = self._unusual(intake.predicted, tables[intake.predicted], held)
        of_linked: dict[str, Finding] = {}
        for name in self._linked:
            parts = [held.tables[name].latest(_ROWS, self._starts[name])]
            if cells := tables.get(name):
                parts.append(take(cells, np.arange(size_of(cells))[-_ROWS:]))
            for part in filter(size_of, parts):
                for column, text, size in self._unusual(name, part, held):
                    subject = f'{intake.label(name)}.{column}'
                    of_linked.setdefault(subject, (subject, text, size))
        return as_table([*found, *of_linked.values()])

    def _unusual(
        self, name: str, cells: Cells, held: HeldTables
    ) -> list[Finding]:
        found, now = self._compared(name, cells)
        if not (found and self._intake.model.is_dated):
            return found
        if name not in self._usual:
            self._usual[name] = self._usual_moves(name, held)
        return [x for x in found if not _is_usual(x, now, self._usual[name])]

    def _compared(
        self, name: str, cells: Cells
    ) -> tuple[list[Finding], ColumnProfile]:
        model, linked = self._intake.model, self._linked.get(name)
        rows = torch.arange(size_of(cells), device='cpu')
        if linked:
            schema = model.stack.plan.paths.schemas[linked.table]
            features = schema.schema.with_gaps(features_of(cells))
            blocks = schema.encode(features)
        else:
            features = model.schema.with_gaps(features_of(cells))
            blocks = model.schema.encode(features, torch.device('cpu'))
        now = ColumnProfile.of_blocks(features, blocks, rows)
        if linked:
            # Held cells lack the columns that are derived, such as a weight.
            read = linked.drift.keys() & {*cells.get('table', ()), *cells}
            return [x for x in linked.of_later_rows(now) if x[0] in read], now
        if (scored := model.profile) is None:
            return [], now
        own = {name: scored.values[name] for name in now.values}
        gaps = {name: scored.gaps[name] for name in now.gaps}
        return [*replace(scored, values=own, gaps=gaps).changes(now)], now

    def _usual_moves(self, name: str, held: HeldTables) -> _Moves:
        """What short periods of the fit showed, with the values that they had.

        The latest rows of a stream may all be of one hour, or of one season.
        """
        cells = held.tables[name].all_cells()
        folds, moves = self._intake.model.time_folds, set()
        values: dict[str, np.ndarray] = {}
        times = cells.get('time', np.full(size_of(cells), np.inf))
        rows = np.argsort(times)[: (times <= folds.end).sum() if folds else 0]
        last = len(rows) - _ROWS_BETWEEN_LOOKS
        for start in np.linspace(0, last, _PERIODS * (last > 0), dtype=int):
            period = take(cells, rows[start : start + _ROWS_BETWEEN_LOOKS])
            found, then = self._compared(name, period)
            moves |= {*map(_move_of, found)}
            for column, each in then.values.items():
                values[column] = np.append(values.get(column, each), each)
        return {move: values.get(move[0], np.empty(0)) for move in moves}


def _is_usual(finding: Finding, now: ColumnProfile, usual: _Moves) -> bool:
    if (then := usual.get(move := _move_of(finding))) is None:
        return False
    if move[1] != 'has' or not len(then):
        return True
    low, high = np.quantile(then, [0.01, 0.99])
    middle, margin = np.median(now.values[move[0]]), (high - low) / 2
    return bool(low - margin <= middle <= high + margin)


def _move_of(finding: Finding) -> _Move:
    return finding[0], finding[1].partition(' ')[0]


def with_unnamed_rows_keyed(
    intake: Intake, tables: dict[str, Cells], unnamed: list[str]
) -> dict[str, Cells]:
    """Names rows by their cells, as each call gives out the same numbers."""
    tables = {name: dict(cells) for name, cells in tables.items()}
    for name in filter(tables.__contains__, unnamed):
        old, new = (
            pd.Index(tables[name][KEY]),
            intake.content_keys(name, tables[name]),
        )
        tables[name][KEY] = new
        for table, cells in tables.items():
            for title, link in intake.layouts[table].links.items():
                if link.parent == name:
                    places = old.get_indexer(cells[title])
                    cells[title] = np.where(
                        places < 0, cells[title], new[places]
                    )
                    cells[KEY] = intake.content_keys(table, cells)
    return tables
