"""A source's tables, opened, and what has been decided about them so far."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.sizes import is_long
from bestow_pyg.data.time.parsing import Times
from bestow_pyg.tables.cells.keys import Ids, check_key, read_ids
from bestow_pyg.tables.cells.names import as_names
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import FileFormat, Sheet
from bestow_pyg.tables.cells.times import read_time
from bestow_pyg.tables.cells.vectors import widths_of
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.schema.event_labels import EventLabels
from bestow_pyg.tables.schema.roles import Roles, referenced
from bestow_pyg.tables.schema.stored import (
    NodeTableSpec,
    SourceSchema,
    TableSpec,
    TargetSpec,
)
from bestow_pyg.tables.sources.files import as_sheet, open_source
from bestow_pyg.tables.sources.frames import object_kind
from bestow_pyg.tables.sources.headers import with_header
from bestow_pyg.tables.sources.totals import without_totals
from bestow_pyg.utils.ranges import as_run

PROPOSED, CATALOGUE = 'proposed', 'from the catalogue'


@dataclass
class OpenTable:
    """A table's cells, and the roles of its columns.

    Attributes:
        saved: The same table of an earlier source, if this is a later one.
        is_from_sql: Whether it is a database's. There, as in SQLite, a link
            of text may point to a key of numbers.
        features: The user's matrix, if any.
        is_declared: Whether the user named its key or links, with its source.
        origins: Where the key, the links and the time came from, for those
            that the user did not give.
        time_choices: The columns that could be the time.
        inputs: The columns to learn from. A type of ``None`` is inferred.
        link_types: The columns that ``link_nearest`` and ``link_by`` read,
            with their default types.
        is_cut: Whether ``as_of`` hides some of its rows.
    """

    name: str
    parser: Parser
    roles: Roles
    saved: TableSpec | None = None
    is_from_sql: bool = False
    features: Any = None
    is_declared: bool = False
    origins: dict[str, str] = field(default_factory=dict)
    time_choices: list[str] = field(default_factory=list)
    inputs: dict[str, ColumnType | None] = field(default_factory=dict)
    link_types: dict[str, ColumnType] = field(default_factory=dict)
    is_cut: bool = False
    _ids: dict[str, Ids] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sheet.cells)

    @property
    def sheet(self) -> Sheet:
        return self.parser.sheet

    @property
    def notes(self) -> Notes:
        return self.parser.notes

    @property
    def columns(self) -> list[str]:
        return list(self.sheet.cells.columns)

    @property
    def has_typed_ids(self) -> bool:
        """Whether the source chose its ids' types, so that they must agree."""
        return self.sheet.is_frame and not self.is_from_sql

    @cached_property
    def nested_columns(self) -> list[str]:
        return [
            name
            for name, column in self.sheet.cells.items()
            if object_kind(column) in ('vectors', 'documents')
        ]

    def set_sheet(self, sheet: Sheet) -> None:
        self.parser, self._ids = self.parser.on(sheet), {}

    def ids(self, name: str) -> Ids:
        if name not in self._ids:
            self._ids[name] = read_ids(self.parser, name, self.has_typed_ids)
        return self._ids[name]

    def own_ids(self, name: str) -> pd.Index:
        """A column of ids, in the type that its source gives it."""
        if self.sheet.is_frame:
            return pd.Index(self.sheet.cells[name])
        ids = self.ids(name)
        return ids.values[ids.codes].rename(name)

    def read_key(self) -> pd.Index | None:
        """The rows' ids. Raises unless each row has its own."""
        if not (key := self.roles.key):
            return None
        check_key(self.sheet, key, [*map(self.ids, key)])
        parts = [*map(self.own_ids, key)]
        if is_long(len(self)) and parts[0].dtype == np.int64:
            run = as_run(parts[0].to_numpy())
            if isinstance(run, slice):
                parts[0] = pd.RangeIndex(run.start, run.stop, name=key[0])
        return pd.MultiIndex.from_arrays(parts) if parts[1:] else parts[0]

    def read_time(self) -> Times:
        name = str(self.roles.time)
        return read_time(self.parser, name, self.roles.column_types.get(name))

    def decide(self, origin: str, **fields: Any) -> None:
        self.roles = replace(self.roles, **fields)
        self.origins.update(dict.fromkeys(fields, origin))


@dataclass(frozen=True)
class Survey:
    """A source's tables, and what is to be predicted.

    Attributes:
        split: The column of the predicted table that holds its split.
        masks: That split, or the one of a separate table.
        ids: The rows' ids, for each table that has any.
        labels: As in :class:`SourceSchema`, like the four that follow.
        text_ids: A node table's ids as text, which is how edges name them.
    """

    tables: dict[str, OpenTable]
    predicted: str | None = None
    target: TargetSpec = field(default_factory=TargetSpec)
    split: str | None = None
    masks: dict[str, np.ndarray] | None = None
    ids: dict[str, pd.Index] = field(default_factory=dict)
    labels: EventLabels | None = None
    entities: str | None = None
    asked_at: float | None = None
    value_tables: list[str] = field(default_factory=list)
    node_table: NodeTableSpec | None = None
    text_ids: pd.Index | None = None

    def label_columns(self, table: OpenTable) -> list[str]:
        """Its targets, and the columns that say how to use them."""
        if table.name != self.predicted:
            return []
        return [*self.target.columns, *as_names(self.split)]

    def referenced(self, table: OpenTable) -> list[str]:
        return referenced(table.name, (x.roles for x in self.tables.values()))

    def is_relation(self, table: OpenTable) -> bool:
        """Whether the rows of a database's table are edges."""
        links = (x for t in self.tables.values() for x in t.roles.links or ())
        return (
            not table.roles.key
            and len(table.roles.links or ()) == 2
            and table.name not in {self.predicted, *(x.parent for x in links)}
        )


def header_names(
    roles: Roles, like: SourceSchema | None, name: str, target: TargetSpec
) -> list[str]:
    """The names by which a table's header is told from the rows above it."""
    names = [*(roles.key or ()), *roles.link_columns, *roles.time_columns]
    names += [*roles.column_types, *target.names, 'id']
    if like is not None:
        known = like.known_columns(name)
        names += [*known, *widths_of(known)]
    return names


def open_named(
    name: str,
    source: Any,
    header: list[str],
    notes: Notes,
    given: FileFormat,
    earlier: FileFormat,
    unread: Collection[str] = (),
) -> Sheet:
    """One table of several, which messages call ``name``. It may be empty."""
    is_path = isinstance(source, str | os.PathLike)
    # The note on which sheet was opened would only repeat the path.
    is_sheet = is_path and '#' in str(source) and not os.path.exists(source)
    told = Notes() if is_sheet else notes
    sheet = as_sheet(
        open_source(source, name, told, given, earlier, unread, header)
    )
    if is_sheet or not is_path:
        name = os.path.basename(source) if is_sheet else name
        sheet = replace(sheet, name=name)
    sheet = with_header(sheet, header, notes, may_be_empty=True)
    return sheet if sheet.is_frame else without_totals(sheet, None, notes)
