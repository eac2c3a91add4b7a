"""Runs an affine step. Every kind of propagation here is such a step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from operator import methodcaller

import torch
from torch import Tensor

from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.backends import Backend, choose_stepper
from bestow_pyg.sparse.energy import Laplacian, Normalization
from bestow_pyg.sparse.step import AffineStep
from bestow_pyg.utils.workspace import current


@dataclass(frozen=True, eq=False, repr=False)
class Operator(AffineStep):
    """An :class:`AffineStep` that runs itself. It records no gradients."""

    backend: Backend = 'auto'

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

    @cached_property
    def transposed(self) -> 'Operator':
        """The step whose map of Y is the transpose of this one's."""
        adjacency = self.adjacency.transposed()
        return replace(self, adjacency=adjacency, p=self.q, q=self.p)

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
        x = x.detach() if x.requires_grad else x
        trivial = [count for count in steps if count == 0 or x.numel() == 0]
        for _ in trivial:
            yield x.clone()
        if not (steps := steps[len(trivial) :]):
            return
        states: Iterator[Tensor]
        if gpu := self._streams_through(x):
            step = self.derived(_uploaded, gpu)
            states = map(methodcaller('cpu'), step.iterate(x.to(gpu), steps))
        else:
            states = choose_stepper(self.backend, x)(self, x).iterate(x, steps)
        del x  # A caller that lets go of it too gets its memory back.
        yield from states

    def _streams_through(self, x: Tensor) -> torch.device | None:
        """The GPU that has room for a fit's graph and this panel, if any."""
        space = current()
        if space.gpu is None or not (x.is_cpu and self.adjacency.is_simple):
            return None
        fits = x.dtype == torch.float32 and x.numel() <= space.gpu_cells
        return space.gpu if fits else None


def _uploaded(step: Operator, gpu: torch.device) -> Operator:
    p, q, r, s = [
        x.to(gpu, torch.float32) if isinstance(x, Tensor) else x
        for x in step.scales
    ]
    return Operator(step.adjacency.uploaded(gpu), p, q, r, s)
