"""Parses what a table holds beside its key and links.

Every table comes through here: of a first source, of a later one, or of a few
new rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.columns.spellings import match_spellings
from bestow_pyg.data.time.parsing import TimeKind, Times
from bestow_pyg.tables.assembly.matrices import read_matrix
from bestow_pyg.tables.cells import vectors
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.times import check_times, read_known_at, read_time
from bestow_pyg.tables.notes import Notes, count, listing, quote
from bestow_pyg.tables.schema.roles import Roles
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.survey.opened import OpenTable

_FEW_CATEGORIES = 100
# Fewer rows than this may lack a value by chance.
_MIN_ROWS = 20


@dataclass(frozen=True)
class Contents:
    """A table's typed columns, its matrix and its times.

    Attributes:
        link_columns: Those that ``link_nearest`` and ``link_by`` read.
        declared: What the user says is known, as a store's attributes.
    """

    columns: pd.DataFrame
    types: dict[str, ColumnType]
    link_columns: pd.DataFrame
    known_later: list[str]
    x: torch.Tensor | None
    time: Times | None
    known_at: Times | None
    declared: dict[str, Any]

    @property
    def categories(self) -> dict[str, list[str]]:
        """The values of each category column that has few."""
        found = {
            name: self.columns[name].cat.categories
            for name, kind in self.types.items()
            if kind == 'category'
        }
        return {
            name: values.tolist()
            for name, values in found.items()
            if len(values) <= _FEW_CATEGORIES
        }

    def node_store(self, always_table: bool = False) -> dict[str, Any]:
        """The attributes that the rows have as nodes."""
        store: dict[str, Any] = {}
        if self.types or always_table:
            store = {'table': self.columns, 'column_types': dict(self.types)}
        if self.x is not None:
            store['x'] = self.x
        for name, times in ('time', self.time), ('known_at', self.known_at):
            if times is not None:
                store[name] = torch.from_numpy(times.seconds)
        if self.known_later:
            store['known_later'] = list(self.known_later)
        return store | self.declared

    def edge_store(self, ends: np.ndarray) -> dict[str, Any]:
        """The attributes that the rows have as edges.

        Args:
            ends: ``[2, rows]``. A row with an end of -1 is left out.
        """
        rows, own = np.flatnonzero(ends.min(axis=0) >= 0), self.node_store()
        store = {'edge_index': torch.from_numpy(ends.take(rows, 1)).long()}
        if 'table' in own:
            store['edge_table'] = self.columns.take(rows).reset_index(
                drop=True
            )
            store['edge_column_types'] = own['column_types']
        names = {'x': 'edge_attr', 'time': 'edge_time', 'known_at': 'known_at'}
        for name in filter(own.__contains__, names):
            store[names[name]] = own[name].to_dense()[torch.from_numpy(rows)]
        if 'known_later' in own:
            store['known_later'] = own['known_later']
        return store | self.declared


def read_contents(table: OpenTable) -> Contents:
    time, known_at = _read_times(table)
    parser, inputs = table.parser, table.inputs
    if table.saved is None:
        parser, inputs = _expand_vectors(table)
    columns, types = {}, {}
    for name in dict.fromkeys([*inputs, *table.link_types]):
        told = inputs.get(name) or table.roles.column_types.get(name)
        types[name] = told or table.link_types.get(name) or parser.infer(name)
        columns[name] = parser.parse(name, types[name], strict=told is None)
        if table.saved and name in table.saved.categories:
            known = table.saved.categories[name]
            columns[name] = _with_known_spellings(columns[name], known)
    arrays = {name: column.array for name, column in columns.items()}
    parsed = pd.DataFrame(arrays, index=range(len(table)))
    empty = [name for name in inputs if pd.isna(arrays[name]).all()]
    left_out = _report_empty(table, empty)
    names = [name for name in inputs if name not in left_out]
    return Contents(
        parsed if names == list(columns) else parsed[names],
        {name: types[name] for name in names},
        parsed[list(table.link_types)]
        if table.link_types
        else parsed.iloc[:, :0],
        [*filter(table.roles.is_known_later, names)],
        read_matrix(table),
        time,
        known_at,
        _declared(table.roles, names),
    )


def settle_time_kind(
    contents: Iterable[Contents], like: SourceSchema | None, notes: Notes
) -> TimeKind | None:
    """The kind of all the times. Raises unless it is that of ``like``."""
    times = [x for each in contents for x in (each.time, each.known_at) if x]
    if like is not None:
        times.append(Times(np.empty(0), like.time_kind, "the model's time"))
    return check_times(times, notes)


def _declared(roles: Roles, names: list[str]) -> dict[str, Any]:
    upfront = [*filter(roles.is_known_upfront, names)]
    upfront += ['time'] * (roles.time in roles.known_upfront)
    said = {'known_upfront': upfront, 'timeless': roles.is_timeless}
    return {name: value for name, value in said.items() if value}


def _read_times(table: OpenTable) -> tuple[Times | None, Times | None]:
    roles, parser = table.roles, table.parser
    time = table.read_time() if roles.time else None
    if time is not None and (empty := np.isnan(time.seconds).sum()):
        table.notes.warn(
            f'{table.sheet.name}: the time {quote(roles.time)} is empty in '
            f'{count(empty, "row")}. A dated fit hides such an event or '
            f'label, and shows any other row always. Fill in the times.'
        )
    if roles.known_at is None:
        return time, None
    if time is None and table.saved and roles.known_at_is_column:
        # Rows that a Predictor holds already need not repeat their time.
        return None, read_time(parser, str(roles.known_at))
    return time, read_known_at(parser, roles.known_at, time)


def _expand_vectors(
    table: OpenTable,
) -> tuple[Parser, dict[str, ColumnType | None]]:
    """A parser and the inputs, with each vector as columns of numbers."""
    sheet = table.sheet
    inputs: dict[str, ColumnType | None] = {}
    for name, kind in table.inputs.items():
        if (
            kind not in (None, 'number')
            or name in table.link_types
            or not vectors.holds_vectors(sheet, name)
        ):
            inputs[name] = kind
            continue
        parts = vectors.expand(sheet, name)
        table.notes.append(
            f'{quote(name)} holds vectors, read as {parts.shape[1]} numbers.'
        )
        sheet = replace(sheet, cells=sheet.cells.join(parts))
        inputs.update(dict.fromkeys(parts, 'number'))
    return table.parser.on(sheet), inputs


def _report_empty(table: OpenTable, empty: list[str]) -> set[str]:
    """Returns the empty columns to leave out. A later table keeps its own."""
    if table.saved is None:
        if empty:
            table.notes.append(f'Left out, being empty: {listing(empty)}.')
        return set(empty)
    lost = [name for name in empty if not table.roles.is_known_later(name)]
    if lost and len(table) >= _MIN_ROWS:
        table.notes.warn(
            f'{table.sheet.name} has only gaps in {listing(lost)}, which the '
            f'model learned from, so the predictions will be worse.'
        )
    return set()


def _with_known_spellings(column: pd.Series, known: list[str]) -> pd.Series:
    """The categories, in the spellings that the fit knew."""
    spellings = match_spellings(column.cat.categories, known)
    if not spellings:
        return column
    text = column.astype(column.cat.categories.dtype)
    return text.replace(spellings).astype('category')
