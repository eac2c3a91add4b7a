"""Choosing the probability above which a yes/no answer is yes.

Several targets' labels and probabilities are ``[n, T]``, with NaN in a missing
label.
"""

import numpy as np
from sklearn import metrics

# With this many positives, a target's labels weigh as much as its
# probabilities.
_TRUSTED_POSITIVES = 100
# With this many, its threshold lies half way to the one for all targets.
_POOLED_POSITIVES = 20


def f1(
    y: np.ndarray,
    decided: np.ndarray,
    joined: bool,
    weights: np.ndarray | None = None,
) -> float:
    """The mean F1 of the targets that have labels, or the F1 of all cells."""
    present = ~np.isnan(y)
    if not present.any():
        return np.nan
    axis = None if joined else 0
    scores = _f1_along(
        axis, y, decided, 1 if weights is None else weights[:, None]
    )
    return float(np.mean(scores, where=present.any(axis)))


def for_two_classes(
    metric: str,
    truth: np.ndarray,
    probability: np.ndarray,
    weights: np.ndarray | None,
) -> float:
    """The threshold with the best F1 or balanced accuracy, on ``[n]`` rows."""
    if metric == 'f1':
        precision, recall, cuts = metrics.precision_recall_curve(
            truth, probability, sample_weight=weights
        )
        gain = (precision * recall / (precision + recall + 1e-12))[:-1]
    else:
        false, true, cuts = metrics.roc_curve(
            truth, probability, sample_weight=weights
        )
        gain, cuts = (true - false)[1:], cuts[1:]
    cut = float(cuts[gain.argmax()])
    threshold = (cut + probability[probability < cut].max(initial=0)) / 2
    return np.clip(threshold, 1e-6, 1 - 1e-6)


def for_each_f1(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each target's threshold, shrunk to the shared one if it is rare."""
    positives = (y == 1).sum(0)
    pooled = _POOLED_POSITIVES / (_POOLED_POSITIVES + positives)
    joined = for_joined_f1(y, probabilities)
    y, probabilities = _ranked(y, probabilities)
    own = _half_of_best_f1(y, probabilities)
    cuts = own ** (1 - pooled) * joined**pooled
    # Labels that hold no positive show no gain from saying yes sooner.
    return np.where(positives > 0, _unless_beaten(cuts, y, probabilities), 0.5)


def for_joined_f1(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """One threshold for all, since a cell counts the same in any target."""
    cells = _ranked(y.reshape(-1, 1), probabilities.reshape(-1, 1))
    cut = _unless_beaten(_half_of_best_f1(*cells), *cells)
    return np.full(y.shape[1], cut[0] if (y == 1).any() else 0.5)


def for_balanced_accuracy(
    y: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Each target's threshold is its mean probability."""
    return np.where((y == 1).any(0), probabilities.mean(0), 0.5)


def _ranked(
    y: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column from its likeliest row down, for the helpers below."""
    y, probabilities = map(np.ascontiguousarray, (y.T, probabilities.T))
    order = (
        np.argsort(-probabilities) + np.arange(len(y))[:, None] * y.shape[1]
    )
    return y.take(order).T, probabilities.take(order).T


def _half_of_best_f1(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The best threshold on calibrated probabilities (Lipton et al., 2014).

    It varies far less from sample to sample than the place of the best F1
    does. Where positives are few, probabilities stand in for the labels.
    """
    positives = (y == 1).sum(0)
    trust = positives / (positives + _TRUSTED_POSITIVES)
    soft = trust * y + (1 - trust) * probabilities
    return _best_f1(soft, probabilities)[0] / 2


def _unless_beaten(
    cuts: np.ndarray, y: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The best cut on these labels, where it gains more than chance would.

    That happens when the probabilities are far from calibrated.
    """
    best, places = _best_f1(y, probabilities)
    gain = best - _f1_along(0, y, probabilities > cuts)
    return np.where(gain * np.sqrt((y == 1).sum(0)) > 1, places, cuts)


def _best_f1(
    y: np.ndarray, ranked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's best F1, and a threshold that gives it."""
    taken = np.arange(1, len(y) + 1)[:, None]
    if (missing := np.isnan(y)).any():
        y, taken = np.where(missing, 0, y), (~missing).cumsum(0)
    hits = y.cumsum(0)
    following = np.pad(ranked[1:], ((0, 1), (0, 0)))
    # No threshold can separate equal probabilities.
    scores = (
        2
        * hits
        / np.add(taken, hits[-1], order='F').clip(1)
        * (ranked > following)
    )
    best = scores.argmax(0), np.arange(y.shape[1])
    return scores[best], (ranked[best] + following[best]) / 2


def _f1_along(
    axis: int | None,
    y: np.ndarray,
    decided: np.ndarray,
    weights: np.ndarray | int = 1,
) -> np.ndarray:
    hits, taken, positives = (
        (cells * weights).sum(axis)
        for cells in (decided & (y == 1), decided & ~np.isnan(y), y == 1)
    )
    return 2 * hits / np.maximum(taken + positives, 1e-30)
