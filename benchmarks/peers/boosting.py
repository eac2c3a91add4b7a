"""LightGBM on one table, with a small search on validation."""

import lightgbm
import numpy as np
import pandas as pd

LEAVES = (4, 15, 63)
MAX_ROUNDS = 1000
PATIENCE = 30


def fit_predict(
    x: pd.DataFrame,
    y: np.ndarray,
    train: np.ndarray,
    val: np.ndarray,
    objective: dict,
    threads: int = 1,
    refit: bool = False,
) -> np.ndarray:
    """Every row's prediction, by the best of ``LEAVES`` at its best round.

    Args:
        objective: LightGBM's, and any metric that is to choose.
        refit: Answer the rows outside ``val`` with a model that trains on
            ``val`` too, with the chosen leaves and rounds.
    """
    x = x.set_axis(range(x.shape[1]), axis=1)
    settings = objective | {
        'learning_rate': 0.05,
        'min_data_in_leaf': int(np.clip(len(train) // 40, 3, 50)),
        'feature_fraction': 0.3,
        'max_bin': 63,
        'force_col_wise': True,
        'num_threads': threads,
        'seed': 0,
        'verbose': -1,
    }
    rows = lightgbm.Dataset(x.iloc[train], y[train])
    checked = rows.create_valid(x.iloc[val], y[val])
    models = [
        lightgbm.train(
            settings | {'num_leaves': leaves},
            rows,
            MAX_ROUNDS,
            valid_sets=[checked],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        for leaves in LEAVES
    ]
    best = min(models, key=_val_error)
    prediction = best.predict(x, num_threads=threads)
    if not refit:
        return prediction
    both = np.concatenate([train, val])
    refitted = lightgbm.train(
        settings | {'num_leaves': best.params['num_leaves']},
        lightgbm.Dataset(x.iloc[both], y[both]),
        best.best_iteration,
    ).predict(x, num_threads=threads)
    refitted[val] = prediction[val]
    return refitted


def _val_error(model: lightgbm.Booster) -> float:
    [(metric, value)] = model.best_score['valid_0'].items()
    return -value if metric == 'auc' else value
