"""A fit from start to end."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.blocks import storage_dtype
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.schema import Schema
from bestow_pyg.stacking.blending import Jury
from bestow_pyg.stacking.deadline import Deadline
from bestow_pyg.stacking.fitted import Fitted, Record
from bestow_pyg.stacking.job import Job
from bestow_pyg.stacking.pretrained import (
    prepare_pretrained,
    with_learned_blocks,
)
from bestow_pyg.stacking.progress import Reporter
from bestow_pyg.stacking.roster import (
    Roster,
    digest,
    read_hidden,
    read_ids,
    wire,
)
from bestow_pyg.stacking.stack import Blend, Stack
from bestow_pyg.stacking.structure import find_positions
from bestow_pyg.stacking.training import Training
from bestow_pyg.stacking.walk import walk


def fit_stack(
    job: Job, data: Data, deadline: Deadline, reporter: Reporter
) -> Fitted:
    split, ids = job.split, read_ids(data)
    reporter.note(job.describe())

    # What no label enters: the features, the graph and positions in it.
    schema = Schema.fit(job.features)
    own = schema.encode(job.features, job.device)
    job, failures = prepare_pretrained(job, own, deadline, reporter)
    plan = job.plan
    features = with_learned_blocks(plan, own, job.device, job.cache)
    work = plan.work(job.target.width, job.shape.num_copies)
    graph = Graph.of(data, job.shape.num_nodes, job.directed, job.device, work)
    positions = None
    if plan.uses_positions and deadline.elapsed() < deadline.limit / 3:
        positions = find_positions(graph, job.seed)
    deadline.lap('preparing')

    def knowing(known: Tensor) -> Problem:
        held_out = split.held_out & known[:, None]
        return Problem.of(
            features, graph, job.target, job.labels, known, held_out
        )

    # Layer by layer: bag the learners, propagate, append, and go on.
    problem = knowing(split.fitting)
    training = Training(job, deadline, reporter, failures=failures)
    jury = Jury(problem, split, job.labels, job.metric)
    # A large graph is walked only once, if no label is set aside for later.
    once = plan.large and torch.equal(split.fitting, split.train)
    nodes, heard = problem.nodes if once else jury.nodes, {}
    for candidate, answer in walk(problem, plan, positions, training, nodes):
        if once:
            heard[candidate] = answer.to(storage_dtype(*answer.shape))
            answer = answer[jury.nodes]
        jury.hear(candidate, answer)
        if training.out_of_time():
            break
    training.finish(bool(jury.answers))
    deadline.lap('layers')

    # Blend the candidates, by labels that none of them saw.
    blends, held_out = jury.decide(
        plan.preset, job.seed, lambda: deadline.spare() < 0
    )
    stack = Stack(plan, training.bags, blends)
    leaderboard = _leaderboard(jury, blends[0], training, split.source)
    deadline.lap('selection')

    # Training labels that were set aside have chosen, and may now be heard.
    final = stack.answer(knowing(split.train), positions, heard)
    deadline.lap('prediction')
    if math.isnan(blends[0].score):
        warnings.warn(
            f'{job.metric.name} has no value on the {split.source}, as when '
            f'they lack a class, so squared error chose the blend.',
            stacklevel=3,
        )
    reporter.say(f'{job.metric.name} {blends[0].score:.4g} on {split.source}.')

    roster = Roster(
        ids,
        digest(own, graph.num_nodes),
        wire(graph, torch.arange(graph.num_nodes, device='cpu')),
        graph.adjacency.degree.cpu(),
        job.labels * split.train,
        split.train,
        split.fitting,
        split.held_out,
        split.num_folds,
        None if positions is None else positions.cpu(),
        read_hidden(data),
    )
    record = Record(
        job.metric.name,
        split.source,
        leaderboard,
        held_out,
        reporter.notes,
        training.failures,
        deadline.laps,
    )
    options = getattr(data, 'table_options', None)
    return Fitted(
        schema, job.target, job.directed, stack, roster, final, record, options
    )


def _leaderboard(
    jury: Jury, blend: Blend, training: Training, source: str
) -> list[dict[str, Any]]:
    """The ensemble, and then the candidates from the best down."""
    scores, sign = jury.scores(), jury.metric.sign
    rows = [
        {
            'candidate': candidate.name,
            'layer': candidate.layer,
            'score': scores[candidate],
            'measured_on': source,
            'weight': blend.weights.get(candidate, 0.0),
            'seconds': training.seconds.get(
                (candidate.layer, candidate.name), 0.0
            ),
        }
        for candidate in sorted(scores, key=lambda c: -sign * scores[c])
    ]
    ensemble = {
        'candidate': 'ensemble',
        'layer': max(candidate.layer for candidate in scores) + 1,
        'score': blend.score,
        'measured_on': source,
        'weight': float('nan'),
        'seconds': training.deadline.elapsed(),
    }
    return [ensemble, *rows]
