"""Ridge regression that tunes itself, shared by the linear learners."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import log_softmax, pad

from bestow_pyg.data.targets.link import Link, LinkKind
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.common.sigmoids import fit_sigmoids
from bestow_pyg.utils.storable import storable

_TUNING_ROWS = 4096
_CHUNK_ROWS = 2**15
# Of gaps among the targets. Each would cost an eigendecomposition.
_MAX_PATTERNS = 16
_TUNING_STRIDE = 4
_TUNING_STEPS, _FINAL_STEPS = 4, 16


@storable('model.affine')
@dataclass(frozen=True, eq=False)
class Affine:
    """``x @ weight + bias``, under the activation of a link.

    Attributes:
        link_kind: ``None`` for one target, whose width tells its link.
    """

    weight: Tensor
    bias: Tensor
    link_kind: LinkKind | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return self.finish(x @ self.weight.to(x.device))

    def finish(self, product: Tensor) -> Tensor:
        scores = product + self.bias.to(product.device)
        return Link.of_width(scores.shape[1], self.link_kind).activate(scores)


def fit_labels(
    x: Tensor,
    labels: Tensor,
    link: Link,
    alpha: float | None = None,
    weights: Tensor | None = None,
) -> Affine:
    """:func:`fit_ridge` for any task. Each target gets its own ``alpha``."""
    if not link.has_several_targets:
        return fit_ridge(x, link.targets(labels), alpha, weights)
    weight = x.new_zeros(x.shape[1], link.width)
    bias = x.new_zeros(link.width)
    if len(groups := link.groups(labels)) > _MAX_PATTERNS:
        return _fit_with_gaps(x, labels, link, alpha, weights)
    for rows, columns in groups:
        if rows.any():
            ridge = _Ridge(
                x[rows], labels[rows][:, columns], weights_at(weights, rows)
            )
            weight[:, columns], bias[columns] = _solve_each(ridge, link, alpha)
    return Affine(weight.cpu(), bias.cpu(), link.kind)


def fit_ridge(
    x: Tensor,
    targets: Tensor,
    alpha: float | None = None,
    weights: Tensor | None = None,
) -> Affine:
    """Fits values, or one-hot or soft classes, by penalised least squares.

    Leave-one-out predictions, which ridge has in closed form, choose
    ``alpha`` if it is not given, and turn class scores into probabilities.
    """
    return _solve_all(_Ridge(x, targets, weights), alpha)


def tuned(ridge: 'Ridge', link: Link) -> Affine:
    """The fit at the best penalty, or at each target's."""
    if not link.has_several_targets:
        return _solve_all(ridge, None)
    weight, bias = _solve_each(ridge, link, None)
    return Affine(weight.cpu(), bias.cpu(), link.kind)


def penalties(variance: float) -> list[float]:
    """Those to try, on columns of this total variance."""
    return [(variance + 1e-12) * 4.0**power for power in range(-4, 6)]


def _solve_all(ridge: 'Ridge', alpha: float | None) -> Affine:
    alphas, trials, errors = ridge.left_out(alpha)
    best = errors.sum(1).argmin()
    weight, bias = ridge.solve(alphas[best])
    if len(bias) == 1:
        return Affine(weight.cpu(), bias.cpu())
    return calibrated(weight, bias, trials[best], ridge.sample)


class Ridge(ABC):
    """A problem that is solved for several penalties.

    Attributes:
        total: The sum of the rows' weights.
        sample: The targets of the rows that choose the penalty.
    """

    total: Tensor
    y_mean: Tensor
    sample: Tensor
    sample_weights: Tensor

    @abstractmethod
    def solve(self, alpha: float | Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias, for one penalty or one for each column."""

    @abstractmethod
    def left_out(self, alpha: float | None) -> tuple[Tensor, Tensor, Tensor]:
        """Predicts each row of ``sample`` from a fit without it.

        Returns:
            ``alpha``, or else the ``A`` penalties to choose from; their
            ``[A, n, C]`` predictions; and their ``[A, C]`` squared errors.
        """


class _Ridge(Ridge):
    """One eigendecomposition, which serves every penalty and target."""

    def __init__(
        self, x: Tensor, targets: Tensor, weights: Tensor | None = None
    ) -> None:
        weights = x.new_ones(len(x)) if weights is None else weights
        self.total = total = weights.sum()
        self.x_mean = weights @ x / total
        self.y_mean = weights @ targets / total
        root = weights.sqrt()[:, None]
        decompose = _by_rows if len(x) < x.shape[1] else _by_columns
        self.spectrum, self.basis, moment = decompose(
            x, self.x_mean, root, (targets - self.y_mean) * root
        )
        self.moment = self.basis.T @ moment
        self.alphas = penalties(float(self.spectrum.sum() / total))

        rows = slice(None, None, len(x) // _TUNING_ROWS + 1)
        self.rotated = (x[rows] - self.x_mean).double() @ self.basis
        self.sample = targets[rows].double()
        self.sample_weights = weights[rows, None]

    def solve(self, alpha: float | Tensor) -> tuple[Tensor, Tensor]:
        shrunk = self.moment / (self.spectrum[:, None] + alpha)
        weight = (self.basis @ shrunk).float()
        return weight, self.y_mean - self.x_mean @ weight

    def left_out(self, alpha: float | None) -> tuple[Tensor, Tensor, Tensor]:
        alphas = self.spectrum.new_tensor(
            self.alphas if alpha is None else [alpha]
        )
        inverse = 1 / (self.spectrum[:, None] + alphas)
        leverage = self.rotated.square() @ inverse + 1 / self.total
        shrunk = inverse[:, :, None] * self.moment[:, None]
        fitted = torch.tensordot(self.rotated, shrunk, 1).transpose(0, 1)
        kept = (1 - leverage * self.sample_weights).clamp(min=1e-6)
        errors = (self.sample - self.y_mean - fitted) / kept.T[:, :, None]
        squares = (errors.square() * self.sample_weights).sum(1)
        return alphas, self.sample - errors, squares


def _by_columns(
    x: Tensor, mean: Tensor, root: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The spectrum and basis of X'X, and X'y, for X = (x - mean) * root."""
    gram = x.new_zeros(x.shape[1], x.shape[1], dtype=torch.float64)
    moment = gram.new_zeros(x.shape[1], targets.shape[1])
    for start in range(0, len(x), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        part = (x[rows] - mean).mul_(root[rows])
        gram += part.T @ part
        moment += part.T @ targets[rows]
    spectrum, basis = torch.linalg.eigh(gram)
    return spectrum.clamp(min=0), basis, moment


def _by_rows(
    x: Tensor, mean: Tensor, root: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The same from XX', which is smaller with fewer rows than columns."""
    x = ((x - mean) * root).double()
    spectrum, left = torch.linalg.eigh(x @ x.T)
    kept = spectrum > 1e-12 * spectrum[-1]
    spectrum = spectrum * kept
    basis = x.T @ (left * torch.where(kept, spectrum.rsqrt(), 0))
    return spectrum, basis, x.T @ targets.double()


def _solve_each(
    ridge: Ridge, link: Link, alpha: float | None
) -> tuple[Tensor, Tensor]:
    alphas, trials, errors = ridge.left_out(alpha)
    best = errors.argmin(0)
    weight, bias = ridge.solve(alphas[best])
    if not link.gives_probabilities:
        return weight, bias
    scores = trials.take_along_dim(best[None, None], 0)[0]
    tuning = scores, ridge.sample, ridge.sample_weights
    return _as_logits(weight, bias, ridge.y_mean, ridge.total, *tuning)


def _fit_with_gaps(
    x: Tensor,
    labels: Tensor,
    link: Link,
    alpha: float | None,
    weights: Tensor | None,
) -> Affine:
    """Many patterns of gaps, from one eigendecomposition of all rows.

    It preconditions each target's own system. A quarter of the rows choose
    the penalties, since leaving one out has no closed form here.
    """
    y, cells = labels.nan_to_num(), (~labels.isnan()).float()
    cells = cells if weights is None else cells * weights[:, None]
    totals = cells.sum(0)
    means = (cells * y).sum(0) / totals.clamp(min=1e-30)
    ridge = _Ridge(x, y[:, :1], weights)
    basis = ridge.basis.float()
    # The last column is the intercept, which has no penalty.
    rotated = pad((x - ridge.x_mean) @ basis, (0, 1), value=1.0)
    spectrum = torch.cat([ridge.spectrum.float(), ridge.total[None]])[:, None]
    penalised = pad(x.new_ones(basis.shape[1], 1), (0, 0, 0, 1))

    def solve(cells: Tensor, alpha: Tensor, w: Tensor, steps: int) -> Tensor:
        penalty = penalised * alpha
        diagonal = spectrum * cells.sum(0) / ridge.total + penalty
        return _conjugate_gradients(
            lambda v: rotated.T @ (cells * (rotated @ v)) + penalty * v,
            rotated.T @ (cells * (y - means)),
            diagonal.clamp(min=1e-12),
            w,
            steps,
        )

    held = torch.arange(len(x), device=x.device) % _TUNING_STRIDE == 0
    alphas = x.new_tensor(ridge.alphas[::-1] if alpha is None else [alpha])
    w, trials = x.new_zeros(len(spectrum), link.width), []
    for each in alphas:
        w = solve(cells * ~held[:, None], each, w, _TUNING_STEPS)
        trials.append(rotated[held] @ w + means)
    scores = torch.stack(trials)
    best = ((scores - y[held]).square() * cells[held]).sum(1).argmin(0)
    w = solve(cells, alphas[best], torch.zeros_like(w), _FINAL_STEPS)
    weight = basis @ w[:-1]
    bias = means + w[-1] - ridge.x_mean @ weight
    if link.gives_probabilities:
        scores = scores.take_along_dim(best[None, None], 0)[0]
        tuning = (each.double() for each in (scores, y[held], cells[held]))
        weight, bias = _as_logits(weight, bias, means, totals, *tuning)
    return Affine(weight.cpu(), bias.cpu(), link.kind)


def _conjugate_gradients(
    product: Callable[[Tensor], Tensor],
    wanted: Tensor,
    diagonal: Tensor,
    w: Tensor,
    num_steps: int,
) -> Tensor:
    """Solves ``product(w) = wanted`` for each column, from the given ``w``."""
    left = wanted - product(w)
    direction = left / diagonal
    size = (left * direction).sum(0)
    for _ in range(num_steps):
        moved = product(direction)
        step = size / (direction * moved).sum(0).clamp(min=1e-30)
        w, left = w + step * direction, left - step * moved
        size, before = (left.square() / diagonal).sum(0), size
        direction = left / diagonal + size / before.clamp(1e-30) * direction
    return w


def _as_logits(
    weight: Tensor,
    bias: Tensor,
    means: Tensor,
    total: Tensor,
    scores: Tensor,
    labels: Tensor,
    weights: Tensor,
) -> tuple[Tensor, Tensor]:
    """Scales each target, so that its held-out ``scores`` fit ``labels``."""
    scores = scores - means
    # A lone positive gets the lowest leave-one-out score, so a negative slope
    # is noise.
    spread = scores.std(0, correction=0).clamp(min=1e-3)
    prior = ((means * total + 0.1) / (total + 0.2)).logit()
    slope, shift = fit_sigmoids(
        scores / spread, labels, 0.0, prior, weights=weights
    )
    shift = torch.where(slope > 0, shift, prior).float()
    slope = (slope.clamp(min=0) / spread).float()
    return weight * slope, (bias - means) * slope + shift


def calibrated(
    weight: Tensor, bias: Tensor, scores: Tensor, targets: Tensor
) -> Affine:
    """Scales class scores so that their softmax best fits ``targets``."""

    @cache
    def likelihood(power: int) -> float:
        return float((log_softmax(1.3**power * scores, 1) * targets).sum())

    # It is concave, so the best is the first that the next does not pass.
    sharpness = 1.3 ** bisect_left(
        range(19), True, key=lambda x: likelihood(x + 1) <= likelihood(x)
    )
    return Affine(sharpness * weight.cpu(), sharpness * bias.cpu())
