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
from bestow_pyg.stacking.fit import fit, refit
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.stacking.inference.summary import FitSummary, LeaderboardEntry
from bestow_pyg.stacking.layers.forward import forward
from bestow_pyg.stacking.plan.candidates import BASELINE, Candidate
from bestow_pyg.stacking.presets import Preset
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.utils.storable import storable

_REFIT_SHARE = 0.45
_CHUNK_PAIRS = 200_000
_TREES = LightGBM(learning_rate=0.1, num_leaves=31, patience=20)
_QUICK_TREES = LightGBM(0.2, num_leaves=24, num_rounds=100, patience=8)
_SMALL_MLP = MLP(hidden=(64, 64), learning_rate=1e-2, max_steps=500)
# The rows are pairs, with no edges among them, so nothing is propagated.
_ONE_LAYER = replace(
    Preset.named('paper'), num_layers=1, keep_steps=(0,), calibration=True
)
_PRESETS = {
    'fast': replace(
        _ONE_LAYER, learners=(_QUICK_TREES,), num_folds=3, quick=True
    ),
    'default': replace(_ONE_LAYER, learners=(_TREES, _SMALL_MLP)),
    'best': replace(
        _ONE_LAYER, learners=('lightgbm', MLP(), 'linear'), num_repeats=3
    ),
}
# Each copy scores every source's shortlist, so there are fewer.
_WITH_HORIZON: dict[str, dict[str, Any]] = {
    'fast': {'num_folds': 2},
    'default': {
        'num_folds': 3,
        'learners': (
            LightGBM(0.1, num_leaves=31, num_rounds=150, patience=15),
        ),
    },
    'best': {},
}


def presets_up_to(name: Any, has_horizon: bool) -> dict[str, Preset]:
    """The quicker presets and then the named one, by name."""
    if not isinstance(name, str) or name not in _PRESETS:
        raise ValueError(
            f'Expected preset to be one of {list(_PRESETS)}, but got '
            f'{name!r}. To choose the learners, pass learners.'
        )
    names = [*_PRESETS]
    return {
        x: replace(_PRESETS[x], **_WITH_HORIZON[x] if has_horizon else {})
        for x in names[: names.index(name) + 1]
    }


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
    ) -> tuple[np.ndarray, dict[Candidate, np.ndarray]]:
        """The blend's scores, and each learner's."""
        stack, blends, parts = self.stack, [], []
        for start in range(0, len(columns), _CHUNK_PAIRS):
            problem = self._problem(
                columns[start : start + _CHUNK_PAIRS], device
            )
            own: dict[Candidate, Tensor] = {}
            forward(
                problem, stack.plan, problem.nodes, stack.run, own.__setitem__
            )
            blends.append(stack.predict(problem, own, stack.blends[0]).values)
            parts.append(own)
        return torch.cat(blends)[:, 1].numpy(), {
            name: torch.cat([x[name] for x in parts])[:, 1].cpu().numpy()
            for name in parts[0]
        }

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
) -> tuple[Ranker, FitSummary, np.ndarray]:
    """The summary's scores, and the blend's, are by the table's metric.

    The array has the scores of the validation pairs.
    """
    scored = table.in_full or table
    data, inner = _as_data(table), _stack_context(table, context)
    context.deadline.postpone(_REFIT_SHARE * table.refits)
    with warnings.catch_warnings():
        # The user has no more rows to label, and is told score_error_.
        warnings.filterwarnings('ignore', 'The .* rows that were scored')
        model = fit(FitCall(data), inner)
    context.deadline.postpone(0)
    scores, entries = _list_scores(model, scored, context.device)
    if table.refits:
        model = _refitted(model, data, inner)
    blends = [replace(model.stack.blends[0], score=scored.score(scores))]
    stack = replace(model.stack, blends=blends)
    summary = replace(
        model.summary,
        metric=table.metric.name,
        source=table.source,
        leaderboard=entries,
        notes=context.reporter.notes,
        seconds=context.deadline.elapsed(),
    )
    return Ranker(model.schema, model.target, stack), summary, scores


def _as_data(table: PairTable) -> Data:
    """A node for each pair, and no edges."""
    folds = torch.from_numpy(table.folds)
    trains = folds != VALIDATION
    return Data(
        table=table.columns,
        column_types={
            name: 'number' if dtype.kind in 'biuf' else 'category'
            for name, dtype in table.columns.dtypes.items()
        },
        y=torch.from_numpy(table.labels).long(),
        train_mask=trains,
        val_mask=~trains,
        fold_mask=folds[:, None] == folds[trains].unique(),
    )


def _stack_context(table: PairTable, context: FitContext) -> FitContext:
    metric, preset = table.metric, context.arguments.preset
    num_folds = len(np.unique(table.folds[table.folds != VALIDATION]))
    arguments = replace(
        context.arguments,
        preset=replace(preset, num_folds=num_folds, num_repeats=1),
        # The selection scores samples of the rows, which would cut the lists.
        metric='average_precision' if metric.ranks_lists else metric.name,
        num_repeats=None,
        directed=False,
    )
    reporter = _Bars(context.reporter)
    return replace(context, arguments=arguments, reporter=reporter)


def _list_scores(
    model: FittedModel, table: PairTable, device: torch.device
) -> tuple[np.ndarray, list[LeaderboardEntry]]:
    """The pairs' scores, and each learner's and baseline's, best first."""
    entries = model.summary.leaderboard
    blended = model.summary.held_out.prediction[:, 1]
    if table.metric.ranks_lists or table.validates.all():
        ranker = Ranker(model.schema, model.target, model.stack)
        columns = table.columns[table.validates]
        blended, scores = ranker.scores_by_member(columns, device)
        entries = [
            replace(entry, score=table.score(scores[entry.candidate]))
            for entry in entries
        ]
    baselines = [
        LeaderboardEntry(
            Candidate(BASELINE, (name,)),
            rule if isinstance(rule, float) else table.score(rule),
            0.0,
        )
        for name, rule in table.baselines.items()
    ]
    return blended, sorted(entries + baselines, key=lambda x: -x.score)


def _refitted(
    model: FittedModel, data: Data, context: FitContext
) -> FittedModel:
    """On all the pairs, unless the time runs out."""
    notes = context.reporter.notes
    notes.clear()
    try:
        return refit(model, FitCall(data), context)
    except RuntimeError:
        if not notes:
            raise
    return model


class _Bars(Reporter):
    """Shows the stack's progress, and of its notes only what was left out."""

    def __init__(self, outer: Reporter) -> None:
        super().__init__(outer.verbose)
        self._outer, self.verbose = outer, False

    def say(self, text: str) -> None:
        if text.startswith('Left out'):
            self._outer.note(text)
