"""The matrix and scales of one affine step, as the back ends read them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.energy import Scale, Scales


@dataclass(frozen=True, eq=False, repr=False)
class AffineStep:
    """The step Y <- diag(p) A diag(q) Y + diag(r) Y + diag(s) X.

    Each of ``p``, ``q``, ``r`` and ``s`` is a number, or a tensor with one
    number a node. A step that ``keeps_buffers`` may hold working memory from
    one run to the next.
    """

    adjacency: Adjacency
    p: Scale
    q: Scale
    r: Scale
    s: Scale
    keeps_buffers: bool = field(default=False, kw_only=True)
    _derived: dict = field(default_factory=dict, init=False)

    @property
    def scales(self) -> Scales:
        return self.p, self.q, self.r, self.s

    def vectors(self, dtype: torch.dtype) -> list[Tensor]:
        """The four scales, each of shape ``[N]``."""
        shape = (self.adjacency.num_nodes,)
        device = self.adjacency.device
        return [
            scale.detach().to(device, dtype).expand(shape).contiguous()
            if isinstance(scale, Tensor)
            else torch.full(shape, scale, dtype=dtype, device=device)
            for scale in self.scales
        ]

    def derived(self, build: Callable, *args: Any) -> Any:
        """``build(self, *args)``, kept for the next run."""
        if (build, args) not in self._derived:
            self._derived[build, args] = build(self, *args)
        return self._derived[build, args]
