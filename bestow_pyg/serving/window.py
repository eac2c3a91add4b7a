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
from bestow_pyg.serving.held.cells import (
    Cells,
    from_plain,
    join,
    size_of,
    take,
    to_plain,
)
from bestow_pyg.serving.held.intake import Intake, features_of
from bestow_pyg.serving.held.matching import Hubs, match_held
from bestow_pyg.serving.held.table import LABEL, NUMBER
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.stacking.inference.shift.columns import ColumnProfile
from bestow_pyg.stacking.inference.shift.profile import as_table

_ROWS = 500
# Of each other table, as many rows are kept of those that came with them.
_LINKED_ROWS = 10_000
# The columns are compared again after this many rows.
_ROWS_BETWEEN_LOOKS = 100
_NOT_KEPT = LABEL, NUMBER, 'held_out', 'embedding'


class Window:
    """Each row counts once, however often it was asked for. It is thread-safe.

    Args:
        saved: From :meth:`to_plain`.
    """

    def __init__(self, intake: Intake, saved: Any = ({}, 0, {})) -> None:
        tables, self._num_unseen, warned = saved
        self._intake, self._lock = intake, threading.Lock()
        self._parts = {name: [from_plain(x)] for name, x in tables.items()}
        # By subject, how many more rows may pass before it is named again.
        self._warned: dict[str, int] = dict(warned)

    def add(self, tables: dict[str, Cells]) -> pd.DataFrame | None:
        """Now and then, returns the shifts in the rows' own columns."""
        predicted = self._intake.predicted
        with self._lock:
            for name, cells in tables.items():
                kept = {k: v for k, v in cells.items() if k not in _NOT_KEPT}
                self._parts.setdefault(name, []).append(kept)
            self._num_unseen += size_of(tables[predicted])
            if (count := self._num_unseen) < _ROWS_BETWEEN_LOOKS:
                return None
            found = self._own_findings(self._tables()[predicted])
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

    def to_plain(self) -> Any:
        with self._lock:
            tables = {x: to_plain(y) for x, y in self._tables().items()}
            return tables, self._num_unseen, dict(self._warned)

    def _tables(self) -> dict[str, Cells]:
        for name, parts in self._parts.items():
            cells = join(parts)
            is_last = ~pd.Index(cells[KEY]).duplicated(keep='last')
            most = _ROWS if name == self._intake.predicted else _LINKED_ROWS
            parts[:] = [take(cells, np.flatnonzero(is_last)[-most:])]
        return {name: parts[0] for name, parts in self._parts.items()}

    def _own_findings(self, cells: Cells) -> pd.DataFrame:
        model = self._intake.model
        if model.profile is None:
            return as_table([])
        features = model.schema.with_gaps(features_of(cells))
        blocks = model.schema.encode(features, torch.device('cpu'))
        rows = torch.arange(size_of(cells), device='cpu')
        now = ColumnProfile.of_blocks(features, blocks, rows)
        scored = model.profile
        own = {name: scored.values[name] for name in now.values}
        gaps = {name: scored.gaps[name] for name in now.gaps}
        return as_table([*replace(scored, values=own, gaps=gaps).changes(now)])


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
