"""Where a table starts, and which of its rows are data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells.names import normalize_name
from bestow_pyg.tables.cells.sheets import COMMENT_MARKS, Sheet, first_rows
from bestow_pyg.tables.cells.text import is_filled, to_text, value_to_text
from bestow_pyg.tables.notes import Notes, count, listing, option, quote

_NUMBER = re.compile(r'[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?')
_DATE = re.compile(r'\d+[-/.]\d+[-/.]\d+.*')


def find_header(sheet: Sheet, names: Sequence[str | None]) -> int | None:
    """The top row with the most of ``names``, else the first full row."""
    rows = first_rows(sheet)
    if not rows:
        return None
    # A table's first column often has no name.
    widths = {n: 1 + sum(map(bool, row[1:])) for n, row in rows.items()}
    usual = Counter(widths.values()).most_common(1)[0][0]
    first = next(number for number in rows if widths[number] >= usual)
    wanted = {*map(normalize_name, filter(None, names))}
    hits = {
        number: len(wanted.intersection(map(normalize_name, set(row))))
        for number, row in rows.items()
        if widths[number] > usual / 2
    }
    best = max(hits, key=lambda number: (hits[number], widths[number]))
    # One name may be chance: ID is also Idaho, and a target's name a word.
    is_chance = (
        hits[best] == 1
        and best > first
        and not _heads_numbers(rows, best)
        and (_holds_data(rows, best) or _heads_table(rows, first, best))
    )
    return best if hits[best] and not is_chance else first


def _numeric_columns(rows: dict[int, list[str]], header: int) -> list[int]:
    below = [row for number, row in rows.items() if number > header]
    filled = ([*filter(None, column)] for column in zip(*below, strict=True))
    return [
        place
        for place, cells in enumerate(filled)
        if sum(map(_is_value, cells)) > 0.8 * len(cells)
    ]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _heads_numbers(rows: dict[int, list[str]], number: int) -> bool:
    """Whether the row has only words, and some above columns of numbers."""
    row = rows[number]
    is_wordy = not any(map(_is_value, row))
    return is_wordy and any(row[p] for p in _numeric_columns(rows, number))


def _heads_table(rows: dict[int, list[str]], first: int, later: int) -> bool:
    """Whether row ``first`` has names, and a table runs on to ``later``."""
    names = rows[first]
    return (
        len(set(names)) == len(names)
        and not any(map(_is_value, names))
        and all(number in rows for number in range(first, later))
    )


def _holds_data(rows: dict[int, list[str]], number: int) -> bool:
    """Whether the row looks like those below it, and not like their names."""
    row, numeric = rows[number], _numeric_columns(rows, number)
    values = [row[place] for place in numeric if row[place]]
    if not values or not all(map(_is_value, values)):
        return False
    below = [cells for other, cells in rows.items() if other > number]
    if len(set(values)) < len(values) or any(
        cell and any(cells[place] == cell for cells in below)
        for place, cell in enumerate(row)
        if place not in numeric
    ):
        return True
    # Columns may be named by years, dates, wavelengths or their places.
    if any(_DATE.fullmatch(value) for value in values):
        return not all(_DATE.fullmatch(value) for value in values)
    numbers = pd.to_numeric(pd.Series(values), errors='coerce')
    is_series = (
        numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    )
    are_years = numbers.between(1800, 2200).all() and not (numbers % 1).any()
    are_places = numbers.tolist() == [*range(len(numbers))]
    return not (are_years or are_places or (is_series and len(numbers) > 3))


def with_header(
    sheet: Sheet,
    names: Sequence[str | None],
    notes: Notes,
    may_be_empty: bool = False,
) -> Sheet:
    """The table under the header that holds the most of ``names``."""
    header = None if sheet.has_names else find_header(sheet, names)
    if may_be_empty and _has_only_names(sheet):
        return apply_header(sheet, header, notes)
    if header is not None:
        _check_is_header(sheet, header, names)
    table = apply_header(sheet, header, notes)
    if table.cells.empty:
        raise ValueError(
            f'{sheet.name} has no rows of data. Expected a row of column '
            f'names, and at least one row below it.'
        )
    if sheet.has_names and (skipped := len(sheet.cells) - len(table.cells)):
        notes.warn(
            f'{sheet.name}: skipped {count(skipped, "row")} with every cell '
            f'empty. To keep such rows, give the table a column of ids.'
        )
    return table


def _has_only_names(sheet: Sheet) -> bool:
    if sheet.has_names:
        return sheet.cells.empty
    return len(first_rows(sheet)) == 1


def _check_is_header(
    sheet: Sheet, header: int, names: Sequence[str | None]
) -> None:
    rows = first_rows(sheet)
    cells = [cell for cell in rows[header] if cell]
    if {*map(normalize_name, filter(None, names))}.intersection(
        map(normalize_name, cells)
    ):
        return
    all_numbers = all(_NUMBER.fullmatch(cell) for cell in cells)
    if all_numbers or _holds_data(rows, header):
        raise ValueError(
            f'{sheet.name}: the first row looks like data and not like a '
            f'header ({listing(cells, limit=4)}). Add a first row that names '
            f'the columns. If these are their names, pass one of them as '
            f'{option("id_column")}.'
        )


def apply_header(
    sheet: Sheet, header: int | None, notes: Notes, renames: bool = False
) -> Sheet:
    """Names the columns after row ``header``, and keeps the data below it.

    A repeated name is an error, unless ``renames`` lets it be numbered.
    """
    cells = sheet.cells
    if sheet.has_names:
        names = cells.columns.tolist()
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
    given, names = names, [value_to_text(name) for name in names]
    is_named = all(names) and given == names and len({*names}) == len(names)
    # With a full first column, no row is empty.
    if (
        sheet.has_names
        and is_named
        and names
        and header is None
        and _holds_something(cells[names[0]]).all()
    ):
        return sheet
    filled = np.zeros(cells.shape, dtype=bool, order='F')
    for position, (_, column) in enumerate(cells.items()):
        filled[:, position] = _holds_something(column)
    rows = filled.any(axis=1)
    if sheet.separator and header is not None:
        rows &= ~_ragged_comments(sheet, header, filled)
        rows &= ~_repeated_headers(sheet, header, notes)
    keep = [
        position
        for position, name in enumerate(names)
        if name or (filled[:, position] & rows).any()
    ]
    names = [names[position] or f'column {position + 1}' for position in keep]
    if renames:
        names = [
            f'{name} ({place + 1})' if name in names[:place] else name
            for place, name in enumerate(names)
        ]
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(
            f'{sheet.name} has more than one column named '
            f'{listing(repeated)}. Give each column its own name.'
        )
    if not rows.all() or len(keep) < cells.shape[1]:
        cells = cells.iloc[np.flatnonzero(rows), keep]
    return replace(sheet, cells=cells.set_axis(names, axis=1), has_names=True)


def _holds_something(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.StringDtype):
        return is_filled(to_text(column))
    if column.dtype == object:
        return np.array(
            [
                isinstance(v, list | np.ndarray) or value_to_text(v) != ''
                for v in column
            ],
            bool,
        )
    return ~pd.isna(column.array)


def _repeated_headers(sheet: Sheet, header: int, notes: Notes) -> np.ndarray:
    """The rows that repeat the header, as files joined end to end do."""
    names, cells = (
        sheet.cells.loc[header].dropna(),
        sheet.cells.loc[header + 1 :],
    )
    if len(names) < 2 or any(map(_is_value, names)):
        return np.zeros(len(cells), bool)
    repeats = np.ones(len(cells), bool)
    for place, name in names.items():
        repeats &= (cells[place] == name).to_numpy(bool, na_value=False)
        if not repeats.any():
            return repeats
    notes.append(
        f'{sheet.name}: skipped the header, where it is repeated in '
        f'{count(repeats.sum(), "row")}.'
    )
    return repeats


def _ragged_comments(
    sheet: Sheet, header: int, filled: np.ndarray
) -> np.ndarray:
    """Which rows are comments. Raises if any other has the wrong width."""
    names, cells = sheet.cells.loc[header], sheet.cells.loc[header + 1 :]
    width = names.notna().sum()
    last_named = np.flatnonzero(is_filled(to_text(names)))[-1]
    ragged = cells.iloc[:, last_named].isna().to_numpy()
    ragged = (ragged | filled[:, width:].any(axis=1)) & filled.any(axis=1)
    for number, row in cells[ragged].iterrows() if ragged.any() else ():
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
