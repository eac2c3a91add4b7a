"""Train: runs the layers, and fits each member's bag on the way."""

from dataclasses import dataclass, replace
from functools import partial

from bestow_pyg.stacking.bagging import AnyBag
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.stacking.layers.forward import forward
from bestow_pyg.stacking.plan import Candidate
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.job import Job
from bestow_pyg.stacking.runtime.training import BagTrainer
from bestow_pyg.stacking.selection.selector import Blend, EnsembleSelector

# Of a time limit, what the first of two fits leaves for the second.
_RETRAINING_SHARE = 0.45


@dataclass(frozen=True, eq=False)
class TrainedLayers:
    """The trained members, and their answers.

    Attributes:
        trainer: Holds each member's bag, and what it learned of their speed.
        selector: Holds each candidate's answers on the validation rows.
    """

    trainer: BagTrainer
    selector: EnsembleSelector


def train(job: Job, context: FitContext) -> TrainedLayers:
    deadline = context.deadline
    if not job.data.window.is_whole:
        # The whole graph is encoded at the end, which takes as long again.
        deadline.reserved += deadline.elapsed()
    if job.data.split.retrains:
        deadline.postpone(_RETRAINING_SHARE)
    trainer = BagTrainer(job, context)
    selector = EnsembleSelector(
        job.problem, job.data, job.plan, context.arguments.seed
    )
    forward(
        job.problem,
        job.plan,
        selector.nodes,
        run_member=partial(trainer.fit_and_predict, judge=selector.shortfall),
        collect=selector.add,
        should_stop=trainer.out_of_time,
        ahead=trainer.ahead,
    )
    trainer.finish(has_candidates=bool(selector.answers))
    return TrainedLayers(trainer, selector)


def retrain(trainer: BagTrainer, blends: list[Blend]) -> dict[int, AnyBag]:
    """Trains again the members that ``blends`` need, and gives all bags."""
    problem = trainer.job.problem
    problem.graph.forget(Candidate)
    forward(
        problem,
        trainer.job.plan,
        problem.nodes[:1],
        run_member=trainer.refit_and_predict,
        collect=lambda candidate, answer: None,
        wanted={
            candidate: 0 for blend in blends for candidate in blend.weights
        },
        ahead=partial(trainer.ahead, again=True),
    )
    return trainer.bags


def retrain_with_validation(
    trained: TrainedLayers, stack: Stack, context: FitContext
) -> tuple[Job, Stack]:
    """Where the validation rows are the latest, learns from them too."""
    job = trained.trainer.job
    if not job.data.split.retrains:
        return job, stack
    context.deadline.postpone(0)
    data = job.data.without_validation(context.arguments.seed)
    problem = data.problem(job.problem.features, job.problem.graph)
    second = Job(data, job.sized, problem)
    richest = stack.blends[0]
    blends = [richest, stack.blend_for(frozenset()) or richest]
    bags = retrain(trained.trainer.for_job(second), blends)
    context.deadline.lap('refitting')
    return second, replace(stack, bags=bags)
