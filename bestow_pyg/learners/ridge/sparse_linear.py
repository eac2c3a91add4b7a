"""Ridge regression on sparse rows: TF-IDF, or amounts as they came."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.ridge import Affine, calibrated
from bestow_pyg.utils.storable import storable

_CALIBRATION_STRIDE = 5


@storable('learner.sparse_linear')
@dataclass(frozen=True)
class SparseLinear(Learner):
    """Ridge regression on TF-IDF rows, which stay sparse throughout.

    Args:
        alpha: The penalty, for rows of length 1.
    """

    alpha: float = 1.0

    name: ClassVar = 'sparse_linear'
    thread_safe: ClassVar = True
    screening: ClassVar = 'unless_named'
    general: ClassVar = False
    block: ClassVar[str] = 'x'

    def lacks(self, shape: Shape) -> str | None:
        return None if shape.has_sparse else 'a wide, sparse data.x'

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'SparseLinearModel':
        x = _sparse_rows(training_set.rows, self.block)[
            training_set.train_mask
        ]
        targets = training_set.targets[training_set.train_mask]
        counts = training_set.sample_weight(training_set.train_mask)
        weight, bias = self._solve(x, targets, counts)
        if not training_set.num_classes:
            return SparseLinearModel(self.block, Affine(weight, bias))
        # Training scores are overconfident, so calibration uses held-out rows.
        rows = torch.arange(len(targets), device='cpu')
        held = rows % _CALIBRATION_STRIDE == 0
        trial = self._solve(
            x[~held.numpy()],
            targets[~held],
            weights_at(counts, ~held.numpy()),
        )
        scores = as_tensor(x[held.numpy()] @ trial[0].numpy()) + trial[1]
        affine = calibrated(weight, bias, scores, targets[held])
        return SparseLinearModel(self.block, affine)

    def _solve(
        self,
        x: scipy.sparse.csr_array,
        targets: Tensor,
        sample_weight: np.ndarray | None,
    ) -> tuple[Tensor, Tensor]:
        # Only the order of the classes' scores needs to be right.
        tolerance = 1e-2 if targets.shape[1] > 1 else 1e-3
        ridge = Ridge(self.alpha, solver='sparse_cg', tol=tolerance)
        ridge.fit(x, targets.numpy(), sample_weight)
        weight = as_tensor(ridge.coef_).float().reshape(-1, x.shape[1]).T
        return weight.contiguous(), as_tensor(ridge.intercept_).float()

    def seconds(self, shape: Shape) -> float:
        return 1e-5 * shape.num_train * shape.outputs * shape.num_copies


@storable('learner.text')
@dataclass(frozen=True)
class Text(SparseLinear):
    """TF-IDF of the nodes' text under a linear model. Needs no download."""

    name: ClassVar = 'text'
    block: ClassVar = 'tf-idf'

    def lacks(self, shape: Shape) -> str | None:
        return None if shape.has_text else 'data.text or a text column'


@storable('learner.sparse_amounts')
@dataclass(frozen=True)
class SparseAmounts(SparseLinear):
    """Ridge regression on a wide, sparse ``x`` as it came.

    TF-IDF gives every row the same length, which suits words and loses the
    size of amounts.

    Args:
        alpha: The least penalty, for columns of variance 1. Larger ones are
            tried on a fifth of the rows.
    """

    name: ClassVar = 'sparse_amounts'
    block: ClassVar = 'x amounts'

    def lacks(self, shape: Shape) -> str | None:
        return (
            None if shape.has_amounts else 'a wide, sparse data.x of amounts'
        )

    def _solve(
        self,
        x: scipy.sparse.csr_array,
        targets: Tensor,
        sample_weight: np.ndarray | None,
    ) -> tuple[Tensor, Tensor]:
        scaler = StandardScaler(with_mean=False)
        x = scaler.fit_transform(x)
        held = np.arange(len(targets)) % _CALIBRATION_STRIDE == 0
        alpha, least = self.alpha, np.inf
        # The largest penalty comes first, since a small one is slow to solve.
        for trial in self.alpha * 10.0 ** np.arange(5, -1, -1):
            if held.all():
                break
            weight, bias = SparseLinear(trial)._solve(
                x[~held],
                targets[~held],
                weights_at(sample_weight, ~held),
            )
            answers = as_tensor(x[held] @ weight.numpy()) + bias
            error = float((answers - targets[held]).square().mean())
            if error > least:
                break
            alpha, least = trial, error
        weight, bias = SparseLinear(alpha)._solve(x, targets, sample_weight)
        return weight / as_tensor(scaler.scale_).float()[:, None], bias


@storable('model.sparse_linear')
@dataclass(frozen=True, eq=False)
class SparseLinearModel:
    block: str
    affine: Affine

    def predict(self, rows: Rows) -> Tensor:
        product = _sparse_rows(rows, self.block) @ self.affine.weight.numpy()
        return self.affine.finish(torch.from_numpy(product))[:, None]


def _sparse_rows(rows: Rows, name: str) -> scipy.sparse.csr_array:
    block = next(b for b in rows.blocks if b.name == name and not b.is_dense)
    return block.take(rows.index)
