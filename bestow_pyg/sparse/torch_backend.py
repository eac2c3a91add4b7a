"""The step as torch's sparse CSR product, on any device."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from bestow_pyg.sparse.operator import Operator


def iterate(
    operator: 'Operator', x: Tensor, steps: Sequence[int]
) -> Iterator[Tensor]:
    """Y after each of ``steps``, which ascend from 1 or more."""
    dtype = torch.promote_types(x.dtype, torch.float32)
    matrix = operator.adjacency.to_torch(dtype)
    p, q, r, s = (vector[:, None] for vector in operator.vectors(dtype))
    y, done = x, 0
    for count in steps:
        with torch.autocast(x.device.type, enabled=False):
            for _ in range(count - done):
                y = (matrix @ (q * y)).mul_(p).addcmul_(r, y).addcmul_(s, x)
        done = count
        yield y.to(x.dtype, copy=count < steps[-1])
