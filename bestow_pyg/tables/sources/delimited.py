"""From the bytes of a text file to its cells."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from bestow_pyg.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from bestow_pyg.tables.cells.names import is_id_name
from bestow_pyg.tables.cells.sheets import COMMENT_MARKS, Sheet, check_width
from bestow_pyg.tables.cells.text import TEXT, to_text
from bestow_pyg.tables.notes import Notes, option, quote
from bestow_pyg.tables.sources.regular_rows import split_regular

# In order of preference: commas also turn up inside numbers and sentences.
_SEPARATORS = ('\t', ';', '|', ',', ' ')
_SEPARATOR_NAMES = {'\t': 'tabs', ';': 'semicolons', ' ': 'spaces'}
_CELLS_PER_CHUNK = 500_000
_TOP_ROWS = 200
# Most programs do not quote TSV: there a cell may start "Like" this.
_BARE_QUOTES = r'(?m)(?:^|\t)"[^"\t\n]*"[^"\t\r\n]'


@dataclass(frozen=True, eq=False)
class RaggedRows:
    """Rows of any lengths.

    Attributes:
        top: The cells of the first rows, end to end.
        widths: Of all rows.
        rest: The columns of any further rows, which are as wide as the last of
            ``top``.
    """

    name: str
    top: ExtensionArray
    widths: np.ndarray
    separator: str | None = None
    rest: Sequence[pa.ChunkedArray] = ()

    @classmethod
    def of(cls, sheet: Sheet) -> 'RaggedRows':
        """A sheet's cells as text, below any names that it has."""
        cells = sheet.cells.to_numpy(object)
        names = sheet.cells.columns
        if sheet.has_names and not isinstance(names, pd.RangeIndex):
            cells = np.vstack([names.to_numpy(object), cells])
        flat = to_text(pd.Series(cells.ravel(), dtype=object))
        return cls(sheet.name, flat.array, np.full(*cells.shape))

    @cached_property
    def cells(self) -> ExtensionArray:
        """Those of all rows, end to end."""
        if not self.rest:
            return self.top
        rest = pa.concat_arrays([x for part in self.rest for x in part.chunks])
        order = np.arange(len(rest)).reshape(len(self.rest), -1).T.ravel()
        return _join(self.top, pa.chunked_array([rest.take(order)]))

    @cached_property
    def starts(self) -> np.ndarray:
        return self.widths.cumsum() - self.widths

    @cached_property
    def top_widths(self) -> np.ndarray:
        return self.widths[: -len(self.rest[0])] if self.rest else self.widths

    def row(self, place: int) -> list[str]:
        if place < len(self.top_widths) and self.rest:
            return RaggedRows(self.name, self.top, self.top_widths).row(place)
        start = self.starts[place]
        cells = self.cells[start : start + self.widths[place]]
        return [cell.strip() for cell in cells.tolist()]

    def to_sheet(self) -> Sheet:
        """The rows as a rectangle, with NA past the end of a short one."""
        widths = self.top_widths
        width, starts = widths.max(initial=0), widths.cumsum() - widths
        check_width(self.name, width)
        columns = {
            place: self.top.take(
                np.where(place < widths, starts + place, -1), allow_fill=True
            )
            for place in range(width)
        }
        if self.rest:
            gaps = pa.nulls(len(self.rest[0]), pa.large_string())
            for place, cells in columns.items():
                is_held = place < len(self.rest)
                below = (
                    self.rest[place] if is_held else pa.chunked_array([gaps])
                )
                columns[place] = _join(cells, below)
        numbers = pd.RangeIndex(1, len(self.widths) + 1)
        cells = pd.DataFrame(columns, index=numbers, copy=False)
        return Sheet(self.name, cells, separator=self.separator)


def _join(top: ExtensionArray, rest: pa.ChunkedArray) -> ExtensionArray:
    chunks = [*pa.chunked_array([pa.array(top)]).chunks, *rest.chunks]
    return pd.array(pa.chunked_array(chunks, pa.large_string()), TEXT)


def decode(
    content: bytes, name: str, encoding: str | None, notes: Notes
) -> str:
    """The text in Unicode, else in ``encoding``, which defaults to cp1252."""
    allowed = ['utf_8', 'utf_16', 'utf_32', encoding or 'cp1252']
    # A table is not prose, so no encoding is ruled out for looking unlikely.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=allowed, threshold=math.inf
    )
    found = min(matches, key=lambda x: x.encoding[:3] != 'utf', default=None)
    if found is None:
        raise ValueError(
            f'{name} is not text in UTF-8, UTF-16 or {allowed[-1]}. Expected '
            f'CSV, TSV, .parquet, .xlsx or .gz. If it is text, pass '
            f'{option("encoding")}.'
        )
    text = str(found)
    if (place := text.find('\0')) >= 0:
        line = text.count('\n', 0, place) + 1
        raise ValueError(
            f'{name} is not text: line {line} holds a NUL character. Expected '
            f'CSV, TSV, .parquet, .xlsx or .gz. If NULs pad its cells, remove '
            f'them; if it is UTF-16, save it with a byte-order mark.'
        )
    if found.encoding == 'cp1252' and not encoding:
        notes.append(
            f'{name} is read as Western European text (cp1252). If letters '
            f'look wrong, pass {option("encoding")}.'
        )
    return text


def decode_cell(cell: bytes) -> str:
    """A database's text. One cell is too short to show its encoding."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode('cp1252', errors='backslashreplace')


def split_text(
    text: str,
    name: str,
    separator: str | None,
    notes: Notes,
    usual_separator: str | None = None,
) -> RaggedRows:
    if hint := re.match(r'"?sep=([^"\r\n])"?(?=[\r\n])', text):
        separator, text = separator or hint[1], text[hint.end() :]
    # The csv module keeps this limit for the whole process.
    previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        separator = separator or _find_separator(text, usual_separator)
        text = _with_corner(text, separator)
        top, rest = _split_below_top(text, separator)
        chunks = list(_chunks(top, name, separator))
    finally:
        csv.field_size_limit(previous_limit)
    if separator != ',':
        word = _SEPARATOR_NAMES.get(separator, quote(separator))
        notes.append(f'{name} is separated by {word}.')
    cells = pa.concat_arrays([cells for cells, _ in chunks])
    widths = np.concatenate([widths for _, widths in chunks])
    if rest:
        widths = np.pad(widths.astype(np.int32), (0, len(rest[0])), 'edge')
    return RaggedRows(name, pd.array(cells, TEXT), widths, separator, rest)


def _split_below_top(
    text: str, separator: str
) -> tuple[str, list[pa.ChunkedArray]]:
    """The top of the text, and the rest as columns if its rows are regular.

    Titles, comments and the header are at the top, which the csv module reads.
    """
    if _has_bare_quotes(text, separator):
        return text, []
    sample, width = text[:MAX_CELL_LENGTH], 0
    lines = io.StringIO(sample, newline='')
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in islice(rows, _TOP_ROWS):
        width = len(row)
        if lines.tell() > len(sample) / 2 and len(sample) < len(text):
            break
    end = lines.tell()
    if end == len(sample) or not 0 < width <= MAX_COLUMNS:
        return text, []
    columns = split_regular(text, end, separator, width)
    return (text[:end], columns) if columns else (text, [])


def _with_corner(text: str, separator: str) -> str:
    """Adds the cell that R leaves out above the row names."""
    lines = text[:MAX_CELL_LENGTH].splitlines()[:-1][:200]
    rows = list(_rows('\n'.join(lines), separator, strict=False))
    if len(rows) < 3 or {len(row) - 1 for row in rows[1:]} != {len(rows[0])}:
        return text
    is_quoted = all(line.startswith('"') for line in lines)
    is_counted = all(row[0] == str(n) for n, row in enumerate(rows[1:], 1))
    # With commas, the extra cell is as likely the end of a decimal number.
    if (
        len(rows[0]) > 1
        and any(row[-1] for row in rows[1:])
        and not rows[0][0].startswith(COMMENT_MARKS)
        and not is_id_name(rows[0][0])
        and (is_quoted or (is_counted and separator != ','))
    ):
        return f'""{separator}{text}'
    return text


def _has_bare_quotes(text: str, separator: str) -> bool:
    may = separator == '\t' and '"' in text
    return may and bool(re.search(_BARE_QUOTES, text))


def _rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    if separator == ' ':
        text = text.replace('\t', ' ')
    bare_quotes = _has_bare_quotes(text, separator)
    return csv.reader(
        io.StringIO(text, newline=''),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if bare_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )


def _find_separator(text: str, usual: str | None) -> str:
    """The separator that cuts the most rows to one width.

    ``csv.Sniffer`` is misled by title rows and by decimal commas.
    """
    sample = text[: MAX_CELL_LENGTH - 1]
    if len(sample) < len(text):
        sample = sample.rpartition('\n')[0] or sample

    def agreement(separator: str) -> float:
        lengths = [
            len(row) - (separator == ' ' and not row[-1])
            for row in islice(_rows(sample, separator, strict=False), 200)
            if any(map(str.strip, row))
            and not row[0].startswith(COMMENT_MARKS)
        ]
        # R's quoted header is one cell short.
        is_short = (
            sample[:1] == '"'
            and len(lengths) > 2
            and 1 < lengths[0] == lengths[1] - 1
        )
        widths = Counter(lengths[is_short:])
        rows = max((n for width, n in widths.items() if width > 1), default=0)
        share = rows / max(widths.total(), 1)
        return share - 0.25 if separator == ' ' else share

    unusual = [] if usual in (None, *_SEPARATORS) else [str(usual)]
    best = max([*unusual, *_SEPARATORS], key=agreement)
    return best if agreement(best) > (0.7 if best == ' ' else 0) else ','


def _chunks(
    text: str, name: str, separator: str
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """Rows in blocks, so that few cells are Python objects at one time."""
    cells: list[str] = []
    widths: list[int] = []
    done = 0
    try:
        for row in _rows(text, separator, strict=True):
            cells += row
            widths.append(len(row))
            if len(cells) > _CELLS_PER_CHUNK:
                yield pa.array(cells, pa.large_string()), np.array(widths, int)
                cells, widths, done = [], [], done + len(widths)
    except csv.Error as error:
        cause = (
            f'a cell of over {MAX_CELL_LENGTH:,} characters, the limit. '
            f'Shorten it, or close its quote'
            if 'field limit' in str(error)
            else 'a quote that does not end with its cell. Write a quote '
            'inside a cell twice, and put the whole cell in quotes'
        )
        number = done + len(widths) + 1
        raise ValueError(f'{name}, row {number} has {cause}.') from error
    yield pa.array(cells, pa.large_string()), np.array(widths, int)
