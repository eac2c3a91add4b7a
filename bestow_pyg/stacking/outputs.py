"""An answer in the user's terms."""

from typing import Any

import pandas as pd
from torch import Tensor

from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.target import Target
from bestow_pyg.stacking.roster import Ids
from bestow_pyg.stacking.stack import Answer

_TABLE_COVERAGE = 0.9


def decisions(answer: Answer, target: Target) -> Tensor:
    if not target.num_classes:
        return target.decode(answer.prediction[:, 0].clone())
    return target.decode(_columns(answer))


def intervals(answer: Answer, target: Target, coverage: float) -> Tensor:
    if answer.blend.conformal is None or answer.clues is None:
        raise ValueError(
            'Intervals are calibrated on held-out labels, and this fit had '
            'too few to hold any out. Label at least 50 nodes.'
        )
    widths = answer.blend.conformal.half_widths(answer.clues, coverage)
    margins = as_tensor(widths[:, None] * [-1, 1]).float()
    return target.decode(answer.prediction + margins)


def tabulate(
    answer: Answer,
    target: Target,
    ids: Ids | None,
    hidden: Tensor | None,
) -> pd.DataFrame:
    table: dict[str, Any] = {'id': ids or range(len(answer.prediction))}
    if target.num_classes:
        names = pd.Index(target.names or target.classes)
        table['prediction'] = names[_columns(answer).numpy()]
        for name, chances in zip(names, answer.prediction.T, strict=True):
            table[f'probability_{name}'] = chances.numpy()
    else:
        table['prediction'] = decisions(answer, target).numpy()
        if answer.blend.conformal:
            bounds = intervals(answer, target, _TABLE_COVERAGE)
            table['lower'], table['upper'] = bounds.T.numpy()
    frame = pd.DataFrame(table)
    if hidden is not None:
        frame = frame[~hidden.numpy()].reset_index(drop=True)
    return frame


def _columns(answer: Answer) -> Tensor:
    tilt = as_tensor(answer.blend.tilt).float()
    return (answer.prediction * tilt).argmax(1)
