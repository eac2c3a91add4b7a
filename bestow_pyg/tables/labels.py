"""The target, and which of its rows are for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bestow_pyg.data.columns import ColumnType
from bestow_pyg.data.limits import MAX_CLASSES
from bestow_pyg.tables.cells import (
    TEXT,
    is_filled,
    is_gap,
    matches,
    spell,
)
from bestow_pyg.tables.headers import find_column, match_column
from bestow_pyg.tables.ids import choose_id_column, locate, read_ids
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.parsing import Parser
from bestow_pyg.tables.sheets import Sheet

TASKS = ('regression', 'binary', 'multiclass')
_MOST_NUMERIC_CLASSES = 20
_PARTS = {
    'train': ('train', 'training'),
    'val': ('val', 'valid', 'validation', 'dev'),
    'test': ('test', 'testing'),
}


@dataclass(frozen=True)
class Target:
    """Values with NaN gaps, or places in ``class_names`` with -1 gaps."""

    y: np.ndarray
    task: str
    class_names: list[str] | None = None

    @property
    def is_labelled(self) -> np.ndarray:
        return ~np.isnan(self.y) if self.class_names is None else self.y >= 0


def read_target(
    parser: Parser,
    name: str,
    task: str | None,
    declared: ColumnType | None,
    known_classes: Sequence[str] = (),
) -> Target:
    if task == 'regression' or (task is None and declared != 'category'):
        kind = 'number' if task else declared or parser.infer(name)
        if kind == 'date':
            raise ValueError(
                f'The target {quote(name)} holds dates. Turn them into '
                f'numbers, such as days since a start.'
            )
        if kind == 'number':
            values = parser.parse(name, kind, strict=declared is None)
            many = values.nunique() > _MOST_NUMERIC_CLASSES
            if task or declared or many or (values % 1 > 0).any():
                return Target(values.to_numpy(copy=True), 'regression')
    labels = spell(parser.parse(name, 'category', strict=True))
    gaps = is_gap(labels)
    numeric = matches(labels, r'-?\d+(\.\d+)?')
    if (gaps | numeric | labels.isin(['True', 'False']).to_numpy(bool)).all():
        labels = labels.mask(gaps & ~labels.isin(known_classes), '')
    found = set(labels.unique()) - {'', *known_classes}
    key = float if numeric[is_filled(labels)].all() else str
    names = [*known_classes, *sorted(sorted(found), key=key)]
    if not known_classes:
        _check_classes(name, names, task, parser.notes)
    task = task or ('binary' if len(names) == 2 else 'multiclass')
    return Target(pd.Index(names).get_indexer(labels), task, names)


def _check_classes(
    name: str, names: list[str], task: str | None, notes: Notes
) -> None:
    found = f'The target {quote(name)} has {count(len(names), "value")}'
    if len(names) > MAX_CLASSES:
        raise ValueError(
            f'{found} ({listing(names, 3)}), and the limit is '
            f'{MAX_CLASSES:,} classes. Merge the rare ones, or for a quantity '
            f'pass {option("task", "regression")}.'
        )
    if task == 'binary' and len(names) > 2:
        raise ValueError(
            f'{found} ({listing(names)}), but a binary task has two. Mend '
            f'them, or pass {option("task", "multiclass")}.'
        )
    spelled = pd.Series(names, dtype=TEXT)
    if (doubtful := is_gap(spelled) & (spelled.str.lower() != 'none')).any():
        notes.warn(
            f'{listing(spelled[doubtful])} in {quote(name)} is read as a '
            f'class. Empty those cells if they are the rows to predict.'
        )


def read_split_table(
    sheet: Sheet,
    split: str | None,
    ids: pd.Index,
    id_column: str | None,
    notes: Notes,
) -> dict[str, np.ndarray]:
    """The train, val and test masks, from a table of their own."""
    key = match_column(sheet.cells, id_column or 'id')
    key = key or choose_id_column(sheet, (), required=True)
    assert key is not None
    others = [name for name in sheet.cells if name != key]
    if split is not None:
        name = find_column(sheet, split, 'for the split')
    elif len(others) == 1:
        name = others[0]
    else:
        raise ValueError(
            f'{sheet.name} must hold ids and one split, but beside '
            f'{quote(key)} it has {listing(others) or "nothing"}. Choose one '
            f'with {option("split")}.'
        )
    split_ids = read_ids(sheet, key)
    rows, remark = locate(ids, split_ids.to_series())
    if remark:
        notes.append(f'{sheet.name}: {remark}')
    if (unknown := rows < 0).any():
        problem = (
            f'{sheet.name} has {count(unknown.sum(), "id")} that the node '
            f'table lacks ({listing(split_ids[unknown], 3)})'
        )
        if unknown.mean() > 0.5:
            raise ValueError(f'{problem}. Expected ids like {quote(ids[0])}.')
        notes.warn(f'{problem}. They are skipped.')
    return {
        part: np.isin(np.arange(len(ids)), rows[mask])
        for part, mask in read_split_column(sheet, name).items()
    }


def read_split_column(sheet: Sheet, name: str) -> dict[str, np.ndarray]:
    cells = spell(sheet.cells[name])
    masks = {
        part: cells.str.lower().isin(words).to_numpy(bool)
        for part, words in _PARTS.items()
    }
    other = ~(np.any(list(masks.values()), axis=0) | is_gap(cells))
    if other.any():
        raise ValueError(
            f'{sheet.name}, row {cells.index[other][0]}: {quote(name)} is '
            f'{quote(cells[other].iloc[0])}. Expected train, val, test or an '
            f'empty cell.'
        )
    return masks
