"""Reads target columns as values, classes or yes/no flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.columns.spellings import TRUTH_VALUES, match_spellings
from bestow_pyg.data.limits import MAX_CLASSES
from bestow_pyg.data.odd_values import find_outliers
from bestow_pyg.data.targets import odd_labels
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import (
    TEXT,
    ends_in_digit,
    is_filled,
    is_gap,
    matches,
    to_category_text,
    to_text,
    typed_values,
)
from bestow_pyg.tables.labels.tasks import are_quantities
from bestow_pyg.tables.notes import (
    Notes,
    count,
    listing,
    option,
    quote,
    type_option,
)
from bestow_pyg.tables.schema.stored import TargetSpec

_KEEP = "pass --unlabelled '' (unlabelled=[] in Python)"


@dataclass(frozen=True)
class ParsedTarget:
    """Values with NaN gaps, or places in ``class_names`` with -1 gaps.

    Attributes:
        y: ``[N]``, or ``[N, T]`` for several targets.
        names: The target columns.
        class_values: Each class as the source holds it, such as an integer.
    """

    y: np.ndarray
    task: str
    names: list[str]
    class_names: list[str] | None = None
    class_values: list[object] | None = None

    @property
    def is_labelled(self) -> np.ndarray:
        """The rows that have any label."""
        if self.class_names is not None:
            return self.y >= 0
        return ~np.isnan(self.y).reshape(len(self.y), -1).all(axis=1)

    def describe(self) -> str:
        """A note on what is predicted, and how much of it is known."""
        if self.y.ndim > 1:
            kind = 'quantities' if self.task == 'regression' else 'yes or no'
            what = f'targets {listing(self.names)} are {kind} ({self.task})'
        elif self.class_names is None:
            what = f'target {listing(self.names)} is a quantity (regression)'
        else:
            classes = f'{self.task}: {listing(self.class_names)}'
            what = f'target {listing(self.names)} is a class ({classes})'
        known = self.is_labelled
        return (
            f'The {what}, known in {count(known.sum(), "row")} and empty in '
            f'{(~known).sum():,}.'
        )

    @property
    def values(self) -> np.ndarray:
        """``y`` as floats, with NaN for every gap."""
        if self.class_names is None:
            return self.y
        return np.where(self.y >= 0, self.y, np.nan)


def read_targets(
    parser: Parser,
    spec: TargetSpec,
    types: Mapping[str, ColumnType],
    ids: pd.Index | None,
) -> ParsedTarget:
    """One target of any task, or several that are all yes/no or all values.

    The classes of an earlier fit keep their places.

    Args:
        types: The column types that the user declared.
        ids: The rows' ids, for messages.
    """
    names, task, unlabelled = spec.names, spec.task, spec.unlabelled

    def read_one(name: str, task: str | None) -> ParsedTarget:
        own = replace(spec, task=task)
        return _read_target(parser, name, own, types.get(name), ids)

    if len(names) == 1 and task != 'multilabel':
        return read_one(names[0], task)
    if task in ('binary', 'multiclass') or len(names) == 1:
        raise ValueError(
            f'The task {task!r} does not fit {count(len(names), "target")} '
            f"({listing(names)}). Several targets are 'multilabel' or "
            f"'regression'; one is 'binary', 'multiclass' or 'regression'."
        )
    if task != 'regression':
        flags = {n: _read_flags(parser, n, unlabelled or ()) for n in names}
        if _are_all_flags(flags, task):
            y = np.column_stack([f for f in flags.values() if f is not None])
            return ParsedTarget(y, 'multilabel', list(names))
    y = np.column_stack([read_one(name, 'regression').y for name in names])
    return ParsedTarget(y, 'regression', list(names))


def _read_flags(
    parser: Parser, name: str, unlabelled: Sequence[str]
) -> np.ndarray | None:
    """The column as 1, 0 and NaN, or ``None`` if it is not all yes and no."""
    column = parser.sheet.cells[name]
    cells = to_category_text(column).str.lower()
    filled = ~(is_gap(cells) | _is_marked(column, unlabelled))
    flags = cells.map(TRUTH_VALUES).to_numpy(float, na_value=np.nan)
    if np.isnan(flags[filled]).any():
        return None
    return np.where(filled, flags, np.nan)


def _are_all_flags(
    flags: dict[str, np.ndarray | None], task: str | None
) -> bool:
    others = [name for name, values in flags.items() if values is None]
    yes_no = [
        name
        for name, values in flags.items()
        if values is not None and not np.isnan(values).all()
    ]
    if others and (yes_no or task):
        unlike = f', unlike {listing(yes_no, 3)}' if yes_no else ''
        raise ValueError(
            f'Several targets must be all yes/no or all quantities, but '
            f'there is more than yes and no in {listing(others, 3)}{unlike}. '
            f'Fit one model for each kind, name any mark for "no label" with '
            f'{option("unlabelled", "MARK")}, or read 0 and 1 as quantities '
            f'with {option("task", "regression")}.'
        )
    return not others


def _read_target(
    parser: Parser,
    name: str,
    spec: TargetSpec,
    declared: ColumnType | None,
    ids: pd.Index | None,
) -> ParsedTarget:
    task, unlabelled, known_classes = (
        spec.task,
        spec.unlabelled,
        spec.class_names,
    )
    if unlabelled:
        column = parser.sheet.cells[name]
        if column.dtype.kind in 'iub':
            column = column.convert_dtypes()
        cells = parser.sheet.cells.copy(deep=False)
        cells[name] = column.mask(_is_marked(column, unlabelled))
        parser = parser.on(replace(parser.sheet, cells=cells))
    values = _read_values(parser, name, task, declared)
    if values is None:
        target = _read_classes(parser, name, task, known_classes, declared)
        marks = odd_labels.marks_among_classes(target.class_names or [])
        marks = [mark for mark in marks if mark not in known_classes]
    else:
        target = ParsedTarget(values, 'regression', [name])
        marks = odd_labels.marks_among_values(values)
    if marks and unlabelled is None:
        raise ValueError(
            f'{_describe_marks(name, marks)} If it is a real '
            f'{"class" if values is None else "value"}, {_KEEP}.'
        )
    if values is not None:
        _check_outliers(parser, name, values, ids, unlabelled is not None)
    return target


def _describe_marks(name: str, marks: list[str]) -> str:
    flags = ' --unlabelled '.join(map(quote, marks))
    return (
        f'The target {quote(name)} holds {listing(marks)}, which looks like a '
        f'mark for "no label". If it is, pass {option("unlabelled", flags)}.'
    )


def _is_marked(column: pd.Series, marks: Sequence[str]) -> np.ndarray:
    wanted = to_category_text(pd.Series(marks, dtype=TEXT)).str.lower()
    return to_category_text(column).str.lower().isin(wanted).to_numpy(bool)


def _read_values(
    parser: Parser, name: str, task: str | None, declared: ColumnType | None
) -> np.ndarray | None:
    """The labels as quantities, or ``None`` if they are classes."""
    if task != 'regression' and (task or declared == 'category'):
        return None
    kind = 'number' if task else declared or parser.infer(name)
    if kind == 'date':
        raise ValueError(
            f'The target {quote(name)} holds dates. Turn them into '
            f'numbers, such as days since a start.'
        )
    if kind != 'number':
        return None
    column = parser.sheet.cells[name]
    if declared is None and column.dtype.kind not in 'iufb':
        cells = to_text(column)
        cells = cells[~ends_in_digit(cells)].drop_duplicates()
        words = cells[~(is_gap(cells) | matches(cells, r'.*\d.*'))]
        if marks := odd_labels.marks_among_words(words):
            raise ValueError(_describe_marks(name, marks))
    values = parser.parse(name, kind, strict=declared is None)
    has_fractions = (values % 1 > 0).any()
    has_windows = 'known_at' in parser.sheet.cells
    are_values = task or declared or has_fractions
    if are_values or are_quantities(name, values, has_windows):
        return values.to_numpy(copy=True)
    return None


def _read_classes(
    parser: Parser,
    name: str,
    task: str | None,
    known: Sequence[str],
    declared: ColumnType | None,
) -> ParsedTarget:
    labels = to_text(parser.parse(name, 'category', strict=True))
    gaps = is_gap(labels)
    numeric = matches(labels, r'-?\d+(\.\d+)?')
    if (gaps | numeric | labels.isin(['True', 'False']).to_numpy(bool)).all():
        labels = labels.mask(gaps & ~labels.isin(known), '')
    if known:
        labels = labels.replace(match_spellings(labels.unique(), known))
    elif declared is None:
        labels = _with_one_spelling(labels, name, parser.notes)
    found = set(labels.unique()) - {'', *known}
    key = float if numeric[is_filled(labels)].all() else str
    names = [*known, *sorted(sorted(found), key=key)]
    if not known:
        _check_classes(name, names, task)
    task = task or ('binary' if len(names) == 2 else 'multiclass')
    y = pd.Index(names).get_indexer(labels)
    return ParsedTarget(
        y, task, [name], names, _class_values(parser.sheet, name, y, names)
    )


def _with_one_spelling(
    labels: pd.Series, name: str, notes: Notes
) -> pd.Series:
    """Gives words that differ only in their case the commonest spelling."""
    names = labels.value_counts().index
    are_flags = {*names.str.casefold()} <= {'', *TRUTH_VALUES}
    usual: dict[str, str] = {}
    # In short codes, such as 'Co' and 'CO', the case may matter.
    same = {
        x: usual.setdefault(x.casefold(), x)
        for x in names
        if are_flags or len(x) > 2
    }
    if not (others := {x: to for x, to in same.items() if x != to}):
        return labels
    notes.append(
        f'In {quote(name)}, {listing(others)} is read as '
        f'{listing(others.values())}. To keep them apart, pass '
        f'{type_option(name, "category")}.'
    )
    return labels.replace(others)


def _class_values(
    sheet: Sheet, name: str, y: np.ndarray, names: list[str]
) -> list[object]:
    values = typed_values(pd.Series(names, dtype=TEXT), is_written=True)
    if sheet.has_types:
        classes, rows = np.unique(y, return_index=True)
        held = typed_values(sheet.cells[name].iloc[rows], is_written=False)
        for place, value in zip(classes, held, strict=True):
            if place >= 0:
                values[place] = value
    return values


def _check_classes(name: str, names: list[str], task: str | None) -> None:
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
            f'them, name a mark for "no label" with '
            f'{option("unlabelled", "MARK")}, or pass '
            f'{option("task", "multiclass")}.'
        )


def _check_outliers(
    parser: Parser,
    name: str,
    values: np.ndarray,
    ids: pd.Index | None,
    are_real: bool,
) -> None:
    """Raises for typos, and warns of what may be the end of a long tail."""
    rows, is_absurd = find_outliers(values)
    if not len(rows):
        return
    sheet, others = parser.sheet, np.delete(values, rows)
    whose = '' if ids is None else f' (id {listing(ids[rows], 5)})'
    numbers = ', '.join(map(str, sheet.cells.index[rows[:5]]))
    problem = (
        f'{sheet.name}, row {numbers}{whose}: {quote(name)} is '
        f'{values[rows[0]]:g}, while the other labels run from '
        f'{np.nanmin(others):g} to {np.nanmax(others):g}. That would bend the '
        f'fit. Mend or empty it. If it is right,'
    )
    if is_absurd and not are_real:
        raise ValueError(f'{problem} {_KEEP}.')
    parser.notes.warn(f'{problem} consider {option("metric", "mae")}.')
