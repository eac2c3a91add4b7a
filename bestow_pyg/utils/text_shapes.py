"""Finds, from their bytes, that many cells differ only in their digits."""

import numpy as np
import pyarrow as pa

_ZERO, _NINE = b'09'
_MIN_ROWS = 1_000
# NumPy reduces long rows far faster than short ones.
_CELLS_IN_A_ROW = 100


def each_shape(text: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Fewer cells, with the same answers to a test that no digit changes."""
    chunks = getattr(text, 'chunks', [text])
    kept = [x[:1] if _has_one_shape(x) else x for x in chunks]
    return pa.chunked_array(kept, text.type)


def _has_one_shape(text: pa.Array) -> bool:
    size = len(text)
    if size < _MIN_ROWS or text.null_count or text.type != pa.large_string():
        return False
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, size + 1, 8 * text.offset)
    width = bounds[1] - bounds[0]
    if not width or bounds[-1] - bounds[0] != size * width:
        return False
    if (np.diff(bounds) != width).any():
        return False
    cells = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]
    step = _CELLS_IN_A_ROW * width
    rows, first = cells[len(cells) % step :].reshape(-1, step), cells[:step]
    ends = np.stack([rows.min(0), rows.max(0), first]).reshape(-1, width)
    low, high = ends.min(0), ends.max(0)
    return bool(((low == high) | ((low >= _ZERO) & (high <= _NINE))).all())
