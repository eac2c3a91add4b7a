"""A Gaussian process whose covariance is learned from features and walks."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import LABELS
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem, Revisable, Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Learner, TrainingSet, mean_label
from bestow_pyg.learners.common.encoder import Encoder, level_budget
from bestow_pyg.learners.common.kernels import Kernels, Points
from bestow_pyg.utils.storable import storable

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
    thread_safe: ClassVar = True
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
        chunks = Kernels(problem, encoder).between(nodes, nodes)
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
        kernels, known = solved.kernels, solved.known
        priors, coefficients = solved.priors, solved.coefficients
        weights = self.weights.to(priors.device)
        total = priors.flatten().repeat(len(rows), 1)
        if problem.outer is not None:
            near = Kernels(problem, self.encoder, kernels)
            covariances = near.to_outer(rows.index, known, weights)
            total += covariances @ coefficients.flatten(1)
        else:
            for chunk, part in kernels.between(
                rows.index, known.nodes, weights
            ):
                total += part @ coefficients[chunk].flatten(1)
        total = total.view(len(rows), *priors.shape)
        if not self.reads_all_labels:
            return total
        in_fold = problem.folds.held_out[rows.index].any(1)[:, None, None]
        return torch.where(in_fold, total[:, :-1], total[:, -1:])

    def _solve(self, problem: Problem) -> '_Solution | None':
        if not len(known := _sample(nodes_of(problem.known))):
            return None
        kernels = Kernels(problem, self.encoder)
        weights = self.weights.to(known.device)
        chunks = kernels.between(known, known, weights)
        among = torch.cat([values for _, values in chunks], 1)
        labels, held_out = problem.labels[known], problem.folds.held_out[known]
        points = kernels.points(known)
        return _Solution.of(self, kernels, points, among, labels, held_out)


@dataclass(frozen=True, eq=False)
class _Solution(Revisable):
    """The coefficients of a graph's ``known`` nodes.

    Attributes:
        among: Their covariances.
        least_variance: The smallest that any has, given those before it.
    """

    model: KrigingModel
    kernels: Kernels
    known: Points
    among: Tensor
    labels: Tensor
    held_out: Tensor
    priors: Tensor
    coefficients: Tensor
    least_variance: float

    @classmethod
    def of(
        cls,
        model: KrigingModel,
        kernels: Kernels,
        known: Points,
        among: Tensor,
        labels: Tensor,
        held_out: Tensor,
    ) -> '_Solution':
        link, copies, least = kernels.problem.link, held_out, torch.inf
        if model.reads_all_labels:
            # One more copy, which holds out nothing.
            copies = torch.nn.functional.pad(held_out, (0, 1))
        priors = mean_label(link, labels, copies)
        errors = link.targets(labels)[:, None] - priors
        coefficients = torch.zeros_like(errors)
        for present, columns in link.groups(labels):
            covariance = among if present.all() else among[present][:, present]
            factor = _factor(covariance, model.noise)
            least = min([least, *factor.diagonal().square().tolist()])
            inverse = torch.cholesky_inverse(factor)
            cells = present[:, None] & columns
            for copy, hidden in enumerate(copies[present].T):
                wanted = errors[present, copy][:, columns].double()
                solved = _solve_without(inverse, wanted, hidden)
                coefficients[:, copy][cells] = solved.float().flatten()
        given = model, kernels, known, among, labels, held_out
        return cls(*given, priors, coefficients, least)

    def revised(self, part: Problem, nodes: Tensor) -> '_Solution | None':
        """The new covariances come from ``part``, and so may not fit."""
        assert part.outer_nodes is not None
        kept = ~torch.isin(self.known.nodes, part.outer_nodes[nodes])
        new, size = nodes[part.known[nodes]], int(kept.sum())
        if not len(new):
            return self if kept.all() else None
        near = Kernels(part, self.model.encoder, self.kernels)
        *points, labels, held_out = (
            torch.cat([before[kept], added])
            for before, added in zip(
                (*self.known, self.labels, self.held_out),
                (
                    *near.points(new),
                    part.labels[new],
                    part.folds.held_out[new],
                ),
                strict=True,
            )
        )
        known = Points(*points)
        rows = near.to_outer(new, known, self.model.weights.to(new.device))
        rows[:, size:] = (rows[:, size:] + rows[:, size:].T) / 2
        among = torch.cat([self.among[kept][:, kept], rows[:, :size].T], 1)
        among = torch.cat([among, rows])
        try:
            found = self.of(
                self.model, self.kernels, known, among, labels, held_out
            )
        except torch.linalg.LinAlgError:
            return None
        # With true covariances, no variance is below the noise.
        least = min(self.least_variance, self.model.noise / 2)
        return found if found.least_variance >= least else None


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


def _sample(nodes: Tensor) -> Tensor:
    count = min(len(nodes), SIZES.max_kriged_labels)
    places = torch.arange(count, device=nodes.device)
    return nodes[places * len(nodes) // count]


def _factor(covariance: Tensor, noise: float) -> Tensor:
    covariance = covariance.double()
    covariance.diagonal().add_(noise)
    return torch.linalg.cholesky(covariance)
