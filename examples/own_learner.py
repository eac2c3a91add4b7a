"""Your own learners in the stack: a scikit-learn model and a PyG module."""

import argparse

from sklearn.linear_model import LogisticRegression
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN

from bestow_pyg import StackedEnsemble, learners

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--epochs', type=int, default=50)
args = parser.parse_args()


def make_gcn(in_channels, out_channels):
    """Each fold gets a new module."""
    return GCN(in_channels, 16, 2, out_channels, dropout=0.5)


first_layer = [
    LogisticRegression(max_iter=500),
    learners.GNN(make_gcn, num_epochs=args.epochs),
]
data = Planetoid(args.root, 'Cora')[0]
model = StackedEnsemble([first_layer, ['linear']], num_repeats=1).fit(data)

board = model.leaderboard()
print(board[board['seconds'] > 0].to_string(index=False))
print(f'Test accuracy: {model.evaluate(data, data.test_mask)["accuracy"]:.3f}')
