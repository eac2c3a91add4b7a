"""Ridge regression of every copy, from one kernel where rows are few."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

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
_MAX_SINGLE_CONDITION = 500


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
    # The inverses cost about as much as one eigendecomposition.
    pays = held_out.shape[1] * min(fewest, x.shape[1]) ** 3 > len(x) ** 3
    if is_plain and pays and fewest >= _MIN_ROWS:
        kernel = _Kernel(x, x.new_ones(len(x)) if weights is None else weights)
        return [
            tuned(_DualRidge(kernel, link.targets(labels), held), link)
            for held in held_out.T
        ]
    return [
        fit_labels(x[at], labels[at], link, alpha, weights_at(weights, at))
        for at in ~held_out.T
    ]


class _Kernel:
    """The products of all rows, and an inverse for each penalty on demand."""

    def __init__(self, x: Tensor, weights: Tensor) -> None:
        self.x, self.weights = x, weights
        self.root = weights.sqrt()[:, None]
        self.alphas = penalties(float(x.var(0, correction=0).sum()))
        centred = x.double() * self.root
        self._unit = normalize(self.root.double(), dim=0)
        centred.addmm_(self._unit, self._unit.T @ centred, alpha=-1)
        self._products = centred @ centred.T
        self._size = float(self._products.norm())
        self._inverses: dict[float, Tensor] = {}

    def inverse(self, alpha: float) -> Tensor:
        """It takes the targets to the rows' coefficients."""
        if alpha not in self._inverses:
            is_stable = self._size < _MAX_SINGLE_CONDITION * alpha
            dtype = torch.float32 if is_stable else torch.float64
            matrix, unit = self._products.to(dtype, copy=True), self._unit
            matrix.diagonal().add_(alpha)
            matrix = torch.cholesky_inverse(torch.linalg.cholesky(matrix)).T
            # This leaves the intercept without a penalty.
            matrix.addmm_(unit.to(dtype), unit.to(dtype).T, alpha=-1 / alpha)
            self._inverses[alpha] = matrix
        return self._inverses[alpha]


class _DualRidge(Ridge):
    """One copy. A Schur complement takes its ``held`` rows out of an inverse.

    Their labels are never read. It tries penalties outwards from the middle
    ones, until each target's error has begun to rise.
    """

    def __init__(self, kernel: _Kernel, targets: Tensor, held: Tensor) -> None:
        self._kernel, self._held = kernel, held.nonzero()[:, 0]
        self._train = (~held).nonzero()[:, 0]
        weights, targets = kernel.weights[~held], targets[~held]
        self.total, self.sample_weights = weights.sum(), weights[:, None]
        self.y_mean = weights @ targets / self.total
        self.sample = targets.double()
        self._solutions: dict[float, tuple[Tensor, Tensor]] = {}

    def solve(self, alpha: float | Tensor) -> tuple[Tensor, Tensor]:
        chosen = self.sample.new_zeros(self.sample.shape[1]) + alpha
        columns = enumerate(chosen.tolist())
        found = [self._solution(each)[0][:, place] for place, each in columns]
        x = self._kernel.x.index_select(0, self._train)
        x_mean = self.sample_weights[:, 0] @ x / self.total
        weight = x.sub_(x_mean).T @ torch.stack(found, dim=1).float()
        return weight, self.y_mean - x_mean @ weight

    def left_out(self, alpha: float | None) -> tuple[Tensor, Tensor, Tensor]:
        every = self._kernel.alphas if alpha is None else [alpha]
        low, high = (len(every) - 1) // 2, len(every) // 2
        while True:
            alphas = every[low : high + 1]
            errors = torch.stack(
                [self._solution(x)[1].double() for x in alphas]
            )
            squares = (errors.square() * self.sample_weights).sum(1)
            best = (low + squares.argmin(0)).tolist()
            if 0 < low == min(best):
                low -= 1
            elif max(best) == high < len(every) - 1:
                high += 1
            else:
                return errors.new_tensor(alphas), self.sample - errors, squares

    def _solution(self, alpha: float) -> tuple[Tensor, Tensor]:
        """Each row's coefficients, and its error when fitted without it."""
        if alpha not in self._solutions:
            inverse, train = self._kernel.inverse(alpha), self._train
            root = self._kernel.root[train]
            y = inverse.new_zeros(len(inverse), self.sample.shape[1])
            y[train] = ((self.sample - self.y_mean) * root).to(y.dtype)
            block = inverse.index_select(0, self._held)
            factor = torch.linalg.cholesky(block.index_select(1, self._held))
            block = torch.linalg.solve_triangular(factor, block, upper=False)
            dual = (inverse @ y - block.T @ (block @ y))[train]
            kept = (inverse.diagonal() - block.square_().sum(0))[train, None]
            self._solutions[alpha] = dual * root, dual / kept / root
        return self._solutions[alpha]
