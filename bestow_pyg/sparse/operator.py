"""Runs an affine step. Every kind of propagation here is such a step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from torch import Tensor

from bestow_pyg.sparse.adjacency import Adjacency
from bestow_pyg.sparse.backends import Backend, choose_stepper
from bestow_pyg.sparse.energy import Laplacian, Normalization
from bestow_pyg.sparse.step import AffineStep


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
        if steps := steps[len(trivial) :]:
            states = choose_stepper(self.backend, x)(self, x).iterate(x, steps)
            del x  # A caller that lets go of it too gets its memory back.
            yield from states
