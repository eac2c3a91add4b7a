"""Fitting on the past and scoring the next period, again and again."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.typed import TypedGraph
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.outputs import TABLE_COVERAGE, intervals
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.metrics import Metric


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
    matched: MatchedGraph, scored: Tensor, metric: Metric
) -> dict[str, float]:
    """The scores on the ``scored`` rows, and their intervals' coverage."""
    model, nodes = matched.model, nodes_of(scored)
    target = model.target
    y = target.encode(matched.dataset.labels, scored)[scored]

    def score(prediction: Prediction) -> float:
        values = prediction.values[nodes].numpy()
        return metric(y.numpy(), values, prediction.blend.class_weights)

    prediction, plain = matched.predict(), model.stack.blend_for(frozenset())
    coverage = np.nan
    if prediction.blend.conformal:
        low, high = intervals(prediction, target, TABLE_COVERAGE)[
            nodes
        ].unbind(-1)
        truth = target.decode(y)
        coverage = float(
            ((low <= truth) & (truth <= high))[~truth.isnan()].float().mean()
        )
    return {
        'rows': len(nodes),
        'score': score(prediction),
        'score_without_graph': score(matched.predict(plain))
        if plain
        else np.nan,
        'coverage': coverage,
    }
