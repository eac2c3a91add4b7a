"""A fit from start to end."""

import math
import warnings
from dataclasses import replace

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.masks import no_nodes, nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.schema import Schema
from bestow_pyg.stacking.features.encoding import encode, own_blocks
from bestow_pyg.stacking.features.paths.choice import choose_paths
from bestow_pyg.stacking.features.structure import spectral_embedding
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.node_index import NodeIndex
from bestow_pyg.stacking.inference.stack import Stack
from bestow_pyg.stacking.inference.summary import FitSummary, LeaderboardEntry
from bestow_pyg.stacking.inputs import FitInputs
from bestow_pyg.stacking.layers import forward
from bestow_pyg.stacking.plan import Candidate
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.stacking.runtime.training import BagTrainer
from bestow_pyg.stacking.selection.selector import (
    Blend,
    EnsembleSelector,
    HeldOut,
)

# Of a time limit, what the first of two fits leaves for the second.
_REFIT_SHARE = 0.45
# For each node and each pair of columns of a spectral embedding.
_EMBEDDING_SECONDS = 5e-9


def fit(
    inputs: FitInputs, deadline: Deadline, reporter: Reporter
) -> FittedModel:
    """Algorithm 1 of the paper."""
    trainer = BagTrainer(inputs, deadline, reporter)
    for note in inputs.describe(), *inputs.notes:
        reporter.note(note)

    # Encode the features and the graph, and choose the paths to read.
    schema = Schema.fit(inputs.dataset.features)
    own = own_blocks(
        schema, inputs.dataset, inputs.plan.paths, inputs.resources.device
    )
    problem = _prepare(trainer, trainer.load_pretrained(own))
    deadline.lap('preparing')

    # In each layer, train a copy of each learner without each fold, propagate
    # the out-of-fold predictions, and append them to the features.
    selector = EnsembleSelector(problem, inputs)
    forward(
        problem,
        trainer.plan,
        selector.nodes,
        run_member=trainer.fit_and_predict,  # This is where it trains.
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

    # Dated rows that chose the blend are the latest, so learn from them too.
    if inputs.refits:
        _refit(trainer, problem, blends[0])
        deadline.lap('refitting')

    # Answer for every node. Labels that were set aside are now inputs too.
    nodes, problem = _final_problem(trainer, schema, own, problem)
    prediction = stack.predict(problem, selector.everywhere)
    deadline.lap('prediction')
    _announce(blends[0].score, summary, reporter)
    return FittedModel(
        schema,
        inputs.target,
        inputs.directed,
        stack,
        nodes,
        prediction,
        summary,
        inputs.whole.table_options,
        trainer.inputs.past.folds if trainer.inputs.past else None,
    )


def _prepare(trainer: BagTrainer, features: list[Block]) -> Problem:
    """Builds the graph, and completes the trainer's plan with its paths."""
    inputs, plan, deadline = trainer.inputs, trainer.plan, trainer.deadline
    shape = inputs.shape
    graph = Graph.of(
        inputs.dataset.edges,
        shape.num_nodes,
        shape.directed,
        inputs.resources.device,
        plan.work(inputs.target.width, shape.num_copies),
        inputs.encoded,
    )
    embedding = None
    if plan.uses_embedding and deadline.elapsed() < deadline.limit / 3:
        # It cannot be interrupted, and its time grows with its width squared.
        seconds = _EMBEDDING_SECONDS * shape.num_nodes
        affordable = max((deadline.limit / 5 / seconds) ** 0.5, 16)
        width = int(min(plan.settings.embedding_width, affordable))
        embedding = spectral_embedding(graph, inputs.seed, width)
    problem = inputs.problem(features, graph, embedding, choosing=True)
    if plan.paths:
        rows = nodes_of(inputs.split.fitting).numpy()
        paths = choose_paths(
            problem, plan, rows, inputs.directed, shape.path_width
        )
        trainer.plan = replace(plan, paths=paths)
    if inputs.past:
        # The whole graph is encoded again at the end.
        deadline.reserved += deadline.elapsed()
    if inputs.refits:
        deadline.postpone(_REFIT_SHARE)
    return problem


def _refit(trainer: BagTrainer, problem: Problem, blend: Blend) -> None:
    """Trains the members that ``blend`` needs again, on all labels."""
    trainer.inputs = trainer.inputs.on_all_labels()
    trainer.deadline.postpone(0)
    problem.graph.forget(Candidate)
    forward(
        trainer.inputs.problem(
            problem.features, problem.graph, None, choosing=False
        ),
        trainer.plan,
        problem.nodes[:1],
        run_member=trainer.refit_and_predict,
        collect=lambda candidate, answer: None,
        wanted=blend.weights,
    )


def _final_problem(
    trainer: BagTrainer, schema: Schema, own: list[Block], problem: Problem
) -> tuple[NodeIndex, Problem]:
    """The caller's whole graph, with all the labels that the fit may read."""
    inputs, plan = trainer.inputs, trainer.plan
    whole, split, resources = inputs.whole, inputs.split, inputs.resources
    if inputs.past is None or whole.typed is None:
        problem = inputs.problem(
            problem.features, problem.graph, problem.embedding, choosing=False
        )
        return NodeIndex.of(
            whole, own, problem, split.fitting, split.num_folds
        ), problem
    known = no_nodes(whole.num_nodes)
    known[inputs.past.rows] = split.train
    own, graph = encode(schema, plan, whole, inputs.directed, resources.device)
    problem = Problem.of(
        plan.with_learned_blocks(own, resources),
        graph,
        inputs.target,
        inputs.target.encode(whole.labels, known),
        known,
        inputs.past.folds.held_out(whole.typed),
    )
    return NodeIndex.of(whole, [], problem, known, split.num_folds), problem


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
