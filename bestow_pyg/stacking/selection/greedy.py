"""Caruana's greedy ensemble selection, with a cross-validated score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.model_selection import KFold

from bestow_pyg.data.targets.sample_weight import effective_weights, weights_at
from bestow_pyg.stacking.selection.calibration import (
    AnyCalibration,
    Calibration,
    calibrate,
)
from bestow_pyg.stacking.selection.mean_correction import MeanCorrection
from bestow_pyg.stacking.selection.metrics import Metric, Weights

_NUM_PARTS = 5
_NUM_ROUNDS = 6
_MAX_INITIAL = 5
_TIE_TOLERANCE = 3.0
_SHORTLIST = 2
_LEAST_SPREAD = 0.05
_MAX_SCORED_ROWS = 5000
# The joint weights count as much as so many of a target's own rows.
_JOINT_ROWS = 200


@dataclass(frozen=True, eq=False)
class SelectedBlend:
    """A blend's weights, and its cross-validated score.

    Attributes:
        weights: One for each candidate, summing to 1. Several values have
            ``[J, T]``, a column for each.
        held_out: ``[n, C]`` predictions, each by weights chosen without its
            node; ``score`` is theirs.
        class_weights: Multiply the probabilities before the likeliest class
            is taken.
        uncalibrated: ``held_out`` before its calibration.
    """

    weights: np.ndarray
    class_weights: np.ndarray
    held_out: np.ndarray
    score: float
    uncalibrated: np.ndarray
    calibration: AnyCalibration | None = None


def select(
    answers: np.ndarray,
    y: np.ndarray,
    metric: Metric,
    seed: int,
    out_of_time: Callable[[], bool] = lambda: False,
    calibrates: bool = False,
    num_scored: int | None = None,
    sample_weight: Weights = None,
    contrasts: bool = False,
) -> SelectedBlend:
    """Blends ``[J, n, C]`` answers for the best score against ``y``.

    The nodes are cut into parts, and weights are chosen without each part in
    turn, which then scores them. The final weights are the mean. Any nodes
    after the first ``num_scored`` help to choose the weights, and no more.
    With ``contrasts``, the calibration of classes reads every candidate.
    """
    all_answers, all_y = answers, y
    answers, y = answers[:, :num_scored], y[:num_scored]
    counts = weights_at(sample_weight, slice(num_scored))

    def finish(
        weights: np.ndarray, seen: np.ndarray | slice, calibrated: bool
    ) -> tuple[np.ndarray, AnyCalibration | None, np.ndarray]:
        blend = _blend(weights, answers)
        own = weights_at(counts, seen)
        found: AnyCalibration | None = None
        if metric.target.is_transformed:
            found = MeanCorrection.fit(y[seen], blend[seen], metric, own)
        elif calibrated and contrasts:
            found = Calibration.fit(
                y[seen], blend[seen], own, answers[:, seen]
            )
        elif calibrated:
            found = calibrate(y[seen], blend[seen], own)
        if isinstance(found, Calibration) and found.contrasts is not None:
            contrasted = _blend(found.contrasts.numpy(), answers)
            found.apply_(*map(torch.from_numpy, (blend, contrasted)))
        elif found:
            found.apply_(torch.from_numpy(blend))
        return blend, found, metric.class_weights(y[seen], blend[seen], own)

    calibrates = (
        calibrates and metric.target.num_classes > 0 and not out_of_time()
    )
    # One calibration keeps a ranking as it is, whereas five would shuffle it.
    in_parts = calibrates and not metric.is_ranking
    contrasts = contrasts and in_parts and metric.target.num_classes > 2
    held_out = np.empty_like(answers[0])
    row_weights, uncalibrated = map(np.empty_like, [held_out] * 2)
    chosen = []
    parts = KFold(_NUM_PARTS, shuffle=True, random_state=seed)
    for fitting, scoring in parts.split(y):
        rows = np.r_[fitting, len(y) : len(all_y)]
        chosen.append(
            _choose_weights(
                all_answers[:, rows],
                all_y[rows],
                weights_at(sample_weight, rows),
                metric,
                out_of_time,
            )
        )
        blend, _, row_weights[scoring] = finish(chosen[-1], fitting, in_parts)
        held_out[scoring] = blend[scoring]
        uncalibrated[scoring] = _blend(chosen[-1], answers[:, scoring])
    weights = np.mean(chosen, axis=0)
    _, calibration, class_weights = finish(weights, slice(None), calibrates)
    score = metric(y, held_out, row_weights, counts)
    return SelectedBlend(
        weights, class_weights, held_out, score, uncalibrated, calibration
    )


def fixed_blend(
    answers: np.ndarray,
    y: np.ndarray,
    metric: Metric,
    sample_weight: Weights = None,
) -> SelectedBlend:
    """Equal weights, for when there are no validation labels."""
    blend = answers.mean(0)
    weights = np.full(len(answers), 1 / len(answers))
    if (class_weights := metric.given_weights) is None:
        class_weights = np.ones(blend.shape[1])
    score = metric(y, blend, class_weights, sample_weight)
    return SelectedBlend(weights, class_weights, blend, score, blend)


def _blend(weights: np.ndarray, answers: np.ndarray) -> np.ndarray:
    if weights.ndim == 1:
        return np.tensordot(weights, answers, 1)
    return np.einsum('jt,jnt->nt', weights, answers)


def _choose_weights(
    answers: np.ndarray,
    y: np.ndarray,
    sample_weight: Weights,
    metric: Metric,
    out_of_time: Callable[[], bool],
) -> np.ndarray:
    """With several values, each one's weights are shrunk to the joint ones."""
    joint = _GreedySearch(answers, y, sample_weight, metric, out_of_time).run()
    if y.ndim == 1 or metric.target.num_classes:
        return joint
    weights = np.tile(joint[:, None], y.shape[1])
    for column, present in enumerate(~np.isnan(y.T)):
        if count := present.sum():
            own = _GreedySearch(
                answers[:, present, column, None],
                y[present, column],
                weights_at(sample_weight, present),
                metric.of_target(column),
                out_of_time,
            ).run()
            weights[:, column] += (own - joint) * count / (count + _JOINT_ROWS)
    return weights


class _GreedySearch:
    """Adds one candidate a round, with replacement, and keeps the best blend.

    It starts from the few candidates whose squared errors are too close to
    tell apart, since choosing among those would only fit noise. Squared error
    also ranks all additions at once, from their Gram matrix, and the metric
    decides among the first few. A metric that does not reward a good mean or
    good probabilities starts from nothing, and decides among all.
    """

    def __init__(
        self,
        answers: np.ndarray,
        y: np.ndarray,
        sample_weight: Weights,
        metric: Metric,
        out_of_time: Callable[[], bool],
    ) -> None:
        width = answers.shape[2]
        targets = y.reshape(len(y), -1)
        if targets.shape[1] < width:
            targets = targets == np.arange(width)
        counts = effective_weights(sample_weight, len(y))
        errors = answers - targets
        errors *= np.sqrt(counts)[:, None]
        errors = errors.reshape(len(answers), -1)
        errors[:, np.isnan(targets).ravel()] = 0
        errors /= max(np.abs(errors).max(), 1e-30)
        self.gram = (errors @ errors.T).astype(np.float64)
        self.tolerance = (
            1 + _TIE_TOLERANCE / float(counts.sum(dtype=float)) ** 0.5
        )
        stride = len(y) // _MAX_SCORED_ROWS + 1
        self.answers = np.ascontiguousarray(answers[:, ::stride])
        self.y, self.metric, self.out_of_time = (
            y[::stride],
            metric,
            out_of_time,
        )
        self.sample_weight = weights_at(sample_weight, slice(0, None, stride))
        self.exhaustive = bool(metric.function) or metric.name == 'mae'
        # A nearly constant answer moves a ranking only by chance, and would
        # pull every probability towards the mean.
        self.near_constant = np.zeros(len(answers), bool)
        if metric.is_ranking:
            spread = self.answers.var(1).sum(1)
            best = np.diag(self.gram).argmin()
            self.near_constant = spread < _LEAST_SPREAD * spread[best]

    def run(self) -> np.ndarray:
        alone = np.diag(self.gram)
        counts, path = np.zeros(len(alone)), []
        if not self.exhaustive:
            first = np.argsort(alone, kind='stable')[:_MAX_INITIAL]
            counts[first] = alone[first] <= alone[first[0]] * self.tolerance
            start = counts / counts.sum()
            merit = self._score(start), -(start @ self.gram @ start)
            path.append((merit, start))
        for _ in range(_NUM_ROUNDS):
            trials = (counts + np.eye(len(alone))) / (counts.sum() + 1)
            errors = ((trials @ self.gram) * trials).sum(1)
            ranked = np.argsort(errors, kind='stable')
            ranked = ranked[~self.near_constant[ranked]]
            if not self.exhaustive:
                ranked = ranked[:_SHORTLIST]
            merits = {j: (self._score(trials[j]), -errors[j]) for j in ranked}
            best = max(merits, key=merits.__getitem__)
            counts[best] += 1
            path.append((merits[best], trials[best]))
        return max(path, key=lambda step: step[0])[1]

    def _score(self, weights: np.ndarray) -> float:
        """The signed metric, or minus infinity to let squared error decide."""
        if self.metric.is_squared_error or self.out_of_time():
            return -np.inf
        blend = np.tensordot(weights.astype(np.float32), self.answers, 1)
        score = self.metric.sign * self.metric.tuned(
            self.y, blend, self.sample_weight
        )
        return -np.inf if np.isnan(score) else score
