"""How a preset adapts to the data's shape, by its learners' tags."""

from dataclasses import MISSING, fields, is_dataclass

from bestow_pyg.data.columns.blocks import GRAPH, is_large_block
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.settings import FeatureSettings
from bestow_pyg.learners import (
    MLP,
    Learner,
    LightGBM,
    SmoothedRidge,
    SparseLinear,
    TermForest,
    as_learner,
)
from bestow_pyg.learners.base import Cost
from bestow_pyg.learners.on_embedding import OnEmbedding
from bestow_pyg.stacking.presets import Preset, by_layer

_WIDE_EMBEDDING = 64
_MAX_EMBEDDING_WIDTH = 512
_STACKED_WIDTH = 16
_VECTORS_PER_TARGET = 12
_SMOOTHED_RIDGES = (
    SmoothedRidge(lam=0.5, num_rounds=3),
    SmoothedRidge(lam=0.8, num_rounds=3),
    SmoothedRidge(lam=0.95),
    SmoothedRidge(lam=0.8, gamma=3.0),
    SmoothedRidge(lam=0.9, hops=(0, 1), gamma=1.5),
    SmoothedRidge(lam=None, hops=(1, 2), gamma=3.0),
)


def is_large(shape: Shape) -> bool:
    """Whether only the strongest few signals are worth their memory."""
    return is_large_block(shape.num_nodes, shape.outputs)


def feature_settings(shape: Shape, chosen: bool = False) -> FeatureSettings:
    if is_large(shape):
        return FeatureSettings(
            signal_steps=(1, 4),
            correcting_steps=5,
            has_hubs=shape.has_hubs,
        )
    # The first layer's predictions tell the stackers of the other columns.
    shortens = shape.has_vectors and not chosen and _affords_heavy(shape)
    by_class = 2 < shape.num_classes <= FeatureSettings.max_signal_width
    return FeatureSettings(
        embedding_width=_embedding_width(shape),
        has_hubs=shape.has_hubs,
        stacked_width=_STACKED_WIDTH if shortens else None,
        discounts_hubs=by_class and not shape.has_hubs,
    )


def _embedding_width(shape: Shape) -> int:
    """Wider with more targets, since each may mark its own communities."""
    if shape.has_hubs or not shape.labels_reach:
        # Positions would only serve as the ids of hubs, or of whole graphs.
        return 0
    width = min(
        _VECTORS_PER_TARGET * shape.num_targets,
        shape.num_train // 12,
        SIZES.embedding_cells // shape.num_nodes,
        _MAX_EMBEDDING_WIDTH,
    )
    return max(width, FeatureSettings.embedding_width)


def uses_affinity(learners: list[Learner], shape: Shape) -> bool:
    """Whether affinity signals are affordable, and no learner learns them."""
    is_learned = shape.num_train >= SIZES.min_learned_affinity_labels and any(
        learner.learns_affinity for learner in learners
    )
    return (
        shape.num_entries <= SIZES.max_affinity_entries
        and not is_large(shape)
        and not is_learned
    )


def affords_screen(
    preset: Preset, chosen: bool, dataset: Dataset, num_train: int
) -> bool:
    """Whether the data's size and every learner allow the column screen."""
    learners = [*map(as_learner, sum(by_layer(preset.learners), ()))]
    added = [*map(as_learner, preset.added_learners)]
    allowed = all(
        each.screening == 'allowed'
        or (each.screening == 'unless_named' and not (chosen or each in added))
        for each in learners
    )
    small = (
        dataset.num_nodes <= SIZES.max_screened_nodes
        and dataset.edges.num_entries <= SIZES.max_affinity_entries
    )
    return (
        preset.column_screen
        and small
        and num_train >= SIZES.min_screened_labels
        and allowed
    )


def count_folds(preset: Preset, num_train: int, outputs: int) -> int:
    """Few labels get more folds, so that each copy trains on more of them."""
    if not preset.bagging:
        return 1
    few = num_train * outputs <= SIZES.few_label_cells
    return preset.num_folds or (10 if few and not preset.quick else 5)


def on_smoothed_features(shape: Shape) -> list[Learner]:
    """The first-layer learners that a preset adds for wide features."""
    if not shape.has_vectors or shape.num_nodes > SIZES.max_smoothed_nodes:
        return []
    if shape.num_train > SIZES.max_self_trained_labels:
        # The linear ones then trail the general learners, and dilute the mean.
        ridges = [ridge for ridge in _SMOOTHED_RIDGES if ridge.gamma]
        return [*ridges, *[SparseLinear()] * shape.has_sparse]
    forest_suits = (
        not TermForest().lacks(shape)
        and shape.num_nodes <= SIZES.max_term_nodes
        and shape.num_train <= SIZES.max_term_labels
    )
    return [*_SMOOTHED_RIDGES, *[TermForest()] * forest_suits]


def suited(learners: list[Learner], shape: Shape) -> list[Learner]:
    """Those of a preset's learners that apply, and that scale to the data."""
    learners = [x for x in learners if not x.lacks(shape) and x.suits(shape)]
    if not shape.labels_reach:
        learners = [x for x in learners if x.needs <= GRAPH]
    if _affords_heavy(shape):
        return learners
    kept = [learner for learner in learners if learner.cost != 'heavy']
    if len(kept) < len(learners) and not _has(kept, 'batched'):
        kept.append(MLP())
    if is_large(shape) and _has(kept, 'batched'):
        # Here reading the columns is the cost, and an MLP makes more of them.
        kept = [learner for learner in kept if learner.cost != 'light']
    return kept


def useful_stackers(stackers: list[Learner], shape: Shape) -> list[Learner]:
    """With few labels, a network only adds noise to the ridges' answers."""
    is_few = shape.num_train < SIZES.min_stacked_network_labels
    if is_few and shape.has_vectors and _has(stackers, 'heavy'):
        return [learner for learner in stackers if learner.cost != 'batched']
    return stackers


def added_stackers(stackers: list[Learner], shape: Shape) -> list[Learner]:
    """A wide embedding gets a linear stacker of its own."""
    wide = feature_settings(shape).embedding_width >= _WIDE_EMBEDDING
    return [OnEmbedding()] if wide and has_untuned(stackers, 'light') else []


def has_untuned(learners: list[Learner], cost: Cost) -> bool:
    """Whether a learner of that cost class has only default settings."""
    return any(x.cost == cost and _is_untuned(x) for x in learners)


def _is_untuned(learner: Learner) -> bool:
    return not is_dataclass(learner) or all(
        getattr(learner, field.name) == field.default
        for field in fields(learner)
        if field.default is not MISSING
    )


def _has(learners: list[Learner], cost: Cost) -> bool:
    return any(learner.cost == cost for learner in learners)


def _affords_heavy(shape: Shape) -> bool:
    # Heavy learners train on the CPU, so a GPU would wait for them.
    idles_gpu = (
        shape.on_gpu and LightGBM().seconds(shape) > SIZES.max_host_seconds
    )
    return (
        shape.num_classes <= FeatureSettings.max_signal_width
        and shape.num_train * shape.outputs <= SIZES.max_tree_cells
        and shape.num_targets <= SIZES.max_tree_targets
        and not is_large(shape)
        and not idles_gpu
    )
