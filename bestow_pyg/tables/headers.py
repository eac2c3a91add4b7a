"""Where a table starts, and which column a name means."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells import is_filled, spell, spell_value
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.sheets import COMMENT_MARKS, Sheet, first_rows


def fold(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    text = unicodedata.normalize('NFKC', str(name)).casefold()
    return re.sub(r'[\W_]+', '', text) or text.strip()


def match_column(names: Iterable[str], wanted: object) -> str | None:
    """The one name that is ``wanted``, exactly or in another spelling."""
    names = list(names)
    if str(wanted) in names:
        return str(wanted)
    alike = [name for name in names if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def find_column(sheet: Sheet, wanted: object, purpose: str) -> str:
    names = sheet.cells.columns
    if str(wanted) in names:
        return str(wanted)
    if found := match_column(names, wanted):
        return found
    close = get_close_matches(str(wanted), names, n=1)
    advice = f' Did you mean {quote(close[0])}?' if close else ''
    if len(names) == 1 and sheet.separator:
        advice = f' To split them, pass {option("separator", "CHARACTER")}.'
    raise ValueError(
        f'{sheet.name} has no column {quote(wanted)} {purpose}. Its columns '
        f'are {listing(names)}.{advice}'
    )


def find_header(sheet: Sheet, names: Sequence[str | None]) -> int | None:
    """The fullest top row with one of ``names``, else the first full row."""
    rows = first_rows(sheet)
    if not rows:
        return None
    # A table's first column often has no name.
    widths = {n: 1 + sum(map(bool, row[1:])) for n, row in rows.items()}
    usual = Counter(widths.values()).most_common(1)[0][0]
    for name in map(fold, filter(None, names)):
        named = [n for n, row in rows.items() if name in map(fold, row)]
        best = max(named, key=widths.__getitem__, default=None)
        if best is not None and widths[best] > usual / 2:
            return best
    return next(number for number in rows if widths[number] >= usual)


def with_header(
    sheet: Sheet, names: Sequence[str | None], notes: Notes
) -> Sheet:
    """The table under the header that holds one of ``names``."""
    header = None if sheet.has_names else find_header(sheet, names)
    table = cut(sheet, header, notes)
    if table.cells.empty:
        raise ValueError(
            f'{sheet.name} has no rows of data. Expected a row of column '
            f'names, then one row for each node.'
        )
    is_data = all(re.fullmatch(r'-?[\d.,]+', name) for name in table.cells)
    if header and is_data and not set(names) & set(table.cells):
        raise ValueError(
            f'{sheet.name} starts with numbers '
            f'({listing(table.cells, limit=3)}). Add a first row that names '
            f'the columns.'
        )
    return table


def cut(sheet: Sheet, header: int | None, notes: Notes) -> Sheet:
    """Names the columns after row ``header``, and keeps the data below it."""
    cells = sheet.cells
    if sheet.has_names:
        names = list(cells.columns)
    elif header is None:
        names = [''] * cells.shape[1]
    else:
        names = cells.loc[header].tolist()
        if above := sum(number < header for number in first_rows(sheet)):
            notes.append(
                f'{sheet.name}: the column names are in row {header}; '
                f'skipped {count(above, "row")} above it.'
            )
        cells = cells.loc[header + 1 :]
    names = [spell_value(name) for name in names]
    filled = np.zeros(cells.shape, dtype=bool)
    for position, (_, column) in enumerate(cells.items()):
        filled[:, position] = _holds_something(column)
    rows = filled.any(axis=1)
    if sheet.separator and header is not None:
        rows &= ~_ragged_comments(sheet, header, filled)
    keep = [
        position
        for position, name in enumerate(names)
        if name or filled[rows, position].any()
    ]
    names = [names[position] or f'column {position + 1}' for position in keep]
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(
            f'{sheet.name} has more than one column named '
            f'{listing(repeated)}. Give each column its own name.'
        )
    cells = cells.iloc[np.flatnonzero(rows), keep].set_axis(names, axis=1)
    return replace(sheet, cells=cells, has_names=True)


def _holds_something(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.StringDtype):
        return is_filled(column.fillna('').str.strip())
    if column.dtype == object:
        return np.array([spell_value(value) != '' for value in column], bool)
    return column.notna().to_numpy()


def _ragged_comments(
    sheet: Sheet, header: int, filled: np.ndarray
) -> np.ndarray:
    """Which rows are comments. Raises if any other has the wrong width."""
    names, cells = sheet.cells.loc[header], sheet.cells.loc[header + 1 :]
    width = names.notna().sum()
    last_named = np.flatnonzero(is_filled(spell(names)))[-1]
    ragged = cells.iloc[:, last_named].isna().to_numpy()
    ragged = (ragged | filled[:, width:].any(axis=1)) & filled.any(axis=1)
    for number, row in cells[ragged].iterrows():
        if not row.iloc[0].startswith(COMMENT_MARKS):
            raise ValueError(
                f'{sheet.name}, row {number} has '
                f'{count(row.notna().sum(), "cell")} (the first is '
                f'{quote(row.iloc[0])}), but row {header} names '
                f'{count(width, "column")}. Mend or delete the row; a cell '
                f'with {sheet.separator!r} in it needs quotes. If that is not '
                f'the separator, pass {option("separator", "CHARACTER")}.'
            )
    return ragged
