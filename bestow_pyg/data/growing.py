"""An array and an id lookup that can grow without being copied each time.

Each change registers its reversal on an ``ExitStack``. Leaving the stack
undoes the changes, and ``pop_all`` keeps them. A fork keeps its changes to
itself, so many threads may each write to one of the same original.
"""

from collections import ChainMap
from collections.abc import Hashable, Iterable, MutableMapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from bestow_pyg.utils.workspace import allocate_array

_HEADROOM = 1.25


class Forkable:
    """An object whose forkable attributes hold all that changes in place."""

    def fork(self) -> Self:
        """A copy that shares the contents, until the original changes."""
        twin = object.__new__(type(self))
        twin.__dict__ = {k: _forked(v) for k, v in vars(self).items()}
        return twin


def _forked(value: Any) -> Any:
    if isinstance(value, Forkable):
        return value.fork()
    if type(value) is list:
        return [_forked(each) for each in value]
    if type(value) is dict:
        return {key: _forked(each) for key, each in value.items()}
    if type(value) is ChainMap:
        return value.new_child()
    return value


class GrowingArray(Forkable):
    """An array whose rows can be overwritten, or added past the end."""

    def __init__(self, values: np.ndarray, fill: Any = 0) -> None:
        self._buffer, self._size, self._fill = values, len(values), fill
        self._reserve(len(values) + 1)

    @classmethod
    def zeros(cls, shape: tuple[int, ...], dtype: Any) -> Self:
        """Its pages take no memory until they are written."""
        array = cls(np.empty((0, *shape[1:]), dtype))
        array._reserve(shape[0] + 1)
        array._size = shape[0]
        return array

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> np.ndarray:
        return self._buffer[: self._size]

    @property
    def shared(self) -> np.ndarray:
        """The values without a fork's changes, as a kernel needs them."""
        return self.values

    def fork(self) -> Any:
        return _ForkedArray(self.values, self._fill)

    def put(self, rows: np.ndarray, values: Any, undo: ExitStack) -> None:
        self.grow(int(rows.max(initial=-1)) + 1, undo)
        undo.callback(self._write, rows, self._buffer[rows])
        self._write(rows, values)

    def append(self, values: np.ndarray, undo: ExitStack) -> np.ndarray:
        """Adds ``values`` at the end, and returns their row numbers."""
        rows = np.arange(self._size, self._size + len(values))
        self.put(rows, values, undo)
        return rows

    def grow(self, size: int, undo: ExitStack) -> None:
        if size > self._size:
            self._reserve(size)
            self._buffer[self._size : size] = self._fill
            undo.callback(setattr, self, '_size', self._size)
            self._size = size

    def _write(self, rows: np.ndarray, values: Any) -> None:
        self._buffer[rows] = values

    def _reserve(self, size: int) -> None:
        if size > len(old := self._buffer):
            shape = int(size * _HEADROOM) + 16, *old.shape[1:]
            self._buffer = allocate_array(shape, old.dtype)
            self._buffer[: self._size] = old[: self._size]


class _ForkedArray(GrowingArray):
    """Once it has changes, ``values`` can only be indexed, by rows first."""

    _written: np.ndarray

    def __init__(self, shared: np.ndarray, fill: Any) -> None:
        self._shared, self._size, self._fill = shared, len(shared), fill
        self._rows: np.ndarray | None = None

    @property
    def values(self) -> Any:
        is_same = self._rows is None and self._size == len(self._shared)
        return self._shared if is_same else self

    @property
    def shared(self) -> np.ndarray:
        return self._shared

    @property
    def shape(self) -> tuple[int, ...]:
        return self._size, *self._shared.shape[1:]

    def __getitem__(self, index: Any) -> Any:
        rows, *others = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self._size))
        shared, flat = self._shared, np.ravel(rows)
        if len(shared):
            found = shared.take(flat, 0, mode='clip')
        else:
            found = np.empty((len(flat), *shared.shape[1:]), shared.dtype)
        found[flat >= len(shared)] = self._fill
        if self._rows is not None:
            places = self._rows[:-1].searchsorted(flat)
            is_written = self._rows[places] == flat
            found[is_written] = self._written[places[is_written]]
        found = found.reshape(np.shape(rows) + shared.shape[1:])
        return found[(*[slice(None)] * np.ndim(rows), *others)]

    def put(self, rows: np.ndarray, values: Any, undo: ExitStack) -> None:
        if not len(rows):
            return
        shared = self._shared
        written = np.empty((len(rows), *shared.shape[1:]), shared.dtype)
        written[:] = values
        if self._rows is not None:
            rows = np.append(self._rows, rows)
            written = np.concatenate([self._written, written])
        # Of several writes to one row, the last counts.
        self._rows, last = np.unique(rows[::-1], return_index=True)
        self._written = written[::-1][last]
        self.grow(int(self._rows[-1]) + 1, undo)

    def grow(self, size: int, undo: ExitStack) -> None:
        self._size = max(self._size, size)


class RowNumbers(Forkable):
    """Maps ids to row numbers. A row whose id is ``None`` cannot be found.

    Attributes:
        size: How many rows there are.
    """

    def __init__(self, ids: Sequence[Hashable]) -> None:
        self._rows: MutableMapping[Hashable, int] = ChainMap(
            {name: row for row, name in enumerate(ids) if name is not None}
        )
        self.size = len(ids)

    def find(self, ids: Iterable[Hashable]) -> np.ndarray:
        """The row of each id, or -1 if it is unknown."""
        return np.array([self._rows.get(name, -1) for name in ids], np.int64)

    def id_of(self, row: int) -> Hashable:
        return next(name for name, at in self._rows.items() if at == row)

    def add(self, ids: Sequence[Hashable], undo: ExitStack) -> np.ndarray:
        """The row of each distinct id. Unknown ids get the next free rows."""
        rows = self.find(ids)
        new = np.flatnonzero(rows < 0)
        rows[new] = self.size + np.arange(len(new))
        added = {ids[place]: int(rows[place]) for place in new.tolist()}
        added.pop(None, None)
        undo.callback(self._forget, added, self.size)
        self._rows.update(added)
        self.size += len(new)
        return rows

    def _forget(self, ids: Iterable[Hashable], size: int) -> None:
        self.size = size
        for name in ids:
            del self._rows[name]
