"""Metrics of scored pairs: over all of them, or over each source's list."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from bestow_pyg.stacking.selection.roc_auc import roc_auc

_MAX_SAMPLE = 10_000
_OF_ALL_PAIRS = 'roc_auc', 'average_precision'
_OF_LISTS = re.compile(r'mrr|(hits|recall|ndcg|map|mrr)@[1-9]\d*')


@dataclass(frozen=True)
class LinkMetric:
    """Higher is better. Those of lists equal ``torch_geometric.metrics``."""

    name: str

    @classmethod
    def of(cls, name: Any) -> 'LinkMetric':
        if not isinstance(name, str) or not (
            name in _OF_ALL_PAIRS or _OF_LISTS.fullmatch(name)
        ):
            raise ValueError(
                f"Expected metric to be 'roc_auc', 'average_precision', "
                f"'mrr', or one of 'hits@k', 'recall@k', 'ndcg@k' and "
                f"'map@k' with a number for k, but got {name!r}."
            )
        return cls(name)

    @property
    def ranks_lists(self) -> bool:
        """Whether it is a mean over the sources, of how each list ranks."""
        return self.name not in _OF_ALL_PAIRS

    @property
    def k(self) -> int | None:
        """How many places of a list count, unless all do."""
        return int(self.name.partition('@')[2] or 0) or None

    def __call__(
        self,
        labels: np.ndarray,
        scores: np.ndarray,
        lists: np.ndarray | None = None,
        num_true: np.ndarray | None = None,
    ) -> float:
        """The score of pairs that are links where ``labels`` is true.

        Args:
            lists: For a metric of lists, the number of each pair's list.
            num_true: By list, all its links, with those that no pair stands
                for. By default there are none of those. A list with no link
                is not counted.
        """
        if self.name == 'roc_auc':
            return roc_auc(labels, scores, None)
        if self.name == 'average_precision':
            return float(average_precision_score(labels, scores))
        assert lists is not None
        values = self.by_list(labels, scores, lists, num_true)
        return float(values.mean()) if len(values) else np.nan

    def by_list(
        self,
        labels: np.ndarray,
        scores: np.ndarray,
        lists: np.ndarray,
        num_true: np.ndarray | None = None,
    ) -> np.ndarray:
        """The value of each list that has a link."""
        if num_true is None:
            num_true = np.bincount(lists, labels).astype(np.int64)
        # Pairs often come with the links first, which must not break ties.
        shuffled = np.random.default_rng(0).permutation(len(lists))
        order, ranks = rank_in_lists(lists[shuffled], scores[shuffled])
        order, k = shuffled[order], self.k or len(lists) + 1
        is_hit = labels[order].astype(bool) & (ranks <= k)
        owners, ranks = lists[order][is_hit], ranks[is_hit]
        # Which of its list's hits each one is, from 1.
        nth = np.arange(len(owners)) - owners.searchsorted(owners) + 1
        possible = num_true.clip(1, k)
        best: Any = 1
        match self.name.partition('@')[0]:
            case 'hits':
                gains = nth == 1
            case 'mrr':
                gains = (nth == 1) / ranks
            case 'recall':
                gains, best = np.ones(len(ranks)), num_true.clip(1)
            case 'map':
                gains, best = nth / ranks, possible
            case _:
                gains = 1 / np.log2(ranks + 1)
                ideal = 1 / np.log2(np.arange(possible.max(initial=1)) + 2)
                best = ideal.cumsum()[possible - 1]
        return (np.bincount(owners, gains, len(num_true)) / best)[num_true > 0]


def standard_error(
    metric: LinkMetric, labels: np.ndarray, scores: np.ndarray
) -> float:
    """The bootstrap's, of a metric of all pairs."""
    size = min(len(labels), _MAX_SAMPLE)
    samples = np.random.default_rng(0).integers(len(labels), size=(50, size))
    values = [metric(labels[x], scores[x]) for x in samples if labels[x].any()]
    return float(np.nanstd(values, ddof=1) * (size / len(labels)) ** 0.5)


def rank_in_lists(
    lists: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The order by list and then falling score, and the ranks in it from 1."""
    order = np.lexsort([-scores.astype(np.float64), lists])
    lists = lists[order]
    return order, np.arange(len(order)) - lists.searchsorted(lists) + 1
