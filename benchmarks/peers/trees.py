"""Bagged LightGBM on each node's columns and its neighbours'."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.peers.task import Task

FOLDS = 5
MAX_ROUNDS = 2000
PATIENCE = 50


def fit_predict(task: Task, threads: int = 1) -> np.ndarray:
    """Predicts every node, the training nodes out-of-fold."""
    x = neighbourhood_features(task)
    settings = _settings(task) | {'num_threads': threads}
    splitter = KFold if task.is_regression else StratifiedKFold
    folds = splitter(FOLDS, shuffle=True, random_state=0)
    x_val = x.iloc[task.val]
    bagged = np.zeros((len(x), task.num_outputs))
    out_of_fold = np.zeros_like(bagged[task.train])
    for seen, held_out in folds.split(task.train, task.y_train):
        rows = lightgbm.Dataset(x.iloc[task.train[seen]], task.y_train[seen])
        model = lightgbm.train(
            settings,
            rows,
            MAX_ROUNDS,
            valid_sets=[rows.create_valid(x_val, task.y_val)],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        prediction = model.predict(x, num_threads=threads).reshape(len(x), -1)
        if task.num_outputs == 2:
            prediction = np.hstack([1 - prediction, prediction])
        bagged += prediction / FOLDS
        out_of_fold[held_out] = prediction[task.train[held_out]]
    bagged[task.train] = out_of_fold
    return bagged


def neighbourhood_features(task: Task) -> pd.DataFrame:
    """Each column, its means over one and two hops, and degrees.

    A narrow table also gets each column's least and greatest value among the
    neighbours, and its difference from their mean.
    """
    x, mean = task.numbers(), task.kernel()
    one_hop = mean @ x
    log_degree = np.log1p(task.degrees(), dtype=np.float32)[:, None]
    blocks = [one_hop, mean @ one_hop, log_degree, mean @ log_degree]
    if task.is_wide:
        return pd.DataFrame(np.hstack([x, *blocks]))
    for extreme in (np.minimum, np.maximum):
        columns = [
            extreme.reduceat(column[mean.indices], mean.indptr[:-1])
            for column in x.T
        ]
        blocks.append(np.column_stack(columns))
    table = pd.DataFrame(np.hstack([*blocks, x - one_hop]))
    return pd.concat([task.table, table.add_prefix('graph')], axis=1)


def _settings(task: Task) -> dict:
    if task.is_regression:
        objective = {'objective': 'regression'}
    elif task.num_outputs == 2:
        objective = {'objective': 'binary'}
    else:
        objective = {'objective': 'multiclass', 'num_class': task.num_outputs}
    return objective | {
        'learning_rate': 0.05,
        'num_leaves': 31,
        'min_data_in_leaf': int(np.clip(len(task.train) // 40, 3, 20)),
        'feature_fraction': 0.1 if task.is_wide else 0.5,
        'extra_trees': True,
        'max_bin': 127,
        'force_col_wise': True,
        'seed': 0,
        'verbose': -1,
    }
