"""The CPU kernels as differentiable torch functions."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from bestow_pyg.nn.localized import kernels


def applies(*tensors: Tensor) -> bool:
    """Whether the kernels can take these; torch's operators take the rest."""
    return all(t.is_cpu and t.dtype == torch.float32 for t in tensors)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [t.contiguous().numpy() for t in tensors]


def _matrix(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _means(squares: list[float], count: int) -> Tensor:
    return torch.from_numpy(np.array(squares, np.float32) / count)


def keep_entries(csr: tuple[Tensor, ...], keep: Tensor) -> list[Tensor]:
    """The parts of a CSR matrix with only the entries marked in ``keep``."""
    ptr, col, value = parts = _arrays(*csr)
    kept = np.zeros_like(ptr), np.empty_like(col), np.empty_like(value)
    count = kernels.keep_entries(*parts, keep.numpy(), *kept)
    ptr, col, value = kept
    return [torch.from_numpy(a) for a in (ptr, col[:count], value[:count])]


class Multiply(torch.autograd.Function):
    """A constant CSR matrix times a dense tensor."""

    @staticmethod
    def forward(ctx: Any, csr: tuple[Tensor, ...], dense: Tensor) -> Tensor:
        *ctx.csr, right = _arrays(*csr, dense)
        ctx.shape = right.shape
        out = np.empty((len(ctx.csr[0]) - 1, *ctx.shape[1:]), np.float32)
        kernels.multiply(*ctx.csr, _matrix(right), _matrix(out))
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor]:
        d_dense = np.zeros(ctx.shape, np.float32)
        kernels.multiply_transposed(
            *ctx.csr, _matrix(*_arrays(d_out)), _matrix(d_dense)
        )
        return None, torch.from_numpy(d_dense)


class Modulate(torch.autograd.Function):
    """The edge level's messages and its two mean squares."""

    @staticmethod
    def forward(
        ctx: Any, edges: tuple[Tensor, ...], *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(*inputs)
        ctx.constants = _arrays(*edges)
        out = inputs[0].new_empty(inputs[0].shape)
        squares = kernels.modulate(*ctx.constants, *_arrays(*inputs, out))
        ctx.count = max(out.numel(), 1)
        return out, _means(squares, ctx.count)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, d_means: Tensor) -> tuple:
        return _gradients(kernels.modulate_backward, ctx, d_out, d_means)


class LocalProduct(torch.autograd.Function):
    """The node level's messages and its two mean squares, on sparse rows."""

    @staticmethod
    def forward(
        ctx: Any,
        edges_and_rows: tuple[Tensor, ...],
        weight: Tensor,
        code: Tensor,
        up: Tensor,
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(weight, code, up)
        ctx.constants = _arrays(*edges_and_rows)
        _, heads, width = weight.shape
        out = weight.new_empty(len(edges_and_rows[1]), heads, width)
        *squares, count = kernels.local_product(
            *ctx.constants,
            *_arrays(weight, code, up, out),
            *_workspace(weight, code),
        )
        ctx.count = max(count * heads, 1)
        return out, _means(squares, ctx.count)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor, d_means: Tensor) -> tuple:
        kernel = kernels.local_product_backward
        workspace = _workspace(*ctx.saved_tensors[:2])
        return _gradients(kernel, ctx, d_out, d_means, *workspace)


def _gradients(
    kernel: Any, ctx: Any, d_out: Tensor, d_means: Tensor, *workspace: Any
) -> tuple:
    inputs = ctx.saved_tensors
    grads = [t.new_zeros(t.shape) for t in inputs]
    arrays = _arrays(*inputs, d_out, d_means / ctx.count, *grads)
    kernel(*ctx.constants, *arrays, *workspace)
    return None, *grads


def _workspace(weight: Tensor, code: Tensor) -> tuple:
    size, _, width = weight.shape
    return (
        (0,) * width,
        (0,) * code.size(-1),
        np.zeros((size, width), np.float32),
        np.full(size, -1),
        np.empty(size + 1, np.int64),
    )
