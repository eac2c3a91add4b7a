"""Missing links, on the output of PyG's RandomLinkSplit."""

import argparse

from torch_geometric import seed_everything
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import RandomLinkSplit

from bestow_pyg import LinkEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', default='dataset')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

seed_everything(0)
split = RandomLinkSplit(num_val=0.05, num_test=0.1, is_undirected=True)
train, val, test = split(Planetoid(args.root, 'Cora')[0])
model = LinkEnsemble(preset=args.preset, top=3).fit((train, val, test))

print(model.leaderboard()[['candidate', 'score']].to_string(index=False))
print(model.recommend(sources=[0, 1]).to_string(index=False))
print('Three pairs:', model.score_pairs(test.edge_label_index[:, :3], test))
print(f'Test ROC AUC: {model.evaluate(test)["roc_auc"]:.3f}')
