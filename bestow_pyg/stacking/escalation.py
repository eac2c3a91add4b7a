"""Under a time limit, a quick preset is fitted before a slow one.

A stack whose learners were all cut short is worse than a small one that
finished. So the small one comes first, and is kept unless it is beaten.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bestow_pyg.stacking.arguments import FitCall
from bestow_pyg.stacking.fit import fit
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.presets import quicker_presets
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.utils.workspace import WorkFolderError

# The trainer's parameters for one fit, and the name of its preset if that
# is not the one that was asked for.
Attempt = tuple[dict[str, Any], str | None]

# In units of the last fit's time: the least that is worth another fit, and
# enough to go straight to the preset that was asked for.
_ENOUGH_TO_TRY = 2
_PLENTY = 200
# Of the score's standard error, the gain that tells two fits on the same nodes
# apart.
_MARGIN = 0.25


def fit_within_limit(params: dict[str, Any], call: FitCall) -> FittedModel:
    """One fit or, under a time limit, the best of a few ever slower ones."""
    deadline = Deadline(params['time_limit'])
    (params, kept), *later = _list_attempts(params)
    model = fit(call, FitContext.of(params, deadline))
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
                richer = fit(call, FitContext.of(params, rest))
        except (TimeoutError, MemoryError, WorkFolderError):
            break
        seconds = rest.elapsed()
        if not rest.may_have_cut or _beats(richer, model, params):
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


def _list_attempts(params: dict[str, Any]) -> list[Attempt]:
    """The fits to make in turn. The last is of ``params`` as they are."""
    attempts: list[Attempt] = []
    if params['time_limit'] is not None and params['learners'] is None:
        for name, preset in quicker_presets(params['preset']).items():
            attempts.append((params | {'preset': preset}, name))
    return [*attempts, (params, None)]


def _beats(
    richer: FittedModel, model: FittedModel, params: dict[str, Any]
) -> bool:
    with warnings.catch_warnings(action='ignore'):
        # The first fit gave any warning about the metric.
        metric = model.metric(params['metric'], params['greater_is_better'])
        margin = np.nan_to_num(_MARGIN * model.sampling_error(metric))
    gain = richer.prediction.blend.score - model.prediction.blend.score
    return bool(metric.sign * gain > margin)
