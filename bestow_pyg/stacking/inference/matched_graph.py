"""A later graph, prepared for a fitted model to answer."""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.masks import no_nodes
from bestow_pyg.data.problem import Problem, only_known
from bestow_pyg.data.split import deal_in_turn
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.features.structure import extend_embedding
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.node_index import Match
from bestow_pyg.stacking.inference.stack import Prediction


@dataclass(frozen=True, eq=False)
class MatchedGraph:
    """A graph, encoded as the fitted one was and matched with its nodes.

    Attributes:
        known: The nodes whose ``labels`` are inputs.
    """

    model: FittedModel
    dataset: Dataset
    blocks: list[Block]
    graph: Graph
    match: Match
    labels: Tensor
    known: Tensor
    resources: Resources

    @classmethod
    def of(
        cls,
        model: FittedModel,
        dataset: Dataset,
        resources: Resources,
        known_mask: Any = None,
        scored: Tensor | None = None,
    ) -> 'MatchedGraph':
        """The labels of the ``scored`` nodes are hidden."""
        nodes, size, device = model.nodes, dataset.num_nodes, resources.device
        blocks = model.schema.encode(dataset.features, device)
        work = model.stack.plan.work(
            model.target.width, nodes.held_out.shape[1]
        )
        graph = Graph.of(dataset.edges, size, model.directed, device, work)
        match = nodes.match(dataset.ids, blocks, graph)
        stored = known_mask is None and match.same_graph
        known: Tensor | None
        if stored:
            known = match.carry(nodes.known)
        elif known_mask is None:
            known = dataset.mask('train_mask')
        else:
            known = dataset.mask('known_mask', known_mask)
        known = no_nodes(size) if known is None else known
        if scored is not None:
            known = known & ~scored
        if stored or not known.any():
            labels = match.carry(nodes.labels)
        else:
            labels = model.target.encode(dataset.labels, known)
            known = _without_unseen(known, model.target.is_unseen(labels))
        return cls(
            model, dataset, blocks, graph, match, labels, known, resources
        )

    def predict(self) -> Prediction:
        """For the caller's rows."""
        nodes = self.model.nodes
        if (
            self.match.identical
            and torch.equal(self.known, nodes.known)
            and torch.allclose(
                only_known(self.labels, self.known),
                nodes.labels,
                0,
                0,
                equal_nan=True,
            )
        ):
            prediction = self.model.prediction
        else:
            prediction = self.rerun(self.blocks, self.graph, self.embedding())
        return prediction.at(slice(self.dataset.num_rows))

    def rerun(
        self, blocks: list[Block], graph: Graph, embedding: Tensor | None
    ) -> Prediction:
        """The forward pass on these inputs, with this graph's labels."""
        model, nodes = self.model, self.model.nodes
        # A node that trained keeps the copy that did not see it.
        held_out = self.match.carry(nodes.held_out)
        held_out[~self.match.carry(nodes.trained) & ~self.known] = False
        newly_known = self.known & ~held_out.any(1)
        held_out = deal_in_turn(held_out, newly_known, nodes.num_folds)
        blocks = model.stack.plan.with_learned_blocks(blocks, self.resources)
        problem = Problem.of(
            blocks,
            graph,
            model.target,
            self.labels,
            self.known,
            held_out,
            embedding,
        )
        return model.stack.predict(problem)

    def embedding(self) -> Tensor | None:
        """The fitted graph's spectral embedding, extended to new nodes."""
        embedding, device = self.model.nodes.embedding, self.graph.device
        if embedding is None or not self.match.related:
            return None
        return extend_embedding(
            self.graph,
            self.match.carry(embedding).to(device),
            self.match.found.to(device),
        )


def _without_unseen(known: Tensor, unseen: Tensor) -> Tensor:
    if unseen.any():
        warnings.warn(
            f'{unseen.sum()} known labels are of classes that the fit never '
            f'saw, and are not used. Fit again to learn them.',
            stacklevel=2,
        )
    return known & ~unseen
