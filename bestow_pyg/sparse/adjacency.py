"""A graph as a CSR matrix whose rows are the targets."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from bestow_pyg.sparse import csr
from bestow_pyg.sparse.edges import (
    Edges,
    check_values,
    chunks,
    expand_pointer,
    read_edges,
)
from bestow_pyg.sparse.locality import local_order
from bestow_pyg.utils.workspace import allocate, converted

# Renumbering costs about as much as it saves in this many steps of one
# column, and saves nothing while a panel of columns fits in the cache.
_MIN_RENUMBERED_WORK = 400
_MIN_RENUMBERED_NODES = 10_000
# A GPU's nearest large cache holds more rows than a CPU core's.
_GPU_NODES_FACTOR = 3
_MIN_MOVED_SHARE = 0.01
_WEIGHT_RANGE = (1e-15, 1e15)


class Renumbered(NamedTuple):
    """A copy whose node ``i`` is ``order[i]``; ``rank`` is the inverse."""

    adjacency: 'Adjacency'
    order: Tensor
    rank: Tensor


@dataclass(eq=False, repr=False)
class Adjacency:
    """The matrix A, where ``A[i, j]`` sums the weights of edges ``j -> i``.

    Build one with :meth:`from_adj` or :meth:`simple`, and do not change it.

    Attributes:
        rowptr: Where each row starts, of shape ``[N + 1]``. It is int32
            unless the entries pass 2^31.
        col: Each entry's source, as int32.
        weight: Each entry's weight, or ``None`` where all are 1.
        is_simple: Whether each row is known to be sorted, without repeats.
        is_symmetric: Whether A is known to equal its transpose.
        renumbered: The copy that kernels run on, if there is one.
    """

    rowptr: Tensor
    col: Tensor
    weight: OptTensor = None
    is_simple: bool = False
    is_symmetric: bool = False
    renumbered: Renumbered | None = None
    _derived: dict = field(default_factory=dict, init=False)

    @classmethod
    def from_adj(
        cls, edge_index: Adj, edge_weight: OptTensor, num_nodes: int
    ) -> 'Adjacency':
        """The edges as given: duplicates add up, and self-loops stay."""
        edges = read_edges(edge_index, edge_weight, num_nodes)
        return cls.from_edges(edges, num_nodes)

    @classmethod
    def from_edges(cls, edges: Edges, num_nodes: int) -> 'Adjacency':
        source, target, weight = _checked(edges, num_nodes)
        edges = Edges(source, target, _unless_ones(weight))
        return cls(*csr.compress(edges, num_nodes))

    @classmethod
    def simple(
        cls,
        edge_index: Adj,
        edge_weight: OptTensor,
        num_nodes: int,
        *,
        directed: bool,
        device: torch.device | str,
    ) -> 'Adjacency':
        """The graph with each linked pair stored once, in sorted rows.

        Repeated weighted edges add, and unweighted ones count once. Unless
        ``directed``, both directions take their maximum. Edges of weight 0
        are dropped, and self-loops stay. Weights whose sums or squares float32
        could not hold are divided by the largest.
        """
        edges = read_edges(edge_index, edge_weight, num_nodes)
        source, target, weight = _checked(edges, num_nodes)
        if weight is not None and weight.numel():
            largest = float(weight.max())
            if largest and not _WEIGHT_RANGE[0] < largest < _WEIGHT_RANGE[1]:
                weight = weight.double() / largest
        # The CPU's kernels read the ids where they are.
        ids = (
            source.dtype if torch.device(device).type == 'cpu' else torch.int32
        )
        edges = Edges(
            source.to(device, ids),
            target.to(device, ids),
            None
            if weight is None
            else converted(weight, torch.float32).to(device),
        )
        rowptr, col, weight = csr.simplify(edges, num_nodes, directed)
        return cls(
            rowptr,
            col,
            _unless_ones(weight),
            is_simple=True,
            is_symmetric=not directed,
        )

    @property
    def num_nodes(self) -> int:
        return self.rowptr.size(0) - 1

    @property
    def num_entries(self) -> int:
        return len(self.col)

    @property
    def device(self) -> torch.device:
        return self.col.device

    @cached_property
    def degree(self) -> Tensor:
        """Each node's incoming weight, as float32."""
        return self.row_sums.float()

    @cached_property
    def row_sums(self) -> Tensor:
        """Each node's incoming weight, as float64."""
        if self.weight is None:
            return self.rowptr.diff().double()
        return self._sum_weights(by_target=True)

    @cached_property
    def column_sums(self) -> Tensor:
        """Each node's outgoing weight, as float64."""
        if self.is_symmetric:
            return self.row_sums
        if self.weight is None:
            return torch.bincount(self.col, None, self.num_nodes).double()
        return self._sum_weights(by_target=False)

    @cached_property
    def mean_weight(self) -> Tensor | float:
        return self.degree.sum() / self.num_entries if self.num_entries else 1

    @cached_property
    def mean_degree(self) -> Tensor:
        return self.degree.mean()

    def as_part_of(self, whole: 'Adjacency', scale: Tensor) -> 'Adjacency':
        """A sample of ``whole``, in which each node has its degree there.

        Args:
            scale: How many edges each of a node's edges stands for.
        """
        weight = scale.repeat_interleave(
            self.rowptr.diff(), output_size=self.num_entries
        )
        if self.weight is not None:
            weight *= self.weight
        part = Adjacency(self.rowptr, self.col, weight, self.is_simple)
        part.row_sums = self.row_sums * scale
        part.column_sums = self.column_sums * scale
        part.mean_weight = whole.mean_weight
        part.mean_degree = whole.mean_degree
        return part

    @cached_property
    def lacks_loop(self) -> Tensor:
        """Whether each node has no edge to itself."""
        lacks = torch.ones(
            self.num_nodes, dtype=torch.bool, device=self.device
        )
        for source, target, _ in self._edges_in_parts():
            lacks[source[source == target]] = False
        return lacks

    def _sum_weights(self, by_target: bool) -> Tensor:
        # CUDA has no deterministic form of the weighted bincount.
        sums = self.col.new_zeros(self.num_nodes, dtype=torch.float64)
        for source, target, weight in self._edges_in_parts():
            assert weight is not None
            nodes = target if by_target else source
            sums.index_add_(0, nodes.long(), weight.double())
        return sums

    def _edges_in_parts(self) -> Iterator[Edges]:
        """:meth:`edges`, with no array as long as all of them on the CPU."""
        parts = chunks(self.num_entries, 1)
        if len(parts) < 2 or not csr.has_kernels(self.col):
            yield self.edges()
            return
        rowptr = self.rowptr.numpy()
        for part in parts:
            ends = np.array(
                [part.start, min(part.stop, rowptr[-1]) - 1], rowptr.dtype
            )
            first, last = rowptr.searchsorted(ends, 'right') - 1
            pointer = rowptr[first : last + 2].clip(ends[0], ends[1] + 1)
            rows = np.arange(first, last + 1, dtype=np.int32)
            target = torch.from_numpy(rows.repeat(np.diff(pointer)))
            weight = None if self.weight is None else self.weight[part]
            yield Edges(self.col[part], target, weight)

    def check_rows(self, x: Tensor) -> None:
        """Refuses an ``x`` that a kernel would read out of bounds."""
        fits = x.dim() == 2 and x.size(0) == self.num_nodes
        if not (fits and x.is_floating_point() and x.device == self.device):
            raise ValueError(
                f'Expected floats of shape [{self.num_nodes}, C] on '
                f'{self.device}, like the graph, but got {x.dtype} of shape '
                f'{list(x.shape)} on {x.device}'
            )

    def edges(self) -> Edges:
        target = expand_pointer(self.rowptr, self.num_entries)
        return Edges(self.col, target, self.weight)

    def equals(self, other: 'Adjacency') -> bool:
        """Whether both are the same matrix, in whatever order of edges."""
        if (self.num_nodes, self.device) != (other.num_nodes, other.device):
            return False
        return _same(self._arrays, other._arrays) or _same(
            self._summed(), other._summed()
        )

    @cached_property
    def equals_transpose(self) -> bool:
        return self.equals(self.transposed())

    @property
    def _arrays(self) -> csr.Arrays:
        return self.rowptr, self.col, self.weight

    def _summed(self) -> tuple[Tensor, Tensor, Tensor]:
        """Sorted rows with repeats added up, and a weight for each entry."""
        rowptr, col, weight = self._arrays
        if weight is None:
            weight = torch.ones_like(col, dtype=torch.float32)
        if not self.is_simple:
            edges = self.edges()._replace(weight=weight)
            rowptr, col, weight = csr.simplify(edges, self.num_nodes, True)
        assert weight is not None
        return rowptr, col, weight

    def transposed(self) -> 'Adjacency':
        """The graph with every edge reversed, built once."""
        if self.is_symmetric:
            return self
        if 'transposed' not in self._derived:
            rows = allocate(self.col.shape, torch.int32, self.device)
            done = 0
            for _, target, _ in self._edges_in_parts():
                rows[done : (done := done + len(target))] = target
            edges = Edges(rows, self.col, self.weight)
            arrays = csr.compress(edges, self.num_nodes)
            result = Adjacency(*arrays, is_simple=self.is_simple)
            if self.renumbered is not None:
                result = result._with_order(self.renumbered.order)
            self._derived['transposed'] = result
        return self._derived['transposed']

    def uploaded(self, gpu: torch.device) -> 'Adjacency':
        """A copy on ``gpu``, made once. It has no renumbered copy."""
        if gpu not in self._derived:
            weight = None if self.weight is None else self.weight.to(gpu)
            arrays = self.rowptr.to(gpu), self.col.to(gpu), weight
            self._derived[gpu] = Adjacency(*arrays, is_simple=self.is_simple)
        return self._derived[gpu]

    def localized(self, work: int) -> 'Adjacency':
        """The same graph with a renumbered copy, if that will save time.

        In the copy, neighbours lie near each other in memory.

        Args:
            work: The number of steps to come, times the number of columns.
        """
        size = min(self.num_nodes, self.num_entries)
        size //= 1 if csr.has_kernels(self.col) else _GPU_NODES_FACTOR
        too_small = work < _MIN_RENUMBERED_WORK or size < _MIN_RENUMBERED_NODES
        if too_small or self.renumbered is not None:
            return self
        # A node with no incoming edge joins no community. Where most have
        # none, as in a neighbour sample, the new order is no better.
        if 2 * self.rowptr.diff().count_nonzero() < self.num_nodes:
            return self
        order = local_order(self.rowptr, self.col)
        # Where hardly a node moves, as in a star, the copy would only cost.
        if (order.diff() != 1).sum() < _MIN_MOVED_SHARE * self.num_nodes:
            return self
        return self._with_order(order)

    def _with_order(self, order: Tensor) -> 'Adjacency':
        rank = torch.empty_like(order)
        rank[order] = torch.arange(
            len(order), dtype=order.dtype, device=order.device
        )
        copy = Adjacency(*csr.renumber(self._arrays, order, rank))
        return replace(self, renumbered=Renumbered(copy, order, rank))

    def to_torch(self, dtype: torch.dtype) -> Tensor:
        """A as a torch CSR tensor."""
        # The parts are kept, not the tensor, which cannot be deep-copied.
        if not self.is_simple and 'summed' not in self._derived:
            self._derived['summed'] = self._summed()
        rowptr, col, weight = self._derived.get('summed', self._arrays)
        if weight is None:
            weight = torch.ones_like(col, dtype=dtype)
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', 'Sparse CSR tensor support')
            return torch.sparse_csr_tensor(
                rowptr,
                col.to(rowptr.dtype),
                weight.to(dtype),
                size=(self.num_nodes, self.num_nodes),
                device=self.device,
                check_invariants=False,
            )


def _checked(edges: Edges, num_nodes: int) -> Edges:
    if edges.weight is not None:
        dtype = torch.promote_types(edges.weight.dtype, torch.float32)
        edges = edges._replace(weight=edges.weight.detach().to(dtype))
    check_values(edges, num_nodes)
    return edges


def _unless_ones(weight: OptTensor) -> OptTensor:
    if weight is None or not weight.numel():
        return None
    least, most = weight.aminmax()
    return None if bool((least == 1) & (most == 1)) else weight


def _same(first: csr.Arrays, second: csr.Arrays) -> bool:
    return all(
        a is b if a is None or b is None else torch.equal(a, b)
        for a, b in zip(first, second, strict=True)
    )
