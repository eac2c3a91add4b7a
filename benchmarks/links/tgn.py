"""A temporal graph network from PyG's own modules, as a peer."""

import torch
from sklearn.metrics import average_precision_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric import seed_everything
from torch_geometric.data import TemporalData
from torch_geometric.nn import MLP, TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import (
    IdentityMessage,
    LastAggregator,
    LastNeighborLoader,
)

_WIDTH, _BATCH = 64, 200


class _Network(torch.nn.Module):
    def __init__(self, log: TemporalData) -> None:
        super().__init__()
        self.log, size = log, log.num_nodes
        message = IdentityMessage(1, _WIDTH, _WIDTH)
        self.memory = TGNMemory(
            size, 1, _WIDTH, _WIDTH, message, LastAggregator()
        )
        self.neighbours = LastNeighborLoader(size, size=10)
        self.conv = TransformerConv(_WIDTH, _WIDTH // 2, 2, edge_dim=_WIDTH)
        self.head = MLP([3 * _WIDTH, _WIDTH, 1], norm=None)

    def forward(self, events: TemporalData, false: Tensor) -> Tensor:
        """``[2, B]`` logits of links and non-links. It then adds the links."""
        ends = torch.stack([events.src, events.dst, false])
        nodes, edges, ids = self.neighbours(ends.unique())
        state, updated = self.memory(nodes)
        ages = (updated[edges[0]] - self.log.t[ids]).float()
        state = self.conv(state, edges, self.memory.time_enc(ages))
        own, *others = state[torch.searchsorted(nodes, ends)]
        logits = [self.head(torch.cat([own, x, own * x], 1)) for x in others]
        message = torch.zeros(len(events), 1)
        self.memory.update_state(events.src, events.dst, events.t, message)
        self.neighbours.insert(events.src, events.dst)
        return torch.cat(logits, 1).T


def predict(
    log: TemporalData, start: int, false: Tensor, epochs: int
) -> Tensor:
    """Scores of the events from ``start`` on, and then of their ``false``.

    They are those of the epoch that does best on the events just before.
    """
    seed_everything(0)
    network, targets = _Network(log), log.dst.unique()
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    cut, results = start * 70 // 85, []

    def run(first: int, others: Tensor) -> Tensor:
        parts = []
        for batch in others.split(_BATCH):
            logits = network(log[first : first + len(batch)], batch)
            first += len(batch)
            if network.training:
                labels = torch.tensor([[1.0], [0.0]]).expand_as(logits)
                optimizer.zero_grad()
                binary_cross_entropy_with_logits(logits, labels).backward()
                optimizer.step()
                network.memory.detach()
            parts.append(logits.detach())
        return torch.cat(parts, 1).flatten()

    for _ in range(epochs):
        network.train()
        network.memory.reset_state()
        network.neighbours.reset_state()
        drawn = targets[torch.randint(len(targets), [start])]
        run(0, drawn[:cut])
        network.eval()
        with torch.no_grad():
            scores = run(cut, drawn[cut:])
            labels = torch.arange(len(scores)) < start - cut
            score = average_precision_score(labels, scores)
            results.append((score, run(start, false)))
    return max(results, key=lambda result: result[0])[1]
