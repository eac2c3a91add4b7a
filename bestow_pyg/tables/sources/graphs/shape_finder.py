"""Tells the shape of an edge table from its top rows."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bestow_pyg.tables.cells.ids import locate
from bestow_pyg.tables.cells.numbers import read_numbers
from bestow_pyg.tables.cells.sheets import COMMENT_MARKS, Sheet
from bestow_pyg.tables.cells.text import TEXT, is_gap, to_text
from bestow_pyg.tables.notes import count, option, quote
from bestow_pyg.tables.sources.delimited import RaggedRows
from bestow_pyg.tables.sources.graphs.edge_headers import named_ends

BETWEEN_IDS = r"""[\s,;:|\[\](){}'"]+|->"""
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 200_000
# Under this width, a table of pairs and their attributes may look like any.
_WIDE = 5
_MIN_SHARE = 0.9
SHAPE_NAMES = {
    'rows': 'a row of sources above a row of targets',
    'matrix': 'an adjacency matrix',
    'lists': 'lists of a node and its neighbours',
}


@dataclass(frozen=True)
class ShapeFinder:
    """A table's top rows, by which its shape is told.

    Attributes:
        is_named: Whether the user named the shape.
    """

    table: Sheet | RaggedRows
    ids: pd.Index
    is_named: bool = False

    @cached_property
    def top(self) -> list[list[str]]:
        """The first rows of the table proper, and the widest row."""
        return [row for _, row in self._numbered_top]

    @cached_property
    def _numbered_top(self) -> list[tuple[int, list[str]]]:
        table = self.table
        if isinstance(table, Sheet):
            width = max(table.cells.shape[1], 1)
            limit = min(_SAMPLE_ROWS, 4 + _SAMPLE_CELLS // width)
            table = RaggedRows.of(
                replace(table, cells=table.cells.head(limit))
            )
        sizes = table.widths[:_SAMPLE_ROWS].cumsum()
        places = [*range(min(len(sizes), 4 + (sizes < _SAMPLE_CELLS).sum()))]
        if len(sizes) and table.widths.argmax() > places[-1]:
            places.append(int(table.widths.argmax()))
        rows = [(place, table.row(place)) for place in places]
        rows = [
            (p, row)
            for p, row in rows
            if any(row) and not self._is_comment(row[0])
        ]
        while len(rows) > 1 and self._is_title(rows[0][1], rows[-1][1]):
            del rows[0]
        return rows

    def _is_comment(self, cell: str) -> bool:
        return cell.startswith(COMMENT_MARKS) and cell not in self.ids

    def _is_title(self, row: list[str], other: list[str]) -> bool:
        is_short = sum(map(bool, row)) <= max(1, len(other) / 3)
        return (
            is_short and row[0] != '' and not self.are_ids(self.tokens(row))[0]
        )

    @cached_property
    def rows(self) -> RaggedRows:
        """The whole table, without titles, comments and empty rows."""
        table = self.table
        rows = RaggedRows.of(table) if isinstance(table, Sheet) else table
        cells = to_text(pd.Series(rows.cells))
        owners = np.arange(len(rows.widths)).repeat(rows.widths)
        keep = (
            np.bincount(owners, (cells != '').to_numpy(bool), len(rows.widths))
            > 0
        )
        keep[: self._numbered_top[0][0] if self.top else 0] = False
        first = cells.iloc[rows.starts[keep]]
        keep[keep] = ~(
            first.str.startswith(COMMENT_MARKS) & ~first.isin(self.ids)
        ).to_numpy(bool)
        return RaggedRows(
            rows.name,
            cells.array[keep[owners]],
            rows.widths[keep],
            rows.separator,
        )

    @cached_property
    def grid(self) -> np.ndarray:
        """:attr:`rows` as a rectangle of strings."""
        rows = self.rows
        filled = np.arange(rows.widths.max(initial=0)) < rows.widths[:, None]
        # R leaves out the corner cell above the row names.
        if (
            len(filled) > 1
            and filled[1:].all()
            and filled[0].sum() == filled.shape[1] - 1
        ):
            filled[0] = filled[0, ::-1].copy()
        grid = np.full(filled.shape, '', object)
        grid[filled] = rows.cells.to_numpy(object)
        used = np.flatnonzero((grid != '').any(axis=0))
        return grid[:, used[0] : used[-1] + 1] if len(used) else grid

    def are_ids(self, cells: object) -> np.ndarray:
        return locate(self.ids, pd.Series(cells, dtype=TEXT))[0] >= 0

    def tokens(self, row: list[str]) -> list[str]:
        """The ids in a row, some of whose cells may list several."""
        return [
            token
            for cell in row
            for token in (
                [cell]
                if re.search(BETWEEN_IDS, cell) and cell in self.ids
                else re.split(BETWEEN_IDS, cell)
            )
            if token
        ] or ['']

    def find_shape(self) -> str:
        top = self.top
        if len(top) == 1 and self.are_ids(top[0]).sum() >= _WIDE:
            raise self._ambiguous('has one long row of ids, and nothing else')
        if len(top) < 2:
            return 'pairs'
        if named_ends(top[0]) and not self.are_ids(top[0]).any():
            return 'pairs'
        width = len(top[-1])
        is_even = len(top[0]) + 1 >= width and all(
            len(row) == width for row in top[1:]
        )
        if is_even and width > 2:
            if len(top) <= 4 and width > len(top) and self._has_long_rows():
                return 'rows'
            if self._is_matrix(width):
                return 'matrix'
        return 'lists' if self._has_lists() else 'pairs'

    def _has_long_rows(self) -> bool:
        body = long_rows(self)
        if not 2 <= len(body) <= 3 or body.shape[1] <= len(body):
            return False
        if self.are_ids(body[:2].ravel()).mean() < _MIN_SHARE:
            return False
        if body.shape[1] < (4 if len(body) == 2 else 2 * _WIDE):
            if self._has_words(self.top[0]):
                return False
            raise self._pairs_or('rows')
        return not self._has_words(self.top[0][1:])

    def _has_words(self, row: list[str]) -> bool:
        """Whether ``row`` names columns, and not nodes or places."""
        row = [cell for cell in row if cell]
        return not (
            counts_up(row)
            or self.are_ids(row).mean() >= 0.5
            or are_entries(row).all()
        )

    def _is_matrix(self, width: int) -> bool:
        head, *below = self.top
        body = [cell for row in below for cell in row[1:]]
        if self._has_words(head[1:]) or are_entries(body).mean() < _MIN_SHARE:
            return False
        is_binary = np.isin(as_entries(body), (0, 1)).all()
        labels = [row[0] for row in below]
        heads = head[len(head) - width + 1 :]
        if (
            len(set(labels)) == len(labels)
            and len(set(heads)) == len(heads)
            and self.are_ids(heads).mean() >= _MIN_SHARE
            and (len(head) < width or self._is_corner(head[0]))
            # pandas writes ',0,1' above row numbers and pairs, too.
            and (width >= _WIDE or not counts_up(heads))
        ):
            return True
        size = len(self.ids)
        if width < _WIDE and not (is_binary and 2 < size <= width <= size + 1):
            return False
        height, width = self.grid.shape
        if 0 <= height - size <= 1 and 0 <= width - size <= 1:
            return True
        is_sparse = np.mean(as_entries(body) == 0) >= 0.5
        if width >= _WIDE and (
            (is_sparse and abs(height - width) <= 1) or is_binary
        ):
            raise self._ambiguous(
                f'looks like a matrix of {height:,} by {width:,}, but the '
                f'node table has {count(size, "row")}'
            )
        return False

    def _is_corner(self, cell: str) -> bool:
        return not cell or self._has_words([cell])

    def _has_lists(self) -> bool:
        rows = [self.tokens(row) for row in self.top]
        head = self.top[0]
        is_packed = max(map(len, self.top)) <= 2
        # Columns of neighbours share a name, as friend1 and friend2 do.
        stems = {re.sub(r'\d+', '', name) for name in head[1:] if name}
        if len(stems) > 1 and self._has_words(head):
            return False
        is_indexed = self.top[0][0] == ''
        if is_indexed or not self.are_ids(rows[0][:2]).all():
            rows = rows[1:]
        widths = {len(row) for row in rows}
        if max(widths) < 3 + is_indexed and min(widths) > 1:
            return False
        later = [token for row in rows for token in row[2:]]
        first = [row[0] for row in rows]
        if (
            self.are_ids(later or first).mean() < _MIN_SHARE
            or self.are_ids(first).mean() < _MIN_SHARE
        ):
            return False
        is_keyed = len(set(first)) == len(first)
        if len(widths) > 1:
            if not later and not (is_keyed and len(rows) > 2):
                return False
            self._refuse_counts(rows)
            if not (is_keyed or max(map(len, self.top)) == 2):
                raise self._ambiguous(
                    'looks like an adjacency list, but some ids start '
                    'more than one row'
                )
            return True
        table = self.table
        height = len(
            table.widths if isinstance(table, RaggedRows) else table.cells
        )
        if not 0 <= height - len(self.ids) <= _SAMPLE_ROWS:
            return False
        if not 0 <= len(self.rows.widths) - len(self.ids) <= 1:
            return False
        if any(len(set(row[1:])) < len(row) - 1 for row in rows):
            return False
        if is_keyed and (is_packed or min(widths) > 3):
            return True
        if min(widths) > 3:
            raise self._ambiguous(
                'has a row of ids for each node, as a table of nearest '
                "neighbours does, but no column of the nodes' own ids"
            )
        if is_keyed and not self._has_words(self.top[0]):
            raise self._pairs_or('lists')
        return False

    def _refuse_counts(self, rows: list[list[str]]) -> None:
        """METIS starts with counts, and its lists lack the node's own id."""
        head = self.tokens(self.top[0])
        if (
            len(head) > 1
            and head[0] == str(len(self.ids))
            and head[1].isdecimal()
        ):
            listed = sum(
                len(self.tokens(self.rows.row(p)))
                for p in range(1, len(self.rows.widths))
            )
            if (
                listed == 2 * int(head[1])
                and len(self.rows.widths) <= len(self.ids) + 1
            ):
                raise self._ambiguous(
                    f'starts with the counts {quote(" ".join(head))}, as a '
                    f"METIS file does, whose rows lack the node's own id"
                )

    def _pairs_or(self, shape: str) -> ValueError:
        return ValueError(
            f'{self.table.name} could hold one edge a row, or be '
            f'{SHAPE_NAMES[shape]}. Say which with '
            f'{option("edge_format", f"pairs or --edge-format {shape}")}.'
        )

    def _ambiguous(self, finding: str) -> ValueError:
        return ValueError(
            f'{self.table.name} {finding}. Save it as one row for each edge, '
            f'or name its shape: '
            f'{option("edge_format", "pairs, rows, matrix or lists")}.'
        )


def counts_up(cells: list[str]) -> bool:
    """Whether the cells count up, as pandas' and R's default names do."""
    numbers = [re.sub(r'^(?:V|X|Var|column_?)', '', cell) for cell in cells]
    return any(
        numbers == [*map(str, range(first, first + len(cells)))]
        for first in (0, 1)
    )


def as_entries(cells: object) -> np.ndarray:
    """A matrix's entries: 0 for a gap, and NaN for what is no number."""
    codes, distinct = pd.factorize(pd.Series(cells, dtype=TEXT))
    words = pd.Series(distinct).str.lower()
    words = words.mask(is_gap(words), '0').replace({'true': '1', 'false': '0'})
    numbers = read_numbers(words)
    return numbers.by_mark[numbers.mark or '.'][codes]


def are_entries(cells: list[str]) -> np.ndarray:
    return ~np.isnan(as_entries(cells))


def long_rows(finder: ShapeFinder) -> np.ndarray:
    """The grid without the names of its rows and columns."""
    grid = finder.grid
    has_corner = grid.size and grid[0, 0] == ''
    if len(grid) > 2 and counts_up([*grid[0, int(has_corner) :]]):
        grid = grid[1:]
    is_named = has_corner or not finder.are_ids(grid[:2, 0]).any()
    return grid[:, int(is_named) :]
