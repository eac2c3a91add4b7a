"""What each kind of question about links gives the one ranker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from bestow_pyg.learners.base import Resources
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.metrics import LinkMetric, standard_error
from bestow_pyg.stacking.runtime.context import FitContext

VALIDATION = -1
_REPEATED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Request:
    """What a fit was asked, checked.

    Attributes:
        metric: ``None`` leaves the choice to the question.
        context: The seed, device, deadline and notes. Its preset has
            ``quick``, ``num_folds`` and ``num_repeats``.
    """

    metric: LinkMetric | None
    top: int
    directed: bool | None
    context: FitContext


@dataclass(frozen=True, eq=False)
class PairTable:
    """Labelled pairs, one a row.

    Attributes:
        columns: Numbers, with NaN for a gap, and pandas categories.
        labels: Whether each pair is a link.
        folds: The copy of each learner that does not train on the pair, from
            0, or ``VALIDATION``. Those pairs choose the blend and are scored.
        source: The scored links and their negatives, in words.
        baselines: By name, a rule's scores of the validation pairs, or its
            value of the metric.
        lists: For a metric of lists, the number of each pair's list.
        num_true: By list, its links, also those that were no candidates; 0
            for a list that does not validate.
        refits: Whether the chosen learners train again, on the validation
            pairs too, as they should where those are the latest.
        in_full: The validation pairs to score, if those here are a sample.
        figures: What else to report, from the validation pairs' scores.
    """

    columns: pd.DataFrame
    labels: np.ndarray
    folds: np.ndarray
    metric: LinkMetric
    source: str
    baselines: dict[str, np.ndarray | float]
    lists: np.ndarray | None = None
    num_true: np.ndarray | None = None
    refits: bool = False
    in_full: 'PairTable | None' = None
    figures: Callable[[np.ndarray], dict[str, float]] = lambda _: {}

    @property
    def validates(self) -> np.ndarray:
        return self.folds == VALIDATION

    def score(self, scores: np.ndarray) -> float:
        """The metric of scores of the validation pairs."""
        rows = self.validates
        lists = None if self.lists is None else self.lists[rows]
        return self.metric(self.labels[rows], scores, lists, self.num_true)

    def score_error(self, scores: np.ndarray) -> float:
        """The standard error of :meth:`score`."""
        rows = self.folds == VALIDATION
        labels = self.labels[rows]
        if not self.metric.ranks_lists:
            return standard_error(self.metric, labels, scores)
        assert self.lists is not None
        lists = self.lists[rows]
        values = self.metric.by_list(labels, scores, lists, self.num_true)
        return float(values.std() / max(len(values) - 1, 1) ** 0.5)


class PairReader(Protocol):
    """A question on one graph. It keeps what many calls share."""

    @property
    def chunk_size(self) -> int:
        """How many sources to pass to :meth:`candidates` at once."""

    def columns(
        self, pairs: np.ndarray, time: np.ndarray | None
    ) -> pd.DataFrame:
        """The columns of ``[2, P]`` pairs, none of which sees its own edge."""

    def candidates(
        self, sources: np.ndarray, top: int, repeats: bool | None
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """``[2, P]`` distinct pairs, at least ``top`` a source, and columns.

        ``repeats=None`` admits a linked pair if the data repeats pairs.
        """


class Question(Protocol):
    """What a fit learnt of how to describe pairs. A storable dataclass.

    Each kind has a function of a graph and a :class:`Request` that gives one,
    with the :class:`PairTable` to learn from.
    """

    def on(self, graph: LinkGraph, resources: Resources) -> PairReader: ...


def has_repeats(num_pairs: int, num_edges: int) -> bool:
    """Whether so many edges repeat a pair that a target may come again."""
    return num_pairs < (1 - _REPEATED_SHARE) * num_edges
