"""Keeping the most useful columns, where there are more than a budget."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.problem import Problem
from bestow_pyg.stacking.features.paths.columns import summarise
from bestow_pyg.stacking.features.paths.history import Stream
from bestow_pyg.stacking.plan.paths import PathColumns

_MAX_ROWS = 12_000
_SHORTLIST = 600
_NUM_TREES = 48


def screen(
    problem: Problem,
    plans: Iterable[PathColumns],
    rows: np.ndarray,
    budget: int,
    labels: Stream | None = None,
) -> list[PathColumns]:
    """The plans, most useful first, with at most ``budget`` columns in all.

    No label decides unless more than that vary. Then extra trees on the
    training ``rows`` rank them, after a shortlist by correlation.
    """
    rows, plans = rows[:: len(rows) // _MAX_ROWS + 1], list(plans)
    y = standardised(
        problem.link.informative(
            problem.link.targets(problem.labels[rows])
        ).cpu()
    )
    found, merits, values = [], [], []
    for number, plan in enumerate(plans):
        summaries = summarise(problem.graph, plan, labels, rows)
        keys = [key for key in plan.columns if _varies(summaries[key])]
        if keys:
            x = torch.stack([summaries[key] for key in keys], dim=1)
            found += [(number, key) for key in keys]
            merits.append(squared_correlation(x, y))
            values += list(x.T)
    order = list(range(len(found)))
    if len(found) > budget:
        shortlist = _shortlist(merits)
        x = torch.stack([values[place] for place in shortlist], dim=1)
        order = [shortlist[place] for place in _by_importance(x, y)[:budget]]
    kept: dict[int, list[int]] = {}
    for place in order:
        kept.setdefault(found[place][0], []).append(place)
    return [
        replace(
            plans[number], columns=tuple(found[p][1] for p in sorted(places))
        )
        for number, places in kept.items()
    ]


def standardised(x: Tensor) -> Tensor:
    """Columns of mean 0 and length 1, with 0 for a gap."""
    x = (x.double() - x.double().nanmean(0)).nan_to_num(0, 0, 0)
    return (x / x.norm(dim=0).clamp(min=1e-30)).float()


def squared_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Of each column with the standardised ``y``, summed over targets."""
    return (standardised(x).T @ y).square().sum(1)


def _varies(column: Tensor) -> bool:
    column = column.nan_to_num(-torch.inf)
    return bool((column != column[0]).any())


def _shortlist(merits: list[Tensor]) -> list[int]:
    """The best columns, with each further one of a path counting for less."""
    discounted = [
        merit
        / (1 + merit.argsort(descending=True, stable=True).argsort() / 16)
        for merit in merits
    ]
    order = torch.cat(discounted).argsort(descending=True, stable=True)
    return sorted(order[:_SHORTLIST].tolist())


def _by_importance(x: Tensor, y: Tensor) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(
        _NUM_TREES,
        min_samples_leaf=max(len(x) // 400, 3),
        max_features='sqrt',
        random_state=0,
        n_jobs=1,
    )
    x = standardised(x).mul_(len(x) ** 0.5).clamp_(-3, 3)
    forest.fit(x.numpy(), (y * len(y) ** 0.5).squeeze(1).numpy())
    return np.argsort(-forest.feature_importances_, kind='stable')
