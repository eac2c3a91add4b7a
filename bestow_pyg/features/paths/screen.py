"""Keeps the most useful path columns, if there are more than a budget."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.problem import Problem
from bestow_pyg.features.histories.cutoffs import cutoffs_of
from bestow_pyg.features.histories.fading import (
    fit_fading,
    pick_lag,
    recent_places,
)
from bestow_pyg.features.histories.history import Stream
from bestow_pyg.features.paths.columns import Summaries, summarise
from bestow_pyg.features.paths.plan import Fading, PathColumns
from bestow_pyg.utils.ranges import sample_evenly

_MAX_ROWS = 16_000
_SHORTLIST = 400
_NUM_PERIODS = 24
_MAX_CORRELATION = 0.99
_MAX_OWN_COLUMNS = 32
_MAX_TARGET_COMPONENTS = 4
_NUM_ROUNDS = 60
_RIDGE = 0.01
_LEAST_F = 12


def screen(
    problem: Problem,
    plans: Iterable[PathColumns],
    rows: np.ndarray,
    budget: int,
    labels: Stream | None = None,
) -> list[PathColumns]:
    """The plans, most useful first, with at most ``budget`` columns in all.

    Labels are used only if more than ``budget`` columns vary. The columns are
    then shortlisted by correlation, and ranked by their gain in boosted trees
    that also get the training ``rows``' own features. With time, those
    that a linear model needs come first: a history's summaries are so alike
    that the trees spread their gain over near copies of one.
    """
    rows, plans = sample_evenly(rows, _MAX_ROWS), list(plans)
    y = standardised(
        problem.link.informative(
            problem.link.targets(problem.labels[rows])
        ).cpu()
    )
    if problem.graph.encoded.typed.is_dated and labels is None:
        y = standardised(_without_drift(y))
    found, scores, values, fadings = [], [], [], []
    for number, plan in enumerate(plans):
        summaries, fading = _sample(problem.graph, plan, labels, rows)
        fadings.append(fading)
        keys = [key for key in plan.columns if _varies(summaries[key])]
        if keys:
            x = torch.stack([summaries[key] for key in keys], dim=1)
            found += [(number, key) for key in keys]
            scores.append(squared_correlation(x, y))
            values += list(x.T)
    order = list(range(len(found)))
    if len(found) > budget:
        shortlist = _shortlist(scores)
        x = standardised(torch.stack([values[p] for p in shortlist], dim=1))
        distinct = _without_repeats(x)
        own = [
            b.take(torch.from_numpy(rows)).cpu()
            for b in problem.features
            if b.is_dense
        ]
        own = [standardised(x[:, :_MAX_OWN_COLUMNS]) for x in own]
        gains = _gains(torch.cat([x[:, distinct], *own], dim=1), y)
        ranks = np.argsort(-gains[: len(distinct)], kind='stable')
        best = [distinct[place] for place in ranks]
        if problem.graph.encoded.typed.is_dated:
            best = _forward_selection(x, y, budget // 3) + best
        order = [shortlist[place] for place in dict.fromkeys(best)][:budget]
    kept: dict[int, list[int]] = {}
    for place in order:
        kept.setdefault(found[place][0], []).append(place)
    chosen = []
    for number, places in kept.items():
        columns = tuple(found[place][1] for place in sorted(places))
        fits = tuple(fadings[number][x] for x in columns if fadings[number])
        chosen.append(replace(plans[number], columns=columns, fading=fits))
    return chosen


def standardised(x: Tensor) -> Tensor:
    """Columns of mean 0 and length 1, with 0 for a gap."""
    x = x.to(torch.float64, copy=True)
    x = x.sub_(x.nansum(0) / (len(x) - x.isnan().sum(0))).nan_to_num_(0, 0, 0)
    return x.div_(x.norm(dim=0).clamp(min=1e-30)).float()


def squared_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Each column's r squared with standardised ``y``, summed over targets."""
    return (standardised(x).T @ y).square().sum(1)


def _sample(
    graph: Graph, plan: PathColumns, labels: Stream | None, rows: np.ndarray
) -> tuple[Summaries, dict[tuple[str, int], Fading]]:
    """The summaries at ``rows`` and, from the same scan, how each fades."""
    pause = plan.half_lives.longest_pause if plan.half_lives else np.inf
    cutoffs = cutoffs_of(graph.encoded.typed, plan.path, plan.table)
    # Where a feed is hidden in training, the learners learn how it fades.
    if pause == np.inf or cutoffs is not None:
        return summarise(graph, plan, labels, rows), {}
    size, recent = len(rows), recent_places(len(rows))
    lag = pick_lag(graph.encoded.typed.rows.times[rows], pause)
    lags = np.repeat([0, lag], [size, len(recent)])
    both = summarise(graph, plan, labels, np.append(rows, rows[recent]), lags)
    fadings: dict[tuple[str, int], Fading] = {}
    for _, group in groupby(plan.columns, key=lambda key: key[0]):
        keys = [*group]
        x = torch.stack([both[key] for key in keys], dim=1)
        fadings.update(
            zip(keys, fit_fading(x[recent], x[size:], lag), strict=True)
        )
    return {key: x[:size] for key, x in both.items()}, fadings


def _without_drift(y: Tensor) -> Tensor:
    """Targets in order of time, less the mean of their period.

    Otherwise columns would be chosen for telling the periods apart.
    """
    periods = y.tensor_split(max(min(_NUM_PERIODS, len(y) // 50), 1))
    return torch.cat([period - period.mean(0) for period in periods])


def _varies(column: Tensor) -> bool:
    column = column.nan_to_num(-torch.inf)
    return bool((column != column[0]).any())


def _shortlist(scores: list[Tensor]) -> list[int]:
    """The best columns. Each further one of the same path is discounted."""
    discounted = [
        score
        / (1 + score.argsort(descending=True, stable=True).argsort() / 16)
        for score in scores
    ]
    order = torch.cat(discounted).argsort(descending=True, stable=True)
    return sorted(order[:_SHORTLIST].tolist())


def _without_repeats(x: Tensor) -> list[int]:
    """The standardised columns that do not repeat an earlier one."""
    repeats = ((x.T @ x).abs() > _MAX_CORRELATION).numpy()
    kept: list[int] = []
    for column in range(len(repeats)):
        if not repeats[column, kept].any():
            kept.append(column)
    return kept


def _forward_selection(x: Tensor, y: Tensor, most: int) -> list[int]:
    """The columns that least squares adds in turn, while they gain."""
    gram, moments = (x.T @ x).double(), (x.T @ y).double()
    left, chosen = float(y.square().sum()), []
    for _ in range(most):
        gains = moments.square().sum(1) / (gram.diagonal() + _RIDGE)
        best = int(gains.argmax())
        if gains[best] * len(x) <= _LEAST_F * left:
            break
        chosen.append(best)
        left -= float(gains[best])
        slopes = gram[:, best, None] / gram[best, best]
        moments, gram = (
            moments - slopes * moments[best],
            gram - slopes * gram[best],
        )
    return chosen


def _gains(x: Tensor, y: Tensor) -> np.ndarray:
    """Each column's gain in boosted trees, fitted to ``y``'s components."""
    import lightgbm

    left, sizes, _ = torch.linalg.svd(y, full_matrices=False)
    components = (left * sizes).T[:_MAX_TARGET_COMPONENTS].numpy() * len(
        y
    ) ** 0.5
    settings = {
        'learning_rate': 0.1,
        'num_leaves': 12,
        'min_data_in_leaf': max(len(x) // 200, 3),
        'feature_fraction': 0.4,
        'feature_fraction_bynode': 0.4,
        'extra_trees': True,
        'max_bin': 15,
        'bin_construct_sample_cnt': 4000,
        'deterministic': True,
        'force_col_wise': True,
        'num_threads': 1,
        'verbosity': -1,
    }
    dataset = lightgbm.Dataset(
        x.numpy(), components[0], params=settings
    ).construct()
    gains = np.zeros(x.shape[1])
    for component in components:
        booster = lightgbm.train(
            settings, dataset.set_label(component), _NUM_ROUNDS
        )
        gains += booster.feature_importance('gain')
    return gains
