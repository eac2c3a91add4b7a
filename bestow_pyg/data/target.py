"""What is predicted: the task, its classes, and labels as the stack's own."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.limits import MAX_CLASSES
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.storable import storable

Task = Literal['regression', 'binary', 'multiclass']

_MANY_VALUES = 50
_RARE_COUNT = 5


@storable
@dataclass(frozen=True, eq=False)
class Target:
    """Inside the stack a class is its column, and a value is float32.

    Attributes:
        classes: The label of each column, as in ``data.y``.
        names: The user's name for each column, if the data gave any.
        positive: The column of the positive class, of two.
        offset: Taken from values that float32 could not tell apart.
    """

    task: Task
    classes: np.ndarray
    names: list[str] | None = None
    positive: int = 1
    offset: float = 0.0

    @classmethod
    def infer(
        cls, data: Data, mask: Tensor, task: Task | None, pos_label: Any
    ) -> 'Target':
        """The target that the labels under ``mask`` describe."""
        labels = _labels_at(data, mask)
        task = task or getattr(data, 'task', None) or _infer_task(labels)
        if task not in get_args(Task):
            raise ValueError(
                f'Expected task to be one of {get_args(Task)}, got {task!r}.'
            )
        if task == 'regression':
            if pos_label is not None:
                raise ValueError(
                    f'pos_label is {pos_label!r}, but the task is regression. '
                    f"Leave it out, or pass task='binary'."
                )
            values = _as_values(labels)
            return cls(task, np.empty(0), offset=float32_offset(values))
        counts = _as_classes(labels).value_counts().sort_index()
        classes = np.array(counts.index.tolist())
        names = _name_classes(data, classes)
        _check_class_count(task, names or classes.tolist())
        positive = _find_positive(pos_label, classes, names, counts.to_numpy())
        return cls(task, classes, names, positive)

    @property
    def num_classes(self) -> int:
        """0 for regression."""
        return len(self.classes)

    @property
    def width(self) -> int:
        """The columns of a prediction."""
        return max(self.num_classes, 1)

    def encode(self, data: Data, mask: Tensor) -> Tensor:
        """``[N]`` labels, read only under ``mask`` and 0 elsewhere.

        A class that the fit never saw becomes ``num_classes``.
        """
        labels = _labels_at(data, mask)
        if self.task == 'regression':
            values = as_tensor(_as_values(labels) - self.offset).float()
        else:
            known, given = self.classes, _as_classes(labels).to_numpy()
            # Each table numbers its own classes, so names are what match.
            if self.names and (names := _name_classes(data, given)):
                known, given = np.array(self.names), np.array(names)
            values = as_tensor(pd.Index(known).get_indexer(given))
            values[values < 0] = self.num_classes
        return values.new_zeros(len(mask)).masked_scatter_(mask, values)

    def decode(self, answers: Tensor) -> Tensor:
        """Values or class columns as in ``data.y``; text as its column."""
        if self.task == 'regression':
            return answers.double() + self.offset if self.offset else answers
        if self.classes.dtype.kind == 'U':
            return answers
        return as_tensor(self.classes)[answers]


def spread_labels(labels: Tensor, num_classes: int) -> Tensor:
    """``[n]`` labels in the shape of predictions: one column, or one-hot."""
    if not num_classes:
        return labels[:, None].float()
    columns = torch.arange(num_classes, device=labels.device)
    return (labels[:, None] == columns).float()


def float32_offset(values: np.ndarray) -> float:
    """The mean where it would swamp the spread in float32, else 0."""
    values = values[~np.isnan(values)]
    if not len(values) or abs(values.mean()) < 1e3 * values.std():
        return 0.0
    return float(values.mean())


def read_labels(data: Data) -> pd.Series:
    """``data.y`` as one label a node, with gaps as missing values."""
    y = data.y
    if y is None:
        raise ValueError(
            'data.y is missing. Set it to one label a node, or name the '
            'target column in read_tables.'
        )
    if isinstance(y, Tensor):
        y = y.detach().cpu()
        y = (y.double() if y.is_floating_point() else y).numpy()
    y = np.asarray(y, dtype=None if isinstance(y, np.ndarray) else object)
    if y.ndim not in (1, 2) or y.size != len(y):
        raise ValueError(
            f'data.y has shape {list(y.shape)}, but must hold one label a '
            f'node. Fit one model a target, such as data.y[:, 0]; for '
            f'one-hot labels, pass data.y.argmax(1).'
        )
    return pd.Series(y.reshape(-1)).infer_objects()


def labelled_nodes(data: Data, task: Task | None) -> Tensor:
    """The nodes that train where no mask says which."""
    labels = read_labels(data)
    present = labels.notna()
    if (labels == -1).any() and (
        task or _infer_task(labels[present])
    ) != 'regression':
        raise ValueError(
            'data.y holds the class -1, which usually means "unlabelled". '
            'Pass train_mask=data.y >= 0, or a mask that includes those '
            'nodes if -1 is a real class.'
        )
    return as_tensor(present.to_numpy())


def _labels_at(data: Data, mask: Tensor) -> pd.Series:
    labels = read_labels(data)
    if len(labels) != len(mask):
        raise ValueError(
            f'data.y has {len(labels)} labels, but the graph has {len(mask)} '
            f'nodes. Give each node one, with NaN where it is unknown.'
        )
    labels = labels[mask.numpy()]
    missing = labels.isna()
    if getattr(data, 'class_names', None) is not None:
        missing |= labels == -1
    if missing.any():
        raise ValueError(
            f'{missing.sum()} nodes in the mask have a missing label, such as '
            f'node {missing.idxmax()}. Leave them out of the mask.'
        )
    return labels.infer_objects()


def _infer_task(labels: pd.Series) -> Task:
    if is_float_dtype(labels) and not labels.isin([0, 1]).all():
        return 'regression'
    counts = labels.value_counts()
    many_rare = len(counts) > _MANY_VALUES and counts.median() < _RARE_COUNT
    if many_rare and is_numeric_dtype(labels):
        raise ValueError(
            f'data.y holds {len(counts)} distinct integers, most of them '
            f'rare, so they may be amounts or classes. Pass '
            f"task='regression' or task='multiclass'."
        )
    return 'binary' if len(counts) == 2 else 'multiclass'


def _as_values(labels: pd.Series) -> np.ndarray:
    values = pd.to_numeric(labels, errors='coerce').to_numpy(np.float64)
    if (bad := ~(np.abs(values) < np.finfo(np.float32).max)).any():
        raise ValueError(
            f'Regression needs finite numbers, but node '
            f'{labels.index[bad][0]} has the label {labels[bad].iloc[0]!r}. '
            f'Correct it, leave it out of the mask, or pass another task.'
        )
    return values


def _as_classes(labels: pd.Series) -> pd.Series:
    if not is_numeric_dtype(labels):
        return labels.astype(str)
    if is_bool_dtype(labels) or (labels % 1 == 0).all():
        return labels.astype(np.int64)
    return labels


def _check_class_count(task: Task, classes: list[Any]) -> None:
    if len(classes) < 2:
        raise ValueError(
            f'Every label is {classes[0]!r}, but at least 2 classes are '
            f'needed. Label some nodes of another class.'
        )
    if task == 'binary' and len(classes) > 2:
        raise ValueError(
            f"task='binary' needs 2 classes, but the labels hold "
            f"{len(classes)}. Pass task='multiclass'."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f'The labels hold {len(classes)} classes, and the limit is '
            f'{MAX_CLASSES}. Merge the rare ones, or pass '
            f"task='regression' if they are amounts."
        )


def _name_classes(data: Data, classes: np.ndarray) -> list[str] | None:
    if classes.dtype.kind in 'UO':
        return classes.tolist()
    names = getattr(data, 'class_names', None)
    if names is None or classes.dtype.kind != 'i':
        return None
    if len(classes) and not 0 <= classes.min() <= classes.max() < len(names):
        raise ValueError(
            f'data.y holds classes {classes.min()} to {classes.max()}, but '
            f'data.class_names has {len(names)} names. Name each class.'
        )
    return [str(names[label]) for label in classes]


def _find_positive(
    pos_label: Any,
    classes: np.ndarray,
    names: list[str] | None,
    counts: np.ndarray,
) -> int:
    if pos_label is None:
        return 0 if counts[0] < counts[1] else 1
    if len(classes) == 2:
        if names and str(pos_label) in names:
            return names.index(str(pos_label))
        if pos_label in classes.tolist():
            return classes.tolist().index(pos_label)
    raise ValueError(
        f'pos_label must be one of two classes, but it is {pos_label!r} and '
        f'the classes are {(names or classes.tolist())[:20]}.'
    )
