"""The two levels of localization, shared by every convolution.

Each returns one message an edge, and the mean squares of its scalings'
distance from 1 and of its shifts. Along an axis of length 2, index 0 is the
scaling and index 1 the shift.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter

from bestow_pyg.nn.localized import fused
from bestow_pyg.nn.localized.contexts import Contexts
from bestow_pyg.nn.localized.rows import Features, SparseRows, select_rows

SLOPE = 0.2


def leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, SLOPE)


def project(x: Features, weight: Tensor) -> Tensor:
    """``x @ weight``, for a weight of any trailing shape."""
    if isinstance(x, SparseRows):
        return x @ weight
    return (x @ weight.flatten(1)).unflatten(1, weight.shape[1:])


def he_normal_(weight: Tensor, fan_in: int) -> None:
    torch.nn.init.normal_(weight, std=(2 / fan_in) ** 0.5)


class NodeLevel(Module):
    r"""Scales and shifts the weights by the target's context.

    The local weights are never built: :math:`W_v h_u = W (a_v \odot h_u) +
    b_v \cdot h_u`. Below full rank, :math:`a_v` and :math:`b_v` are decoded
    by ``up`` from a short code of the context.
    """

    def __init__(self, in_channels: int, heads: int, rank: int) -> None:
        super().__init__()
        shape = (in_channels, heads, 2, min(rank, in_channels))
        self.down = Parameter(torch.empty(shape))
        self.up = Parameter(torch.empty(shape)) if rank < in_channels else None

    def reset_parameters(self) -> None:
        he_normal_(self.down, self.down.size(0))
        if self.up is not None:
            he_normal_(self.up, self.up.size(-1))

    def factors(self, x: Features, contexts: Contexts) -> Tensor:
        """``a_v - 1`` and ``b_v``, as [targets, heads, 2, in_channels]."""
        if isinstance(x, SparseRows) or self.up is not None:
            code = contexts.mean(project(x, self.down))
        else:
            code = project(contexts.mean(x), self.down)
        if self.up is not None:
            code = torch.einsum('vhsr,jhsr->vhsj', code, self.up)
        return leaky(code)

    def forward(
        self, x: Features, contexts: Contexts, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        if isinstance(x, SparseRows) and self.up is not None:
            code = contexts.mean(project(x, self.down))
            if x.is_fusible and fused.applies(code):
                constants = (contexts.ptr, contexts.source, *x.parts)
                return fused.LocalProduct.apply(
                    constants, weight, code, self.up
                )
            return _sparse_product(x, contexts, weight, code, self.up)
        x = x.to_dense() if isinstance(x, SparseRows) else x
        factors = self.factors(x, contexts)
        scale, shift = contexts.at_targets(factors).unbind(2)
        h = contexts.at_sources(x).unsqueeze(1)
        message = torch.einsum('ehj,jhi->ehi', h.addcmul(h, scale), weight)
        message = message + (shift * h).sum(-1, keepdim=True)
        return message, factors.square().mean((0, 1, 3))


def _sparse_product(
    x: SparseRows, contexts: Contexts, weight: Tensor, code: Tensor, up: Tensor
) -> tuple[Tensor, Tensor]:
    """The node level on sparse features, by torch's operators alone."""
    ptr, entries = select_rows(x.ptr, contexts.source)
    target = contexts.target.repeat_interleave(ptr.diff())
    used, slot = (target * x.width + x.col[entries]).unique(
        return_inverse=True
    )
    v, j = used // x.width, used % x.width
    factors = leaky((code[v] * up[j]).sum(-1))
    local = weight[j] * (1 + factors[..., :1]) + factors[..., 1:]
    message = SparseRows(ptr, slot, x.value[entries], len(used)) @ local
    count = max(len(used) * weight.size(1), 1)
    return message, factors.square().sum((0, 1)) / count


class EdgeLevel(Module):
    """Scales and shifts each message by its two ends, or its target alone."""

    def __init__(
        self, in_channels: int, width: int, *, target_only: bool
    ) -> None:
        super().__init__()
        shape = (in_channels, 2, width)
        self.target = Parameter(torch.empty(shape))
        self.source = None if target_only else Parameter(torch.empty(shape))

    def reset_parameters(self) -> None:
        halves = list(self.parameters())
        for half in halves:
            he_normal_(half, len(halves) * half.size(0))

    def forward(
        self, x: Features, contexts: Contexts, message: Tensor
    ) -> tuple[Tensor, Tensor]:
        by_target = project(x[: contexts.num_targets], self.target)
        if self.source is None:
            by_source = by_target.new_zeros(x.shape[0], *by_target.shape[1:])
        else:
            by_source = project(x, self.source)
        flat = message.flatten(1)
        if fused.applies(flat, by_target):
            out, squares = fused.Modulate.apply(
                (contexts.ptr, contexts.source), flat, by_target, by_source
            )
        else:
            factors = leaky(
                contexts.at_targets(by_target) + contexts.at_sources(by_source)
            )
            out = flat * (1 + factors[:, 0]) + factors[:, 1]
            squares = factors.square().mean((0, 2))
        return out.view_as(message), squares
