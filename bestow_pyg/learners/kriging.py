"""A Gaussian process whose covariance is learned from features and walks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import LABELS
from bestow_pyg.data.graphs.graph import Graph, lazy_walk
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem, Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Learner, TrainingSet, mean_label
from bestow_pyg.learners.common.encoder import Encoder, level_budget
from bestow_pyg.sparse import Operator
from bestow_pyg.utils.storable import storable

_STEPS = (1, 2, 4, 8)
_NUM_KERNELS = 12
_MAX_PATTERNS = 3
_LEAST_NOISE = 1e-3
_NUM_DRAWS = 31
# Above 1, the updates overshoot a little, and fewer are needed.
_STRIDE = 1.5


@storable('learner.kriging')
@dataclass(frozen=True)
class Kriging(Learner):
    """Predicts values from the known ones, by a weighted sum of kernels.

    The kernels compare two nodes' random walks, their features and their
    neighbours' features. All copies and targets share the kernels' weights,
    so it belongs in the top layer. Of over 2,500 labels it reads an even
    sample.

    Args:
        num_rounds: Maximum-likelihood updates of the kernels' weights.
        reads_all_labels: Answer a node that is in no fold from every known
            label, and not by the mean of the copies. The presets do.
    """

    num_rounds: int = 8
    reads_all_labels: bool = False

    name: ClassVar = 'kriging'
    screening: ClassVar = 'allowed'
    scope: ClassVar = 'graph'
    needs: ClassVar = LABELS
    general: ClassVar = False

    @property
    def fold_consistent(self) -> bool:
        return not self.reads_all_labels

    def resized(self, shape: Shape, layer: int) -> Learner:
        is_stacker = layer > 1 and self == Kriging()
        return Kriging(reads_all_labels=True) if is_stacker else self

    def lacks(self, shape: Shape) -> str | None:
        return 'a target of values' if shape.num_classes else None

    def suits(self, shape: Shape) -> bool:
        return (
            shape.num_train <= SIZES.max_kriged_labels
            and shape.num_targets <= SIZES.max_tree_targets
            and shape.num_nodes <= SIZES.max_kriged_nodes
            and shape.num_entries <= SIZES.max_kriged_entries
        )

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'KrigingModel':
        problem, nodes = (
            training_set.rows.whole,
            _sample(training_set.rows.index),
        )
        encoder = Encoder.fit(
            Rows(problem.features, training_set.rows.index),
            max_levels=level_budget(len(training_set.rows)),
        )
        chunks = _Kernels(problem, encoder).between(nodes, nodes)
        kernels = torch.cat([values for _, values in chunks], dim=2)
        labels = problem.labels[nodes].view(len(nodes), -1)
        groups = [
            (rows, _standard_scores(labels[rows][:, columns].double()))
            for rows, columns in problem.link.groups(labels)
            if rows.any()
        ]
        # Each pattern of gaps costs a factorisation a round.
        groups = sorted(groups, key=lambda x: -x[1].numel())[:_MAX_PATTERNS]
        weights = kernels.new_full([_NUM_KERNELS], 0.7 / _NUM_KERNELS)
        generator = torch.Generator().manual_seed(training_set.seed)
        coins = torch.rand(
            len(nodes), _NUM_DRAWS, generator=generator, device='cpu'
        )
        draws, noise = (coins.round() * 2 - 1).to(kernels.device), 0.3
        for done in range(self.num_rounds):
            if training_set.timer.expired():
                break
            # At the likeliest weights, what each kernel explains of the
            # labels equals what it would explain of a draw from the model.
            covariance = torch.tensordot(weights, kernels, 1)
            parts = [
                _explained(kernels, covariance, noise, draws, *group)
                for group in groups
            ]
            seen, expected, seen_noise, expected_noise = (
                torch.stack(each).sum(0) for each in zip(*parts, strict=True)
            )
            weights *= _update(seen, expected)
            noise *= float(_update(seen_noise, expected_noise))
            noise = max(noise, _LEAST_NOISE * float(weights.sum()))
            training_set.report((done + 1) / self.num_rounds)
        return KrigingModel(
            encoder, weights.cpu(), noise, self.reads_all_labels
        )

    def seconds(self, shape: Shape) -> float:
        labels = min(shape.num_train, SIZES.max_kriged_labels)
        walking = 2e-8 * labels * (shape.num_entries + 5 * shape.num_nodes)
        return walking + 2e-11 * labels**3 * self.num_rounds

    def bytes(self, shape: Shape) -> int:
        cells = min(shape.num_train, SIZES.max_kriged_labels) ** 2
        return 8 * _NUM_KERNELS * cells + 16 * shape.num_nodes * shape.width


@storable('model.kriging')
@dataclass(frozen=True, eq=False)
class KrigingModel:
    encoder: Encoder
    weights: Tensor
    noise: float
    reads_all_labels: bool = False

    def predict(self, rows: Rows) -> Tensor:
        problem = rows.whole
        if (solved := problem.overall(self._solve)) is None:
            shape = len(rows), problem.folds.num_copies, problem.link.width
            return self.weights.new_zeros(shape, device=rows.index.device)
        kernels, known, priors, coefficients = solved
        weights = self.weights.to(known.device)
        total = priors.flatten().repeat(len(rows), 1)
        if problem.outer is not None:
            near = _Kernels(problem, self.encoder, kernels)
            covariances = near.to_outer(rows.index, known, weights)
            total += covariances @ coefficients.flatten(1)
        else:
            for chunk, values in kernels.between(rows.index, known):
                part = torch.tensordot(weights, values, 1)
                total += part @ coefficients[chunk].flatten(1)
        total = total.view(len(rows), *priors.shape)
        if not self.reads_all_labels:
            return total
        in_fold = problem.folds.held_out[rows.index].any(1)[:, None, None]
        return torch.where(in_fold, total[:, :-1], total[:, -1:])

    def _solve(
        self, problem: Problem
    ) -> tuple['_Kernels', Tensor, Tensor, Tensor] | None:
        """The kernels, the labelled nodes, the priors and the coefficients."""
        if not len(known := _sample(nodes_of(problem.known))):
            return None
        kernels = _Kernels(problem, self.encoder)
        weights = self.weights.to(known.device)
        chunks = kernels.between(known, known)
        among = torch.cat(
            [torch.tensordot(weights, values, 1) for _, values in chunks], 1
        )
        link, labels = problem.link, problem.labels[known]
        held_out = problem.folds.held_out[known]
        if self.reads_all_labels:
            # One more copy, which holds out nothing.
            held_out = torch.nn.functional.pad(held_out, (0, 1))
        priors = mean_label(link, labels, held_out)
        errors = link.targets(labels)[:, None] - priors
        coefficients = torch.zeros_like(errors)
        for present, columns in link.groups(labels):
            covariance = among if present.all() else among[present][:, present]
            inverse = torch.cholesky_inverse(_factor(covariance, self.noise))
            cells = present[:, None] & columns
            for copy, hidden in enumerate(held_out[present].T):
                wanted = errors[present, copy][:, columns].double()
                solved = _solve_without(inverse, wanted, hidden)
                coefficients[:, copy][cells] = solved.float().flatten()
        return kernels, known, priors, coefficients


def _solve_without(inverse: Tensor, y: Tensor, hidden: Tensor) -> Tensor:
    """Solves the system that lacks the ``hidden`` rows, which get 0.

    By block inversion, so that all copies share one factorisation.
    """
    solved, rows = inverse @ y.masked_fill(hidden[:, None], 0), inverse[hidden]
    solved -= rows.T @ torch.linalg.solve(rows[:, hidden], solved[hidden])
    return solved.masked_fill_(hidden[:, None], 0)


def _explained(
    kernels: Tensor,
    covariance: Tensor,
    noise: float,
    draws: Tensor,
    rows: Tensor,
    y: Tensor,
) -> tuple[Tensor, ...]:
    """What each kernel, then the noise, explains of ``y`` and of a draw.

    The latter is a trace, estimated from random signs so as to spare the
    covariance's inverse.
    """
    if not rows.all():
        covariance = covariance[rows][:, rows]
    factor, count = _factor(covariance, noise), y.shape[1]
    whitened = torch.linalg.solve_triangular(factor, y, upper=False)
    whitened = torch.cat([whitened, draws[rows]], dim=1)
    pulls = kernels.new_zeros(len(rows), whitened.shape[1])
    pulls[rows] = torch.linalg.solve_triangular(
        factor.T, whitened, upper=True
    ).float()
    each, noise_part = (
        ((kernels @ pulls) * pulls).sum(1),
        pulls.square().sum(0),
    )
    return (
        each[:, :count].sum(1),
        count * each[:, count:].mean(1),
        noise_part[:count].sum(),
        count * noise_part[count:].mean(),
    )


def _update(seen: Tensor, expected: Tensor) -> Tensor:
    return (seen / expected).pow(_STRIDE).nan_to_num(1).clamp(0.2, 5)


def _standard_scores(y: Tensor) -> Tensor:
    return (y - y.mean(0)) / y.std(0, correction=0).clamp(min=1e-30)


class _Kernels:
    """The kernels of a graph, or of a subgraph of an ``outer`` graph."""

    def __init__(
        self,
        problem: Problem,
        encoder: Encoder,
        outer: '_Kernels | None' = None,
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
        return graph.memo('walk lengths', lambda: _walk_lengths(graph))

    def between(
        self, nodes: Tensor, others: Tensor
    ) -> Iterator[tuple[slice, Tensor]]:
        """``[kernels, nodes, c]``, for each chunk of ``others``."""
        lengths = self.lengths
        for chunk in _chunks(len(others), len(self.x)):
            ends = others[chunk]
            # The inner product of two t-step walks is one 2t-step walk.
            arrivals = self._walks(ends, [2 * t for t in _STEPS])
            walks = [
                met[nodes] / length[nodes, None] / length[ends]
                for met, length in zip(arrivals, lengths, strict=True)
            ]
            yield chunk, self._joined(walks, nodes, ends)

    def to_outer(
        self, nodes: Tensor, known: Tensor, weights: Tensor
    ) -> Tensor:
        """``[n, k]`` covariances with the outer graph's ``known`` nodes.

        Features are compared with all of them, and walks end at the border.
        """
        outer_nodes, parts = self.problem.outer_nodes, []
        assert outer_nodes is not None
        inside = torch.isin(outer_nodes, known) & self.problem.known
        places = torch.searchsorted(known, outer_nodes[inside])
        steps = sorted({*_STEPS, *(2 * t for t in _STEPS)})
        for chunk in _chunks(len(nodes), len(self.x) + len(known)):
            ends, walks = nodes[chunk], []
            after = dict(zip(steps, self._walks(ends, steps), strict=True))
            for t, length in zip(_STEPS, self.outer.lengths, strict=True):
                met = self.x.new_zeros(len(known), len(ends))
                met.index_add_(0, places, after[2 * t][inside])
                own = after[t].norm(dim=0).clamp(min=1e-6)
                walks.append(met / length[known, None] / own)
            values = self._joined(walks, known, ends)
            parts.append(torch.tensordot(weights, values, 1).T)
        return torch.cat(parts)

    def _walks(self, starts: Tensor, steps: list[int]) -> Iterator[Tensor]:
        start = (self.problem.nodes[:, None] == starts).float()
        return _symmetric_walk(self.problem.graph).iterate(start, steps)

    def _joined(
        self, walks: list[Tensor], nodes: Tensor, ends: Tensor
    ) -> Tensor:
        """All the kernels, between the outer ``nodes`` and these ``ends``."""
        x, around = self.outer.x[nodes], self.outer.around[nodes]
        linear = x @ self.x[ends].T
        apart = torch.cdist(x, self.x[ends]).square()
        broad, middle, narrow = ((-g * apart).exp() for g in (0.25, 1, 3))
        setting = torch.cdist(around, self.around[ends]).square()
        features = linear, broad, middle, narrow, (-setting / 2).exp()
        both = walks[1] * middle, walks[3] * broad, walks[3] * linear
        return torch.stack([*walks, *features, *both])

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


def _sample(nodes: Tensor) -> Tensor:
    count = min(len(nodes), SIZES.max_kriged_labels)
    places = torch.arange(count, device=nodes.device)
    return nodes[places * len(nodes) // count]


def _factor(covariance: Tensor, noise: float) -> Tensor:
    covariance = covariance.double()
    covariance.diagonal().add_(noise)
    return torch.linalg.cholesky(covariance)
