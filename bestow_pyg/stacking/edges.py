"""Labels on edges: the user's graph as rows, for a fit and for later calls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.edges.copies import find_first
from bestow_pyg.data.edges.given import GivenEdges, read_given_edges
from bestow_pyg.data.edges.known import KnownEdges
from bestow_pyg.data.edges.reading import EdgeReading
from bestow_pyg.data.edges.rows import EdgeRoles, EdgeRows
from bestow_pyg.data.ids import KeyIds
from bestow_pyg.data.masks import mask_column, no_nodes
from bestow_pyg.data.splits.folds import read_fold_mask
from bestow_pyg.data.splits.split import read_masks
from bestow_pyg.data.targets.labels import Task
from bestow_pyg.data.targets.sample_weight import read_sample_weight
from bestow_pyg.features.pairs.labelled import PairColumns
from bestow_pyg.stacking.arguments import FitCall, TrainerArguments
from bestow_pyg.utils.storable import storable


@storable('fitted_edges')
@dataclass(frozen=True, eq=False)
class FittedEdges:
    """What a model of labels on edges holds besides its stack.

    Attributes:
        ids: The two ends of each of the fitted graph's labelled edges.
        row_of: The row of each of those.
        edge_of: The first edge of each row of the fit that gave the score.
    """

    reading: EdgeReading
    columns: PairColumns
    known: KnownEdges
    ids: KeyIds
    row_of: Tensor
    edge_of: np.ndarray

    @classmethod
    def fit(
        cls, call: FitCall, arguments: TrainerArguments
    ) -> tuple['FittedEdges', Dataset, list[str]]:
        """With the rows, under the call's masks and weights, and notes."""
        given = read_given_edges(call.data, call.edge_type, arguments.use_time)
        roles = _labelled_roles(given, call, arguments.task)
        train = torch.from_numpy(roles.train)
        reading = EdgeReading.fit(
            given, train, arguments.use_time, arguments.directed
        )
        rows = EdgeRows.of(given, reading, roles)
        if not (reading.in_graph or reading.is_dated):
            rows = rows.with_validation(arguments.seed)
        fitted = cls(
            reading,
            PairColumns.fit(rows, reading),
            *_of_graph(rows),
            find_first(np.arange(len(rows.keys)), rows.row_of),
        )
        return fitted, fitted._dataset(rows), reading.describe(given)

    def refit(
        self, call: FitCall, task: Task
    ) -> tuple['FittedEdges', Dataset]:
        """The fit's edges train too, unless the call lists them."""
        given = self._read(call.data)
        roles = _labelled_roles(given, call, task)
        roles = replace(roles, train=roles.train | roles.val)
        rows = EdgeRows.of(given, self.reading, roles, self.known, False)
        known, ids, row_of = _of_graph(rows)
        fitted = replace(self, known=known, ids=ids, row_of=row_of)
        return fitted, self._dataset(rows)

    def read(self, data: Any) -> Dataset:
        """A later graph's edges, and the fit's as labelled rows."""
        given = self._read(data)
        masks = [
            _optional_mask(given.dataset, name)
            for name in ('train_mask', 'val_mask', 'test_mask')
        ]
        if given.dataset.labels.y is None:
            masks[0][:] = False
        rows = EdgeRows.of(given, self.reading, EdgeRoles(*masks), self.known)
        return self._dataset(rows)

    def reading_only(self, schema: Schema) -> 'FittedEdges':
        """Later edges need not have the columns that the fit dropped."""
        read = {*schema.types, *['edge_attr'] * bool(schema.x_width)}
        columns = tuple(x for x in self.reading.columns if x in read)
        return replace(self, reading=replace(self.reading, columns=columns))

    def _read(self, data: Any) -> GivenEdges:
        reading = self.reading
        given = read_given_edges(data, reading.edge_type, reading.reads_times)
        if given.edge_type != reading.edge_type:
            raise TypeError(
                'The model was fitted on a Data, but got a HeteroData. Pass a '
                'graph of the same kind.'
            )
        return reading.unshifted(given)

    def _dataset(self, rows: EdgeRows) -> Dataset:
        return rows.dataset(self.reading, self.columns.of(rows, self.reading))


def _of_graph(rows: EdgeRows) -> tuple[KnownEdges, KeyIds, Tensor]:
    ids = rows.given.dataset.ids
    assert isinstance(ids, KeyIds)
    return rows.known(), ids, torch.from_numpy(rows.row_of)


def _labelled_roles(
    given: GivenEdges, call: FitCall, task: Task | None
) -> EdgeRoles:
    dataset = given.dataset.on_split(call.split)
    if dataset.labels.y is None:
        raise ValueError(
            'data.edge_label is missing. Set it to one label for each edge of '
            'edge_label_index.'
        )
    masks = (
        mask_column(x, call.split) for x in (call.train_mask, call.val_mask)
    )
    train, val = read_masks(dataset, next(masks), next(masks), task)
    weights = read_sample_weight(dataset, call.sample_weight, train | val)
    folds = call.fold_mask
    folds = dataset.masks['fold_mask'] if folds is None else folds
    return EdgeRoles(
        train.numpy(),
        val.numpy(),
        _optional_mask(dataset, 'test_mask'),
        None if weights is None else weights.numpy(),
        None if folds is None else read_fold_mask(folds, train),
    )


def _optional_mask(dataset: Dataset, name: str) -> np.ndarray:
    try:
        mask = dataset.mask(name)
    except (TypeError, ValueError):
        # It may hold several splits, and this call can do without it.
        mask = None
    return (no_nodes(dataset.num_nodes) if mask is None else mask).numpy()
