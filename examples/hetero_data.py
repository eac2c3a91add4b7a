"""The stacked ensemble on a HeteroData: movies, directors and actors."""

import argparse
from pathlib import Path

from torch_geometric.datasets import IMDB

from bestow_pyg import StackedEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', type=Path, default='dataset')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

data = IMDB(str(args.root / 'IMDB'))[0]
# The type with y is the one to predict. Masks and answers index that type.
model = StackedEnsemble(preset=args.preset).fit(data)
test = data['movie'].test_mask

print(model.leaderboard().head(8).to_string(index=False))
print('Genre probabilities of movie 0:', model.predict_proba()[0])
print(f'Test accuracy: {model.evaluate(data, test)["accuracy"]:.3f}')
