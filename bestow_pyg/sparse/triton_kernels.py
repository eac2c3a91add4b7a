"""The fused GPU step. A program sums a tile of rows of similar length.

Matrices are contiguous and ``WIDTH`` columns wide, in any float type. Sums
take the type of the scales. ``LANES`` is ``WIDTH`` rounded up to a power of 2.
"""
# mypy: allow-untyped-defs

import triton
import triton.language as tl


@triton.jit
def _cells(rows, live, WIDTH: tl.constexpr, LANES: tl.constexpr):
    """The offsets and mask of some rows of a matrix."""
    lanes = tl.arange(0, LANES)[None, :]
    offsets = rows.to(tl.int64)[:, None] * WIDTH + lanes
    return offsets, live[:, None] & (lanes < WIDTH)


@triton.jit
def _add_entries(
    total,
    first,
    length,
    col,
    weight,
    q,
    y,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
):
    """Adds the rows of ``y`` that each range of entries names, scaled.

    Where ``col`` is ``None``, the entries are the rows themselves.
    """
    for start in range(0, tl.max(length), 4):
        # Unrolled, so that four gathers a row are in flight together.
        for offset in tl.static_range(4):
            live = start + offset < length
            entry = first + start + offset
            source = entry
            if col is not None:
                source = tl.load(col + entry, live, 0)
            cells, mask = _cells(source, live, WIDTH, LANES)
            value = tl.load(y + cells, mask, 0.0).to(total.dtype)
            if weight is not None:
                value *= tl.load(weight + entry, live, 0.0)[:, None]
            if q is not None:
                value *= tl.load(q + source, live, 0.0)[:, None]
            total += value
    return total


@triton.jit
def _range(table, count, index):
    """Range ``index`` of a [2, count] table of starts and lengths."""
    first = tl.load(table + index, index < count, 0)
    return first, tl.load(table + count + index, index < count, 0)


@triton.jit
def sum_segments(
    count,
    segments,
    col,
    weight,
    q,
    y,
    partial,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Sums each segment of the hubs' rows into a row of ``partial``."""
    index = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    first, length = _range(segments, count, index)
    total = tl.zeros((ROWS, LANES), partial.dtype.element_ty)
    total = _add_entries(total, first, length, col, weight, q, y, WIDTH, LANES)
    cells, mask = _cells(index, index < count, WIDTH, LANES)
    tl.store(partial + cells, total, mask)


@triton.jit
def step(
    count,
    rows,
    entries,
    parts,
    col,
    weight,
    q,
    y,
    partial,
    p,
    r,
    s,
    x,
    out,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Sums a short row's entries or a hub's parts, and finishes the step."""
    index = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = index < count
    total = tl.zeros((ROWS, LANES), partial.dtype.element_ty)
    first, length = _range(entries, count, index)
    total = _add_entries(total, first, length, col, weight, q, y, WIDTH, LANES)
    first, length = _range(parts, count, index)
    total = _add_entries(
        total, first, length, None, None, None, partial, WIDTH, LANES
    )
    row = tl.load(rows + index, live, 0)
    cells, mask = _cells(row, live, WIDTH, LANES)
    total *= tl.load(p + row)[:, None]
    total += tl.load(r + row)[:, None] * tl.load(y + cells, mask, 0.0)
    total += tl.load(s + row)[:, None] * tl.load(x + cells, mask, 0.0)
    tl.store(out + cells, total.to(out.dtype.element_ty), mask)
