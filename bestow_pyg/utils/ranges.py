"""Ranges and samples of rows, and sorted keys."""

from typing import Any

import numpy as np


def sample_evenly(rows: Any, most: int) -> Any:
    """At most ``most`` evenly spaced rows of an array, tensor or frame."""
    return getattr(rows, 'iloc', rows)[:: 1 + len(rows) // most]


def as_run(rows: np.ndarray) -> np.ndarray | slice:
    """Consecutive positions as a slice, which selects without copying."""
    is_run = (
        len(rows) > 0
        and rows[-1] - rows[0] == len(rows) - 1
        and (rows[1:] > rows[:-1]).all()
    )
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def spans(
    starts: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Concatenates the ranges ``start, ..., start + count - 1``.

    Returns:
        The index of the range that each number is from, and the numbers.
    """
    which = np.repeat(np.arange(len(counts)), counts)
    offsets = starts - counts.cumsum() + counts
    return which, np.arange(len(which)) + offsets[which]


def distinct(values: np.ndarray) -> np.ndarray:
    """``np.unique``, whose hash table is far slower on millions of keys."""
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable ``np.argsort``, several times as fast on many node numbers."""
    if keys.dtype.kind != 'i' or not 1000 < len(keys) < 2**32:
        return np.argsort(keys, kind='stable')
    if keys.min() < -(2**31) or keys.max() >= 2**31:
        return np.argsort(keys, kind='stable')
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 2**32 - 1
    return packed


def find_keys(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Each key's place in ``ordered``, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    are_whole = keys.dtype.kind == ordered.dtype.kind == 'i'
    if are_whole and ordered[0] >= 0 and ordered[-1] < keys.size:
        # A table no longer than the keys is quicker than their searches.
        table = np.full(int(ordered[-1]) + 2, -1)
        first = np.flatnonzero(np.diff(ordered, prepend=-1))
        table[ordered[first]] = first
        return table[keys.clip(-1, len(table) - 1)]
    places = ordered.searchsorted(keys).clip(0, len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)
