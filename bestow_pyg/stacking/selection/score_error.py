"""How far a score would move on other rows of the same kind."""

import numpy as np

from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.stacking.selection.top_k import is_top_k

_NUM_SAMPLES = 100
_MAX_ROWS = 20_000


def standard_error(
    metric: Metric,
    y: np.ndarray,
    prediction: np.ndarray,
    class_weights: np.ndarray,
) -> float:
    """By the bootstrap, which takes the rows for independent."""
    generator, size = np.random.default_rng(0), min(len(y), _MAX_ROWS)
    if is_top_k(metric.name):
        size = len(y)  # A count means another share of fewer rows.
    samples = (
        generator.integers(len(y), size=size) for _ in range(_NUM_SAMPLES)
    )
    scores = np.array(
        [metric(y[rows], prediction[rows], class_weights) for rows in samples]
    )
    scores = scores[~np.isnan(scores)]
    if len(scores) < 2:
        return float('nan')
    return float(scores.std(ddof=1) * (size / len(y)) ** 0.5)
