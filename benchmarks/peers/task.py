"""What a peer is given, and how its answer is scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from torch_geometric.data import Data

WIDE = 256  # Columns from which features count as words or embeddings.
MAX_CATEGORIES = 32


def score(metric: str, y: np.ndarray, prediction: np.ndarray) -> float:
    if metric == 'rmse':
        return metrics.root_mean_squared_error(y, prediction[:, 0])
    if metric == 'roc_auc':
        return metrics.roc_auc_score(y, prediction[:, 1])
    if metric == 'accuracy':
        return metrics.accuracy_score(y, prediction.argmax(1))
    raise ValueError(f'expected rmse, roc_auc or accuracy, got {metric!r}')


def _tfidf(table: pd.DataFrame) -> np.ndarray:
    texts = table.astype(str).agg(' '.join, axis=1)
    counter = TfidfVectorizer(min_df=2, sublinear_tf=True, dtype=np.float32)
    return counter.fit_transform(texts).toarray()


@dataclass(frozen=True)
class Task:
    """One split of one graph, without its test labels.

    Args:
        table: The features, a row a node.
        adjacency: Symmetric, of ones, with sorted columns and no loops.
        train: The training nodes.
        val: The validation nodes.
        y_train: Their values or class ids.
        y_val: The same for the validation nodes.
        metric: ``'rmse'`` for values, ``'roc_auc'`` or ``'accuracy'`` for
            classes.
    """

    table: pd.DataFrame
    adjacency: scipy.sparse.csr_array
    train: np.ndarray
    val: np.ndarray
    y_train: np.ndarray
    y_val: np.ndarray
    metric: str

    @classmethod
    def from_data(
        cls, data: Data, metric: str, x: np.ndarray | None = None
    ) -> 'Task':
        """Reads ``data``; a dense ``x`` stands in for its features."""
        if x is None and 'text' in getattr(data, 'column_types', {}).values():
            x = _tfidf(data.table)
        if x is None and 'table' in data:
            table = data.table.reset_index(drop=True)
            text = table.select_dtypes(exclude=['number', 'bool'])
            table = table.astype(dict.fromkeys(text, 'category'))
        else:
            x = np.asarray(data.x if x is None else x)
            table = pd.DataFrame(x).add_prefix('x')
        edges = data.edge_index.numpy()
        edges = edges[:, edges[0] != edges[1]]
        directed = scipy.sparse.csr_array(
            (np.ones(edges.shape[1]), tuple(edges)), shape=(len(table),) * 2
        )
        adjacency = (directed + directed.T > 0).astype(np.float32)
        adjacency.sort_indices()
        train = np.flatnonzero(data.train_mask.numpy())
        val = np.flatnonzero(data.val_mask.numpy())
        y = data.y.numpy()
        kind = np.float32 if metric == 'rmse' else np.int64
        y_train, y_val = y[train].astype(kind), y[val].astype(kind)
        return cls(table, adjacency, train, val, y_train, y_val, metric)

    @property
    def is_regression(self) -> bool:
        return self.metric == 'rmse'

    @property
    def is_wide(self) -> bool:
        return self.table.shape[1] >= WIDE

    @property
    def num_outputs(self) -> int:
        return 1 if self.is_regression else int(self.y_train.max()) + 1

    def targets(self) -> np.ndarray:
        """The training labels, in the shape of a prediction."""
        if self.is_regression:
            return self.y_train[:, None]
        return np.eye(self.num_outputs, dtype=np.float32)[self.y_train]

    def numbers(self) -> np.ndarray:
        """The features, common categories one-hot, gaps filled and marked."""
        table = self.table.copy(deep=False)
        for name in table.select_dtypes('category'):
            column = table[name].astype(str)
            common = column.value_counts().index[:MAX_CATEGORIES]
            table[name] = column.where(column.isin(common))
        table = pd.get_dummies(table).astype(np.float32)
        gappy = table.loc[:, table.isna().any()]
        blocks = [table.fillna(gappy.median()), gappy.isna()]
        return np.hstack(blocks).astype(np.float32)

    def degrees(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr)

    def val_error(self, on_val: np.ndarray) -> float:
        """The metric on the validation nodes, signed so that less is best."""
        value = score(self.metric, self.y_val, on_val)
        return value if self.is_regression else -value

    def kernel(self, symmetric: bool = False) -> scipy.sparse.csr_array:
        """D^-1 A, or D^-1/2 A D^-1/2. An isolated node keeps its value."""
        degrees = self.degrees()
        diagonal = scipy.sparse.diags_array
        adjacency = self.adjacency + diagonal((degrees == 0).astype(float))
        scale = diagonal(np.maximum(degrees, 1) ** -0.5)
        if symmetric:
            return (scale @ adjacency @ scale).tocsr().astype(np.float32)
        return (scale @ scale @ adjacency).tocsr().astype(np.float32)
