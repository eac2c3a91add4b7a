"""Metrics of one target or several, on labels in the stack's units."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

import numpy as np
from sklearn import config_context, metrics

from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.data.targets.several_targets import SeveralTargets
from bestow_pyg.data.targets.target import Target
from bestow_pyg.stacking.selection import thresholds
from bestow_pyg.stacking.selection.direction import find_sign
from bestow_pyg.stacking.selection.roc_auc import roc_auc
from bestow_pyg.stacking.selection.top_k import is_top_k, top_k_score
from bestow_pyg.utils.workspace import row_chunks

Weights = np.ndarray | None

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
    """Scores ``[n, C]`` predictions against values or class columns.

    A method's ``weights`` are the rows' sample weights.

    Attributes:
        sign: 1 where higher is better, and -1 where lower is.
        given_weights: The class weights of a threshold that the user set.
    """

    target: Target
    name: str
    sign: int = 1
    function: Callable[..., float] | None = None
    given_weights: np.ndarray | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        metric: Any,
        target: Target,
        labels: np.ndarray | None = None,
        greater_is_better: bool | None = None,
    ) -> 'Metric':
        """A callable's direction, if not given, is found on ``labels``."""
        if isinstance(target, SeveralTargets):
            return MeanMetric.over(metric, target, greater_is_better)
        if callable(metric):
            name = getattr(metric, '__name__', 'metric')
            unsigned = cls(target, name, function=metric)
            if greater_is_better is None:
                return replace(
                    unsigned, sign=find_sign(unsigned, target, labels)
                )
            return replace(unsigned, sign=1 if greater_is_better else -1)
        allowed: tuple[str, ...] = _FOR_VALUES
        if target.num_classes:
            allowed = _FOR_CLASSES
        if target.num_classes > 2:
            allowed = tuple(name for name in allowed if name != 'f1')
        if target.num_classes == 2:
            allowed = (*allowed, *_top_k_names(metric))
        if metric is not None and metric not in allowed:
            advice = " If the labels are amounts, pass task='regression'."
            raise ValueError(
                f'For {target.task}, expected metric to be one of {allowed} '
                f'or a callable, but got {metric!r}.'
                f'{advice * (metric in _FOR_VALUES)}'
            )
        name = metric or _DEFAULTS[target.task]
        if greater_is_better not in (None, name not in _LOSSES):
            raise ValueError(
                f'greater_is_better={greater_is_better} contradicts the '
                f'metric {name!r}. Leave it out: it is for a callable.'
            )
        return cls(target, name, -1 if name in _LOSSES else 1)

    def at_threshold(self, threshold: Any) -> 'Metric':
        """The same metric, which tunes no threshold if one is given."""
        if threshold is None:
            return self
        weights = self.target.class_weights_for(threshold)
        return replace(self, given_weights=weights)

    @property
    def is_squared_error(self) -> bool:
        return self.name in ('rmse', 'r2') and not self.function

    @property
    def is_ranking(self) -> bool:
        """Whether only the order of one probability counts."""
        ranks = self.name in ('roc_auc', 'average_precision') or is_top_k(
            self.name
        )
        return ranks and self.target.num_classes == 2 and not self.function

    def unweighted_parts(self) -> list[str]:
        """Names the parts of the scoring that ignore the sample weights."""
        ignores_weights = self.function and not _takes_weights(self.function)
        return [f'the metric {self.name}'] if ignores_weights else []

    def of_target(self, column: int) -> 'Metric':
        """The metric of one target alone."""
        return self

    def companions(self) -> list['Metric']:
        """This metric, then the others that ``evaluate`` reports."""
        usual = _FOR_VALUES
        if self.target.num_classes:
            usual = ('accuracy', 'roc_auc', 'log_loss')
        others = [name for name in usual if name != self.name]
        return [self, *(Metric.of(name, self.target) for name in others)]

    def class_weights(
        self, y: np.ndarray, prediction: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        """Class weights under which the likeliest class scores best."""
        if self.given_weights is not None:
            return self.given_weights
        class_weights, positive = (
            np.ones(self.target.width),
            self.target.positive,
        )
        if self.function or self.name not in ('f1', 'balanced_accuracy'):
            return class_weights
        if self.target.num_classes > 2:
            return 1 / (np.average(prediction, 0, weights) + 1e-6)
        truth, probability = y == positive, prediction[:, positive]
        if truth.all() or not truth.any():
            return class_weights
        threshold = thresholds.for_two_classes(
            self.name, truth, probability, weights
        )
        class_weights[positive] = (1 - threshold) / threshold
        return class_weights

    def tuned(
        self, y: np.ndarray, prediction: np.ndarray, weights: Weights = None
    ) -> float:
        """The score under the best threshold for these same labels."""
        # The selection asks thousands of times, and for the default metrics
        # scikit-learn's checks of its input cost ten times the score.
        name = None if self.function else self.name
        if name == 'accuracy' and self.given_weights is None:
            return float(
                np.average(prediction.argmax(1) == y, weights=weights)
            )
        if name == 'roc_auc' and self.target.num_classes == 2:
            return roc_auc(*self._as_given(y, prediction), weights)
        if name == 'mae':
            values, means = self.target.as_given(y, prediction)
            return float(np.average(np.abs(values - means), weights=weights))
        class_weights = self.class_weights(y, prediction, weights)
        if name == 'f1_macro':
            decided = (prediction * class_weights).argmax(1)
            classes = np.union1d(y, decided)
            cells = y[:, None] == classes, decided[:, None] == classes
            return thresholds.f1(*cells, False, weights)
        return self(y, prediction, class_weights, weights)

    def __call__(
        self,
        y: np.ndarray,
        prediction: np.ndarray,
        class_weights: Any = 1.0,
        weights: Weights = None,
    ) -> float:
        if function := self.function:
            if weights is not None and _takes_weights(function):
                function = partial(function, sample_weight=weights)
            return float(function(*self._as_given(y, prediction)))
        with (
            warnings.catch_warnings(action='ignore'),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            if self.target.num_classes:
                return float(
                    self._of_classes(y, prediction, class_weights, weights)
                )
            score = {
                'rmse': metrics.root_mean_squared_error,
                'mae': metrics.mean_absolute_error,
                'r2': metrics.r2_score,
            }[self.name]
            values = y, prediction[:, 0].astype(np.float64)
            if self.target.transform:
                values = self.target.as_given(y, prediction)
            return float(score(*values, sample_weight=weights))

    def _of_classes(
        self,
        y: np.ndarray,
        probabilities: np.ndarray,
        class_weights: Any,
        weights: Weights,
    ) -> float:
        def score(name: str, *given: np.ndarray, **options: Any) -> float:
            function = getattr(metrics, name)
            return function(*given, sample_weight=weights, **options)

        positive, width = self.target.positive, self.target.num_classes
        if self.name in ('roc_auc', 'average_precision'):
            # Classes that are absent here have no curve to average.
            columns = [positive] if width == 2 else np.unique(y[y < width])
            scores = [
                score(f'{self.name}_score', y == c, probabilities[:, c])
                for c in columns
            ]
            return float(np.mean(scores)) if scores else np.nan
        if is_top_k(self.name):
            return top_k_score(
                self.name, y == positive, probabilities[:, positive], weights
            )
        if self.name == 'log_loss':
            return _log_loss(y, probabilities, weights)
        by_row = np.broadcast_to(class_weights, probabilities.shape)
        chunks = row_chunks(*probabilities.shape) or [slice(0)]
        decided = np.concatenate(
            [(probabilities[x] * by_row[x]).argmax(1) for x in chunks]
        )
        if self.name == 'f1':
            return score('f1_score', y == positive, decided == positive)
        if self.name == 'f1_macro':
            return score('f1_score', y, decided, average='macro')
        return score(f'{self.name}_score', y, decided)

    def _as_given(
        self, y: np.ndarray, prediction: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        target = self.target
        if target.num_classes == 2:
            truth = (y == target.positive).astype(np.int64)
            return truth, prediction[:, target.positive]
        return target.as_given(y, prediction)


@dataclass(frozen=True)
class MeanMetric(Metric):
    """The mean of a metric over several targets, on the cells that exist.

    A target on which it has no value, such as the AUC of one with no
    positive, is left out of the mean.
    """

    target: SeveralTargets

    @classmethod
    def over(
        cls,
        metric: Any,
        target: SeveralTargets,
        greater_is_better: bool | None = None,
    ) -> 'MeanMetric':
        if callable(metric):
            single = Metric.of(metric, target.single, None, greater_is_better)
            return cls(target, single.name, single.sign, metric)
        allowed: tuple[str, ...] = _FOR_VALUES
        if target.num_classes:
            allowed = (*_FOR_CLASSES, 'f1_micro', *_top_k_names(metric))
        if metric is not None and metric not in allowed:
            raise ValueError(
                f'For {target.describe()}, expected metric to be one of '
                f'{allowed} or a callable, but got {metric!r}.'
            )
        # Unlike an error, R² weighs targets of any scale equally.
        name = metric or ('roc_auc' if target.num_classes else 'r2')
        return cls(target, name, -1 if name in _LOSSES else 1)

    def of_target(self, column: int) -> Metric:
        function, target = self.function, self.target
        if function is None or target.num_classes:
            return Metric(target.single, self.name, self.sign, function)

        # It keeps the signature, which says whether it takes weights.
        @wraps(function)
        def in_own_units(y: Any, p: Any, **options: Any) -> float:
            y, p = target.as_given(y[:, None], p[:, None])
            return function(y[:, column], p[:, column], **options)

        return Metric(target.single, self.name, self.sign, in_own_units)

    def unweighted_parts(self) -> list[str]:
        has_thresholds = self.target.num_classes > 0
        return super().unweighted_parts() + ['the thresholds'] * has_thresholds

    def companions(self) -> list[Metric]:
        names = [metric.name for metric in super().companions()]
        extra = ('f1_macro', 'f1_micro') if self.target.num_classes else ()
        others = dict.fromkeys([*names, *extra])
        del others[self.name]
        return [self, *(Metric.of(name, self.target) for name in others)]

    def class_weights(
        self, y: np.ndarray, prediction: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        """The weight of each target's odds, which sets its threshold.

        A metric that no threshold changes gets those of the mean F1.
        """
        if self.given_weights is not None:
            return self.given_weights
        name = None if self.function else self.name
        if name == 'accuracy' or not self.target.num_classes:
            return np.ones(self.target.width)
        if name == 'balanced_accuracy':
            cuts = thresholds.for_balanced_accuracy(y, prediction)
        elif name == 'f1_micro':
            cuts = thresholds.for_joined_f1(y, prediction)
        else:
            cuts = thresholds.for_each_f1(y, prediction)
        cuts = cuts.clip(1e-3, 1 - 1e-3)
        return (1 - cuts) / cuts

    def tuned(
        self, y: np.ndarray, prediction: np.ndarray, weights: Weights = None
    ) -> float:
        uses_thresholds = self.name.startswith(('f1', 'balanced'))
        uses_thresholds |= self.given_weights is not None
        odds = self.class_weights(y, prediction) if uses_thresholds else 1.0
        return self(y, prediction, odds, weights)

    def __call__(
        self,
        y: np.ndarray,
        prediction: np.ndarray,
        class_weights: Any = 1.0,
        weights: Weights = None,
    ) -> float:
        name = None if self.function else self.name
        if name in ('f1', 'f1_macro', 'f1_micro'):
            decided = self.target.says_yes(prediction, class_weights)
            return thresholds.f1(y, decided, name == 'f1_micro', weights)
        if name in ('accuracy', 'balanced_accuracy'):
            prediction = self.target.says_yes(prediction, class_weights) * 1.0
        y, prediction = self.target.as_given(y, prediction)
        scores = [
            self._of_one(
                y[rows, column],
                prediction[rows, column],
                weights_at(weights, rows),
            )
            for column, rows in enumerate(~np.isnan(y.T))
            if rows.any()
        ]
        scores = [score for score in scores if not np.isnan(score)]
        return float(np.mean(scores)) if scores else np.nan

    def _of_one(
        self, y: np.ndarray, prediction: np.ndarray, weights: Weights
    ) -> float:
        single = Metric(self.target.single, self.name, function=self.function)
        needs_spread = self.name in ('r2', 'roc_auc', 'average_precision')
        if needs_spread and (y == y[0]).all():
            return np.nan
        if not self.target.num_classes:
            return single(y, prediction[:, None], weights=weights)
        if self.name == 'roc_auc' and not self.function:
            return roc_auc(y, prediction, weights)
        both = np.column_stack([1 - prediction, prediction])
        return single(y.astype(np.int64), both, weights=weights)


def _top_k_names(metric: Any) -> tuple[str, ...]:
    """The top-k metric that was asked for, or examples for a message."""
    return (metric,) if is_top_k(metric) else ('precision@100', 'recall@1%')


def _log_loss(
    y: np.ndarray, probabilities: np.ndarray, weights: Weights
) -> float:
    """scikit-learn's, without its several copies of the probabilities."""
    rows = np.flatnonzero(y < probabilities.shape[1])
    # A class that the fit never saw has the probability 0.
    chances = np.zeros(len(y))
    chances[rows] = probabilities[rows, y[rows].astype(np.int64)]
    least = float(np.finfo(probabilities.dtype).eps)
    return float(
        np.average(-np.log(chances.clip(least, 1 - least)), weights=weights)
    )


def _takes_weights(function: Callable[..., float]) -> bool:
    try:
        return 'sample_weight' in inspect.signature(function).parameters
    except ValueError:  # A compiled function may have no signature.
        return False
