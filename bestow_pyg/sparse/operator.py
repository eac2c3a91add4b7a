"""The affine step that every kind of propagation is an instance of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.backends import Backend, choose_stepper
from bestow_pyg.sparse.energy import Laplacian, Normalization, Scale, Scales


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
    backend: Backend = 'auto'
    _derived: dict = field(default_factory=dict, init=False)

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

    @property
    def scales(self) -> Scales:
        return self.p, self.q, self.r, self.s

    @cached_property
    def transposed(self) -> 'Operator':
        """The step whose map of Y is the transpose of this one's."""
        adjacency = self.adjacency.transposed()
        return Operator(
            adjacency, self.q, self.p, self.r, self.s, self.backend
        )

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
            stepper = choose_stepper(self.backend, x)
            yield from stepper(self, x).iterate(x, steps)
