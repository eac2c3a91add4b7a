"""The stack on ogbn-arxiv or ogbn-products. Needs the ``ogb`` extra."""

import argparse
from dataclasses import replace

import torch
from ogb.nodeproppred import Evaluator, PygNodePropPredDataset
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from bestow_pyg import Preset, StackedEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('name', choices=['ogbn-arxiv', 'ogbn-products'])
parser.add_argument('--root', default='dataset')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

# ogb's cache holds these classes, which torch loads only when told to.
with torch.serialization.safe_globals(
    [DataEdgeAttr, DataTensorAttr, GlobalStorage]
):
    dataset = PygNodePropPredDataset(args.name, args.root)
data, split = dataset[0], dataset.get_idx_split()

# As OGB's rules ask, validation labels choose models and are no input.
# OGB's rules forbid a gradient search on the validation labels.
preset = replace(Preset.named(args.preset), calibration=False)
model = StackedEnsemble(preset=preset, task='multiclass')
model.fit(data, train_mask=split['train'], val_mask=split['valid'])

test = split['test']
given = {'y_true': data.y[test], 'y_pred': model.predict()[test, None]}
print(f'Test accuracy: {Evaluator(args.name).eval(given)["acc"]:.3f}')
