"""How a preset adapts to dated rows. Every rule reads their shape alone."""

from dataclasses import replace

from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners import MLP, ExtraTrees, Learner, LightGBM
from bestow_pyg.stacking.presets import Preset

_FOREST = ExtraTrees(num_trees=50, min_leaf=8)
_BRISK_TREES = LightGBM(learning_rate=0.14, num_rounds=90, patience=10)
_OWN_TREES = LightGBM(0.3, num_leaves=24, num_rounds=30, patience=5)
_SMALL_MLP = MLP(hidden=(64, 64), max_steps=800)


def for_time(preset: Preset) -> Preset:
    """Without the parts that would read a whole graph, the future included."""
    return replace(
        preset,
        affinity_signals=False,
        structural_columns=False,
        smoothed_features=False,
        closed_form_candidates=False,
    )


def count_folds(preset: Preset) -> int:
    return (preset.num_folds or 3) if preset.bagging else 1


def adapted(
    learners: list[Learner], shape: Shape, layer: int
) -> list[Learner]:
    """Many labels get quicker trees. Few get a forest, as histories drift."""
    if shape.num_train > SIZES.many_dated_labels:
        if layer == 1:
            learners = [
                _SMALL_MLP if each == MLP() else each for each in learners
            ]
        trees = _BRISK_TREES if layer > 1 else _OWN_TREES
        return [trees if each == LightGBM() else each for each in learners]
    has_forest = any(isinstance(each, ExtraTrees) for each in learners)
    few = shape.num_train * shape.outputs <= SIZES.max_dated_forest_cells
    return learners + [_FOREST] * (
        few and layer > 1 and MLP() in learners and not has_forest
    )


def repays(learner: Learner, own_features: bool, shape: Shape) -> bool:
    """Whether a first-layer member is worth its time.

    The answer comes from the top layer, where the earlier labels are inputs.
    """
    if own_features:
        return not isinstance(learner, MLP) or shape.has_vectors
    many = shape.num_train > SIZES.many_dated_labels
    return not (many and isinstance(learner, LightGBM))
