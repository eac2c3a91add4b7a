"""Caruana's greedy selection, scored on nodes that did not choose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import KFold

from bestow_pyg.stacking.metrics import Metric

_NUM_PARTS = 5
_NUM_ROUNDS = 12
_NUM_DRAWS = 2
_DRAWN_SHARE = 0.7
_SHORTLIST = 3
_MAX_SCORED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Selection:
    """Attributes:
    weights: One for each candidate, summing to 1.
    held_out: ``[n, C]`` predictions, each by weights chosen without its
        node; ``score`` is theirs.
    """

    weights: np.ndarray
    tilt: np.ndarray
    held_out: np.ndarray
    score: float


def select(
    answers: np.ndarray,
    y: np.ndarray,
    metric: Metric,
    seed: int,
    hurried: Callable[[], bool] = lambda: False,
) -> Selection:
    """Blends ``[J, n, C]`` answers for the best score against ``y``.

    The nodes are cut into parts, and weights are chosen without each part in
    turn, which then scores them. The final weights are the mean.
    """
    rng = np.random.default_rng(seed)
    held_out = np.empty_like(answers[0])
    tilts = np.empty_like(held_out)
    chosen = []
    parts = KFold(_NUM_PARTS, shuffle=True, random_state=seed)
    for choosing, scoring in parts.split(y):
        search = _Search(answers[:, choosing], y[choosing], metric, hurried)
        weights = np.mean([search.run(rng) for _ in range(_NUM_DRAWS)], axis=0)
        blend = np.tensordot(weights, answers, 1)
        held_out[scoring] = blend[scoring]
        tilts[scoring] = metric.tilt(y[choosing], blend[choosing])
        chosen.append(weights)
    weights = np.mean(chosen, axis=0)
    tilt = metric.tilt(y, np.tensordot(weights, answers, 1))
    return Selection(weights, tilt, held_out, metric(y, held_out, tilts))


def fixed_blend(
    answers: np.ndarray, y: np.ndarray, metric: Metric
) -> Selection:
    """Equal weights, for when no labels can be spared to choose."""
    blend = answers.mean(0)
    weights = np.full(len(answers), 1 / len(answers))
    return Selection(weights, np.ones(blend.shape[1]), blend, metric(y, blend))


class _Search:
    """Adds one candidate a round, with replacement, and keeps the best blend.

    Squared error ranks all candidates at once, from their Gram matrix, and
    the metric decides among the first few. A callable decides among all.
    """

    def __init__(
        self,
        answers: np.ndarray,
        y: np.ndarray,
        metric: Metric,
        hurried: Callable[[], bool],
    ) -> None:
        width = answers.shape[2]
        targets = y[:, None] == np.arange(width) if width > 1 else y[:, None]
        errors = (answers - targets).reshape(len(answers), -1)
        errors /= max(np.abs(errors).max(), 1e-30)
        self.gram = (errors @ errors.T).astype(np.float64)
        stride = len(y) // _MAX_SCORED_ROWS + 1
        self.answers = np.ascontiguousarray(answers[:, ::stride])
        self.y, self.metric, self.hurried = y[::stride], metric, hurried
        self.shortlist = len(answers) if metric.function else _SHORTLIST
        self.scores: dict[bytes, float] = {}

    def run(self, rng: np.random.Generator) -> np.ndarray:
        size = len(self.gram)
        counts, path = np.zeros(size), []
        for total in range(1, _NUM_ROUNDS + 1):
            trials = (counts + np.eye(size)) / total
            errors = ((trials @ self.gram) * trials).sum(1)
            ranked = np.argsort(errors, kind='stable')[: self.shortlist]
            if self.hurried():
                ranked = ranked[:1]
            merits = {j: (self._score(trials[j]), -errors[j]) for j in ranked}
            best = max(merits, key=merits.__getitem__)
            counts[best] += 1
            path.append((merits[best], trials[best]))
        return max(path, key=lambda step: step[0])[1]

    def _score(self, weights: np.ndarray) -> float:
        if self.metric.is_squared_error or self.hurried():
            return -np.inf
        if (key := weights.tobytes()) not in self.scores:
            blend = np.tensordot(weights.astype(np.float32), self.answers, 1)
            score = self.metric.sign * self.metric.tuned(self.y, blend)
            self.scores[key] = -np.inf if np.isnan(score) else score
        return self.scores[key]
