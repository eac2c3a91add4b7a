"""Conformal intervals that widen where the model knows less."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.graph import neighbour_sum
from bestow_pyg.data.problem import Problem
from bestow_pyg.storable import storable


@storable('conformal')
@dataclass(frozen=True, eq=False)
class Conformal:
    """A model of the error's size, and the held-out errors in its units.

    Attributes:
        limits: ``[2, D]``, the range of features beyond which it stays level.
        ratios: Sorted; from nodes that did not train or fit the size.
    """

    limits: np.ndarray
    slopes: np.ndarray
    ratios: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        errors: np.ndarray,
        held_out_features: np.ndarray,
        held_out_errors: np.ndarray,
    ) -> 'Conformal':
        """``features`` and ``errors`` are the training nodes', out of fold."""
        from sklearn.linear_model import GammaRegressor

        limits = np.quantile(features, [0.01, 0.99], axis=0)
        sizes = np.abs(errors) / (np.abs(errors).mean() + 1e-30) + 0.02
        model = GammaRegressor(alpha=3 / len(sizes) + 1e-3, max_iter=300)
        slopes = model.fit(_terms(features, limits), sizes).coef_
        expected = np.exp(_terms(held_out_features, limits) @ slopes)
        return cls(limits, slopes, np.sort(np.abs(held_out_errors) / expected))

    def half_widths(self, features: np.ndarray, coverage: float) -> np.ndarray:
        if not 0 < coverage < 1:
            raise ValueError(
                f'Expected coverage between 0 and 1, such as 0.9, but got '
                f'{coverage}.'
            )
        count = len(self.ratios)
        rank = math.ceil(round((count + 1) * coverage, 9))
        if rank > count:
            raise ValueError(
                f'{count} held-out labels support a coverage of at most '
                f'{count / (count + 1):.4f}, but {coverage} was asked for. '
                f'Ask for less, or label more nodes.'
            )
        expected = np.exp(_terms(features, self.limits) @ self.slopes)
        return self.ratios[rank - 1] * expected


def error_features(
    problem: Problem, nodes: Tensor, answers: Tensor, weights: Tensor
) -> np.ndarray:
    """What the error's size may depend on, from ``[J, n]`` answers."""
    answers = answers.cpu().double()
    prediction = weights @ answers
    disagreement = (weights @ (answers - prediction).square()).sqrt()
    adjacency = problem.graph.adjacency
    known = neighbour_sum(adjacency, problem.known.float()[:, None])[nodes, 0]
    counts = torch.stack([adjacency.degree[nodes], known]).log1p().cpu()
    return np.column_stack([prediction, disagreement.sqrt(), *counts])


def _terms(features: np.ndarray, limits: np.ndarray) -> np.ndarray:
    low, high = limits
    scaled = ((features - low) / np.where(high > low, high - low, 1)).clip(
        0, 1
    )
    return np.column_stack([scaled, scaled**2]) * 3
