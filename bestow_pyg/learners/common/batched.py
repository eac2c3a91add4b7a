"""Training all fold copies of a network as one batched network."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.columns.blocks import is_large_block
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.muon import (
    Optimizer,
    OptimizerName,
    check_optimizer,
)
from bestow_pyg.learners.common.precision import training_dtype

CHUNK_ROWS = 4096
_MIN_STEPS_PER_EPOCH = 8
_MAX_STOPPING_ROWS = 4096

# From weights, each copy's [m, b] rows and dropout masks, to [m, b, C].
BatchedForward = Callable[[list[Tensor], Tensor, list[Tensor] | None], Tensor]


@dataclass(frozen=True)
class BatchedNetwork(Learner):
    """The settings that :class:`MLP` describes, and a schedule from them."""

    hidden: tuple[int, ...] = (128, 128)
    dropout: float = 0.15
    learning_rate: float = 6e-3
    weight_decay: float = 0.05
    num_epochs: int = 50
    max_steps: int = 1500
    patience: int | None = 6
    optimizer: OptimizerName = field(default='adamw', kw_only=True)

    def check(self) -> None:
        check_optimizer(self.optimizer)

    def takes_weights(self) -> bool:
        return True

    def trains_apart(self, shape: Shape, on_cluster: bool) -> bool:
        # A copy rounds differently in a batch, so the cluster has no say.
        return self.joins_copies and (
            is_large_block(shape.num_nodes, shape.outputs)
            or self.seconds(shape) > SIZES.max_batched_seconds
        )

    def count_epochs(self, num_rows: int) -> int:
        steps = self._count_steps(num_rows)
        return max(min(self.num_epochs, self.max_steps // steps), 1)

    def launch_seconds(self, num_rows: int) -> float:
        """Its rough time on a GPU, where launching the kernels is the cost."""
        return 2e-3 * self.count_epochs(num_rows) * self._count_steps(num_rows)

    def batch_size(self, num_rows: int) -> int:
        most = 256 if num_rows < 50_000 else 512
        return min(max(num_rows // 12, 32), most * (1 + 2 * self._is_muon))

    @property
    def _is_muon(self) -> bool:
        return self.optimizer == 'muon'

    def _count_steps(self, num_rows: int) -> int:
        steps = num_rows // self.batch_size(num_rows)
        return max(steps, _MIN_STEPS_PER_EPOCH)


def muon_pays(shape: Shape) -> bool:
    """Whether batches are so large that Muon's dearer steps save time."""
    return (
        shape.num_train >= SIZES.min_muon_labels
        and not shape.on_gpu
        and not is_large_block(shape.num_nodes, shape.outputs)
    )


class BatchedCopies:
    """Trains all copies side by side. No information passes between them.

    Where only one copy is asked for, the others' random numbers are drawn too.

    Args:
        labels: The labels that each copy is to predict, by copy.

    Attributes:
        dtype: Of the weights that ``forward`` gets, and so of its inputs.
    """

    def __init__(
        self,
        network: BatchedNetwork,
        training_set: TrainingSet,
        forward: BatchedForward,
        labels: Tensor,
    ) -> None:
        self.network, self.training_set = network, training_set
        self.forward, self.labels = forward, labels[training_set.copies]
        self.generator = torch.Generator(labels.device).manual_seed(
            training_set.seed
        )
        self.pools = [
            (~held).nonzero().flatten() for held in training_set.held_out.T
        ]
        self.steps = 0
        self.batch_size = network.batch_size(len(training_set.rows))
        self.dtype = training_dtype(labels.device, self.batch_size)

    def layers(self, sizes: Sequence[int]) -> list[Tensor]:
        """A fresh weight and bias between each two of ``sizes``."""
        weights = []
        for fan_in, fan_out in pairwise(sizes):
            for rows in (fan_in, 1):
                weight, bound = (
                    self._empty(len(self.pools), rows, fan_out),
                    fan_in**-0.5,
                )
                weight.uniform_(-bound, bound, generator=self.generator)
                weights.append(weight[self.training_set.copies])
        return weights

    def run(self, weights: list[Tensor]) -> list[Tensor]:
        """Each copy's running average of its weights, at its best epoch."""
        network, training_set = self.network, self.training_set
        averages = [weight.clone() for weight in weights]
        optimizer = Optimizer(
            network.optimizer, weights, network.weight_decay, (0.9, 0.99)
        )
        stopping = _EarlyStopping(self, averages)
        num_epochs = network.count_epochs(len(training_set.rows))
        for epoch in range(num_epochs):
            self._run_epoch(weights, averages, optimizer)
            training_set.report((epoch + 1) / num_epochs)
            if stopping.update() or training_set.timer.expired():
                break
        return [weight.cpu() for weight in stopping.best]

    def losses(
        self,
        weights: list[Tensor],
        rows: Tensor,
        masks: list[Tensor] | None = None,
    ) -> Tensor:
        """``[m, b]``, at each copy's own ``rows``."""
        weights = [weight.to(self.dtype) for weight in weights]
        scores = self.forward(weights, rows, masks).float()
        copies = torch.arange(len(rows), device=rows.device)[:, None]
        losses = self.training_set.link.loss(scores, self.labels[copies, rows])
        return self.training_set.weighted(losses, rows)

    def _run_epoch(
        self,
        weights: list[Tensor],
        averages: list[Tensor],
        optimizer: Optimizer,
    ) -> None:
        size, kept = self.batch_size, 1 - self.network.dropout
        steps = max(len(self.pools[0]) // size, _MIN_STEPS_PER_EPOCH)
        order = torch.stack([self._draw(p, steps * size) for p in self.pools])
        order = order[self.training_set.copies]
        # Drawing a mask costs as much as a layer, so all steps share a draw.
        widest = max(weight.shape[2] for weight in weights)
        noise = self._empty(size + 2 * steps + 8, widest)
        noise.bernoulli_(kept, generator=self.generator).div_(kept)
        noise = noise.to(self.dtype)
        for step, batch in enumerate(order.split(size, dim=1)):
            masks = [noise[step + i * 3 :][:size] for i in range(3)]
            with torch.enable_grad():
                self.losses(weights, batch, masks).mean(1).sum().backward()
            optimizer.step(self.network.learning_rate)
            self.steps += 1
            share = max(1 / (2 * steps), 4 / (self.steps + 3))
            for average, weight in zip(averages, weights, strict=True):
                average.lerp_(weight.detach(), share)
            if self.training_set.timer.expired():
                break

    def _draw(self, pool: Tensor, count: int) -> Tensor:
        order = torch.randperm(
            max(count, len(pool)), generator=self.generator, device=pool.device
        )
        return pool[order[:count] % len(pool)]

    def _empty(self, *shape: int) -> Tensor:
        return self.labels.new_empty(shape, dtype=torch.float32)


class _EarlyStopping:
    """Keeps each copy's best weights, judged on the rows it holds out."""

    def __init__(self, copies: BatchedCopies, averages: list[Tensor]) -> None:
        self.copies, self.averages = copies, averages
        held_out = copies.training_set.held_out.T
        size = min(int(held_out.sum(1).max()), _MAX_STOPPING_ROWS)
        held_out = held_out[copies.training_set.copies]
        self.patience = copies.network.patience if size else None
        self.rows = (~held_out).byte().argsort(dim=1, stable=True)[:, :size]
        self.counted = held_out.gather(1, self.rows)
        self.best = [average.clone() for average in averages]
        self.best_loss = averages[0].new_full([len(held_out)], torch.inf)
        self.waited = torch.zeros_like(self.best_loss)

    def update(self) -> bool:
        """Returns whether every copy has stopped."""
        if self.patience is None:
            self.best = self.averages
            return False
        losses = self.copies.losses(self.averages, self.rows)
        loss = (losses * self.counted).sum(1)
        better = (loss < self.best_loss) & (self.waited < self.patience)
        self.best_loss = torch.where(better, loss, self.best_loss)
        self.waited = torch.where(better, 0, self.waited + 1)
        self.best = [
            torch.where(better[:, None, None], average, best)
            for average, best in zip(self.averages, self.best, strict=True)
        ]
        return bool((self.waited >= self.patience).all())


def perceptron(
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


def joined_weights(parts: Iterable[list[Tensor]]) -> list[Tensor]:
    """Those of copies that were trained apart, as one batched network's."""
    return [torch.cat(copies) for copies in zip(*parts, strict=True)]


def gather_rows(x: Tensor, rows: Tensor) -> Tensor:
    """``x[rows]``, by whole rows, which is several times as fast."""
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
