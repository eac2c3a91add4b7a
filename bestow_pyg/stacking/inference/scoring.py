"""Nodes to score, on a graph in which their labels are hidden."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.targets.sample_weight import read_sample_weight
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.metrics import Metric, Weights
from bestow_pyg.stacking.selection.score_error import standard_error


@dataclass(frozen=True, eq=False)
class ScoredNodes:
    """``y`` and ``weights`` are those of ``nodes``."""

    matched: MatchedGraph
    nodes: Tensor
    y: np.ndarray
    weights: Weights

    @classmethod
    def of(
        cls,
        model: FittedModel,
        dataset: Dataset,
        resources: Resources,
        mask: Any,
        sample_weight: Any = None,
        matched: MatchedGraph | None = None,
    ) -> 'ScoredNodes':
        """``matched`` is ``dataset``, if it hides those labels already."""
        given = dataset.given or dataset
        scored = given.mask('test_mask' if mask is None else 'mask', mask)
        if scored is None:
            scored = given.labels.present(model.target.allows_minus_one)
        scored = given.labels.without_marked(scored)
        if not scored.any():
            raise ValueError('mask selects no node. Pass the nodes to score.')
        y = model.target.encode(given.labels, scored)[scored].numpy()
        weights = read_sample_weight(given, sample_weight, scored)
        nodes, hidden = nodes_of(scored), dataset.mask('mask', scored)
        return cls(
            matched
            or MatchedGraph.of(model, dataset, resources, scored=hidden),
            nodes if dataset.row_of is None else dataset.row_of[nodes],
            y,
            None if weights is None else weights[scored].numpy(),
        )

    def predict(self, graph: MatchedGraph | None = None) -> Prediction:
        """The answers at ``nodes``, by default on the graph as it is."""
        return (graph or self.matched).predict(nodes=self.nodes)

    def score(self, metric: Metric, prediction: Prediction) -> float:
        return metric(*self._arguments(prediction))

    def score_error(self, metric: Metric, prediction: Prediction) -> float:
        return standard_error(metric, *self._arguments(prediction))

    def _arguments(
        self, prediction: Prediction
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, Weights]:
        values = prediction.values.numpy()
        return self.y, values, prediction.blend.class_weights, self.weights
