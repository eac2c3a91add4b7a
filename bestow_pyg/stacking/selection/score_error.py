"""How far a score would move on other rows of the same kind."""

import numpy as np

from bestow_pyg.data.sample_weight import weights_at
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.stacking.selection.top_k import is_top_k

_NUM_SAMPLES = 100
_MAX_CELLS = 40_000
_MIN_ROWS = 1_000


def standard_error(
    metric: Metric,
    y: np.ndarray,
    prediction: np.ndarray,
    class_weights: np.ndarray,
    weights: np.ndarray | None = None,
) -> float:
    """By the bootstrap, which takes the rows for independent."""
    generator = np.random.default_rng(0)
    size = min(len(y), max(_MAX_CELLS // prediction.shape[1], _MIN_ROWS))
    if is_top_k(metric.name):
        size = len(y)  # A count means another share of fewer rows.
    samples = (
        generator.integers(len(y), size=size) for _ in range(_NUM_SAMPLES)
    )
    scores = np.array(
        [
            metric(
                y[rows],
                prediction[rows],
                class_weights,
                weights_at(weights, rows),
            )
            for rows in samples
        ]
    )
    scores = scores[~np.isnan(scores)]
    if len(scores) < 2:
        return float('nan')
    return float(scores.std(ddof=1) * (size / len(y)) ** 0.5)
