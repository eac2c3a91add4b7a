"""The boundary of a fit: its arguments and data, checked and planned."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.calendar import recurring_parts, without_date_numbers
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.look_ahead import (
    describe_unused,
    warn_of_giveaways,
    warn_of_undeclared_time,
)
from bestow_pyg.data.periods import (
    LATEST_PERIOD,
    TimeFolds,
    last_known,
    split_by_time,
)
from bestow_pyg.data.problem import Problem, Shape
from bestow_pyg.data.several_targets import infer_target
from bestow_pyg.data.split import Split, read_masks
from bestow_pyg.data.steps import EncodedGraph
from bestow_pyg.data.target import Target
from bestow_pyg.data.tfidf import MAX_COMPONENTS
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.features.encoding import plain_edges
from bestow_pyg.stacking.features.paths.choice import (
    column_budget,
    survey_paths,
)
from bestow_pyg.stacking.plan import Plan, time_rules
from bestow_pyg.stacking.plan.paths import PathPlan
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
        dataset: What the fit may read. With time, that is only what was known
            when its last label was.
        whole: The caller's graph.
        rows: With time, where the rows of ``dataset`` are in ``whole``.
        labels: Of the training and the choosing nodes, and 0 elsewhere.
    """

    dataset: Dataset
    encoded: EncodedGraph | None
    whole: Dataset
    rows: Tensor | None
    target: Target
    labels: Tensor
    split: Split
    time_folds: TimeFolds | None
    metric: Metric
    shape: Shape
    plan: Plan
    directed: bool
    resources: Resources
    seed: int
    threads: int
    notes: list[str]

    @classmethod
    def of(
        cls,
        params: dict[str, Any],
        data: Data | HeteroData,
        node_type: str | None,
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
        use_time = bool(params['use_time']) and preset.use_time
        dataset = Dataset.of(data, node_type, preset.typed_paths, use_time)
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
        whole, rows, time_folds = dataset, None, None
        notes = describe_unused(dataset)
        if dataset.typed and dataset.is_timed:
            dataset, rows, notes = _cut_at_last_label(dataset, train | val)
            labels, train, val = labels[rows], train[rows], val[rows]
            if fold_mask is not None:
                notes.append('fold_mask is not used: the folds are periods.')
            assert dataset.typed is not None
            num_folds = time_rules.count_folds(preset)
            split, time_folds = split_by_time(
                dataset.typed, train, val, num_folds, preset.num_repeats
            )
            warn_of_giveaways(
                dataset.features, target.link.targets(labels), split.fitting
            )
        else:
            split = Split.make(
                train,
                val,
                target.strata(labels),
                fold_mask,
                count_folds(preset, int(train.sum()), target.width),
                preset.num_repeats,
                seed,
            )
            if use_time:
                warn_of_undeclared_time(dataset, train, val)
        directed, encoded, paths = bool(params['directed']), None, None
        if dataset.typed:
            encoded = EncodedGraph(dataset.typed)
            paths = survey_paths(encoded, preset, directed)
        dataset = replace(dataset, edges=plain_edges(dataset, encoded, paths))
        shape = _measure(dataset, target, split, directed, paths)
        chosen = params['learners'] is not None
        return cls(
            dataset,
            encoded,
            whole,
            rows,
            target,
            labels,
            split,
            time_folds,
            Metric.of(params['metric'], target),
            shape,
            Plan.make(preset, shape, chosen, paths),
            directed,
            resources,
            seed,
            _count_threads(params['n_jobs']),
            notes,
        )

    @property
    def refits(self) -> bool:
        """Whether the learners are fitted again once the blend is chosen."""
        return self.split.source == LATEST_PERIOD

    def on_all_labels(self) -> 'FitInputs':
        """The inputs of that second fit."""
        typed, split, folds = self.dataset.typed, self.split, self.time_folds
        assert typed is not None and folds is not None
        folds = TimeFolds.fit(
            typed, split.train, folds.num_folds, len(folds.starts)
        )
        split = replace(
            split, fitting=split.train, held_out=folds.held_out(typed)
        )
        return replace(self, split=split, time_folds=folds)

    def problem(
        self,
        features: list[Block],
        graph: Graph,
        embedding: Tensor | None,
        choosing: bool,
    ) -> Problem:
        """While ``choosing``, the labels that choose are no inputs.

        With time they are, as a row sees only those known before it.
        """
        split = self.split
        known, held_out = split.train, split.held_out
        if choosing and not self.time_folds:
            known, held_out = split.fitting, held_out & split.fitting[:, None]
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


def _cut_at_last_label(
    dataset: Dataset, labelled: Tensor
) -> tuple[Dataset, Tensor, list[str]]:
    """What was known when the last label was, its rows, and notes on it."""
    assert dataset.typed is not None
    past, rows = dataset.typed.until(last_known(dataset.typed, labelled))
    parts = recurring_parts(past.rows.times) if past.dates else ()
    past, dropped = without_date_numbers(past, parts)
    notes = [
        'Time is used: no row receives anything dated after its own time. To '
        'ignore it, pass use_time=False.'
    ]
    if dropped:
        notes.append(
            f'Not used: {", ".join(dropped)}. They repeat the month or day of '
            f'a time that spans under two years.'
        )
    return dataset.with_typed(past), torch.from_numpy(rows), notes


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
    paths: PathPlan | None,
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
        width
        + len(types)
        + MAX_COMPONENTS * has_text
        + (len(paths.calendar) if paths else 0),
        target.num_classes,
        split.held_out.shape[1],
        has_text,
        has_sparse,
        has_vectors=has_text or x_width > MAX_COMPONENTS,
        directed=directed and not (paths and paths.node_type),
        num_targets=target.num_targets,
        path_width=column_budget(features.num_nodes, int(split.fitting.sum()))
        if paths
        else 0,
        timed=dataset.is_timed,
    )
