"""GraphSAGE, GCN and GAT, each with a small search on validation.

For other features, such as embeddings::

    fit_predict(Task.from_data(data, 'accuracy', x=embeddings), 'sage')
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.preprocessing import QuantileTransformer, normalize, scale
from torch import Tensor, nn

from benchmarks.peers.convolutions import CONVOLUTIONS, Graph
from benchmarks.peers.task import Task


class Setting(NamedTuple):
    blocks: int  # Residual blocks; 0 is the two plain layers of the papers.
    dropout: float
    learning_rate: float
    weight_decay: float


TABLE_SEARCH = (
    Setting(2, 0.0, 0.01, 0.0),
    Setting(2, 0.2, 0.01, 0.0),
    Setting(3, 0.3, 0.01, 5e-4),
)
WIDE_SEARCH = (
    Setting(0, 0.5, 0.01, 5e-4),
    Setting(2, 0.5, 0.01, 5e-4),
    Setting(0, 0.5, 0.01, 5e-3),
)
LARGE = 200_000  # Entries, above which the search is shorter.
WIDTH = 64
CHECK_EVERY = 5
PATIENCE = 50


def fit_predict(
    task: Task, kind: str, max_epochs: int | None = None
) -> np.ndarray:
    """Every node's prediction, by the best setting at its best epoch."""
    convolution = CONVOLUTIONS[kind]
    layer = partial(convolution, Graph(task.adjacency, convolution.loops))
    x = node_inputs(task)
    search = WIDE_SEARCH if task.is_wide else TABLE_SEARCH
    large = task.adjacency.nnz > LARGE
    epochs = max_epochs or (200 if large else 300)
    answers = []
    for setting in search[:2] if large else search:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = _network(layer, x.shape[1], task.num_outputs, setting)
            rates = setting.learning_rate, setting.weight_decay
            answers.append(train(model, x, task, *rates, epochs))
    return min(answers, key=lambda answer: task.val_error(answer[task.val]))


def node_inputs(task: Task) -> Tensor:
    x = np.ascontiguousarray(task.numbers())
    if task.is_wide:
        dense = torch.from_numpy(normalize(x))
        return dense.to_sparse_csr() if (x != 0).mean() < 0.05 else dense
    # A mean over neighbours hides how many they are, so that is a column.
    x = np.column_stack([x, task.degrees().astype(np.float32)])
    graded = np.array([len(np.unique(column)) > 2 for column in x.T])
    if graded.any():
        normal = QuantileTransformer(
            n_quantiles=100, output_distribution='normal', random_state=0
        )
        x[:, graded] = scale(normal.fit_transform(x[:, graded].astype(float)))
    return torch.from_numpy(x)


class Dropout(nn.Dropout):
    """Torch's own draws its mask several times more slowly on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        # One draw of 64 bits serves four cells.
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64)
        draws = bits.random_(-(2**63), None).view(torch.int16)[: x.numel()]
        kept = draws.view(x.shape).float().ge_((self.p - 0.5) * 2**16)
        return x * kept.div_(1 - self.p)


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def _network(
    layer: Callable[[int, int], nn.Module],
    inputs: int,
    outputs: int,
    setting: Setting,
) -> nn.Module:
    activation = nn.Sequential(nn.ReLU(), Dropout(setting.dropout))
    if not setting.blocks:
        first, second = layer(inputs, WIDTH), layer(WIDTH, outputs)
        return nn.Sequential(first, activation, second)
    blocks = [
        _Residual(
            nn.LayerNorm(WIDTH),
            layer(WIDTH, WIDTH),
            activation,
            nn.Linear(WIDTH, WIDTH),
        )
        for _ in range(setting.blocks)
    ]
    return nn.Sequential(
        nn.Linear(inputs, WIDTH),
        nn.ReLU(),
        *blocks,
        nn.LayerNorm(WIDTH),
        nn.Linear(WIDTH, outputs),
    )


def train(
    model: nn.Module,
    x: Tensor,
    task: Task,
    learning_rate: float,
    weight_decay: float,
    epochs: int,
) -> np.ndarray:
    """Every node's prediction at the best epoch on validation."""
    target, nodes = torch.tensor(task.targets()), torch.from_numpy(task.train)
    mean, deviation = target.mean(), target.std()
    if task.is_regression:
        target = (target - mean) / deviation
    loss = F.mse_loss if task.is_regression else F.cross_entropy
    optimizer = torch.optim.Adam(
        model.parameters(), learning_rate, weight_decay=weight_decay
    )
    best_error, best_epoch, best = np.inf, 0, None
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        loss(model.train()(x)[nodes], target).backward()
        optimizer.step()
        if epoch % CHECK_EVERY and epoch < epochs:
            continue
        with torch.no_grad():
            out = model.eval()(x)
        out = out * deviation + mean if task.is_regression else out.softmax(1)
        error = task.val_error(out.numpy()[task.val])
        if error < best_error:
            best_error, best_epoch, best = error, epoch, out.numpy()
        elif epoch - best_epoch >= PATIENCE:
            break
    return best
