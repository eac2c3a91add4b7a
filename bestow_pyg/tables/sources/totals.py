"""A spreadsheet's last row of totals."""

from dataclasses import replace

import numpy as np

from bestow_pyg.tables.cells.numbers import read_numbers
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import matches, to_text
from bestow_pyg.tables.notes import Notes

TOTAL = (
    r'(?i:(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal|suma|итого'
    r'|合計|合计):?'
)


def without_totals(sheet: Sheet, id_column: str | None, notes: Notes) -> Sheet:
    """Drops a last row that is labelled as a total and adds up a column."""
    cells = sheet.cells
    if len(cells) < 3:
        return sheet
    last = to_text(cells.iloc[-1].map(str).mask(cells.iloc[-1].isna(), ''))
    labelled = matches(last, TOTAL).any()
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
        notes.warn(f'{where} is read as data. Delete it if it is a total.')
    return sheet
