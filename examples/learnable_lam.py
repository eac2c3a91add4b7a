"""Learning how far values should travel, along with the network."""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import MLP

from bestow_pyg import EnergyPropagation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--epochs', type=int, default=100)
args = parser.parse_args()

torch.manual_seed(0)
data = Planetoid(args.root, 'Cora')[0]
mlp = MLP([data.num_features, 32, int(data.y.max()) + 1], norm=None)
conv = EnergyPropagation(10, lam=0.5, learnable=True, cached=True)


def descend(optimizer, mask):
    optimizer.zero_grad()
    logits = conv(mlp(data.x), data.edge_index)
    cross_entropy(logits[mask], data.y[mask]).backward()
    optimizer.step()


# The network learns its own labels by heart, and on them the graph only
# hurts. So lam learns from labels that the network does not see.
for_mlp = torch.optim.Adam(mlp.parameters(), 0.01, weight_decay=5e-3)
for_lam = torch.optim.Adam(conv.parameters(), 0.05)
for _ in range(args.epochs):
    descend(for_mlp, data.train_mask)
    descend(for_lam, data.val_mask)

with torch.no_grad():
    guess = conv(mlp(data.x), data.edge_index).argmax(1)
    print(f'lam went from 0.5 to {conv.lam:.2f}')
print(f'Test accuracy: {(guess == data.y)[data.test_mask].float().mean():.3f}')
