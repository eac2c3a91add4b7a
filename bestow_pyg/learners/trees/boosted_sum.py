"""Sums LightGBM's trees over many rows, several times as fast as it does.

LightGBM walks one row down one tree, and mispredicts most branches. Here each
split is applied to a block of rows at once, which the compiler vectorises.
"""

import re
from typing import NamedTuple

import numpy as np

from bestow_pyg.sparse.jit import kernel

_BLOCK_ROWS = 512
# The bits of a split's ``decision_type``.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# Every row meets every split, which stops paying in larger trees.
_MAX_SPLITS = 255
# LightGBM reads a value of up to this size as 0.
_ZERO = float(np.float32(1e-35))


class Trees(NamedTuple):
    """The splits and leaves of all trees, one tree after another.

    Attributes:
        starts: Each tree's first split, and then their number.
        splits: Each one's column, left and right child, child for NaN, and
            the range of its ``words``. The child ``~i`` is the tree's leaf i.
        words: The bits of the categories that go left.
    """

    starts: np.ndarray
    splits: np.ndarray
    thresholds: np.ndarray
    words: np.ndarray
    leaves: np.ndarray

    @classmethod
    def parse(cls, text: str) -> 'Trees | None':
        """The trees of a model's text, or ``None`` if they are not plain."""
        if 'is_linear=1' in text or '\naverage_output' in text:
            return None

        def lines(name: str) -> list[str]:
            return re.findall(f'\n{name}=(.*)', text)

        def read(name: str, dtype: type = np.int64) -> np.ndarray:
            return np.array(' '.join(lines(name)).split(), dtype)

        counts, kinds = read('num_leaves') - 1, read('decision_type')
        too_large = counts.max(initial=0) > _MAX_SPLITS
        if too_large or (kinds & _ZERO_IS_MISSING).any():
            return None
        exact = read('threshold', np.float64)
        left, right = read('left_child'), read('right_child')
        categorical = kinds & _CATEGORICAL > 0
        nan_left = np.where(
            kinds & _NAN_IS_MISSING, kinds & _DEFAULT_LEFT, exact >= 0
        )
        # A tree's categorical splits have their words in the splits' order.
        sizes = np.zeros_like(kinds)
        sizes[categorical] = [
            size
            for line in lines('cat_boundaries')
            for size in np.diff(np.array(line.split(), np.int64))
        ]
        ends = sizes.cumsum()
        for_nan = np.where(nan_left * ~categorical, left, right)
        columns = read('split_feature'), left, right, for_nan, ends - sizes
        trees = cls(
            np.r_[0, counts.cumsum()],
            np.column_stack([*columns, ends]).astype(np.int32),
            _rounded_down(exact),
            read('cat_threshold'),
            read('leaf_value', np.float64),
        )
        return trees if trees._is_sound() else None

    def _is_sound(self) -> bool:
        """Whether every index is in bounds. The kernel does not check."""
        counts, children = np.diff(self.starts), self.splits[:, 1:3].T
        if (counts < 0).any() or counts.sum() != len(self.splits):
            return False
        count = counts.repeat(counts)
        here = np.arange(len(count)) - self.starts[:-1].repeat(counts)
        is_later = (here < children) & (children < count)
        words = self.splits[:, 4:]
        return bool(
            (is_later | (children < 0) & (~children <= count)).all()
            and ((words >= 0) & (words <= len(self.words))).all()
            and len(self.thresholds) == len(count)
            and len(self.leaves) == len(count) + len(counts)
        )

    def sum(self, x: np.ndarray, width: int) -> np.ndarray:
        """``[n, width]`` raw scores for float32 rows."""
        blocks, nodes = [], np.empty(_BLOCK_ROWS, np.int32)
        used, places = np.unique(self.splits[:, 0], return_inverse=True)
        for start in range(0, len(x), _BLOCK_ROWS):
            columns = np.ascontiguousarray(
                x[start : start + _BLOCK_ROWS].T[used]
            )
            blocks.append(np.zeros((width, columns.shape[1])))
            _add_trees(*self, places, columns, nodes, blocks[-1])
        return np.concatenate(blocks, axis=1).T


def _rounded_down(exact: np.ndarray) -> np.ndarray:
    """As float32, so that a float32 compares with each as it did before."""
    exact = np.where(exact == -_ZERO, np.nextafter(-_ZERO, -1), exact)
    with np.errstate(over='ignore'):
        near = exact.astype(np.float32)
        below = np.nextafter(near, np.float32(-np.inf))
    return np.where(near > exact, below, near)


@kernel
def _add_trees(
    starts: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    words: np.ndarray,
    leaves: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
) -> None:
    size = columns.shape[1]
    for tree in range(len(starts) - 1):
        first, stop = starts[tree], starts[tree + 1]
        for row in range(size):
            nodes[row] = 0 if stop > first else -1
        # A child comes after its parent, so one pass takes each row to a leaf.
        for split in range(first, stop):
            here, x = np.int32(split - first), columns[places[split]]
            left, right = splits[split, 1], splits[split, 2]
            for_nan, threshold = splits[split, 3], thresholds[split]
            word, bits = (
                splits[split, 4],
                32 * (splits[split, 5] - splits[split, 4]),
            )
            if not bits:
                for row in range(size):
                    child = left if x[row] <= threshold else for_nan
                    child = right if x[row] > threshold else child
                    nodes[row] = child if nodes[row] == here else nodes[row]
                continue
            for row in range(size):
                if nodes[row] == here:
                    nodes[row] = right
                    if -1 < x[row] < bits:
                        code = int(x[row])
                        if words[word + code // 32] >> code % 32 & 1:
                            nodes[row] = left
        total = totals[tree % len(totals)]
        for row in range(size):
            total[row] += leaves[first + tree + ~nodes[row]]
