"""How a preset adapts to dated rows. The rules read only their shape."""

from dataclasses import replace

from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners import ExtraTrees, Learner
from bestow_pyg.stacking.plan.size_rules import has_untuned
from bestow_pyg.stacking.presets import Preset

_FOREST = ExtraTrees(num_trees=15, min_leaf=10)
_QUICK_LABELS = 10_000
_ENOUGH_LABELS = 15_000


def for_time(preset: Preset) -> Preset:
    """Turns off what reads the whole graph, and so would see the future."""
    return replace(
        preset,
        affinity_signals=False,
        structural_columns=False,
        smoothed_features=False,
    )


def count_folds(preset: Preset) -> int:
    return (preset.num_folds or 3) if preset.bagging else 1


def suits(
    learner: Learner, own_features: bool, preset: Preset, shape: Shape
) -> bool:
    """Whether it is worth its time in the first layer."""
    # The second layer reads the same histories, and more. With few labels a
    # second fit still steadies the blend.
    is_repeated = (
        learner.cost in ('heavy', 'batched') and preset.num_layers > 1
    )
    most = _QUICK_LABELS if preset.quick else _ENOUGH_LABELS
    if is_repeated and not own_features and shape.num_train > most:
        return False
    return learner.suits_dated(shape, own_features)


def added_stackers(stackers: list[Learner], shape: Shape) -> list[Learner]:
    """With few labels, a forest joins the MLP, since histories drift."""
    few = (
        shape.num_train <= SIZES.many_dated_labels
        and shape.num_train * shape.outputs <= SIZES.max_dated_forest_cells
    )
    is_new = _FOREST.label() not in [learner.label() for learner in stackers]
    wanted = few and is_new and has_untuned(stackers, 'batched')
    return [_FOREST] if wanted else []
