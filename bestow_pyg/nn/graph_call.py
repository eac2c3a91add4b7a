"""The graph of one call of the layer, eager or under ``torch.compile``."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from bestow_pyg.nn.custom_ops import compiled_steps
from bestow_pyg.nn.graph_cache import GraphCache
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.sparse.autograd import run_steps
from bestow_pyg.sparse.backends import Backend
from bestow_pyg.sparse.edges import Edges, is_edge_list, read_edges
from bestow_pyg.sparse.energy import Laplacian, Normalization, Scales


class Graph:
    """The caller's edges, and their matrix, newly built or from the cache.

    Attributes:
        adjacency: ``None`` while compiling, when a custom operator builds it.
        learned_edges: The edges, if their weights need a gradient.
    """

    def __init__(
        self,
        x: Tensor,
        adj: Adj,
        weight: OptTensor,
        flow: str,
        backend: Backend,
        cache: GraphCache | None,
        num_steps: int,
    ) -> None:
        self.adj, self.weight, self.num_nodes = adj, weight, x.size(0)
        self.backend: Backend = backend
        self.cache = cache
        self.is_reversed = flow == 'target_to_source'
        if self.is_reversed and not is_edge_list(adj):
            raise ValueError(
                "flow='target_to_source' needs a [2, E] edge_index. For a "
                'sparse adjacency, transpose it and keep the default flow'
            )
        self.adjacency: Adjacency | None = None
        self.learned_edges: Edges | None = None
        if torch.compiler.is_compiling():
            return
        if cache is not None:
            self.adjacency = cache.lookup(adj, weight, x)
        if self.adjacency is None:
            edges = self.edges()
            if edges.weight is not None and edges.weight.requires_grad:
                self.learned_edges = edges
            self.adjacency = (
                Adjacency.from_edges(edges, len(x))
                if cache is None
                else cache.store_or_check(adj, weight, edges, x, num_steps)
            )
        self.adjacency.check_rows(x)

    def edges(self) -> Edges:
        edges = read_edges(self.adj, self.weight, self.num_nodes)
        return edges.reversed() if self.is_reversed else edges

    def laplacian(
        self, normalization: Normalization, add_self_loops: bool
    ) -> Laplacian:
        if self.adjacency is None or self.learned_edges is not None:
            sums = _traceable_sums(self.edges(), self.num_nodes)
            incoming, outgoing, lacks_loop = sums
            loops = lacks_loop if add_self_loops else 0.0
        else:
            # A copy, as autograd refuses what was cached in inference mode.
            incoming = self.adjacency.row_sums.clone()
            outgoing = self.adjacency.column_sums
            loops = self.adjacency.lacks_loop if add_self_loops else 0.0
        return Laplacian.of(incoming, outgoing, loops, normalization)

    def operator(self, scales: Scales) -> Operator:
        assert self.adjacency is not None
        return Operator(self.adjacency, *scales, self.backend)

    def run(
        self,
        build: Callable[[], Scales],
        x: Tensor,
        steps: list[int],
        settings: tuple | None,
    ) -> Sequence[Tensor]:
        """Y after each of ``steps``. ``build`` returns the step's scales.

        The cache reuses the operator while ``settings`` stay the same.
        ``None`` builds it anew.
        """
        cache = self.cache
        if self.adjacency is None:
            return self._run_compiled(build(), x, steps)
        if cache is None or settings is None or self.learned_edges:
            operator = self.operator(build())
        else:
            settings += (self.backend, torch.is_inference_mode_enabled())
            if cache.step is None or cache.step[0] != settings:
                kept = replace(self.operator(build()), keeps_buffers=True)
                cache.step = settings, kept
            operator = cache.step[1]
        return run_steps(operator, self.learned_edges, x, steps)

    def _run_compiled(
        self, scales: Scales, x: Tensor, steps: list[int]
    ) -> Sequence[Tensor]:
        source, target, weight = self.edges()
        edge_index = self.adj
        if self.is_reversed or type(edge_index) is not Tensor:
            edge_index = torch.stack([source, target])
        one = x.new_ones((), dtype=torch.float64)
        tensors = [one * scale for scale in scales]
        key = 0 if self.cache is None else self.cache.key
        return compiled_steps(
            x, edge_index, weight, tensors, steps, self.backend, key
        )


def _traceable_sums(
    edges: Edges, num_nodes: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each node's weight in and out, and whether it lacks a loop."""
    # A bad id is left for the custom operator, which names it.
    source, target = (ids.clamp(0, num_nodes - 1) for ids in edges[:2])
    zeros = source.new_zeros(num_nodes, dtype=torch.float64)
    weight = (
        torch.ones_like(source, dtype=torch.float64)
        if edges.weight is None
        else edges.weight.double()
    )
    return (
        zeros.index_add(0, target, weight),
        zeros.index_add(0, source, weight),
        zeros.index_add(0, target, (source == target).double()) == 0,
    )
