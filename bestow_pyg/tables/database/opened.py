"""One table's cells, opened through the reader of single tables."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bestow_pyg.tables.database.frames import (
    as_pandas,
    held_type,
    with_native_types,
)
from bestow_pyg.tables.database.keys import Ids, read_ids
from bestow_pyg.tables.database.layout import Layout
from bestow_pyg.tables.database.repeats import LongParser
from bestow_pyg.tables.database.sources import refuse_credentials
from bestow_pyg.tables.files import load
from bestow_pyg.tables.headers import cut, with_header
from bestow_pyg.tables.ids import without_totals
from bestow_pyg.tables.notes import WARNING, Notes, count, quote
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.parsing import Conventions, Parser
from bestow_pyg.tables.sheets import Sheet, first_rows

PROPOSED, CATALOGUE = 'proposed', 'from the catalogue'


@dataclass
class OpenTable:
    """A table's cells, and what has been decided about them so far.

    Attributes:
        is_written: Whether it is a text file or a workbook, whose columns
            have no types.
        is_from_sql: Whether it is a database's. There, as in SQLite, a link
            of text may point to a key of numbers.
        features: The user's matrix, if any.
        origins: Where the key, the links and the time came from, for those
            that the user did not give.
        time_choices: The columns that could be the time.
    """

    name: str
    parser: Parser
    layout: Layout
    is_written: bool
    is_from_sql: bool = False
    features: Any = None
    origins: dict[str, str] = field(default_factory=dict)
    time_choices: list[str] = field(default_factory=list)
    _ids: dict[str, Ids] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sheet.cells)

    @property
    def sheet(self) -> Sheet:
        return self.parser.sheet

    @property
    def columns(self) -> list[str]:
        return list(self.sheet.cells.columns)

    @cached_property
    def nested_columns(self) -> list[str]:
        return [
            name
            for name, column in self.sheet.cells.items()
            if held_type(column) in ('vectors', 'documents')
        ]

    def ids(self, name: str) -> Ids:
        if name not in self._ids:
            is_typed = not (self.is_written or self.is_from_sql)
            self._ids[name] = read_ids(self.parser, name, is_typed)
        return self._ids[name]

    def own_ids(self, name: str) -> pd.Index:
        """A column of ids, in the type that its source gives it."""
        if self.is_written:
            ids = self.ids(name)
            return ids.values[ids.codes].rename(name)
        return pd.Index(self.sheet.cells[name])

    def decide(self, origin: str, **fields: Any) -> None:
        self.layout = replace(self.layout, **fields)
        self.origins.update(dict.fromkeys(fields, origin))


class TableNotes(Notes):
    """Passes each note on to the database's, with its table named."""

    def __init__(self, name: str, notes: Notes) -> None:
        self.name, self.notes = name, notes

    def append(self, message: str) -> None:
        if (named := self._named(message)) not in self.notes:
            self.notes.append(named)

    def warn(self, message: str) -> None:
        if WARNING + (named := self._named(message)) not in self.notes:
            self.notes.warn(named)

    def _named(self, message: str) -> str:
        return message if self.name in message else f'{self.name}: {message}'


def open_sheet(
    name: str,
    source: Any,
    anchors: list[str],
    notes: Notes,
    given: Options,
    earlier: Options,
) -> tuple[Sheet, bool]:
    """The table under the header that holds one of ``anchors``.

    It may have no rows. Also returns whether its columns came with types.
    """
    refuse_credentials(source, f'The source of {quote(name)}')
    if isinstance(source, str | os.PathLike):
        # The note on which sheet was opened would only repeat the path.
        is_sheet = not os.path.exists(source) and '#' in os.fspath(source)
        told = Notes() if is_sheet else notes
        encoding = given.encoding or earlier.encoding
        sheet = load(
            source, name, told, encoding, given.separator, earlier.separator
        )
        if is_sheet:
            sheet = replace(sheet, name=os.path.basename(source))
    elif (frame := as_pandas(source)) is not None:
        sheet = replace(load(frame, name, notes), name=name)
    else:
        came = 'missing' if source is None else f'a {type(source).__name__}'
        raise TypeError(
            f'The source of {quote(name)} is {came}. Expected a pandas, '
            f'Polars or Arrow frame, or the path of a file.'
        )
    if sheet.has_names:
        sheet = replace(sheet, cells=with_native_types(sheet.cells))
        if sheet.cells.empty:
            return cut(sheet, None, notes), True
        filled = with_header(sheet, anchors, notes)
        if skipped := len(sheet.cells) - len(filled.cells):
            notes.warn(
                f'{sheet.name}: skipped {count(skipped, "row")} with every '
                f'cell empty. To keep such rows, give the table a key.'
            )
        return filled, True
    if len(top := first_rows(sheet)) == 1:
        return cut(sheet, next(iter(top)), notes), False
    sheet = with_header(sheet, anchors, notes)
    return without_totals(sheet, None, notes), False


def make_parser(
    sheet: Sheet, notes: Notes, given: Options, earlier: Options
) -> Parser:
    usual = Conventions()
    if earlier.separator == sheet.separator:
        usual = Conventions(earlier.decimal, earlier.date_order)
    told = Conventions(given.decimal, given.date_order)
    return LongParser(sheet, notes, told, usual)
