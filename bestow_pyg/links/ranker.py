"""The trainer's stack, on a table of pairs."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.data.graphs.graph import EdgeList, Graph
from bestow_pyg.data.masks import no_nodes
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.targets.target import Target
from bestow_pyg.learners import MLP, LightGBM
from bestow_pyg.links.question import VALIDATION, PairTable
from bestow_pyg.stacking.arguments import FitCall
from bestow_pyg.stacking.fit import fit
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.stacking.inference.summary import FitSummary, LeaderboardEntry
from bestow_pyg.stacking.layers.forward import forward
from bestow_pyg.stacking.plan.candidates import BASELINE, Candidate
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.utils.storable import storable

_TREES = LightGBM(learning_rate=0.1, num_leaves=31, patience=20)
_QUICK_TREES = LightGBM(0.2, num_leaves=24, num_rounds=100, patience=8)
# The rows are pairs, with no edges among them, so nothing is propagated.
_ONE_LAYER = replace(
    Preset.named('paper'), num_layers=1, keep_steps=(0,), calibration=True
)
_PRESETS = {
    'fast': replace(
        _ONE_LAYER, learners=(_QUICK_TREES,), num_folds=3, quick=True
    ),
    'default': replace(_ONE_LAYER, learners=(_TREES, 'linear')),
    'best': replace(
        _ONE_LAYER, learners=('lightgbm', MLP(), 'linear'), num_repeats=3
    ),
}


def pick_preset(name: Any) -> Preset:
    if not isinstance(name, str) or name not in _PRESETS:
        raise ValueError(
            f'Expected preset to be one of {list(_PRESETS)}, but got '
            f'{name!r}. To choose the learners, pass learners.'
        )
    return _PRESETS[name]


@storable('ranker')
@dataclass(frozen=True, eq=False)
class Ranker:
    """Bagged learners and their blend, which score the columns of pairs."""

    schema: Schema
    target: Target
    stack: Stack

    def scores(self, columns: pd.DataFrame, device: torch.device) -> Tensor:
        """``[P]``, each pair's probability among pairs like the fit's."""
        if not len(columns):
            return torch.empty(0, device='cpu')
        problem, blend = self._problem(columns, device), self.stack.blends[0]
        return self.stack.predict(problem, blend=blend).values[:, 1]

    def scores_by_member(
        self, columns: pd.DataFrame, device: torch.device
    ) -> dict[Candidate, np.ndarray]:
        problem, scores = self._problem(columns, device), {}

        def keep(candidate: Candidate, answer: Tensor) -> None:
            scores[candidate] = answer[:, 1].cpu().numpy()

        forward(problem, self.stack.plan, problem.nodes, self.stack.run, keep)
        return scores

    def _problem(self, columns: pd.DataFrame, device: torch.device) -> Problem:
        size = len(columns)
        features = Features.read(size, None, columns, None, None)
        num_copies = self.stack.plan.preset.num_folds
        assert num_copies
        return Problem.of(
            self.schema.encode(features, device),
            Graph.of(EdgeList.empty(), size, False, device),
            self.target,
            torch.zeros(size, dtype=torch.long, device='cpu'),
            no_nodes(size),
            no_nodes(size, num_copies),
        )


def fit_ranker(
    table: PairTable, context: FitContext
) -> tuple[Ranker, FitSummary]:
    """The summary's scores, and the blend's, are by the table's metric."""
    metric, is_scored = table.metric, table.folds == VALIDATION
    folds = torch.from_numpy(table.folds)
    fold_mask = folds[:, None] == folds[folds != VALIDATION].unique()
    columns = table.columns
    data = Data(
        table=columns,
        column_types={
            name: 'number' if column.dtype.kind in 'biuf' else 'category'
            for name, column in columns.items()
        },
        y=torch.from_numpy(table.labels).long(),
    )
    preset = context.arguments.preset
    arguments = replace(
        context.arguments,
        preset=replace(preset, num_folds=fold_mask.shape[1], num_repeats=1),
        # The selection scores samples of the rows, which would cut the lists.
        metric='average_precision' if metric.ranks_lists else metric.name,
        num_repeats=None,
        directed=False,
    )
    call = FitCall(data, folds != VALIDATION, folds == VALIDATION, fold_mask)
    reporter = _Bars(context.reporter)
    with warnings.catch_warnings(action='ignore'):
        # The others would be about our own table, in terms of nodes.
        warnings.filterwarnings('always', 'Left out')
        model = fit(
            call, replace(context, arguments=arguments, reporter=reporter)
        )
    ranker, summary = (
        Ranker(model.schema, model.target, model.stack),
        model.summary,
    )
    entries = summary.leaderboard
    if metric.ranks_lists:
        scores = ranker.scores_by_member(columns[is_scored], context.device)
        entries = [
            replace(entry, score=table.score(scores[entry.candidate]))
            for entry in entries
        ]
    entries = entries + [
        LeaderboardEntry(Candidate(BASELINE, (name,)), table.score(rule), 0.0)
        for name, rule in table.baselines.items()
    ]
    score = table.score(summary.held_out.prediction[:, 1])
    blends = [replace(model.stack.blends[0], score=score)]
    return replace(ranker, stack=replace(model.stack, blends=blends)), replace(
        summary,
        metric=metric.name,
        source=table.source,
        leaderboard=sorted(entries, key=lambda entry: -entry.score),
        notes=context.reporter.notes,
        seconds=context.deadline.elapsed(),
    )


class _Bars(Reporter):
    """Shows the stack's progress, and of its notes only what was left out."""

    def __init__(self, outer: Reporter) -> None:
        super().__init__(outer.verbose)
        self._outer, self.verbose = outer, False

    def say(self, text: str) -> None:
        if text.startswith('Left out'):
            self._outer.note(text)
