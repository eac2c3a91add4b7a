"""Ids as text: reading them, and finding a cell among them."""

import re
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.cells.plain import MIN_ROWS, plain_integers
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import TEXT, is_filled, matches, to_text
from bestow_pyg.tables.notes import option, quote
from bestow_pyg.utils.ranges import sample_evenly

_NUMBER = re.compile(
    r'[-+]?\d+([.,]00?|\.0{4,}|(\.\d+)?[eE][-+]?\d{1,2})?', re.A
)
_PADDED = re.compile(r'0\d')
_SCIENTIFIC = r'[1-9](?:[.,]\d+)?[eE]\+\d\d'
_SAMPLE_SIZE = 20_000
# Programs write six digits by default.
_LONG_ID = 10**6
_CHANCE = 1e-4


def check_rounding(
    sheet: Sheet, name: str, known: pd.Index | None = None
) -> None:
    """Raises if ids went through a number format that drops digits.

    Args:
        known: The ids that the column refers to.
    """
    if (column := sheet.cells[name]).dtype == np.int64 and known is None:
        return
    column = column.dropna()
    sample = sample_evenly(column, _SAMPLE_SIZE)
    if column.dtype.kind == 'f':
        bits = 24 if column.dtype.itemsize < 8 else 53
        rounded = column[column.abs() >= 2.0**bits]
    elif column.dtype.kind == 'O':
        rounded = _in_short_notation(to_text(sample))
    else:
        rounded = column[:0]
    if rounded.empty and known is not None:
        rounded = _ending_in_zeros(sample, known)
    if len(rounded):
        raise ValueError(
            f'{sheet.name}, row {rounded.index[0]}: the id in {quote(name)} '
            f'is {quote(rounded.iloc[0])}, a rounded number that has lost its '
            f'last digits, so it would match the wrong row. Export the ids '
            f'again, as text or as integers.'
        )


def _in_short_notation(cells: pd.Series) -> pd.Series:
    """The cells such as 1.00001e+06, which has six digits of seven."""
    if not (is_short := matches(cells, _SCIENTIFIC)).any():
        return cells.iloc[:0]
    short = cells[is_short]
    parts = short.str.lower().str.split('e', expand=True)
    written = parts[0].str.count(r'\d').max()
    lengths = parts[1].astype(int) + 1
    # R writes 100000 as 1e+05, and its neighbours in full.
    in_full = cells[matches(cells, r'\d+')].str.len().unique()
    is_exact = written < 3 and short.nunique() == 1 and len(in_full) > 0
    return short[(lengths > written) & ~lengths.isin(in_full) & (not is_exact)]


def _ending_in_zeros(cells: pd.Series, known: pd.Index) -> pd.Series:
    """Long ids that all end in 0, as they do once read from such a file."""
    if cells.dtype.kind not in 'iuf':
        cells = to_text(cells)
        cells = cells[matches(cells, r'\d{7,18}(\.0)?')]
        cells = cells.str.removesuffix('.0').astype(np.int64)
    long = cells[cells >= _LONG_ID]
    if long.empty or (long % 10).any():
        return long[:0]
    own = to_text(sample_evenly(known, _SAMPLE_SIZE).to_series())
    own = own[matches(own, r'\d{7,}')]
    share = own.str.endswith('0').mean() if len(own) else 1
    is_chance = share > 0.5 or share ** long.nunique() > _CHANCE
    return long[:0] if is_chance or long.nunique() < 5 else long


def read_text_ids(sheet: Sheet, name: str) -> pd.Index:
    ids = to_text(sheet.cells[name])
    advice = f'If the ids are elsewhere, pass {option("id_column")}.'
    if not (filled := is_filled(ids)).all():
        raise ValueError(
            f'{sheet.name}, row {ids.index[~filled][0]} has no id in '
            f'{quote(name)}. Fill it in, or delete the row if it holds units '
            f'or remarks. {advice}'
        )
    if _has_repeats(ids):
        repeated = ids[ids.duplicated()].iloc[0]
        rows = ', '.join(map(str, ids.index[ids == repeated][:10]))
        raise ValueError(
            f'{sheet.name} has the id {quote(repeated)} more than once in '
            f'{quote(name)}: rows {rows}. Each id needs one row. {advice}'
        )
    return pd.Index(ids)


def _has_repeats(ids: pd.Series) -> bool:
    if (numbers := plain_integers(ids)) is not None:
        return not np.diff(np.sort(numbers)).all()
    return len(pc.unique(pa.array(ids.array))) < len(ids)


def locate(ids: pd.Index, cells: pd.Series) -> tuple[np.ndarray, str | None]:
    """Each cell's position in ``ids``, or -1.

    Also returns a remark if some matched only as numbers.
    """
    positions = find_exactly(ids, cells)
    if positions.min(initial=0) >= 0:
        return positions, None
    is_lost = positions < 0
    cells = to_text(cells) if cells.dtype.kind == 'i' else cells
    codes, wanted = pd.factorize(cells[is_lost], use_na_sentinel=False)
    found = np.full(len(wanted), -1)
    missing = [
        (slot, text)
        for slot, text in enumerate(wanted.fillna(''))
        if _NUMBER.fullmatch(text)
    ]
    remark = None
    if missing:
        numbered, are_numbers = _by_number(ids, [text for _, text in missing])
        # 7 may stand for 007 only in a file that has lost all its zeros.
        zeros_matter = (
            not are_numbers or matches(cells[~is_lost], r'(?s)0\d.*').any()
        )
        for slot, text in missing:
            position, name = numbered.get(_number(text), (-1, ''))
            padded = _PADDED.match(text) or _PADDED.match(name)
            if name and not (padded and zeros_matter):
                found[slot] = position
                remark = remark or (
                    f'some ids match only as numbers, and are matched so: '
                    f'{quote(text)} is the id {quote(name)}.'
                )
    positions[is_lost] = found[codes]
    return positions, remark


def find_exactly(ids: pd.Index, cells: pd.Series) -> np.ndarray:
    """Each cell's position in ``ids``, or -1. An integer is as its text."""
    wanted = plain_integers(cells)
    if wanted is not None and (own := plain_integers(ids)) is not None:
        return find_integers(own, wanted)
    cells = to_text(cells) if cells.dtype.kind == 'i' else cells
    text, held = (pa.array(x.astype(TEXT).array) for x in (cells, ids))
    if len(text) < MIN_ROWS < len(held):
        # A hash table of the few cells is quicker to make.
        rows = np.flatnonzero(np.array(pc.is_in(held, text), bool))
        return np.append(rows, -1)[_index_in(text, held.take(rows))]
    return _index_in(text, held)


def _index_in(cells: pa.Array, values: pa.Array) -> np.ndarray:
    return np.array(pc.index_in(cells, values).fill_null(-1), np.int64)


def find_integers(own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each of ``wanted``'s position among the distinct ``own``, or -1."""
    if len(own) and 0 <= own.min() <= own.max() < 4 * len(own) + len(wanted):
        # Its first and last entries serve all numbers out of range.
        table = np.full(own.max() + 3, -1)
        table[own + 1] = np.arange(len(own))
        return table.take(wanted + 1, mode='clip')
    return pd.Index(own).get_indexer(wanted)


def _by_number(
    ids: pd.Index, wanted: list[str]
) -> tuple[dict[Decimal, tuple[int, str]], bool]:
    """The ids that are numbers, except where two stand for the same number.

    Also returns whether that is all of them. Where the ids are plain
    integers, only those that equal a ``wanted`` number are listed.
    """
    names = pd.Series(ids, dtype=TEXT)
    is_plain = bool(matches(names, r'0|-?[1-9]\d*').all())
    if is_plain:
        numbers = {f'{_number(text):.0f}' for text in wanted}
        names = names[names.isin(numbers)]
    found = [
        (_number(name), position, name)
        for position, name in names[matches(names, _NUMBER.pattern)].items()
    ]
    uses = Counter(number for number, _, _ in found)
    numbered = {n: (place, name) for n, place, name in found if uses[n] == 1}
    return numbered, is_plain or len(numbered) == len(ids)


def _number(text: str) -> Decimal:
    return Decimal(text.replace(',', '.'))
