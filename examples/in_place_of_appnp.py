"""The propagation layer in place of APPNP, in a model of your own."""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import MLP
from torch_geometric.transforms import NormalizeFeatures

from bestow_pyg import EnergyPropagation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--epochs', type=int, default=150)
args = parser.parse_args()

torch.manual_seed(0)
dataset = Planetoid(args.root, 'Cora', transform=NormalizeFeatures())
data = dataset[0]


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = [dataset.num_features, 64, dataset.num_classes]
        self.mlp = MLP(sizes, dropout=0.5, norm=None)
        # The result of APPNP(K=10, alpha=0.1).
        self.conv = EnergyPropagation(
            10, lam=0.9, add_self_loops=True, cached=True
        )

    def forward(self, x, edge_index):
        return self.conv(self.mlp(x), edge_index)


model = Net()
optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
for _ in range(args.epochs):
    optimizer.zero_grad()
    out = model(data.x, data.edge_index)
    cross_entropy(out[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()

right = model.eval()(data.x, data.edge_index).argmax(1) == data.y
print(f'Test accuracy: {right[data.test_mask].float().mean():.3f}')
