"""From the bytes of a text file to its cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from bestow_pyg.data.limits import MAX_CELL_LENGTH
from bestow_pyg.tables.cells import TEXT
from bestow_pyg.tables.notes import Notes, option, quote
from bestow_pyg.tables.sheets import COMMENT_MARKS, Sheet, check_width

# In order of preference: commas also turn up inside numbers and sentences.
_SEPARATORS = ('\t', ';', '|', ',', ' ')
_SEPARATOR_NAMES = {'\t': 'tabs', ';': 'semicolons', ' ': 'spaces'}
_CELLS_PER_CHUNK = 500_000


def decode(
    content: bytes, name: str, encoding: str | None, notes: Notes
) -> str:
    """The text, by its byte-order mark, else the first encoding that fits."""
    if not content.lstrip(codecs.BOM_UTF8):
        return ''
    tried = ['utf-8', (encoding or 'cp1252').lower()]
    found = UnicodeDammit(content, user_encodings=tried)
    text, used = found.unicode_markup or '', found.original_encoding or 'utf'
    if (
        not (used.startswith('utf') or used in tried)
        or found.contains_replacement_characters
        or '\0' in text
    ):
        raise ValueError(
            f'{name} is not text in UTF-8, UTF-16 or {tried[1]}. Expected '
            f'CSV, TSV, .parquet, .xlsx or .gz. If it is text, pass '
            f'{option("encoding")}.'
        )
    if used == 'cp1252' and not encoding:
        notes.append(
            f'{name} is read as Western European text (cp1252). If letters '
            f'look wrong, pass {option("encoding")}.'
        )
    return text


def split_text(
    text: str, name: str, separator: str | None, notes: Notes
) -> Sheet:
    """The text's cells, with NA past the end of a short row."""
    if hint := re.match(r'"?sep=([^"\r\n])"?(?=[\r\n])', text):
        separator, text = separator or hint[1], text[hint.end() :]
    # The csv module keeps this limit for the whole process.
    previous_limit = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        separator = separator or _find_separator(text)
        chunks = list(_chunks(text, name, separator))
    finally:
        csv.field_size_limit(previous_limit)
    if separator != ',':
        word = _SEPARATOR_NAMES.get(separator, quote(separator))
        notes.append(f'{name} is separated by {word}.')
    cells = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()
    cells.index += 1
    return Sheet(name, cells.astype(TEXT), separator=separator)


def _rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    if separator == ' ':
        text = text.replace('\t', ' ')
    # Most programs do not quote TSV: there a cell may start "Like" this.
    bare_quotes = separator == '\t' and re.search(
        r'(?m)(?:^|\t)"[^"\t\n]*"[^"\t\r\n]', text
    )
    return csv.reader(
        io.StringIO(text, newline=''),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if bare_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )


def _find_separator(text: str) -> str:
    """The separator that cuts the most rows to one width.

    ``csv.Sniffer`` is misled by title rows and by decimal commas.
    """
    sample = text[: MAX_CELL_LENGTH - 1]

    def agreement(separator: str) -> float:
        widths = Counter(
            len(row) - (separator == ' ' and not row[-1])
            for row in islice(_rows(sample, separator, strict=False), 200)
            if any(map(str.strip, row))
            and not row[0].startswith(COMMENT_MARKS)
        )
        rows = max((n for width, n in widths.items() if width > 1), default=0)
        share = rows / max(widths.total(), 1)
        return share - 0.25 if separator == ' ' else share

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) > (0.7 if best == ' ' else 0) else ','


def _chunks(text: str, name: str, separator: str) -> Iterator[pd.DataFrame]:
    """Rows in blocks, so that few cells are Python objects at one time."""
    cells: list[str] = []
    widths: list[int] = []
    done = 0
    try:
        for row in _rows(text, separator, strict=True):
            cells += row
            widths.append(len(row))
            if len(cells) > _CELLS_PER_CHUNK:
                yield _rectangle(cells, widths, name)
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
    if widths:
        yield _rectangle(cells, widths, name)


def _rectangle(cells: list[str], widths: list[int], name: str) -> pd.DataFrame:
    """Rows of ``widths`` cells each, with NA past the end of a short one."""
    check_width(name, max(widths))
    flat, ends = pd.array(cells, TEXT), np.cumsum(widths)
    starts = ends - widths
    columns = {
        place: flat.take(
            np.where(starts + place < ends, starts + place, -1),
            allow_fill=True,
        )
        for place in range(max(widths))
    }
    return pd.DataFrame(columns, index=range(len(widths)))
