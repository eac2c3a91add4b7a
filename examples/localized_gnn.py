"""A GCN whose weights are localized to each node and edge."""

import argparse

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import NormalizeFeatures

from bestow_pyg.nn import LGCN

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--epochs', type=int, default=200)
args = parser.parse_args()

torch.manual_seed(0)
dataset = Planetoid(args.root, 'Cora', transform=NormalizeFeatures())
cora = dataset[0]
x, train = cora.x.to_sparse(), cora.train_mask

model = LGCN(dataset.num_features, dataset.num_classes)
# The groups give the localizing weights the strong decay that they need.
adam = torch.optim.Adam(model.parameter_groups(), lr=0.02)
for _ in range(args.epochs):
    # The penalty keeps each local weight near the shared one.
    logits, penalty = model(x, cora.edge_index, return_penalty=True)
    adam.zero_grad()
    (cross_entropy(logits[train], cora.y[train]) + penalty).backward()
    adam.step()

correct = model.eval()(x, cora.edge_index).argmax(1) == cora.y
print(f'Test accuracy: {correct[cora.test_mask].float().mean():.3f}')
