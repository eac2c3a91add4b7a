"""The places of a sparse matrix, without its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Places:
    """Places in a matrix, in order of row.

    Attributes:
        first: Where each row's begin, and where the last row's end.
    """

    first: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, size: int) -> 'Places':
        return cls(starts_of(rows, size), columns.astype(np.int32))

    @classmethod
    def stored_in(cls, matrix: csr_array) -> 'Places':
        return cls(matrix.indptr, matrix.indices)

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def keys(self, width: int) -> np.ndarray:
        """One number for each place."""
        return self.rows * width + self.columns

    def take(self, kept: np.ndarray) -> 'Places':
        size = len(self.first) - 1
        return Places.of(self.rows[kept], self.columns[kept], size)

    def matrix(self, values: np.ndarray, width: int) -> csr_array:
        first = self.first.astype(np.int32)
        parts = values.astype(np.float32), self.columns.copy(), first
        return csr_array(parts, (len(first) - 1, width))

    def reduce(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Each row's sum, or other reduction, and 0 for an empty row."""
        is_filled = self.first[1:] > self.first[:-1]
        reduced = np.zeros(len(is_filled), values.dtype)
        reduced[is_filled] = how.reduceat(values, self.first[:-1][is_filled])
        return reduced


def starts_of(rows: np.ndarray, size: int) -> np.ndarray:
    """Where each of ``size`` rows begins among sorted ``rows``."""
    return np.append(0, np.bincount(rows, minlength=size).cumsum())


def one_hot(codes: np.ndarray) -> csr_array:
    """With an empty row for a code below 0."""
    rows = np.flatnonzero(codes >= 0)
    entries = Places.of(rows, codes[rows], len(codes))
    return entries.matrix(np.ones(len(rows)), codes.max(initial=0) + 1)
