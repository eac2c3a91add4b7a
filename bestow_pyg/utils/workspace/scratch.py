"""Working memory, which is short-lived and never in a file."""

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_CACHE_LINE = 64
_LARGE_BYTES = 2**22

_SPARE: ContextVar[list[np.ndarray] | None] = ContextVar('spare', default=None)


@contextmanager
def reusing_scratch() -> Iterator[None]:
    """Keeps the buffers that are let go, as fresh pages cost a fault each."""
    spare: list[np.ndarray] = []
    token = _SPARE.set(spare)
    try:
        yield
    finally:
        _SPARE.reset(token)
        spare.clear()


def scratch_bytes(size: int) -> np.ndarray:
    """Aligned bytes from NumPy, which asks for huge pages, unlike torch."""
    spare = _SPARE.get() if size >= _LARGE_BYTES else None
    raw = spare.pop() if spare else None
    if raw is None or len(raw) < size + _CACHE_LINE:
        del raw
        raw = np.empty(size + _CACHE_LINE, np.uint8)
    offset = -raw.ctypes.data % _CACHE_LINE
    if spare is None:
        return raw[offset : offset + size]
    # Views of a slice would hold ``raw`` itself, and not the slice.
    lent = np.frombuffer(raw.data, np.uint8, size, offset)
    weakref.finalize(lent, spare.append, raw)
    return lent


def scratch(shape: Sequence[int], device: torch.device) -> Tensor:
    """An empty float32 tensor."""
    size = 4 * math.prod(shape)
    if device.type != 'cpu' or size < _LARGE_BYTES:
        return torch.empty(shape, dtype=torch.float32, device=device)
    return torch.from_numpy(scratch_bytes(size).view(np.float32)).view(*shape)
