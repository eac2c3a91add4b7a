"""A later graph, prepared for a fitted model to answer."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.problem import Problem
from bestow_pyg.features.encoding import encode_dataset
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.selector import Blend
from bestow_pyg.stacking.timeline.base import MatchedRows
from bestow_pyg.utils.warn import warn


@dataclass(frozen=True, eq=False)
class MatchedGraph:
    """A graph, encoded as the fitted one was and matched with its nodes.

    Attributes:
        blocks: The rows' own columns.
        rows: Their labels and folds.
        is_fitted_graph: Whether nothing differs, labels included.
    """

    model: FittedModel
    dataset: Dataset
    resources: Resources
    blocks: list[Block]
    graph: Graph
    rows: MatchedRows
    is_fitted_graph: bool

    @classmethod
    def of(
        cls,
        model: FittedModel,
        dataset: Dataset,
        resources: Resources,
        known_mask: Any = None,
        scored: Tensor | None = None,
    ) -> 'MatchedGraph':
        """The labels of the ``scored`` nodes are hidden from those nodes."""
        blocks, graph = encode_later_graph(model, dataset, resources)
        known = dataset.mask('known_mask', known_mask)
        if known is None and dataset.is_dated and dataset.labels.y is None:
            _check_without_labels(model, dataset)
        rows = model.timeline.match(
            model, dataset, blocks, graph, known, scored
        )
        # The match says nothing of other tables, or of the edges' features.
        is_fitted_graph = rows.unchanged and model.stack.plan.paths is None
        return cls(
            model, dataset, resources, blocks, graph, rows, is_fitted_graph
        )

    def predict(
        self, blend: Blend | None = None, nodes: Tensor | None = None
    ) -> Prediction:
        """By default for the caller's rows, with the richest blend."""
        prediction, rows = self.model.prediction, slice(self.dataset.num_rows)
        if not blend and self.is_fitted_graph and prediction.covers(nodes):
            prediction = prediction.at(rows if nodes is None else nodes)
        elif nodes is None or not self.model.stack.plan.large:
            # A small graph's answers round alike, whichever rows are asked.
            prediction = self.model.stack.predict(self.problem(), blend=blend)
            prediction = prediction.at(rows if nodes is None else nodes)
        else:
            prediction = self.model.stack.predict(
                self.problem(), blend=blend, nodes=nodes.to(self.graph.device)
            )
        used = any('labels' in c.needs for c in prediction.blend.weights)
        if self.rows.num_new_labels and not (used or blend):
            warn(
                f'{self.rows.num_new_labels:,} known labels are new since the '
                f'fit, but nothing in the chosen blend reads labels, so they '
                f'change no answer. Fit again to learn from them.'
            )
        return prediction

    def check(self) -> pd.DataFrame:
        problem = self._problem(self.blocks)
        return self.model.check(self.dataset, problem, self.rows.asked)

    def problem(self) -> Problem:
        plan = self.model.stack.plan
        return self._problem(
            plan.with_learned_blocks(self.blocks, self.resources)
        )

    def with_dataset(self, dataset: Dataset) -> 'MatchedGraph':
        """The same nodes and labels, with other features or typed links."""
        model, device = self.model, self.resources.device
        if model.stack.plan.paths:
            blocks, graph = encode_dataset(
                model.schema,
                model.stack.plan.paths,
                dataset,
                model.directed,
                device,
            )
        else:
            blocks, graph = (
                model.schema.encode(dataset.features, device),
                self.graph.afresh(),
            )
        return replace(
            self,
            dataset=dataset,
            blocks=blocks,
            graph=graph,
            is_fitted_graph=False,
        )

    def _problem(self, features: list[Block]) -> Problem:
        rows = self.rows
        return Problem.of(
            features,
            self.graph,
            self.model.target,
            rows.labels,
            rows.known,
            rows.held_out,
            rows.embedding,
        )


def encode_later_graph(
    model: FittedModel, dataset: Dataset, resources: Resources
) -> tuple[list[Block], Graph]:
    plan = model.stack.plan
    work = plan.work(model.target.width, model.nodes.held_out.shape[1])
    return encode_dataset(
        model.schema,
        plan.paths,
        dataset,
        model.directed,
        resources.device,
        work,
    )


def _check_without_labels(model: FittedModel, dataset: Dataset) -> None:
    """Dated rows that lack their past would all be answered as new ones."""
    if not any('labels' in c.needs for c in model.prediction.blend.weights):
        return
    problem = (
        'data holds no labels, so no row has earlier ones to learn from, as '
        'the scored rows had. Include the past rows and their labels.'
    )
    if any(x.ends.size for x in dataset.typed.relations.values()):
        raise ValueError(
            f'{problem} To do without, pass a known_mask that is all false.'
        )
    # With no links, earlier labels tell only the recent level of all rows.
    warn(problem)
