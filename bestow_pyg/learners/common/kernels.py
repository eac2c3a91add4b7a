"""Kernels that compare nodes by their random walks and their features."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import Graph, lazy_walk
from bestow_pyg.data.problem import Problem, Rows
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.common.encoder import Encoder
from bestow_pyg.sparse import Operator

_STEPS = (1, 2, 4, 8)
_LENGTHS = 'walk lengths'


class Points(NamedTuple):
    """What the kernels read of some nodes, with a row for each.

    Attributes:
        nodes: Their numbers in the whole graph.
        lengths: Of their walks, by step.
    """

    nodes: Tensor
    x: Tensor
    around: Tensor
    lengths: Tensor


class Kernels:
    """The kernels of a graph, or of a subgraph of an ``outer`` graph."""

    def __init__(
        self,
        problem: Problem,
        encoder: Encoder,
        outer: 'Kernels | None' = None,
    ) -> None:
        self.problem, self.outer, graph = problem, outer or self, problem.graph
        x = problem.labels.new_zeros(graph.num_nodes, 1)
        if encoder.parts:
            x = encoder(Rows(problem.features, problem.nodes))
        self.scales: dict[str, tuple[Tensor, Tensor]] = {}
        self.x = self._standardised('x', x)
        around = lazy_walk(graph.adjacency).run(self.x, 1)
        self.around = self._standardised('around', around)

    @property
    def lengths(self) -> Tensor:
        graph = self.problem.graph
        compute = partial(
            graph.edge_memo, _LENGTHS, lambda: _walk_lengths(graph)
        )
        return graph.memo(_LENGTHS, compute)

    def between(
        self, nodes: Tensor, others: Tensor, weights: Tensor | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """``[kernels, nodes, c]`` or its weighted sum, by chunk of others."""
        graph, points = self.problem.graph, self.points(nodes)
        is_small = len(nodes) * len(others) <= SIZES.max_kriged_labels**2
        for chunk in _chunks(len(others), len(self.x)):
            ends = others[chunk]
            compute = partial(self._walk_kernels, nodes, ends)
            key = tuple(x.cpu().numpy().tobytes() for x in (nodes, ends))
            walks = graph.edge_memo(key, compute) if is_small else compute()
            yield chunk, self._joined(walks, points, ends, weights)

    def _walk_kernels(self, nodes: Tensor, ends: Tensor) -> list[Tensor]:
        # The inner product of two t-step walks is one 2t-step walk.
        arrivals = self._walks(ends, [2 * t for t in _STEPS])
        return [
            met[nodes].div_(length[nodes, None]).div_(length[ends])
            for met, length in zip(arrivals, self.lengths, strict=True)
        ]

    def points(self, nodes: Tensor) -> Points:
        if (outer_nodes := self.problem.outer_nodes) is None:
            numbers, lengths = nodes, self.lengths[:, nodes].T
        else:
            walks = self._walks(nodes, [*_STEPS])
            lengths = torch.stack([x.norm(dim=0) for x in walks], 1)
            numbers, lengths = outer_nodes[nodes], lengths.clamp(min=1e-6)
        return Points(numbers, self.x[nodes], self.around[nodes], lengths)

    def to_outer(
        self, nodes: Tensor, known: Points, weights: Tensor
    ) -> Tensor:
        """``[n, k]`` covariances with the outer graph's ``known`` nodes.

        Features are compared with all of them, and walks end at the border.
        """
        outer_nodes, parts = self.problem.outer_nodes, []
        assert outer_nodes is not None
        inside = torch.isin(outer_nodes, known.nodes) & self.problem.known
        ordered, order = known.nodes.sort()
        places = order[torch.searchsorted(ordered, outer_nodes[inside])]
        steps = sorted({*_STEPS, *(2 * t for t in _STEPS)})
        for chunk in _chunks(len(nodes), len(self.x) + len(order)):
            ends, walks = nodes[chunk], []
            after = dict(zip(steps, self._walks(ends, steps), strict=True))
            for t, length in zip(_STEPS, known.lengths.T, strict=True):
                met = self.x.new_zeros(len(order), len(ends))
                met.index_add_(0, places, after[2 * t][inside])
                own = after[t].norm(dim=0).clamp(min=1e-6)
                walks.append(met / length[:, None] / own)
            parts.append(self._joined(walks, known, ends, weights).T)
        return torch.cat(parts)

    def _walks(self, starts: Tensor, steps: list[int]) -> Iterator[Tensor]:
        start = (self.problem.nodes[:, None] == starts).float()
        return _symmetric_walk(self.problem.graph).iterate(start, steps)

    def _joined(
        self,
        walks: list[Tensor],
        points: Points,
        ends: Tensor,
        weights: Tensor | None,
    ) -> Tensor:
        """The kernels or their sum, between ``points`` and ``ends``."""
        x, around = points.x, points.around
        linear = x @ self.x[ends].T
        apart = torch.cdist(x, self.x[ends]).square_()
        broad, middle, narrow = ((-g * apart).exp_() for g in (0.25, 1, 3))
        setting = torch.cdist(around, self.around[ends]).square_()
        alone = *walks, linear, broad, middle, narrow, setting.div_(-2).exp_()
        both = (walks[1], middle), (walks[3], broad), (walks[3], linear)
        if weights is None:
            return torch.stack([*alone, *(a * b for a, b in both)])
        total, shares = apart.zero_(), iter(weights.tolist())
        for kernel in alone:
            total.add_(kernel, alpha=next(shares))
        for pair in both:
            total.addcmul_(*pair, value=next(shares))
        return total

    def _standardised(self, name: str, x: Tensor) -> Tensor:
        if self.outer is self:
            mean = x.mean(0)
            spread = (x - mean).square().sum(1).mean().sqrt().clamp(min=1e-3)
            self.scales[name] = mean, spread
        mean, spread = self.outer.scales[name]
        return (x - mean) / spread


def _symmetric_walk(graph: Graph) -> Operator:
    walk = lazy_walk(graph.adjacency)
    return Operator(graph.adjacency, walk.p**0.5, walk.p**0.5, walk.r, 0.0)


def _walk_lengths(graph: Graph) -> Tensor:
    """``[steps, N]``: the length of each row of the walk's powers.

    It is exact while each node has a probe to itself. Beyond, nodes share
    one under random signs, which keeps the cost linear.
    """
    size, device, step = graph.num_nodes, graph.device, _symmetric_walk(graph)
    generator = torch.Generator().manual_seed(0)
    coins = torch.rand(size, 1, generator=generator, device='cpu').to(device)
    probe_of = torch.arange(size, device=device) % SIZES.probes
    probes = probe_of[: SIZES.probes]
    squares = torch.zeros(len(_STEPS), size, device=device)
    for chunk in _chunks(len(probes), size):
        start = (probe_of[:, None] == probes[chunk]) * (coins.round() * 2 - 1)
        for row, walked in enumerate(step.iterate(start, _STEPS)):
            squares[row] += walked.square().sum(1)
    return squares.sqrt().clamp(min=1e-6)


def _chunks(count: int, num_nodes: int) -> list[slice]:
    size = SIZES.kernel_cells // num_nodes + 1
    return [slice(start, start + size) for start in range(0, count, size)]
