"""Fitting a blend's probabilities to the nodes that chose it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from bestow_pyg.storable import storable

_MAX_CELLS = 200_000
_SHARPNESS_BOUNDS = 0.2, 4.0


@storable
@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns ``p`` into ``(p + floor) ** sharpness * odds``, summing to 1.

    Propagation flattens probabilities, and training labels that were picked
    by class say nothing of how common each class is. This mends both.
    """

    floor: float
    sharpness: float
    odds: Tensor

    @classmethod
    def fit(cls, y: np.ndarray, chances: np.ndarray) -> 'Calibration | None':
        """``None`` unless it gains more log-likelihood than it has numbers."""
        width = chances.shape[1]
        rows = np.flatnonzero(y < width)[:: chances.size // _MAX_CELLS + 1]
        truth = y[rows, None] == np.arange(width)
        chances, floor = chances[rows].astype(float), min(1e-3, 0.01 / width)
        logs = np.log(chances.clip(0) + floor)
        unchanged = np.r_[1.0, np.zeros(width)]

        def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            logits = log_softmax(numbers[0] * logs + numbers[1:], axis=1)
            errors, moved = np.exp(logits) - truth, numbers - unchanged
            slope = np.r_[(errors * logs).sum(), errors.sum(0)]
            return moved @ moved / 2 - logits[truth].sum(), slope + moved

        bounds = [_SHARPNESS_BOUNDS, *[(None, None)] * width]
        best = minimize(loss, unchanged, jac=True, bounds=bounds)
        before = -np.log(chances[truth].clip(floor / 1000)).sum()
        if min(before, loss(unchanged)[0]) - best.fun <= width:
            return None
        odds = torch.from_numpy(np.exp(best.x[1:])).float()
        return cls(floor, float(best.x[0]), odds)

    def apply_(self, chances: Tensor) -> Tensor:
        chances.add_(self.floor).pow_(self.sharpness)
        chances *= self.odds.to(chances.device)
        return chances.div_(chances.sum(1, keepdim=True))
