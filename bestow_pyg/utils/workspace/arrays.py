"""Large tensors, which go to files once the memory budget is used."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.utils.workspace.workspace import current

# A tensor is worth a file from this size, or from this share of the limit.
_LARGE_BYTES, _LARGE_SHARE = 2**22, 1 / 64
_CHUNK_CELLS = 2**20


def allocate(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device | str
) -> Tensor:
    """Zeros, in the current workspace."""
    size = math.prod(shape) * dtype.itemsize
    if not _is_large(size, device):
        return torch.zeros(shape, dtype=dtype, device=device)
    raw = current().zero_bytes(size)
    return torch.from_numpy(raw).view(dtype).view(*shape)


def allocate_array(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """The same for NumPy. Python objects stay in memory."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or not _is_large(size, 'cpu'):
        return np.zeros(shape, dtype)
    return current().zero_bytes(size).view(dtype).reshape(shape)


def converted(
    values: Tensor, dtype: torch.dtype, copy: bool = False
) -> Tensor:
    """``values.to(dtype, copy=copy)``."""
    if values.dtype == dtype and not copy:
        return values
    return allocate(values.shape, dtype, values.device).copy_(values)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """``values[rows]``, for positions."""
    return by_rows(
        lambda chunk: values[rows[chunk]], len(rows), values[:1].numel()
    )


def by_rows(
    compute: Callable[[slice], Tensor], size: int, width: int
) -> Tensor:
    """``compute`` on chunks of ``size`` rows of about ``width`` cells."""
    first, *rest = row_chunks(size, width) or [slice(0)]
    part = compute(first)
    if not rest:
        return part
    whole = allocate((size, *part.shape[1:]), part.dtype, part.device)
    whole[first] = part
    for chunk in rest:
        whole[chunk] = compute(chunk)
    return whole


def row_chunks(size: int, width: int) -> list[slice]:
    """Ranges of rows whose temporaries are small, whatever the budget."""
    step = _CHUNK_CELLS // max(width, 1) + 1
    return [slice(start, start + step) for start in range(0, size, step)]


def _is_large(size: int, device: torch.device | str) -> bool:
    least = min(_LARGE_BYTES, (current().limit or math.inf) * _LARGE_SHARE)
    return size >= least and torch.device(device).type == 'cpu'
