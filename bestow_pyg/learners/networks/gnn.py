"""Graph neural networks as learners, one network a fold."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module

from bestow_pyg.data.columns.blocks import GRAPH, Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.edges import EdgeArguments, EdgeEncoder
from bestow_pyg.learners.common.encoder import Encoder
from bestow_pyg.learners.common.seeding import seeded
from bestow_pyg.utils.storable import storable

# Answers for some nodes, and what to add to the loss.
Forward = Callable[[], tuple[Tensor, Tensor | float]]

_CHECK_EVERY = 5
_PLAIN_EDGES = EdgeEncoder()


@dataclass(frozen=True, kw_only=True)
class FullBatchGNN(Learner):
    """Full-batch training with Adam."""

    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    num_epochs: int = 200
    patience: int | None = 40

    scope: ClassVar = 'graph'
    needs: ClassVar = GRAPH
    general: ClassVar = False
    fold_consistent: ClassVar = True
    joins_copies: ClassVar = True

    @abstractmethod
    def build(
        self, x: Any, num_classes: int, edges: EdgeEncoder
    ) -> Module: ...

    @abstractmethod
    def bind(
        self, network: Module, x: Any, edges: EdgeArguments, nodes: Tensor
    ) -> Forward: ...

    def edge_encoder(self, rows: Rows, x: Any, outputs: int) -> EdgeEncoder:
        """By default the network gets the undirected, unweighted graph."""
        return _PLAIN_EDGES

    def sparse_blocks(self, rows: Rows) -> list[Block]:
        """The blocks that it takes as they are, in place of their summary."""
        return []

    def inputs(self, rows: Rows, encoder: Encoder) -> Any:
        """The features of all nodes."""
        return encoder(replace(self.dense(rows), index=rows.whole.nodes))

    def parameter_groups(self, network: Module) -> list[dict]:
        parameters = network.parameters()
        return [{'params': parameters, 'weight_decay': self.weight_decay}]

    def dense(self, rows: Rows) -> Rows:
        summaries = {f'{b.name} svd' for b in self.sparse_blocks(rows)}
        blocks = [b for b in rows.dense_blocks if b.name not in summaries]
        return replace(rows, blocks=blocks)

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'GNNModel':
        rows = training_set.rows
        encoder = Encoder.fit(self.dense(rows))
        x, graph = self.inputs(rows, encoder), rows.whole.graph
        classes = training_set.num_classes
        with seeded(0, graph.device):
            edge_encoder = self.edge_encoder(rows, x, max(classes, 1))
        edges = edge_encoder(graph)
        copies: list[GNNCopy] = []
        for own in training_set.in_turn():
            with seeded(own.seed, graph.device):
                network = self.build(x, classes, edge_encoder).to(graph.device)
                copies.append(self._train(own, network, x, edges))
        return GNNModel(self, encoder, classes, copies, edge_encoder)

    @torch.enable_grad()
    def _train(
        self,
        training_set: TrainingSet,
        network: Module,
        x: Any,
        edges: EdgeArguments,
    ) -> 'GNNCopy':
        link, held_out = training_set.link, training_set.held_out[:, 0]
        y, centre, scale = link.standardised(training_set.labels, ~held_out)
        train, held = (
            self.bind(network, x, edges, training_set.rows.index[mask])
            for mask in (~held_out, held_out)
        )

        def mean_loss(scores: Tensor, rows: Tensor) -> Tensor:
            return training_set.weighted(
                link.loss(scores, y[rows]), rows
            ).mean()

        _evaluate(network, train)  # Gives lazy layers their weights.
        optimizer = torch.optim.Adam(
            self.parameter_groups(network), self.learning_rate, fused=True
        )
        patience = self.patience if held_out.any() else None
        best, best_loss, best_epoch = None, torch.inf, 0
        for epoch in range(1, self.num_epochs + 1):
            if training_set.timer.expired():
                break
            network.train()
            out, penalty = train()
            optimizer.zero_grad()
            (mean_loss(out, ~held_out) + penalty).backward()
            optimizer.step()
            if patience is not None and epoch % _CHECK_EVERY == 0:
                loss = float(mean_loss(_evaluate(network, held), held_out))
                if loss < best_loss:
                    best, best_loss, best_epoch = _state(network), loss, epoch
                if epoch - best_epoch >= patience:
                    break
        return GNNCopy(best or _state(network), centre, scale)

    def seconds(self, shape: Shape) -> float:
        work = (shape.num_entries + shape.num_nodes) * (shape.width + 100)
        return (2e-3 + 2e-9 * work) * self.num_epochs * shape.num_copies

    def bytes(self, shape: Shape) -> int:
        edges = shape.num_entries + shape.num_nodes
        return 2000 * edges + 40 * shape.num_nodes * shape.width


@storable('model.gnn.copy')
@dataclass(frozen=True, eq=False)
class GNNCopy:
    state: dict[str, Tensor]
    centre: float
    scale: float


@storable('model.gnn')
@dataclass(frozen=True, eq=False)
class GNNModel:
    settings: FullBatchGNN
    encoder: Encoder
    num_classes: int
    copies: list[GNNCopy]
    edges: EdgeEncoder = _PLAIN_EDGES

    def predict(self, rows: Rows) -> Tensor:
        x = self.settings.inputs(rows, self.encoder)
        graph, answers = rows.whole.graph, []
        edges = self.edges(graph)
        with seeded(0, graph.device):
            network = self.settings.build(x, self.num_classes, self.edges)
            network.to(graph.device)
            forward = self.settings.bind(network, x, edges, rows.index)
            for copy in self.copies:
                network.load_state_dict(copy.state)
                out = _evaluate(network, forward)
                answers.append(out * copy.scale + copy.centre)
        return rows.whole.link.activate(torch.stack(answers, dim=1))


@torch.no_grad()
def _evaluate(network: Module, forward: Forward) -> Tensor:
    network.eval()
    return forward()[0]


def _state(network: Module) -> dict[str, Tensor]:
    return {
        name: value.to('cpu', copy=True)
        for name, value in network.state_dict().items()
    }
