"""ROC AUC on missing links, beside Adamic-Adar and a tuned GNN.

    python -m benchmarks.links.missing [--graphs usair cora] [--splits 5]

The graphs without features have SEAL's splits, with a tenth of the links held
out. Any other graph gets such a split from ``RandomLinkSplit``.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_scipy_sparse_matrix, to_undirected

from benchmarks import graphs, output
from benchmarks.links import gnn
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import LinkEnsemble

FEATURELESS = 'usair', 'yeast', 'celegans', 'power'
METHODS = 'ours', 'adamic_adar', 'gnn'


def load(name: str, split: int) -> Data:
    """The training graph, with the test pairs in ``edge_label_index``."""
    if name not in FEATURELESS:
        whole = graphs.load(name)
        seed_everything(split)
        transform = RandomLinkSplit(0, 0.1, is_undirected=True)
        return transform(Data(whole.x, whole.edge_index))[2]
    rows = pd.read_parquet(graphs.ROOT / 'static_links/pairs.parquet')
    rows = rows[(rows['graph'] == name) & (rows['split'] == split)]
    ends = torch.tensor(rows[['source', 'target']].to_numpy().T).long()
    trains = torch.tensor((rows['part'] == 'train_pos').to_numpy())
    is_link = torch.tensor((rows['part'] == 'test_pos').to_numpy())
    return Data(
        edge_index=to_undirected(ends[:, trains]),
        edge_label_index=ends[:, ~trains],
        edge_label=is_link[~trains],
        num_nodes=int(ends.max()) + 1,
    )


def adamic_adar(data: Data, pairs: Tensor) -> np.ndarray:
    matrix = to_scipy_sparse_matrix(data.edge_index, None, data.num_nodes)
    matrix = matrix.tocsr().sign()
    source, target = (matrix[end] for end in pairs.numpy())
    return source.multiply(target) @ (1 / np.log(matrix.getnnz(0).clip(2)))


def measure(method: str, test: Data, args: argparse.Namespace) -> dict:
    train = Data(test.x, test.edge_index, num_nodes=test.num_nodes)
    pairs, watch, row = test.edge_label_index, Stopwatch(), {}
    if method == 'ours':
        model = LinkEnsemble(args.preset, verbose=False).fit(train)
        scores, row = model.score_pairs(pairs), {'score_': model.score_}
    elif method == 'gnn':
        links = train.edge_index[:, train.edge_index[0] < train.edge_index[1]]
        scores = gnn.predict(
            train.x, train.num_nodes, links, pairs, args.epochs
        )
    else:
        scores = adamic_adar(train, pairs)
    seconds = watch.read()['cpu_seconds']
    auc = roc_auc_score(test.edge_label, scores)
    return {'ROC AUC': auc, **row, 'CPU s': seconds}


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--graphs', nargs='+', default=[*FEATURELESS, 'cora'])
    add('--methods', nargs='+', choices=METHODS, default=METHODS)
    add('--splits', type=int, default=5)
    add('--preset', default='default')
    add('--epochs', type=int, default=300, help="the most of a GNN's")
    add('--out', type=Path, default=output.RESULTS)
    args, rows = parser.parse_args(argv), []
    for name in args.graphs:
        for split in range(args.splits):
            test = load(name, split)
            rows += [
                {'graph': name, 'method': method, 'split': split}
                | measure(method, test, args)
                for method in args.methods
            ]
    args.out.mkdir(parents=True, exist_ok=True)
    runs = pd.DataFrame(rows)
    runs.to_csv(args.out / 'missing_links.csv', index=False)
    by_method = runs.drop(columns='split').groupby(
        ['graph', 'method'], sort=False
    )
    table = by_method.mean().reset_index()
    output.write_table(table, args.out / 'missing_links.md')
    return table


if __name__ == '__main__':
    main()
