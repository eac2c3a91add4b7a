"""Fine-tuning a text encoder, one fold after another."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import join_texts, storage_dtype
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners.base import TrainingSet
from bestow_pyg.learners.common.ridge import Affine
from bestow_pyg.learners.common.seeding import seeded
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.learners.transformer.cache import (
    TextCache,
    Texts,
    embed_in_chunks,
)
from bestow_pyg.learners.transformer.encoder import (
    TextEncoder,
    mixed_precision,
)
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_HEAD_RATE = 2e-3
_WARM_SHARE = 0.1
_BATCHES_SORTED_TOGETHER = 16
_MAX_CHECKED_ROWS = 2048
_GRACE = 1.3
# The cost of training on a text, in forward passes.
STEP_COST = 3


class TuningSettings(Protocol):
    """The part of :class:`Transformer` that fine-tuning reads."""

    @property
    def model(self) -> object: ...
    @property
    def epochs(self) -> int: ...
    @property
    def max_length(self) -> int: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def patience(self) -> int | None: ...
    def load(self) -> TextEncoder: ...


@storable('model.transformer.copy')
@dataclass(frozen=True, eq=False)
class TunedCopy:
    """An encoder's weights, on the CPU in half precision, and its head."""

    weights: dict[str, Tensor]
    head: Affine

    def answer(
        self,
        encoder: TextEncoder,
        texts: Texts,
        timer: Timer,
        report: Callable[[float], None] = lambda done: None,
    ) -> Tensor:
        encoder.load_state_dict(self.weights)
        chunks = embed_in_chunks(encoder, texts, timer, report)
        return torch.cat([self.head(chunk.values) for chunk in chunks])


@storable('model.transformer')
@dataclass(frozen=True, eq=False)
class TunedModel:
    """The fine-tuned copies, which no longer need the hub or the folder.

    Attributes:
        answers: For the fitted graph's texts, so that none is read again.
    """

    name: str
    files: dict[str, bytes]
    max_length: int
    copies: list[TunedCopy]
    answers: TextCache

    def predict(self, rows: Rows) -> Tensor:
        texts = Texts.of(_texts_at(rows))
        parts = [self.answers]
        if len((new := texts.lacking_from(parts)).keys):
            encoder = TextEncoder.from_files(
                self.name, self.files, self.max_length
            ).to(rows.index.device)
            answers = [c.answer(encoder, new, Timer()) for c in self.copies]
            parts.append(TextCache(new.keys, torch.stack(answers, dim=1)))
        return texts.recall(parts).values[texts.rows].float()


def fine_tune(
    settings: TuningSettings, training_set: TrainingSet
) -> TunedModel:
    """Trains each copy, and predicts all texts with it while it is loaded."""
    texts = Texts.of(join_texts(training_set.rows.blocks))
    device = training_set.labels.device
    dtype = storage_dtype(len(texts.keys), training_set.num_classes)
    # Prediction may overrun a little, so that the training is not lost.
    grace = Timer(
        _GRACE * training_set.timer.remaining(), training_set.timer.cancelled
    )
    copies, answers = [], []
    for own in training_set.in_turn():
        held_out = own.held_out[:, 0].cpu()
        steps = STEP_COST * settings.epochs * int((~held_out).sum())
        training = steps / (steps + len(texts.keys))
        report = _between(own.report, training, 1)
        own = replace(own, report=_between(own.report, 0, training))
        encoder = settings.load().to(device)
        with seeded(own.seed, device):
            copy = _train(settings, encoder, own, held_out, len(texts.keys))
        answer = copy.answer(encoder, texts, grace, report)
        copies.append(copy)
        answers.append(answer.to(dtype))
        files = encoder.files()
        del encoder
    memory = TextCache(texts.keys, torch.stack(answers, dim=1))
    name = str(settings.model)
    return TunedModel(name, files, settings.max_length, copies, memory)


@torch.enable_grad()
def _train(
    settings: TuningSettings,
    encoder: TextEncoder,
    training_set: TrainingSet,
    held_out: Tensor,
    num_to_read: int,
) -> TunedCopy:
    """Keeps the best epoch, and leaves time to read ``num_to_read`` texts."""
    texts = _texts_at(training_set.rows)
    link = training_set.link
    y, centre, scale = link.standardised(training_set.labels, ~held_out)
    train, held = (np.flatnonzero(x.numpy()) for x in (~held_out, held_out))
    held = sample_evenly(held, _MAX_CHECKED_ROWS)
    head = torch.nn.Linear(encoder.width, link.width)
    head.to(encoder.device)
    descend = _descent(encoder, head, settings.learning_rate)

    def mean_loss(vectors: Tensor, rows: np.ndarray) -> Tensor:
        return training_set.weighted(
            link.loss(head(vectors), y[rows]), rows
        ).mean()

    def snapshot() -> TunedCopy:
        weights = {
            name: value.to('cpu', _stored_as(value), copy=True)
            for name, value in encoder.state_dict().items()
        }
        weight, bias = head.weight.detach().cpu(), head.bias.detach().cpu()
        affine = Affine(scale * weight.T, scale * bias + centre)
        return TunedCopy(weights, affine)

    best, best_loss, best_epoch = None, math.inf, 0
    seen, start, time_used = 0, time.monotonic(), 0.0
    for epoch in range(settings.epochs):
        encoder.train()
        for batch in _batches(train, texts, settings.batch_size):
            vectors = encoder(encoder.tokenize(texts[batch].tolist()))
            seen += len(batch)
            done = (seen - len(batch) / 2) / len(train) / settings.epochs
            # Under a time limit, the rate's schedule follows the clock.
            descend(mean_loss(vectors, batch), max(done, time_used))
            training_set.report(done)
            spent = time.monotonic() - start
            reading = spent / seen / STEP_COST * num_to_read
            spare = training_set.timer.remaining() - reading
            if spare <= 0 or training_set.timer.expired():
                return best or snapshot()
            time_used = spent / (spent + spare)
        if settings.patience is None or not len(held) or settings.epochs == 1:
            continue
        vectors = encoder.embed(texts[held].tolist()).to(encoder.device)
        loss = mean_loss(vectors, held).item()
        if loss < best_loss:
            best, best_loss, best_epoch = snapshot(), loss, epoch
        elif epoch - best_epoch >= settings.patience:
            break
    return best or snapshot()


def _descent(
    encoder: TextEncoder, head: torch.nn.Module, rate: float
) -> Callable[[Tensor, float], None]:
    """A step of AdamW on a loss, given the share of training that is done."""
    optimizer = torch.optim.AdamW(
        [
            {'params': encoder.parameters(), 'peak': rate},
            # The head starts from nothing, and has few steps to learn in.
            {'params': head.parameters(), 'peak': max(rate, _HEAD_RATE)},
        ],
        fused=True,
    )
    narrow = mixed_precision(encoder.device).fast_dtype == torch.float16
    scaler = torch.amp.GradScaler(encoder.device.type, enabled=narrow)

    def descend(loss: Tensor, done: float) -> None:
        height = min(done / _WARM_SHARE, (1 - done) / (1 - _WARM_SHARE))
        for group in optimizer.param_groups:
            group['lr'] = height * group['peak']
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return descend


def _batches(
    rows: np.ndarray, texts: np.ndarray, size: int
) -> Iterator[np.ndarray]:
    """In random order, each of texts of like length, to spare padding."""
    rows = rows[torch.randperm(len(rows), device='cpu').numpy()]
    window = size * _BATCHES_SORTED_TOGETHER
    for start in range(0, len(rows), window):
        part = sorted(
            rows[start : start + window], key=lambda i: len(texts[i])
        )
        order = torch.randperm(math.ceil(len(part) / size), device='cpu')
        for batch in order.tolist():
            yield np.array(part[batch * size : (batch + 1) * size])


def _texts_at(rows: Rows) -> np.ndarray:
    return join_texts([x.subset(rows.index) for x in rows.blocks_of('text')])


def _stored_as(value: Tensor) -> torch.dtype:
    return torch.float16 if value.is_floating_point() else value.dtype


def _between(
    report: Callable[[float], None], start: float, end: float
) -> Callable[[float], None]:
    return lambda done: report(start + done * (end - start))
