"""A long text file's rows, read a block at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.tables.cells.sheets import check_memory
from bestow_pyg.tables.sources.delimited import RaggedRows
from bestow_pyg.tables.sources.graphs.formats import may_be_graph
from bestow_pyg.tables.sources.headers import find_header
from bestow_pyg.tables.sources.regular_rows import split_regular
from bestow_pyg.tables.sources.totals import TOTAL

# Parsing needs about as much again as the cells, which is a cell in so many
# bytes for check_memory.
_BYTES_A_CELL = 8


class _IrregularError(ValueError):
    """The file is for the general reader."""


def read_in_blocks(
    file: BinaryIO,
    split_top: Callable[[str], RaggedRows],
    unread: Collection[str],
    header: Sequence[str],
) -> RaggedRows | None:
    """What ``split_top`` would make of all the text, if that is regular UTF-8.

    Most cells of the ``unread`` columns are left empty. ``header`` has the
    names by which the header is found.
    """
    try:
        blocks = _blocks(file)
        top = next(blocks).removeprefix('\ufeff')
        if may_be_graph(top) or not (rows := split_top(top)).rest:
            return None
        names = _names(rows, header) if unread else []
        chunks = [column.chunks for column in rows.rest]
        held = 0
        for block, following in pairwise(chain(blocks, [None])):
            assert block is not None
            columns = split_regular(block, 0, str(rows.separator), len(chunks))
            if columns is None:
                return None
            if following and len(names) == len(columns):
                columns = _without(unread, names, columns)
            for kept, column in zip(chunks, columns, strict=True):
                kept += column.chunks
            held += sum(column.nbytes for column in columns)
            check_memory(rows.name, held // _BYTES_A_CELL)
    except ValueError:
        return None
    rest = [*map(pa.chunked_array, chunks)]
    if len(names) == len(rest) and _may_end_in_totals(unread, names, rest):
        # What it adds up may be a column that was left empty.
        return None
    added = len(rest[0]) - len(rows.rest[0])
    widths = np.pad(rows.widths, (0, added), 'edge')
    return replace(rows, widths=widths, rest=rest)


def _blocks(file: BinaryIO) -> Iterator[str]:
    """Whole lines. One that ends inside quotes is refused when it is split."""
    while block := file.read(SIZES.text_block_bytes) + file.readline():
        if b'"' in block and block.count(b'"') % 2:
            block += _to_closing_quote(file)
        ends_blank = block.endswith((b'\n\n', b'\n\r\n', b'\r\r\n'))
        if b'\0' in block or (ends_blank and file.read(1)):
            raise _IrregularError
        yield block.decode()


def _to_closing_quote(file: BinaryIO) -> bytes:
    lines = bytearray()
    while len(lines) < SIZES.text_block_bytes and (line := file.readline()):
        lines += line
        if line.count(b'"') % 2:
            break
    return bytes(lines)


def _names(rows: RaggedRows, header: Sequence[str]) -> list[str]:
    number = find_header(rows.to_sheet(), header)
    return [] if number is None else rows.row(number - 1)


def _without(
    unread: Collection[str], names: list[str], columns: list[pa.ChunkedArray]
) -> list[pa.ChunkedArray]:
    """Empties the unread columns, if the others show that all rows are data.

    An empty row and a repeated header are told by all their cells.
    """
    pairs = [*zip(names, columns, strict=True)]
    if not any(_is_data(x, name) for name, x in pairs if name not in unread):
        return columns
    gaps = pa.chunked_array(
        [pa.repeat(pa.scalar('', pa.large_string()), len(columns[0]))]
    )
    return [gaps if name in unread else x for name, x in pairs]


def _may_end_in_totals(
    unread: Collection[str], names: list[str], columns: list[pa.ChunkedArray]
) -> bool:
    last = [(column[-1].as_py() or '').strip() for column in columns]
    read = (
        x for name, x in zip(names, last, strict=True) if name not in unread
    )
    return not any(read) or any(re.fullmatch(TOTAL, x) for x in last)


def _is_data(cells: pa.ChunkedArray, name: str) -> bool:
    text = pc.utf8_trim_whitespace(cells)
    return not pc.any(pc.is_in(text, pa.array(['', name], text.type))).as_py()
