"""Answer: predicts the rows of the caller's graph."""

from dataclasses import dataclass, replace

from torch import Tensor

from bestow_pyg.data.problem import Problem
from bestow_pyg.features.encoding import encode_dataset
from bestow_pyg.stacking.inference.stack import Prediction, Stack
from bestow_pyg.stacking.plan import Candidate
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.job import Job
from bestow_pyg.stacking.stages.encode import EncodedInput
from bestow_pyg.stacking.timeline.node_index import NodeIndex
from bestow_pyg.stacking.training_data import answered_rows


@dataclass(frozen=True, eq=False)
class AnsweredGraph:
    """The whole graph's ``problem``, its answers, and its rows' index."""

    problem: Problem
    prediction: Prediction
    nodes: NodeIndex


def answer(
    job: Job,
    encoded: EncodedInput,
    stack: Stack,
    context: FitContext,
    answers: dict[Candidate, Tensor] | None = None,
) -> AnsweredGraph:
    """Training labels that were set aside to validate are now inputs too.

    Args:
        answers: Each candidate's at those rows, if the training kept them.
    """
    data, window, arguments = job.data, job.data.window, context.arguments
    own, features, graph = encoded.own, job.problem.features, job.problem.graph
    if not window.is_whole:
        own, graph = encode_dataset(
            encoded.schema,
            job.plan.paths,
            window.whole,
            arguments.directed,
            context.device,
        )
        features = job.plan.with_learned_blocks(own, arguments.resources)
    problem = Problem.of(
        features,
        graph,
        data.target,
        window.scatter(data.labels),
        window.scatter(data.split.train),
        data.timeline.final_folds(window, data.split),
        job.problem.embedding,
    )
    rows = answered_rows(data, job.plan)
    asked = None if rows is None else rows.to(graph.device)
    prediction = replace(
        stack.predict(problem, answers, nodes=asked), nodes=rows
    )
    context.deadline.lap('prediction')
    nodes = data.timeline.index(window, data.split, own, problem)
    return AnsweredGraph(problem, prediction, nodes)
