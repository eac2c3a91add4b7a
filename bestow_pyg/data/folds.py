"""Which copy of a learner may speak for which node."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.features import count_nodes
from bestow_pyg.data.masks import as_tensor, find_mask, no_nodes, nodes_of
from bestow_pyg.data.target import Task, labelled_nodes

_CHUNK_CELLS = 2**25
_SUMMED_CELLS = 2**19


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
    ) -> Tensor:
        """The ``[n, C]`` answer that the copies' ``[n, M, C]`` values give."""
        total = self.shares.new_zeros(len(values), values.shape[2])
        add_weighted(total, values, self.shares[nodes])
        return total

    def chunks(self, width: int) -> Iterator[slice]:
        """Runs of copies that fit in memory side by side."""
        size = max(_CHUNK_CELLS // (len(self.held_out) * width), 1)
        for start in range(0, self.num_copies, size):
            yield slice(start, start + size)


def add_weighted(total: Tensor, values: Tensor, shares: Tensor) -> None:
    """Adds ``[n, m, C]`` values to ``total``, by their ``[n, m]`` shares."""
    # A few rows at a time, since half precision is widened in a temporary.
    size = _SUMMED_CELLS // values.shape[2] + 1
    for start in range(0, len(total), size):
        rows = slice(start, start + size)
        for copy in range(shares.shape[1]):
            total[rows].addcmul_(values[rows, copy], shares[rows, copy, None])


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
    held_out = no_nodes(len(mask), num_folds)
    with warnings.catch_warnings():
        # A class too rare for every fold is fine: each keeps its column.
        warnings.filterwarnings('ignore', 'The least populated class')
        warnings.filterwarnings('ignore', 'The number of unique classes')
        splits = splitter(num_folds, shuffle=True, random_state=seed).split(
            nodes, strata, groups
        )
        for fold, (_, rows) in enumerate(splits):
            held_out.numpy()[nodes[rows], fold] = True
    return held_out


def training_nodes(
    data: Data, given: Any, others: list[Tensor | None], task: Task | None
) -> Tensor:
    """The training mask, or else the labelled nodes outside ``others``."""
    train = find_mask(data, given, count_nodes(data), 'train_mask')
    if train is None:
        train = labelled_nodes(data, task)
        for mask in others:
            if mask is not None:
                train &= ~mask
    return train


def make_fold_mask(
    data: Data, num_folds: int, groups: Any, random_state: int
) -> Tensor:
    """Folds over the training nodes of ``data``, blind to their labels."""
    num_nodes = count_nodes(data)
    others = [
        find_mask(data, None, num_nodes, name)
        for name in ('val_mask', 'test_mask')
    ]
    train = training_nodes(data, None, others, getattr(data, 'task', None))
    most, unit = int(train.sum()), 'nodes'
    if groups is not None:
        groups = _read_groups(data, groups, num_nodes)
        most, unit = len(np.unique(groups[train.numpy()])), 'groups'
    if not isinstance(num_folds, Integral) or not 2 <= int(num_folds) <= most:
        raise ValueError(
            f'Expected num_folds from 2 to the {most} training {unit}, but '
            f'got {num_folds!r}.'
        )
    return deal(train, num_folds, random_state, groups=groups)


def _read_groups(data: Data, groups: Any, num_nodes: int) -> np.ndarray:
    """Each node's group as a number. A node with none is its own."""
    if isinstance(groups, str):
        holder = data if groups in data else getattr(data, 'table', {})
        if groups not in holder:
            raise ValueError(
                f'groups is {groups!r}, which names no attribute of data and '
                f'no column of data.table. Pass one that does, or an array.'
            )
        groups = holder[groups]
    groups = np.asarray(
        groups.cpu() if torch.is_tensor(groups) else groups, dtype=object
    )
    if groups.shape != (num_nodes,):
        raise ValueError(
            f'groups has shape {list(groups.shape)}, but must hold one value '
            f'for each of the {num_nodes} nodes.'
        )
    codes = pd.factorize(groups)[0]
    return np.where(codes < 0, -1 - np.arange(num_nodes), codes)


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
