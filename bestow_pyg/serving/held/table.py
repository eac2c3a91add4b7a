"""The held rows of one node type or relation."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.growing import Forkable, GrowingArray
from bestow_pyg.data.keyed import KEY
from bestow_pyg.serving.growing.containers import GrowingIndex
from bestow_pyg.serving.held.cells import (
    Cells,
    choose,
    hash_cells,
    is_missing,
    join,
    size_of,
    take,
)

NUMBER, LABEL = 'number', 'label'
# The attributes whose columns are replaced one by one.
_FRAMES = 'table', 'link_table'


def no_rows() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Edit:
    """What a call changes in one table.

    Attributes:
        cells: The rows that are new or differ, with all their attributes.
        replaced: For each of those, the held row that it replaces, or -1.
        changed: By attribute, or by column of ``table``, which of them differ
            from the row that they replace.
        removed: The held rows that go.
    """

    cells: Cells | None = None
    replaced: np.ndarray = field(default_factory=no_rows)
    changed: dict[str, np.ndarray] = field(default_factory=dict)
    removed: np.ndarray = field(default_factory=no_rows)

    def __len__(self) -> int:
        return len(self.replaced) + len(self.removed)

    def changes(self, *names: str) -> np.ndarray:
        """Which of ``cells`` differ in any of these attributes."""
        found = np.zeros(len(self.replaced), bool)
        for name in filter(self.changed.__contains__, names):
            found |= self.changed[name]
        return found


class HeldTable(Forkable):
    """Rows are only appended: a new version takes the place of an old one.

    Attributes:
        keys: Each row's own keys and those of its links, by name.
        numbers: A row's number stays through all its versions.
    """

    def __init__(self, cells: Cells, next_number: int) -> None:
        self._chunks: tuple[Cells, ...] = (cells,)
        self._is_held = GrowingArray(np.ones(size_of(cells), bool))
        self.numbers, self.next_number = (
            GrowingArray(cells[NUMBER]),
            next_number,
        )
        self.keys = {
            name: GrowingArray(values)
            for name, values in cells.items()
            if name.partition(' ')[0] in (KEY, 'link')
        }
        self._indexes = {name: GrowingIndex(cells[name]) for name in self.keys}

    def __len__(self) -> int:
        """How many rows have been written, with those that have gone."""
        return len(self._is_held)

    def rows_with(
        self, keys: np.ndarray, name: str = KEY
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each match's position in ``keys``, and its row."""
        filled = np.flatnonzero(keys)
        which, rows = self._indexes[name].lookup(keys[filled])
        is_held = self._is_held.values[rows]
        return filled[which[is_held]], rows[is_held]

    def find(self, keys: np.ndarray, name: str = KEY) -> np.ndarray:
        """The row that has each key, or -1."""
        found = np.full(len(keys), -1)
        which, rows = self.rows_with(keys, name)
        found[which] = rows
        return found

    def match(self, keys: np.ndarray) -> np.ndarray:
        """As :meth:`find`, but equal keys get different rows, in order."""
        distinct, places = np.unique(keys, return_inverse=True)
        which, rows = self.rows_with(distinct)
        if not len(rows):
            return np.full(len(keys), -1)
        rows = rows[np.lexsort([self.numbers.values[rows], which])]
        order = np.argsort(places, kind='stable')
        rank = np.empty(len(keys), np.int64)
        rank[order] = np.arange(len(keys))
        rank -= places[order].searchsorted(places)
        at = which.searchsorted(places) + rank
        is_found = at < which.searchsorted(places, 'right')
        return np.where(is_found, rows[at.clip(max=len(rows) - 1)], -1)

    def take(self, rows: np.ndarray) -> Cells:
        sizes = np.array([*map(size_of, self._chunks)])
        starts = sizes.cumsum() - sizes
        chunks = starts.searchsorted(rows, 'right') - 1
        parts = [
            take(self._chunks[chunk], rows[chunks == chunk] - starts[chunk])
            for chunk in np.unique(chunks)
        ]
        if not parts:
            return take(self._chunks[0], rows)
        order = np.argsort(chunks, kind='stable')
        return take(join(parts), np.argsort(order))

    def latest(self, count: int, first_number: int) -> Cells:
        """Of the last ``count`` rows written, those from ``first_number``."""
        rows = np.arange(max(len(self) - count, 0), len(self))
        is_later = self.numbers.values[rows] >= first_number
        return self.take(rows[is_later & self._is_held.values[rows]])

    def times(self) -> np.ndarray:
        """Each written row's time: NaN if it has none, or has gone."""
        times = [
            x['time'] if 'time' in x else np.full(size_of(x), np.nan)
            for x in self._chunks
        ]
        return np.where(self._is_held.values[:], np.concatenate(times), np.nan)

    def all_rows(self) -> np.ndarray:
        return np.flatnonzero(self._is_held.values[:])

    def all_cells(self) -> Cells:
        """The rows that are held, by number. Nothing of any other is left."""
        rows = self.all_rows()
        order = np.argsort(self.numbers.values[rows], kind='stable')
        return take(join([*self._chunks]), rows[order])

    def plan(
        self, sent: Cells, is_whole: np.ndarray, is_new: Any = False
    ) -> Edit:
        """What it takes to hold the ``sent`` rows.

        Args:
            is_whole: The rows whose gaps replace held values.
            is_new: Those that are added even if an equal row is held.
        """
        held = np.where(is_new, -1, self.match(sent[KEY]))
        new, old = np.flatnonzero(held < 0), np.flatnonzero(held >= 0)
        added = take(sent, new)
        if NUMBER not in added:
            added[NUMBER] = self.next_number + np.arange(len(new))
        if not len(old):
            return Edit(added, held)
        merged, changed = _merged(
            self.take(held[old]), take(sent, old), is_whole[old]
        )
        differ = np.flatnonzero(np.any([*changed.values()], axis=0))
        if not len(differ):
            return Edit(added, held[new])
        return Edit(
            join([take(merged, differ), *[added] * bool(len(new))]),
            np.append(held[old[differ]], held[new]),
            {
                name: np.append(mask[differ], np.zeros(len(new), bool))
                for name, mask in changed.items()
            },
        )

    def apply(self, edit: Edit, undo: ExitStack) -> np.ndarray:
        """Returns the rows at which the edit's cells are now held."""
        gone = np.append(edit.removed, edit.replaced[edit.replaced >= 0])
        self._is_held.put(gone, False, undo)
        if (cells := edit.cells) is None or not size_of(cells):
            return no_rows()
        rows = self._is_held.append(np.ones(size_of(cells), bool), undo)
        self.numbers.put(rows, cells[NUMBER], undo)
        for name, kept in self.keys.items():
            keys = cells.get(name, np.zeros(len(rows), np.uint64))
            kept.put(rows, keys, undo)
            self._indexes[name].add(keys, rows, undo)
        undo.callback(setattr, self, '_chunks', self._chunks)
        undo.callback(setattr, self, 'next_number', self.next_number)
        self._chunks = (*self._chunks, cells)
        self.next_number = max(self.next_number, int(cells[NUMBER].max()) + 1)
        return rows

    def merge_chunks(self) -> None:
        """Leaves a logarithmic number of chunks, at an amortised cost."""
        *chunks, last = self._chunks
        while len(chunks) > 1 and size_of(chunks[-1]) < 2 * size_of(last):
            last = join([chunks.pop(), last])
        self._chunks = (*chunks, last)


def _merged(
    held: Cells, sent: Cells, is_whole: np.ndarray
) -> tuple[Cells, dict[str, np.ndarray]]:
    """The held rows with the sent values, and which rows differ in what."""
    size, merged = len(is_whole), dict(held)
    changed = {KEY: np.zeros(size, bool)}

    def merge(name: str, old: object, new: object) -> object:
        if old is None:
            differs = ~is_missing(new)
        else:
            differs = hash_cells([old], size) != hash_cells([new], size)
            differs &= is_whole | ~is_missing(new)
        changed[name] = changed.get(name, False) | differs
        return new if old is None else choose(old, new, differs)

    for name, new in sent.items():
        old = held.get(name)
        if name in (KEY, NUMBER) or (name == 'node_id' and old is not None):
            continue
        if name == LABEL and new.ndim == 2 and old is not None:
            # Of several targets, a missing one keeps its label.
            new = np.where(np.isnan(new) & ~is_missing(new)[:, None], old, new)
        if name in _FRAMES:
            old = pd.DataFrame(index=range(size)) if old is None else old
            columns = {
                x: merge(name if name != 'table' else f'.{x}', old.get(x), v)
                for x, v in new.items()
            }
            merged[name] = old.assign(**columns)
        else:
            merged[name] = merge(name, old, new)
    return merged, changed
