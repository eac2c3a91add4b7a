"""The labels of a fit, and the role of each."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.splits.asked import own_test_rows
from bestow_pyg.data.splits.split import Split
from bestow_pyg.data.splits.window import Window
from bestow_pyg.data.targets.target import Target
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.stacking.timeline import Timeline

_FEW_ANSWERED = 0.1


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What the split stage makes. Its tensors follow the window's rows.

    Attributes:
        labels: Of the training and the validation rows, and 0 elsewhere.
        weights: Of the same rows, if they are weighted.
    """

    timeline: Timeline
    window: Window
    split: Split
    target: Target
    labels: Tensor
    weights: Tensor | None
    metric: Metric

    def problem(
        self,
        features: list[Block],
        graph: Graph,
        embedding: Tensor | None = None,
    ) -> Problem:
        """With the labels that are inputs while the learners train."""
        known, held_out = self.timeline.visible(self.split)
        return Problem.of(
            features,
            graph,
            self.target,
            self.labels,
            known,
            held_out,
            embedding,
        )

    def values(self, mask: Tensor) -> np.ndarray:
        """A regression's ``[n, T]`` labels under ``mask``, as they came."""
        window = self.window
        values = self.target.values_at(
            window.whole.labels, window.scatter(mask)
        )
        # The window may hold its rows in another order than the caller's.
        return values[window.positions(mask).argsort().argsort().numpy()]

    def with_scale(self, scale: np.ndarray) -> 'TrainingData':
        """The same, with a regression's labels on another scale."""
        assert self.target.transform is not None
        window, labelled = (
            self.window,
            self.split.train | self.split.validation,
        )
        values = self.values(labelled)
        transform = self.target.transform.with_scale(scale, values)
        target = self.target.with_transform(transform, values)
        labels = target.encode(window.whole.labels, window.scatter(labelled))
        return replace(
            self,
            target=target,
            labels=labels[window.rows],
            metric=replace(self.metric, target=target),
        )

    def without_validation(self, seed: int) -> 'TrainingData':
        """The same, with new folds in which every label trains."""
        split = self.timeline.split_all(
            self.window,
            self.split.train,
            self.target.strata(self.labels),
            self.split.num_folds,
            self.split.held_out.shape[1] // self.split.num_folds,
            seed,
        )
        return replace(self, split=split)


def answered_rows(data: TrainingData, plan: Plan) -> Tensor | None:
    """The rows that a fit answers, or ``None`` for all.

    Where a large graph's masks name few rows, the others are answered only
    when they are asked for.
    """
    dataset, split = data.window.whole, data.split
    if (
        not plan.large
        or dataset.is_dated
        or dataset.table_options
        or dataset.given
    ):
        return None
    test = own_test_rows(dataset)
    rows = nodes_of(test | split.train | split.validation)
    is_few = len(rows) <= _FEW_ANSWERED * dataset.num_nodes
    return rows if is_few and test.any() else None
