"""Encode: turns the columns into blocks, and the edges into matrices."""

from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.features.encoding import encode_dataset, own_blocks
from bestow_pyg.features.pairs.labelled import is_pair_column
from bestow_pyg.features.structure import spectral_embedding
from bestow_pyg.learners.base import Learner, Resources
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.runtime.context import TOO_LATE, FitContext
from bestow_pyg.stacking.runtime.deadline import run_within
from bestow_pyg.stacking.runtime.job import SizedPlan
from bestow_pyg.stacking.stages.screen import ScreenedInput
from bestow_pyg.stacking.training_data import TrainingData

# Of the time that is left, the most that loading a pretrained model gets.
_MAX_LOADING_SHARE = 0.7
# For each node and each pair of columns of a spectral embedding.
_EMBEDDING_SECONDS = 5e-9


@dataclass(frozen=True, eq=False)
class EncodedInput:
    """The window as tensors. No label has a part in it.

    Attributes:
        sized: The plan, with its pretrained members as they were loaded.
        own: The rows' own columns.
        features: Those, and the ones that pretrained members bring.
    """

    sized: SizedPlan
    schema: Schema
    own: list[Block]
    features: list[Block]
    graph: Graph
    embedding: Tensor | None


def encode(
    screened: ScreenedInput, sized: SizedPlan, context: FitContext
) -> EncodedInput:
    """A pretrained model that cannot be had raises here."""
    dataset, shape = screened.dataset, sized.shape
    schema = Schema.fit(dataset.features)
    if odd := [x for x in schema.odd if not is_pair_column(x.column)]:
        context.reporter.note(' '.join(x.describe() for x in odd[:5]))
    own = own_blocks(schema, dataset, screened.paths, context.device)
    plan = _load_pretrained(sized, own, context)
    features = plan.with_learned_blocks(own, context.arguments.resources)
    graph = Graph.of(
        dataset.edges,
        shape.num_nodes,
        shape.directed,
        context.device,
        plan.work(shape.outputs, shape.num_copies),
        screened.encoded,
    )
    embedding = _embed(graph, plan, context)
    return EncodedInput(
        replace(sized, plan=plan), schema, own, features, graph, embedding
    )


def encode_refit(
    data: TrainingData,
    sized: SizedPlan,
    model: FittedModel,
    context: FitContext,
) -> EncodedInput:
    """With the model's own encodings and paths."""
    plan, arguments = sized.plan, context.arguments
    own, graph = encode_dataset(
        model.schema,
        plan.paths,
        data.window.dataset,
        model.directed,
        context.device,
    )
    if (embedding := model.nodes.embedding) is not None:
        embedding = spectral_embedding(
            graph, arguments.seed, embedding.shape[1]
        )
    features = plan.with_learned_blocks(own, arguments.resources)
    return EncodedInput(sized, model.schema, own, features, graph, embedding)


def _load_pretrained(
    sized: SizedPlan, own: list[Block], context: FitContext
) -> Plan:
    """Pins each pretrained member, and leaves out one that takes too long."""
    members = []
    for member in sized.plan.members:
        try:
            if member.learner.pretrained:
                label = sized.plan.label(member.candidate())
                learner = _load(member.learner, label, own, context)
                member = replace(member, learner=learner)
            members.append(member)
        except TimeoutError:
            context.leave_out(sized.title(member), TOO_LATE)
    return replace(sized.plan, members=tuple(members))


def _load(
    learner: Learner, label: str, own: list[Block], context: FitContext
) -> Learner:
    timer = Timer(_MAX_LOADING_SHARE * context.deadline.spare())
    try:
        with context.reporter.bar(f'{label} (preparing)') as report:
            resources = replace(
                context.arguments.resources, timer=timer, report=report
            )
            work = partial(_pin, learner, own, resources)
            return run_within(timer.remaining(), work)
    finally:
        timer.cancelled.set()


def _pin(learner: Learner, own: list[Block], resources: Resources) -> Learner:
    learner = learner.pinned()
    learner.features(own, resources)
    return learner


def _embed(graph: Graph, plan: Plan, context: FitContext) -> Tensor | None:
    if not (plan.uses_embedding and context.has_time_for_extras):
        return None
    # It cannot be interrupted, and its time grows with its width squared.
    seconds = _EMBEDDING_SECONDS * graph.num_nodes
    affordable = max((context.deadline.limit / 5 / seconds) ** 0.5, 16)
    width = int(min(plan.settings.embedding_width, affordable))
    return spectral_embedding(graph, context.arguments.seed, width)
