"""How good a fitted trainer is, and what its answers rest on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from torch import Tensor

from bestow_pyg.ensemble.base import AnyData, EnsembleBase
from bestow_pyg.serving.reasons.explain import explain
from bestow_pyg.stacking.inference.causes.importance import (
    permutation_importance,
)
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.outcomes import score_outcomes
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.inference.scoring import ScoredNodes
from bestow_pyg.stacking.plan.arguments import pick_seed
from bestow_pyg.stacking.presets import check_count


class Diagnostics(EnsembleBase):
    """The methods of ``StackedEnsemble`` that score and explain."""

    def evaluate(
        self,
        data: AnyData,
        mask: Tensor | None = None,
        *,
        sample_weight: Any = None,
    ) -> dict[str, float]:
        """Scores the nodes of ``mask``, whose labels it hides meanwhile.

        With time it replays: each label reaches the rows after it is known.
        ``mask`` defaults to ``data.test_mask``, or else every labelled node,
        and ``sample_weight`` to ``data.sample_weight``.
        """
        with self._scored(data, mask, sample_weight) as scored:
            prediction = scored.predict()
        return {
            metric.name: scored.score(metric, prediction)
            for metric in self._metric().companions()
        }

    def evaluate_outcomes(self, data: AnyData) -> dict[str, float]:
        """Scores the predictions that the fit made, by labels that came since.

        Nothing is predicted again. It takes the rows that had no label at the
        fit and have one in ``data``, matched by id. Beside the metrics, the
        answer has ``'rows'`` and, for values, the 90% intervals'
        ``'coverage'``. For :class:`EventLabels`, read ``data`` with ``like=``
        and ``outcomes=True``.
        """
        later = read_later_graph(self._fitted, data)
        return score_outcomes(self._fitted, later, self._metric())

    def feature_importance(
        self,
        data: AnyData,
        mask: Tensor | None = None,
        *,
        columns: Sequence[str] | None = None,
        num_repeats: int = 3,
        describe: bool = False,
        rerun_others: bool = True,
    ) -> pd.DataFrame:
        """What shuffling each column, count or link costs on ``mask``.

        Args:
            describe: Whether to add a column ``description``, which puts a
                count in words, such as "orders in the last 90 days".
            rerun_others: Whether the rows outside ``mask`` are predicted again
                too. Without that it is several times quicker.
        """
        check_count('num_repeats', num_repeats, 1)
        seed = pick_seed(self.random_state)
        with self._scored(data, mask) as scored:
            return permutation_importance(
                scored,
                self._metric(),
                columns,
                num_repeats,
                seed,
                describe,
                rerun_others,
            )

    def explain(
        self,
        data: AnyData,
        mask: Tensor,
        *,
        top: int = 5,
        known_mask: Tensor | None = None,
        describe: bool = False,
    ) -> pd.DataFrame:
        """The columns and neighbours that moved each prediction of ``mask``.

        Args:
            describe: Whether to add a column ``description``, which puts a
                cause in words, such as "last order 41 days ago".

        Returns:
            For each row a ``'base'``, its ``top`` causes, each a ``'column'``
            or a ``'neighbour'``, and the ``'rest'``. Their contributions add
            up to the predicted value or probability.
        """
        check_count('top', top, 1)
        fitted, dataset = self._fitted, read_later_graph(self._fitted, data)
        rows = (dataset.given or dataset).mask('mask', mask)
        if rows is None or not rows.any():
            raise ValueError('mask selects no node. Pass the rows to explain.')
        with self._placed(dataset, int(rows.sum())) as resources:
            matched = MatchedGraph.of(fitted, dataset, resources, known_mask)
            return explain(matched, rows, top, describe)

    def check(self, data: AnyData) -> pd.DataFrame:
        """How the rows to predict differ from those that gave ``score_``.

        Returns:
            A ``subject``, a ``finding`` and its ``size`` from 0 to 1 for each
            shift, largest first. It is empty if nothing has shifted.
        """
        fitted = self._fitted
        if fitted.profile is None:
            raise ValueError(
                'This model was saved by a release that kept no profile of '
                'its rows, so there is nothing to compare with. Fit it again.'
            )
        dataset = read_later_graph(fitted, data)
        with self._placed(dataset, 0) as resources:
            return MatchedGraph.of(fitted, dataset, resources).check()

    @property
    def score_error_(self) -> float:
        return self._fitted.score_error(self._metric())

    def leaderboard(self) -> pd.DataFrame:
        """The ensemble and each candidate: score, weight and seconds."""
        return self._fitted.summary.table(self._fitted.stack)

    @contextmanager
    def _scored(
        self, data: AnyData, mask: Tensor | None, sample_weight: Any = None
    ) -> Iterator[ScoredNodes]:
        fitted, dataset = self._fitted, read_later_graph(self._fitted, data)
        given = dataset.given or dataset
        scored = given.mask('test_mask' if mask is None else 'mask', mask)
        with self._placed(
            dataset, None if scored is None else int(scored.sum())
        ) as resources:
            yield ScoredNodes.of(
                fitted, dataset, resources, mask, sample_weight
            )
