"""Propagating once, as a transform, under a model that knows no graph."""

import argparse

from sklearn.linear_model import LogisticRegression
from torch_geometric.datasets import Planetoid

from bestow_pyg.transforms import EnergyFeatures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
args = parser.parse_args()


def accuracy(transform):
    data = Planetoid(args.root, 'Cora', transform=transform)[0]
    train, test = data.train_mask, data.test_mask
    model = LogisticRegression().fit(data.x[train], data.y[train])
    return model.score(data.x[test], data.y[test])


print(f'Without the graph: {accuracy(None):.3f}')
print(f'Test accuracy: {accuracy(EnergyFeatures(10, lam=0.9)):.3f}')
