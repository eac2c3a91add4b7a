"""Fitting on the past and scoring the next period, again and again."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.edges.given import is_edge_level
from bestow_pyg.data.graphs.typed import TypedGraph
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.targets.labels import Task
from bestow_pyg.data.time.leads import with_cutoffs
from bestow_pyg.features.series.baselines import baseline_answer
from bestow_pyg.stacking.arguments import FitCall, TrainerArguments
from bestow_pyg.stacking.edges import FittedEdges
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.outputs import TABLE_COVERAGE, intervals
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.inference.scoring import ScoredNodes
from bestow_pyg.stacking.inference.shift.profile import ShiftWarning
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.metrics import Metric


def backtest(
    call: FitCall,
    periods: int,
    arguments: TrainerArguments,
    fitted: FittedModel | None,
    fit_on: Callable[[Tensor], tuple[FittedModel, Metric]],
    refit: bool = True,
) -> pd.DataFrame:
    """One row of scores for each period.

    Args:
        fitted: The trainer's own model, if it has one.
        fit_on: Fits a new model on the labels under a mask.
        refit: Whether each period gets a fit of its own.
    """
    data = call.data
    if is_edge_level(data, call.level, call.node_type, call.edge_type):
        dataset = FittedEdges.fit(call, arguments)[1]
    else:
        dataset = Dataset.of(data, call.node_type, use_time=True)
    if not (dataset.is_dated and arguments.use_time):
        raise ValueError(
            'backtest needs a time on the rows to predict, and a model that '
            'uses it. Set data.time, or pass time= to the reader.'
        )

    def fit_quietly(known: Tensor) -> tuple[FittedModel, Metric]:
        # What a shift costs is measured here, so it needs no warning.
        with warnings.catch_warnings(action='ignore', category=ShiftWarning):
            return fit_on(known)

    labelled = labelled_rows(dataset, arguments.task, fitted)
    rows: list[dict[str, object]] = []
    scored: ScoredNodes
    for start, known, inside in rolling_periods(
        dataset.typed, labelled, periods
    ):
        if refit or not rows:
            model, metric = fit_quietly(known)
            later = read_later_graph(model, data)
            # The fit may have found that labels are known later than is said.
            known_at = later.typed.rows.known_at[: len(known)]
            first = dataset.typed.rows.times[inside.numpy()].min()
            if (is_late := known & torch.from_numpy(known_at > first)).any():
                model, metric = fit_quietly(known & ~is_late)
                later = read_later_graph(model, data)
        if model.leads:
            # The period's rows stand as far ahead as the rows to predict.
            seen = with_cutoffs(
                later, model.leads, labelled, ~inside, arguments.seed
            )
            scored = ScoredNodes.of(model, seen, arguments.resources, inside)
        else:
            # Time alone hides a label, so one pass serves a model's periods.
            matched = None if refit or not rows else scored.matched
            scored = ScoredNodes.of(
                model, later, arguments.resources, inside, matched=matched
            )
        if refit or model.leads or not rows:
            predict = cache(scored.matched.predict)
        rows.append({'period': start, **score_period(scored, predict, metric)})
    return pd.DataFrame(rows)


def labelled_rows(
    dataset: Dataset, task: Task | None, model: FittedModel | None
) -> Tensor:
    """The rows with a label. -1 is one only if a fit would learn it."""
    labels = dataset.labels
    if not labels.are_classes(task) or (
        model and model.target.allows_minus_one
    ):
        return labels.present(True)
    minus_one = labels.present(True) & ~labels.present(False)
    train = dataset.on_split(0).mask('train_mask')
    return labels.present(train is not None and bool(minus_one[train].any()))


def rolling_periods(
    graph: TypedGraph, labelled: Tensor, count: int
) -> Iterator[tuple[object, Tensor, Tensor]]:
    """Each period's start, the labels known by then, and its own rows.

    The periods share out the later half of the labelled rows.
    """
    times, rows = graph.rows.times, labelled.numpy()
    ordered = np.sort(times[rows])
    distinct = np.unique(ordered)[1:]
    if len(distinct) <= count:
        raise ValueError(
            f'The labelled rows have {len(distinct) + 1} distinct times, but '
            f'{count} periods need {count + 2}, as two come before the first. '
            f'Ask for fewer periods.'
        )
    shares = (1 + np.arange(count) / count) / 2
    places = distinct.searchsorted(
        ordered[(shares * len(ordered)).astype(int)]
    )
    # Periods may not be empty, however many rows share one time.
    room = np.maximum.accumulate(places - np.arange(count))
    starts = distinct[room.clip(1, len(distinct) - count) + np.arange(count)]
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        known = rows & (graph.rows.known_at <= start)
        inside = rows & (times >= start) & (times < end)
        name = pd.Timestamp(start, unit='s') if graph.dates else start
        yield name, torch.from_numpy(known), torch.from_numpy(inside)


def score_period(
    scored: ScoredNodes, predict: Callable[..., Prediction], metric: Metric
) -> dict[str, float]:
    """The scores on a period's rows, and their intervals' coverage."""
    model, nodes = scored.matched.model, scored.nodes
    prediction, plain = predict().at(nodes), model.stack.blend_for(frozenset())
    coverage = np.nan
    if prediction.blend.conformal:
        bounds = intervals(prediction, model.target, TABLE_COVERAGE)
        low, high = bounds.unbind(-1)
        truth = model.target.decode(torch.from_numpy(scored.y))
        coverage = float(
            ((low <= truth) & (truth <= high))[~truth.isnan()].float().mean()
        )
    return {
        'rows': len(scored.nodes),
        'score': scored.score(metric, prediction),
        'score_error': scored.score_error(metric, prediction),
        'score_without_graph': scored.score(metric, predict(plain).at(nodes))
        if plain
        else np.nan,
        'coverage': coverage,
    } | _score_baselines(scored, scored.matched.problem(), metric)


def _score_baselines(
    scored: ScoredNodes, problem: Problem, metric: Metric
) -> dict[str, float]:
    scores, plan = {}, scored.matched.model.stack.plan
    for baseline in plan.baselines().values():
        answer = baseline_answer(problem, plan.paths, baseline)
        scores[baseline.name] = metric.tuned(
            scored.y, answer.cpu()[scored.nodes].numpy(), scored.weights
        )
    return scores
