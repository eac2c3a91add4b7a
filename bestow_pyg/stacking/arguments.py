"""The arguments of the trainer, and of a call to its ``fit``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.edges.given import Level
from bestow_pyg.data.targets.labels import Task
from bestow_pyg.learners.base import Resources
from bestow_pyg.stacking.plan.arguments import (
    count_threads,
    pick_resources,
    pick_seed,
)
from bestow_pyg.stacking.presets import Preset, resolve_preset

_OVERRIDES = (
    'learners',
    'num_layers',
    'num_folds',
    'num_repeats',
    'lam',
    'keep_steps',
)


@dataclass(frozen=True, eq=False)
class FitCall:
    """What :meth:`StackedEnsemble.fit` was given, not yet checked."""

    data: Data | HeteroData
    train_mask: Any = None
    val_mask: Any = None
    fold_mask: Any = None
    node_type: str | None = None
    split: int | Mapping | None = None
    sample_weight: Any = None
    level: Level | None = None
    edge_type: Any = None


@dataclass(frozen=True, eq=False)
class TrainerArguments:
    """The trainer's parameters, checked as far as they can be without data.

    Attributes:
        preset: With the parameters that override it.
        chosen: Whether the user named the learners.
        num_repeats: As the user gave it, and ``None`` if the preset did.
    """

    preset: Preset
    chosen: bool
    task: Task | None
    pos_label: Any
    threshold: Any
    metric: Any
    greater_is_better: bool | None
    num_repeats: int | None
    directed: bool
    use_time: bool
    resources: Resources
    seed: int
    threads: int
    memory_limit: Any = None
    work_dir: Any = None

    @classmethod
    def of(cls, params: dict[str, Any]) -> 'TrainerArguments':
        overrides = {name: params[name] for name in _OVERRIDES}
        preset = resolve_preset(params['preset'], **overrides)
        return cls(
            preset,
            params['learners'] is not None,
            params['task'],
            params['pos_label'],
            params['threshold'],
            params['metric'],
            params['greater_is_better'],
            params['num_repeats'],
            bool(params['directed']),
            bool(params['use_time']) and preset.use_time,
            pick_resources(params['device'], params['checkpoint_dir']),
            pick_seed(params['random_state']),
            count_threads(params['n_jobs']),
            params['memory_limit'],
            params['work_dir'],
        )
