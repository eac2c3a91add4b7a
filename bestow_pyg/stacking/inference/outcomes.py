"""Scores a fit's own predictions, once the outcomes are in."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
import torch

from bestow_pyg.data.dataset import Dataset, Ids
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.sample_weight import read_sample_weight
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.outputs import measure_coverage
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.tables.cells.text import value_to_text


def score_outcomes(
    model: FittedModel, later: Dataset, metric: Metric
) -> dict[str, float]:
    """Scores the rows that had no label at the fit, and have one now."""
    schema, target = model.table_options, model.target
    if not (model.nodes.ids and later.ids) or (schema and schema.numbers_rows):
        raise ValueError(
            'The rows have no ids, so their outcomes cannot be matched to '
            'their predictions. Fit with a key or an id column.'
        )
    then, now = _as_text(model.nodes.ids), _as_text(later.ids)
    old = as_tensor(then.get_indexer(now))
    scored = later.labels.without_marked(
        later.labels.present(target.allows_minus_one)
    )
    scored &= (old >= 0) & ~(model.nodes.known | model.was_scored())[old]
    if (answered := model.prediction.nodes) is not None:
        scored &= torch.isin(old, answered)
    if not scored.any():
        advice = ' Read it with outcomes=True.' * bool(
            schema and schema.labels
        )
        raise ValueError(
            f'None of the rows that the fit predicted has a label in this '
            f'data. Expected the same ids, with the target filled in.{advice}'
        )
    y = target.encode(later.labels, scored)[scored].numpy()
    weights = read_sample_weight(later, None, scored)
    rows, prediction = old[scored], model.prediction.at(old[scored])
    scores = {
        each.name: each(
            y,
            prediction.values.numpy(),
            prediction.blend.class_weights,
            None if weights is None else weights[scored].numpy(),
        )
        for each in metric.companions()
    }
    if prediction.blend.conformal:
        truth = torch.from_numpy(y)
        scores['coverage'] = measure_coverage(prediction, target, truth)
    return scores | {'rows': len(rows)}


def _as_text(ids: Ids) -> pd.Index:
    """The ids, alike in whichever types a later source holds them."""
    if not isinstance(ids, KeyIds):
        return pd.Index([*map(_spell, ids)])
    return pd.MultiIndex.from_arrays(
        [
            np.array([*map(_spell, values)], object)[codes]
            for values, codes in zip(ids.values, ids.codes, strict=True)
        ]
    )


def _spell(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = pd.Timestamp(value).tz_convert(None)
    return value_to_text(value)
