"""Warnings about columns that would mislead the model."""

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.targets.giveaways import find_giveaways, names_series
from bestow_pyg.tables.assembly.contents import Contents
from bestow_pyg.tables.cells.names import is_id_name
from bestow_pyg.tables.cells.text import matches, to_text
from bestow_pyg.tables.labels.targets import ParsedTarget
from bestow_pyg.tables.notes import Notes, listing, option, quote
from bestow_pyg.tables.survey.opened import OpenTable

# In fewer rows than this, any pattern may be chance.
_MIN_ROWS = 10


def warn_of_suspects(
    table: OpenTable,
    contents: Contents,
    ids: pd.Index | None,
    target: ParsedTarget | None,
) -> None:
    """Warns of leaks, second ids and near-equal categories."""
    roles, notes = table.roles, table.notes
    columns, types = contents.columns, contents.types
    names = [
        name
        for name in columns
        if name not in roles.link_columns
        and not roles.is_known_later(name)
        and not roles.is_known_upfront(name)
    ]
    giveaways = []
    if target is not None:
        are_classes = target.task != 'regression'
        times = None if are_classes else contents.time
        giveaways = [
            name
            for name in find_giveaways(
                columns[names], target.values, are_classes
            )
            # A link may well decide the label: that is what a graph is for.
            if name not in contents.link_columns
            and not (times and names_series(columns[name], times.seconds))
        ]
    for name in names:
        column, kind = columns[name], types[name]
        advice = f'To leave it out, pass {option("drop", quote(name))}.'
        if name in giveaways:
            later = (
                "If it is filled in after the row's time, pass "
                f'{option("known_later", quote(name))}. '
            )
            if roles.time:
                advice = (
                    f"The fit's notes say if it is hidden. {later}{advice}"
                )
            notes.warn(
                f'{quote(name)} all but gives the target away, which would '
                f'make the score too good. {advice}'
            )
        elif _is_second_id(column, kind, ids):
            notes.warn(
                f'{quote(name)} looks like a second id: each row has its own '
                f'value. {advice}'
            )
        if kind == 'category':
            warn_of_spellings(name, column.cat.categories, notes)


def warn_of_spellings(
    name: str, values: list[str] | pd.Index, notes: Notes
) -> None:
    spelled = pd.Series(values, dtype='string')
    lower = spelled.str.normalize('NFKC').str.lower().str.rstrip('.')
    if not lower.is_unique:
        alike = spelled[lower == lower[lower.duplicated()].iloc[0]]
        notes.warn(
            f'{quote(name)} has {listing(alike)}, which are read as different '
            f'values. If they mean the same, spell them the same.'
        )


def _is_second_id(
    column: pd.Series, kind: ColumnType, ids: pd.Index | None
) -> bool:
    if len(column) < _MIN_ROWS or column.nunique() < len(column):
        return False
    if kind == 'number':
        values = column.to_numpy()
        counts_up = np.ptp(values) == len(values) - 1
        return not (values % 1).any() and bool(
            counts_up or is_id_name(str(column.name)) or _same(column, ids)
        )
    if kind == 'text':
        return bool(
            matches(to_text(column), r'\S+').all() or _same(column, ids)
        )
    return kind == 'category'


def _same(column: pd.Series, ids: pd.Index | None) -> bool:
    if ids is None or ids.nlevels > 1:
        return False
    return to_text(column).tolist() == to_text(ids.to_series()).tolist()
