"""Quick readings of text that a program wrote in the plainest way.

Each looks at the bytes of a whole column at once, where a pattern would take
far longer. Each gives ``None`` unless it is sure of every cell, and the
general reading then decides.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.utils.text_shapes import each_shape

# A shorter column is read as quickly in the general way.
MIN_ROWS = 1_000
_MINUS, _POINT, _ZERO, _NINE = b'-.09'
_MAX_DIGITS = 18
_DAY_LENGTH, _HOUR_LENGTH = len('2024-01-31'), len('2024-01-31 09')


def _blocks(text: pa.Array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The bytes of each chunk of large strings, and its cells' bounds."""
    for chunk in filter(len, getattr(text, 'chunks', [text])):
        _, offsets, data = chunk.buffers()
        bounds = np.frombuffer(
            offsets, np.int64, len(chunk) + 1, 8 * chunk.offset
        )
        data = np.frombuffer(data or b'', np.uint8)[bounds[0] : bounds[-1]]
        yield data, bounds - bounds[0] if bounds[0] else bounds


def has_only(text: pa.Array, first: int, last: int) -> bool:
    """Whether the column is long, and its bytes all lie in this range."""
    return len(text) >= MIN_ROWS and all(
        first <= data.min(initial=first) and data.max(initial=last) <= last
        for data, _ in _blocks(text)
    )


def is_trimmed_ascii(text: pa.Array) -> bool:
    """Whether the column is long and printable, with no space at an end."""
    if has_only(text, *b'!~'):
        return True
    if not has_only(text, *b' ~'):
        return False
    shapes = each_shape(text)
    return all((bytes_at(shapes, x) != ord(' ')).all() for x in (0, -1))


def bytes_at(text: pa.Array, place: int) -> np.ndarray:
    """Each cell's byte at ``place``, which may be -1; 0 if it is too short."""
    found = [np.empty(0, np.uint8)]
    for data, bounds in _blocks(text):
        places = bounds[1:] - 1 if place < 0 else bounds[:-1] + place
        held = data.take(places, mode='clip') if len(data) else np.uint8(0)
        found.append(held * (np.diff(bounds) > max(place, 0)))
    return np.concatenate(found)


def is_digit(codes: np.ndarray) -> np.ndarray:
    return (codes >= _ZERO) & (codes <= _NINE)


def _as_arrow(cells: pd.Series | pd.Index) -> pa.Array | None:
    if len(cells) < MIN_ROWS or not isinstance(cells.dtype, pd.StringDtype):
        return None
    text = pa.array(cells.array).cast(pa.large_string())
    return pc.fill_null(text, '') if text.null_count else text


def _cast(text: pa.Array, kind: pa.DataType) -> np.ndarray | None:
    """The cells as ``kind``, with a gap for each empty one."""
    try:
        # A cast that fails takes long, as it goes on to the end.
        for part in text[:100], text:
            if not all(np.diff(bounds).all() for _, bounds in _blocks(part)):
                part = pc.if_else(pc.equal(part, ''), None, part)
            values = part.cast(kind)
    except pa.ArrowInvalid:
        return None
    return np.asarray(values)


def are_words(cells: pd.Series) -> bool:
    """Whether the column is long, and no cell can be a number."""
    text = _as_arrow(cells)
    return (
        text is not None
        and has_only(text, 0, 127)
        and not any(
            is_digit(data).any() or b'inf' in data.tobytes().lower()
            for data, _ in _blocks(text)
        )
    )


def plain_integers(cells: pd.Series | pd.Index) -> np.ndarray | None:
    """The numbers, if each cell is the one way to write its own: 0 or 120."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == 'i':
        return cells.to_numpy(np.int64)
    text = _as_arrow(cells)
    if text is None or not has_only(text, _ZERO, _NINE):
        return None
    for data, bounds in _blocks(text):
        lengths = np.diff(bounds)
        if lengths.min() < 1 or lengths.max() > _MAX_DIGITS:
            return None
        if ((data.take(bounds[:-1]) == _ZERO) & (lengths > 1)).any():
            return None
    return np.asarray(text.cast(pa.int64()))


def plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """The numbers, if each cell is empty or such as 12, -3 or 0.25."""
    text = _as_arrow(cells)
    if text is None or not has_only(text, _MINUS, _NINE):
        return None
    first, last = bytes_at(text, 0), bytes_at(text, -1)
    if (first == _MINUS).any():
        first = np.where(first == _MINUS, bytes_at(text, 1), first)
    if (first == _POINT).any() or (last == _POINT).any():
        return None
    return _cast(text, pa.float64())


def plain_dates(cells: pd.Series) -> np.ndarray | None:
    """The dates in UTC, if each cell is empty or as in ISO 8601.

    All must have a zone, or none.
    """
    if (text := _as_arrow(cells)) is None:
        return None
    shapes = each_shape(text)
    has_time = bytes_at(shapes, _DAY_LENGTH) > 0
    # Arrow would also take an hour with no minutes.
    if (bytes_at(shapes, _HOUR_LENGTH)[has_time] != ord(':')).any():
        return None
    dates = _cast(text, pa.timestamp('us'))
    return _cast(text, pa.timestamp('us', 'UTC')) if dates is None else dates
