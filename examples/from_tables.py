"""From a node table and an edge table to predictions with intervals."""

import argparse
from pathlib import Path

from bestow_pyg import StackedEnsemble, read_tables

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument('folder', type=Path, help='with nodes.csv and edges.csv')
parser.add_argument('target', help='a column of numbers')
args = parser.parse_args()

data = read_tables(
    args.folder / 'nodes.csv', args.folder / 'edges.csv', target=args.target
)
# With no split given, the fit sets some labels aside to score itself on.
model = StackedEnsemble(preset='fast', task='regression').fit(data)

# One row a node, those with an empty target included.
print(model.predict_table().head().to_string(index=False))
print(f'RMSE on {model.score_source_}: {model.score_:.3f}')
