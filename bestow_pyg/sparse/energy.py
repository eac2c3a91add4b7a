"""The energy g |Y - X|^2 + lam tr(Y' L Y), and the step that descends it."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

Normalization = Literal['sym', 'rw'] | None
Scale = float | Tensor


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
        """From each node's summed weights, and its added self-loop."""
        degree = incoming + loops
        if normalization is None:
            return cls(incoming, 1.0, 1.0, degree)
        degree = torch.where(degree > 0, degree, outgoing)
        degree = torch.where(degree > 0, degree, 1.0)
        if normalization == 'rw':
            return cls(incoming, degree.reciprocal(), 1.0, 1.0)
        scale = degree.rsqrt()
        return cls(incoming, scale, scale, 1.0)

    def step(
        self, lam: Scale, fidelity: Scale, step_size: Scale | None
    ) -> tuple[Scale, Scale, Scale, Scale]:
        """(p, q, r, s) of Y <- Y - a [(lam L + g I) Y - g X]."""
        if step_size is None:
            step_size = _inverse_or_zero(fidelity + lam * self.size)
        p = step_size * lam * self.left
        s = step_size * fidelity
        return p, self.right, 1 - s - p * self.right * self.degree, s


def _inverse_or_zero(value: Scale) -> Scale:
    if isinstance(value, Tensor):
        return (value > 0) / torch.where(value > 0, value, 1.0)
    return 1 / value if value > 0 else 0.0
