"""A block and an index that grow, with changes that can be undone."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import scipy.sparse
import torch

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.growing import Forkable, GrowingArray
from bestow_pyg.data.sizes import is_long
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.ranges import spans, stable_order
from bestow_pyg.utils.workspace import allocate_array

_MIN_RECENT = 4096


class GrowingBlock(Forkable):
    """A :class:`Block` whose rows can be added or replaced, on the CPU."""

    def __init__(self, block: Block) -> None:
        values = block.values
        self.template = block.subset(torch.arange(0, device='cpu'))
        if block.is_sparse:
            bounds = np.column_stack([values.indptr[:-1], values.indptr[1:]])
            self._indices = GrowingArray(values.indices)
            self._data = GrowingArray(values.data)
            values = bounds.astype(np.int64)
        self._rows = GrowingArray(
            values.cpu().numpy() if block.is_dense else values
        )

    def put(self, rows: np.ndarray, block: Block, undo: ExitStack) -> None:
        values = block.values
        if block.is_sparse:
            bounds = values.indptr.astype(np.int64) + len(self._data)
            self._indices.append(values.indices, undo)
            self._data.append(values.data, undo)
            values = np.column_stack([bounds[:-1], bounds[1:]])
        values = values.cpu().numpy() if block.is_dense else values
        self._rows.put(rows, values, undo)

    def take(self, rows: np.ndarray) -> Block:
        block, values = self.template, self._rows.values[rows]
        if block.is_sparse:
            counts = values[:, 1] - values[:, 0]
            _, entries = spans(values[:, 0], counts)
            parts = self._data.values[entries], self._indices.values[entries]
            values = scipy.sparse.csr_array(
                (*parts, np.append(0, counts.cumsum())),
                (len(rows), block.width),
            )
        elif block.is_dense:
            return replace(block, values=torch.from_numpy(values))
        return replace(block, values=values)


class GrowingIndex(Forkable):
    """Finds rows by a key that many may share, such as a node or a time.

    It is two sorted runs. New entries go into the short one, which is merged
    into the long one when it has grown, so that adding copies little. Until
    then, the long one only lists the positions of its dropped entries.
    """

    def __init__(self, keys: np.ndarray) -> None:
        keys, order = _sorted_with_order(keys)
        self._runs = (keys, order), (keys[:0], order[:0])
        self._dropped = order[:0]

    def add(self, keys: np.ndarray, rows: np.ndarray, undo: ExitStack) -> None:
        long, short = (len(stored) for stored, _ in self._runs)
        if short > _MIN_RECENT + 16 * long**0.5:
            self._settle()
        self._keep_for(undo)
        (settled, recent), order = self._runs, stable_order(keys)
        self._runs = settled, _merged(recent, (keys[order], rows[order]))

    def remove(self, keys: np.ndarray, undo: ExitStack) -> None:
        """Removes one entry for each of ``keys``. This copies the index."""
        if len(keys):
            self._keep_for(undo)
            self._settle()
            (stored, rows), keys = self._runs[0], np.sort(keys)
            places = (
                stored.searchsorted(keys)
                + np.arange(len(keys))
                - keys.searchsorted(keys)
            )
            places = places[places < stored.searchsorted(keys, 'right')]
            kept = np.delete(stored, places), np.delete(rows, places)
            self._runs = kept, (stored[:0], rows[:0])

    def drop(
        self, keys: np.ndarray, rows: np.ndarray, undo: ExitStack
    ) -> None:
        """Removes the entries of ``rows``, which have these ``keys``.

        Only :meth:`count` and :meth:`lookup` may be used after it.
        """
        self._keep_for(undo)
        (settled, recent), keys = self._runs, np.unique(keys)
        start = settled[0].searchsorted(keys)
        places = spans(start, settled[0].searchsorted(keys, 'right') - start)[
            1
        ]
        places = places[np.isin(settled[1][places], rows)]
        self._dropped = np.union1d(self._dropped, places)
        is_kept = ~np.isin(recent[1], rows)
        self._runs = settled, (recent[0][is_kept], recent[1][is_kept])

    def count(self, keys: np.ndarray) -> np.ndarray:
        (_, start, count), (_, _, more) = self._find(keys, keys)
        return self._among_kept(start, count)[1] + more

    def lookup(
        self, keys: np.ndarray, most: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each match's position in ``keys``, and its row.

        A key with over ``most`` matches gets an evenly spaced sample of them.
        """
        (older, start, count), (newer, begin, more) = self._find(keys, keys)
        start, count = self._among_kept(start, count)
        total = count + more
        taken = total if most is None else np.minimum(total, most)
        which, rank = spans(np.zeros_like(total), taken)
        if most is not None:
            rank = rank * total[which] // taken[which]
        is_old, rows = rank < count[which], np.empty(len(rank), np.int64)
        places = (start[which] + rank)[is_old]
        if len(dropped := self._dropped):
            kept_before = dropped - np.arange(len(dropped))
            places += kept_before.searchsorted(places, 'right')
        rows[is_old] = older[places]
        rows[~is_old] = newer[((begin - count)[which] + rank)[~is_old]]
        return which, rows

    def between(self, low: float, high: float) -> np.ndarray:
        """The rows whose key is from ``low`` to ``high``, inclusive."""
        runs = self._find(np.array(low), np.array(high))
        return np.concatenate(
            [rows[start : start + count] for rows, start, count in runs]
        )

    def latest(self, limits: np.ndarray) -> np.ndarray:
        """The greatest key up to each limit, or minus infinity."""
        found = np.full(len(limits), -np.inf)
        for keys in (keys for keys, _ in self._runs if len(keys)):
            place = keys.searchsorted(limits, 'right') - 1
            np.maximum(found, keys[place], out=found, where=place >= 0)
        return found

    def _among_kept(
        self, start: np.ndarray, count: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Spans of the long run, as they would be without what was dropped."""
        if not len(self._dropped):
            return start, count
        before = self._dropped.searchsorted(start)
        inside = self._dropped.searchsorted(start + count) - before
        return start - before, count - inside

    def _settle(self) -> None:
        """Makes one run of all entries."""
        (keys, rows), recent = self._runs
        if len(dropped := self._dropped):
            keys, rows = np.delete(keys, dropped), np.delete(rows, dropped)
        self._runs = _merged((keys, rows), recent), (keys[:0], rows[:0])
        self._dropped = dropped[:0]

    def _keep_for(self, undo: ExitStack) -> None:
        undo.callback(vars(self).update, dict(vars(self)))

    def _find(
        self, low: np.ndarray, high: np.ndarray
    ) -> list[tuple[np.ndarray, ...]]:
        found: list[tuple[np.ndarray, ...]] = []
        for keys, rows in self._runs:
            start = keys.searchsorted(low)
            count = keys.searchsorted(high, 'right') - start
            found.append((rows, start, count))
        return found


def _sorted_with_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable sort. Many node numbers are sorted in the workspace."""
    are_many = is_long(len(keys)) and keys.dtype.kind == 'i'
    if not (are_many and keys.min() >= 0 and keys.max() < 4 * len(keys)):
        order = stable_order(keys)
        return keys[order], order
    ordered = allocate_array(keys.shape, keys.dtype)
    order = allocate_array(keys.shape, np.int64)
    _sort_by_counting(keys, np.zeros(keys.max() + 2, np.int64), ordered, order)
    return ordered, order


@kernel
def _sort_by_counting(
    keys: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    order: np.ndarray,
) -> None:
    for key in keys:
        starts[key + 1] += 1
    for key in range(len(starts) - 1):
        starts[key + 1] += starts[key]
        ordered[starts[key] : starts[key + 1]] = key
    for row, key in enumerate(keys):
        order[starts[key]] = row
        starts[key] += 1


def _merged(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    if not len(first[0]):
        return second
    places = first[0].searchsorted(second[0], 'right')
    return (
        np.insert(first[0], places, second[0]),
        np.insert(first[1], places, second[1]),
    )
