"""The rows of a text file as columns, by pyarrow, where they are regular."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bestow_pyg.data.limits import MAX_CELL_LENGTH
from bestow_pyg.tables.cells.plain import bytes_at

_BLOCK_BYTES = 1 << 22


def split_regular(
    text: str, start: int, separator: str, width: int
) -> list[pa.ChunkedArray] | None:
    """The columns from ``start`` on, if the csv module would find the same.

    That takes rows of one ``width``, no empty line, no space before a cell,
    and quotes only around whole cells.
    """
    if not separator.isascii() or (separator == ' ' and '\t' in text):
        return None
    # pyarrow would drop a byte-order mark.
    tail = text[max(start, len(text) - 100) :]
    end = len(text) - len(tail) + len(tail.rstrip('\r\n'))
    if start == end or text[start] == '\ufeff':
        return None
    whole, skipped = text.encode(), len(text[:start].encode())
    content = pa.py_buffer(whole)[skipped : len(whole) - len(text) + end]
    has_quotes = text.find('"', start) >= 0
    if has_quotes or separator == ' ':
        mark = f'\\x{ord(separator):02x}'
        cell = rf'"(?:[^"]|"")*"|[^" \r\n{mark}][^\r\n{mark}]*'
        row = f'(?:{cell})?(?:{mark}(?:{cell})?)*'
        if separator == ' ':
            row = f'(?:{cell})(?: (?:{cell}))*'
        held = pa.scalar(memoryview(content), pa.large_binary())
        pattern = rf'^{row}(?:\r?\n{row})*$'
        if not pc.match_substring_regex(held, pattern).as_py():
            return None
    names = [*map(str, range(width))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.large_string()),
            ),
        )
    except pa.ArrowInvalid:
        return None
    has_spaces = not has_quotes and ' ' in text
    ranges = [pc.min_max(pc.binary_length(x)).as_py() for x in table.columns]
    if max(x['max'] for x in ranges) > MAX_CELL_LENGTH:
        return None
    if any(
        (bytes_at(x, 0) == ord(' ')).any() for x in table.columns if has_spaces
    ):
        return None
    # pyarrow gives an empty line a row of empty cells.
    may_have_empty_line = not any(x['min'] for x in ranges)
    if may_have_empty_line and _has_empty_line(text[start:end]):
        return None
    return table.columns


def _has_empty_line(text: str) -> bool:
    pairs = '\n\n', '\n\r', '\r\r'
    return text[0] in '\r\n' or any(pair in text for pair in pairs)
