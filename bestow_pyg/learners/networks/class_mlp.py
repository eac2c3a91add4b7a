"""A stacker that scores every class with the same small network."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import TrainingSet
from bestow_pyg.learners.common.batched import (
    BatchedCopies,
    BatchedNetwork,
    gather_rows,
    joined_weights,
    perceptron,
)
from bestow_pyg.learners.common.encoder import FEW_LEVELS, Encoder
from bestow_pyg.learners.common.muon import OptimizerName
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_CHUNK_CELLS = 8192
# With more, the signals are projected, and a column is no longer a class.
_MOST_CLASSES = 64
_SAMPLE_ROWS = 2000
# Above this, a signal's second copy is its logarithm.
_KNEE = 0.01
# At the start, the signals matter more than the context or the shortcut.
_CONTEXT_SCALE = 0.5
_SHORTCUT_SCALE = 0.3


@storable('learner.class_mlp')
@dataclass(frozen=True)
class ClassMLP(BatchedNetwork):
    """Scores each class from its own column of every prediction and signal.

    The classes share the weights, so a rare one learns from the others how
    far to trust each input. The row's other columns are a context for all.
    It belongs above the first layer, and its settings are :class:`MLP`'s.
    """

    hidden: tuple[int, ...] = (32, 32)
    learning_rate: float = 0.015
    num_epochs: int = 30
    max_steps: int = 120
    patience: int | None = 3
    optimizer: OptimizerName = field(default='muon', kw_only=True)

    name: ClassVar = 'class_mlp'
    thread_safe: ClassVar = True
    screening: ClassVar = 'allowed'
    scope: ClassVar = 'bag'
    general: ClassVar = False
    joins_copies: ClassVar = True

    def lacks(self, shape: Shape) -> str | None:
        if 2 < shape.num_classes <= _MOST_CLASSES:
            return None
        return f'a target of 3 to {_MOST_CLASSES} classes'

    def suits(self, shape: Shape) -> bool:
        return (
            shape.num_train >= SIZES.min_stacked_network_labels
            and shape.num_train * shape.outputs <= SIZES.max_tree_cells
            and not is_large_block(shape.num_nodes, shape.outputs)
        )

    def fit(self, training_set: TrainingSet) -> 'ClassMLPModel':
        inputs = ClassInputs.fit(training_set.rows)
        labels = training_set.labels
        copies = BatchedCopies(
            self,
            training_set,
            lambda weights, rows, masks: _forward(
                weights, [gather_rows(x, rows) for x in encoded], masks
            ),
            labels.expand(training_set.held_out.shape[1], -1),
        )
        encoded = [x.to(copies.dtype) for x in inputs(training_set.rows)]
        _, classes, signals = encoded[0].shape
        width = self.hidden[0]
        own, _ = copies.layers([signals, width])
        context = copies.layers([encoded[1].shape[1], width])
        context[0] *= _CONTEXT_SCALE
        head = copies.layers([2 * width, *self.hidden[1:], 1])
        zeros = (classes, width), (signals, 1), (1, classes)
        rest = [own.new_zeros(len(own), *shape) for shape in zeros]
        return ClassMLPModel(inputs, copies.run([own, *context, *rest, *head]))

    def join(self, models: list['ClassMLPModel']) -> 'ClassMLPModel':
        weights = joined_weights(model.weights for model in models)
        return replace(models[0], weights=weights)

    def seconds(self, shape: Shape) -> float:
        rows = shape.num_train * self.count_epochs(shape.num_train)
        return 2e-8 * self.hidden[0] * rows * shape.outputs * shape.num_copies

    def bytes(self, shape: Shape) -> int:
        return 16 * shape.num_train * shape.width


@storable('model.class_mlp')
@dataclass(frozen=True, eq=False)
class ClassMLPModel:
    inputs: 'ClassInputs'
    weights: list[Tensor]

    def predict(self, rows: Rows) -> Tensor:
        device = rows.dense_blocks[0].values.device
        weights = [each.to(device) for each in self.weights]
        size, parts = _CHUNK_CELLS // weights[3].shape[1], []
        for start in range(0, len(rows), size):
            encoded = self.inputs(rows.at(slice(start, start + size)))
            shared = [x.expand(len(weights[0]), *x.shape) for x in encoded]
            parts.append(_forward(weights, shared).transpose(0, 1))
        return torch.cat(parts).softmax(2)


@storable('model.class_mlp.inputs')
@dataclass(frozen=True, eq=False)
class ClassInputs:
    """Makes ``[n, C, S]`` standardised signals, and an ``[n, _]`` context."""

    centre: Tensor
    scale: Tensor
    encoder: Encoder

    @classmethod
    def fit(cls, rows: Rows) -> 'ClassInputs':
        if not any(block.by_class for block in rows.blocks):
            raise ValueError('it reads predictions, and its layer has none')
        sample = replace(rows, index=sample_evenly(rows.index, _SAMPLE_ROWS))
        scale, centre = torch.std_mean(_signals(sample).cpu(), dim=(0, 1))
        encoder = Encoder.fit(_context(rows), max_levels=FEW_LEVELS)
        return cls(centre, scale.clamp(min=1e-3), encoder)

    def __call__(self, rows: Rows) -> tuple[Tensor, Tensor]:
        x = _signals(rows)
        x = (x - self.centre.to(x.device)) / self.scale.to(x.device)
        if not self.encoder.parts:
            return x, x.new_zeros(len(x), 1)
        return x, self.encoder(_context(rows))


def _signals(rows: Rows) -> Tensor:
    blocks = [block for block in rows.blocks if block.by_class]
    x = torch.stack([block.take(rows.index) for block in blocks], dim=2)
    x = x.nan_to_num_()
    return torch.cat([x, (x.abs() / _KNEE).log1p_().copysign_(x)], dim=2)


def _context(rows: Rows) -> Rows:
    return replace(rows, blocks=[x for x in rows.blocks if not x.by_class])


def _forward(
    weights: list[Tensor],
    inputs: list[Tensor],
    masks: list[Tensor] | None = None,
) -> Tensor:
    """``[m, b, C]`` scores. Each input has a leading axis of copies."""
    own, around, bias, identity, shortcut, prior, *head = weights
    signals, context = inputs
    cells, signals = signals.shape[1:3], signals.flatten(1, 2)
    hidden = (signals @ own).unflatten(1, cells) + identity[:, None]
    hidden = hidden + torch.baddbmm(bias, context, around)[:, :, None]
    hidden = functional.silu(hidden)
    if masks:
        hidden = hidden * masks[0][:, None, : hidden.shape[3]]
    # Each class is scored beside the mean of all, which are its rivals.
    for_own, for_all = head[0].chunk(2, dim=1)
    rivals = torch.baddbmm(head[1], hidden.mean(2), for_all)[:, :, None]
    mixed = (hidden.flatten(1, 2) @ for_own).unflatten(1, cells) + rivals
    scores = mixed.flatten(1, 2)
    if head[2:]:
        scores = perceptron(head[2:], functional.silu(scores))
    scores = scores.baddbmm(signals, shortcut, alpha=_SHORTCUT_SCALE)
    return scores.view(-1, *cells) + prior
