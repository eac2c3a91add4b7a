"""Calibrating a blend's probabilities on the validation nodes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from bestow_pyg.data.targets.sample_weight import effective_weights, weights_at
from bestow_pyg.learners.common.sigmoids import fit_sigmoids
from bestow_pyg.stacking.selection.mean_correction import MeanCorrection
from bestow_pyg.utils.storable import storable

_MAX_CELLS = 200_000
_CHUNK_CELLS = 2**22
_MAX_MIXED_CLASSES = 64
_MIXING_PENALTY = 30.0
# The standard deviation of a contrast's prior.
_CONTRAST_SPREAD = 0.4
_LEAST_SHARPNESS = 0.2
_TARGET_PENALTY = 100.0
_LEAST_PROBABILITY = 1e-4


@storable('calibration')
@dataclass(frozen=True, eq=False)
class Calibration:
    """A linear map of the log-probabilities, followed by a softmax.

    Propagation flattens probabilities, and training labels that were picked
    by class say nothing of how common each class is.

    Attributes:
        mixing: ``[C, C]`` weights between the classes, shrunk towards 0.
        contrasts: For each of the blend's candidates, how far the logits
            follow its difference from the blend. These may be negative.
    """

    sharpness: float
    shift: Tensor
    mixing: Tensor | None
    contrasts: Tensor | None = None

    @classmethod
    def fit(
        cls,
        y: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray | None = None,
        answers: np.ndarray | None = None,
    ) -> 'Calibration | None':
        """``None`` unless it gains more log-likelihood than chance would.

        Given the candidates' ``[J, n, C]`` answers, it has ``contrasts``.
        """
        width = probabilities.shape[1]
        rows = np.flatnonzero(y < width)[
            :: probabilities.size // _MAX_CELLS + 1
        ]
        truth, probabilities = (
            y[rows, None] == np.arange(width),
            probabilities[rows],
        )
        counts = effective_weights(weights_at(weights, rows), len(rows))
        logs = _centred_logs(torch.from_numpy(probabilities)).double().numpy()
        mixed = logs[:, : width if 2 < width <= _MAX_MIXED_CLASSES else 0]
        inputs = np.c_[np.ones(len(logs)), mixed]
        penalty = np.r_[1, np.full(mixed.shape[1], _MIXING_PENALTY)][:, None]
        apart = np.empty((0, probabilities.size))
        if answers is not None:
            apart = (answers[:, rows] - probabilities).reshape(
                len(answers), -1
            )
            apart = _CONTRAST_SPREAD * apart.astype(float)
        count = 1 + len(apart)

        def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            sharper, contrasts = numbers[0], numbers[1:count]
            table = numbers[count:].reshape(-1, width)
            logits = (1 + sharper) * logs + inputs @ table
            logits += (contrasts @ apart).reshape(logs.shape)
            logits = log_softmax(logits, axis=1)
            errors = (np.exp(logits) - truth) * counts[:, None]
            size = (numbers[:count] ** 2).sum() + (penalty * table**2).sum()
            slopes = (
                (errors * logs).sum() + sharper,
                apart @ errors.ravel() + contrasts,
                (inputs.T @ errors + penalty * table).ravel(),
            )
            return size / 2 - (logits[truth] * counts).sum(), np.r_[slopes]

        unchanged = np.zeros(count + len(penalty) * width)
        # A class that these nodes lack may yet be common among the others.
        limit = np.inf if truth.any(0).all() else 0
        bounds = [(-np.inf, np.inf)] * len(apart)
        bounds += [(-limit, limit)] * (len(unchanged) - count)
        best = minimize(
            loss,
            unchanged,
            jac=True,
            bounds=[(_LEAST_SHARPNESS - 1, None), *bounds],
            tol=1e-6,
        )
        before = -(np.log(probabilities[truth].clip(1e-6)) * counts).sum()
        if min(before, loss(unchanged)[0]) - best.fun <= 2 * width:
            return None
        numbers = torch.from_numpy(best.x).float()
        table = numbers[count:].view(-1, width)
        return cls(
            1 + float(best.x[0]),
            table[0],
            table[1:] if len(table) > 1 else None,
            None if answers is None else _CONTRAST_SPREAD * numbers[1:count],
        )

    def apply_(
        self, probabilities: Tensor, contrasted: Tensor | None = None
    ) -> Tensor:
        """``contrasted`` is the sum of the answers, times ``contrasts``."""
        size = _CHUNK_CELLS // probabilities.shape[1] + 1
        for start in range(0, len(probabilities), size):
            chunk = probabilities[start : start + size]
            logs = _centred_logs(chunk)
            logits = self.sharpness * logs + self.shift.to(logs)
            if self.mixing is not None:
                logits += logs @ self.mixing.to(logs)
            if self.contrasts is not None:
                assert contrasted is not None
                logits += contrasted[start : start + size]
                logits -= float(self.contrasts.sum()) * chunk
            chunk.copy_(logits.softmax(1))
        return probabilities


@storable('calibration.by_target')
@dataclass(frozen=True, eq=False)
class TargetCalibration:
    """A slope and a shift for the log-odds of each yes/no target."""

    slopes: Tensor
    shifts: Tensor

    @classmethod
    def fit(
        cls,
        y: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> 'TargetCalibration':
        """Shrinks each target's slope and shift towards the pooled ones."""
        rows = slice(None, None, y.size // _MAX_CELLS + 1)
        labels = torch.from_numpy(y[rows])
        odds = torch.from_numpy(probabilities[rows]).logit(_LEAST_PROBABILITY)
        counts = torch.from_numpy(
            effective_weights(weights_at(weights, rows), len(labels))
        )[:, None].expand_as(labels)
        pooled = fit_sigmoids(
            odds.reshape(-1, 1),
            labels.reshape(-1, 1),
            1,
            0,
            weights=counts.reshape(-1, 1),
        )
        slopes, shifts = fit_sigmoids(
            odds, labels, *pooled, _TARGET_PENALTY, counts
        )
        return cls(slopes.clamp(min=_LEAST_SHARPNESS).float(), shifts.float())

    def apply_(self, probabilities: Tensor) -> Tensor:
        odds = probabilities.logit_(_LEAST_PROBABILITY)
        odds.mul_(self.slopes.to(odds)).add_(self.shifts.to(odds))
        return odds.sigmoid_()


AnyCalibration = Calibration | TargetCalibration | MeanCorrection


def calibrate(
    y: np.ndarray, blend: np.ndarray, weights: np.ndarray | None = None
) -> AnyCalibration | None:
    kind = TargetCalibration if y.ndim == 2 else Calibration
    return kind.fit(y, blend, weights)


def contrasts_of(calibration: AnyCalibration | None) -> Tensor | None:
    return getattr(calibration, 'contrasts', None)


def _centred_logs(probabilities: Tensor) -> Tensor:
    # The floor keeps one overconfident zero from deciding the fit.
    logs = (
        probabilities.clamp(min=0) + min(1e-3, 0.01 / probabilities.shape[1])
    ).log()
    return logs - logs.mean(1, keepdim=True)
