"""Under a time limit, a quick preset is fitted before a slow one.

A stack whose learners were all cut short is worse than a small one that
finished. So the small one comes first, and is kept unless it is beaten.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bestow_pyg.stacking.fit import fit
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inputs import FitInputs
from bestow_pyg.stacking.presets import quicker_presets
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter

# The trainer's parameters for one fit, and the name of its preset if that
# is not the one that was asked for.
Stage = tuple[dict[str, Any], str | None]

# In units of the last fit's time: the least that is worth another fit, and
# enough to go straight to the preset that was asked for.
_ENOUGH_TO_TRY = 2
_PLENTY = 200
# Of the score's standard error, the gain that tells two fits on the same nodes
# apart.
_MARGIN = 0.25


def list_stages(params: dict[str, Any]) -> list[Stage]:
    """The fits to make in turn. The last is of ``params`` as they are."""
    stages: list[Stage] = []
    if params['time_limit'] is not None and params['learners'] is None:
        for name, preset in quicker_presets(params['preset']).items():
            stages.append((params | {'preset': preset}, name))
    return [*stages, (params, None)]


def escalate(
    model: FittedModel,
    stages: list[Stage],
    prepare: Callable[[dict[str, Any]], FitInputs],
    deadline: Deadline,
) -> FittedModel:
    """The first stage's ``model``, or a better one from the time left."""
    (params, kept), *later = stages
    if not later:
        return model
    seconds = deadline.elapsed()
    for params, name in later:
        rest = deadline.rest()
        if rest.limit < _ENOUGH_TO_TRY * seconds:
            break
        if name and rest.limit > _PLENTY * seconds:
            continue
        try:
            with warnings.catch_warnings(action='ignore'):
                # The first fit gave every warning about the data.
                warnings.filterwarnings('always', 'Left out')
                inputs = prepare(params)
                margin = _MARGIN * model.score_error(inputs.metric)
                richer = fit(inputs, rest, Reporter(params['verbose']))
        except (TimeoutError, MemoryError):
            break
        seconds = rest.elapsed()
        gain = richer.prediction.blend.score - model.prediction.blend.score
        if not rest.may_have_cut or inputs.metric.sign * gain > np.nan_to_num(
            margin
        ):
            model, kept = richer, name
    reporter = Reporter(params['verbose'])
    if kept:
        reporter.note(
            f'This is the model of the preset {kept!r}: nothing slower did '
            f'better within time_limit={deadline.limit:g}.'
        )
    notes = model.summary.notes + reporter.notes
    summary = replace(model.summary, notes=notes, seconds=deadline.elapsed())
    return replace(model, summary=summary)
