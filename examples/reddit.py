"""The stack on Reddit: 232,965 posts in 41 communities, with checkpoints."""

import argparse
from pathlib import Path

from torch_geometric.datasets import Reddit

from bestow_pyg import StackedEnsemble

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('--root', type=Path, default='dataset')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

data = Reddit(args.root / 'Reddit')[0]
# Run again after an interruption, it resumes from the finished bags.
model = StackedEnsemble(
    preset=args.preset, checkpoint_dir=args.root / 'Reddit/checkpoints'
)
scores = model.fit(data).evaluate(data, data.test_mask)
print(f'Test accuracy: {scores["accuracy"]:.3f}')
