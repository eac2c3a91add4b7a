"""How a preset adapts to dated rows. Every rule reads their shape alone."""

from dataclasses import replace

from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners import MLP, ExtraTrees, Learner, LightGBM
from bestow_pyg.stacking.presets import Preset

_FOREST = ExtraTrees(num_trees=50, min_leaf=8)
_BRISK_TREES = LightGBM(learning_rate=0.12, num_rounds=150, patience=10)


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
    """A layer of a preset's learners, for dated rows.

    Histories drift, which favours a forest. Where labels are many, the trees
    are quicker and come once, in the top layer, where the labels are inputs.
    """
    if shape.num_train <= SIZES.many_dated_labels:
        has_forest = any(isinstance(each, ExtraTrees) for each in learners)
        forest = layer > 1 and MLP() in learners and not has_forest
        return learners + [_FOREST] * (
            forest
            and shape.num_train * shape.outputs <= SIZES.max_dated_forest_cells
        )
    if layer == 1 and len(learners) > 1:
        learners = [
            each for each in learners if not isinstance(each, LightGBM)
        ]
    return [_BRISK_TREES if each == LightGBM() else each for each in learners]
