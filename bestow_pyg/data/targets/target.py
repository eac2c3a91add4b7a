"""What is predicted: the task, its classes, and labels as the stack's own."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from torch import Tensor

from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.conversion import (
    as_classes,
    as_values,
    check_class_count,
    find_columns,
    name_classes,
)
from bestow_pyg.data.targets.labels import Labels, Task
from bestow_pyg.data.targets.link import Link
from bestow_pyg.data.targets.positive import find_positive
from bestow_pyg.data.targets.transform import TargetTransform
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import by_rows


@storable('target')
@dataclass(frozen=True, eq=False)
class Target:
    """What is predicted. It encodes the labels, and decodes predictions.

    Inside the stack a class is its column, and a value is float32.

    Attributes:
        classes: The label of each column, as in ``data.y``.
        names: The user's name for each column, if the data gave any.
        positive: The column of the positive class, of two.
        offset: Subtracted from values that float32 could not tell apart.
        given_names: ``names`` in the source's own types, where those are kept.
        transform: A regression's transform and range. With ``None`` it has
            neither.
    """

    task: Task
    classes: np.ndarray
    names: list[str] | None = None
    positive: int = 1
    offset: float = 0.0
    given_names: list[Any] | None = None
    transform: TargetTransform | None = None

    @classmethod
    def infer(
        cls, given: Labels, mask: Tensor, task: Task | None, pos_label: Any
    ) -> 'Target':
        """The target that the labels under ``mask`` describe."""
        labels = given.at(mask)
        task = task or given.infer_task(labels)
        if task not in get_args(Task):
            raise ValueError(
                f'Expected task to be one of {get_args(Task)}, got {task!r}.'
            )
        if task == 'multilabel':
            raise ValueError(
                "task='multilabel' needs data.y of shape [N, T], but it holds "
                "one label a node. Pass task='binary' or task='multiclass'."
            )
        if task == 'regression':
            if pos_label is not None:
                raise ValueError(
                    f'pos_label is {pos_label!r}, but the task is regression. '
                    f"Leave it out, or pass task='binary'."
                )
            values = as_values(labels, given)
            return cls(task, np.empty(0), offset=float32_offset(values))
        counts = as_classes(labels).value_counts().sort_index()
        classes = np.array(counts.index.tolist())
        names = name_classes(given, classes)
        check_class_count(task, names or classes.tolist())
        positive = find_positive(pos_label, classes, names, counts.to_numpy())
        own = None
        if names and given.keep_types and classes.dtype.kind == 'i':
            own = [given.class_names[label] for label in classes]
        return cls(task, classes, names, positive, given_names=own)

    @property
    def num_classes(self) -> int:
        """0 for regression."""
        return len(self.classes)

    @property
    def width(self) -> int:
        """The columns of a prediction."""
        return max(self.num_classes, 1)

    @property
    def num_targets(self) -> int:
        return 1

    @property
    def single(self) -> 'Target':
        """Any one of the targets on its own, in the stack's units."""
        return self

    @property
    def link(self) -> Link:
        return Link.of_width(self.width)

    @property
    def is_transformed(self) -> bool:
        """Whether any values are fitted on another scale than their own."""
        return self.transform is not None and bool(self.transform.active.any())

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each target's centre and scale, which standardise its scores."""
        return np.array([self.offset]), np.ones(1)

    def values_at(self, given: Labels, mask: Tensor) -> np.ndarray:
        """A regression's ``[n, T]`` labels under ``mask``, as they came."""
        return as_values(given.at(mask), given)[:, None]

    def with_transform(
        self, transform: TargetTransform, values: np.ndarray
    ) -> 'Target':
        """This target under ``transform``, given its training ``values``."""
        offset = float32_offset(transform.scores(values))
        return replace(self, transform=transform, offset=offset)

    def describe(self) -> str:
        if self.num_classes > 2:
            return f'{self.task} ({self.num_classes} classes)'
        if self.num_classes:
            positive = (self.names or self.classes)[self.positive]
            return f'{self.task} (the positive class is {positive})'
        return self.task

    @property
    def allows_minus_one(self) -> bool:
        """Whether -1 is a value or a class, and not a missing label."""
        return not self.num_classes or -1 in self.classes.tolist()

    def strata(self, labels: Tensor) -> Tensor | None:
        """The classes by which the folds are stratified, if any."""
        return labels if self.num_classes else None

    def is_unseen(self, labels: Tensor) -> Tensor:
        """Which encoded labels are of a class that the fit never saw."""
        return (labels == self.num_classes) & bool(self.num_classes)

    def encode(self, given: Labels, mask: Tensor) -> Tensor:
        """``[N]`` labels, read only under ``mask`` and 0 elsewhere.

        A class that the fit never saw becomes ``num_classes``.
        """
        labels = given.at(mask)
        if self.task == 'regression':
            scores = self._scores(as_values(labels, given))
            values = as_tensor(scores - self.offset).float()
        else:
            columns = find_columns(labels, given, self.classes, self.names)
            values = as_tensor(columns)
            values[values < 0] = self.num_classes
        return values.new_zeros(len(mask)).masked_scatter_(mask, values)

    def decode(self, values: Tensor) -> Tensor:
        """Values of a regression, as in ``data.y``."""
        scores = values.double() + self.offset if self.offset else values
        return as_tensor(self._answers(scores.numpy())).to(scores.dtype)

    def decide(self, predictions: Tensor, class_weights: np.ndarray) -> Tensor:
        """Values or classes as in ``data.y``; a text class as its column."""
        if not self.num_classes:
            return self.decode(predictions[:, 0].clone())
        columns = _likeliest(predictions, class_weights)
        if self.classes.dtype.kind == 'U':
            return columns
        return as_tensor(self.classes)[columns]

    def columns(
        self, predictions: Tensor, class_weights: np.ndarray
    ) -> dict[str, Any]:
        """The columns of a table of answers, by name."""
        if not self.num_classes:
            return {
                'prediction': self.decide(predictions, class_weights).numpy()
            }
        names = pd.Index(self.given_names or self.names or self.classes)
        likeliest = _likeliest(predictions, class_weights).numpy()
        return {'prediction': names[likeliest]} | {
            f'probability_{name}': column.numpy()
            for name, column in zip(names, predictions.T, strict=True)
        }

    def explained_columns(
        self, prediction: Tensor, class_weights: np.ndarray
    ) -> dict[str | None, str]:
        """By target, which of :meth:`columns` a row's explanation is of.

        Of two classes it is the positive one, and of more the predicted one.
        """
        names = list(self.columns(prediction[None], class_weights))
        if self.num_classes > 2:
            likeliest = _likeliest(prediction[None], class_weights)
            return {None: names[1 + int(likeliest)]}
        return {None: names[1 + self.positive if self.num_classes else 0]}

    def as_cell(self, label: np.ndarray) -> Any:
        """One node's label, as the user gave it."""
        given, _ = self.as_given(label[None], np.zeros((1, self.width)))
        if self.num_classes and self.num_targets == 1:
            return (self.given_names or self.names or self.classes.tolist())[
                label
            ]
        return given[0].tolist()

    def decode_bounds(self, bounds: Tensor) -> Tensor:
        """``[N, C, 2]`` intervals as the user gets them."""
        return self.decode(bounds[:, 0])

    def bound_columns(self, bounds: Tensor) -> dict[str, Any]:
        """A table's columns for what :meth:`decode_bounds` gave."""
        return dict(zip(('lower', 'upper'), bounds.T.numpy(), strict=True))

    def as_given(
        self, labels: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels and predictions, with values in the user's own units."""
        if self.num_classes:
            return labels, predictions
        offset = np.float64(self.offset)
        return (
            self._values(labels + offset),
            self._answers(predictions[:, 0] + offset),
        )

    def from_given(
        self, labels: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of :meth:`as_given`."""
        if self.num_classes:
            return labels, predictions
        labels, predictions = self._scores(labels), self._scores(predictions)
        return labels - self.offset, predictions[:, None] - self.offset

    def thresholds(self, class_weights: np.ndarray) -> Any:
        """The probability above which a yes/no answer is yes."""
        if self.num_classes != 2:
            return None
        return float(class_weights[1 - self.positive] / class_weights.sum())

    def class_weights_for(self, threshold: Any) -> np.ndarray:
        """The inverse of :meth:`thresholds`."""
        cut = float(self._checked_threshold(threshold, ()))
        return np.array([cut, 1 - cut])[:: 1 if self.positive else -1].copy()

    def _scores(self, values: np.ndarray) -> np.ndarray:
        return self.transform.scores(values) if self.transform else values

    def _values(self, scores: np.ndarray) -> np.ndarray:
        return self.transform.values(scores) if self.transform else scores

    def _answers(self, scores: np.ndarray) -> np.ndarray:
        return self.transform.answers(scores) if self.transform else scores

    def _checked_threshold(
        self, threshold: Any, shape: tuple[int, ...]
    ) -> np.ndarray:
        if self.num_classes != 2:
            raise ValueError(
                f'threshold is for two classes or yes/no targets, but the '
                f'task is {self.describe()}. Leave it out.'
            )
        cuts = np.asarray(threshold)
        if (
            cuts.dtype.kind not in 'iuf'
            or cuts.shape not in ((), shape)
            or not ((cuts >= 0) & (cuts <= 1)).all()
        ):
            raise ValueError(
                f'Expected threshold to be a probability, or one for each '
                f'of several targets, but got {threshold!r}.'
            )
        return np.broadcast_to(cuts.astype(float), shape)


def _likeliest(probabilities: Tensor, class_weights: np.ndarray) -> Tensor:
    weights = as_tensor(class_weights).float()
    return by_rows(
        lambda i: (probabilities[i] * weights).argmax(1), *probabilities.shape
    )


def float32_offset(values: np.ndarray) -> float:
    """The mean where it would swamp the spread in float32, else 0."""
    values = values[~np.isnan(values)]
    if not len(values) or abs(values.mean()) < 1e3 * values.std():
        return 0.0
    return float(values.mean())
