"""Which node a row or an edge's end is about."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells import TEXT, is_filled, matches, spell
from bestow_pyg.tables.headers import fold
from bestow_pyg.tables.notes import Notes, option, quote
from bestow_pyg.tables.numbers import read_numbers
from bestow_pyg.tables.sheets import Sheet

_ID_NAMES = ('id', 'nodeid', 'node')
_ID_WORD = re.compile(r'(?i:(^|[\W_])(id|uuid)($|[\W_]))|[a-z]I[dD]$')
_NUMBER = re.compile(
    r'[-+]?\d+([.,]00?|\.0{4,}|(\.\d+)?[eE][-+]?\d{1,2})?', re.A
)
_PADDED = re.compile(r'0\d')
_TOTAL = (
    r'(?i:(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal|suma|итого'
    r'|合計|合计):?'
)


def is_id_name(name: str) -> bool:
    return fold(name) in _ID_NAMES or bool(_ID_WORD.search(name))


def choose_id_column(
    sheet: Sheet, taken: Collection[str], required: bool
) -> str | None:
    """The column named like an id, else the first.

    Unless ``required``, a first column that plainly holds no ids gives
    ``None``.
    """
    if named := find_named_id(sheet, taken):
        return named
    first = sheet.cells.columns[0]
    if required:
        return first
    cells = spell(sheet.cells[first])
    measured = matches(cells, r'-?\d+[.,]\d*[1-9]\d*').mean() > 0.5
    if first in taken or measured or not _is_mostly_distinct(cells):
        return None
    return first


def find_named_id(sheet: Sheet, taken: Collection[str]) -> str | None:
    """The column whose name says that it holds the ids."""
    names = [name for name in sheet.cells if name not in taken]
    for exact in _ID_NAMES:
        if found := [name for name in names if fold(name) == exact]:
            return found[0]
    # A column such as store_id may name something other than the row.
    for name in filter(is_id_name, names):
        if _is_mostly_distinct(spell(sheet.cells[name])):
            return name
    return None


def warn_of_rounding(sheet: Sheet, name: str, notes: Notes) -> None:
    """Warns if ids went through a number format that drops digits."""
    column = sheet.cells[name]
    if column.dtype.kind in 'iu':
        return
    if column.dtype.kind == 'f':
        bits = 24 if column.dtype.itemsize < 8 else 53
        rounded = column[column.abs() >= 2.0**bits]
    else:
        top = spell(column.head(10_000))
        rounded = top[matches(top, r'\d(?:[.,]\d{1,5})?E\+[1-9]\d')]
    if len(rounded):
        notes.warn(
            f'{sheet.name}, row {rounded.index[0]}: the id in {quote(name)} '
            f'is {quote(rounded.iloc[0])}, a rounded number, so it may match '
            f'the wrong node. Save the ids as text or as integers.'
        )


def _is_mostly_distinct(cells: pd.Series) -> bool:
    return cells.nunique() >= min(0.9 * len(cells), len(cells) - 1)


def read_ids(sheet: Sheet, name: str) -> pd.Index:
    ids = spell(sheet.cells[name])
    advice = f'If the ids are elsewhere, pass {option("id_column")}.'
    if not (filled := is_filled(ids)).all():
        raise ValueError(
            f'{sheet.name}, row {ids.index[~filled][0]} has no id in '
            f'{quote(name)}. Fill it in, or delete the row if it holds units '
            f'or remarks. {advice}'
        )
    if not ids.is_unique:
        repeated = ids[ids.duplicated()].iloc[0]
        rows = ', '.join(map(str, ids.index[ids == repeated][:10]))
        raise ValueError(
            f'{sheet.name} has the id {quote(repeated)} more than once in '
            f'{quote(name)}: rows {rows}. Each node needs one row. {advice}'
        )
    return pd.Index(ids)


def without_totals(sheet: Sheet, id_column: str | None, notes: Notes) -> Sheet:
    """Drops a last row that is labelled as a total and adds up a column."""
    cells = sheet.cells
    if len(cells) < 3:
        return sheet
    last = spell(cells.iloc[-1].map(str).mask(cells.iloc[-1].isna(), ''))
    labelled = matches(last, _TOTAL).any()
    if not labelled and (id_column is None or last[id_column]):
        return sheet
    where = f'{sheet.name}, row {cells.index[-1]}'
    for _, column in cells.items():
        for values in read_numbers(column).by_mark.values():
            above = values[:-1]
            if np.count_nonzero(np.nan_to_num(above)) > 1 and np.isclose(
                np.nansum(above), values[-1], rtol=1e-3, atol=0
            ):
                notes.append(f'{where} holds totals, and is skipped.')
                return replace(sheet, cells=cells.iloc[:-1])
    if labelled:
        notes.warn(f'{where} is read as a node. Delete it if it is a total.')
    return sheet


def locate(ids: pd.Index, cells: pd.Series) -> tuple[np.ndarray, str | None]:
    """Each cell's position in ``ids``, or -1.

    Also returns a remark if some matched only as numbers.
    """
    codes, wanted = pd.factorize(cells)
    positions = ids.get_indexer(wanted)
    missing = [
        (slot, text)
        for slot, text in zip(
            np.flatnonzero(positions < 0), wanted[positions < 0], strict=True
        )
        if _NUMBER.fullmatch(text)
    ]
    remark = None
    if missing:
        numbered, are_numbers = _by_number(ids, [text for _, text in missing])
        # 7 may stand for 007 only in a file that has lost all its zeros.
        zeros_matter = not are_numbers or any(
            map(_PADDED.match, wanted[positions >= 0])
        )
        for slot, text in missing:
            position, name = numbered.get(_number(text), (-1, ''))
            padded = _PADDED.match(text) or _PADDED.match(name)
            if name and not (padded and zeros_matter):
                positions[slot] = position
                remark = remark or (
                    f'some ids match only as numbers, and are matched so: '
                    f'{quote(text)} is node {quote(name)}.'
                )
    return positions[codes], remark


def _by_number(
    ids: pd.Index, wanted: list[str]
) -> tuple[dict[Decimal, tuple[int, str]], bool]:
    """The ids that are numbers, leaving out those that spell the same one.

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
