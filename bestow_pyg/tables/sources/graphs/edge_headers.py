"""Where a table of pairs starts, and which columns are the ends."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells.ids import find_exactly, locate
from bestow_pyg.tables.cells.names import (
    find_column,
    match_column,
    normalize_name,
)
from bestow_pyg.tables.cells.sheets import COMMENT_MARKS, Sheet, first_rows
from bestow_pyg.tables.cells.text import SHEET_ERRORS, TEXT, to_text
from bestow_pyg.tables.notes import Notes, count, option, quote
from bestow_pyg.tables.sources.headers import apply_header
from bestow_pyg.utils.ranges import sample_evenly

_END_NAMES = (
    ('source', 'target'),
    ('from', 'to'),
    ('src', 'dst'),
    ('src', 'dest'),
    ('source', 'destination'),
    ('origin', 'destination'),
    ('sender', 'receiver'),
    ('node1', 'node2'),
    ('u', 'v'),
    ('startid', 'endid'),
    ('startnode', 'endnode'),
    ('head', 'tail'),
)
_NEO4J_END = re.compile(r'.*:((?:START|END)_ID)(?:\(.*\))?')
_ROW_LABELS = ('id', 'edgeid', 'index', 'unnamed0')
_SAMPLE_SIZE = 1_000


def edge_table(
    sheet: Sheet,
    ids: pd.Index,
    named: Sequence[str] | None,
    has_header: bool | None,
    had_header: bool | None,
    notes: Notes,
) -> Sheet:
    """The rows of edges, without comments. The header is optional.

    Args:
        has_header: What the user says of this file.
        had_header: What the user said of an earlier one. It settles a first
            row of ``0,1``.
    """
    if sheet.has_names:
        return apply_header(sheet, None, notes, renames=True)
    if not first_rows(sheet):
        raise ValueError(
            f'{sheet.name} is empty. Expected a row for each edge, with the '
            f'ids of its two ends.'
        )
    first = to_text(sheet.cells.iloc[:, 0])
    marked = first.str.startswith(COMMENT_MARKS).to_numpy(bool)
    comments = marked.copy()
    # Hashtags start like comments.
    comments[marked] = (find_exactly(ids, first[marked]) < 0) & ~first[
        marked
    ].str.lower().isin(SHEET_ERRORS)
    header = None if has_header is False else _find_header(sheet, ids, named)
    comments &= first.index != header
    if comments.any():
        skipped = count(comments.sum(), 'comment line')
        notes.append(f'{sheet.name}: skipped {skipped}.')
        sheet = replace(sheet, cells=sheet.cells[~comments])
    if header is None and has_header is not False and first_rows(sheet):
        number, row = next(iter(first_rows(sheet).items()))
        if has_header or _counts_columns(sheet, row, ids, had_header, notes):
            header = number
        elif _counts_edges(sheet, number, row, ids, notes):
            sheet = replace(sheet, cells=sheet.cells.loc[number + 1 :])
    if header is None:
        notes.append(f'{sheet.name} has no header: each row is an edge.')
    return apply_header(sheet, header, notes, renames=True)


def _find_header(
    sheet: Sheet, ids: pd.Index, named: Sequence[str] | None
) -> int | None:
    rows = first_rows(sheet)
    for number, row in rows.items():
        ends = named_ends(row, named)
        # In '# from to' the mark takes a column that the edges do not have.
        if ends and row[0] not in COMMENT_MARKS and not _known(ids, ends):
            is_comment = row[0].startswith(COMMENT_MARKS)
            if not is_comment or ends[0] == row[0]:
                return number
    header = None
    fills_first = any(row[0] for row in rows.values())
    for number, row in rows.items():
        cells = [cell for cell in row if cell]
        is_comment = cells[0].startswith(COMMENT_MARKS) and cells[0] not in ids
        if is_comment or len(cells) < 2:
            continue
        known = _known(ids, cells)
        # pandas writes ',0,1' above row numbers and two unnamed columns.
        if fills_first and row[:3] == ['', '0', '1']:
            return number
        if known > 1:
            return header
        if not _known(ids, cells[:2]) and not cells[0].isdigit():
            header = number
    return next(iter(rows)) if header else None


def _known(ids: pd.Index, cells: Sequence[str]) -> int:
    return int((locate(ids, pd.Series(cells, dtype=TEXT))[0] >= 0).sum())


def _counts_columns(
    sheet: Sheet,
    row: list[str],
    ids: pd.Index,
    usual: bool | None,
    notes: Notes,
) -> bool:
    """Whether a first row of ``0,1`` is pandas' names for the columns."""
    if row != [*map(str, range(len(row)))] or len(row) < 2:
        return False
    if _known(ids, row[:2]) < 2:
        return True
    if usual is not None:
        return usual
    below = [cells[0] for cells in first_rows(sheet).values()][1:]
    # A program that writes 3.0 for a node would have written 0.0 too.
    if len(below) > 1 and all('.' in cell for cell in below):
        return True
    # Sorted lists with spaces seldom come from pandas, and often start so.
    is_usual = sheet.separator == ' ' and _ascends(sheet)
    line = (sheet.separator or ',').join(row)
    (notes.append if is_usual else notes.warn)(
        f'{sheet.name} starts with {quote(line)}, which is read as an edge, '
        f'but is also what pandas writes above unnamed columns. Say which '
        f'with --edge-header or --no-edge-header (edge_header= in Python).'
    )
    return False


def _ascends(sheet: Sheet) -> bool:
    """Whether the first rows are in order of their source, with no repeat."""
    rows = [tuple(row[:2]) for row in first_rows(sheet).values()]
    sources = pd.to_numeric(pd.Series([row[0] for row in rows]), 'coerce')
    return sources.is_monotonic_increasing and rows[0] not in rows[1:]


def _counts_edges(
    sheet: Sheet, number: int, row: list[str], ids: pd.Index, notes: Notes
) -> bool:
    """Whether the first row is the numbers of nodes and of edges."""
    *sizes, last = [cell for cell in row if cell]
    if set(sizes) != {str(len(ids))} or not last.isdecimal():
        return False
    below = sheet.cells.loc[number + 1 :].iloc[:, 0]
    if int(last) != (to_text(below) != '').sum():
        return False
    line = f'{sheet.name} starts with {quote(" ".join([*sizes, last]))}'
    if _known(ids, row[:2]) < 2:
        notes.append(f'{line}, the numbers of nodes and edges.')
    else:
        notes.warn(
            f'{line}, which is skipped as the numbers of nodes and edges. If '
            f'it is an edge, pass --no-edge-header (edge_header= in Python).'
        )
    return True


def named_ends(
    names: Sequence[str], named: Sequence[str] | None = None
) -> list[str] | None:
    """The columns called ``named``, or by default like source and target."""
    if named:
        ends = [match_column(names, name) for name in named]
        return [*filter(None, ends)] if all(ends) else None
    bare = {}
    for name in reversed(names):
        folded = normalize_name(_NEO4J_END.sub(r'\1', name))
        bare[folded] = bare[re.sub(r'(node)?(id)?$', '', folded)] = name
    for source, target in _END_NAMES:
        if source in bare and target in bare:
            return [bare[source], bare[target]]
    return None


def find_edge_column(sheet: Sheet, wanted: object, purpose: str) -> str:
    """A column by its name or, counting from 1, by its place."""
    names, text = sheet.cells.columns, str(wanted)
    if text not in names and text.isdecimal() and 0 < int(text) <= len(names):
        return names[int(text) - 1]
    return find_column(sheet, wanted, purpose)


def find_ends(
    sheet: Sheet, named: Sequence[str] | None, ids: pd.Index, are_pairs: bool
) -> list[str]:
    """Where the user says that rows ``are_pairs``, the first ids win."""
    names = list(sheet.cells.columns)
    if named:
        return [find_edge_column(sheet, n, 'for an end') for n in named]
    if len(names) < 2:
        raise ValueError(
            f'{sheet.name} has {count(len(names), "column")}, but an edge '
            f'needs two ids. If a row holds both, pass '
            f'{option("separator", "CHARACTER")}.'
        )
    if len(names) == 2 or named_ends(names):
        return named_ends(names) or names
    unnamed_first = names[0] == 'column 1' and names[1] != 'column 2'
    is_labelled = unnamed_first or normalize_name(names[0]) in _ROW_LABELS
    return _ends_by_content(sheet, names[is_labelled:], ids, are_pairs)


def _ends_by_content(
    sheet: Sheet, names: list[str], ids: pd.Index, are_pairs: bool
) -> list[str]:
    """The first two of ``names``, unless other columns hold the ids."""
    sample = sample_evenly(sheet.cells, _SAMPLE_SIZE)
    nodes = {}
    for name in names:
        column = sample[name]
        if all(map(pd.api.types.is_scalar, column.head(1))):
            rows = locate(ids, to_text(column))[0]
            if (rows >= 0).mean() >= 0.5:
                nodes[name] = len(np.unique(rows[rows >= 0]))
    ends, first = names[:2], to_text(sheet.cells[names[0]].head(_SAMPLE_SIZE))
    counts_up = len(first) > 10 and any(
        first.tolist() == [*map(str, range(start, start + len(first)))]
        for start in (0, 1)
    )
    if len(sheet.cells) > len(ids) and counts_up and len(nodes) > 1:
        nodes.pop(names[0], None)
    if len(nodes) < 2:
        return ends
    if len(nodes) == 2 or are_pairs:
        return list(nodes)[:2]
    ends, others = list(nodes)[:2], list(nodes)[2:]
    poorest, richest = (
        min(ends, key=nodes.__getitem__),
        max(others, key=nodes.__getitem__),
    )
    if counts_up or (len(sample) > 10 and 2 * nodes[poorest] < nodes[richest]):
        raise ValueError(
            f'{sheet.name}: the ends may be in {quote(ends[0])} and '
            f'{quote(ends[1])}, but {quote(richest)} looks as much like ids. '
            f'Name the ends with {option("edge_columns", "FROM,TO")}.'
        )
    return ends
