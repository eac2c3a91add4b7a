"""GCN, GraphSAGE and GAT, tuned on validation.

The network and what is searched follow Luo, Shi and Wu, "Classic GNNs are
Strong Baselines" (NeurIPS 2024): normalisation, dropout, residual connections,
depth and width. Widths and epochs are cut down to suit a CPU.
"""

import random
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.peers import gnn
from benchmarks.peers.convolutions import CONVOLUTIONS, Graph
from benchmarks.peers.correct_smooth import correct_and_smooth
from benchmarks.peers.task import Task
from benchmarks.stopwatch import Stopwatch

MAX_EPOCHS = 500
ERRORS = 'error', 'error_with_cs'
NORMS = {'none': nn.Identity, 'layer': nn.LayerNorm, 'batch': nn.BatchNorm1d}


class Setting(NamedTuple):
    kind: str
    depth: int
    width: int
    norm: str
    residual: bool
    dropout: float
    learning_rate: float
    weight_decay: float


# A step of the search goes to the next value up or down.
GRID = {
    'depth': (1, 2, 3, 4, 6, 10, 15),
    'width': (32, 64, 128, 256, 512),
    'dropout': (0.0, 0.2, 0.3, 0.5, 0.7),
    'learning_rate': (0.001, 0.005, 0.01),
    'weight_decay': (0.0, 5e-4, 5e-3),
}
STARTS = [
    Setting(kind, *rest)
    for rest in (
        (2, 256, 'none', False, 0.5, 0.005, 5e-4),
        (2, 128, 'layer', True, 0.3, 0.005, 5e-4),
        (4, 64, 'batch', True, 0.3, 0.005, 0.0),
    )
    for kind in CONVOLUTIONS
] + [Setting('sage', 10, 64, 'batch', True, 0.2, 0.01, 0.0)]


class Network(nn.Module):
    """Layers of convolution, residual, norm, ReLU and dropout; then a head."""

    def __init__(self, task: Task, inputs: int, setting: Setting) -> None:
        super().__init__()
        convolution = CONVOLUTIONS[setting.kind]
        layer = partial(convolution, Graph(task.adjacency, convolution.loops))
        sizes = list(pairwise([inputs] + [setting.width] * setting.depth))
        self.layers = nn.ModuleList(layer(*size) for size in sizes)
        self.residuals = nn.ModuleList(
            nn.Linear(*size) for size in sizes if setting.residual
        )
        self.norms = nn.ModuleList(
            NORMS[setting.norm](setting.width) for _ in sizes
        )
        self.dropout = gnn.Dropout(setting.dropout)
        self.head = nn.Linear(setting.width, task.num_outputs)

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            out = layer(x)
            if self.residuals:
                out = out + self.residuals[depth](x)
            x = self.dropout(self.norms[depth](out).relu())
        return self.head(x)


def fit_predict(
    task: Task, setting: Setting, epochs: int = MAX_EPOCHS
) -> np.ndarray:
    x = gnn.node_inputs(task)
    rates = setting.learning_rate, setting.weight_decay
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = Network(task, x.shape[1], setting)
        return gnn.train(model, x, task, *rates, epochs)


def search(
    task: Task,
    log: Path,
    count: int,
    epochs: int = MAX_EPOCHS,
    max_width: int = GRID['width'][-1],
) -> pd.DataFrame:
    """``count`` trials: the starts, then single changes to the best so far.

    Each has its validation errors, alone and with Correct and Smooth, and its
    time. They are appended to ``log``, from which a later call goes on.
    """
    rows = pd.read_csv(log).to_dict('records') if log.exists() else []
    while len(rows) < count:
        setting = _next_setting(pd.DataFrame(rows), max_width)
        watch = Stopwatch()
        alone = fit_predict(task, setting, epochs)
        answers = alone, correct_and_smooth(task, alone)
        errors = [task.val_error(answer[task.val]) for answer in answers]
        row = setting._asdict() | dict(zip(ERRORS, errors, strict=True))
        rows.append(row | watch.read())
        pd.DataFrame(rows[-1:]).to_csv(
            log, mode='a', header=not log.exists(), index=False
        )
    return pd.DataFrame(rows)


def best(trials: pd.DataFrame, error: str) -> Setting:
    return _settings(trials.sort_values(error, kind='stable'))[0]


def neighbours(setting: Setting) -> list[Setting]:
    """The settings that differ from this by one step of one field."""
    changes: list[dict] = [{'residual': not setting.residual}]
    changes += [{'kind': kind} for kind in CONVOLUTIONS]
    changes += [{'norm': norm} for norm in NORMS]
    for field, values in GRID.items():
        place = values.index(getattr(setting, field))
        near = values[max(place - 1, 0) : place + 2]
        changes += [{field: value} for value in near]
    changed = (setting._replace(**change) for change in changes)
    return [each for each in changed if each != setting]


def _settings(trials: pd.DataFrame) -> list[Setting]:
    rows = trials[list(Setting._fields)].to_dict('records')
    return [Setting(**row) for row in rows]


def _next_setting(trials: pd.DataFrame, max_width: int) -> Setting:
    if len(trials) < len(STARTS):
        start = STARTS[len(trials)]
        return start._replace(width=min(start.width, max_width))
    # The two errors take turns, as each may have its own best network.
    error = ERRORS[len(trials) % 2]
    ranked = _settings(trials.sort_values(error, kind='stable'))
    options = (
        [x for x in neighbours(s) if x not in ranked and x.width <= max_width]
        for s in ranked
    )
    return random.Random(len(trials)).choice(next(filter(None, options)))
