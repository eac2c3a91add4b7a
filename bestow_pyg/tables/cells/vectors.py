"""A vector in each cell, such as an embedding, as columns of numbers."""

import re
from collections import Counter
from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.cells.numbers import read_numbers
from bestow_pyg.tables.cells.sheets import Sheet, check_width
from bestow_pyg.tables.cells.text import TEXT, is_gap, matches, to_text
from bestow_pyg.tables.notes import count, option, quote
from bestow_pyg.utils.extras import is_instance

_NUMBER = r'(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN)'
_ITEMS = rf'{_NUMBER}(?:(?:\s*[,;]\s*|\s+){_NUMBER})'
_BRACKETED = rf'(?:array\(|tensor\(|c)?[\[({{]\s*{_ITEMS}*\s*[\])}}].*'
_PART = re.compile(r'(.+)\[\d+\]', re.S)
_SAMPLE_SIZE = 200


def holds_number_lists(column: pd.Series) -> bool:
    """Whether the cells are stored as lists of numbers."""
    sample = column.dropna().head(_SAMPLE_SIZE).tolist()
    return bool(sample) and all(
        (
            (
                isinstance(cell, np.ndarray)
                or is_instance(cell, 'torch', 'Tensor')
            )
            and cell.ndim == 1
            and np.asarray(cell).dtype.kind in 'iufb'
        )
        or (
            isinstance(cell, list | tuple)
            and all(x is None or isinstance(x, Real) for x in cell)
        )
        for cell in sample
    )


def holds_vectors(sheet: Sheet, name: str) -> bool:
    column = sheet.cells[name]
    if column.dtype.kind in 'iufbMm':
        return False
    top = column.head(5 * _SAMPLE_SIZE)
    if is_gap(to_text(top)).all():
        top = column[~is_gap(to_text(column))].head(_SAMPLE_SIZE)
    if holds_number_lists(top):
        return True
    cells = to_text(top)
    cells = cells[~is_gap(cells)].head(_SAMPLE_SIZE)
    if cells.empty:
        return False
    if matches(cells, rf'(?s)(?:tensor\()?\[\s*{_NUMBER}.*\s\.\.\..*').any():
        raise ValueError(
            f'{sheet.name}: the vectors in {quote(name)} were cut short with '
            f"'...' when they were saved. Save them as lists or in Parquet, "
            f'or pass {option("drop", quote(name))}.'
        )
    bracketed = matches(cells, f'(?s){_BRACKETED}')
    if not (bracketed | matches(cells, f'{_ITEMS}+')).all():
        return False
    # 1,5 and 1 234 567 are one number each, and (12) is -12.
    if read_numbers(cells).is_number.mean() >= 0.9:
        return False
    lengths = Counter(map(len, _items(cells).to_pylist()))
    length, uses = lengths.most_common(1)[0]
    if uses < 0.9 * len(cells):
        return False
    # Short runs of whole numbers are more often codes or telephone numbers.
    enough = 3 if matches(cells, '.*[,;].*').all() else 5
    is_padded = matches(cells, r'(.*[\s,;])?0\d.*').any()
    has_fractions = matches(cells, r'(?s).*\..*').any()
    return bool(
        (bracketed.all() and matches(cells, r'(?s).*[\])}]').all())
        or (
            not bracketed.any()
            and (has_fractions or (length >= enough and not is_padded))
        )
    )


def expand(sheet: Sheet, name: str, width: int | None = None) -> pd.DataFrame:
    """The column as the numbers ``name[0]``, ``name[1]`` and so on."""
    column = sheet.cells[name]
    if holds_number_lists(column):
        filled = column.notna().to_numpy()
        rows = [np.asarray(cell, float) for cell in column[filled]]
        lengths = np.array([row.size for row in rows])
        values = np.concatenate(rows, axis=None)
    else:
        cells = to_text(column)
        filled = ~is_gap(cells)
        items = _items(cells[filled])
        lengths = np.asarray(pc.list_value_length(items), int)
        flat = pd.Series(pd.array(items.flatten(), TEXT))
        bad = np.flatnonzero(~matches(flat, _NUMBER))
        if len(bad):
            place = np.searchsorted(lengths.cumsum(), bad[0], side='right')
            raise _invalid(sheet, name, column.index[filled][place], 'numbers')
        values = np.asarray(items.flatten().cast(pa.float64()))
    width = width or int(
        np.bincount(lengths[lengths > 0], minlength=1).argmax()
    )
    if (odd := (lengths != width) & (lengths > 0)).any():
        row = column.index[filled][odd][0]
        raise _invalid(sheet, name, row, count(width, 'number'))
    check_width(
        f'{sheet.name}, with its vectors,', sheet.cells.shape[1] + width - 1
    )
    table = np.full((len(column), width), np.nan)
    rows_filled = np.flatnonzero(filled)[lengths > 0]
    table[rows_filled] = values.reshape(len(rows_filled), width)
    names = [f'{name}[{place}]' for place in range(width)]
    return pd.DataFrame(table, index=column.index, columns=names)


def widths_of(names: Iterable[str]) -> Counter[str]:
    """The vectors that ``names`` were expanded from, with their lengths."""
    return Counter(part[1] for part in map(_PART.fullmatch, names) if part)


def _items(cells: pd.Series) -> pa.Array:
    text = pa.array(cells.tolist(), pa.large_string())
    text = pc.replace_substring_regex(
        text, r'(?s)^(?:array\(|tensor\(|c)?[\[({]\s*|\s*[\])}].*$', ''
    )
    return pc.split_pattern_regex(text, r'\s*[,;]\s*|\s+')


def _invalid(sheet: Sheet, name: str, row: int, expected: str) -> ValueError:
    return ValueError(
        f'{sheet.name}, row {row}: {quote(name)} is '
        f'{quote(sheet.cells.at[row, name])}. Expected a vector of '
        f'{expected}. Mend or empty the cell, or pass '
        f'{option("drop", quote(name))}.'
    )
