"""Correct and Smooth (Huang et al., 2021), for values and for classes."""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from benchmarks.peers.task import Task

STEPS = 20
CORRECT_WEIGHTS = (0.5, 0.8, 0.95)
SMOOTH_WEIGHTS = (0.0, 0.1, 0.3, 0.5, 0.8, 0.95)
# In units of 1 / the labelled share, by which spreading thins a residual.
SCALES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)


def correct_and_smooth(task: Task, prediction: np.ndarray) -> np.ndarray:
    """The best answer on validation, over kernels, weights and scales."""
    return min(
        _candidates(task, prediction.astype(np.float32)),
        key=lambda answer: task.val_error(answer[task.val]),
    )


def spread(
    kernel: scipy.sparse.csr_array, start: np.ndarray, weight: float
) -> np.ndarray:
    values = start
    for _ in range(STEPS if weight else 0):
        values = weight * (kernel @ values) + (1 - weight) * start
    return values


def _candidates(task: Task, prediction: np.ndarray) -> Iterator[np.ndarray]:
    known = prediction.copy()
    known[task.train] = task.targets()
    share = len(task.train) / len(known)
    # The symmetric kernel keeps no constant, which only an argmax forgives.
    kernels = [task.kernel()]
    if task.metric == 'accuracy':
        kernels.append(task.kernel(symmetric=True))
    for kernel in kernels:
        corrections = [
            spread(kernel, known - prediction, weight) / share
            for weight in CORRECT_WEIGHTS
        ]
        for correction in corrections:
            correction[task.train] = 0
        for weight in SMOOTH_WEIGHTS:
            # Smoothing is linear, so one pass serves every scale.
            base = spread(kernel, known, weight)
            shifts = [spread(kernel, each, weight) for each in corrections]
            for scale, shift in itertools.product(SCALES, shifts):
                yield base + scale * shift
