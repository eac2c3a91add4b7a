"""A prediction as intervals, and as a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.dataset import Ids
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.targets.target import Target
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.hurdle import Hurdle, hurdle_features

TABLE_COVERAGE = 0.9
CHANCE = 'chance_of_any'


def intervals(
    prediction: Prediction, target: Target, coverage: float
) -> Tensor:
    bounds = _conformal_bounds(prediction, target, coverage)
    by_target = bounds.view(len(bounds), target.width, 2).numpy()
    for column, hurdle, features in _hurdles(prediction, target):
        values = target.decode(prediction.values)[:, column].numpy()
        lower, upper = hurdle.bounds(features, coverage).T
        by_target[:, column, 0] = np.where(
            np.isnan(upper), np.nan, np.minimum(lower, values)
        )
        by_target[:, column, 1] = np.maximum(upper, values)
    return bounds


def _hurdles(
    prediction: Prediction, target: Target
) -> Iterator[tuple[int, Hurdle, np.ndarray]]:
    """Each target that is often zero, with its model and the inputs."""
    for column, hurdle in enumerate(prediction.blend.hurdles):
        if hurdle and prediction.error_features is not None:
            features = hurdle_features(prediction.error_features, target)
            yield column, hurdle, features[column]


def _conformal_bounds(
    prediction: Prediction, target: Target, coverage: float
) -> Tensor:
    conformal, features = prediction.blend.conformal, prediction.error_features
    if conformal is None or features is None:
        raise ValueError(
            'Intervals are calibrated on held-out labels, and this fit had '
            'too few to hold any out. Label at least 50 nodes.'
        )
    values = prediction.values[..., None]
    widths = conformal.half_widths(features, coverage).reshape(values.shape)
    sides = as_tensor(widths * [-1, 1]).float()
    if not target.is_transformed:
        return target.decode_bounds(values + sides)
    # The errors are symmetric about the blend, not its corrected mean.
    bounds = as_tensor(features[..., 0]).float().view(values.shape) + sides
    lower, upper = bounds.split(1, dim=-1)
    return target.decode_bounds(
        torch.cat([lower.minimum(values), upper.maximum(values)], dim=-1)
    )


def measure_coverage(
    prediction: Prediction, target: Target, y: Tensor
) -> float:
    """The share of the encoded labels ``y`` within their rows' intervals."""
    low, high = intervals(prediction, target, TABLE_COVERAGE).unbind(-1)
    truth = target.decode(y)
    inside = (low <= truth) & (truth <= high)
    return float(inside[~(truth.isnan() | low.isnan())].float().mean())


def tabulate(
    prediction: Prediction,
    target: Target,
    ids: Ids | None,
    hidden: Tensor | None,
    nodes: Tensor | None = None,
) -> pd.DataFrame:
    """``prediction`` is of the first rows, or else of ``nodes``.

    In that case those are the table's index. A large table shares the
    prediction's values, which may be in a file.
    """
    size = len(prediction.values)
    rows = np.arange(size) if nodes is None else nodes.numpy()
    table = target.columns(prediction.values, prediction.blend.class_weights)
    if prediction.blend.conformal:
        bounds = intervals(prediction, target, TABLE_COVERAGE)
        table |= target.bound_columns(bounds)
    for column, hurdle, features in _hurdles(prediction, target):
        names = getattr(target, 'target_names', None)
        name = f'{CHANCE}_{names[column]}' if names else CHANCE
        table[name] = hurdle.chances(features).astype(np.float32)
    if isinstance(ids, KeyIds):
        names = {
            f'id.{name}' if name in table else name: cells[rows]
            for name, cells in ids.columns().items()
        }
    elif nodes is None:
        names = {'id': ids[:size] if ids else rows}
    else:
        names = {'id': [ids[row] for row in rows.tolist()] if ids else rows}
    frame = pd.DataFrame(
        names | table, copy=not is_large_block(*prediction.values.shape)
    )
    if nodes is not None:
        frame.index = pd.Index(rows)
    if hidden is not None and hidden.any():
        frame = frame[~hidden.numpy()[rows]]
        frame = frame.reset_index(drop=True) if nodes is None else frame
    return frame
