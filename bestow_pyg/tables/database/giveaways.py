"""Columns that all but give the target away."""

import numpy as np
import pandas as pd

from bestow_pyg.tables.labels import Target

_MOST_ROWS = 100_000
_MOST_GROUPS = 256
_ROWS_IN_A_GROUP = 10
# A quantity's own last value may fairly explain most of it.
_SHARE_OF_CLASSES, _SHARE_OF_VALUES = 0.95, 0.99


def find_giveaways(columns: pd.DataFrame, target: Target) -> list[str]:
    """The columns that, each alone, explain nearly all of a target."""
    is_values = target.task == 'regression'
    found = set()
    for y in target.y.reshape(len(target.y), -1).T:
        rows = np.flatnonzero(y >= 0 if target.class_names else ~np.isnan(y))
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        labels = pd.Series(y[rows])
        if len(rows) < 3 * _ROWS_IN_A_GROUP or labels.nunique() < 2:
            continue
        least = _SHARE_OF_VALUES if is_values else _SHARE_OF_CLASSES
        total = _spread(labels, np.zeros(len(rows), int), is_values)
        for name, column in columns.items():
            groups = _groups(column.iloc[rows])
            if groups.max() < len(rows) / 3 and (
                _spread(labels, groups, is_values) <= (1 - least) * total
            ):
                found.add(name)
    return [name for name in columns if name in found]


def _groups(column: pd.Series) -> np.ndarray:
    """Each row's value or quantile. The gaps are a group too."""
    most = min(_MOST_GROUPS, len(column) // _ROWS_IN_A_GROUP)
    if column.dtype.kind in 'fM' and column.nunique() > most:
        column = np.ceil(column.rank(pct=True) * most)
    return pd.factorize(column, use_na_sentinel=False)[0]


def _spread(labels: pd.Series, groups: np.ndarray, is_values: bool) -> float:
    """The unbiased variance within groups, of ranks or of one-hot classes."""
    sizes = np.bincount(groups)
    if is_values:
        ranks = labels.rank().to_numpy()
        means = np.bincount(groups, ranks) / sizes
        squares = ((ranks - means[groups]) ** 2).sum()
    else:
        counts = labels.groupby(groups).value_counts()
        owners = counts.index.get_level_values(0)
        squares = len(labels) - (counts**2 / sizes[owners]).sum()
    return squares / (len(labels) - len(sizes))
