"""Small graphs and learners for the trainer's tests.

They live in a module so that other processes can import them.
"""

import os
import threading
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import MLP, Learner, LightGBM, Linear

HAS_LIGHTGBM = find_spec('lightgbm') is not None
TREES = LightGBM(learning_rate=0.3, num_leaves=4, num_rounds=15)
NET = MLP(hidden=(16,), num_epochs=4, learning_rate=0.03)
FULL = Preset(learners=('linear', 'text'), num_folds=3, affinity_signals=True)


def graph(task='regression', size=240, seed=0, num_classes=3):
    """Groups: a node's features hint at its own, and its edges settle it.

    Half of the nodes train, a quarter validate and a quarter test.
    """
    rng = np.random.default_rng(seed)
    count = 2 if task == 'binary' else num_classes
    group, source = np.arange(size) % count, np.arange(size).repeat(3)
    steps = rng.integers(1, size // count, len(source))
    target = (source + count * steps) % size
    x = rng.normal(size=(size, 3))
    x[:, 0] += group
    y = torch.tensor(group)
    if task == 'regression':
        y = (3 * y + torch.tensor(x[:, 1] + rng.normal(0, 0.3, size))).float()
    part = torch.tensor(rng.permutation(size) % 4)
    return Data(
        torch.tensor(x).float(),
        torch.tensor(np.stack([source, target])),
        y=y,
        train_mask=part < 2,
        val_mask=part == 2,
        test_mask=part == 3,
    )


def table_graph(size=240, seed=0):
    """A value that depends on a number, a category and the neighbours."""
    data, rng = graph(size=size, seed=seed), np.random.default_rng(seed + 1)
    kind = rng.choice(['a', 'b', 'c'], size)
    data.table = pd.DataFrame(
        {'size': data.x[:, 1], 'kind': kind, 'noise': data.x[:, 2]}
    )
    data.y += torch.tensor(2.0 * (kind == 'b')).float()
    data.node_id = [f'n{row}' for row in range(size)]
    data.num_nodes, data.x = size, None
    return data


def several(task, size=240, gaps=0.0):
    """Three targets that follow the groups, with a share of cells missing."""
    data = graph('multiclass', size)
    group, rng = data.y[:, None], np.random.default_rng(1)
    if task == 'regression':
        noise = torch.tensor(rng.normal(0, 0.2, (size, 3))) + data.x / 5
        y = (group * torch.tensor([2, -2, 2]) + noise).float()
        data.y = y * torch.tensor([1, 1000, 0.001])
    else:
        data.y = torch.cat([group == 0, group > 1, group < 2], 1).float()
    data.y[torch.tensor(rng.random((size, 3)) < gaps)] = torch.nan
    data.target_names = ['low', 'mid', 'top']
    return data


def texts(classes, seed=0):
    """Sentences in which a class favours its own few words."""
    rng = np.random.default_rng(seed)
    return [
        ' '.join(
            [f'topic{c}x{i}' for i in rng.integers(3, size=2)]
            + [f'filler{i}' for i in rng.integers(6, size=7)]
        )
        for c in classes.tolist()
    ]


def take(data, rows):
    """The graph on ``rows``, in their order."""
    part = data.subgraph(rows)
    if 'table' in data:
        part.table = data.table.iloc[rows.numpy()]
    return part


def trainer(learners=None, **options):
    """Every signal over a linear model, unless told otherwise."""
    usual = {'preset': FULL, 'device': 'cpu', 'verbose': False}
    return StackedEnsemble(learners, **usual | options)


def plain(learners=('linear',), **options):
    """One bagged layer, and nothing from the graph."""
    usual = {'preset': 'paper', 'num_layers': 1, 'num_folds': 3}
    return trainer(list(learners), **usual | options)


def rmse(model, data):
    return model.evaluate(data, data.test_mask)['rmse']


def accuracy(model, data):
    return model.evaluate(data, data.test_mask)['accuracy']


def same(first, second):
    torch.testing.assert_close(first, second, atol=1e-4, rtol=1e-4)


@dataclass(frozen=True)
class Spy(Learner):
    """Another learner, and a record of each copy's training set."""

    inner: Learner = field(default_factory=Linear)
    training_sets: list = field(default_factory=list)

    name: ClassVar = 'spy'

    def fit(self, training_set):
        self.training_sets.append(training_set)
        return self.inner.fit(training_set)


@dataclass(frozen=True)
class Slow(Learner):
    """A linear model that sleeps first, and heeds no timer.

    Each fit leaves a file in ``log``, named by its process.
    """

    pause: float = 0.0
    log: str | None = None

    name: ClassVar = 'slow'

    def fit(self, training_set):
        if self.log:
            name = f'{os.getpid()} {time.monotonic_ns()}'
            Path(self.log, name).touch()
        threading.Event().wait(self.pause)
        return Linear().fit(training_set)


@dataclass(frozen=True)
class Broken(Learner):
    error: Exception | None = None

    name: ClassVar = 'broken'

    def fit(self, training_set):
        if self.error:
            raise self.error
        return self

    def predict(self, rows: Rows):
        return torch.full((len(rows), 1, 1), torch.nan)
