"""The affine step that every kind of propagation is an instance of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from bestow_pyg.sparse import numba_backend, torch_backend
from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.energy import Laplacian, Normalization, Scale


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """The step Y <- diag(p) A diag(q) Y + diag(r) Y + diag(s) X.

    Each of ``p``, ``q``, ``r`` and ``s`` is a number, or a tensor with one
    number a node. Nothing here records gradients.
    """

    adjacency: Adjacency
    p: Scale
    q: Scale
    r: Scale
    s: Scale
    backend: str = 'auto'

    @classmethod
    def energy(
        cls,
        adjacency: Adjacency,
        *,
        lam: float,
        normalization: Normalization,
        add_self_loops: bool = False,
        fidelity: float | None = None,
        step_size: float | None = None,
    ) -> 'Operator':
        """The descent step of :class:`~bestow_pyg.EnergyPropagation`."""
        loops = adjacency.lacks_loop if add_self_loops else 0.0
        laplacian = Laplacian.of(
            adjacency.row_sums, adjacency.column_sums, loops, normalization
        )
        fidelity = 1 - lam if fidelity is None else fidelity
        return cls(adjacency, *laplacian.step(lam, fidelity, step_size))

    def vectors(self, dtype: torch.dtype) -> list[Tensor]:
        """``p``, ``q``, ``r`` and ``s``, each of shape ``[N]``."""
        return [
            torch.as_tensor(scale, dtype=dtype, device=self.adjacency.device)
            .detach()
            .expand(self.adjacency.num_nodes)
            .contiguous()
            for scale in (self.p, self.q, self.r, self.s)
        ]

    def run(self, x: Tensor, num_steps: int) -> Tensor:
        """Y after ``num_steps`` from Y = X, in the dtype of ``x``."""
        return next(self.iterate(x, [num_steps]))

    def iterate(self, x: Tensor, steps: Sequence[int]) -> Iterator[Tensor]:
        """A new tensor with Y after each of ``steps``, in one pass."""
        self.adjacency.check_rows(x)
        if any(b <= a for a, b in pairwise([-1, *steps])):
            raise ValueError(
                f'Expected steps to ascend from 0 or more, but got {steps}'
            )
        x = x.detach()
        trivial = [count for count in steps if count == 0 or x.numel() == 0]
        for _ in trivial:
            yield x.clone()
        if steps := steps[len(trivial) :]:
            fused = x.is_cpu and self.backend != 'torch'
            backend = numba_backend if fused else torch_backend
            yield from backend.iterate(self, x, steps)
