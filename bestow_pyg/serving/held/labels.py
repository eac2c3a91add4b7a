"""Held labels: encoded, and NaN where a row has none that may be used."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.given_split import find_masks
from bestow_pyg.data.keyed import KEY
from bestow_pyg.data.masks import no_nodes, read_mask
from bestow_pyg.data.odd_values import is_mark
from bestow_pyg.data.targets.labels import Labels
from bestow_pyg.data.targets.odd_labels import check_added_labels
from bestow_pyg.serving.held.cells import (
    Cells,
    hash_cells,
    is_missing,
    size_of,
)
from bestow_pyg.serving.held.table import LABEL, HeldTable
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.timeline.base import encode_known_labels


def read_labels(
    model: FittedModel, store: Mapping[str, Any], held: HeldTable
) -> np.ndarray:
    target = model.target
    given = Labels(
        store['y'],
        store.get('class_names'),
        None,
        store.get('target_names'),
        True,
        store.get('unlabelled'),
    )
    known = given.present(target.allows_minus_one)
    if not model.is_dated:
        known &= _may_train(store, len(known))
    labels, known = encode_known_labels(target, given, known)
    if not target.num_classes and known.any():
        _check_values(model, target.values_at(given, known), held)
    return with_gaps(labels, known)


def with_gaps(labels: Tensor, known: Tensor) -> np.ndarray:
    values = labels.cpu().numpy().astype(np.float32)
    values[~known.cpu().numpy()] = np.nan
    return values


def labels_of(model: FittedModel, cells: Cells) -> list[np.ndarray]:
    """The rows' labels, whether each is known, and an undated one's folds.

    A row that was not in the fit gets its fold from its key, so that it is
    the same in whatever order the rows come.
    """
    size, nodes = size_of(cells), model.nodes
    labels = cells.get(LABEL, np.full((size, *nodes.labels.shape[1:]), np.nan))
    known = ~is_missing(labels)
    if model.is_dated:
        # A label with no time would reach every row, the earlier ones too.
        known &= ~is_missing(cells['time']) if 'time' in cells else True
    labels = labels.copy()
    labels[~known] = 0
    folds = np.arange(nodes.held_out.shape[1]) % nodes.num_folds
    held_out = cells.get('held_out', np.zeros((size, len(folds)), bool)).copy()
    if nodes.num_folds > 1 and (new := known & ~held_out.any(1)).any():
        turns = hash_cells([cells[KEY][new]], int(new.sum())) % nodes.num_folds
        held_out[new] = turns[:, None] == folds
    return [labels.astype(nodes.labels.numpy().dtype), known, held_out]


def _check_values(
    model: FittedModel, values: np.ndarray, table: HeldTable
) -> None:
    if not any(is_mark(x, short_too=False) for x in np.unique(values)):
        return
    held = table.all_cells()[LABEL]
    if not len(held := held[~is_missing(held)]):
        return
    held, _ = model.target.as_given(held, held.reshape(len(held), -1))
    for new, own in zip(values.T, held.reshape(len(held), -1).T, strict=True):
        check_added_labels(new, own)


def _may_train(store: Mapping[str, Any], size: int) -> Tensor:
    """The training mask's rows, or else those outside the other masks."""
    masks = {
        name: read_mask(mask.values, size, mask.source)
        for name, mask in find_masks(store, None).items()
    }
    others = reduce(torch.logical_or, masks.values(), no_nodes(size))
    return masks.get('train_mask', ~others)
