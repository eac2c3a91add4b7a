"""The energy g |Y - X|^2 + lam tr(Y' L Y), and the step that descends it."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

Normalization = Literal['sym', 'rw'] | None
Scale = float | Tensor
Scales = tuple[Scale, Scale, Scale, Scale]


class Laplacian(NamedTuple):
    """L = diag(left) (diag(degree) - A) diag(right).

    Added self-loops cancel in D - A, so they change the two scales alone.
    ``size`` bounds L's diagonal, and half of its spectrum.
    """

    degree: Tensor
    left: Scale
    right: Scale
    size: Scale

    @classmethod
    def of(
        cls,
        incoming: Tensor,
        outgoing: Tensor,
        loops: Scale,
        normalization: Normalization,
    ) -> 'Laplacian':
        """The Laplacian, given each node's summed weights and added loop."""
        degree = incoming + loops
        if normalization is None:
            return cls(incoming, 1.0, 1.0, degree)
        degree = torch.where(degree > 0, degree, outgoing)
        degree = torch.where(degree > 0, degree, 1.0)
        if normalization == 'rw':
            return cls(incoming, degree.reciprocal(), 1.0, 1.0)
        scale = degree.rsqrt()
        return cls(incoming, scale, scale, 1.0)

    def plus_identity(self, identity: float, factor: Scale) -> Scales:
        """(p, q, r, s) of Y <- (identity I + factor L) Y."""
        p = factor * self.left
        return -p, self.right, identity + p * self.right * self.degree, 0.0

    def jacobi(self, lam: Scale, fidelity: Scale) -> Scale:
        """Each node's own step size, which is stable on any graph."""
        return _inverse_or_zero(fidelity + lam * self.size)

    @torch.no_grad()
    def stable_step_size(self, lam: Scale, fidelity: Scale) -> float:
        """The largest single step size that cannot diverge."""
        size = self.size
        if isinstance(size, Tensor):
            size = size.max() if len(size) else 0.0
        bound = float(fidelity + 2 * lam * size)
        return 2 / bound if bound > 0 else float('inf')

    def step(
        self, lam: Scale, fidelity: Scale, step_size: Scale | None
    ) -> Scales:
        """(p, q, r, s) of Y <- Y - a [(lam L + g I) Y - g X]."""
        if step_size is None:
            step_size = self.jacobi(lam, fidelity)
        p = step_size * lam * self.left
        s = step_size * fidelity
        return p, self.right, 1 - s - p * self.right * self.degree, s


def _inverse_or_zero(value: Scale) -> Scale:
    if isinstance(value, Tensor):
        return (value > 0) / torch.where(value > 0, value, 1.0)
    return 1 / value if value > 0 else 0.0
