"""The boundary of a fit: its arguments and data, checked and planned."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.problem import Problem, Shape
from bestow_pyg.data.several_targets import infer_target
from bestow_pyg.data.split import Split, read_masks
from bestow_pyg.data.target import Target
from bestow_pyg.data.tfidf import MAX_COMPONENTS
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.plan.size_rules import count_folds
from bestow_pyg.stacking.presets import resolve_preset
from bestow_pyg.stacking.selection.metrics import Metric

_OVERRIDES = (
    'learners',
    'num_layers',
    'num_folds',
    'num_repeats',
    'lam',
    'keep_steps',
)


@dataclass(frozen=True, eq=False)
class FitInputs:
    """All that a fit starts from.

    Making one is quick, so bad input is refused before any real work.

    Attributes:
        labels: Of the training and the choosing nodes, and 0 elsewhere.
    """

    dataset: Dataset
    target: Target
    labels: Tensor
    split: Split
    metric: Metric
    shape: Shape
    plan: Plan
    directed: bool
    resources: Resources
    seed: int
    threads: int

    @classmethod
    def of(
        cls,
        params: dict[str, Any],
        dataset: Dataset,
        train_mask: Any,
        val_mask: Any,
        fold_mask: Any,
    ) -> 'FitInputs':
        """Checks the trainer's ``params``, and the arguments of ``fit``."""
        overrides = {name: params[name] for name in _OVERRIDES}
        preset = resolve_preset(params['preset'], **overrides)
        resources = pick_resources(params['device'], params['checkpoint_dir'])
        seed = pick_seed(params['random_state'])
        task = params['task']
        train, val = read_masks(dataset, train_mask, val_mask, task)
        target = infer_target(
            dataset.labels, train | val, task, params['pos_label']
        )
        labels = target.encode(dataset.labels, train | val)
        if fold_mask is None:
            fold_mask = dataset.masks['fold_mask']
        if fold_mask is not None and (params['num_repeats'] or 1) > 1:
            raise ValueError(
                f'fold_mask fixes one set of folds, but num_repeats is '
                f'{params["num_repeats"]}. Pass only one of the two.'
            )
        split = Split.make(
            train,
            val,
            target.strata(labels),
            fold_mask,
            count_folds(preset, int(train.sum()), target.width),
            preset.num_repeats,
            seed,
        )
        if dataset.has_edge_attr:
            warnings.warn(
                'data.edge_attr is not used. To weight the edges, put one '
                'number an edge in data.edge_weight.',
                stacklevel=3,
            )
        directed = bool(params['directed'])
        shape = _measure(dataset, target, split, directed)
        plan = Plan.make(preset, shape, chosen=params['learners'] is not None)
        return cls(
            dataset,
            target,
            labels,
            split,
            Metric.of(params['metric'], target),
            shape,
            plan,
            directed,
            resources,
            seed,
            _count_threads(params['n_jobs']),
        )

    def problem(
        self,
        features: list[Block],
        graph: Graph,
        embedding: Tensor | None,
        known: Tensor,
    ) -> Problem:
        """The problem in which the labels of ``known`` are inputs."""
        held_out = self.split.held_out & known[:, None]
        return Problem.of(
            features,
            graph,
            self.target,
            self.labels,
            known,
            held_out,
            embedding,
        )

    def describe(self) -> str:
        task, split = self.target.describe(), self.split
        return (
            f'Task: {task}, scored by {self.metric.name} on {split.source}. '
            f'{int(split.train.sum()):,} of {self.shape.num_nodes:,} nodes '
            f'train, in {split.num_folds} folds.'
        )


def pick_resources(device: Any, checkpoint_dir: Any) -> Resources:
    return Resources(_pick_device(device), _pick_cache(checkpoint_dir))


def _pick_device(device: Any) -> torch.device:
    if device == 'auto':
        return torch.device('cuda' if torch.cuda.is_available() else 'cpu')
    kind = str(device).partition(':')[0]
    if kind == 'cpu' or (kind == 'cuda' and torch.cuda.is_available()):
        return torch.device(device)
    raise ValueError(
        f"Got device={device!r}, which is not available. Expected 'auto', "
        f"'cpu' or, where torch finds a GPU, 'cuda'."
    )


def pick_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**30))


def _pick_cache(checkpoint_dir: str | os.PathLike | None) -> Path | None:
    if checkpoint_dir is None:
        return None
    if Path(checkpoint_dir).is_file():
        raise ValueError(
            f'checkpoint_dir is the file {checkpoint_dir}. Pass a folder.'
        )
    return Path(checkpoint_dir)


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        return torch.get_num_threads()
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(
            f'Expected n_jobs to be a number of threads, -1 for all cores, '
            f'or None, but got {n_jobs!r}.'
        )
    return int(
        n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1)
    )


def _measure(
    dataset: Dataset,
    target: Target,
    split: Split,
    directed: bool,
) -> Shape:
    features = dataset.features
    types = list(features.column_types().values())
    has_text = features.text is not None or 'text' in types
    has_sparse = features.x_is_sparse()
    x_width = 0 if features.x is None else features.x.shape[1]
    width = MAX_COMPONENTS if has_sparse else x_width
    return Shape(
        features.num_nodes,
        dataset.edges.num_entries,
        int(split.fitting.sum()),
        width + len(types) + MAX_COMPONENTS * has_text,
        target.num_classes,
        split.held_out.shape[1],
        has_text,
        has_sparse,
        has_vectors=has_text or x_width > MAX_COMPONENTS,
        directed=directed,
        num_targets=target.num_targets,
    )
