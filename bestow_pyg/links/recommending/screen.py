"""A linear model that cuts a source's candidates down for the ranker.

Many candidates hold more of the true links, and trees cost too much a pair.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from bestow_pyg.features.pairs.places import Places
from bestow_pyg.features.pairs.products import inverse
from bestow_pyg.features.pairs.walks import Columns
from bestow_pyg.links.recommending.pairs import NEW, Sources
from bestow_pyg.utils.storable import storable

# So many new targets pass whatever their score, as they have no events to
# earn one with.
_NEW_PLACES = 3
_MAX_ROWS, _MIN_LINKS = 100_000, 20
_SCREENED = 'screen'


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some sources' candidates, with their cheap scores."""

    sources: Sources
    pairs: Places
    scores: Columns

    @classmethod
    def of(cls, sources: Sources, pairs: Places) -> 'Candidates':
        return cls(sources, pairs, sources.scores(pairs))

    def take(self, kept: np.ndarray) -> 'Candidates':
        scores = {name: x[kept] for name, x in self.scores.items()}
        return Candidates(self.sources, self.pairs.take(kept), scores)

    def best(self) -> Columns:
        """Each source's highest of each score."""
        return {
            name: self.pairs.reduce(np.maximum, x)
            for name, x in self.scores.items()
        }

    def shares(self, best: Columns) -> Columns:
        """Each score as a share of its source's ``best``."""
        return {
            name: x * inverse(best[name].clip(1e-30))[self.pairs.rows]
            for name, x in self.scores.items()
        }

    def top(self, scores: np.ndarray, k: int) -> np.ndarray:
        """Whether each pair is among its source's first ``k``."""
        rows, first = self.pairs.rows, self.pairs.first
        places = np.arange(len(rows)) - first[rows]
        table = np.full((len(first) - 1, places.max(initial=0) + 1), np.inf)
        table[rows, places] = -scores
        is_top = np.zeros(table.shape, bool)
        best = np.argsort(table, axis=1, kind='stable')[:, :k]
        np.put_along_axis(is_top, best, True, axis=1)
        return is_top[rows, places]


@storable('candidate_screen')
@dataclass(frozen=True, eq=False)
class Screen:
    """A logistic regression on the cheap scores.

    Attributes:
        weights: By score: its scale, the weight of its logarithm, and that of
            the root of its share of the source's best.
    """

    weights: dict[str, tuple[float, float, float]]

    @classmethod
    def fit(cls, found: Candidates, labels: np.ndarray) -> 'Screen':
        """With few links, every score counts alike."""
        scales = {
            name: float(4 / x[x > 0].mean(dtype=float).clip(1e-9))
            if (x > 0).any()
            else 1.0
            for name, x in found.scores.items()
        }
        weights = np.tile([0.0, 1.0], (len(scales), 1))
        if min(labels.sum(), (~labels).sum()) >= _MIN_LINKS:
            draws = np.random.default_rng(0).random(len(labels))
            sizes = np.where(labels, labels.sum(), (~labels).sum())
            rows = np.flatnonzero(draws * sizes < _MAX_ROWS / 2)
            some = found.take(rows)
            shares = some.shares(found.best())
            x = np.column_stack(
                [
                    column
                    for name, scale in scales.items()
                    for column in _inputs(
                        some.scores[name], shares[name], scale
                    )
                ]
            )
            model = LogisticRegression(C=0.3, solver='newton-cholesky')
            weights = model.fit(x, labels[rows]).coef_.reshape(-1, 2)
        named = zip(scales.items(), weights.tolist(), strict=True)
        return cls({name: (scale, a, b) for (name, scale), (a, b) in named})

    def __call__(self, found: Candidates, best: Columns) -> np.ndarray:
        total, shares = (
            np.zeros(len(found.pairs.columns), 'f'),
            found.shares(best),
        )
        for name, (scale, *weights) in self.weights.items():
            log, root = _inputs(found.scores[name], shares[name], scale)
            total += weights[0] * log + weights[1] * root
        return total


class Screened:
    """Some sources' candidates, beside which any of their pairs is judged."""

    def __init__(self, found: Candidates, screen: Screen) -> None:
        self.found, self._screen, self._best = found, screen, found.best()
        self._scores = screen(found, self._best)
        pairs = found.pairs
        self._highest = pairs.reduce(np.maximum, self._scores)
        odds = np.exp(self._scores - self._highest[pairs.rows])
        self._spread = np.log(pairs.reduce(np.add, odds).clip(1))

    def shortlist(self, size: int) -> Candidates:
        found, scores = self.found, self._scores
        if NEW in found.scores:
            new = found.scores[NEW]
            is_new = found.top(new, _NEW_PLACES) & (new > 0)
            scores = np.where(is_new, np.inf, scores)
        return found.take(found.top(scores, size))

    def columns(self, some: Candidates) -> pd.DataFrame:
        """All that the ranker reads, of any pairs of these sources."""
        rows, scores = some.pairs.rows, self._screen(some, self._best)
        shares = some.shares(self._best)
        columns = some.scores | some.sources.columns(some.pairs)
        columns |= {f'{name}, share of best': x for name, x in shares.items()}
        columns[_SCREENED] = scores
        columns[f'{_SCREENED}, to best'] = behind = (
            scores - self._highest[rows]
        )
        columns[f'{_SCREENED}, to all'] = behind - self._spread[rows]
        values = np.stack([*columns.values()], dtype=np.float32)
        return pd.DataFrame(values.T, columns=[*columns], copy=False)


def _inputs(
    scores: np.ndarray, shares: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    return np.log1p(scale * scores), np.sqrt(shares.clip(0, 1))
