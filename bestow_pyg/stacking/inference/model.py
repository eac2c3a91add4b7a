"""Everything that a fit leaves, and that is saved."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.data.columns.tfidf import MAX_COMPONENTS
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem, Shape
from bestow_pyg.data.splits.time_folds import TimeFolds
from bestow_pyg.data.targets.target import Target
from bestow_pyg.data.time.leads import Leads
from bestow_pyg.features.pairs.labelled import is_pair_column
from bestow_pyg.stacking.edges import FittedEdges
from bestow_pyg.stacking.inference.reach import far_earlier_rows
from bestow_pyg.stacking.inference.shift.profile import (
    DEGREE,
    Profile,
    compare,
)
from bestow_pyg.stacking.inference.stack import Prediction, Stack
from bestow_pyg.stacking.inference.summary import FitSummary
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.stacking.selection.score_error import standard_error
from bestow_pyg.stacking.timeline import Timeline, timeline_of
from bestow_pyg.stacking.timeline.node_index import NodeIndex
from bestow_pyg.tables import SourceSchema
from bestow_pyg.utils.storable import storable


@storable('fitted_model')
@dataclass(frozen=True, eq=False)
class FittedModel:
    """The state of a fitted :class:`StackedEnsemble`.

    Attributes:
        prediction: For the fitted graph.
        table_options: How a reader made that graph, if one did.
        time_folds: The periods that are the folds of a dated graph.
        profile: Of the rows that gave the score. An older model has none.
        edges: How edges become its rows, if the labels are on edges.
    """

    schema: Schema
    target: Target
    directed: bool
    stack: Stack
    nodes: NodeIndex
    prediction: Prediction
    summary: FitSummary
    table_options: SourceSchema | None
    time_folds: TimeFolds | None
    profile: Profile | None
    edges: FittedEdges | None

    @property
    def timeline(self) -> Timeline:
        return timeline_of(self.stack.plan.paths)

    @property
    def is_dated(self) -> bool:
        return self.time_folds is not None

    @property
    def leads(self) -> Leads | None:
        """The leads that the fit trained at, if any feed had stopped."""
        paths = self.stack.plan.paths
        return paths.leads if paths else None

    def shape_of(self, dataset: Dataset, device: torch.device) -> Shape:
        """Roughly that of a later graph, on which nothing trains."""
        schema, edges, size = self.schema, dataset.edges, dataset.num_nodes
        width = MAX_COMPONENTS if schema.x_tfidf else schema.x_width
        width += len(schema.types) + MAX_COMPONENTS * bool(schema.text_tfidf)
        return Shape(
            size,
            edges.num_entries,
            0,
            width,
            self.target.num_classes,
            self.nodes.held_out.shape[1],
            directed=self.directed,
            num_targets=self.target.num_targets,
            one_way=edges.looks_one_way,
            weighted=edges.weight is not None,
            on_gpu=device.type == 'cuda',
        )

    def metric(self, given: Any, greater_is_better: bool | None) -> Metric:
        """The metric that the trainer's arguments name, on this target."""
        labels = self.nodes.labels[self.nodes.known].numpy()
        return Metric.of(given, self.target, labels, greater_is_better)

    def score_error(self, metric: Metric) -> float:
        """The standard error of the fit's score, which ``metric`` gave."""
        return math.hypot(
            self.sampling_error(metric), self.summary.period_error
        )

    def sampling_error(self, metric: Metric) -> float:
        """The part of it that matters between scores on the same rows."""
        held_out, blend = self.summary.held_out, self.stack.blends[0]
        scored = self.target.from_given(held_out.y, held_out.prediction)
        return standard_error(
            metric, *scored, blend.class_weights, held_out.sample_weight
        )

    def was_scored(self) -> Tensor:
        """Which fitted nodes gave the score."""
        scored, nodes = (
            torch.zeros_like(self.nodes.known),
            self.summary.held_out.nodes,
        )
        # After a refit on another graph, some may be past its end.
        scored[nodes[nodes < len(scored)]] = True
        return scored

    def rows_to_check(
        self, dataset: Dataset, problem: Problem, asked: Tensor
    ) -> Tensor:
        """The ``asked`` rows that are to be like those that gave the score."""
        if dataset.hidden is not None:
            asked = asked & ~dataset.hidden
        for reach in self.stack.reaches:
            if far_earlier_rows(problem, reach).cpu()[asked].any():
                return nodes_of(asked)
        return nodes_of(self.timeline.to_check(self, dataset, asked))

    def check(
        self, dataset: Dataset, problem: Problem, asked: Tensor
    ) -> pd.DataFrame:
        """How the ``asked`` rows differ from those that gave the score."""
        rows = self.rows_to_check(dataset, problem, asked)
        uses_graph = any(each.needs for each in self.stack.blends[0].weights)
        uncovered = self.stack.uncovered(problem, rows) if len(rows) else []
        found = compare(
            self.profile,
            dataset.features,
            problem,
            rows,
            uses_graph,
            [x for each in uncovered for x in each.findings()],
        )
        if self.edges:
            # These follow from how many edges a call lists.
            is_derived = found['subject'].map(is_pair_column).astype(bool)
            is_derived |= found['subject'] == DEGREE
            found = found[~is_derived].reset_index(drop=True)
        return found
