"""Which copy of a learner may speak for which node."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.masks import as_tensor, find_mask, nodes_of
from bestow_pyg.data.target import labelled_nodes

_CHUNK_CELLS = 2**25


@dataclass(frozen=True, eq=False)
class Folds:
    """``held_out`` is ``[N, M]``: true where copy m may not see a node.

    The M copies are the K folds of each repeat in turn.
    """

    held_out: Tensor

    @property
    def num_copies(self) -> int:
        return self.held_out.shape[1]

    @cached_property
    def shares(self) -> Tensor:
        """Eqs. (6) and (7): the copies that held a node out, else all."""
        speaks = self.held_out | ~self.held_out.any(1, keepdim=True)
        return speaks / speaks.sum(1, keepdim=True)

    def combine(
        self,
        values: Tensor,
        nodes: Tensor | slice = slice(None),
        copies: slice = slice(None),
    ) -> Tensor:
        """The ``[n, C]`` part that ``[n, m, C]`` values of copies give."""
        shares = self.shares[nodes, copies]
        total = values[:, 0] * shares[:, :1]
        for copy in range(1, shares.shape[1]):
            total.addcmul_(values[:, copy], shares[:, copy, None])
        return total

    def chunks(self, width: int) -> Iterator[slice]:
        """Runs of copies that fit in memory side by side."""
        size = max(_CHUNK_CELLS // (len(self.held_out) * width), 1)
        for start in range(0, self.num_copies, size):
            yield slice(start, start + size)


def deal(
    mask: Tensor,
    num_folds: int,
    seed: int,
    *,
    classes: Tensor | None = None,
    groups: np.ndarray | None = None,
) -> Tensor:
    """Shares out the nodes of ``mask`` into a ``[N, K]`` fold mask."""
    nodes = nodes_of(mask).numpy()
    splitter, strata = KFold, None
    if groups is not None:
        splitter, groups = GroupKFold, groups[nodes]
    elif classes is not None and classes[mask].bincount().max() >= num_folds:
        splitter, strata = StratifiedKFold, classes[mask].numpy()
    held_out = torch.zeros(len(mask), num_folds, dtype=torch.bool)
    with warnings.catch_warnings():
        # A class too rare for every fold is fine: each keeps its column.
        warnings.filterwarnings('ignore', 'The least populated class')
        warnings.filterwarnings('ignore', 'The number of unique classes')
        splits = splitter(num_folds, shuffle=True, random_state=seed).split(
            nodes, strata, groups
        )
        for fold, (_, rows) in enumerate(splits):
            held_out[nodes[rows], fold] = True
    return held_out


def make_fold_mask(
    data: Data, num_folds: int, groups: Any, random_state: int
) -> Tensor:
    """Folds over the training nodes of ``data``, blind to their labels."""
    num_nodes = data.num_nodes if data.y is None else len(data.y)
    train = find_mask(data, None, num_nodes, 'train_mask')
    if train is None:
        train = labelled_nodes(data, getattr(data, 'task', None))
    if isinstance(groups, str):
        groups = data[groups] if groups in data else data.table[groups]
    if groups is not None:
        groups = np.asarray(
            groups.cpu() if torch.is_tensor(groups) else groups
        )
        if groups.shape != (num_nodes,):
            raise ValueError(
                f'groups has shape {list(groups.shape)}, but must hold one '
                f'value for each of the {num_nodes} nodes.'
            )
    return deal(train, num_folds, random_state, groups=groups)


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
