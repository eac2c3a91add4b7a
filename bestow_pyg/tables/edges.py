"""The edge table."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells import SHEET_ERRORS, TEXT, is_filled, spell
from bestow_pyg.tables.headers import cut, find_column, fold, match_column
from bestow_pyg.tables.ids import locate
from bestow_pyg.tables.notes import Notes, count, listing, option, quote
from bestow_pyg.tables.parsing import Parser
from bestow_pyg.tables.sheets import COMMENT_MARKS, Sheet, first_rows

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
)
_ROW_LABELS = ('id', 'edgeid', 'index', 'unnamed0')


def edge_table(
    sheet: Sheet, ids: pd.Index, named: Sequence[str] | None, notes: Notes
) -> Sheet:
    """The rows of edges, without comments. The header is optional."""
    if sheet.has_names:
        return cut(sheet, None, notes)
    if not first_rows(sheet):
        raise ValueError(
            f'{sheet.name} is empty. Expected a row for each edge, with the '
            f'ids of its two ends.'
        )
    first = spell(sheet.cells.iloc[:, 0])
    marked = first.str.startswith(COMMENT_MARKS)
    comments = marked & ~first.str.lower().isin(SHEET_ERRORS)
    # Hashtags start like comments.
    comments[marked] &= ids.get_indexer(first[marked]) < 0
    header = _find_header(sheet, ids, named)
    comments = comments.to_numpy(bool) & (first.index != header)
    if comments.any():
        skipped = count(comments.sum(), 'comment line')
        notes.append(f'{sheet.name}: skipped {skipped}.')
    if header is None:
        notes.append(f'{sheet.name} has no header: each row is an edge.')
    return cut(replace(sheet, cells=sheet.cells[~comments]), header, notes)


def _find_header(
    sheet: Sheet, ids: pd.Index, named: Sequence[str] | None
) -> int | None:
    rows = first_rows(sheet)
    for number, row in rows.items():
        ends = _named_ends(row, named)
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


def check_is_edge_list(sheet: Sheet, ids: pd.Index) -> None:
    """Refuses adjacency matrices and lists, which would pass for edges."""
    cells = sheet.cells
    if cells.shape[1] < 3 or _named_ends(list(cells.columns), None):
        return
    is_square = len(cells) == len(ids) and 0 <= cells.shape[1] - len(ids) <= 1
    is_matrix = is_square and len(ids) > 4
    third = spell(cells.iloc[:, 2])
    is_list = (
        third.name == 'column 3'
        and not is_filled(third).all()
        and (locate(ids, third[is_filled(third)])[0] >= 0).all()
    )
    if is_matrix or is_list:
        raise ValueError(
            f'{sheet.name} looks like an adjacency '
            f'{"matrix" if is_matrix else "list"}. Expected one row for each '
            f'edge; if it is that, pass {option("edge_columns", "FROM,TO")}.'
        )


def _named_ends(
    names: Sequence[str], named: Sequence[str] | None
) -> list[str] | None:
    if named:
        ends = [match_column(names, name) for name in named]
        return [*filter(None, ends)] if all(ends) else None
    bare = {
        re.sub(r'(node)?(id)?$', '', fold(name)): name
        for name in reversed(names)
    }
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


def find_ends(sheet: Sheet, named: Sequence[str] | None) -> list[str]:
    names = list(sheet.cells.columns)
    if named:
        return [find_edge_column(sheet, n, 'for an end') for n in named]
    if len(names) < 2:
        raise ValueError(
            f'{sheet.name} has {count(len(names), "column")}, but an edge '
            f'needs two ids. If a row holds both, pass '
            f'{option("separator", "CHARACTER")}.'
        )
    if ends := _named_ends(names, None):
        return ends
    unnamed_first = names[0] == 'column 1' and names[1] != 'column 2'
    if len(names) > 2 and (unnamed_first or fold(names[0]) in _ROW_LABELS):
        return names[1:3]
    return names[:2]


def read_ends(
    sheet: Sheet, ends: list[str], ids: pd.Index, notes: Notes
) -> tuple[np.ndarray, np.ndarray]:
    """The [2, E] edges between known nodes, and which rows they are."""
    cells = pd.concat([spell(sheet.cells[end]) for end in ends])
    positions, remark = locate(ids, cells)
    if remark:
        notes.append(f'{sheet.name}: {remark}')
    edge_index = positions.reshape(2, -1)
    known = edge_index.min(axis=0) >= 0
    if not known.all():
        strangers = listing(cells[positions < 0].unique(), limit=3)
        problem = (
            f'{sheet.name}: {(~known).sum():,} of {count(len(known), "edge")} '
            f'name ids that are not in the node table ({strangers})'
        )
        if known.mean() < 0.5:
            raise ValueError(
                f'{problem}. Its ids look like {listing(ids[:3])}, and the '
                f'ends were read from {listing(ends)}. To use other columns, '
                f'pass {option("id_column")} or '
                f'{option("edge_columns", "FROM,TO")}.'
            )
        notes.warn(f'{problem}. They are dropped.')
    notes.append(
        f'{sheet.name}: {count(known.sum(), "edge")} from {quote(ends[0])} '
        f'to {quote(ends[1])}.'
    )
    return edge_index[:, known], known


def find_weights(
    sheet: Sheet, ends: list[str], wanted: object, notes: Notes
) -> str | None:
    if wanted is not None:
        return find_edge_column(sheet, wanted, 'for the weights')
    others = [name for name in sheet.cells if name not in ends]
    found = match_column(others, 'weight') or match_column(others, 'weights')
    if found and not is_filled(spell(sheet.cells[found])).any():
        found = None
    if others and not found:
        notes.append(
            f'{sheet.name}: {listing(others)} not used. For weights, pass '
            f'{option("weight_column")}.'
        )
    return found


def read_weights(parser: Parser, name: str) -> np.ndarray:
    sheet = parser.sheet
    weights = parser.parse(name, 'number', strict=True)
    if not (weights >= 0).all():
        row = weights.index[~(weights >= 0)][0]
        value = spell(sheet.cells[name])[row]
        raise ValueError(
            f'{sheet.name}, row {row}: the weight in {quote(name)} is '
            f'{quote(value)}, but every weight must be a number, 0 or more. '
            f'Mend it, or remove the column.'
        )
    parser.notes.append(f'{sheet.name}: the weights are in {quote(name)}.')
    return weights.to_numpy()
