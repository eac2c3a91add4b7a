"""The forward pass on a subgraph of a growing graph."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block, is_large_block
from bestow_pyg.data.graphs.graph import EdgeList, Graph
from bestow_pyg.data.graphs.steps import Step, TableKey
from bestow_pyg.data.growing import GrowingArray
from bestow_pyg.data.problem import Problem, Rows
from bestow_pyg.features.signals import prior_of
from bestow_pyg.features.structure import extend_embedding
from bestow_pyg.serving.growing.graph import GrowingGraph
from bestow_pyg.serving.subgraphs.encoded import EncodedSubgraph, degree_ratios
from bestow_pyg.serving.subgraphs.subgraph import Subgraph, whole_subgraph
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.layers.forward import RunMember, forward
from bestow_pyg.stacking.plan import Member


class LocalPass:
    """Runs the fitted stack on a subgraph, as a :class:`Problem` of its own.

    Args:
        commit: Whether the computed rows' results are written to the caches
            and logs of ``growing``.

    Attributes:
        numbers: The predicted rows' numbers in ``growing``.
    """

    def __init__(
        self,
        growing: GrowingGraph,
        subgraph: Subgraph,
        undo: ExitStack,
        commit: bool = False,
    ) -> None:
        self.growing, self.subgraph = growing, subgraph
        self.undo, self.commit, self._caches = undo, commit, commit
        self.numbers = subgraph.rows[growing.predicted]
        self.features = [each.take(self.numbers) for each in growing.features]
        self.blocks: dict[TableKey, list[Block]] = {
            (key, later): [each.take(subgraph.rows[key]) for each in blocks]
            for key, table in growing.tables.items()
            for later, blocks in table.blocks.items()
        }

    def predict(self, places: np.ndarray) -> Prediction:
        """Predicts the rows at these positions of ``numbers``."""
        problem, stack = self.problem, self.growing.model.stack
        nodes = self._tensor(places)
        return stack.predict(
            problem, None, self.growing.blend, nodes, self._run
        )

    def keep_in_caches(self) -> None:
        """Has this pass write to the caches, though not to the logs."""
        growing, problem, self._caches = self.growing, self.problem, True
        if growing.embedding is not None and problem.embedding is not None:
            computed = self.subgraph.computed
            values = problem.embedding.cpu().numpy()[computed]
            growing.embedding.put(self.numbers[computed], values, self.undo)

    def update_caches(self) -> None:
        """Computes only what later predictions will look up."""
        growing, problem = self.growing, self.problem
        self.keep_in_caches()
        _forward_first_layer(growing, problem, problem.nodes, self._run)
        if growing.blend.conformal and growing.is_dated:
            # This reads logs of its own, which follow the histories'.
            growing.model.stack.uncovered(problem, problem.nodes)

    @cached_property
    def problem(self) -> Problem:
        growing, numbers = self.growing, self.numbers
        whole = growing.whole
        graph, is_old = self._graph(), numbers < len(whole.known)
        labels, known, held_out = (
            torch.from_numpy(each.values[numbers])
            for each in (growing.labels, growing.known, growing.held_out)
        )
        known &= ~torch.from_numpy(self.subgraph.masked[growing.predicted])
        embedding = None
        if growing.embedding is not None:
            embedding = self._tensor(growing.embedding.values[numbers])
            placed = self._tensor(is_old | ~self.subgraph.computed)
            embedding = extend_embedding(graph, embedding, placed)
        features = [
            replace(x, values=x.values.to(graph.device)) if x.is_dense else x
            for x in self.features
        ]
        problem = Problem.of(
            features, graph, whole.target, labels, known, held_out, embedding
        )
        outer_nodes = self._tensor(numbers)
        return replace(problem, outer=whole, outer_nodes=outer_nodes)

    def _run(self, member: Member, rows: Rows) -> Tensor | None:
        """A member's predictions, from the cache where they are there."""
        growing, stack = self.growing, self.growing.model.stack
        if not is_cached(growing, member):
            return stack.run(member, rows)
        places = rows.index.cpu().numpy()
        numbers = self.numbers[places]
        computed = self.subgraph.computed[places]
        cached = growing.first_layer[member.number]
        copies = self._tensor(cached.values[numbers])
        if computed.any():
            fresh = stack.bags[member.number].predict(
                rows.at(self._tensor(computed))
            )
            copies[self._tensor(computed)] = fresh.to(copies.dtype)
            if self._caches:
                cached.put(numbers[computed], fresh.cpu().numpy(), self.undo)
        if (masked := self.subgraph.masked[growing.predicted][places]).any():
            copies[self._tensor(masked)] = prior_of(self.problem)[0].to(
                copies.dtype
            )
        return copies

    def _graph(self) -> Graph:
        growing, paths = self.growing, self.growing.paths
        encoded = None
        if paths:
            encoded = EncodedSubgraph(
                growing, self.subgraph, self.blocks, self.undo, self.commit
            )
        if growing.is_dated:
            edges = EdgeList.empty()
        elif paths and encoded and paths.node_type:
            edges = encoded.untyped_edges(paths.untyped)
        else:
            ((key, relation),) = growing.edges.items()
            weight = relation.weights(self.subgraph.rows[key])
            edges = EdgeList(
                torch.from_numpy(self.subgraph.ends[key]),
                None if weight is None else torch.from_numpy(weight),
            )
        whole = growing.whole.graph
        directed = len(whole.directions) > 1
        graph = Graph.of(
            edges, len(self.numbers), directed, whole.device, 0, encoded
        )
        return graph if growing.is_dated else self._with_true_degrees(graph)

    def _with_true_degrees(self, graph: Graph) -> Graph:
        """Weighs the sampled edges so that each node has its true degree."""
        whole = self.growing.whole.graph
        steps = self.growing.steps_from(self.growing.predicted)
        both = graph.adjacency.as_part_of(
            whole.adjacency, self._degree_ratios(steps)
        )
        directions = dict.fromkeys(graph.directions, both)
        if len(directions) > 1:
            # The step along the edges leads to a node's targets.
            for name, step in zip(('targets', 'sources'), steps, strict=True):
                directions[name] = graph.directions[name].as_part_of(
                    whole.directions[name], self._degree_ratios([step])
                )
        return replace(graph, adjacency=both, directions=directions)

    def _degree_ratios(self, steps: list[Step]) -> Tensor:
        return self._tensor(degree_ratios(self.growing, self.subgraph, steps))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.growing.whole.graph.device)


def is_cached(growing: GrowingGraph, member: Member) -> bool:
    """Whether other rows read a member's predictions, which use no label."""
    is_propagated = any(
        x.layer > 1 or x.is_closed_form for x in growing.blend.weights
    )
    return (
        is_propagated
        and member.layer == 1
        and member.number in growing.model.stack.bags
        and 'labels' not in member.learner.needs
    )


def cache_first_layer(
    growing: GrowingGraph, nodes: np.ndarray | None = None
) -> None:
    """Fills the caches, and any event logs, in one pass over the whole graph.

    Args:
        nodes: The only nodes that will be looked up or, if dated, computed.
    """
    whole = replace(growing.whole, graph=growing.whole.graph.afresh())
    shape = growing.rows.size, whole.folds.num_copies, whole.target.width
    dtype = 'f2' if is_large_block(shape[0], shape[2]) else 'f4'
    for member in growing.plan.members:
        if is_cached(growing, member):
            growing.first_layer[member.number] = GrowingArray.zeros(
                shape, dtype
            )

    def run(member: Member, rows: Rows) -> Tensor:
        copies = growing.model.stack.bags[member.number].predict(rows)
        kept = growing.first_layer[member.number].values
        kept[rows.index.cpu().numpy()] = copies.cpu().numpy()
        return copies

    if not growing.is_dated:
        at = whole.nodes if nodes is None else torch.from_numpy(nodes)
        _forward_first_layer(growing, whole, at.to(whole.graph.device), run)
        return
    with ExitStack() as undo:
        LocalPass(
            growing, whole_subgraph(growing, nodes), undo, commit=True
        ).update_caches()
        undo.pop_all()


def _forward_first_layer(
    growing: GrowingGraph, problem: Problem, nodes: Tensor, run: RunMember
) -> None:
    """Runs the cached members and, in a dated graph, reads every history."""
    members = [x for x in growing.plan.members if is_cached(growing, x)]
    wanted = {x.candidate(): 0.0 for x in members}
    if wanted or growing.is_dated:
        forward(
            problem,
            growing.plan,
            nodes,
            lambda member, rows: (
                run(member, rows) if member in members else None
            ),
            lambda candidate, answer: None,
            growing.blend.weights if growing.is_dated else wanted,
        )
