"""Classes from the nodes' raw text: by TF-IDF, or with a transformer too."""

import argparse
from pathlib import Path

from bestow_pyg import Preset, StackedEnsemble, learners, read_tables

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('folder', type=Path, help='with nodes.csv and edges.csv')
parser.add_argument('target', help='a column of classes')
parser.add_argument('--model', help='a Hugging Face encoder, or its folder')
parser.add_argument('--epochs', type=int, default=0, help='0 keeps it frozen')
parser.add_argument('--preset', default='default')
args = parser.parse_args()

# Columns of free text are found by themselves. Without tables, set data.text
# to a list of strings.
data = read_tables(
    args.folder / 'nodes.csv', args.folder / 'edges.csv', target=args.target
)

# Every preset reads text by TF-IDF, which downloads nothing.
preset = Preset.named(args.preset)
if args.model:
    preset = preset.with_learner(learners.Transformer(args.model, args.epochs))
model = StackedEnsemble(preset=preset, metric='accuracy').fit(data)

print(model.leaderboard().head(8).to_string(index=False))
print(f'Accuracy without the graph: {model.score_without_graph_:.3f}')
print(f'Accuracy on {model.score_source_}: {model.score_:.3f}')
