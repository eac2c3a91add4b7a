"""Sparse matrices, for features and for sums over edges."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bestow_pyg.nn.localized import fused


@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix whose backward product costs no more than the forward."""

    ptr: Tensor
    col: Tensor
    value: Tensor
    width: int

    @classmethod
    def of(cls, x: Tensor) -> 'SparseRows':
        """The non-zeros of a dense or sparse matrix."""
        if x.layout == torch.sparse_csr:
            ptr, col = x.crow_indices().long(), x.col_indices().long()
            return cls(ptr, col, x.values(), x.size(1))
        x = x.to_sparse_coo().coalesce()
        row, col = x.indices()
        lengths = row.bincount(minlength=x.size(0))
        return cls(pointers(lengths), col, x.values(), x.size(1))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ptr) - 1, self.width

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.ptr, self.col, self.value

    @property
    def is_fusible(self) -> bool:
        return fused.applies(self.value) and not self.value.requires_grad

    def __getitem__(self, rows: Tensor | slice) -> 'SparseRows':
        """The listed rows, or with a slice the first few."""
        if isinstance(rows, slice):
            ptr = self.ptr[: rows.stop + 1]
            end = int(ptr[-1])
            return SparseRows(
                ptr, self.col[:end], self.value[:end], self.width
            )
        ptr, entries = select_rows(self.ptr, rows)
        col, value = self.col[entries], self.value[entries]
        return SparseRows(ptr, col, value, self.width)

    def __matmul__(self, dense: Tensor) -> Tensor:
        """The product with ``dense``, which may have any trailing shape."""
        if self.is_fusible and fused.applies(dense):
            return fused.Multiply.apply(self.parts, dense)
        out = F.embedding_bag(
            self.col,
            dense.flatten(1),
            self.ptr[:-1],
            mode='sum',
            per_sample_weights=self.value.to(dense.dtype),
        )
        return out.unflatten(1, dense.shape[1:])

    def dropout(self, p: float) -> 'SparseRows':
        """Removes each entry with probability ``p``, and scales the rest."""
        keep = _keep(self.value, p)
        if self.is_fusible:
            ptr, col, value = fused.keep_entries(self.parts, keep)
        else:
            ptr = pointers(keep)[self.ptr]
            col, value = self.col[keep], self.value[keep]
        return SparseRows(ptr, col, value / (1 - p), self.width)

    def to_dense(self) -> Tensor:
        row = torch.repeat_interleave(self.ptr.diff())
        dense = self.value.new_zeros(self.shape)
        return dense.index_put((row, self.col), self.value, accumulate=True)


Features = Tensor | SparseRows


def dropout(x: Tensor, p: float) -> Tensor:
    return (
        x * _keep(x, p).view(torch.uint8).to(x.dtype).div_(1 - p) if p else x
    )


def _keep(x: Tensor, p: float) -> Tensor:
    # Drawing dominates dropout on the CPU, so one draw serves four entries.
    draws = x.new_empty((x.numel() + 3) // 4, dtype=torch.int64)
    noise = draws.random_(-(2**63), None).view(torch.int16)[: x.numel()]
    return (noise >= int(p * 2**16) - 2**15).view(x.shape)


def pointers(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0))


def select_rows(ptr: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The pointers of the chosen rows, and where their entries come from."""
    lengths = ptr[rows + 1] - ptr[rows]
    new_ptr = pointers(lengths)
    offsets = (ptr[rows] - new_ptr[:-1]).repeat_interleave(lengths)
    return new_ptr, offsets + torch.arange(len(offsets), device=ptr.device)
