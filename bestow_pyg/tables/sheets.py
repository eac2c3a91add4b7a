"""A table's cells, before any of them has a meaning."""

from dataclasses import dataclass

import pandas as pd

from bestow_pyg.data.limits import MAX_COLUMNS
from bestow_pyg.tables.cells import spell_value

COMMENT_MARKS = ('#', '%')


@dataclass(frozen=True)
class Sheet:
    """A table's cells, indexed by the row numbers that its author sees."""

    name: str
    cells: pd.DataFrame
    has_names: bool = False
    separator: str | None = None

    @property
    def has_types(self) -> bool:
        """Whether the cells came with types, as a text file's do not."""
        return self.separator is None


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(
            f'{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. '
            f'Remove some, or pass them as a sparse data.x.'
        )


def first_rows(sheet: Sheet, limit: int = 100) -> dict[int, list[str]]:
    """The top rows that hold anything, as text, by row number."""
    top = sheet.cells.head(limit)
    rows = ([*map(spell_value, row)] for row in top.to_numpy(object))
    return {n: row for n, row in zip(top.index, rows, strict=True) if any(row)}
