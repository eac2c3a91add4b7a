"""The fitted model, and the resources that its methods run with."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch_geometric.data import Data, HeteroData, TemporalData

from bestow_pyg.data.dataset import Dataset
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.reading import read_later_graph
from bestow_pyg.stacking.plan.arguments import pick_resources
from bestow_pyg.stacking.runtime.placement import place
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.stacking.selection.metrics import Metric
from bestow_pyg.utils.workspace import Workspace

AnyData: TypeAlias = (
    Data | HeteroData | TemporalData | Sequence[Data | HeteroData]
)


class EnsembleBase(BaseEstimator):
    """What the methods of a fitted ``StackedEnsemble`` share."""

    metric: str | Callable[..., float] | None
    greater_is_better: bool | None
    device: str | torch.device
    checkpoint_dir: str | os.PathLike | None
    random_state: int | None
    memory_limit: str | int | None = None
    work_dir: str | os.PathLike | None = None
    verbose: bool
    fitted_: FittedModel
    _data: AnyData | None

    @property
    def _fitted(self) -> FittedModel:
        if not hasattr(self, 'fitted_'):
            raise NotFittedError('This model is not fitted. Call fit first.')
        return self.fitted_

    def _params(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    @contextmanager
    def _placed(
        self, dataset: Dataset, num_asked: int | None = None
    ) -> Iterator[Resources]:
        """The resources of a pass over ``dataset``, within a workspace."""
        fitted, resources = self._fitted, self._resources()
        if num_asked is not None:
            num_asked += int(fitted.nodes.known.sum())
        shape = fitted.shape_of(dataset, resources.device)
        reporter = Reporter(self.verbose)
        with Workspace(self.memory_limit, self.work_dir).entered(reporter.bar):
            where = place(
                fitted.stack.plan,
                shape,
                resources.device,
                reporter.say,
                num_asked,
            )
            yield replace(resources, device=where.device)

    def _resources(self) -> Resources:
        return pick_resources(self.device, self.checkpoint_dir)

    def _metric(self) -> Metric:
        return self._fitted.metric(self.metric, self.greater_is_better)

    def _read(self, data: AnyData | None) -> Dataset | None:
        return None if data is None else read_later_graph(self._fitted, data)
