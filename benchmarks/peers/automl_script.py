"""Fits AutoGluon. Runs alone, under the Python that has AutoGluon.

Usage: ``python automl_script.py FOLDER METRIC THREADS``. It reads
``table.parquet`` and ``labels.npz`` there, and writes ``answer.npz``.
"""

import sys
import time
from pathlib import Path

import lightgbm  # noqa: F401 (imported now, so that it is not timed)
import numpy as np
import pandas as pd
import torch
from autogluon.tabular import TabularPredictor

LABEL = '__label__'
PROBLEMS = {
    'rmse': 'regression',
    'roc_auc': 'binary',
    'accuracy': 'multiclass',
}


def main(folder: Path, metric: str, threads: int) -> None:
    torch.set_num_threads(threads)
    table = pd.read_parquet(folder / 'table.parquet')
    labels = np.load(folder / 'labels.npz')
    train = labels['train']
    started, started_cpu = time.time(), time.process_time()
    predictor = TabularPredictor(
        LABEL,
        problem_type=PROBLEMS[metric],
        eval_metric=metric,
        path=str(folder / 'models'),
        verbosity=1,
    ).fit(
        table.iloc[train].assign(**{LABEL: labels['y']}),
        hyperparameters={'GBM': {}, 'NN_TORCH': {}},
        num_bag_folds=5,
        num_stack_levels=1,
        dynamic_stacking=False,
        num_cpus=threads,
        num_gpus=0,
        ag_args_ensemble={'fold_fitting_strategy': 'sequential_local'},
        raise_on_model_failure=True,
    )
    if metric == 'rmse':
        prediction = predictor.predict(table).to_frame()
        out_of_fold = predictor.predict_oof().to_frame()
    else:
        prediction = predictor.predict_proba(table).sort_index(axis=1)
        out_of_fold = predictor.predict_proba_oof().sort_index(axis=1)
    prediction = prediction.to_numpy(copy=True)
    prediction[out_of_fold.index] = out_of_fold.to_numpy()
    np.savez(
        folder / 'answer.npz',
        prediction=prediction,
        started=started,
        started_cpu=started_cpu,
    )


if __name__ == '__main__':
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
