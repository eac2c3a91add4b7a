"""A fit from start to end."""

import math
import warnings

from torch import Tensor

from bestow_pyg.data.graph import Graph
from bestow_pyg.data.schema import Schema
from bestow_pyg.stacking.features.structure import spectral_embedding
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.node_index import NodeIndex
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.stacking.inference.summary import FitSummary, LeaderboardEntry
from bestow_pyg.stacking.inputs import FitInputs
from bestow_pyg.stacking.layers import forward
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.stacking.runtime.training import BagTrainer
from bestow_pyg.stacking.selection.selector import EnsembleSelector, HeldOut


def fit(
    inputs: FitInputs, deadline: Deadline, reporter: Reporter
) -> FittedModel:
    """Algorithm 1 of the paper."""
    dataset, split = inputs.dataset, inputs.split
    trainer = BagTrainer(inputs, deadline, reporter)
    reporter.note(inputs.describe())

    # Encode what no label enters: the features and the graph.
    schema = Schema.fit(dataset.features)
    own = schema.encode(dataset.features, inputs.resources.device)
    features = trainer.load_pretrained(own)
    graph, embedding = _prepare_graph(trainer)
    problem = inputs.problem(features, graph, embedding, known=split.fitting)
    deadline.lap('preparing')

    # In each layer, train a copy of each learner without each fold, propagate
    # the out-of-fold predictions, and append them to the features.
    selector = EnsembleSelector(problem, inputs)
    forward(
        problem,
        trainer.plan,
        selector.nodes,
        run_member=trainer.fit_and_predict,  # All training happens here.
        collect=selector.add,
        should_stop=trainer.out_of_time,
    )
    trainer.finish(has_candidates=bool(selector.answers))
    deadline.lap('layers')

    # Blend the candidates, by labels that none of them saw.
    blends, held_out = selector.select(deadline.passed)
    stack = Stack(trainer.plan, trainer.bags, blends)
    summary = _summarise(trainer, selector, held_out)
    deadline.lap('selection')

    # Answer for every node. Labels that were set aside are now inputs too.
    problem = inputs.problem(features, graph, embedding, known=split.train)
    prediction = stack.predict(problem, selector.everywhere)
    deadline.lap('prediction')
    _announce(blends[0].score, summary, reporter)
    nodes = NodeIndex.of(dataset, own, problem, split)
    return FittedModel(
        schema,
        inputs.target,
        inputs.directed,
        stack,
        nodes,
        prediction,
        summary,
        dataset.table_options,
    )


def _prepare_graph(trainer: BagTrainer) -> tuple[Graph, Tensor | None]:
    """The graph, and its spectral embedding if there is time and use."""
    inputs, plan, deadline = trainer.inputs, trainer.plan, trainer.deadline
    graph = Graph.of(
        inputs.dataset.edges,
        inputs.shape.num_nodes,
        inputs.directed,
        inputs.resources.device,
        plan.work(inputs.target.width, inputs.shape.num_copies),
    )
    if plan.uses_embedding and deadline.elapsed() < deadline.limit / 3:
        width = plan.settings.embedding_width
        return graph, spectral_embedding(graph, inputs.seed, width)
    return graph, None


def _summarise(
    trainer: BagTrainer, selector: EnsembleSelector, held_out: HeldOut
) -> FitSummary:
    leaderboard = [
        LeaderboardEntry(candidate, score, trainer.seconds.get(candidate, 0.0))
        for candidate, score in selector.scores().items()
    ]
    return FitSummary(
        trainer.inputs.metric.name,
        trainer.inputs.split.source,
        leaderboard,
        held_out,
        trainer.reporter.notes,
        trainer.failures,
        trainer.deadline.laps,
        trainer.deadline.elapsed(),
    )


def _announce(score: float, summary: FitSummary, reporter: Reporter) -> None:
    if math.isnan(score):
        warnings.warn(
            f'{summary.metric} has no value on the {summary.source}, as when '
            f'they lack a class, so squared error chose the blend.',
            stacklevel=4,
        )
    reporter.say(f'{summary.metric} {score:.4g} on {summary.source}.')
