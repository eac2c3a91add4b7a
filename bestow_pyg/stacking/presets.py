"""The trainer's settings, as data."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

from bestow_pyg.learners import (
    ExtraTrees,
    Kriging,
    LabelAttention,
    LightGBM,
)
from bestow_pyg.learners.networks.attention import QUICK_ATTENTION
from bestow_pyg.learners.networks.deep_gnn import (
    DEFAULT_GNN,
    LONG_GNN,
    SHALLOW_GNN,
)
from bestow_pyg.learners.networks.mlp import LONG_MLP
from bestow_pyg.learners.trees.lightgbm import QUICK_TREES
from bestow_pyg.utils.storable import storable

_SMALL_FOREST = ExtraTrees(num_trees=60, min_leaf=3, max_labels=1000)
_SPARSE_LEARNERS = 'text', 'sparse_amounts'
_LABEL_LEARNERS = 'label_attention', 'kriging', DEFAULT_GNN


@storable('preset')
@dataclass(frozen=True)
class Preset:
    """All settings of a stack. ``Preset()`` is ``'default'``.

    Args:
        learners: Names, learners or estimators; or one sequence of them for
            each layer, the last serving all higher layers. Those that do not
            suit the data, such as ``'text'`` without text, are left out.
        num_layers: Layers of learners.
        num_folds: Folds of the bagging. ``None`` is 5, or 10 for few labels.
        num_repeats: How many times the nodes are split into folds.
        lam: How far predictions travel between layers.
        keep_steps: The numbers of steps after which they become inputs.
        normalization: Of that propagation. Regression always uses ``'rw'``.
        bagging: If off, one copy sees all labels, and its predictions leak.
        fold_consistent: Propagate each fold's predictions apart, so that a
            node's inputs never depend on its own fold's labels.
        label_signals: Give stackers the neighbours' known labels.
        residual_signals: Give stackers the neighbours' known errors.
        affinity_signals: Give both again, weighted towards the neighbours
            with like features and many shared neighbours. No named preset
            does.
        neighbourhood_columns: Give learners the neighbours' features.
        structural_columns: Give them PageRank and, stackers, eigenvectors.
        smoothed_features: Add ridge models, and a forest, on propagated wide
            features.
        closed_form_candidates: Offer the selection smoothed and corrected
            blends, Correct and Smooth among them, or with time the baselines.
        select_all_layers: Select among all layers, not only the top one.
        calibration: Fit the probabilities' temperature and class priors on the
            validation nodes.
        typed_paths: Read other node types, each relation and the edges'
            features apart. If off, the types are erased.
        use_time: Let no row receive anything dated after its own time.
        column_screen: Leave out the text, ids and noise columns that add
            nothing on the training labels.
        value_link: Keep a regression's answers in the range of its labels,
            and fit a long tail on a logarithmic scale where that does better.
        imitate_use: Train and validate under the conditions of the rows to
            predict: without what they lack, and on groups as unseen.
        quick: Keep to 5 folds with few labels, and with time to fewer columns
            of histories.
        contrasts: Let the calibration of three or more classes read how each
            candidate differs from the blend. Every prediction then runs all.
        added_learners: Those of the first layer that no size rule may drop.
            :meth:`with_learner` fills it.
    """

    learners: tuple[Any, ...] = (
        ('lightgbm', 'mlp', 'linear', *_SPARSE_LEARNERS),
        (
            'lightgbm',
            'mlp',
            'linear',
            'class_mlp',
            _SMALL_FOREST,
            *_LABEL_LEARNERS,
        ),
    )
    num_layers: int = 2
    num_folds: int | None = None
    num_repeats: int = 1
    lam: float = 0.9
    keep_steps: tuple[int, ...] = (0, 1, 2, 4)
    normalization: Literal['sym', 'rw'] | None = 'rw'
    bagging: bool = True
    fold_consistent: bool = True
    label_signals: bool = True
    residual_signals: bool = True
    affinity_signals: bool = False
    neighbourhood_columns: bool = True
    structural_columns: bool = True
    smoothed_features: bool = True
    closed_form_candidates: bool = True
    select_all_layers: bool = True
    calibration: bool = True
    typed_paths: bool = True
    use_time: bool = True
    added_learners: tuple[Any, ...] = ()
    column_screen: bool = True
    value_link: bool = True
    imitate_use: bool = True
    quick: bool = False
    contrasts: bool = False

    @staticmethod
    def named(name: str) -> 'Preset':
        """``'paper'``, ``'fast'``, ``'default'`` or ``'best'``."""
        if not isinstance(name, str) or name not in _PRESETS:
            raise ValueError(
                f'Expected preset to be one of {list(_PRESETS)} or a Preset, '
                f'but got {name!r}.'
            )
        return _PRESETS[name]

    def with_learner(self, learner: Any) -> 'Preset':
        """The same preset with one more learner in its first layer."""
        first, *higher = by_layer(self.learners)
        return replace(
            self,
            learners=((*first, learner), *(higher or [first])),
            added_learners=(*self.added_learners, learner),
        )


def by_layer(learners: Any) -> list[tuple[Any, ...]]:
    """One flat sequence, or a sequence a layer, as the latter."""
    if not isinstance(learners, list | tuple):
        learners = [learners]
    nested = [isinstance(layer, list | tuple) for layer in learners]
    layers = learners if any(nested) else [learners]
    if any(nested) != all(nested) or not all(layers):
        raise ValueError(
            f'Expected learners to be a list of learners, or one such list '
            f'for each layer, with none empty, but got {learners!r}.'
        )
    return [tuple(layer) for layer in layers]


def resolve_preset(preset: Any, **overrides: Any) -> Preset:
    """The checked preset, with each argument that was given winning."""
    if not isinstance(preset, Preset):
        preset = Preset.named(preset)
    given = {k: value for k, value in overrides.items() if value is not None}
    preset = replace(preset, **given)
    layers = by_layer(preset.learners)
    if (
        'learners' in given
        and 'num_layers' not in given
        and _is_nested(preset.learners)
    ):
        preset = replace(preset, num_layers=len(layers))
    check_count('num_layers', preset.num_layers, 1)
    check_count('num_repeats', preset.num_repeats, 1)
    if preset.num_folds is not None:
        check_count('num_folds', preset.num_folds, 2)
    if not isinstance(preset.lam, Real) or not 0 <= float(preset.lam) <= 1:
        raise ValueError(f'Expected lam from 0 to 1, but got {preset.lam!r}.')
    if not hasattr(preset.keep_steps, '__len__') or not len(preset.keep_steps):
        raise ValueError(
            f'Expected keep_steps to list numbers of steps, such as '
            f'(0, 1, 2), but got {preset.keep_steps!r}.'
        )
    for steps in preset.keep_steps:
        check_count('each of keep_steps', steps, 0)
    if not preset.bagging and (
        preset.label_signals
        or preset.residual_signals
        or preset.closed_form_candidates
    ):
        raise ValueError(
            'Without bagging, a label signal hands each node its own label. '
            'Turn off label_signals, residual_signals and '
            'closed_form_candidates too.'
        )
    steps = tuple(sorted({int(count) for count in preset.keep_steps}))
    return replace(preset, keep_steps=steps)


def quicker_presets(preset: Any) -> dict[str, Preset]:
    """The quicker named presets, quickest first, with this one's options.

    A preset whose learners are the user's own has none.
    """
    preset = resolve_preset(preset)
    quicker: dict[str, Preset] = {}
    for name in ('fast', 'default', 'best'):
        named = _PRESETS[name]
        if by_layer(named.learners) == by_layer(preset.learners):
            return quicker
        quicker[name] = replace(
            preset,
            learners=named.learners,
            num_folds=named.num_folds,
            num_repeats=named.num_repeats,
            quick=named.quick,
            contrasts=named.contrasts,
        )
    return {}


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(
            f'Expected {name} to be a whole number of {least} or more, but '
            f'got {value!r}.'
        )


def _is_nested(learners: Any) -> bool:
    return isinstance(learners, list | tuple) and isinstance(
        learners[0], list | tuple
    )


# Our usual trees split at random. These take the best split, on some rows.
_GREEDY = {'extra_trees': False, 'bagging_fraction': 0.7, 'bagging_freq': 1}
_GREEDY_TREES = LightGBM(num_leaves=31, params=_GREEDY)
_SLOW_TREES = LightGBM(
    learning_rate=0.03,
    num_leaves=12,
    num_rounds=1000,
    patience=50,
    params=_GREEDY | {'feature_fraction': 0.25},
)
_FOREST = ExtraTrees(num_trees=100, min_leaf=3, max_labels=3000)
_WIDE_ATTENTION = LabelAttention(
    hidden=(128, 128),
    learning_rate=6e-3,
    num_epochs=20,
    max_steps=1600,
    num_closest=32,
)

_PRESETS = {
    # Every field is given, so that a new default cannot change it.
    'paper': Preset(
        learners=('lightgbm', 'mlp', 'label_propagation', 'text'),
        num_layers=2,
        num_folds=5,
        num_repeats=1,
        lam=0.9,
        keep_steps=(0, 1, 2, 3, 4, 5),
        normalization='rw',
        bagging=True,
        fold_consistent=False,
        label_signals=False,
        residual_signals=False,
        affinity_signals=False,
        neighbourhood_columns=False,
        structural_columns=False,
        smoothed_features=False,
        closed_form_candidates=False,
        select_all_layers=False,
        calibration=False,
        typed_paths=False,
        use_time=False,
        added_learners=(),
        column_screen=False,
        value_link=False,
        imitate_use=False,
        quick=False,
        contrasts=False,
    ),
    'fast': Preset(
        learners=(
            (QUICK_TREES, 'linear', *_SPARSE_LEARNERS),
            (QUICK_TREES, 'linear', QUICK_ATTENTION),
        ),
        quick=True,
    ),
    'default': Preset(),
    'best': Preset(
        learners=(
            (
                'lightgbm',
                _GREEDY_TREES,
                'mlp',
                'linear',
                *_SPARSE_LEARNERS,
                'sparse_linear',
            ),
            (
                'lightgbm',
                _SLOW_TREES,
                'mlp',
                LONG_MLP,
                'linear',
                'class_mlp',
                _FOREST,
                'label_attention',
                _WIDE_ATTENTION,
                Kriging(num_rounds=20, reads_all_labels=True),
                LONG_GNN,
                SHALLOW_GNN,
            ),
        ),
        num_folds=10,
        contrasts=True,
    ),
}
