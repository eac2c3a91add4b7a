"""Check: reads the user's graph, masks and labels, and refuses bad ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from bestow_pyg.data.batches import check_not_graph_level
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.edges.given import is_edge_level
from bestow_pyg.data.masks import as_tensor, mask_column, no_nodes
from bestow_pyg.data.splits.labelled import LabelledRows
from bestow_pyg.data.splits.split import read_masks
from bestow_pyg.data.targets.odd_labels import check_odd_labels
from bestow_pyg.data.targets.sample_weight import read_sample_weight
from bestow_pyg.data.targets.several_targets import infer_target
from bestow_pyg.data.targets.target import Target
from bestow_pyg.data.targets.transform import TargetTransform
from bestow_pyg.data.time.strays import without_late_labels
from bestow_pyg.data.unused import describe_unread
from bestow_pyg.stacking.arguments import FitCall, TrainerArguments
from bestow_pyg.stacking.edges import FittedEdges
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.reading import as_fitted, read_later_graph
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.utils.warn import warn


@dataclass(frozen=True, eq=False)
class CheckedInput:
    """The caller's whole graph, and the labels that may be read in it."""

    dataset: Dataset
    rows: LabelledRows
    metric: Metric
    notes: tuple[str, ...] = ()
    edges: FittedEdges | None = None


def check(call: FitCall, arguments: TrainerArguments) -> CheckedInput:
    """Also infers the task, and the metric that suits it."""
    edges, notes = None, list[str]()
    if is_edge_level(call.data, call.level, call.node_type, call.edge_type):
        edges, dataset, notes = FittedEdges.fit(call, arguments)
        _check_split_column(call, dataset.given or dataset)
        call = FitCall(call.data)
    else:
        check_not_graph_level(call.data)
        dataset = Dataset.of(
            call.data,
            call.node_type,
            arguments.preset.typed_paths,
            arguments.use_time,
        )
        _check_split_column(call, dataset)
    dataset = dataset.on_split(call.split)
    train, val = read_masks(
        dataset,
        mask_column(call.train_mask, call.split),
        mask_column(call.val_mask, call.split),
        arguments.task,
    )
    dataset, train, val = _with_sound_times(dataset, train, val)
    train, val, weights = _weigh(dataset, train, val, call.sample_weight)
    labelled = train | val
    target = _infer_target(dataset, labelled, arguments)
    labels = target.encode(dataset.labels, labelled)
    _check_labels(dataset, labelled, target)
    metric = Metric.of(
        arguments.metric,
        target,
        labels[labelled].numpy(),
        arguments.greater_is_better,
    ).at_threshold(arguments.threshold)
    fold_mask = _fold_mask(call, dataset, arguments.num_repeats)
    notes += describe_unread(call.data, dataset)
    rows = LabelledRows(target, labels, train, val, weights, fold_mask)
    return CheckedInput(dataset, rows, metric, tuple(notes), edges)


def check_refit(call: FitCall, model: FittedModel) -> CheckedInput:
    """With the model's own target. The validation labels train too."""
    target, edges = model.target, model.edges
    if edges:
        edges, dataset = edges.refit(call, target.task)
        dataset, call = as_fitted(model, dataset), FitCall(call.data)
    else:
        dataset = read_later_graph(model, call.data).on_split(call.split)
    train, val = read_masks(dataset, None, None, target.task)
    dataset, train, val = _with_sound_times(dataset, train, val)
    train, val, weights = _weigh(dataset, train, val, call.sample_weight)
    labels = target.encode(dataset.labels, train | val)
    if (unseen := target.is_unseen(labels)).any():
        raise ValueError(
            f'{unseen.sum()} labels are of classes that the fit never saw, '
            f'and a refit keeps the classes. Call fit.'
        )
    _check_labels(dataset, train | val, target)
    if model.summary.held_out.sample_weight is not None and weights is None:
        raise ValueError(
            'The fit was weighted, but this data has no weights. Pass '
            'sample_weight, with ones if every row is to count the same.'
        )
    rows = LabelledRows(
        target, labels, train | val, no_nodes(len(val)), weights
    )
    return CheckedInput(dataset, rows, Metric.of(None, target), edges=edges)


def _with_sound_times(
    dataset: Dataset, train: Tensor, val: Tensor
) -> tuple[Dataset, Tensor, Tensor]:
    """Leaves out the labels whose time is a stray, or is empty."""
    for doubt in dataset.doubts:
        warn(doubt)
    if not dataset.is_dated:
        return dataset, train, val
    graph, told = without_late_labels(
        dataset.typed, train.numpy(), val.numpy()
    )
    for doubt in told:
        warn(doubt)
    is_dated = as_tensor(graph.rows.times > -np.inf)
    if (train & is_dated).sum() < 2:
        raise ValueError(
            f'The training {dataset.row_noun} have no times, so nothing shows '
            f'which came first. Fill them in, or pass use_time=False.'
        )
    return dataset.with_typed(graph), train & is_dated, val & is_dated


def _check_labels(dataset: Dataset, labelled: Tensor, target: Target) -> None:
    # A reader has checked its own.
    if dataset.table_options is None:
        cells = dataset.labels.cells_at(labelled)
        are_classes = target.num_classes > 0
        check_odd_labels(dataset.labels, cells, are_classes, dataset.ids)


def _check_split_column(call: FitCall, dataset: Dataset) -> None:
    if isinstance(call.split, Mapping):
        return
    masks: list[Any] = [call.train_mask, call.val_mask]
    masks += map(dataset.masks.get, ('train_mask', 'val_mask'))
    if call.split is not None and not any(np.ndim(x) == 2 for x in masks):
        raise ValueError(
            f'split is {call.split!r}, but no mask has a column for each '
            f'split. Leave it out, or pass masks of shape [N, splits], or a '
            f"dict with the keys 'train', 'valid' and 'test'."
        )


def _weigh(
    dataset: Dataset, train: Tensor, val: Tensor, given: Any
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The masks without the rows of weight 0, and the weights."""
    weights = read_sample_weight(dataset, given, train | val)
    if weights is None:
        return train, val, None
    train, val = train & (weights > 0), val & (weights > 0)
    if train.sum() < 2:
        raise ValueError(
            f'sample_weight is above 0 at {train.sum()} training '
            f'{dataset.row_noun}, but at least 2 are needed. Give more of '
            f'them a weight.'
        )
    return train, val, weights


def _infer_target(
    dataset: Dataset, labelled: Tensor, arguments: TrainerArguments
) -> Target:
    target = infer_target(
        dataset.labels, labelled, arguments.task, arguments.pos_label
    )
    if target.num_classes or not arguments.preset.value_link:
        return target
    values = target.values_at(dataset.labels, labelled)
    return replace(target, transform=TargetTransform.of(values))


def _fold_mask(
    call: FitCall, dataset: Dataset, num_repeats: int | None
) -> Any:
    fold_mask = call.fold_mask
    if fold_mask is None:
        fold_mask = dataset.masks['fold_mask']
    if fold_mask is not None and (num_repeats or 1) > 1:
        raise ValueError(
            f'fold_mask fixes one set of folds, but num_repeats is '
            f'{num_repeats}. Pass only one of the two.'
        )
    return fold_mask
