"""Fit today, save, and answer tomorrow for nodes that have since arrived."""

import argparse
import tempfile
from pathlib import Path

import torch
from torch_geometric.datasets import Planetoid

from bestow_pyg import StackedEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
args = parser.parse_args()

tomorrow = Planetoid(args.root, 'Cora')[0]
# Ids let the model find the nodes that it was fitted on, in any order.
tomorrow.node_id = torch.arange(tomorrow.num_nodes)
new = tomorrow.test_mask
today = tomorrow.subgraph(~new)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, 'model')
    StackedEnsemble(preset='fast').fit(today).save(path)
    model = StackedEnsemble.load(path)

# It takes the whole grown graph, and uses the labels of its train_mask.
right = model.predict(tomorrow)[new] == tomorrow.y[new]
print(f'Accuracy on {len(right)} new nodes: {right.float().mean():.3f}')
