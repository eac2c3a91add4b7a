"""Plan: chooses the members of each layer by the shape of the data."""

from dataclasses import replace

from bestow_pyg.data.problem import Shape
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.plan.shape import measure
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.job import SizedPlan
from bestow_pyg.stacking.runtime.placement import place
from bestow_pyg.stacking.stages.screen import ScreenedInput
from bestow_pyg.stacking.training_data import TrainingData, answered_rows


def plan(
    data: TrainingData, screened: ScreenedInput, context: FitContext
) -> SizedPlan:
    """Refuses learners that cannot read the data, or have no room."""
    arguments, paths = context.arguments, screened.paths
    shape = measure(
        screened.dataset,
        data.target,
        data.split,
        arguments.directed,
        paths,
        context.device,
    )
    made = Plan.make(arguments.preset, shape, arguments.chosen, paths)
    return _placed(made, shape, data, context)


def plan_refit(
    data: TrainingData, model: FittedModel, context: FitContext
) -> SizedPlan:
    """The model's own plan, if there is room for it on this data."""
    shape = measure(
        data.window.dataset,
        data.target,
        data.split,
        model.directed,
        model.stack.plan.paths,
        context.device,
    )
    return _placed(model.stack.plan, shape, data, context)


def _placed(
    made: Plan, shape: Shape, data: TrainingData, context: FitContext
) -> SizedPlan:
    rows = answered_rows(data, made)
    where = place(
        made,
        shape,
        context.device,
        context.reporter.note,
        None if rows is None else len(rows),
    )
    shape = replace(shape, on_gpu=where.device.type == 'cuda')
    return SizedPlan(made, shape, where.device, where.spare_bytes, made.title)
