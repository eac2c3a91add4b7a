"""How a database was read, kept so that a later one is read the same way."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bestow_pyg.tables.database.layout import Layout
from bestow_pyg.tables.nodes import align
from bestow_pyg.tables.notes import Notes, listing
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.sheets import Sheet
from bestow_pyg.tables.times import TimeKind


@dataclass(frozen=True)
class SavedTable:
    """One table as it was read.

    Attributes:
        layout: Its ``column_types`` name each column that was learnt from.
        needed: The columns that a later table must have.
        optional: Those that it may have, such as the target.
        unused: Those that were left out.
        num_features: The width of its ``features``, or 0.
        categories: The values of each category column that has few.
    """

    layout: Layout
    needed: list[str]
    optional: list[str]
    unused: list[str]
    num_features: int
    separator: str | None
    decimal: str | None
    date_order: str | None
    encoding: str | None
    categories: dict[str, list[str]]

    @property
    def habits(self) -> Options:
        return Options(
            separator=self.separator,
            decimal=self.decimal,
            date_order=self.date_order,
            encoding=self.encoding,
        )

    def align(self, sheet: Sheet, notes: Notes) -> Sheet:
        """A later table's columns, under the names that the fit knew."""
        expected = Options(
            target=self.optional,
            column_types=self.layout.column_types,
            link_by=self.needed,
            drop=self.unused,
        )
        sheet = align(sheet, expected, Options(), notes)
        absent = [name for name in self.optional if name not in sheet.cells]
        known_at = [name for name in absent if name == self.layout.known_at]
        if absent == self.optional:
            # Rows to predict have no label, nor a time when it is known.
            absent = known_at
        elif known_at:
            raise ValueError(
                f'{sheet.name} has labels, but lacks {listing(known_at)}, '
                f'which says when each became known. Add that column.'
            )
        cells = sheet.cells.assign(**dict.fromkeys(absent, float('nan')))
        return replace(sheet, cells=cells)


@dataclass(frozen=True)
class Saved:
    """As a dict, a database's ``table_options``. It holds no path or URL.

    Attributes:
        table: The table to predict.
        class_names: The classes as text.
        class_values: The same, as the source held them.
    """

    tables: dict[str, SavedTable]
    table: str | None = None
    targets: list[str] = field(default_factory=list)
    task: str | None = None
    class_names: list[str] = field(default_factory=list)
    class_values: list[object] = field(default_factory=list)
    unlabelled: list[str] | None = None
    time_kind: TimeKind | None = None
    sample_weight: str | None = None

    def as_dict(self) -> dict[str, Any]:
        values: list[object] = [
            value if isinstance(value, str | int | float) else name
            for name, value in zip(
                self.class_names, self.class_values, strict=True
            )
        ]
        return {
            'kind': 'database',
            **asdict(replace(self, class_values=values)),
        }

    @classmethod
    def from_dict(cls, like: Mapping[str, Any]) -> 'Saved':
        if isinstance(like, Mapping):
            # A fit from events keeps its question beside these.
            like = like.get('database', like)
        if not isinstance(like, Mapping) or like.get('kind') != 'database':
            raise ValueError(
                'like must be the table_options of a model that was fitted on '
                'a database. For one fitted on a node table, use read_tables.'
            )
        tables = {
            name: SavedTable(
                **{**table, 'layout': Layout.from_dict(table['layout'])}
            )
            for name, table in like['tables'].items()
        }
        rest = {k: v for k, v in like.items() if k not in ('kind', 'tables')}
        return cls(tables, **rest)
