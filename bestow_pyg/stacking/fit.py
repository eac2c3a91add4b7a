"""A fit and a refit, each as a list of stages."""

from dataclasses import replace
from typing import cast

from bestow_pyg.stacking.arguments import FitCall
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.periods import period_error
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.job import Job
from bestow_pyg.stacking.runtime.placement import in_workspace
from bestow_pyg.stacking.runtime.training import BagTrainer
from bestow_pyg.stacking.stages.announce import (
    REFIT_ADVICE,
    announce_plan,
    announce_result,
)
from bestow_pyg.stacking.stages.answer import answer
from bestow_pyg.stacking.stages.check import check, check_refit
from bestow_pyg.stacking.stages.encode import encode, encode_refit
from bestow_pyg.stacking.stages.plan import plan, plan_refit
from bestow_pyg.stacking.stages.screen import screen
from bestow_pyg.stacking.stages.select import select
from bestow_pyg.stacking.stages.split import split, split_refit
from bestow_pyg.stacking.stages.train import (
    retrain,
    retrain_with_validation,
    train,
)
from bestow_pyg.stacking.stages.transform import transform_target
from bestow_pyg.tables import SourceSchema


@in_workspace
def fit(call: FitCall, context: FitContext) -> FittedModel:
    """Algorithm 1 of the paper."""
    arguments, deadline = context.arguments, context.deadline

    # Set the validation labels aside, and split the others into K folds.
    checked = check(call, arguments)
    data = split(checked, arguments)

    # Choose the inputs, the learners of each layer and the labels' scale.
    screened = screen(data, arguments)
    sized = plan(data, screened, context)
    context = context.on(sized.device)
    announce_plan(data, screened, sized.plan, context.reporter)
    for note in checked.notes:
        context.reporter.note(note)
    encoded = encode(screened, sized, context)
    job = transform_target(data, encoded, context)
    deadline.lap('preparing')

    # In each layer, train a copy of each learner without each fold, propagate
    # the out-of-fold predictions, and append them to the features.
    trained = train(job, context)
    deadline.lap('layers')

    # Blend the candidates of all layers, by the validation labels.
    selected = select(trained, context)
    deadline.lap('selection')

    # Run the same layers with the fitted copies, to answer for every row.
    final, stack = retrain_with_validation(trained, selected.stack, context)
    kept = trained.selector.everywhere
    answered = answer(final, encoded, stack, context, kept)
    error = period_error(
        final.data, selected.summary.held_out, answered.prediction
    )
    model = FittedModel(
        encoded.schema,
        final.data.target,
        arguments.directed,
        stack,
        answered.nodes,
        answered.prediction,
        replace(selected.summary, period_error=error),
        cast(SourceSchema | None, checked.dataset.table_options),
        final.data.split.time_folds,
        selected.profile,
        checked.edges and checked.edges.reading_only(encoded.schema),
    )
    announce_result(model, final.data, answered.problem, context.reporter)
    return model


@in_workspace
def refit(
    model: FittedModel, call: FitCall, context: FitContext
) -> FittedModel:
    """Trains a model's members again. Its encodings, paths and blends stay."""
    checked = check_refit(call, model)
    data = split_refit(checked, model, context.arguments.seed)
    sized = plan_refit(data, model, context)
    context = context.on(sized.device)
    encoded = encode_refit(data, sized, model, context)
    problem = data.problem(encoded.features, encoded.graph, encoded.embedding)
    job = Job(data, sized, problem)
    num_notes = len(context.reporter.notes)
    trainer = BagTrainer(job, context, model.stack.bags)
    stack = replace(model.stack, bags=retrain(trainer, model.stack.blends))
    if notes := context.reporter.notes[num_notes:]:
        raise RuntimeError(
            f'The refit did not finish, so the model is as it was. {notes[0]}'
        )
    answered = answer(job, encoded, stack, context)
    kept = [note for note in model.summary.notes if REFIT_ADVICE not in note]
    return replace(
        model,
        summary=replace(model.summary, notes=kept),
        stack=stack,
        nodes=answered.nodes,
        prediction=answered.prediction,
        time_folds=data.split.time_folds,
        edges=checked.edges,
    )
