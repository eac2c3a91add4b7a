"""A PyG link predictor, with a small search on validation links.

A GCN or GraphSAGE encodes the features, or else a learnt vector for each node.
The dot product or an MLP decodes a pair. Each epoch draws new negatives, and
hides the links that it supervises from the messages.
"""

import copy
from itertools import product

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch_geometric.nn import GCN, MLP, GraphSAGE
from torch_geometric.utils import negative_sampling, to_undirected

ENCODERS = {'gcn': GCN, 'sage': GraphSAGE}
SETTINGS = [*product(ENCODERS, (2, 4), ('dot', 'mlp'))]
WIDTH = 32
PATIENCE = 4
EPOCHS_BETWEEN_CHECKS = 10


class Network(nn.Module):
    def __init__(self, x: Tensor | None, size: int, setting: tuple) -> None:
        super().__init__()
        kind, depth, decoder = setting
        self.x = x
        self.first = nn.Parameter(
            0.1 * torch.randn(size if x is None else x.shape[1], WIDTH)
        )
        self.encoder = ENCODERS[kind](WIDTH, WIDTH, depth, dropout=0.2)
        self.decoder = None
        if decoder == 'mlp':
            self.decoder = MLP([WIDTH, WIDTH, 1], norm=None)

    def forward(self, links: Tensor, pairs: Tensor) -> Tensor:
        x = self.first if self.x is None else self.x @ self.first
        z = self.encoder(x, torch.cat([links, links.flip(0)], 1))
        both = z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])
        return self.decoder(both)[:, 0] if self.decoder else both.sum(1)


def predict(
    x: Tensor | None, size: int, links: Tensor, pairs: Tensor, epochs: int
) -> Tensor:
    """Scores of ``pairs``. ``links`` lists each undirected link once."""
    x = None if x is None else x.to_sparse()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        order = links[:, torch.randperm(links.shape[1])]
        held, train = order.tensor_split([links.shape[1] // 10], 1)
        false = negative_sampling(to_undirected(links), size, 3 * len(held.T))
        runs = [
            _train(Network(x, size, each), size, train, held, false, epochs)
            for each in SETTINGS
        ]
    with torch.no_grad():
        return max(runs, key=lambda run: run[0])[1](links, pairs)


def _train(
    network: Network,
    size: int,
    links: Tensor,
    held: Tensor,
    false: Tensor,
    epochs: int,
) -> tuple[float, Network]:
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    scored = torch.cat([held, false], 1)
    truth = torch.arange(scored.shape[1]) < held.shape[1]
    best, waited = (0.0, network), 0
    for epoch in range(1, epochs + 1):
        is_asked = torch.rand(links.shape[1]) < 0.3
        true = links[:, is_asked]
        pairs = torch.cat([true, torch.randint(size, true.shape)], 1)
        labels = (torch.arange(pairs.shape[1]) < true.shape[1]).float()
        logits = network.train()(links[:, ~is_asked], pairs)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            logits, labels
        ).backward()
        optimizer.step()
        if epoch % EPOCHS_BETWEEN_CHECKS:
            continue
        with torch.no_grad():
            score = roc_auc_score(truth, network.eval()(links, scored))
        waited += 1
        if score > best[0]:
            kept = {id(network.x): network.x}
            best, waited = (score, copy.deepcopy(network, kept)), 0
        if waited == PATIENCE:
            break
    return best
