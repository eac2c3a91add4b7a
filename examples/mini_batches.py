"""The layer on mini-batches, each a few nodes and their neighbourhoods."""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import MLP
from torch_geometric.utils import k_hop_subgraph

from bestow_pyg import EnergyPropagation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--epochs', type=int, default=20)
args = parser.parse_args()

torch.manual_seed(0)
dataset = Planetoid(args.root, 'Cora')
data = dataset[0]
loader = DataLoader(data.train_mask.nonzero().flatten(), 32, shuffle=True)
network = MLP(
    [data.num_features, 64, dataset.num_classes], dropout=0.5, norm=None
)
# With 'rw', two hops give the seeds the whole graph's result after two steps.
# Each batch is a new graph, so nothing is cached.
conv = EnergyPropagation(2, normalization='rw', add_self_loops=True)

optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-3)
for _ in range(args.epochs):
    for seeds in loader:
        # NeighborLoader, which needs pyg-lib or torch-sparse, would sample.
        nodes, edge_index, rows, _ = k_hop_subgraph(
            seeds, 2, data.edge_index, True, data.num_nodes
        )
        optimizer.zero_grad()
        out = conv(network(data.x[nodes]), edge_index)
        cross_entropy(out[rows], data.y[seeds]).backward()
        optimizer.step()

# Without gradients, one pass over the whole graph is cheap.
with torch.no_grad():
    out = conv(network.eval()(data.x), data.edge_index)
hits = out.argmax(1)[data.test_mask] == data.y[data.test_mask]
print(f'Test accuracy: {hits.float().mean():.3f}')
