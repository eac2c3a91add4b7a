"""What names the rows of a node table: a column, an index or their places."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from bestow_pyg.data.ids import as_whole
from bestow_pyg.tables.cells.ids import check_rounding, locate, read_text_ids
from bestow_pyg.tables.cells.names import ID_NAMES, is_id_name, normalize_name
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.cells.text import TEXT, matches, to_text, typed_values
from bestow_pyg.tables.notes import Notes, count, option, quote
from bestow_pyg.tables.sources.delimited import RaggedRows
from bestow_pyg.tables.sources.files import Opened
from bestow_pyg.tables.sources.graphs.networks import GraphTables

INDEX = 'index'
_SAMPLE_CELLS = 2_000


class IdSource(NamedTuple):
    """With neither a column nor the index, the rows are numbered from 1."""

    column: str | None = None
    is_index: bool = False


def choose_ids(
    sheet: Sheet, taken: Collection[str], other: Opened | None, notes: Notes
) -> IdSource:
    """Where the ids are, if the user did not say.

    Args:
        taken: The columns that have another role.
        other: A table that names the rows, such as the edges.
    """
    if named := find_named_id(sheet, taken):
        return IdSource(named)
    column = _first_if_ids(sheet, taken)
    by_column, by_index = IdSource(column), IdSource(is_index=True)
    mentions = None if other is None else _mentions(other)
    is_text = column and sheet.cells[column].dtype.kind not in 'iuf'
    if other is None or mentions is None:
        return by_column if sheet.index is None or is_text else by_index
    first = sheet.cells.columns[0]
    column_fit, index_fit = (
        (locate(pd.Index(to_text(ids).unique()), mentions)[0] >= 0).sum()
        for ids in (sheet.cells[first], _index(sheet))
    )
    if (
        column
        and sheet.index is None
        and (is_text or 2 * column_fit >= index_fit)
    ):
        return by_column
    if index_fit <= column_fit or 3 * index_fit < len(mentions):
        if sheet.index is not None and index_fit == column_fit > 0:
            raise ValueError(
                f'{sheet.name}: the ids may be in {quote(first)}, but the '
                f'index fits the edges as well. Say which with '
                f'{option("id_column")}, where {INDEX!r} is the index.'
            )
        return IdSource(first)
    if sheet.index is None and not (sheet.has_types and '0' in set(mentions)):
        raise ValueError(
            f'{sheet.name} has no column of ids: {quote(first)} does not '
            f'hold those that {other.name} uses. Name it with '
            f"{option('id_column')}; {INDEX!r} stands for the rows' places, "
            f'counted from 0.'
        )
    return by_index


def read_row_ids(
    sheet: Sheet, source: IdSource, keep_types: bool, notes: Notes
) -> tuple[pd.Index, pd.Index]:
    """The ids as text, and as ``data.node_id`` is to hold them."""
    rows = f'{sheet.name}: {count(len(sheet.cells), "row")}'
    if source.column is not None:
        notes.append(f'{rows}, with their ids in {quote(source.column)}.')
        check_rounding(sheet, source.column)
        ids = read_text_ids(sheet, source.column)
        values = sheet.cells[source.column]
    else:
        if source.is_index:
            notes.append(f'{rows}, with their index as ids.')
            values = _index(sheet)
        else:
            notes.append(f'{rows}, numbered from 1, as no column holds ids.')
            values = pd.Series(range(1, len(sheet.cells) + 1))
        ids = pd.Index(values.astype(TEXT))
    if not keep_types:
        return ids, ids
    own = typed_values(as_whole(values), is_written=not sheet.has_types)
    return ids, pd.Index(own, dtype=object, tupleize_cols=False)


def find_named_id(sheet: Sheet, taken: Collection[str]) -> str | None:
    """The column whose name says that it holds the ids."""
    names = [name for name in sheet.cells if name not in taken]
    for exact in ID_NAMES:
        if found := [name for name in names if normalize_name(name) == exact]:
            return found[0]
    # A column such as store_id may name something other than the row.
    for name in filter(is_id_name, names):
        if _is_mostly_distinct(to_text(sheet.cells[name])):
            return name
    return None


def _is_mostly_distinct(cells: pd.Series) -> bool:
    return cells.nunique() >= min(0.9 * len(cells), len(cells) - 1)


def _first_if_ids(sheet: Sheet, taken: Collection[str]) -> str | None:
    """The first column, unless it plainly holds no ids."""
    first = sheet.cells.columns[0]
    if first in taken:
        return None
    cells = to_text(sheet.cells[first])
    measured = matches(cells, r'-?\d+[.,]\d*[1-9]\d*').mean() > 0.5
    return None if measured or not _is_mostly_distinct(cells) else first


def _mentions(other: Opened) -> pd.Series | None:
    """Some distinct cells of ``other``, most of them ids; none of a matrix."""
    if isinstance(other, GraphTables):
        if other.is_numbered:
            return None
        cells = other.nodes.cells.iloc[:_SAMPLE_CELLS, 0]
    elif isinstance(other, RaggedRows):
        starts = other.starts[other.widths > 1][:_SAMPLE_CELLS]
        cells = pd.Series(other.cells[np.r_[starts, starts + 1]])
    else:
        corner = other.cells.iloc[:_SAMPLE_CELLS, :2].to_numpy(object)
        cells = pd.Series(corner.ravel(), dtype=object)
    cells = to_text(cells)
    if matches(cells, r'0([.,]0+(e\+00)?)?').sum() > 0.6 * len(cells):
        return None
    return cells.drop_duplicates()


def _index(sheet: Sheet) -> pd.Series:
    if sheet.index is None:
        return pd.Series(range(len(sheet.cells)))
    return sheet.index.loc[sheet.cells.index]
