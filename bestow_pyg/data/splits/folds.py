"""The folds: which copy of a learner answers for which node."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from torch import Tensor

from bestow_pyg.data.masks import as_tensor, no_nodes, nodes_of
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.utils.workspace import allocate


@dataclass(frozen=True, eq=False)
class Folds:
    """The folds of a bagged learner's M copies: K for each repeat in turn.

    Attributes:
        held_out: ``[N, M]``, true where copy m may not see a node's label.
    """

    held_out: Tensor

    @property
    def num_copies(self) -> int:
        return self.held_out.shape[1]

    @cached_property
    def shares(self) -> Tensor:
        """Eqs. (6) and (7): the copies that held a node out, else all."""
        answers = self.held_out | ~self.held_out.any(1, keepdim=True)
        return answers / answers.sum(1, keepdim=True)

    def combine(
        self,
        values: Tensor,
        nodes: Tensor | slice = slice(None),
    ) -> Tensor:
        """The ``[n, C]`` answer that the copies' ``[n, M, C]`` values give."""
        size = len(values), values.shape[2]
        total = allocate(size, self.shares.dtype, self.shares.device)
        add_weighted(total, values, self.shares[nodes])
        return total


def add_weighted(total: Tensor, values: Tensor, shares: Tensor) -> None:
    """Adds ``[n, m, C]`` values to ``total``, by their ``[n, m]`` shares."""
    # A few rows at a time, since half precision is widened in a temporary.
    size = SIZES.summed_cells // values.shape[2] + 1
    for start in range(0, len(total), size):
        rows = slice(start, start + size)
        part, weights = total[rows], shares[rows, :, None].unbind(1)
        for each, weight in zip(values[rows].unbind(1), weights, strict=True):
            part.addcmul_(each, weight)


def make_folds(
    mask: Tensor,
    num_folds: int,
    seed: int,
    *,
    classes: Tensor | None = None,
    groups: np.ndarray | None = None,
) -> Tensor:
    """Splits the nodes of ``mask`` into a ``[N, K]`` fold mask."""
    nodes = nodes_of(mask).numpy()
    splitter, strata = KFold, None
    if groups is not None:
        splitter, groups = GroupKFold, groups[nodes]
    elif classes is not None and classes[mask].bincount().max() >= num_folds:
        splitter, strata = StratifiedKFold, classes[mask].numpy()
    held_out = no_nodes(len(mask), num_folds)
    with warnings.catch_warnings():
        # A fold may lack a rare class, as every copy keeps its column.
        warnings.filterwarnings('ignore', 'The least populated class')
        warnings.filterwarnings('ignore', 'The number of unique classes')
        splits = splitter(num_folds, shuffle=True, random_state=seed).split(
            nodes, strata, groups
        )
        for fold, (_, rows) in enumerate(splits):
            held_out.numpy()[nodes[rows], fold] = True
    return held_out


def read_fold_mask(fold_mask: Any, train: Tensor) -> Tensor:
    fold_mask = as_tensor(fold_mask)
    shape = list(fold_mask.shape)
    advice = 'transforms.KFoldNodeSplit makes one.'
    if (
        fold_mask.dtype != torch.bool
        or len(shape) != 2
        or shape[0] != len(train)
        or shape[1] < 2
    ):
        raise ValueError(
            f'fold_mask is {fold_mask.dtype} of shape {shape}, but must be '
            f'boolean [{len(train)}, K] with K of 2 or more. {advice}'
        )
    if wrong := nodes_of(fold_mask.sum(1) != train).tolist():
        raise ValueError(
            f'fold_mask must partition the training nodes, with each in one '
            f'fold and other nodes in none, but node {wrong[0]} is in '
            f'{fold_mask[wrong[0]].sum()}. {advice}'
        )
    if not fold_mask.any(0).all():
        raise ValueError(f'fold_mask has an empty fold. {advice}')
    return fold_mask.clone()
