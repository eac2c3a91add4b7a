"""GraphSAGE under PyG's ``HeteroConv``, with a search on validation."""

import itertools
import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch_geometric.nn import GINEConv, HeteroConv, SAGEConv

from benchmarks.peers.gnn import CHECK_EVERY, WIDTH, Dropout
from benchmarks.peers.task import WIDE
from benchmarks.peers.typed_task import TypedTask


class Setting(NamedTuple):
    layers: int
    dropout: float
    weight_decay: float
    reads_labels: bool


SEARCH = tuple(
    Setting(layers, *regularisation, reads_labels)
    for layers, regularisation, reads_labels in itertools.product(
        (2, 3), ((0.2, 1e-4), (0.5, 2e-3)), (False, True)
    )
)
LEARNING_RATE = 0.01
MAX_EPOCHS = 200
PATIENCE = 25


def fit_predict(task: TypedTask) -> tuple[np.ndarray, Setting]:
    """Every node's prediction, by the best setting at its best epoch."""
    answers = []
    for setting in SEARCH:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            answers.append((_train(task, setting), setting))
    return max(answers, key=lambda answer: task.val_score(answer[0]))


def _as_tensor(matrix: scipy.sparse.sparray) -> Tensor:
    matrix = scipy.sparse.csr_array(matrix)
    parts = matrix.indptr, matrix.indices, matrix.data
    with warnings.catch_warnings(action='ignore', category=UserWarning):
        return torch.sparse_csr_tensor(
            *map(torch.from_numpy, parts), size=matrix.shape
        )


class _Product(torch.autograd.Function):
    """Torch's own product transposes a sparse matrix in each backward pass."""

    @staticmethod
    def forward(ctx, matrix: Tensor, transposed: Tensor, x: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(ctx, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed @ gradient.contiguous()


class FixedSAGEConv(SAGEConv):
    """``SAGEConv`` on one relation, whose matrix of means is made once."""

    def __init__(self, width: int, mean: scipy.sparse.csr_array) -> None:
        super().__init__(width, width)
        self.matrices = _as_tensor(mean), _as_tensor(mean.T)

    def forward(self, x: Tensor | tuple, edge_index: Tensor) -> Tensor:
        source, target = (x, x) if isinstance(x, Tensor) else x
        mean = _Product.apply(*self.matrices, source)
        return self.lin_l(mean) + self.lin_r(target)


class _Input(nn.Module):
    """A linear map of a type's features, or an embedding if it has none."""

    def __init__(self, task: TypedTask, name: str) -> None:
        super().__init__()
        x = task.x[name]
        x = normalize(x) if x.shape[1] >= WIDE else x
        x = scipy.sparse.hstack(
            [x, scipy.sparse.csr_array(task.numbers(name))]
        )
        self.matrices = (_as_tensor(x), _as_tensor(x.T)) if x.shape[1] else ()
        rows = x.shape[1] or x.shape[0]
        self.weight = nn.Parameter(0.05 * torch.randn(rows, WIDTH))

    def forward(self) -> Tensor:
        if not self.matrices:
            return self.weight
        return _Product.apply(*self.matrices, self.weight)


class _Network(nn.Module):
    def __init__(self, task: TypedTask, setting: Setting) -> None:
        super().__init__()
        self.predicted, outputs = task.predicted, task.targets().shape[1]
        self.inputs = nn.ModuleDict({x: _Input(task, x) for x in task.tables})
        self.labels = nn.Linear(outputs, WIDTH, bias=False)
        self.edge_index = {s[:3]: torch.from_numpy(s.ends) for s in task.steps}
        self.edge_attr = {
            step[:3]: torch.from_numpy(step.edge_attr)
            for step in task.steps
            if step.edge_attr is not None
        }
        self.layers = nn.ModuleList(
            _layer(task, is_last=depth == setting.layers)
            for depth in range(1, setting.layers + 1)
        )
        self.dropout = Dropout(setting.dropout)
        self.head = nn.Linear(WIDTH, outputs)

    def forward(self, labels: Tensor) -> Tensor:
        x = {name: layer() for name, layer in self.inputs.items()}
        x[self.predicted] = x[self.predicted] + self.labels(labels)
        for layer in self.layers:
            dropped = {name: self.dropout(rows) for name, rows in x.items()}
            new = layer(
                dropped, self.edge_index, edge_attr_dict=self.edge_attr
            )
            x = {name: x[name] + F.elu(rows) for name, rows in new.items()}
        return self.head(self.dropout(x[self.predicted]))


def _layer(task: TypedTask, is_last: bool) -> HeteroConv:
    convolutions = {
        step[:3]: FixedSAGEConv(WIDTH, task.mean_over(step))
        if step.edge_attr is None
        else GINEConv(
            nn.Linear(WIDTH, WIDTH),
            edge_dim=step.edge_attr.shape[1],
            aggr='mean',
        )
        for step in task.steps
        if step.target == task.predicted or not is_last
    }
    # PyG warns that the last layer leaves the other types as they are.
    with warnings.catch_warnings(action='ignore', category=UserWarning):
        return HeteroConv(convolutions)


def _train(task: TypedTask, setting: Setting) -> np.ndarray:
    model, train = _Network(task, setting), torch.from_numpy(task.train)
    target = torch.from_numpy(task.targets())
    mean, deviation = target[train].mean(0), target[train].std(0)
    labels = target - mean
    if task.is_regression:
        labels = target = labels / deviation
        loss, activate = F.mse_loss, lambda out: out * deviation + mean
    elif task.y.ndim == 1:
        loss, activate = F.cross_entropy, lambda out: out.softmax(1)
    else:
        model.head.bias.data = mean.logit(1e-4)
        activate = torch.sigmoid

        def loss(out: Tensor, y: Tensor) -> Tensor:
            return F.binary_cross_entropy_with_logits(out, y) * y.shape[1]

    def given(nodes: Tensor) -> Tensor:
        shown = torch.zeros_like(labels)
        shown[nodes] = labels[nodes] * setting.reads_labels
        return shown

    optimizer = torch.optim.Adam(
        model.parameters(), LEARNING_RATE, weight_decay=setting.weight_decay
    )
    best_score, best_epoch, best = -np.inf, 0, None
    for epoch in range(1, MAX_EPOCHS + 1):
        shown, scored = train[:0], train
        if setting.reads_labels:
            shown, scored = train[torch.randperm(len(train))].chunk(2)
        optimizer.zero_grad()
        loss(model.train()(given(shown))[scored], target[scored]).backward()
        optimizer.step()
        if epoch % CHECK_EVERY:
            continue
        with torch.no_grad():
            out = activate(model.eval()(given(train))).numpy()
        if (found := task.val_score(out)) > best_score:
            best_score, best_epoch, best = found, epoch, out
        elif epoch - best_epoch >= PATIENCE:
            break
    return best
