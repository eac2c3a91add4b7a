"""What a fitted trainer can be asked."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from typing import Any, TypeAlias

import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.given_split import is_boolean
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import as_tensor, nodes_of, read_mask
from bestow_pyg.learners.base import Resources
from bestow_pyg.serving.reasons.explain import explain
from bestow_pyg.stacking.inference.as_features import propagated_predictions
from bestow_pyg.stacking.inference.causes.importance import (
    permutation_importance,
)
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.outcomes import score_outcomes
from bestow_pyg.stacking.inference.outputs import intervals, tabulate
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.inference.scoring import ScoredNodes
from bestow_pyg.stacking.inference.shift.profile import warn_of
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.plan.arguments import pick_resources, pick_seed
from bestow_pyg.stacking.presets import check_count
from bestow_pyg.stacking.runtime.placement import place
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.utils.free_memory import free_host_bytes
from bestow_pyg.utils.workspace import Workspace, converted

AnyData: TypeAlias = (
    Data | HeteroData | TemporalData | Sequence[Data | HeteroData]
)

_UNANSWERED = (
    'The fit answered only the rows of its three masks. Answering others'
)


class Answers(BaseEstimator):
    """The methods of ``StackedEnsemble`` that only read its fitted model."""

    metric: str | Callable[..., float] | None
    greater_is_better: bool | None
    device: str | torch.device
    checkpoint_dir: str | os.PathLike | None
    random_state: int | None
    memory_limit: str | int | None = None
    work_dir: str | os.PathLike | None = None
    verbose: bool
    fitted_: FittedModel
    _data: AnyData | None

    def predict(
        self,
        data: AnyData | None = None,
        mask: Tensor | None = None,
        *,
        known_mask: Tensor | None = None,
        threshold: Any = None,
    ) -> Tensor:
        """Values or class ids as in ``data.y``: ``[N]``, or ``[N, T]``.

        Args:
            data: A whole graph; by default the fitted one. A node that
                trained the model is answered out of fold.
            mask: The nodes to answer, as booleans or as indices; by default
                all. The answer is that of ``predict(data)[mask]``.
            known_mask: The labels that may be used: by default the training
                nodes on the fitted graph, else ``data.train_mask``, else none.
                With time it is all of ``data.y``, each from its ``known_at``.
            threshold: In place of ``threshold_``.
        """
        prediction = self._predict(
            self._read(data), mask, known_mask, threshold
        )
        return self._fitted.target.decide(
            prediction.values, prediction.blend.class_weights
        )

    def predict_proba(
        self,
        data: AnyData | None = None,
        mask: Tensor | None = None,
        *,
        known_mask: Tensor | None = None,
    ) -> Tensor:
        """``[N, C]`` probabilities, whose columns follow ``classes_``.

        Of several targets, they are ``[N, T]``: each one's probability of 1.
        """
        if not self._fitted.target.link.gives_probabilities:
            raise ValueError(
                'predict_proba is for classes, but the task is regression. '
                'Use predict or predict_interval.'
            )
        values = self._predict(self._read(data), mask, known_mask).values
        return self._copied(values)

    def predict_interval(
        self,
        data: AnyData | None = None,
        mask: Tensor | None = None,
        *,
        coverage: float = 0.9,
        known_mask: Tensor | None = None,
    ) -> Tensor:
        """``[N, 2]`` bounds that hold a share ``coverage`` of the values.

        Of several targets, they are ``[N, T, 2]``.
        """
        if self._fitted.target.link.gives_probabilities:
            raise ValueError(
                f'predict_interval is for regression, but the task is '
                f'{self._fitted.target.task}. Use predict_proba.'
            )
        prediction = self._predict(self._read(data), mask, known_mask)
        return intervals(prediction, self._fitted.target, coverage)

    def predict_table(
        self,
        data: AnyData | None = None,
        mask: Tensor | None = None,
        *,
        known_mask: Tensor | None = None,
        threshold: Any = None,
    ) -> pd.DataFrame:
        """Ids and predictions, with probabilities or a 90% interval.

        An amount that is often zero also gets its ``chance_of_any``.

        A key of several columns is given as those columns. For
        :class:`EventLabels` they are ``by``, ``as_of`` and any ``step``, and
        the table has only the rows to predict. Its index is their positions,
        as it is with a ``mask``.
        """
        dataset = self._read(data)
        prediction = self._predict(dataset, mask, known_mask, threshold)
        prediction = replace(
            prediction, values=self._copied(prediction.values)
        )
        nodes = dataset or self._fitted.nodes
        ids, asked = nodes.ids, self._asked(dataset, mask)
        if edges := self._fitted.edges:
            ids = dataset.given.ids if dataset and dataset.given else edges.ids
        table = tabulate(
            prediction, self._fitted.target, ids, nodes.hidden, asked
        )
        schema = self._fitted.table_options
        if (
            mask is None
            and schema
            and schema.labels
            and isinstance(nodes.ids, KeyIds)
        ):
            as_of = table.iloc[:, len(schema.labels.by)]
            return table[as_of == as_of.max()]
        return table

    def transform(
        self, data: AnyData | None = None, *, known_mask: Tensor | None = None
    ) -> Tensor:
        """``[N, F]`` out-of-fold, propagated predictions, to feed a GNN.

        The columns are each first-layer learner's predictions, and then their
        mean after each of ``keep_steps`` and along each path. A node's row
        comes from the copies that did not train on its label.
        """
        fitted = self._fitted
        dataset = self._read_or_fitted(self._read(data), 'transform')
        with self._placed(dataset) as resources:
            matched = MatchedGraph.of(fitted, dataset, resources, known_mask)
            features = propagated_predictions(fitted.stack, matched.problem())
        rows = dataset.row_of
        return features[slice(dataset.num_rows) if rows is None else rows]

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
        matched = MatchedGraph.of(
            fitted, dataset, self._resources(), known_mask
        )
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

    @property
    def _fitted(self) -> FittedModel:
        if not hasattr(self, 'fitted_'):
            raise NotFittedError('This model is not fitted. Call fit first.')
        return self.fitted_

    def _params(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    @contextmanager
    def _placed(
        self, dataset: Dataset, num_asked: int | None = None
    ) -> Iterator[Resources]:
        """The resources of a pass over ``dataset``, within a workspace."""
        fitted, resources = self._fitted, self._resources()
        if num_asked is not None:
            num_asked += int(fitted.nodes.known.sum())
        shape = fitted.shape_of(dataset, resources.device)
        reporter = Reporter(self.verbose)
        with Workspace(self.memory_limit, self.work_dir).entered(reporter.bar):
            where = place(
                fitted.stack.plan,
                shape,
                resources.device,
                reporter.say,
                num_asked,
            )
            yield replace(resources, device=where.device)

    def _copied(self, values: Tensor) -> Tensor:
        """A copy for the caller, in a file if memory is short."""
        if not is_large_block(*values.shape):
            return values.clone()
        with Workspace(self.memory_limit, self.work_dir).entered() as space:
            space.stored_bytes = min(free_host_bytes(), space.limit or inf) / 2
            return converted(values, values.dtype, copy=True)

    def _row_of(self, dataset: Dataset | None) -> Tensor | None:
        """Each labelled edge's row, if the labels are on edges."""
        edges = self._fitted.edges
        return (dataset or edges).row_of if edges else None

    def _asked(self, dataset: Dataset | None, mask: Any) -> Tensor | None:
        """The nodes or edges that ``mask`` names, in its order."""
        if mask is None:
            return None
        index = self._fitted.nodes
        if dataset is not None:
            size, hidden = dataset.num_rows, dataset.hidden
        else:
            size, hidden = len(index), index.hidden
        if (row_of := self._row_of(dataset)) is not None:
            size = len(row_of)
        elif (
            hidden is not None
            and is_boolean(mask)
            and len(mask) == (~hidden).sum()
        ):
            # A mask over the user's own table lacks the hidden nodes.
            size = len(mask)
        checked = read_mask(mask, size, 'mask')
        if not checked.any():
            raise ValueError('mask selects no node. Pass the rows to answer.')
        return (
            nodes_of(checked)
            if is_boolean(mask)
            else as_tensor(mask).flatten().long()
        )

    def _resources(self) -> Resources:
        return pick_resources(self.device, self.checkpoint_dir)

    def _metric(self) -> Metric:
        return self._fitted.metric(self.metric, self.greater_is_better)

    def _read(self, data: AnyData | None) -> Dataset | None:
        return None if data is None else read_later_graph(self._fitted, data)

    def _read_or_fitted(self, dataset: Dataset | None, use: str) -> Dataset:
        if (dataset := dataset or self._read(self._data)) is None:
            raise ValueError(
                f'{use} needs the graph and its labels, which a loaded model '
                f'does not hold. Pass data too.'
            )
        return dataset

    def _predict(
        self,
        dataset: Dataset | None,
        mask: Tensor | None,
        known_mask: Tensor | None,
        threshold: Any = None,
    ) -> Prediction:
        fitted, weights = self._fitted, None
        if threshold is not None:
            weights = fitted.target.class_weights_for(threshold)
        nodes, kept = self._asked(dataset, mask), fitted.prediction
        if (row_of := self._row_of(dataset)) is not None:
            nodes = row_of if nodes is None else row_of[nodes]
        if dataset is None and known_mask is None and kept.covers(nodes):
            kept = kept if nodes is None else kept.at(nodes)
            return kept.decided_by(weights)
        use = 'known_mask' if known_mask is not None else _UNANSWERED
        dataset = self._read_or_fitted(dataset, use)
        with self._placed(
            dataset, None if nodes is None else len(nodes)
        ) as resources:
            matched = MatchedGraph.of(fitted, dataset, resources, known_mask)
            if not matched.is_fitted_graph:
                warn_of(matched.check())
            return matched.predict(nodes=nodes).decided_by(weights)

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
