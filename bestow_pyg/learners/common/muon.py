"""Muon (Jordan et al. 2024), for weights with a leading axis of copies."""

from typing import Literal

import torch
from torch import Tensor

from bestow_pyg.learners.common.precision import training_dtype

OptimizerName = Literal['adamw', 'muon']

_MIN_SIDE = 16
_MOMENTUM = 0.9
# The root mean square of an update, which is then about that of AdamW's.
_UPDATE_SIZE = 0.3
_NUM_ITERATIONS = 4
_QUINTIC = 3.4445, -4.775, 2.0315


class Optimizer:
    """AdamW or, for the matrices under ``'muon'``, orthogonalised momentum.

    Muon's steps cost more, and far fewer of them reach the same loss.
    ``torch.optim.Muon`` takes no batch of matrices.
    """

    def __init__(
        self,
        name: OptimizerName,
        weights: list[Tensor],
        weight_decay: float,
        betas: tuple[float, float],
    ) -> None:
        self._momenta = {
            weight: torch.zeros_like(weight)
            for weight in weights
            if name == 'muon'
            and weight.ndim > 1
            and min(weight.shape[-2:]) >= _MIN_SIDE
        }
        self._weight_decay = weight_decay
        for weight in weights:
            weight.requires_grad_()
        self._adamw = torch.optim.AdamW(
            [weight for weight in weights if weight not in self._momenta],
            betas=betas,
            weight_decay=weight_decay,
            fused=True,
        )

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies the gradients, and clears them."""
        self._adamw.param_groups[0]['lr'] = rate
        self._adamw.step()
        self._adamw.zero_grad()
        for weight, momentum in self._momenta.items():
            grad, weight.grad = weight.grad, None
            assert grad is not None
            momentum.lerp_(grad, 1 - _MOMENTUM)
            update = orthogonalised(grad.lerp_(momentum, _MOMENTUM))
            size = _UPDATE_SIZE * max(weight.shape[-2:]) ** 0.5
            weight.mul_(1 - rate * self._weight_decay)
            weight.add_(update, alpha=-rate * size)


def check_optimizer(name: str) -> None:
    if name not in ('adamw', 'muon'):
        raise ValueError(
            f"Expected optimizer to be 'adamw' or 'muon', but got {name!r}."
        )


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values moved near 1, by Newton-Schulz."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-20)
    x = x.reshape(-1, *x.shape[-2:])
    x, (a, b, c) = x.to(training_dtype(x.device, x.shape[1])), _QUINTIC
    for _ in range(_NUM_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.view(matrices.shape)
