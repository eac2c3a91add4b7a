"""What names the rows of a node table: a column, an index or their places."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells import TEXT, matches, own_values, spell
from bestow_pyg.tables.delimited import Rows
from bestow_pyg.tables.files import Opened
from bestow_pyg.tables.ids import (
    choose_id_column,
    find_named_id,
    locate,
    read_ids,
    warn_of_rounding,
)
from bestow_pyg.tables.networks import Network
from bestow_pyg.tables.notes import Notes, count, option, quote
from bestow_pyg.tables.options import Options, as_names
from bestow_pyg.tables.sheets import Sheet

INDEX = 'index'
_SAMPLE_CELLS = 2_000


def choose_ids(
    sheet: Sheet, options: Options, other: Opened | None, notes: Notes
) -> Options:
    """The options with ``id_column`` or ``row_ids`` settled.

    Args:
        other: A table that names the nodes, such as the edges.
    """
    if options.id_column or options.row_ids:
        return options
    taken = [*options.targets, *options.link_columns, *options.known_later]
    taken += [*as_names(options.time), *as_names(options.known_at)]
    if named := find_named_id(sheet, taken):
        return replace(options, id_column=named)
    column = choose_id_column(sheet, taken, required=False)
    by_column = replace(options, id_column=column)
    by_index = replace(options, row_ids=INDEX)
    mentions = None if other is None else _mentions(other)
    is_text = column and sheet.cells[column].dtype.kind not in 'iuf'
    if other is None or mentions is None:
        return by_column if sheet.index is None or is_text else by_index
    first = sheet.cells.columns[0]
    column_fit, index_fit = (
        (locate(pd.Index(spell(ids).unique()), mentions)[0] >= 0).sum()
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
            notes.warn(
                f'{sheet.name}: the ids are read from {quote(first)}, but '
                f'the index fits the edges as well. Say which with '
                f'{option("id_column")}, where {INDEX!r} is the index.'
            )
        return replace(options, id_column=first)
    if sheet.index is None and not (sheet.has_types and '0' in set(mentions)):
        raise ValueError(
            f'{sheet.name} has no column of ids: {quote(first)} does not '
            f'hold those that {other.name} uses. Name it with '
            f"{option('id_column')}; {INDEX!r} stands for the rows' places, "
            f'counted from 0.'
        )
    return by_index


def _mentions(other: Opened) -> pd.Series | None:
    """Some distinct cells of ``other``, most of them ids; none of a matrix."""
    if isinstance(other, Network):
        if other.is_numbered:
            return None
        cells = other.nodes.cells.iloc[:_SAMPLE_CELLS, 0]
    elif isinstance(other, Rows):
        starts = other.starts[other.widths > 1][:_SAMPLE_CELLS]
        cells = pd.Series(other.cells[np.r_[starts, starts + 1]])
    else:
        corner = other.cells.iloc[:_SAMPLE_CELLS, :2].to_numpy(object)
        cells = pd.Series(corner.ravel(), dtype=object)
    cells = spell(cells)
    if matches(cells, r'0([.,]0+(e\+00)?)?').sum() > 0.6 * len(cells):
        return None
    return cells.drop_duplicates()


def _index(sheet: Sheet) -> pd.Series:
    if sheet.index is None:
        return pd.Series(range(len(sheet.cells)))
    return sheet.index.loc[sheet.cells.index]


def read_row_ids(
    sheet: Sheet, options: Options, notes: Notes
) -> tuple[pd.Index, list]:
    """The ids as text, and as ``data.node_id`` is to hold them."""
    rows = f'{sheet.name}: {count(len(sheet.cells), "node")}'
    if options.id_column is not None:
        notes.append(f'{rows}, with their ids in {quote(options.id_column)}.')
        warn_of_rounding(sheet, options.id_column, notes)
        ids = read_ids(sheet, options.id_column)
        values = sheet.cells[options.id_column]
    else:
        if options.row_ids == INDEX:
            notes.append(f'{rows}, with their index as ids.')
            values = _index(sheet)
        else:
            notes.append(f'{rows}, numbered from 1, as no column holds ids.')
            values = pd.Series(range(1, len(sheet.cells) + 1))
        ids = pd.Index(values.astype(TEXT))
    if options.keep_types:
        return ids, own_values(values, is_written=not sheet.has_types)
    return ids, ids.tolist()
