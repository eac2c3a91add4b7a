"""Labels as the user gave them, read only where a mask allows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype
from torch import Tensor

from bestow_pyg.data.columns.spellings import spell_plainly
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.whole_numbers import describe_histogram

Task = Literal['regression', 'binary', 'multiclass', 'multilabel']

_MANY_VALUES = 50
_RARE_COUNT = 5


@dataclass(frozen=True, eq=False)
class Labels:
    """The attributes of ``data`` that hold its labels. Any may be None."""

    y: Any
    class_names: Any = None
    task: Task | None = None
    target_names: Any = None
    keep_types: bool = False
    unlabelled: Any = None

    @property
    def has_several_targets(self) -> bool:
        return self._array.ndim == 2 and self._array.shape[1] > 1

    @property
    def cells(self) -> np.ndarray:
        """``[N]`` or ``[N, T]``, with gaps as missing values."""
        return self._array

    def column_names(self) -> list[str] | None:
        """The names of several targets, if the data gives any."""
        names, width = self.target_names, self._array.shape[1]
        if names is None and isinstance(self.y, pd.DataFrame):
            names = self.y.columns
        if names is None:
            return None
        names = [str(name) for name in np.atleast_1d(names)]
        if not len(names) == len(set(names)) == width:
            raise ValueError(
                f'data.y has {width} columns, but its target names are '
                f'{names}. Give each column a name of its own in '
                f'data.target_names.'
            )
        return names

    def cells_at(self, mask: Tensor) -> pd.DataFrame:
        """Several targets' labels under ``mask``, by node, with gaps."""
        self._check_length(mask)
        nodes = np.flatnonzero(mask.numpy())
        return pd.DataFrame(self._array[nodes], nodes).infer_objects()

    def labelled(self, task: Task | None) -> Tensor:
        """The nodes that train if no training mask is given."""
        if self.has_several_targets:
            return as_tensor(pd.notna(self._array).any(1))
        labels = self._series
        present = labels.notna()
        if (
            self.unlabelled is None
            and labels.isin([-1]).any()
            and self.are_classes(task)
        ):
            raise ValueError(
                'data.y holds the class -1, which usually means "unlabelled". '
                'If so, pass train_mask=data.y >= 0 or set data.unlabelled = '
                '[-1]. If -1 is a real class, set data.unlabelled = [].'
            )
        return as_tensor(present.to_numpy())

    def are_classes(self, task: Task | None) -> bool:
        """Whether the labels look like classes, before the task is known."""
        if self.has_several_targets:
            return False
        labels = self._series.dropna().infer_objects()
        return (task or self.infer_task(labels)) != 'regression'

    def infer_task(self, labels: pd.Series) -> Task:
        """The data's own task, or else the one that ``labels`` suggest."""
        return self.task or infer_task(labels, self.class_names is not None)

    def without_marked(self, mask: Tensor) -> Tensor:
        """``mask``, less the nodes that hold only marks for "no label"."""
        if self.y is None or self._marked is None:
            return mask
        self._check_length(mask)
        marked = self._marked.reshape(len(mask), -1).all(1)
        return mask & ~as_tensor(marked)

    def present(self, minus_one_is_label: bool) -> Tensor:
        """The nodes that have a label."""
        present = pd.notna(self._array).reshape(len(self._array), -1).any(1)
        is_gap = self.class_names is not None or not minus_one_is_label
        if is_gap and not self.has_several_targets:
            present &= ~self._series.isin([-1]).to_numpy()
        return as_tensor(present)

    def at(self, mask: Tensor) -> pd.Series:
        """The labels under ``mask``, by node. None may be missing."""
        self._check_length(mask)
        labels = self._series[mask.numpy()]
        missing = labels.isna()
        if self.class_names is not None:
            missing |= labels.isin([-1])
        if missing.any():
            raise ValueError(
                f'{missing.sum()} nodes in the mask have a missing label, '
                f'such as node {missing.idxmax()}. Leave them out of the mask.'
            )
        return labels.infer_objects()

    def _check_length(self, mask: Tensor) -> None:
        if len(self._array) != len(mask):
            raise ValueError(
                f'data.y has {len(self._array)} labels, but the graph has '
                f'{len(mask)} nodes. Give each node one, with NaN where it is '
                f'unknown.'
            )

    @cached_property
    def _series(self) -> pd.Series:
        """One label a node, with gaps as missing values."""
        if self.has_several_targets:
            raise ValueError(
                f'data.y has shape {list(self._array.shape)}, but the model '
                f'has one target. Pass one label a node, such as data.y[:, 0].'
            )
        return pd.Series(self._array.reshape(-1)).infer_objects()

    @cached_property
    def _array(self) -> np.ndarray:
        if self._marked is None:
            return self._given
        if self._given.dtype.kind == 'f':
            return np.where(self._marked, np.nan, self._given)
        # NaN would turn integer classes into floats, which are amounts.
        cells = self._given.astype(object)
        cells[self._marked] = pd.NA
        return cells

    @cached_property
    def _marked(self) -> np.ndarray | None:
        """The cells that hold one of ``unlabelled``, if it names any."""
        if self.unlabelled is None or not np.size(self.unlabelled):
            return None
        marks = np.atleast_1d(np.asarray(self.unlabelled, object)).tolist()
        numbers = pd.to_numeric(pd.Series(marks), errors='coerce').dropna()
        # A mark such as -99.9 is another number in a float32 tensor.
        marks += [*map(spell_plainly, marks), *numbers]
        marks += numbers.astype(np.float32).tolist()
        cells = pd.Series(self._given.ravel()).isin(marks)
        return cells.to_numpy().reshape(self._given.shape)

    @cached_property
    def _given(self) -> np.ndarray:
        y = self.y
        if y is None:
            raise ValueError(
                'data.y is missing. Set it to one label a node, or name the '
                'target column in read_tables. To predict links, use '
                'LinkEnsemble.'
            )
        if isinstance(y, Tensor):
            y = y.detach().cpu()
            y = (y.double() if y.is_floating_point() else y).numpy()
        y = np.asarray(y, dtype=None if isinstance(y, np.ndarray) else object)
        if y.ndim not in (1, 2) or y.size < len(y):
            raise ValueError(
                f'data.y has shape {list(y.shape)}, but must hold one label a '
                f'node, or a column for each target. Reshape it to [N] or '
                f'[N, T].'
            )
        return y


def infer_task(labels: pd.Series, has_names: bool = False) -> Task:
    if is_float_dtype(labels) and not labels.isin([0, 1]).all():
        return 'regression'
    counts = labels.value_counts()
    if is_integer_dtype(labels) and not has_names:
        # In PyG integers are classes, which are often numbered by their size.
        if describe_histogram(labels) == 'bell':
            return 'regression'
        if len(counts) > _MANY_VALUES and counts.median() < _RARE_COUNT:
            raise ValueError(
                f'data.y holds {len(counts)} distinct integers, most of them '
                f'rare, so they may be amounts or classes. Pass '
                f"task='regression' or task='multiclass'."
            )
    return 'binary' if len(counts) == 2 else 'multiclass'
