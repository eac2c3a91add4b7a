"""The stacked ensemble on a PyG data set, in one call."""

import argparse

from torch_geometric.datasets import Planetoid

from bestow_pyg import StackedEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

data = Planetoid(args.root, 'Cora')[0]
model = StackedEnsemble(preset=args.preset).fit(data)

print(model.leaderboard().head(8).to_string(index=False))
print('Class probabilities of node 0:', model.predict_proba()[0])
print(f'Test accuracy: {model.evaluate(data, data.test_mask)["accuracy"]:.3f}')
