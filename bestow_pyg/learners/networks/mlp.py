"""A tabular MLP whose fold copies train as one batched network."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.data.targets.link import Link, LinkKind
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.batched import (
    CHUNK_ROWS,
    BatchedCopies,
    BatchedNetwork,
    gather_rows,
    joined_weights,
    muon_pays,
    perceptron,
)
from bestow_pyg.learners.common.encoder import Encoder, level_budget
from bestow_pyg.learners.common.movable import Movable
from bestow_pyg.utils.storable import storable

# From this many rows, oneDNN is faster despite the conversion to its layout.
_MIN_ONEDNN_ROWS = 1024


@storable('learner.mlp')
@dataclass(frozen=True)
class MLP(BatchedNetwork):
    """An MLP on robustly scaled columns, with averaged weights.

    Args:
        hidden: The width of each hidden layer.
        num_epochs: The most passes over the rows.
        max_steps: The most updates, which bounds the time on large graphs.
        patience: Epochs without gain on the held-out fold before a copy
            stops. ``None`` turns early stopping off.
        optimizer: ``'adamw'``, or ``'muon'``, which takes batches up to three
            times as large and needs far fewer.
    """

    name: ClassVar = 'mlp'
    thread_safe: ClassVar = True
    cost: ClassVar = 'batched'
    screening: ClassVar = 'allowed'
    scope: ClassVar = 'bag'
    joins_copies: ClassVar = True

    def suits_dated(self, shape: Shape, own_features: bool) -> bool:
        return not own_features or shape.has_vectors

    def resized(self, shape: Shape, layer: int) -> Learner:
        """Many labels get few, large steps or, on a GPU, a wider stacker."""
        if self != MLP():
            return self
        is_small = shape.is_dated and layer == 1
        if muon_pays(shape):
            most = 250 if layer == 1 else 400 if shape.is_dated else 750
            return MLP(
                hidden=(64, 64) if is_small else self.hidden,
                learning_rate=0.01,
                max_steps=min(max(shape.num_train // 33, 250), most),
                patience=3,
                optimizer='muon',
            )
        if is_small and shape.num_train > SIZES.many_dated_labels:
            return MLP(hidden=(64, 64), max_steps=800)
        if (
            layer > 1
            and shape.num_train >= SIZES.many_labels
            and not shape.is_dated
            and not is_large_block(shape.num_nodes, shape.outputs)
        ):
            return LONG_MLP
        return self

    def reduced(self, shape: Shape) -> Learner:
        # With many columns or outputs, a small network would fall well short.
        is_narrow = shape.width <= 32 and shape.outputs <= 4
        if not is_narrow or self != MLP().resized(shape, 1):
            return self
        return replace(
            self, hidden=(48, 48), learning_rate=0.015, max_steps=150
        )

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'MLPModel':
        encoder = Encoder.fit(
            training_set.rows, max_levels=level_budget(len(training_set.rows))
        )
        x, targets, link = (
            encoder(training_set.rows),
            training_set.targets,
            training_set.link,
        )
        centre = training_set.prior
        scale = torch.ones_like(centre)
        labels = training_set.labels.expand(
            len(centre), *training_set.labels.shape
        )
        if link == Link('identity', 1):
            train = ~training_set.held_out
            squares = (targets - centre.T).double().square() * train
            deviation = (squares.sum(0) / train.sum(0)).sqrt().float()
            scale = torch.where(deviation > 0, deviation, 1)[:, None]
            labels = (labels - centre) / scale
        elif link.kind == 'identity':
            # Several targets come standardised.
            labels = labels - centre[:, None]
        copies = BatchedCopies(
            self,
            training_set,
            lambda weights, rows, masks: perceptron(
                weights, gather_rows(x, rows), masks
            ),
            labels,
        )
        x = x.to(copies.dtype)
        sizes = [x.shape[1], *self.hidden, targets.shape[1]]
        weights = copies.layers(sizes)
        centre, scale = centre[training_set.copies], scale[training_set.copies]
        if link.kind == 'sigmoid':
            # Otherwise many steps go to learning that a target is rare.
            weights[-1] += link.scores(centre)[:, None]
        weights = copies.run(weights)
        return MLPModel(encoder, weights, centre.cpu(), scale.cpu(), link.kind)

    def join(self, models: list['MLPModel']) -> 'MLPModel':
        return replace(
            models[0],
            weights=joined_weights(model.weights for model in models),
            centre=torch.cat([model.centre for model in models]),
            scale=torch.cat([model.scale for model in models]),
        )

    def seconds(self, shape: Shape) -> float:
        if shape.on_gpu:
            return self.launch_seconds(shape.num_train)
        sizes = pairwise([shape.width, *self.hidden, shape.outputs])
        rows = shape.num_train * self.count_epochs(shape.num_train)
        return 1e-10 * rows * shape.num_copies * sum(a * b for a, b in sizes)


LONG_MLP = MLP(hidden=(192, 192), learning_rate=4e-3, max_steps=3000)


@storable('model.mlp')
@dataclass(frozen=True, eq=False)
class MLPModel(Movable):
    """The fitted copies. Each weight and bias has a leading axis of them."""

    encoder: Encoder
    weights: list[Tensor]
    centre: Tensor
    scale: Tensor
    link_kind: LinkKind | None = None

    def predict(self, rows: Rows) -> Tensor:
        device = rows.dense_blocks[0].values.device
        weights = [weight.to(device) for weight in self.weights]
        # The chunks suit a CPU's cache. A GPU takes all that it is given.
        parts, size = [], CHUNK_ROWS if device.type == 'cpu' else len(rows)
        for start in range(0, len(rows), size):
            x = self.encoder(rows.at(slice(start, start + size)))
            parts.append(_each_copy(weights, x))
        out = torch.cat(parts)
        link = Link.of_width(out.shape[2], self.link_kind)
        if link.gives_probabilities:
            return link.activate(out)
        return out * self.scale.to(device) + self.centre.to(device)


def _each_copy(weights: list[Tensor], x: Tensor) -> Tensor:
    """``[n, inputs]`` to ``[n, m, outputs]``."""
    onednn = torch.backends.mkldnn
    usable = x.is_cpu and onednn.is_available() and onednn.enabled
    if not usable or len(x) < _MIN_ONEDNN_ROWS:
        x = x.expand(len(weights[0]), -1, -1)
        return perceptron(weights, x).transpose(0, 1)
    # On AMD processors its product is twice as fast as torch's usual one.
    shared, answers = x.to_mkldnn(), []
    for copy in zip(*weights, strict=True):
        y = shared
        for weight, bias in zip(copy[::2], copy[1::2], strict=True):
            if y is not shared:
                y = functional.silu(y, inplace=True).to_mkldnn()
            y = functional.linear(y, weight.T.contiguous(), bias[0]).to_dense()
        answers.append(y)
    return torch.stack(answers, dim=1)
