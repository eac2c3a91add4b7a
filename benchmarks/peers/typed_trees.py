"""LightGBM on a typed graph's joined and aggregated columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.model_selection import KFold

from benchmarks.peers import boosting
from benchmarks.peers.typed_task import TypedTask

FOLDS = 5
COMPONENTS = 32


def fit_predict(task: TypedTask, threads: int = 1) -> np.ndarray:
    x, targets = columns(task), task.targets()

    def boost(y: np.ndarray, **objective: object) -> np.ndarray:
        return boosting.fit_predict(
            x, y, task.train, task.val, objective, threads
        )

    if task.y.ndim == 1:
        return boost(task.y, objective='softmax', num_class=targets.shape[1])
    objective = 'regression' if task.is_regression else 'binary'
    return np.column_stack([boost(y, objective=objective) for y in targets.T])


def columns(task: TypedTask) -> pd.DataFrame:
    """The own columns, and what each path of one or two steps leads to.

    That is the far nodes' mean columns and degrees and, where the path comes
    back, their mean training label.
    """
    summaries = {name: _summary(task, name) for name in task.tables}
    blocks = [task.x[task.predicted].toarray(), summaries[task.predicted]]
    for far, path in _paths(task):
        blocks.append(_along(path, summaries[far]))
        if far == task.predicted:
            blocks.append(label_means(task, path))
    own = task.tables[task.predicted].select_dtypes('category')
    return pd.concat([own, pd.DataFrame(np.hstack(blocks))], axis=1)


def label_means(
    task: TypedTask, path: list[scipy.sparse.csr_array]
) -> np.ndarray:
    """A training node reads only the labels of the other folds."""
    targets = task.targets()
    centred = targets - targets[task.train].mean(0)
    unsigned = [abs(matrix) for matrix in path]

    def means(nodes: np.ndarray) -> np.ndarray:
        known = np.zeros((len(targets), 1), np.float32)
        known[nodes] = 1
        weight = _along(unsigned, known)
        return _along(path, centred * known) / np.where(weight, weight, np.nan)

    found = means(task.train)
    folds = KFold(FOLDS, shuffle=True, random_state=0)
    for seen, held_out in folds.split(task.train):
        nodes = task.train[held_out]
        found[nodes] = means(task.train[seen])[nodes]
    return found


def _summary(task: TypedTask, name: str) -> np.ndarray:
    """A type's columns, its matrix in few columns, and its degrees."""
    x = task.x[name]
    if x.shape[1] > COMPONENTS:
        x = TruncatedSVD(COMPONENTS, random_state=0).fit_transform(x)
    else:
        x = x.toarray()
    degrees = [
        np.log1p(np.bincount(step.ends[1], minlength=len(x)))
        for step in task.steps
        if step.target == name
    ]
    return np.column_stack([task.numbers(name), x, *degrees]).astype('f4')


def _paths(task: TypedTask) -> Iterator[tuple[str, list]]:
    """A step is taken plainly, and weighted by each of its edge features."""
    steps = [
        (step, task.mean_over(step, weights))
        for step in task.steps
        for weights in [
            None,
            *(() if step.edge_attr is None else step.edge_attr.T),
        ]
    ]
    for near, first in steps:
        if near.target == task.predicted:
            yield near.source, [first]
            for far, second in steps:
                if far.target == near.source:
                    yield far.source, [first, second]


def _along(path: list, values: np.ndarray) -> np.ndarray:
    for matrix in reversed(path):
        values = matrix @ values
    return values
