"""Scores, by scikit-learn, on the stack's own arrays."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context, metrics

from bestow_pyg.data.target import Target

_FOR_VALUES = ('rmse', 'mae', 'r2')
_FOR_CLASSES = (
    'accuracy',
    'balanced_accuracy',
    'f1',
    'f1_macro',
    'roc_auc',
    'average_precision',
    'log_loss',
)
_LOSSES = ('rmse', 'mae', 'log_loss')
_DEFAULTS = {
    'regression': 'rmse',
    'binary': 'roc_auc',
    'multiclass': 'accuracy',
}


@dataclass(frozen=True)
class Metric:
    """Scores ``[n, C]`` predictions against values or class columns."""

    target: Target
    name: str
    function: Callable[[np.ndarray, np.ndarray], float] | None = None

    @classmethod
    def of(cls, metric: Any, target: Target) -> 'Metric':
        if callable(metric):
            return cls(target, getattr(metric, '__name__', 'metric'), metric)
        allowed = _FOR_CLASSES if target.num_classes else _FOR_VALUES
        if target.num_classes > 2:
            allowed = tuple(name for name in allowed if name != 'f1')
        if metric is not None and metric not in allowed:
            raise ValueError(
                f'For {target.task}, expected metric to be one of {allowed} '
                f'or a callable, but got {metric!r}.'
            )
        return cls(target, metric or _DEFAULTS[target.task])

    @property
    def sign(self) -> int:
        """1 where higher is better, as it is for a callable."""
        return -1 if self.name in _LOSSES and not self.function else 1

    @property
    def is_squared_error(self) -> bool:
        return self.name in ('rmse', 'r2') and not self.function

    def companions(self) -> list['Metric']:
        """This metric, then the others that ``evaluate`` reports."""
        usual = _FOR_VALUES
        if self.target.num_classes:
            usual = ('accuracy', 'roc_auc', 'log_loss')
        others = [name for name in usual if name != self.name]
        return [self, *(Metric(self.target, name) for name in others)]

    def tilt(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Class weights under which the likeliest class scores best."""
        tilt, positive = np.ones(self.target.width), self.target.positive
        if self.function or self.name not in ('f1', 'balanced_accuracy'):
            return tilt
        if self.target.num_classes > 2:
            return 1 / (prediction.mean(0) + 1e-6)
        truth, chance = y == positive, prediction[:, positive]
        if truth.all() or not truth.any():
            return tilt
        if self.name == 'f1':
            precision, recall, cuts = metrics.precision_recall_curve(
                truth, chance
            )
            gain = (precision * recall / (precision + recall + 1e-12))[:-1]
        else:
            false, true, cuts = metrics.roc_curve(truth, chance)
            gain, cuts = (true - false)[1:], cuts[1:]
        cut = float(cuts[gain.argmax()])
        threshold = (cut + chance[chance < cut].max(initial=0)) / 2
        threshold = np.clip(threshold, 1e-6, 1 - 1e-6)
        tilt[positive] = (1 - threshold) / threshold
        return tilt

    def tuned(self, y: np.ndarray, prediction: np.ndarray) -> float:
        """The score under the best threshold for these same labels."""
        return self(y, prediction, self.tilt(y, prediction))

    def __call__(
        self, y: np.ndarray, prediction: np.ndarray, tilt: Any = 1.0
    ) -> float:
        if self.function:
            return float(self.function(*self._as_given(y, prediction)))
        with (
            warnings.catch_warnings(action='ignore'),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            if self.target.num_classes:
                return float(self._of_classes(y, prediction, tilt))
            function = {
                'rmse': metrics.root_mean_squared_error,
                'mae': metrics.mean_absolute_error,
                'r2': metrics.r2_score,
            }[self.name]
            return float(function(y, prediction[:, 0].astype(np.float64)))

    def _of_classes(
        self, y: np.ndarray, chances: np.ndarray, tilt: Any
    ) -> float:
        positive, width = self.target.positive, self.target.num_classes
        if self.name in ('roc_auc', 'average_precision'):
            # Classes that are absent here have no curve to average.
            score = getattr(metrics, f'{self.name}_score')
            columns = [positive] if width == 2 else np.unique(y[y < width])
            scores = [score(y == c, chances[:, c]) for c in columns]
            return np.mean(scores) if scores else np.nan
        if self.name == 'log_loss':
            # The extra column is for classes that the fit never saw.
            padded = np.pad(chances, ((0, 0), (0, 1))).clip(0, 1)
            return metrics.log_loss(y, padded, labels=np.arange(width + 1))
        decided = (chances * tilt).argmax(1)
        if self.name == 'f1':
            return metrics.f1_score(y == positive, decided == positive)
        if self.name == 'f1_macro':
            return metrics.f1_score(y, decided, average='macro')
        return getattr(metrics, f'{self.name}_score')(y, decided)

    def _as_given(
        self, y: np.ndarray, prediction: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        target = self.target
        if target.num_classes == 2:
            truth = (y == target.positive).astype(np.int64)
            return truth, prediction[:, target.positive]
        if target.num_classes:
            return y, prediction
        offset = np.float64(target.offset)
        return y + offset, prediction[:, 0] + offset
