"""Scores and CPU time on typed graphs, beside a GNN and LightGBM.

Each run is appended to ``typed.csv`` under ``--out``, and is not run again.
Seconds cover all tuning and predicting, but not reading the files.

default   StackedEnsemble(), with the task's first metric.
fast      The same, with preset='fast'.
erased    The default, on all nodes as one Data with no edge features.
gnn       HeteroConv of SAGEConv over each relation and its reverse, or of
          GINEConv where edges have features; 64 wide, with skip
          connections, and embeddings for types with no features. Adam at
          0.01, for up to 200 epochs, until 25 bring no gain on validation.
          The validation metric picks the epoch, and one of 8 settings: 2 or
          3 layers; dropout 0.2 with weight decay 1e-4, or 0.5 with 2e-3; and
          training labels as inputs (a random half an epoch) or not.
lightgbm  The own columns and, along each path of one or two steps, the means
          of columns, degrees and out-of-fold training labels, plain and
          weighted by each edge feature. A wide matrix is averaged as 32 SVD
          columns. The validation loss picks the round, and 4, 15 or 63
          leaves, for each target.

Both peers give each yes/no target the threshold of its best validation F1.
Their validation scores are those that they were tuned on, so they run high.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from torch_geometric.data import Data, HeteroData

from benchmarks import comparison, databases, typed_graphs
from benchmarks.peers import hetero_gnn, typed_trees
from benchmarks.peers.typed_task import (
    TypedTask,
    as_hetero,
    predicted_type,
    score,
)
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import StackedEnsemble

METHODS = ('default', 'fast', 'erased', 'gnn', 'lightgbm')
F1 = ('f1_macro', 'f1_micro')
_acm = partial(databases.load, 'hgb_acm')
TASKS: dict[str, tuple[Callable[[], Data | HeteroData], tuple[str, ...]]] = {
    'hgb_imdb': (partial(databases.load, 'hgb_imdb'), F1),
    'hgb_acm': (_acm, F1),
    'blogcatalog': (partial(databases.load, 'blogcatalog'), F1),
    'county_multi': (partial(databases.load, 'county_multi'), ('r2',)),
    'hgb_acm_shuffled': (lambda: typed_graphs.shuffle_labels(_acm()), F1),
    'hgb_acm_20': (lambda: typed_graphs.keep_labels(_acm(), 20), F1),
    'twin_relations': (typed_graphs.twin_relations, ('accuracy',)),
    'friend_or_foe': (typed_graphs.friend_or_foe, ('accuracy',)),
}


def answer(
    method: str, data: Data | HeteroData, metric: str, threads: int
) -> tuple[np.ndarray, float, str]:
    """Each node's answer, the score that the method reports, and a note."""
    if method in ('default', 'fast', 'erased'):
        preset = 'fast' if method == 'fast' else 'default'
        model = StackedEnsemble(
            preset=preset, metric=metric, n_jobs=threads, verbose=False
        )
        model.fit(data)
        failed = ''.join(f'{name} failed. ' for name in model.failures_)
        return model.predict().numpy(), model.score_, failed
    task, note = TypedTask.from_data(data, metric), ''
    if method == 'gnn':
        prediction, setting = hetero_gnn.fit_predict(task)
        note = f'{setting.layers} layers, dropout {setting.dropout}'
        note += ', reads labels' * setting.reads_labels
    else:
        prediction = typed_trees.fit_predict(task, threads)
    return task.decide(prediction), task.val_score(prediction), note


def run(task: str, method: str, threads: int = 1) -> list[dict]:
    load, metrics = TASKS[task]
    data = load()
    rows = (typed := as_hetero(data))[predicted_type(typed)]
    if method == 'erased':
        data = typed_graphs.erase_types(data)
    watch = Stopwatch()
    answers, reported, note = answer(method, data, metrics[0], threads)
    seconds = watch.read()['cpu_seconds']
    test = np.flatnonzero(rows.test_mask.numpy())
    y = rows.y.numpy()[test]
    results = [
        {'metric': metric, 'test': score(metric, y, answers[test])}
        for metric in metrics
    ]
    results[0] |= {'validation': reported, 'CPU s': seconds, 'note': note}
    return results


def main(argv: list[str] | None = None) -> pd.DataFrame:
    args = comparison.make_parser(__doc__, TASKS, METHODS).parse_args(argv)
    runner = partial(run, threads=args.threads)
    return comparison.compare('typed', runner, args, TASKS, METHODS)


if __name__ == '__main__':
    main()
