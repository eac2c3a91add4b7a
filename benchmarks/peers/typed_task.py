"""What a peer is given of a typed graph, and how its answer is scored."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn import metrics
from torch_geometric.data import Data, HeteroData

from benchmarks.peers.task import MAX_CATEGORIES


def score(metric: str, y: np.ndarray, answer: np.ndarray) -> float:
    """Of classes, yes/no answers or values, and not of probabilities."""
    if metric == 'r2':
        return metrics.r2_score(y, answer)
    if metric == 'accuracy':
        return metrics.accuracy_score(y, answer)
    average = metric.removeprefix('f1_')
    return metrics.f1_score(y, answer, average=average, zero_division=0)


def as_hetero(data: Data | HeteroData) -> HeteroData:
    if isinstance(data, HeteroData):
        return data
    edges = {key: data[key] for key in data.edge_attrs()}
    nodes = {key: value for key, value in data if key not in edges}
    return HeteroData({'node': nodes, ('node', 'to', 'node'): edges})


def predicted_type(data: HeteroData) -> str:
    return next(name for name, store in data.node_items() if 'y' in store)


def read_x(store: dict) -> scipy.sparse.csr_array:
    """A node type's ``x``, which has no columns if there is none."""
    if 'x' not in store:
        return scipy.sparse.csr_array((store.num_nodes, 0), dtype=np.float32)
    x = store.x if scipy.sparse.issparse(store.x) else store.x.to_dense()
    return scipy.sparse.csr_array(x, dtype=np.float32)


class Step(NamedTuple):
    """One way along a relation: ``target`` nodes read ``source`` nodes."""

    source: str
    name: str
    target: str
    ends: np.ndarray
    edge_attr: np.ndarray | None


@dataclass(frozen=True)
class TypedTask:
    """A typed graph, whose test labels are zeroed.

    Args:
        tables: Each node type's columns.
        x: Each node type's matrix.
        steps: Each relation, both ways. One within a type is undirected.
        y: Class ids ``[N]``, or yes/no answers or values ``[N, T]``.
        metric: ``'r2'`` for values, else ``'accuracy'`` or ``'f1_macro'``.
    """

    tables: dict[str, pd.DataFrame]
    x: dict[str, scipy.sparse.csr_array]
    steps: list[Step]
    predicted: str
    y: np.ndarray
    train: np.ndarray
    val: np.ndarray
    metric: str

    @classmethod
    def from_data(cls, data: Data | HeteroData, metric: str) -> 'TypedTask':
        data = as_hetero(data)
        tables, x, steps = {}, {}, []
        for name, store in data.node_items():
            empty = pd.DataFrame(index=range(store.num_nodes))
            table = store.get('table', empty)
            types = store.get('column_types', {})
            text = [c for c in table if types.get(c, 'number') != 'number']
            tables[name] = table.astype(dict.fromkeys(text, 'category'))
            x[name] = read_x(store)
        for (source, name, target), store in data.edge_items():
            ends, attr = store.edge_index.numpy(), store.get('edge_attr')
            attr = None if attr is None else attr.numpy()
            if source == target:
                ends = np.hstack([ends, ends[::-1]])
                attr = None if attr is None else np.vstack([attr, attr])
            else:
                back = ends[::-1].copy()
                steps.append(Step(target, f'rev_{name}', source, back, attr))
            steps.append(Step(source, name, target, ends, attr))
        rows = data[predicted := predicted_type(data)]
        y = torch.zeros_like(rows.y)
        known = rows.train_mask | rows.val_mask
        y[known] = rows.y[known]
        y = y.long() if y.dim() == 1 else y.float()
        train, val = (
            np.flatnonzero(mask.numpy())
            for mask in (rows.train_mask, rows.val_mask)
        )
        return cls(tables, x, steps, predicted, y.numpy(), train, val, metric)

    @property
    def is_regression(self) -> bool:
        return self.metric == 'r2'

    def targets(self) -> np.ndarray:
        """``y`` in the shape of a prediction."""
        if self.y.ndim == 1:
            return np.eye(self.y.max() + 1, dtype=np.float32)[self.y]
        return self.y

    def numbers(self, name: str) -> np.ndarray:
        """A type's columns, standardised, with common categories one-hot."""
        blocks = [np.zeros((len(self.tables[name]), 0))]
        for _, column in self.tables[name].items():
            if column.dtype == 'category':
                common = column.value_counts().index[:MAX_CATEGORIES]
                blocks.append(pd.get_dummies(column)[common])
            else:
                scaled = (column - column.mean()) / column.std()
                blocks.append(scaled.fillna(0).clip(-5, 5).to_frame())
        return np.hstack(blocks).astype(np.float32)

    def mean_over(
        self, step: Step, weights: np.ndarray | None = None
    ) -> scipy.sparse.csr_array:
        """The matrix that takes means of (weighted) sources at each target."""
        sources, targets = step.ends
        share = 1 / np.bincount(targets)[targets]
        return scipy.sparse.csr_array(
            (
                share if weights is None else share * weights,
                (targets, sources),
            ),
            shape=[len(self.tables[x]) for x in (step.target, step.source)],
            dtype=np.float32,
        )

    def decide(self, prediction: np.ndarray) -> np.ndarray:
        """A yes/no target takes the threshold of its best validation F1."""
        if self.is_regression:
            return prediction
        if self.y.ndim == 1:
            return prediction.argmax(1)
        chances, y = prediction[self.val], self.y[self.val]
        order = np.argsort(-chances, axis=0)
        hits = np.take_along_axis(y, order, 0).cumsum(0)
        f1 = 2 * hits / (np.arange(1, len(y) + 1)[:, None] + y.sum(0))
        columns = np.arange(y.shape[1])
        return prediction >= chances[order[f1.argmax(0), columns], columns]

    def val_score(self, prediction: np.ndarray) -> float:
        answer = self.decide(prediction)[self.val]
        return score(self.metric, self.y[self.val], answer)
