"""A tabular MLP whose fold copies train as one batched network."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, Lesson, mean_of_taught
from bestow_pyg.learners.encoder import Encoder
from bestow_pyg.storable import storable

_CHUNK_ROWS = 4096
_MIN_STEPS_AN_EPOCH = 8
_MAX_STOPPING_ROWS = 4096


@storable
@dataclass(frozen=True)
class MLP(Learner):
    """An MLP on robustly scaled columns, with averaged weights.

    Args:
        hidden: The width of each hidden layer.
        num_epochs: The most passes over the rows.
        max_steps: The most updates, which bounds the time on large graphs.
        patience: Epochs without gain on the held-out fold before a copy
            stops. ``None`` turns early stopping off.
    """

    hidden: tuple[int, ...] = (128, 128)
    dropout: float = 0.15
    learning_rate: float = 6e-3
    weight_decay: float = 0.05
    num_epochs: int = 50
    max_steps: int = 1500
    patience: int | None = 6

    name: ClassVar = 'mlp'
    scope: ClassVar = 'bag'

    def fit(self, lesson: Lesson) -> 'MLPModel':
        encoder = Encoder.fit(lesson.rows)
        training = _Training(self, lesson, encoder(lesson.rows))
        stopping = _Stopping(training, self.patience)
        num_epochs = self._num_epochs(len(lesson.rows))
        for epoch in range(num_epochs):
            training.run_epoch()
            lesson.report((epoch + 1) / num_epochs)
            if stopping.update() or lesson.timer.expired():
                break
        weights = [weight.cpu() for weight in stopping.best]
        return MLPModel(
            encoder, weights, training.centre.cpu(), training.scale.cpu()
        )

    def _num_epochs(self, num_rows: int) -> int:
        steps = max(num_rows // _batch_size(num_rows), _MIN_STEPS_AN_EPOCH)
        return max(min(self.num_epochs, self.max_steps // steps), 1)

    def seconds(self, shape: Shape) -> float:
        sizes = pairwise([shape.width, *self.hidden, shape.outputs])
        rows = shape.num_train * self._num_epochs(shape.num_train)
        return 1e-10 * rows * shape.num_copies * sum(a * b for a, b in sizes)


@storable
@dataclass(frozen=True, eq=False)
class MLPModel:
    """Each weight and bias has a leading axis of copies."""

    encoder: Encoder
    weights: list[Tensor]
    centre: Tensor
    scale: Tensor

    def predict(self, rows: Rows) -> Tensor:
        device = rows.dense_blocks[0].values.device
        weights = [weight.to(device) for weight in self.weights]
        parts = []
        for start in range(0, len(rows), _CHUNK_ROWS):
            x = self.encoder(rows.at(slice(start, start + _CHUNK_ROWS)))
            x = x.expand(len(self.centre), -1, -1)
            parts.append(_forward(weights, x).transpose(0, 1))
        out = torch.cat(parts)
        if out.shape[2] > 1:
            return out.softmax(2)
        return out * self.scale.to(device) + self.centre.to(device)


class _Training:
    """The state of all copies. Nothing passes from one copy to another."""

    def __init__(self, mlp: MLP, lesson: Lesson, x: Tensor) -> None:
        self.lesson, self.x, self.dropout = lesson, x, mlp.dropout
        self.generator = torch.Generator(x.device).manual_seed(lesson.seed)
        targets = lesson.targets
        self.centre = mean_of_taught(targets, lesson.held_out)
        self.scale = torch.ones_like(self.centre)
        if not lesson.num_classes:
            taught = ~lesson.held_out
            squares = (targets - self.centre.T).double().square() * taught
            deviation = (squares.sum(0) / taught.sum(0)).sqrt().float()
            self.scale = torch.where(deviation > 0, deviation, 1)[:, None]
        self.pools = [
            (~held).nonzero().flatten() for held in lesson.held_out.T
        ]
        self.weights = self._initial(
            [x.shape[1], *mlp.hidden, targets.shape[1]]
        )
        self.averages = [weight.detach().clone() for weight in self.weights]
        self.optimizer = torch.optim.AdamW(
            self.weights,
            mlp.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=mlp.weight_decay,
            fused=True,
        )
        self.steps = 0

    def _initial(self, sizes: list[int]) -> list[Tensor]:
        weights = []
        for fan_in, fan_out in pairwise(sizes):
            for rows in (fan_in, 1):
                weight = self.x.new_empty(len(self.pools), rows, fan_out)
                bound = fan_in**-0.5
                weight.uniform_(-bound, bound, generator=self.generator)
                weights.append(weight.requires_grad_())
        return weights

    def run_epoch(self) -> None:
        size = _batch_size(len(self.x))
        steps = max(len(self.pools[0]) // size, _MIN_STEPS_AN_EPOCH)
        order = torch.stack([self._draw(p, steps * size) for p in self.pools])
        # Drawing a mask costs as much as a layer, so all steps share a draw.
        widest = max(weight.shape[2] for weight in self.weights)
        noise = self.x.new_empty(size + 2 * steps + 8, widest)
        noise.bernoulli_(1 - self.dropout, generator=self.generator)
        noise /= 1 - self.dropout
        for step, batch in enumerate(order.split(size, dim=1)):
            masks = [noise[step + i * 3 :][:size] for i in range(3)]
            with torch.enable_grad():
                out = _forward(self.weights, self.x[batch], masks)
                self.losses(out, batch).mean(1).sum().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.steps += 1
            share = max(1 / (2 * steps), 4 / (self.steps + 3))
            for average, weight in zip(
                self.averages, self.weights, strict=True
            ):
                average.lerp_(weight.detach(), share)
            if self.lesson.timer.expired():
                break

    def _draw(self, pool: Tensor, count: int) -> Tensor:
        order = torch.randperm(
            max(count, len(pool)), generator=self.generator, device=pool.device
        )
        return pool[order[:count] % len(pool)]

    def losses(self, out: Tensor, rows: Tensor) -> Tensor:
        """``[m, b]``, for outputs at each copy's own ``rows``."""
        labels = self.lesson.labels[rows]
        if self.lesson.num_classes:
            return -out.log_softmax(2).gather(2, labels[..., None])[..., 0]
        return (out[..., 0] - (labels - self.centre) / self.scale).square()


class _Stopping:
    """Keeps each copy's best weights, judged on the rows it holds out."""

    def __init__(self, training: _Training, patience: int | None) -> None:
        self.training = training
        held_out = training.lesson.held_out.T
        size = min(int(held_out.sum(1).max()), _MAX_STOPPING_ROWS)
        self.patience = patience if size else None
        self.rows = (~held_out).byte().argsort(dim=1, stable=True)[:, :size]
        self.counted = held_out.gather(1, self.rows)
        self.best = [average.clone() for average in training.averages]
        self.best_loss = training.x.new_full([len(held_out)], torch.inf)
        self.waited = torch.zeros_like(self.best_loss)

    def update(self) -> bool:
        """Returns whether every copy has stopped."""
        training = self.training
        if self.patience is None:
            self.best = training.averages
            return False
        out = _forward(training.averages, training.x[self.rows])
        loss = (training.losses(out, self.rows) * self.counted).sum(1)
        better = (loss < self.best_loss) & (self.waited < self.patience)
        self.best_loss = torch.where(better, loss, self.best_loss)
        self.waited = torch.where(better, 0, self.waited + 1)
        self.best = [
            torch.where(better[:, None, None], average, best)
            for average, best in zip(training.averages, self.best, strict=True)
        ]
        return bool((self.waited >= self.patience).all())


def _batch_size(num_rows: int) -> int:
    return min(max(num_rows // 12, 32), 256 if num_rows < 50_000 else 512)


def _forward(
    weights: list[Tensor], x: Tensor, masks: list[Tensor] | None = None
) -> Tensor:
    """``[m, b, inputs]`` to ``[m, b, outputs]``."""
    for depth in range(len(weights) // 2):
        if depth:
            x = functional.silu(x)
            if masks:
                x = x * masks[depth % len(masks)][:, : x.shape[2]]
        x = torch.baddbmm(weights[2 * depth + 1], x, weights[2 * depth])
    return x
