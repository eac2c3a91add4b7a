"""The predictions of a fitted trainer."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd
from torch import Tensor

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.given_split import is_boolean
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import as_tensor, nodes_of, read_mask
from bestow_pyg.ensemble.base import AnyData, EnsembleBase
from bestow_pyg.stacking.inference.as_features import propagated_predictions
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.outputs import intervals, tabulate
from bestow_pyg.stacking.inference.shift.profile import warn_of
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.utils.workspace import Workspace, converted

_UNANSWERED = (
    'The fit answered only the rows of its three masks. Answering others'
)


class Answers(EnsembleBase):
    """The methods of ``StackedEnsemble`` that predict."""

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

    def _copied(self, values: Tensor) -> Tensor:
        with self._for_copies(len(values)):
            return converted(values, values.dtype, copy=True)

    def _for_copies(self, num_rows: int) -> AbstractContextManager:
        """Lets a copy of so many answers go to a file, if memory is short."""
        if not is_large_block(num_rows, self._fitted.target.width):
            return nullcontext()
        return Workspace(self.memory_limit, self.work_dir).entered()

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
            if nodes is not None:
                with self._for_copies(len(nodes)):
                    kept = kept.at(nodes)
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
