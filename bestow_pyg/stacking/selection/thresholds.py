"""A threshold for each of several yes/no targets.

Labels and probabilities are ``[n, T]``, with NaN in a missing label.
"""

import numpy as np

# A target with so many positives trusts them as much as its probabilities.
_TRUSTED_POSITIVES = 20


def f1(y: np.ndarray, decided: np.ndarray, joined: bool) -> float:
    """The mean F1 of the targets that have labels, or the F1 of all cells."""
    present = ~np.isnan(y)
    if not present.any():
        return np.nan
    axis = None if joined else 0
    hits = (decided & (y == 1)).sum(axis)
    sizes = (decided & present).sum(axis) + (y == 1).sum(axis)
    return float(np.mean(2 * hits / sizes.clip(1), where=present.any(axis)))


def for_each_f1(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Half of each target's best F1.

    That is the best threshold on calibrated probabilities (Lipton et al.,
    2014), and it varies far less than the place of the best F1 does. Where
    positives are few, the probabilities stand in for part of the labels.
    """
    present, positives = ~np.isnan(y), (y == 1).sum(0)
    trust = positives / (positives + _TRUSTED_POSITIVES)
    soft = np.where(present, trust * y + (1 - trust) * probabilities, 0)
    order = np.argsort(-probabilities, axis=0)
    hits = np.take_along_axis(soft, order, 0).cumsum(0)
    taken = np.take_along_axis(present, order, 0).cumsum(0)
    best = (2 * hits / (taken + hits[-1]).clip(1)).max(0)
    # Labels that hold no positive show no gain from saying yes sooner.
    return np.where(positives > 0, best / 2, 0.5)


def for_joined_f1(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """One threshold for all, since a cell counts the same in any target."""
    cut = for_each_f1(y.reshape(-1, 1), probabilities.reshape(-1, 1))
    return cut.repeat(y.shape[1])


def for_balanced_accuracy(
    y: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """How common each target is."""
    return np.where((y == 1).any(0), probabilities.mean(0), 0.5)
