"""Solves K Y = B, where one step of an operator multiplies by K."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bestow_pyg.sparse.autograd import as_column, run_steps
from bestow_pyg.sparse.edges import Edges
from bestow_pyg.sparse.energy import Scale
from bestow_pyg.sparse.operator import Operator


@dataclass(frozen=True)
class System:
    """The matrix K, and the settings of its iterative solver.

    Attributes:
        operator: The operator whose step is Y <- K Y.
        preconditioner: Scales for which Y <- Y + scale (B - K Y) converges.
        metric: Positive node scales that make K symmetric wherever A is.
        tol: The residual to reach in each column, as a share of that of B.
        max_steps: How many products to try before warning.
    """

    operator: Operator
    preconditioner: Scale
    metric: Scale
    tol: float
    max_steps: int

    def solve(self, edges: Edges | None, b: Tensor) -> Tensor:
        """Y, differentiable without storing the iterations."""
        with torch.no_grad():
            y = self._iterate(b)
        if not torch.is_grad_enabled():
            return y
        # dY = K^-1 d(B - K Y), with Y held fixed on the right.
        (product,) = run_steps(self.operator, edges, y, [1])
        return _Implicit.apply(self, y, b - product)

    def _iterate(self, b: Tensor) -> Tensor:
        scale = as_column(self.preconditioner, b.dtype)
        metric = as_column(self.metric, b.dtype)
        conjugate = self.operator.adjacency.equals_transpose
        y, residual = b.clone(), b - self.operator.run(b, 1)
        size = b.norm(dim=0)
        direction, previous = torch.zeros_like(b), torch.ones_like(size)
        for _ in range(self.max_steps):
            if (residual.norm(dim=0) <= self.tol * size).all():
                return y
            update = scale * residual
            if conjugate:
                current = (metric * residual * update).sum(0)
                direction = update + _ratio(current, previous) * direction
                change = self.operator.run(direction, 1)
                length = _ratio(current, (metric * direction * change).sum(0))
                y.addcmul_(length, direction)
                residual.addcmul_(length, change, value=-1)
                previous = current
            else:
                y += update
                residual -= self.operator.run(update, 1)
        reached = _ratio(residual.norm(dim=0), size)
        if (reached > self.tol).any():
            warnings.warn(
                f'solve stopped after {self.max_steps} steps at a residual '
                f'of {float(reached.max()):.1e}, short of tol={self.tol}. '
                f'Raise max_steps, or lower lam',
                RuntimeWarning,
                stacklevel=2,
            )
        return y


class _Implicit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, system: System, y: Tensor, _: Tensor) -> Tensor:
        ctx.system = system
        return y.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        system = ctx.system
        adjoint = replace(
            system,
            operator=system.operator.transposed,
            metric=1 / system.metric,
        )
        return None, None, adjoint.solve(None, grad)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """Zero for a column that is already solved exactly."""
    return torch.where(bottom > 0, top / bottom, 0.0)
