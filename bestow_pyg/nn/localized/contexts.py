"""Each node's neighbourhood, in the layout of the localized convolutions."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.typing import Adj

from bestow_pyg.nn.localized.rows import SparseRows, pointers, select_rows
from bestow_pyg.sparse.edges import check_values, read_edges


@dataclass(frozen=True)
class Contexts:
    """The context of each target: itself and the nodes that send to it.

    Edges are sorted by target, and the targets are the first of the sources.
    Build it once with :meth:`of` and pass it in place of ``edge_index`` to
    save sorting the edges at each call.
    """

    ptr: Tensor
    source: Tensor
    size: Tensor  # The size of each source's context in the whole graph.

    @classmethod
    def of(cls, edge_index: 'Adj | Contexts', num_nodes: int) -> 'Contexts':
        """Adds self-loops, and counts repeated edges once."""
        if isinstance(edge_index, Contexts):
            if len(edge_index.size) != num_nodes:
                raise ValueError(
                    f'x has {num_nodes} rows, but the contexts have '
                    f'{len(edge_index.size)} nodes: build them from this graph'
                )
            return edge_index
        edges = read_edges(edge_index, None, num_nodes)
        check_values(edges, num_nodes)
        if edges.weight is not None and (edges.weight != 1).any():
            raise ValueError(
                'The adjacency has values other than 1, but localized '
                'convolutions take no edge weights: pass edge_index instead'
            )
        source, target = edges.source.long(), edges.target.long()
        loops = torch.arange(num_nodes, device=source.device) * (num_nodes + 1)
        keys = torch.cat([target * num_nodes + source, loops]).unique()
        size = (keys // num_nodes).bincount(minlength=num_nodes)
        return cls(pointers(size), keys % num_nodes, size)

    def around(self, targets: Tensor) -> tuple['Contexts', Tensor]:
        """The contexts of distinct ``targets``, and the nodes in them."""
        ptr, edges = select_rows(self.ptr, targets)
        source = self.source[edges]
        is_other = torch.zeros_like(self.size, dtype=torch.bool)
        is_other[source] = True
        is_other[targets] = False
        nodes = torch.cat([targets, is_other.nonzero().squeeze(1)])
        position = torch.empty_like(self.size)
        position[nodes] = torch.arange(len(nodes), device=nodes.device)
        return Contexts(ptr, position[source], self.size[nodes]), nodes

    @property
    def num_targets(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def target(self) -> Tensor:
        return torch.repeat_interleave(self.ptr.diff())

    @cached_property
    def mean_weight(self) -> Tensor:
        return 1 / self.size[self.target]

    @cached_property
    def symmetric_weight(self) -> Tensor:
        return (self.mean_weight / self.size[self.source]).sqrt()

    @cached_property
    def self_twice_weight(self) -> Tensor:
        """The weights of a mean that counts the target twice."""
        is_loop = self.source == self.target
        return (1 + is_loop) / (1 + self.size[self.target])

    def mean(self, by_node: Tensor) -> Tensor:
        """The mean over each context."""
        weight, width = self.mean_weight, len(self.size)
        return SparseRows(self.ptr, self.source, weight, width) @ by_node

    def sum(self, by_edge: Tensor, weight: Tensor | None = None) -> Tensor:
        """The weighted sum over each target's edges."""
        weight = self._ones if weight is None else weight
        edges = self._steps[:-1]
        return SparseRows(self.ptr, edges, weight, len(edges)) @ by_edge

    def softmax(self, score: Tensor) -> Tensor:
        """The softmax over each target's edges."""
        top = torch.segment_reduce(score.detach(), 'max', offsets=self.ptr)
        exp = (score - self.at_targets(top)).exp()
        return exp / self.at_targets(self.sum(exp))

    def at_sources(self, by_node: Tensor) -> Tensor:
        return self._gather(by_node, self.source)

    def at_targets(self, by_node: Tensor) -> Tensor:
        return self._gather(by_node, self.target)

    def at_loops(self, by_edge: Tensor) -> Tensor:
        """Each target's row for its edge to itself."""
        return self._gather(by_edge, self._loops)

    def _gather(self, rows: Tensor, index: Tensor) -> Tensor:
        # As a product, because indexing has a slow gradient on the CPU.
        ptr, ones = self._steps[: len(index) + 1], self._ones[: len(index)]
        return SparseRows(ptr, index, ones, rows.size(0)) @ rows

    @cached_property
    def _loops(self) -> Tensor:
        return (self.source == self.target).nonzero().squeeze(1)

    @cached_property
    def _steps(self) -> Tensor:
        return torch.arange(len(self.source) + 1, device=self.source.device)

    @cached_property
    def _ones(self) -> Tensor:
        return torch.ones_like(self.mean_weight)
