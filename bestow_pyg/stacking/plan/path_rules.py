"""What a preset adds on a typed graph, by the data's shape."""

import numpy as np

from bestow_pyg.data.graphs.steps import name_steps
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.paths.plan import PathPlan
from bestow_pyg.learners import Learner, TermForest
from bestow_pyg.learners.ridge.bag_ridge import BagRidge, ExactBagRidge
from bestow_pyg.learners.ridge.signal_ridge import SignalRidge
from bestow_pyg.stacking.presets import Preset


def column_budget(num_rows: int, num_train: int) -> int:
    """The most path columns: fewer with few labels or with many rows."""
    return int(np.clip(min(32 + num_train / 8, 1.2e7 / num_rows), 32, 128))


def affords_bags(num_train: int, outputs: int) -> bool:
    return num_train * outputs <= SIZES.max_bagged_cells


def on_bags(paths: PathPlan, shape: Shape) -> list[Learner]:
    """A ridge model on all bags, and one on each."""
    few = shape.num_train <= SIZES.max_exact_bag_labels
    ridge = ExactBagRidge if few else BagRidge
    each: list[Learner] = [
        ridge(
            bag.key(number),
            f'{bag.block or "the ids"} of {" > ".join(name_steps(bag.path))}',
        )
        for number, bag in enumerate(paths.bags)
    ]
    return [ridge(), *each] if each else []


def replaced_by_bags(paths: PathPlan | None) -> list[Learner]:
    """The learners whose terms the ridges on bags already read."""
    has_terms = bool(paths and any(bag.block for bag in paths.bags))
    return [TermForest()] if has_terms else []


def stackers(paths: PathPlan | None, preset: Preset) -> list[Learner]:
    if not (paths and paths.bags and 0 in preset.keep_steps):
        return []
    return [SignalRidge(), SignalRidge(labels=True)]
