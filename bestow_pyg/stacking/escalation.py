"""Under a time limit, a quick preset is fitted before a slow one.

A stack whose learners were all cut short is worse than a small one that
finished. So the small one comes first, and is kept unless it is beaten.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from bestow_pyg.stacking.arguments import FitCall
from bestow_pyg.stacking.fit import fit
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.summary import FitSummary
from bestow_pyg.stacking.presets import Preset, quicker_presets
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


class _Summarised(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def summary(self) -> FitSummary: ...


Model = TypeVar('Model', bound=_Summarised)


def fit_within_limit(params: dict[str, Any], call: FitCall) -> FittedModel:
    """The trainer's fit."""
    return escalate(
        params,
        Deadline(params['time_limit']),
        quicker_presets(params['preset']),
        partial(fit, call),
        partial(_gain, params),
    )


def escalate(
    params: dict[str, Any],
    deadline: Deadline,
    quicker: dict[str, Preset],
    fit: Callable[[FitContext], Model],
    gain: Callable[[Model, Model], tuple[float, float]],
) -> Model:
    """One fit or, under a time limit, the best of a few ever slower ones.

    Args:
        quicker: The presets to fit first, by name, quickest first.
        gain: Of a model over another, and the standard error of the other's
            score.
    """
    (params, kept), *later = _list_attempts(params, quicker)
    start = deadline.elapsed()
    model = fit(FitContext.of(params, deadline))
    if not later:
        return model
    seconds = deadline.elapsed() - start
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
                richer = fit(FitContext.of(params, rest))
        except (TimeoutError, MemoryError, WorkFolderError):
            break
        seconds = rest.elapsed()
        if not rest.may_have_cut or _is_clear(*gain(richer, model)):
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


def _list_attempts(
    params: dict[str, Any], quicker: dict[str, Preset]
) -> list[Attempt]:
    """The fits to make in turn. The last is of ``params`` as they are."""
    attempts: list[Attempt] = []
    if params['time_limit'] is not None and params['learners'] is None:
        for name, preset in quicker.items():
            attempts.append((params | {'preset': preset}, name))
    return [*attempts, (params, None)]


def _is_clear(gain: float, error: float) -> bool:
    return bool(gain > _MARGIN * np.nan_to_num(error))


def _gain(
    params: dict[str, Any], richer: FittedModel, model: FittedModel
) -> tuple[float, float]:
    with warnings.catch_warnings(action='ignore'):
        # The first fit gave any warning about the metric.
        metric = model.metric(params['metric'], params['greater_is_better'])
        error = model.sampling_error(metric)
    gain = richer.prediction.blend.score - model.prediction.blend.score
    return metric.sign * gain, error
