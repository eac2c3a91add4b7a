"""Ridge regression of every copy, from one kernel where rows are few."""

import torch
from torch import Tensor

from bestow_pyg.data.targets.link import Link
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.common.ridge import (
    Affine,
    Ridge,
    fit_labels,
    penalties,
    tuned,
)

_MIN_ROWS = 200


def fit_copies(
    x: Tensor,
    labels: Tensor,
    held_out: Tensor,
    link: Link,
    alpha: float | None = None,
    weights: Tensor | None = None,
) -> list[Affine]:
    """:func:`fit_labels` without each column of ``held_out``."""
    is_plain = (
        alpha is None
        and not labels.isnan().any()
        and (weights is None or bool(weights.min() > 0))
    )
    fewest = int((~held_out).sum(0).min())
    # The inverses for all penalties cost about two eigendecompositions.
    pays = held_out.shape[1] * min(fewest, x.shape[1]) ** 3 > 2 * len(x) ** 3
    if is_plain and pays and fewest >= _MIN_ROWS:
        weights = x.new_ones(len(x)) if weights is None else weights
        ridges = _dual_ridges(x, link.targets(labels), held_out, weights)
        return [tuned(ridge, link) for ridge in ridges]
    return [
        fit_labels(x[at], labels[at], link, alpha, weights_at(weights, at))
        for at in ~held_out.T
    ]


class _DualRidge(Ridge):
    """One copy's solutions, as coefficients of its rows.

    Attributes:
        coefficients: ``[n, C]``, by penalty.
        residuals: The same of each row's error, when fitted without it.
    """

    def __init__(
        self, x: Tensor, targets: Tensor, weights: Tensor, alphas: list[float]
    ) -> None:
        self.total = weights.sum()
        self.x_mean = weights @ x / self.total
        self.y_mean = weights @ targets / self.total
        self.x, self.alphas = x, alphas
        self.sample, self.sample_weights = targets.double(), weights[:, None]
        self.coefficients: dict[float, Tensor] = {}
        self.residuals: dict[float, Tensor] = {}

    def solve(self, alpha: float | Tensor) -> tuple[Tensor, Tensor]:
        chosen = self.sample.new_zeros(self.sample.shape[1]) + alpha
        columns = enumerate(chosen.tolist())
        found = [self.coefficients[each][:, place] for place, each in columns]
        weight = (self.x.double().T @ torch.stack(found, dim=1)).float()
        return weight, self.y_mean - self.x_mean @ weight

    def left_out(self, alpha: float) -> Tensor:
        return self.sample - self.residuals[alpha]


def _dual_ridges(
    x: Tensor, targets: Tensor, held_out: Tensor, weights: Tensor
) -> list[_DualRidge]:
    """A ridge without each column of ``held_out``. Weights are positive.

    A penalty takes one inverse for all copies. A Schur complement then takes
    a copy's held-out rows out of it, with no use of their labels.
    """
    root = weights.double().sqrt()[:, None]
    unit, centred = root / root.norm(), x * root
    centred -= unit @ (unit.T @ centred)
    kernel = centred @ centred.T
    alphas = penalties(float(x.var(0, correction=0).sum()))
    copies = [
        _DualRidge(x[~held], targets[~held], weights[~held], alphas)
        for held in held_out.T
    ]
    identity = torch.eye(len(x), dtype=kernel.dtype, device=x.device)
    for alpha in alphas:
        factor = torch.linalg.cholesky(kernel.add(identity, alpha=alpha))
        # The last term leaves the intercept without a penalty.
        inverse = torch.cholesky_inverse(factor).addmm_(
            unit, unit.T, alpha=-1 / alpha
        )
        for copy, held in zip(copies, held_out.T, strict=True):
            y = torch.zeros_like(targets, dtype=kernel.dtype)
            y[~held] = (copy.sample - copy.y_mean) * root[~held]
            block = inverse[held]
            block = torch.linalg.solve_triangular(
                torch.linalg.cholesky(block[:, held]), block, upper=False
            )
            dual = (inverse @ y - block.T @ (block @ y))[~held]
            kept = (inverse.diagonal() - block.square().sum(0))[~held, None]
            copy.coefficients[alpha] = dual * root[~held]
            copy.residuals[alpha] = dual / kept / root[~held]
    return copies
