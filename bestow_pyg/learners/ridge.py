"""Ridge regression that tunes itself, shared by the linear learners."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import log_softmax

from bestow_pyg.data.link import Link
from bestow_pyg.storable import storable

_TUNING_ROWS = 4096
_CHUNK_ROWS = 2**15


@storable('model.affine')
@dataclass(frozen=True, eq=False)
class Affine:
    """``x @ weight + bias``, under a softmax where there are classes."""

    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.finish(x @ self.weight.to(x.device))

    def finish(self, product: Tensor) -> Tensor:
        scores = product + self.bias.to(product.device)
        return Link.of_width(scores.shape[1]).activate(scores)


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
    weights = x.new_ones(len(x)) if weights is None else weights
    total = weights.sum()
    x_mean, y_mean = weights @ x / total, weights @ targets / total
    root = weights.sqrt()[:, None]
    gram = x.new_zeros(x.shape[1], x.shape[1], dtype=torch.float64)
    moment = gram.new_zeros(x.shape[1], targets.shape[1])
    for start in range(0, len(x), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        part = (x[rows] - x_mean).mul_(root[rows])
        gram += part.T @ part
        moment += part.T @ ((targets[rows] - y_mean) * root[rows])
    spectrum, basis = torch.linalg.eigh(gram)
    spectrum, moment = spectrum.clamp(min=0), basis.T @ moment

    rows = slice(None, None, len(x) // _TUNING_ROWS + 1)
    rotated = (x[rows] - x_mean).double() @ basis
    sample, sample_weights = targets[rows].double(), weights[rows, None]

    def left_out(alpha: float) -> Tensor:
        inverse = 1 / (spectrum + alpha)
        leverage = (rotated.square() @ inverse)[:, None] + 1 / total
        error = sample - y_mean - rotated @ (moment * inverse[:, None])
        return sample - error / (1 - leverage * sample_weights).clamp(min=1e-6)

    if alpha is None:
        typical = float(spectrum.sum() / total) + 1e-12
        alpha = min(
            (typical * 4.0**power for power in range(-4, 6)),
            key=lambda alpha: float((left_out(alpha) - sample).square().sum()),
        )
    weight = (basis @ (moment / (spectrum + alpha)[:, None])).float()
    bias = y_mean - x_mean @ weight
    if targets.shape[1] == 1:
        return Affine(weight.cpu(), bias.cpu())
    return calibrated(weight, bias, left_out(alpha), sample)


def calibrated(
    weight: Tensor, bias: Tensor, scores: Tensor, targets: Tensor
) -> Affine:
    """Scales class scores so that their softmax best fits ``targets``."""
    sharpness = max(
        (1.3**power for power in range(20)),
        key=lambda s: float((log_softmax(s * scores, 1) * targets).sum()),
    )
    return Affine(sharpness * weight.cpu(), sharpness * bias.cpu())
