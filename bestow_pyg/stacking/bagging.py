"""Fitting one copy of a learner without each fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import joblib
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import is_large_block, storage_dtype
from bestow_pyg.data.problem import Rows
from bestow_pyg.data.sizes import cells_at_once
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.base import Constant, Learner, Model, TrainingSet
from bestow_pyg.learners.common.movable import Movable
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import (
    allocate,
    checkpointed,
    current,
    map_units,
)

_CLUSTER_TRIES = 3
# A GPU takes a chunk whole, so each copy's hidden layer counts towards it.
_HIDDEN_WIDTH = 128
# A worker maps the blocks once for so many chunks of rows.
_CHUNKS_A_UNIT = 4


@storable('bag')
@dataclass(frozen=True, eq=False)
class Bag:
    """All fitted copies of one learner, in the order of the folds."""

    models: list[Model]
    whole_graph: bool

    def predict(self, rows: Rows, timer: Timer | None = None) -> Tensor:
        """``[n, M, C]``, on the graph's device."""
        is_large = is_large_block(len(rows), rows.whole.target.width)
        if self.whole_graph or not (is_large and rows.index.is_cpu):
            return self._predict(rows, timer)
        # They lie copy by copy, and are kept so.
        (by_copy,) = checkpointed(
            (self, rows),
            lambda: [self._predict(rows, timer).transpose(0, 1)],
            is_large,
        )
        return by_copy.transpose(0, 1)

    def _predict(self, rows: Rows, timer: Timer | None) -> Tensor:
        problem, gpu = rows.whole, current().gpu
        answers = _new_answers(rows, problem.target.width)
        streams = gpu and all(isinstance(x, Movable) for x in self.models)
        device = gpu if gpu and streams else problem.graph.device
        models = [
            model.to(device) if isinstance(model, Movable) else model
            for model in self.models
        ]
        size = len(rows) if self.whole_graph else _chunk_size(rows, device)
        starts, dtype = range(0, len(rows), size), answers.dtype

        is_partial = any(x.positions is not None for x in rows.blocks)

        def predict_chunk(start: int) -> Tensor:
            chunk, parts = rows.at(slice(start, start + size)), []
            chunk = chunk.detached(device) if streams or is_partial else chunk
            for model in models:
                if timer and timer.cancelled.is_set():
                    raise TimeoutError
                parts.append(model.predict(chunk))
            found = torch.cat(parts, 1) if parts[1:] else parts[0]
            if not found.sum().isfinite():
                raise ValueError('it predicted NaN or infinity')
            return found.to(dtype)

        units = [
            starts[first : first + _CHUNKS_A_UNIT]
            for first in range(0, len(starts), _CHUNKS_A_UNIT)
        ]
        results = map_units(
            partial(map, predict_chunk), units, 'predicting', len(units) > 1
        )
        for start, part in zip(
            starts, chain.from_iterable(results), strict=True
        ):
            if timer and timer.cancelled.is_set():
                raise TimeoutError
            answers[start : start + size] = part
        return answers


@storable('bag.by_target')
@dataclass(frozen=True, eq=False)
class TargetBags:
    """A bag for each target, of a learner that fits one at a time."""

    bags: list[Bag]

    def predict(self, rows: Rows, timer: Timer | None = None) -> Tensor:
        """``[n, M, T]``, on the graph's device."""
        answers = _new_answers(rows, len(self.bags))
        for column, bag in enumerate(self.bags):
            part = bag.predict(rows.of_target(column), timer)
            answers[..., column] = part[..., -1]
        return answers


AnyBag = Bag | TargetBags


def _new_answers(rows: Rows, width: int) -> Tensor:
    graph, num_copies = rows.whole.graph, rows.whole.folds.num_copies
    dtype = storage_dtype(graph.num_nodes, width)
    if not is_large_block(len(rows), width):
        return allocate((len(rows), num_copies, width), dtype, graph.device)
    # One copy is propagated at a time, which then reads only its own pages.
    by_copy = allocate((num_copies, len(rows), width), dtype, graph.device)
    return by_copy.transpose(0, 1)


def _chunk_size(rows: Rows, device: torch.device) -> int:
    problem, on_gpu = rows.whole, device.type == 'cuda'
    width = sum(x.width for x in rows.dense_blocks) + problem.target.width
    width += _HIDDEN_WIDTH * problem.folds.num_copies * on_gpu
    return cells_at_once(on_gpu) // width + 1


class Pool:
    """Runs jobs on threads, or on the joblib back end that the caller set.

    Make it in the caller's thread, which is where joblib keeps that choice.

    Args:
        splits: What the learner's ``trains_apart`` says.
    """

    def __init__(self, num_workers: int, splits: bool = False) -> None:
        self.splits = splits
        backend = joblib.parallel.get_active_backend(prefer='threads')[0]
        self.is_local = getattr(backend, 'uses_threads', False)
        if not self.is_local:
            # A cluster has its own size, and joblib would run a single job
            # locally.
            num_workers = max(backend.effective_n_jobs(num_workers), 2)
        self.size = num_workers
        # 'multiprocessing' cannot hand back one result at a time.
        streams = getattr(backend, 'supports_return_generator', True)
        self._parallel = joblib.Parallel(
            num_workers,
            backend=None if streams else 'loky',
            prefer='threads',
            batch_size=1,
            pre_dispatch='all',
            return_as='generator',
        )

    def run(self, jobs: list[Any]) -> Iterator[Any]:
        """The results in order.

        A cluster that shares no folder gets a few tries at each.
        """
        if workers := current().workers:
            yield from workers.map(
                lambda job: _call(*jobs[job]), range(len(jobs))
            )
            return
        done, tries_left = 0, 1 if self.is_local else _CLUSTER_TRIES
        while done < len(jobs):
            try:
                for result in self._parallel(jobs[done:]):
                    done += 1
                    yield result
            except Exception:
                # A lost worker takes the rows with it, so send them again.
                if not (tries_left := tries_left - 1):
                    raise


def _call(function: Callable, args: tuple, settings: dict) -> Any:
    return function(*args, **settings)


def fit_bag(learner: Learner, training_set: TrainingSet, pool: Pool) -> AnyBag:
    """Fits every copy, within the threads and time of ``training_set``."""
    labels = training_set.labels
    if labels.ndim == 1 or learner.shares_targets(bool(labels.isnan().any())):
        return _fit_copies(learner, training_set, pool)
    shared = None
    if learner.scope == 'fold' and not labels.isnan().any():
        # What a learner keeps for its rows, such as bins, serves every target.
        shared = training_set.rows.detached()
    bags = []
    for column in range(labels.shape[1]):
        single = _of_target(training_set, column)
        single = replace(single, rows=shared or single.rows)
        bags.append(_fit_target(learner, single, pool))
    return TargetBags(bags)


def _of_target(training_set: TrainingSet, column: int) -> TrainingSet:
    """One target's labelled rows, with its share of the time left."""
    rows, count = (
        training_set.rows.of_target(column),
        training_set.labels.shape[1],
    )
    present = ~training_set.labels[:, column].isnan()
    seconds = training_set.timer.remaining() / (count - column)
    return replace(
        training_set,
        rows=rows.at(present),
        labels=rows.whole.labels[rows.index[present]],
        held_out=training_set.held_out[present],
        weights=weights_at(training_set.weights, present),
        timer=Timer(seconds, training_set.timer.cancelled),
        report=lambda done: training_set.report((column + done) / count),
    )


def _fit_target(
    learner: Learner, training_set: TrainingSet, pool: Pool
) -> Bag:
    if training_set.timer.cancelled.is_set():
        raise TimeoutError
    train = ~training_set.held_out
    if train.sum(0).min() > 1 and len(training_set.labels.unique()) > 1:
        return _fit_copies(learner, training_set, pool)
    means = (
        train.T.float() @ training_set.targets / train.sum(0).clamp(1)[:, None]
    )
    return Bag([Constant(means.cpu())], whole_graph=False)


def _fit_copies(
    learner: Learner, training_set: TrainingSet, pool: Pool
) -> Bag:
    if learner.scope != 'fold':
        model = _fit_together(learner, training_set, pool.splits)
        return Bag([model], learner.scope == 'graph')
    num_copies = training_set.held_out.shape[1]
    workers = min(pool.size, num_copies)
    waves = -(-num_copies // workers)
    timer = Timer(
        training_set.timer.remaining() / waves, training_set.timer.cancelled
    )
    rows, labels = training_set.rows, training_set.labels.cpu()
    rows = rows if rows.is_detached else rows.detached()
    weights = (
        None if training_set.weights is None else training_set.weights.cpu()
    )
    jobs = [
        joblib.delayed(_fit_copy)(
            learner,
            rows,
            labels,
            held_out,
            timer,
            num_classes=training_set.num_classes,
            seed=training_set.seed + copy,
            threads=max(training_set.threads // workers, 1),
            weights=weights,
        )
        for copy, held_out in enumerate(
            training_set.held_out.cpu().split(1, dim=1)
        )
    ]
    models = []
    for model in pool.run(jobs):
        models.append(model)
        training_set.report(len(models) / num_copies)
    return Bag(models, whole_graph=False)


def streams(learner: Learner) -> bool:
    """Whether it trains on a GPU that is too small for the graph."""
    return learner.scope == 'bag' and learner.is_detachable


def _fit_together(
    learner: Learner, training_set: TrainingSet, is_split: bool
) -> Model:
    """One model of all copies, from here, a GPU or the cluster."""
    space, problem = current(), training_set.rows.problem
    if space.gpu and streams(learner):
        return learner.fit(_moved(training_set, space.gpu))
    if not problem or problem.graph.device.type != 'cpu':
        return learner.fit(training_set)
    if not is_split and (learner.pretrained or not space.workers):
        return learner.fit(training_set)
    count = training_set.held_out.shape[1] if is_split else 1
    waves = -(-count // (space.workers.size if space.workers else 1))
    timer = training_set.timer
    shared = replace(
        training_set,
        timer=Timer(timer.remaining() / waves, timer.cancelled),
        report=lambda done: None,
    )

    def fit_part(copy: int) -> Model:
        if shared.timer.cancelled.is_set():
            raise TimeoutError
        only = copy if is_split else None
        part = replace(shared, only=only, timer=shared.timer.restarted())
        return learner.fit(part)

    models = []
    for model in map_units(fit_part, range(count)):
        models.append(model)
        training_set.report(len(models) / count)
    return learner.join(models) if is_split else models[0]


def _moved(training_set: TrainingSet, gpu: torch.device) -> TrainingSet:
    weights = training_set.weights
    return replace(
        training_set,
        rows=training_set.rows.detached(gpu),
        labels=training_set.labels.to(gpu),
        held_out=training_set.held_out.to(gpu),
        weights=None if weights is None else weights.to(gpu),
    )


def _fit_copy(
    learner: Learner,
    rows: Rows,
    labels: Tensor,
    held_out: Tensor,
    timer: Timer,
    **settings: Any,
) -> Model:
    if timer.cancelled.is_set():
        raise TimeoutError
    training_set = TrainingSet(
        rows, labels, held_out, timer=timer.restarted(), **settings
    )
    seen = labels[training_set.train_mask]
    if (seen == seen[0]).all():
        return Constant(training_set.link.targets(seen[:1]))
    return learner.fit(training_set)
