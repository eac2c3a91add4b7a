"""Random forests and extra trees, kept as plain arrays."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from torch import Tensor

from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, TrainingSet, as_prediction
from bestow_pyg.learners.common.encoder import Encoder, level_budget
from bestow_pyg.sparse.jit import kernel
from bestow_pyg.utils.storable import storable

_TREES_PER_ROUND = 10
_ROWS_IN_STEP = 16


@storable('learner.random_forest')
@dataclass(frozen=True)
class RandomForest(Learner):
    """scikit-learn's random forest, on values or on one-hot classes.

    Args:
        min_leaf: The fewest rows in a leaf. ``None`` grows with the rows.
        max_labels: A preset leaves the forest out where more nodes train.
    """

    num_trees: int = 100
    min_leaf: int | None = None
    max_labels: int | None = None

    name: ClassVar = 'random_forest'
    thread_safe: ClassVar = True
    cost: ClassVar = 'heavy'
    screening: ClassVar = 'allowed'
    forest: ClassVar[str] = 'RandomForestRegressor'

    def lacks(self, shape: Shape) -> str | None:
        if self.max_labels is None or shape.num_train <= self.max_labels:
            return None
        return f'a training set of at most {self.max_labels} nodes'

    def suits(self, shape: Shape) -> bool:
        # Its time grows with the targets, and what it adds does not.
        cells = shape.num_train * shape.num_targets
        return self.max_labels is None or cells <= 3 * self.max_labels

    def shares_targets(self, has_gaps: bool) -> bool:
        return not has_gaps

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'ForestModel':
        from sklearn import ensemble

        encoder = Encoder.fit(
            training_set.rows,
            scaled=False,
            max_levels=level_budget(len(training_set.rows)),
        )
        x = encoder(training_set.rows).numpy()[training_set.train_mask]
        # A split reads one column of many rows.
        x = np.asfortranarray(x)
        y = training_set.targets.numpy()[training_set.train_mask]
        weights = training_set.sample_weight(training_set.train_mask)
        forest = getattr(ensemble, self.forest)(
            min_samples_leaf=self.min_leaf
            or int(np.clip(len(x) // 500, 1, 5)),
            max_features=min(2 / x.shape[1] ** 0.5, 1.0),
            random_state=training_set.seed,
            n_jobs=1,
            warm_start=True,
        )
        for start in range(0, self.num_trees, _TREES_PER_ROUND):
            forest.n_estimators = min(start + _TREES_PER_ROUND, self.num_trees)
            forest.fit(x, y[:, 0] if y.shape[1] == 1 else y, weights)
            if training_set.timer.expired():
                break
        trees = [tree.tree_ for tree in forest.estimators_]
        nodes = [
            np.column_stack([t.feature, t.children_left, t.children_right])
            for t in trees
        ]
        return ForestModel(
            encoder,
            np.cumsum([0] + [tree.node_count for tree in trees[:-1]]),
            np.concatenate(nodes).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(
                [t.value[:, :, 0] for t in trees], dtype=np.float32
            ),
        )

    def bytes(self, shape: Shape) -> int:
        nodes = self.num_trees * shape.num_train // 2
        kept = nodes * (20 + 4 * shape.outputs) * shape.num_copies
        return super().bytes(shape) + kept + nodes * (64 + 8 * shape.outputs)


@storable('learner.extra_trees')
@dataclass(frozen=True)
class ExtraTrees(RandomForest):
    """scikit-learn's extremely randomised trees."""

    name: ClassVar = 'extra_trees'
    forest: ClassVar = 'ExtraTreesRegressor'


@storable('model.forest')
@dataclass(frozen=True, eq=False)
class ForestModel:
    """``nodes`` holds each node's column and children, tree after tree."""

    encoder: Encoder
    roots: np.ndarray
    nodes: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    def predict(self, rows: Rows) -> Tensor:
        x = self.encoder(rows).cpu().numpy()
        total = np.zeros((len(x), self.values.shape[1]))
        trees = self.roots, self.nodes, self.thresholds, self.values
        _descend(x, *trees, np.empty(_ROWS_IN_STEP, np.int64), total)
        return as_prediction(total / len(self.roots))


@partial(kernel, checks_bounds=True)
def _descend(
    x: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    reached: np.ndarray,
    total: np.ndarray,
) -> None:
    # A few rows go down each tree in step. They stay in the cache, and the
    # processor overlaps their reads.
    for start in range(0, len(x), _ROWS_IN_STEP):
        count = min(_ROWS_IN_STEP, len(x) - start)
        for root in roots:
            for row in range(count):
                reached[row] = root
            moving = True
            while moving:
                moving = False
                for row in range(count):
                    node = reached[row]
                    value = x[start + row, max(nodes[node, 0], 0)]
                    child = nodes[node, 1 + (value > thresholds[node])]
                    reached[row] = root + child if child > 0 else node
                    moving |= child > 0
            for row in range(count):
                for column in range(values.shape[1]):
                    total[start + row, column] += values[reached[row], column]
